"""Detect the title rows, header and first data row in a grid of cells."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bench.data import limits
from bench.data.cells.dates import is_datetime
from bench.data.cells.missing_values import MISSING_MARKERS, NUMERIC_MISSING_MARKERS
from bench.data.cells.numbers import find_valid_decimal_marks
from bench.data.table import ParserConfig, make_column_names, normalize_column_name
from bench.errors import InputError
from bench.formatting import format_count, format_list

SAMPLE_ROWS = 200
_MAX_INFERRED_HEADER_ROWS = 3
Row = list[str]


@dataclass(frozen=True)
class Layout:
    first_data_index: int  # an index into the sampled rows
    column_names: list[str]
    has_column_names: bool  # False if the names were generated from positions
    notes: tuple[str, ...] = ()


def is_number_or_date(cell: str) -> bool:
    return bool(find_valid_decimal_marks(cell)) or is_datetime(cell.strip())


def get_trimmed_row_width(row: Row) -> int:
    """Return the number of cells in `row`, excluding trailing empty cells."""
    return next((width for width in range(len(row), 0, -1) if row[width - 1].strip()), 0)


def get_modal_row_width(rows: Sequence[Row]) -> int:
    # Reversed, so that data rows win a tie against title rows.
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def contains_feature_names(row: Row, config: ParserConfig) -> bool:
    """Return whether `row` contains all of `config.feature_names`; `False` if there are none."""
    expected = set(map(normalize_column_name, config.feature_names))
    return bool(expected) and expected <= set(map(normalize_column_name, row))


def check_column_count(source_name: str, names: Sequence[str], column_count: int) -> None:
    if len(names) != column_count:
        raise InputError(
            f"--columns lists {format_count(len(names), 'name')}, but {source_name} has "
            f"{format_count(column_count, 'column')}."
        )


def detect_header_layout(
    source_name: str, rows: Sequence[Row], config: ParserConfig, has_r_quoting: bool = False
) -> Layout:
    """Return the layout of a table, given its first non-blank `rows`.

    `has_r_quoting` indicates R's `write.table`, whose header has no cell for the row names.
    """
    if not rows:
        raise InputError(f"{source_name} has no rows.")
    width = get_modal_row_width(rows)
    limits.check_table_size(source_name, 0, width)
    table_start, has_header = _find_table_start(source_name, rows, width, config)
    notes = [f"Skipped {format_count(table_start, 'line')} above the table."] if table_start else []
    data_start = table_start + (config.header_rows or 1) if has_header else table_start

    if config.columns:
        names = make_column_names(source_name, config.columns)
    elif has_header:
        header, *body = rows[table_start:]
        header = _align_header_with_rows(source_name, header, body, width, has_r_quoting)
        names = make_column_names(source_name, header)
        if not (config.header_rows or config.feature_names):
            max_data_start = table_start + _MAX_INFERRED_HEADER_ROWS
            while data_start < max_data_start and _has_extra_header_row(rows[data_start:]):
                data_start += 1
                notes.append(
                    f"Skipped header row {data_start - table_start}. If it is data, pass "
                    "--header-rows 1."
                )
    else:
        names = [f"column {index}" for index in range(width)]
        notes.append("No header detected, so columns are numbered from 0; override with --header.")
    return Layout(data_start, names, bool(config.columns) or has_header, tuple(notes))


def _align_header_with_rows(
    source_name: str, header: Row, body: Sequence[Row], width: int, has_r_quoting: bool
) -> Row:
    """Return `header` with cells added or removed to match the `width` of the rows in `body`."""
    names = [header[0].removeprefix("# "), *header[1:]]
    row_widths = [get_trimmed_row_width(row) for row in body]
    if len(names) == width - 1 and width in row_widths:
        first_cells = [row[0] for row in body]
        has_row_numbers = first_cells == [str(index + 1) for index in range(len(body))]
        has_row_names = has_r_quoting and len(set(first_cells)) == len(body)
        if width > 2 and (has_row_numbers or has_row_names):
            return ["", *names]
        if row_widths.count(width) > len(body) / 2:
            raise InputError(
                f"{source_name} has {width} columns but only {format_count(len(names), 'name')}: "
                f"{format_list(names)}. Add the missing name to the header, or name all columns "
                "with --columns."
            )
    elif len(names) == width + 1 and names[0] == "#":  # the header of `np.savetxt`
        return names[1:]
    elif get_trimmed_row_width(names) <= width and max(row_widths, default=0) <= len(names):
        return (names + [""] * width)[:width]  # only the header or the body has trailing separators
    return names


def _find_table_start(
    source_name: str, rows: Sequence[Row], width: int, config: ParserConfig
) -> tuple[int, bool]:
    """Return the index of the table's first row, and whether that row is a header."""
    start = 0 if config.skip_rows is not None else _count_title_rows(rows, width)
    matches = [index for index in range(start + 1) if contains_feature_names(rows[index], config)]
    if matches and config.header != "no":
        return matches[-1], True
    if config.header == "yes":
        return start, True
    if config.header is None and _has_header_row(source_name, rows[start:], config):
        if config.feature_names and config.columns:
            raise InputError(
                f"Cannot tell whether the first row of {source_name} is a header. "
                "Pass --header yes or --header no."
            )
        return start, True
    # Without a header, an apparent title is data if it has a number or date, or, in prediction,
    # if it has the full width.
    for index, row in enumerate(rows[:start]):
        if any(map(is_number_or_date, row)) or (config.feature_names and len(row) == width):
            return index, False
    return start, False


