"""A fast path that encodes one row. The parser has a high fixed cost, so its results are cached."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import pyarrow as pa

from backends import Array
from bench.data.cells.missing_values import parse_missing_sentinels
from bench.data.cells.new_rows import read_column_with_schema
from bench.data.cells.numbers import try_cast_to_float
from bench.data.encoding import Encoding
from bench.data.feature import UNSEEN_INDEX, Feature
from bench.data.scaling import Scalings
from bench.errors import InputError
from bench.model.new_rows import get_plausible_range
from bench.model.spellings import make_feature_table

MAX_CACHED_CELLS = 10_000  # per column
MAX_MAGNITUDE = 1e30  # larger inputs go to the full parser, which reports an overflow


class RowEncoder:
    """Casts plain numbers in one batch, as the parser does, and caches every other cell."""

    def __init__(self, encoding: Encoding, dtype: str) -> None:
        self.encoding, self.dtype, self.width = encoding, dtype, len(encoding.feature_names)
        plain = [feature for feature in encoding.features if _is_plain_number(feature)]
        self.plain_names = [feature.name for feature in plain]
        self.cached_features: list[tuple[Feature, slice, dict[str, Array]]] = [
            (f, encoding.column_slices[f.name], {})
            for f in encoding.features
            if not _is_plain_number(f)
        ]
        self.scalings = Scalings([scaling for feature in plain for scaling in feature.scalings])
        self.source_indices = np.repeat(np.arange(len(plain)), [len(f.scalings) for f in plain])
        spans = (range(self.width)[encoding.column_slices[name]] for name in self.plain_names)
        self.output_indices = np.array([index for span in spans for index in span], int)
        self.keeps_missing = np.array([*map(encoding.should_keep_nan, plain)], bool)[
            self.source_indices
        ]
        self.low, self.high = np.reshape([*map(get_plausible_range, plain)], (-1, 2)).T
        self.missing_sentinels = parse_missing_sentinels(
            make_feature_table(encoding, encoding.features[0], [])
        )

    def encode_row(self, cells: Mapping[str, str]) -> Array | None:
        """Return `cells` as a `[1, width]` matrix, or `None` if the row needs the full parser.

        It does when a column name has no exact match, or when a value causes a notice or an error.
        """
        X = np.zeros((1, self.width), self.dtype)
        with suppress(KeyError, InputError):
            for feature, span, cache in self.cached_features:
                if (cell := cells[feature.name]) in cache:
                    X[0, span] = cache[cell]
                elif not self._encode_cell(feature, cell, X):
                    return None
                elif len(cache) < MAX_CACHED_CELLS:
                    cache[cell] = X[0, span].copy()
            return self._encode_plain_numbers(X, [cells[name] or None for name in self.plain_names])
        return None

    def _encode_cell(self, feature: Feature, cell: str, X: Array) -> bool:
        """Write the encoded `cell` into `X`. Return `False` if it would cause a notice."""
        column = read_column_with_schema(
            make_feature_table(self.encoding, feature, [cell]), feature
        )
        self.encoding.write_feature(feature, column, np.zeros(1, int), X)
        low, high = get_plausible_range(feature)
        is_outlier = column.values[0] < low or column.values[0] > high
        return not (
            is_outlier
            or (feature.level_frequencies and UNSEEN_INDEX in feature.map_level_indices(column))
        )

    def _encode_plain_numbers(self, X: Array, cells: list[str | None]) -> Array | None:
        """Write the plain numeric `cells` into `X` and return it, or `None` for the full parser."""
        values = try_cast_to_float(pa.array(cells, pa.string()))
        if values is None or (abs(values) > MAX_MAGNITUDE).any():
            return None
        for code in self.missing_sentinels:
            values = np.where(values == code, np.nan, values)
        if ((values < self.low) | (values > self.high)).any():
            return None
        scaled = self.scalings.transform(values := values[None, self.source_indices])
        if (abs(scaled) > MAX_MAGNITUDE).any():
            return None
        if self.encoding.options.native:
            scaled[np.isnan(values) & self.keeps_missing] = np.nan
        X[:, self.output_indices] = scaled
        return X


def _is_plain_number(feature: Feature) -> bool:
    return feature.kind == "number" and not feature.unit and feature.spelling in (None, "point")
