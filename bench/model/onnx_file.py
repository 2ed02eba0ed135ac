"""The ONNX model format: one standard graph from raw columns to predictions."""

import json
from typing import Any

import numpy as np
import onnx

from backends import Array, Task, onnx_layers
from backends.onnx_graph import PREFIX, Graph, Tensor, describe
from backends.onnx_runtime import session_of
from backends.portable import Portable, PortableGraph
from bench.data.cells.column import Column
from bench.data.cells.dates import SECONDS_PER_DAY
from bench.data.cells.new_rows import read_column_with_schema
from bench.data.encoding import Encoding
from bench.errors import InputError
from bench.model.onnx_encoding import build_feature_matrix, describe_onnx_input
from bench.model.spellings import (
    Spellings,
    generate_spelling_variants,
    has_string_input,
    make_feature_table,
)

PROBE_ROWS = 1000
ENCODED_TENSOR, PREDICTED_TENSOR, HEADER_KEY = f"{PREFIX}encoded", f"{PREFIX}predicted", "samefit"


def serialize_model(
    predictor: Portable,
    encoding: Encoding,
    dtype: str,
    spellings: Spellings,
    header: dict[str, Any],
) -> bytes:
    """Return the ONNX bytes of `encoding` followed by `predictor`, with `header` as metadata."""
    graph, class_count, width = Graph(), predictor.task.classes, len(encoding.feature_names)
    X = build_feature_matrix(graph, encoding, spellings).cast(dtype).named(ENCODED_TENSOR)
    predicted = (
        _add_predictor_to_graph(predictor, X, width).cast(np.float64).named(PREDICTED_TENSOR)
    )
    graph.proto.value_info.extend([describe(X, [width]), describe(predicted, [class_count or 1])])

    def describe_output(tensor: Tensor, name: str, description: str, *shape: int) -> Any:
        while name in encoding.column_slices:  # an input has this name
            name += "_"
        return describe(tensor.named(name), shape, description)

    if class_count:
        class_index = predicted.op("ArgMax", gives=np.int64, axis=1, keepdims=0)
        labels = np.array(encoding.typed_labels)
        labels = labels.astype(object) if labels.dtype.kind == "U" else labels
        label = graph.tensor(labels, labels.dtype).op("Gather", class_index)
        outputs = [
            describe_output(label, "prediction", f"The most probable {encoding.target}"),
            describe_output(
                predicted, "probabilities", "In the order of the metadata's labels", class_count
            ),
        ]
    else:
        values = (predicted * encoding.target_scale + encoding.target_offset).reshape(-1)
        outputs = [describe_output(values, "prediction", f"{encoding.target}, in its own units")]
    inputs = {
        feature.name: describe_onnx_input(feature, spellings) for feature in encoding.features
    }
    metadata = {
        "inputs": inputs,
        "target": encoding.target,
        "labels": encoding.labels,
        HEADER_KEY: header,
    }
    return graph.model(outputs, {key: json.dumps(value) for key, value in metadata.items()})


def read_header_and_predictor_graph(content: bytes) -> tuple[dict[str, Any], bytes]:
    """Return the header, and the serialized subgraph that follows the encoding."""
    model = onnx.load_from_string(content)
    header = json.loads({each.key: each.value for each in model.metadata_props}[HEADER_KEY])
    subgraph = onnx.utils.Extractor(model).extract_model([ENCODED_TENSOR], [PREDICTED_TENSOR])
    return header, subgraph.SerializeToString()


def predict_synthetic_rows(
    content: bytes, encoding: Encoding, dtype: str, spellings: Spellings
) -> tuple[Array, Array]:
    """Return ONNX Runtime's predictions for synthetic rows, and those rows as SameFit encodes them.

    The rows have known categories in many spellings, unseen categories, numbers of the training
    magnitude, and missing values.
    """
    rng, inputs, columns = np.random.default_rng(0), {}, []
    for feature in encoding.features:
        if has_string_input(feature):
            strings = generate_spelling_variants(encoding, feature, spellings)
            inputs[feature.name] = cells = np.resize(
                rng.permutation(np.array(strings, object)), PROBE_ROWS
            )
            columns.append(
                read_column_with_schema(make_feature_table(encoding, feature, list(cells)), feature)
            )
            continue
        scaling = feature.scalings[0]
        typical_values = scaling.quantiles or scaling.fill + scaling.scale * rng.normal(
            size=PROBE_ROWS
        )
        values = rng.choice(typical_values, PROBE_ROWS) * {
            "days": SECONDS_PER_DAY,
            "hour": 3600,
        }.get(scaling.part, 1)
        inputs[feature.name] = values = np.where(rng.random(PROBE_ROWS) < 0.1, np.nan, values)
        columns.append(Column(feature.name, feature.kind, values))
    predictions = session_of(content).run(None, inputs)[-1]
    return predictions, encoding.build_matrix(columns, np.arange(PROBE_ROWS), dtype)


def _add_predictor_to_graph(predictor: Portable, X: Tensor, width: int) -> Tensor:
    """Add `predictor` to the graph, and return its values as `[rows, 1]` or its probabilities."""
    if isinstance(predictor, PortableGraph):
        if predictor.format != "onnx":
            raise InputError(
                f"{predictor.format}'s converter cannot write this model as ONNX. Install or "
                "upgrade onnxmltools, or give --out a name that does not end in .onnx."
            )
        return X.graph.include(predictor.content, X)
    # ONNX Runtime has few float64 activations, but a linear model may need the precision.
    dtype = predictor.weights[0][0].dtype if len(predictor.layers) == 1 else np.float32
    output = onnx_layers.apply(predictor.layers, iter(predictor.weights), X.cast(dtype), width)
    return _apply_link_function(output.cast(np.float64), predictor.task)


def _apply_link_function(output: Tensor, task: Task) -> Tensor:
    if task.kind == "binary":
        output = output * np.array([0.0, 1.0])
    return output.op("Softmax", axis=1) if task.classes else output