def _has_extra_header_row(rows: Sequence[Row]) -> bool:
    """Return whether `rows[0]`, such as a row of units, differs in type in two or more columns."""
    if len(rows) < 4 or any(map(is_number_or_date, rows[0])):
        return False
    mismatches = []
    for first_cell, *column in zip(*rows, strict=False):
        label = first_cell.strip().lower()
        if label not in MISSING_MARKERS and label in (cell.strip().lower() for cell in column):
            return False
        head = column[:20]
        is_numeric = len(set(filter(is_number_or_date, head))) > max(2, len(head) / 4)
        is_categorical = len(column) >= 20 and 1 < len(set(column)) <= len(column) / 10
        if is_numeric or (is_categorical and label):
            mismatches.append(label)
    return len(mismatches) > 1 and not set(mismatches) <= {
        *MISSING_MARKERS,
        *NUMERIC_MISSING_MARKERS,
    }


def _count_title_rows(rows: Sequence[Row], width: int) -> int:
    """Return the number of leading rows that are too short or too sparse to belong to the table."""
    filled_counts = sorted(_count_filled_cells(row) for row in rows if len(row) == width)
    # The 90th percentile, because a few rows may have a margin note.
    typical_count = filled_counts[len(filled_counts) * 9 // 10]
    for index, row in enumerate(rows[:-1]):
        filled_count = _count_filled_cells(row)
        is_comment = row[0].startswith("#") and len(row) < width
        is_key_value = row[0].endswith(":") and filled_count <= 2 and not row[-1].endswith(":")
        is_short = len(row) < min(width, typical_count) - 1
        is_sparse = filled_count < typical_count and (
            filled_count == 1 or (filled_count == 2 and bool(row[0].strip()))
        )
        lacks_one_cell = len(row) == filled_count == width - 1 and width > 2
        if lacks_one_cell and any(map(is_number_or_date, rows[index + 1])):
            is_sparse = False  # a header with one name missing
        if not (is_comment or is_key_value or is_short or is_sparse):
            return index
    return len(rows) - 1 if get_trimmed_row_width(rows[-1]) == width else 0


def _count_filled_cells(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _has_header_row(source_name: str, rows: Sequence[Row], config: ParserConfig) -> bool:
    """Return whether `rows[0]` is a header. Raise `InputError` if that is ambiguous."""
    body = [row for row in rows[1:50] if len(row) >= len(rows[0]) - 1]
    first_row = [cell.strip() for cell in rows[0][:200]]
    missing_markers = {
        *MISSING_MARKERS,
        *NUMERIC_MISSING_MARKERS,
        *(marker.lower() for marker in config.missing),
    }
    numbers = []  # the numbers and dates in `first_row`
    has_non_integers = False  # in the columns below those
    label_count = 0  # strings above a numeric column
    repeat_count = 0  # strings that recur in their own column
    for index, cell in enumerate(first_row):
        if cell.lower() in missing_markers:
            continue
        column = [row[index].strip() for row in body if index < len(row)]
        column = [other for other in column if other.lower() not in missing_markers]
        if is_number_or_date(cell):
            numbers.append(cell)
            has_non_integers |= not all(other.lstrip("-").isdecimal() for other in column)
        elif sum(map(is_number_or_date, column)) > len(column) / 2:
            label_count += 1
        elif cell in column:
            repeat_count += 1

    if not numbers:
        return label_count > 0 or repeat_count < max(1, len(first_row) / 2)
    if label_count >= len(numbers):
        return True
    # Column names can be numbers too: pandas's default indices, years or wavelengths.
    is_range = _is_integer_range(numbers)
    are_years = is_range and int(numbers[0]) >= 1800 and int(numbers[-1]) <= 2100
    are_indices = is_range and (
        numbers[:3] == ["0", "1", "2"] or numbers[:5] == ["1", "2", "3", "4", "5"]
    )
    if (
        (is_range and label_count)
        or ((are_years or are_indices) and has_non_integers)
        or (are_years and len(numbers) > 2)
    ):
        return True
    if label_count or (body and (are_years or are_indices)):
        raise InputError(
            f"Cannot tell whether the first row of {source_name} is a header: "
            f"{', '.join(first_row[:6])[:80]!r}. Pass --header yes or --header no."
        )
    return False


def _is_integer_range(cells: Sequence[str]) -> bool:
    """Return whether `cells` are two or more integers that increase by a constant step."""
    if not all(map(str.isdecimal, cells)):
        return False
    steps = set(np.diff([int(cell) for cell in cells]))
    return len(steps) == 1 and min(steps) > 0
