"""Adapt an estimator's in-memory `X` to the `Encoding` that a run uses for its table."""

import warnings
from numbers import Real

import numpy as np
import pyarrow as pa
from sklearn.utils.validation import check_array

from backends import Array
from bench.data.cells.column import Column
from bench.data.encoding import Encoding, EncodingOptions
from bench.data.feature import fit_feature_encoding
from bench.data.schema import SourceColumns
from bench.model.new_rows import describe_unseen_categories


def fit_encoding(X: Array, categorical: list[int], scale: str, bins: int) -> Encoding | None:
    """Fit an encoding of `X` with the `categorical` columns as codes, or `None` if unneeded."""
    if scale == "none" and not bins and not categorical:
        return None
    columns, rows = _split_array_into_columns(X, categorical), np.arange(len(X))
    features = tuple(fit_feature_encoding(column, rows, scale, len(X), bins) for column in columns)
    source = SourceColumns(tuple(column.name for column in columns), (), None, None)
    return Encoding(features, source, "y", (), options=EncodingOptions(embedded=True, bins=bins))


def encode_array(X: Array, encoding: Encoding | None, should_warn: bool = False) -> Array:
    """Return `X` encoded. With `should_warn`, warn about categories not seen in training."""
    if encoding is None:
        return X
    columns = _split_array_into_columns(
        X, [i for i, each in enumerate(encoding.features) if each.levels]
    )
    for feature, column in zip(encoding.features, columns, strict=True):
        if should_warn and (notice := describe_unseen_categories(encoding, feature, column)):
            warnings.warn(notice, stacklevel=4)
    return encoding.build_matrix(columns, np.arange(len(X)), np.float64)


def _split_array_into_columns(X: Array, categorical: list[int]) -> list[Column]:
    numbers = check_array(np.delete(X, categorical, 1), dtype=np.float64, ensure_min_features=0)
    numeric_columns, columns = iter(numbers.T), []
    for index in range(X.shape[1]):
        if index in categorical:
            encoded = pa.array(
                map(_convert_cell_to_category, X[:, index]), pa.string()
            ).dictionary_encode()
            indices = np.asarray(encoded.indices.fill_null(-1))
            columns.append(Column(f"Column {index}", "category", indices, encoded.dictionary))
        else:
            columns.append(Column(f"Column {index}", "number", next(numeric_columns)))
    return columns


def _convert_cell_to_category(cell: object) -> str | None:
    """Return `cell` as a category string, or `None` if it is missing.

    3, 3.0 and "3" are one category, since preprocessing often changes the dtype of integer codes.
    """
    if isinstance(cell, str):
        return cell or None
    if not isinstance(cell, Real | np.bool_):
        return None if cell is None or str(cell) in ("<NA>", "NaT") else str(cell)
    return None if np.isnan(float(cell)) else repr(float(cell)).removesuffix(".0")
