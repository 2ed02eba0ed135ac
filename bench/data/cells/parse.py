"""Infer a column's kind and format, and parse its cells."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells import dates
from bench.data.cells.categories import EXACT_MATCH, read_categorical_column
from bench.data.cells.column import Column, ColumnKind, estimate_median_magnitude
from bench.data.cells.dictionary import drop_dictionary_entries, encode_column_as_dictionary
from bench.data.cells.missing_values import (
    MISSING_MARKERS,
    NUMERIC_MISSING_MARKERS,
    compute_missing_mask,
    parse_missing_sentinels,
    replace_missing_markers_with_null,
)
from bench.data.cells.numbers import (
    DECIMAL_MARKS,
    parse_numbers,
    resolve_decimal_mark,
    should_assume_decimal_point,
    strip_units,
    try_cast_to_float,
)
from bench.data.table import Table
from bench.errors import InputError

BOOLEAN_VALUES = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
MAX_ORDINAL_LEVELS = 12
MIN_OVERRIDING_CELLS = 3
_DATE_NAME = re.compile(r"(?i:(^|(?<!._to)[\W_])(date|datum|fecha)($|[\W_])|_on$)|[a-z]Date$")


def read_column(
    table: Table, name: str, kind: ColumnKind | None = None, spelling: str | None = None
) -> Column:
    """Parse column `name` as `kind`, which is inferred if it is `None`.

    `spelling` is the format to prefer for ambiguous cells, such as a decimal mark or a date order.
    """
    if kind == "category" or (kind is None and name in table.categorical_columns):
        return read_categorical_column(
            table, name, *encode_column_as_dictionary(table, name), spelling
        )
    if kind is None and (code_column := _try_read_codes_as_categories(table, name)):
        return code_column
    column = _try_read_column_by_cast(table, name, kind, spelling)
    if kind in (None, "date"):
        numeric_column = _try_read_column_by_cast(table, name, "number", None) if kind else column
        if numeric_column and numeric_column.kind == "number":
            column = _try_convert_numbers_to_dates(table, numeric_column, kind == "date") or column
    column = column or _read_column_by_patterns(table, name, kind, spelling)
    if column.kind != "number" or column.spelling == "boolean":
        return column
    values = column.values
    if sentinels := parse_missing_sentinels(table):
        values = np.where(np.isin(values, sentinels), np.nan, values)
    # Past 1e150 a square overflows, and with it every standard deviation and loss.
    if (is_too_large := np.abs(values) > 1e150).any():
        row = int(is_too_large.argmax())
        raise InputError(
            f"{table.format_row_location(row)}: column {name!r} contains {values[row]:g}, "
            "which is too large to train on. "
            f"Treat it as missing with --missing={values[row]:g}, or drop the column "
            "with --drop."
        )
    return replace(column, values=values, magnitude=estimate_median_magnitude(values))


def _try_read_codes_as_categories(table: Table, name: str) -> Column | None:
    """Return the column as categorical if it has codes such as 1E1, 2+, 001 or 2010-11."""
    if not pa.types.is_string((cells := table.cells[name][:1000]).type):
        return None
    strings = [string.strip() for string in cells.unique().drop_null().to_pylist()]
    text = "\n".join(
        string
        for string in strings
        if string.lower() not in (*MISSING_MARKERS, *NUMERIC_MISSING_MARKERS)
    )
    seasons = re.findall(r"(?m)^(\d{4})[-/](\d\d)$", text)
    # 1E1 is a code, because a program would write 1E+01 or 1.0E1.
    is_exponent = len(re.findall(r"(?m)^\d+E\d+$", text)) > len(strings) / 2
    is_grade = len(strings) <= 2 * MAX_ORDINAL_LEVELS and "-" in text
    is_grade = is_grade and bool(re.fullmatch(r"(\d\d?[-+]?(\n|$))+", text))
    is_zero_padded = (
        name in table.text_columns
        and re.search(r"(?m)^0\d", text)
        and text.replace("\n", "").isdecimal()
    )
    season_count = sum((int(year) + 1) % 100 == int(end) for year, end in seasons)
    is_season = season_count > text.count("\n") > 0
    if not (is_exponent or is_grade or is_zero_padded or is_season):
        return None
    column = read_categorical_column(
        table, name, *encode_column_as_dictionary(table, name), EXACT_MATCH if is_exponent else None
    )
    return replace(column, note=f"Column {name!r} contains codes, so it is categorical.")


def _try_convert_numbers_to_dates(
    table: Table, column: Column, is_known_date: bool
) -> Column | None:
    """Return `column` as dates if it has values such as 20240131, or else `None`.

    Serial dates such as 45322 need `is_known_date`, `--serial-dates`, or a date-like column name.
    """
    serial_option, values = table.config.serial_dates, column.values
    has_date_name = bool(_DATE_NAME.search(column.name))
    if serial_option:
        is_serial = serial_option == "yes" and (
            has_date_name or dates.is_in_serial_date_range(values, 1990, 2032)
        )
    else:  # fractions of a day have over two decimals, unlike prices, except for quarter days
        is_serial = has_date_name and dates.is_in_serial_date_range(values, 1927, 2050)
        if is_serial and (values % 0.25 > 0).any():
            is_serial = not np.allclose(values, values.round(2), 0, 1e-7, equal_nan=True)
    seconds = dates.parse_numeric_dates(values, is_known_date or is_serial)
    return None if seconds is None else Column(column.name, "date", seconds)


def _try_read_column_by_cast(
    table: Table, name: str, kind: ColumnKind | None, spelling: str | None
) -> Column | None:
    """Return the column if an Arrow cast can parse it, or `None`. This is the fast path."""
    cells = table.cells[name]
    if not pa.types.is_string(cells.type):
        if kind not in (None, "number"):
            return None
        values = cells.cast(pa.float64(), safe=False).to_numpy()
        return Column(name, "number", values, spelling="point" if table.separator else None)
    if kind in (None, "number"):
        default_mark = "point" if should_assume_decimal_point(table) else None
        decimal = resolve_decimal_mark(table, spelling) or default_mark
        if decimal == "comma" and not pc.any(pc.match_substring(cells, ".")).as_py():
            cells = pc.replace_substring(cells, ",", ".")
        elif decimal != "point":
            return None
        values = try_cast_to_float(cells)
        if (
            values is None
            and try_cast_to_float(replace_missing_markers_with_null(cells[:64])) is not None
        ):
            values = try_cast_to_float(replace_missing_markers_with_null(cells))
        if values is not None:
            return Column(name, "number", values, spelling=decimal)
    if kind in (None, "date") and not table.config.missing:
        seconds = dates.parse_iso_dates(table.cells[name])
        if seconds is not None:
            return Column(name, "date", seconds)
    return None


def _read_column_by_patterns(
    table: Table, name: str, kind: ColumnKind | None, spelling: str | None
) -> Column:
    """Parse each distinct string of column `name` with patterns. This is the slow path."""
    dictionary = encode_column_as_dictionary(table, name)
    strings, indices = drop_dictionary_entries(
        *dictionary,
        compute_missing_mask(table, dictionary[0], (*MISSING_MARKERS, *NUMERIC_MISSING_MARKERS)),
    )
    parsed_kind = kind or (
        _infer_column_kind(table, strings[:1000]) if len(strings) else "category"
    )
    if parsed_kind == "category":
        return read_categorical_column(table, name, *dictionary, None)

    expected = "booleans" if spelling == "boolean" else f"{parsed_kind}s"
    candidates = _parse_in_each_format(table, strings, parsed_kind, spelling)
    spelling, values = _choose_best_cell_format(
        table, name, parsed_kind, strings, indices, candidates, spelling
    )
    if not np.isnan(values).any():
        unit = strip_units(strings[:1000])[1] if parsed_kind == "number" else ""
        ambiguity = None
        if parsed_kind == "date":
            ambiguity = _describe_century_ambiguity(table, name, strings, values)
        elif parsed_kind == "time":
            ambiguity = _describe_time_ambiguity(table, name, strings)
        values = np.append(values, np.nan)[indices]
        return Column(name, parsed_kind, values, spelling=spelling, unit=unit, ambiguity=ambiguity)
    is_unparsed = np.append(np.isnan(values), False)[indices]
    row = int(is_unparsed.argmax())
    cell = strings[indices[row]].as_py()
    description = f"{table.format_row_location(row)}: column {name!r} contains {cell[:60]!r}"
    if kind or not _is_mixed_column_categorical(values, is_unparsed, parsed_kind):
        hint = "Correct it, or treat it as missing with --missing"
        hint += "." if kind else "; or list the column in --categorical or --drop."
        if not row and table.first_data_line:
            hint += " If that row is part of the header, pass --header-rows 2."
        raise InputError(f"{description} among {expected}. {hint}")
    note = f"{description} among numbers, so it is categorical."
    return replace(read_categorical_column(table, name, *dictionary, None), note=note)


def _describe_time_ambiguity(table: Table, name: str, strings: pa.Array) -> str | None:
    """Return an error message if `strings` may be times of day or durations, or `None`."""
    if table.config.clock or not dates.is_time_or_duration_ambiguous(strings):
        return None
    return (
        f"{table.name}: column {name!r} mixes H:MM:SS with cells that may be H:MM or MM:SS. "
        "Pass --clock time or --clock duration."
    )


def _describe_century_ambiguity(
    table: Table, name: str, strings: pa.Array, seconds: Array
) -> str | None:
    """Return an error message if the century of two-digit years is ambiguous, or `None`."""
    has_short_year = ~np.asarray(pc.match_substring_regex(strings, r"\d{4}"))
    if table.config.first_year or not (
        alternative := dates.infer_alternative_first_year(seconds[has_short_year])
    ):
        return None
    return (
        f"{table.name}: the two-digit years in column {name!r} may begin in {alternative} or in "
        f"{dates.DEFAULT_FIRST_YEAR}. Pass the earliest year, such as --first-year {alternative}."
    )


def _infer_column_kind(table: Table, strings: pa.Array) -> ColumnKind:
    """Return the kind that parses the most `strings`, or `category` if under half parse."""
    if pc.all(pc.is_in(pc.utf8_lower(strings), pa.array(BOOLEAN_VALUES))).as_py():
        return "number"
    if pc.mean(pc.match_substring_regex(strings, r"\p{Nd}")).as_py() < 0.5:
        return "category"
    kinds: tuple[ColumnKind, ...] = ("number", "date", "time")
    failure_counts = {}
    for kind in kinds:
        failure_counts[kind] = min(
            np.isnan(v).mean() for v in _parse_in_each_format(table, strings, kind).values()
        )
        if not failure_counts[kind]:
            break
    best = min(failure_counts, key=failure_counts.__getitem__)
    return best if failure_counts[best] <= 0.5 else "category"


def _parse_in_each_format(
    table: Table, strings: pa.Array, kind: ColumnKind, spelling: str | None = None
) -> dict[str, Array]:
    """Map each permitted format of `kind` to the parsed `strings`, with NaN for failures."""
    config = table.config
    if kind == "date":
        return dates.parse_dates_in_each_order(strings, config.date_order, config.first_year)
    if kind == "time":
        return {"clock": dates.parse_times_of_day(strings)}
    boolean_indices = pc.index_in(pc.utf8_lower(strings), pa.array(BOOLEAN_VALUES))
    if spelling == "boolean" or (len(strings) and not boolean_indices.null_count):
        values = np.array([*BOOLEAN_VALUES.values(), np.nan])[
            np.asarray(boolean_indices.fill_null(-1))
        ]
        return {"boolean": np.fmin(values, parse_numbers(strings, "point"))}
    if spelling == "duration" or dates.contains_durations(strings, config.clock):
        return {"duration": dates.parse_durations(strings)}
    unitless, unit = strip_units(strings)
    divisor = 100 if unit == "%" else 1
    return {
        mark: parse_numbers(unitless, mark) / divisor
        for mark in DECIMAL_MARKS
        if config.decimal in (None, mark)
    }


def _choose_best_cell_format(
    table: Table,
    name: str,
    kind: ColumnKind,
    strings: pa.Array,
    indices: Array,
    candidates: dict[str, Array],
    spelling: str | None,
) -> tuple[str | None, Array]:
    """Return the format in `candidates` that parses the most strings, and its values.

    Raise `InputError` if tied formats give different values.
    """
    failures = {key: np.isnan(values).sum() for key, values in candidates.items()}
    min_failures = min(failures.values())
    best_formats = [key for key in candidates if failures[key] == min_failures]
    preferred = resolve_decimal_mark(table, spelling) if kind == "number" else spelling
    if preferred in best_formats:
        return preferred, candidates[preferred]
    best_values, tied_formats = candidates[best_formats[0]], best_formats
    # Otherwise one malformed cell would reinterpret all the others.
    if preferred in candidates and failures[preferred] - min_failures < MIN_OVERRIDING_CELLS:
        tied_formats = [preferred, *best_formats]
    is_ambiguous = np.any(
        [(candidates[key] < best_values) | (candidates[key] > best_values) for key in tied_formats],
        axis=0,
    )
    if not is_ambiguous.any():
        return (best_formats[0] if len(best_formats) == 1 else None), best_values
    row = int(np.append(is_ambiguous, False)[indices].argmax())
    string = strings[indices[row]].as_py()
    if (
        kind == "number"
        and "," not in string
        and should_assume_decimal_point(table)
        and "point" in best_formats
    ):
        return "point", candidates["point"]
    flag = "--decimal" if kind == "number" else "--date-order"
    raise InputError(
        f"{table.format_row_location(row)}: {string!r} in column {name!r} is ambiguous. "
        f"Pass {' or '.join(f'{flag} {key}' for key in tied_formats)}."
    )


def _is_mixed_column_categorical(values: Array, is_unparsed: Array, kind: ColumnKind) -> bool:
    """Return whether integers mixed with text are categories: 1, 2, 3+, or ticket numbers."""
    numbers = values[~np.isnan(values)]
    if kind != "number" or (numbers != np.round(numbers)).any():
        return False
    text_count = len(values) - len(numbers)
    is_text_frequent = is_unparsed.sum() > max(1, len(is_unparsed) / 100)
    is_ordinal = len(numbers) <= MAX_ORDINAL_LEVELS and is_text_frequent
    return bool(is_ordinal or text_count > max(MAX_ORDINAL_LEVELS, len(numbers) / 10))
