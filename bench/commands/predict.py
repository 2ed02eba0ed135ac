"""`predict`: a saved model's predictions for a file, a data frame or one row."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from backends import Array
from bench.data.encoding import Encoding
from bench.errors import InputError
from bench.files import StrPath, check_safe_to_overwrite
from bench.model.saved import Model
from bench.report.spreadsheet import PREDICTIONS_HEADER, format_predictions_csv

if TYPE_CHECKING:
    import pandas as pd

# A deny-list, since CSV is often written to a .txt or .out file, or to a name with no suffix.
NON_CSV_SUFFIXES = {
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    *(".parquet", ".pq", ".feather", ".arrow", ".ipc", ".orc", ".avro"),
    *(".json", ".jsonl", ".ndjson", ".tsv", ".tab", ".arff"),
    *(".html", ".htm", ".xml", ".md", ".yaml", ".yml", ".toml", ".pdf"),
    *(".npy", ".npz", ".pkl", ".pickle", ".h5", ".hdf5", ".onnx", ".db", ".sqlite"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip", ".tar"),
}


@dataclass(frozen=True)
class PredictionResult:
    values: Array
    encoding: Encoding

    def to_csv(self) -> bytes:
        return format_predictions_csv(self.values, self.encoding.labels)

    def to_frame(self, index: Any = None) -> "pd.DataFrame":
        import pandas as pd

        names, labels = _build_frame_columns(*self.encoding.typed_labels)
        if labels is None:
            return pd.DataFrame(self.values[:, None], index, names.view(), copy=False)
        class_indices = np.where(np.isnan(self.values[:, 0]), -1, self.values.argmax(axis=1))
        predicted = pd.api.extensions.take(labels, class_indices, allow_fill=True)
        blocks = [
            (predicted[None] if isinstance(predicted, np.ndarray) else predicted, np.arange(1)),
            (self.values.T, np.arange(1, len(names))),
        ]
        index = pd.RangeIndex(len(class_indices)) if index is None else index
        return pd.api.internals.create_dataframe_from_blocks(blocks, index, names.view())


@lru_cache(typed=True)
def _build_frame_columns(*labels: Any) -> tuple["pd.Index", Any]:
    """Return the frame's column index, and `labels` as an array or `None` if there are none.

    Cached, because building them takes longer than predicting a row.
    """
    import pandas as pd

    names = pd.Index(["prediction", *(f"p({label})" for label in labels)])
    return names, pd.Series(labels).values if labels else None


def predict(
    model: StrPath | Model,
    data: Any,
    notify: Callable[[str], None] = warnings.warn,
    **read_options: Any,
) -> PredictionResult:
    loaded = model if isinstance(model, Model) else Model.load(model)
    return PredictionResult(loaded.read_and_predict(data, notify, read_options), loaded.encoding)


def check_output_file(file: Path, input_files: Iterable[Path]) -> None:
    """Raise `InputError` unless the predictions can be written to `file` as CSV."""
    if file.resolve() in map(Path.resolve, input_files):
        raise InputError(f"--out {file} would overwrite an input.")
    if file.suffix.casefold() in NON_CSV_SUFFIXES:
        raise InputError(
            f"--out {file} ends in {file.suffix}, but predict writes only CSV. "
            "Use a name that ends in .csv."
        )
    check_safe_to_overwrite(file, PREDICTIONS_HEADER, "an earlier file of predictions")
