"""A trained model with the encoding of its columns. Loading one executes no code."""

import json
import zipfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from backends import Array, Task, Weights
from backends.catalog import frameworks
from backends.frameworks import ONNX_RUNTIME
from backends.portable import Portable, PortableGraph
from bench import formats
from bench.data.cells.column import Column
from bench.data.encoding import Encoding
from bench.data.read.load import load_table, make_single_row_table
from bench.data.table import ParserConfig
from bench.errors import BackendError, InputError, Status
from bench.files import StrPath, write_file_atomically
from bench.formatting import format_count
from bench.model import archive
from bench.model.encoding_json import deserialize_encoding
from bench.model.migrations import migrate_encoding
from bench.model.new_rows import make_parser_config, read_feature_columns
from bench.model.row_encoder import RowEncoder
from bench.options.data import ReadOptions
from bench.options.declare import parse_option_group
from bench.options.keywords import convert_cli_flags_in_errors, warn_with_flags_as_keywords

# The largest export error, relative to a probability or to the target's spread.
EXPORT_TOLERANCE = 1e-4
CHUNK_VALUES = 2**24  # values encoded at a time, so the full matrix is never in memory

Notify = Callable[[str], None]


@dataclass(frozen=True, repr=False, eq=False)
class Model:
    predictor: Portable
    encoding: Encoding
    dtype: str
    """The dtype of the encoded rows."""
    about: dict[str, Any]
    """The backend, recipe and scores. Informational: prediction does not use them."""
    spellings: dict[str, list[str]] = field(default_factory=dict)
    """Each column's categories as the training table wrote them, for the ONNX metadata."""

    @property
    def labels(self) -> tuple[str, ...]:
        return self.encoding.labels

    @property
    def weights(self) -> Weights:
        """The weights of a network or a linear model. Empty for trees."""
        return getattr(self.predictor, "weights", [])

    @convert_cli_flags_in_errors
    def predict(
        self, data: Any, notify: Notify = warn_with_flags_as_keywords, **read_options: Any
    ) -> Array:
        """Return each row's prediction in the target's units, or its probability for each label.

        `data` is a file, a data frame, an array, a list of rows, or one row as a dict from column
        to value. A row of a file that has no data gets NaN, so the output stays aligned with it.
        `notify` receives each warning, and `read_options` control how a file is parsed.
        """
        return self.read_and_predict(data, notify, read_options)

    def read_and_predict(self, data: Any, notify: Notify, read_options: dict[str, Any]) -> Array:
        """Like `predict`, but its messages name options as command-line flags."""
        if isinstance(data := _as_row_or_table(data), Mapping):
            cells = {str(name): _convert_cell_to_string(cell) for name, cell in data.items()}
            has_options = any(value is not None for value in read_options.values())
            if not has_options and (X := self._row_encoder.encode_row(cells)) is not None:
                return self.predict_encoded(X)
            table = make_single_row_table(cells, self._make_parser_config(read_options))
        else:
            table = load_table(data, self._make_parser_config(read_options))
        predicted = self._predict_in_chunks(
            read_feature_columns(table, self.encoding, notify), table.row_count
        )
        indices, row_count = table.compute_source_row_indices()
        if row_count == table.row_count:
            return predicted
        notify(
            f"No prediction for {format_count(row_count - table.row_count, 'row')} without data."
        )
        aligned = np.full((row_count, *predicted.shape[1:]), np.nan)
        aligned[indices] = predicted
        return aligned

    def predict_encoded(self, X: Array) -> Array:
        return self.encoding.unscale_predictions(self.predictor.predict(X))

    def save(self, path: StrPath) -> None:
        """Write the model to `path`: as ONNX if it ends in `.onnx`, otherwise as an archive."""
        check_model_file_is_replaceable(path := Path(path))
        write_file_atomically(path, self.as_onnx() if is_onnx_path(path) else self._as_archive())

    def as_onnx(self) -> bytes:
        """Return the model as ONNX. Raise `BackendError` if that changes its predictions."""
        require_onnx_runtime("Writing an ONNX file")
        from bench.model import onnx_file

        parts = self.predictor, self.encoding, self.dtype, self.spellings
        content = onnx_file.serialize_model(*parts, self._build_header())
        actual, X = onnx_file.predict_synthetic_rows(
            content, self.encoding, self.dtype, self.spellings
        )
        expected = self.predict_encoded(X)
        magnitude = abs(expected - self.encoding.target_offset).max()
        if not (error := abs(actual - expected).max()) <= EXPORT_TOLERANCE * magnitude:
            raise BackendError(
                Status.DIFFERS,
                f"the ONNX export changes predictions by {error:.0e}. No model was saved",
            )
        return content

    @classmethod
    def load(cls, path: StrPath) -> Self:
        if not Path(path).is_file():
            raise InputError(f"There is no model file {path}.")
        if not (is_archive := zipfile.is_zipfile(path)) and not is_onnx_path(Path(path)):
            raise InputError(f"{path} is not a SameFit model, or is truncated.")
        try:
            header, encoding, predictor = (_read_archive if is_archive else _read_onnx)(Path(path))
            dtype = (
                header.get("dtype") or predictor.weights[0][0].dtype.name
            )  # absent before version 3
            model = cls(predictor, encoding, dtype, header["about"], header.get("spellings", {}))
            model.predict_encoded(np.zeros((1, len(encoding.feature_names)), dtype))
        except (InputError, MemoryError):
            raise
        except ModuleNotFoundError as error:
            framework = frameworks().get(error.name or "")
            advice = framework.install_advice if framework else error
            raise InputError(f"{path} cannot be opened, since {advice}") from None
        except Exception as error:  # zip, NumPy, JSON and ONNX each raise their own error types
            raise InputError(f"{path} is corrupt, or is not a SameFit model: {error}") from None
        return model

    @cached_property
    def _row_encoder(self) -> RowEncoder:
        return RowEncoder(self.encoding, self.dtype)

    def _predict_in_chunks(self, columns: list[Column], row_count: int) -> Array:
        chunk_rows = max(1, CHUNK_VALUES // len(self.encoding.feature_names))
        predicted = np.empty((row_count, len(self.labels)) if self.labels else row_count)
        for start in range(0, row_count, chunk_rows):
            rows = np.arange(start, min(start + chunk_rows, row_count))
            predicted[rows] = self.predict_encoded(
                self.encoding.build_matrix(columns, rows, self.dtype)
            )
        return predicted

    def _make_parser_config(self, read_options: dict[str, Any]) -> ParserConfig:
        return make_parser_config(self.encoding, parse_option_group(ReadOptions, read_options))

    def _build_header(self) -> dict[str, Any]:
        fields = {"about": self.about, "dtype": self.dtype, "spellings": self.spellings}
        return formats.MODEL.header | fields | {"encoding": asdict(self.encoding)}

    def _as_archive(self) -> bytes:
        return archive.serialize_model(self.predictor, self._build_header())


def is_onnx_path(path: Path) -> bool:
    return path.suffix.casefold() == ".onnx"


def require_onnx_runtime(action: str) -> None:
    if not ONNX_RUNTIME.installed_version:
        raise InputError(f"{action} needs ONNX Runtime, but {ONNX_RUNTIME.install_advice}.")


def check_model_file_is_replaceable(path: Path) -> None:
    """Raise `InputError` if `path` exists and is not a model, to protect a user's data."""
    if path.exists():
        try:
            Model.load(path)
        except InputError:
            raise InputError(
                f"{path} exists and is not a model. Choose another output path."
            ) from None


def _as_row_or_table(data: Any) -> Any:
    """Convert a dict of columns or a list of dicts to a table. Return other `data` unchanged."""
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in dict.fromkeys(chain(*data))}
    if not isinstance(data, Mapping):
        return data
    first = next(iter(data.values()), "")
    if isinstance(first, str) or not np.iterable(first):
        return data
    try:
        return pa.table({str(name): [*map(_convert_cell_to_string, data[name])] for name in data})
    except (TypeError, ValueError) as error:
        raise InputError(f"The values of the dict must be lists of equal length: {error}") from None


def _convert_cell_to_string(cell: Any) -> str:
    return "" if cell is None else str(cell)


def _read_archive(path: Path) -> tuple[dict[str, Any], Encoding, Any]:
    with np.load(path, allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        formats.MODEL.check_header(path, header)
        encoding = deserialize_encoding(migrate_encoding(header))
        return header, encoding, archive.read_predictor_from_archive(header, arrays, encoding)


def _read_onnx(path: Path) -> tuple[dict[str, Any], Encoding, Any]:
    from bench.model import onnx_file

    header, graph = onnx_file.read_header_and_predictor_graph(path.read_bytes())
    formats.MODEL.check_header(path, header)
    encoding = deserialize_encoding(migrate_encoding(header))
    return header, encoding, PortableGraph(Task(len(encoding.labels)), "onnx", graph)
