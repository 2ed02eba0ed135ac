"""The `.npz` model format: a JSON `header` and the model's arrays, without pickles."""

import io
import json
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from backends import Array, Task
from backends.architectures import Layers, mlp
from backends.layers import Dense, walk
from backends.network import shapes
from backends.portable import BOOSTERS, Portable, PortableGraph, PortableNetwork
from bench.data.encoding import Encoding
from bench.model.layers import deserialize_layers, iter_array_names, serialize_layers


def serialize_model(predictor: Portable, header: dict[str, Any]) -> bytes:
    """Return the bytes of an `.npz` archive that contains `predictor` and `header`."""
    arrays: dict[str, Any] = {}
    if isinstance(predictor, PortableGraph):
        header, arrays["graph"] = (
            header | {"graph": predictor.format},
            _to_byte_array(predictor.content),
        )
    else:
        header = header | {"layers": serialize_layers(predictor.layers)}
        for names, weights in zip(
            iter_array_names(predictor.layers), predictor.weights, strict=True
        ):
            arrays.update(zip(names, weights, strict=True))
    buffer = io.BytesIO()
    np.savez_compressed(buffer, header=_to_byte_array(json.dumps(header).encode()), **arrays)
    return buffer.getvalue()


def read_predictor_from_archive(
    header: dict[str, Any], archive: Mapping[str, Array], encoding: Encoding
) -> Portable:
    """Return the predictor in `archive`. Raise `ValueError` if it does not match `encoding`."""
    task = Task(len(encoding.labels))
    if header.get("graph") in ("onnx", *BOOSTERS):
        return PortableGraph(task, header["graph"], archive["graph"].tobytes())
    layers = _read_layers(header, archive)
    weights = [tuple(archive[name] for name in names) for names in iter_array_names(layers)]
    layer_widths = walk(layers, len(encoding.feature_names))
    expected_shapes = [shape for layer, width in layer_widths for shape in layer.shapes(width)]
    is_finite = all(
        array.dtype.kind == "f" and np.isfinite(array).all() for array in chain(*weights)
    )
    if (
        shapes(weights) != expected_shapes
        or not is_finite
        or getattr(layers[0], "categories", ()) != encoding.category_counts
    ):
        raise ValueError("its weights are not finite, or do not match its layers and features")
    if layers[-1].outputs(0) != task.outputs:
        raise ValueError("the width of its last layer does not match its target")
    return PortableNetwork(task, layers, weights)


def _read_layers(header: dict[str, Any], archive: Mapping[str, Array]) -> Layers:
    """Return the layers. Before version 3, every model was a ReLU MLP and `layers` was a count."""
    if header["version"] >= 3:
        return deserialize_layers(header["layers"])
    *hidden_widths, output_width = (len(archive[f"b{index}"]) for index in range(header["layers"]))
    return (*mlp(hidden_widths), Dense(output_width))


def _to_byte_array(content: bytes) -> Array:
    return np.frombuffer(content, np.uint8)
