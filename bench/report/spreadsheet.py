"""Build the table of predictions, and CSV that is safe to open in a spreadsheet."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from backends import Array

if TYPE_CHECKING:
    import pyarrow as pa

# Matches the header that `format_predictions_csv` writes without `leading_columns`.
PREDICTIONS_HEADER = rb'"prediction"(,"p\((?:[^"]|"")*\)")*\n'


def escape_spreadsheet_formula(text: str) -> str:
    """Prefix `text` with `'` if a spreadsheet would evaluate it. Numbers and signs are safe."""
    is_harmless = re.fullmatch(r"[+-][\d.]+([eE][+-]?\d+)?|[-+/ ]+", text)
    is_formula = re.match(r"\s*[=+@-]|[\t\r]", text) and not is_harmless
    return f"'{text}" if is_formula else text


def build_predictions_table(
    predicted: Array, labels: Sequence[Any], leading_columns: Mapping[str, Array] | None = None
) -> "pa.Table":
    """Return `leading_columns`, the prediction and, with `labels`, each class's probability.

    With `labels`, a leading column named `truth` is converted from class indices to labels.
    """
    import pyarrow as pa

    columns = dict(leading_columns or {}) | {"prediction": predicted}
    if labels:
        label_array = pa.array(labels)
        class_indices = pa.array(predicted.argmax(axis=1), mask=np.isnan(predicted[:, 0]))
        columns["prediction"] = label_array.take(class_indices)
        if "truth" in columns:
            columns["truth"] = label_array.take(columns["truth"])
        columns |= {f"p({label})": predicted[:, index] for index, label in enumerate(labels)}
    return pa.table(columns)


def format_predictions_csv(
    predicted: Array, labels: Sequence[str], leading_columns: Mapping[str, Array] | None = None
) -> bytes:
    from pyarrow import BufferOutputStream, csv

    table = build_predictions_table(
        predicted, [escape_spreadsheet_formula(label) for label in labels], leading_columns
    )
    output = BufferOutputStream()
    csv.write_csv(table, output)
    return output.getvalue().to_pybytes()
