"""Recognise the strings that mark a missing value."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.cells.numbers import parse_numbers
from bench.data.table import Table

_NULL_MARKERS = ("", "?", "na", "n/a", "n.a.", "nan", "nat", "null", "<na>", "\\n")
MISSING_MARKERS = (
    *_NULL_MARKERS,
    "#n/a",
    "#null!",
    "#div/0!",
    "#value!",
    "#ref!",
    "#name?",
    "#num!",
)
# These mark a missing number or date, but may be real values in a categorical column.
NUMERIC_MISSING_MARKERS = ("-", "--", "–", "—", ".", "..", "...", "…", ":", "none", "missing")


def parse_missing_sentinels(table: Table) -> list[float]:
    """Return the numeric values of `--missing`, so that -200 also matches -200.0."""
    if not table.config.missing:
        return []
    sentinels = parse_numbers(pa.array(table.config.missing), "point")
    return sentinels[~np.isnan(sentinels)].tolist()


def replace_missing_markers_with_null(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(cells, pa.array(["", "?", "NA", "N/A", "NULL"])), None, cells)


def compute_missing_mask(
    table: Table,
    strings: pa.Array,
    markers: tuple[str, ...],
    na_like_categories: tuple[str, ...] = (),
) -> pa.Array:
    """Return a mask of the `strings` that match `markers` or `--missing`, ignoring case.

    Strings in `na_like_categories` are exempt from `markers`, but not from `--missing`.
    """
    lower = pc.utf8_lower(strings)
    is_marker = pc.and_not(
        pc.is_in(lower, pa.array(markers)),
        pc.is_in(strings, pa.array(na_like_categories, pa.string())),
    )
    user_markers = pa.array([string.lower() for string in table.config.missing], pa.string())
    return pc.or_(is_marker, pc.is_in(lower, user_markers))
