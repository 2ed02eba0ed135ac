"""The encoding of one column, fitted on the training rows."""

from dataclasses import dataclass, fields
from functools import cached_property
from itertools import groupby

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells.categories import get_natural_sort_key
from bench.data.cells.column import Column, ColumnKind, ColumnSchema, estimate_median_magnitude
from bench.data.cells.dates import extract_date_part
from bench.data.scaling import Scaling, Scalings, fit_scaling_with_bins

PARTS_BY_KIND = {"number": ("",), "date": ("days", "month", "weekday", "hour"), "time": ("hour",)}
MISSING_LEVEL = ""  # no real category is the empty string
UNSEEN_INDEX, MISSING_INDEX = -1, -2  # sentinel level indices


@dataclass(frozen=True, kw_only=True)
class Feature(ColumnSchema):
    """The fitted encoding of one column: scaled numbers, or one-hot levels."""

    scalings: tuple[Scaling, ...] = ()
    levels: tuple[str, ...] = ()
    level_frequencies: tuple[float, ...] = ()  # in training; empty if rare levels were cut
    value_range: tuple[float, ...] = ()  # the training minimum and maximum
    is_complete: bool = False  # training had no missing value, so trees too need one imputed

    @property
    def names(self) -> list[str]:
        parts = [f"{self.name} ({s.part})" if s.part else self.name for s in self.scalings]
        return parts + [f"{self.name}={level or '(missing)'}" for level in self.levels]

    def write_encoded_values(self, column: Column, rows: Array, X: Array, start: int) -> None:
        """Encode `rows` of `column` into `X`, starting at column index `start`."""
        values = column.values[rows]
        for part, scalings in self.scalings_by_part.items():
            scaled = scalings.transform(_extract_numeric_part(values, part)[:, None])
            X[:, start : (start := start + scaled.shape[1])] = scaled
        if self.levels:
            level_indices = self.map_missing_values_to_level(self.map_level_indices(column))[values]
            known_rows = np.flatnonzero(level_indices >= 0)
            X.reshape(-1)[known_rows * X.shape[1] + start + level_indices[known_rows]] = 1
            # Impute an unseen level with the mean, because all zeros is out of distribution.
            if self.level_frequencies and len(known_rows) < len(level_indices):
                X[level_indices < 0, start : start + len(self.levels)] = self.level_frequencies

    @property
    def code_count(self) -> int:
        """The number of embedding rows: one per level, plus one if rare levels were cut."""
        return len(self.levels) + (not self.level_frequencies)

    @cached_property
    def scalings_by_part(self) -> dict[str, Scalings]:
        return {
            part: Scalings(list(group)) for part, group in groupby(self.scalings, lambda s: s.part)
        }

    def map_level_indices(self, column: Column) -> Array:
        """Return the index in `self.levels` of each level of `column`, or `UNSEEN_INDEX`.

        `MISSING_INDEX` is appended, so that indexing by `column.values` maps -1 to it.
        """
        indices = pc.index_in(column.levels, pa.array(self.levels)).fill_null(UNSEEN_INDEX)
        return np.append(np.asarray(indices), MISSING_INDEX)

    def map_missing_values_to_level(self, level_indices: Array) -> Array:
        """Replace `MISSING_INDEX` with the index of `MISSING_LEVEL`, or `UNSEEN_INDEX` if none."""
        return np.where(
            level_indices == MISSING_INDEX,
            self.levels.index(MISSING_LEVEL) if MISSING_LEVEL in self.levels else UNSEEN_INDEX,
            level_indices,
        )


def fit_feature_encoding(
    column: Column, rows: Array, method: str, max_levels: int, bins: int = 0
) -> Feature:
    """Fit the encoding of `column` on `rows`, keeping the `max_levels` most frequent levels."""
    values = column.values[rows]
    schema = {field.name: getattr(column, field.name) for field in fields(ColumnSchema)}
    if column.kind == "category":
        counts = np.bincount(values + 1)
        most_frequent = np.argsort(-counts[1:], kind="stable")[:max_levels]
        seen_indices = most_frequent[counts[1:][most_frequent] > 0]
        level_counts = dict(
            zip(column.levels.take(seen_indices).to_pylist(), counts[1:][seen_indices], strict=True)
        )
        levels = (
            *sorted(level_counts, key=get_natural_sort_key),
            *([MISSING_LEVEL] if counts[0] else []),
        )
        level_counts[MISSING_LEVEL] = counts[0]
        covers_all_rows = sum(level_counts.values()) == len(values)
        frequencies = tuple(
            float(level_counts[level] / len(values)) for level in levels if covers_all_rows
        )
        return Feature(
            **schema,
            levels=levels,
            level_frequencies=frequencies,
            is_complete=bool(covers_all_rows and not counts[0]),
        )
    parts = extract_numeric_parts(column.kind, values)
    scalings = tuple(
        s for part in parts for s in fit_scaling_with_bins(parts[part], method, bins, part)
    )
    schema["magnitude"], is_complete = estimate_median_magnitude(values), not np.isnan(values).any()
    low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
    value_range = (low, high) if low <= high else ()
    return Feature(**schema, scalings=scalings, value_range=value_range, is_complete=is_complete)


def extract_numeric_parts(kind: ColumnKind, values: Array) -> dict[str, Array]:
    """Map each numeric part of `values` to its array. Parts after the first must vary."""
    first, *others = ((part, _extract_numeric_part(values, part)) for part in PARTS_BY_KIND[kind])
    return dict([first, *((p, v) for p, v in others if np.fmin.reduce(v) < np.fmax.reduce(v))])


def _extract_numeric_part(values: Array, part: str) -> Array:
    return extract_date_part(values, part) if part else values
