"""A parsed column, and the conventions that were used to parse it."""

from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa

from backends.protocol import Array
from bench.errors import InputError

ColumnKind = Literal["number", "date", "time", "category"]


@dataclass(frozen=True, eq=False)
class ColumnSchema:
    """The parsing conventions of a training column, which new rows must follow too."""

    name: str
    kind: ColumnKind
    _: KW_ONLY
    spelling: str | None = None  # the cell format, such as the decimal mark or the date order
    unit: str = ""  # the prefix or suffix of each number, such as $ or kg
    na_like_categories: tuple[str, ...] = ()  # real categories that look missing, such as Na
    magnitude: float = 0.0  # the approximate median of the non-zero absolute values
    percent_is_fraction: bool = True  # 7% parses as 0.07; in `samefit-model` 1 it parsed as 7


@dataclass(frozen=True, eq=False)
class Column(ColumnSchema):
    # Floats (NaN if missing), or for categories indices into `levels` (-1 if missing).
    values: Array
    # The normalised key of each category.
    levels: pa.Array = field(default_factory=lambda: pa.nulls(0, pa.string()))
    note: str | None = None
    ambiguity: str | None = None  # the error to raise if the column is used

    @property
    def present_mask(self) -> Array:
        return self.values >= 0 if self.kind == "category" else ~np.isnan(self.values)

    @cached_property
    def keys(self) -> list[str]:
        return self.levels.to_pylist()

    def select_rows(self, rows: Array | slice) -> Self:
        return replace(self, values=self.values[rows])

    def require_unambiguous(self) -> Self:
        """Return the column, or raise `InputError` if its cells are ambiguous."""
        if self.ambiguity:
            raise InputError(self.ambiguity)
        return self


def estimate_median_magnitude(values: Array) -> float:
    """Return the median non-zero absolute value of about 1,000 of `values`, or 0."""
    magnitudes = np.abs(values[:: 1 + len(values) // 1000])
    return float(np.median(magnitudes[magnitudes > 0])) if (magnitudes > 0).any() else 0.0
