"""Read Excel and OpenDocument workbooks."""

import datetime
import io
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from bench.data import limits
from bench.data.cells.numbers import infer_decimal_mark
from bench.data.read.layout import SAMPLE_ROWS, Row, check_column_count, detect_header_layout
from bench.data.read.non_data_rows import (
    FOOTER_NOTE,
    MAX_FOOTER_ROWS,
    count_footer_rows,
    drop_non_data_rows_and_columns,
)
from bench.data.read.ods import iter_merged_ranges
from bench.data.table import ParserConfig, Table
from bench.errors import InputError, make_unknown_name_error
from bench.formatting import format_list


def read_workbook(name: str, data: bytes, config: ParserConfig) -> Table:
    sheet_name, other_sheet_names, grid = _load_sheet(name, data, config.sheet)
    grid = grid[: max(0, len(grid) - (config.skip_footer or 0))]
    first_rows = [row for row in map(_convert_row_to_strings, grid[:SAMPLE_ROWS]) if any(row)]
    last_rows = [_convert_row_to_strings(row) for row in grid[-MAX_FOOTER_ROWS:]]
    footer_row_count = count_footer_rows(last_rows, first_rows, config)
    numbered_rows = [
        (row_number, row)
        for row_number, row in enumerate(grid[: len(grid) - footer_row_count], 1)
        if row_number > (config.skip_rows or 0) and any(cell != "" for cell in row)
    ]
    sample = [_convert_row_to_strings(row) for _, row in numbered_rows[:SAMPLE_ROWS]]
    layout = detect_header_layout(name, sample, config)
    start = layout.first_data_index
    body = numbered_rows[start:]
    if not body:
        raise InputError(f"{name} has no data rows.")
    check_column_count(name, layout.column_names, len(sample[0]))
    columns = [
        _convert_cells_to_arrow(cells) for cells in zip(*(row for _, row in body), strict=True)
    ]
    strings = ([cell for cell in row if isinstance(cell, str)] for _, row in body[:SAMPLE_ROWS])
    notes = list(layout.notes)
    if footer_row_count:
        notes.append(FOOTER_NOTE)
    if other_sheet_names:
        others = format_list(other_sheet_names)
        notes.insert(0, f"Read the sheet {sheet_name!r}. Use --sheet to select another: {others}.")
    table = Table(
        name=name,
        cells=pa.table(columns, names=layout.column_names),
        has_column_names=layout.has_column_names,
        line_numbers=np.array([row_number for row_number, _ in body]),
        decimal_mark=infer_decimal_mark(strings),
        notes=tuple(notes),
        config=config,
        first_data_line=numbered_rows[start - 1][0] + 1
        if layout.has_column_names and start
        else None,
    )
    return drop_non_data_rows_and_columns(table)


def _load_sheet(
    name: str, data: bytes, requested: str | None
) -> tuple[str, list[str], list[list[Any]]]:
    """Load the `requested` sheet, or else the largest visible one.

    Return its name, the names of the other non-empty candidates, and its rows.
    """
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    ods_content = b""
    try:
        if zipfile.is_zipfile(io.BytesIO(data)):
            archive = zipfile.ZipFile(io.BytesIO(data))
            limits.check_file_size(name, sum(member.file_size for member in archive.infolist()))
            if "content.xml" in archive.namelist():
                ods_content = archive.read("content.xml")
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        if requested is not None and requested not in workbook.sheet_names:
            raise make_unknown_name_error("sheet", requested, workbook.sheet_names)
        visible_names = [
            metadata.name
            for metadata in workbook.sheets_metadata
            if metadata.visible == SheetVisibleEnum.Visible
        ]
        candidate_names = [requested] if requested else visible_names or workbook.sheet_names
        sheets = [
            workbook.get_sheet_by_name(sheet_name, load_merged_cells=not ods_content)
            for sheet_name in candidate_names
        ]
        sheet = max(sheets, key=lambda sheet: sheet.height * sheet.width)
        limits.check_table_size(name, sheet.height, sheet.width)
        other_names = [other.name for other in sheets if other is not sheet and other.height]
        grid = sheet.to_python(skip_empty_area=False)
        merged_ranges = (
            iter_merged_ranges(ods_content, sheet.name) if ods_content else sheet.merged_cell_ranges
        )
        for (top, left), (bottom, _) in merged_ranges:
            for row in grid[top + 1 : bottom + 1]:  # copy a merged cell into each row that it spans
                row[left : left + 1] = grid[top][left : left + 1]
        if sheet.start and (first_column := sheet.start[1]):
            grid = [row[first_column:] for row in grid]
        return sheet.name, other_names, grid
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"Cannot read the workbook {name}: {error}.") from None


def _convert_cells_to_arrow(cells: Sequence[Any]) -> pa.Array:
    """Return a float64 array if all non-empty `cells` are numbers, or else a string array."""
    if all(cell == "" or type(cell) in (int, float) for cell in cells):
        return pa.array([None if cell == "" else float(cell) for cell in cells], pa.float64())
    return pa.array([_convert_cell_to_string(cell) or None for cell in cells], pa.string())


def _convert_row_to_strings(row: Sequence[Any]) -> Row:
    return [_convert_cell_to_string(cell) for cell in row]


def _convert_cell_to_string(cell: Any) -> str:
    if isinstance(cell, datetime.timedelta):
        cell = cell.total_seconds()
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell)
