"""Drop what is not data: empty rows, repeated headers, footnotes and margin notes."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells.missing_values import MISSING_MARKERS
from bench.data.read.layout import Row, get_modal_row_width, is_number_or_date
from bench.data.read.summary_rows import drop_summary_rows
from bench.data.table import ParserConfig, Table
from bench.formatting import format_count, format_list

MAX_FOOTER_ROWS = 30
FOOTER_NOTE = "Dropped the footnotes below the table."


def count_footer_rows(
    last_rows: Sequence[Row], first_rows: Sequence[Row], config: ParserConfig
) -> int:
    """Return how many of `last_rows` form a footer: a blank row followed by footnotes."""
    if config.skip_footer is not None:
        return 0
    if sum(any(map(is_number_or_date, row)) for row in first_rows) <= len(first_rows) / 2:
        return 0  # in a table of strings, footnotes are indistinguishable from data
    footer_row_count, has_footnote = 0, False
    for row_count, row in enumerate(reversed(last_rows), 1):
        cells = [cell for cell in row if cell.strip()]
        if not cells:
            if has_footnote:
                footer_row_count = row_count
            continue
        has_data = any(
            is_number_or_date(cell) or cell.strip().lower() in MISSING_MARKERS for cell in cells
        )
        if len(cells) > 2 or (has_data and not cells[0].strip().endswith(":")):
            break
        if config.feature_names and len(row) >= get_modal_row_width(first_rows):
            break
        has_footnote = True
    return footer_row_count


def drop_non_data_rows_and_columns(table: Table) -> Table:
    """Drop empty rows and repeated headers; in training, also summary rows and margin notes."""
    cells, is_prediction = table.cells, bool(table.config.feature_names)
    empty_rows = _find_rows_equal_to(cells, [""] * cells.num_columns)
    if cells.num_columns == 1:  # an empty line is a missing value, except at the end in training
        is_trailing = empty_rows == np.arange(table.row_count - len(empty_rows), table.row_count)
        empty_rows = empty_rows[:0] if is_prediction else empty_rows[is_trailing]
    header_rows = []
    if table.has_column_names and cells.num_columns > 1:
        header = ["" if _is_unnamed_column(name) else name for name in table.column_names]
        header_rows = np.setdiff1d(_find_rows_equal_to(cells, header), empty_rows).tolist()
    note = f"Dropped {format_count(len(header_rows), 'repeated header row')}."
    table = table.drop_rows([*empty_rows, *header_rows], note if header_rows else "")
    if is_prediction:
        return table
    if table.config.summary_rows != "keep":
        table = drop_summary_rows(table)
    return _drop_sparse_unnamed_columns(table)


def _drop_sparse_unnamed_columns(table: Table) -> Table:
    """Drop the unnamed columns that are at least 90 % empty."""
    filled_counts = {
        name: table.row_count - table.cells[name].null_count
        for name in table.column_names
        if _is_unnamed_column(name)
    }
    dropped = [name for name, count in filled_counts.items() if count <= table.row_count / 10]
    non_empty = [name for name in dropped if filled_counts[name]]
    notes = (f"Dropped (margin notes): {format_list(non_empty)}.",) if non_empty else ()
    return replace(table, cells=table.cells.drop_columns(dropped), notes=table.notes + notes)


def _is_unnamed_column(name: str) -> bool:
    return bool(re.fullmatch(r"unnamed \d+", name))


def _find_rows_equal_to(cells: pa.Table, expected_row: Sequence[str]) -> Array:
    """Return the indices of the rows in which each cell is null or equals `expected_row`'s."""
    indices = np.arange(cells.num_rows)
    # The first column usually eliminates most rows, so the others test only the remainder.
    for expected, column in zip(expected_row, cells.columns, strict=True):
        if not len(indices):
            break
        candidates = column if len(indices) == len(column) else column.take(indices)
        if pa.types.is_string(candidates.type):
            is_match = pc.equal(pc.utf8_trim_whitespace(candidates), expected).fill_null(True)
        else:
            is_match = candidates.is_null()
        indices = indices[is_match.to_numpy()]
    return indices
