"""Parse formatted numbers: 1234.5, 1,234.5, 1.234,5, (12), $5, 7 %, 3 kg."""

import re
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from backends.protocol import Array
from bench.data.table import Table

DECIMAL_MARKS = {"point": ".", "comma": ","}
THOUSANDS_SEPARATORS = {"point": "[, '’]", "comma": "[. '’]"}
CURRENCY = "[$€£¥₹]"
_UNIT = rf"( ?(?:%|{CURRENCY}|°[CF]?)| [A-Za-zµ][A-Za-z/]{{0,5}}[23]?)$"

_AFFIXED_NUMBER = re.compile(r"([^\w#+-]{0,3})[+-]?\d[\d.,:]*( ?[^\d\s-]{0,5})")


def _build_number_pattern(decimal: str) -> str:
    mark, group = re.escape(DECIMAL_MARKS[decimal]), THOUSANDS_SEPARATORS[decimal]
    integer_part = rf"(?:\d+|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})"
    return (
        rf"[+-]?(?:(?:{integer_part}(?:{mark}\d*)?|{mark}\d+)(?:[eE][+-]?\d+)?|(?i:inf|infinity))"
    )


_NUMBER = {decimal: _build_number_pattern(decimal) for decimal in DECIMAL_MARKS}
_NUMBER_WITH_UNIT = {
    decimal: re.compile(rf"[-−(]?{CURRENCY}? ?{number}[-)]?(?:{_UNIT})?")
    for decimal, number in _NUMBER.items()
}


def find_valid_decimal_marks(cell: str) -> set[str]:
    """Return the decimal marks (`point`, `comma`) with which `cell` parses as a number."""
    cell = " ".join(cell.split())
    return {decimal for decimal, pattern in _NUMBER_WITH_UNIT.items() if pattern.fullmatch(cell)}


def try_cast_to_float(cells: pa.ChunkedArray | pa.Array) -> Array | None:
    """Return `cells` as float64, or `None` unless all are plain float literals."""
    try:
        # A failing cast is slow, so try a prefix first.
        if len(cells) > 64:
            cells[:64].cast(pa.float64(), safe=False)
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    except pa.ArrowInvalid:
        return None


def strip_units(strings: pa.Array) -> tuple[pa.Array, str]:
    """Return `strings` without their common currency or unit, and the unit that was removed.

    Accounting negatives, `(5)` and `5-`, become `-5`. Inconsistent suffixes, such as `5 kg` with
    `5 lb` or `5 DR` with `5`, are not removed, so those strings do not parse as numbers.
    """
    strings = pc.replace_substring(pc.utf8_normalize(strings, "NFKC"), "−", "-")
    # The accounting format writes zero as a currency symbol and a dash.
    strings = pc.replace_substring_regex(strings, f"^({CURRENCY}) *-$|^- *({CURRENCY})$", r"\1\2 0")
    stripped_unit = ""
    for affix in (f"({CURRENCY}) ?", r"\d[.,]?" + _UNIT):
        matches = pc.extract_regex(strings, re.sub(r"\((?!\?)", "(?P<unit>", affix))
        units = pc.unique(pc.utf8_trim_whitespace(matches.drop_null().field("unit")))
        if len(units) != 1:
            continue
        unit, unmatched = units[0].as_py(), strings.filter(matches.is_null())
        # Zero is zero in any unit, and a sheet may show its currency on some cells only.
        is_bare_number = pc.match_substring_regex(
            unmatched, r"^[-+(]?[\d.,' ]*[1-9][\d.,eE+-]*\)?$"
        )
        if unit in CURRENCY or not pc.any(is_bare_number, min_count=0).as_py():
            strings = pc.utf8_trim_whitespace(pc.replace_substring(strings, unit, ""))
            stripped_unit += unit
    return pc.replace_substring_regex(strings, r"^\((.+)\)$|^(.*\d)-$", r"-\1\2"), stripped_unit


def is_mostly_formatted_numbers(strings: list[str]) -> bool:
    """Return whether `strings` are numbers in a few formats, such as <0.5, 12k or 3:45."""
    matches = [_AFFIXED_NUMBER.fullmatch(string) for string in strings]
    formats = {match.groups() for match in matches if match}
    return sum(map(bool, matches)) > 0.9 * len(strings) and len(formats) <= 6


def parse_numbers(strings: pa.Array, decimal: str) -> Array:
    """Parse `strings` with the decimal mark `decimal`, with NaN for non-numeric strings."""
    is_numeric = pc.match_substring_regex(strings, f"^{_NUMBER[decimal]}$")
    digits = pc.replace_substring_regex(
        strings.filter(is_numeric), THOUSANDS_SEPARATORS[decimal], ""
    )
    values = np.full(len(strings), np.nan)
    values[np.asarray(is_numeric)] = pc.replace_substring(digits, ",", ".").cast(pa.float64())
    return values


def infer_decimal_mark(rows: Iterable[Sequence[str]]) -> str | None:
    """Return the decimal mark that all unambiguous cells agree on, or `None`."""
    cells = {cell for row in rows for cell in row if "." in cell or "," in cell}
    unambiguous_marks = {
        marks.pop() for cell in cells if len(marks := find_valid_decimal_marks(cell)) == 1
    }
    return unambiguous_marks.pop() if len(unambiguous_marks) == 1 else None


def resolve_decimal_mark(table: Table, spelling: str | None) -> str | None:
    """Return the first known decimal mark: `--decimal`, the file's, then training's `spelling`."""
    # In a comma-separated file, "1,2" in another column may be a list, so it is no evidence.
    file_mark = (
        None if (table.separator, table.decimal_mark) == (",", "comma") else table.decimal_mark
    )
    if spelling == "point" and table.separator == ";" != table.config.training_separator:
        spelling = None  # a locale that separates by ; may write 1.200 for 1200
    return table.config.decimal or file_mark or (spelling if spelling in DECIMAL_MARKS else None)


def should_assume_decimal_point(table: Table) -> bool:
    """Return whether an otherwise ambiguous `1.234` is parsed with a decimal point."""
    return table.separator != ";" and table.decimal_mark != "comma"
