"""The options that turn a file into arrays, in one group per stage."""

import codecs
from dataclasses import dataclass
from typing import Any

from backends import Recipe
from bench.options.declare import (
    make_choice_parser,
    make_float_parser,
    make_integer_parser,
    make_option_field,
    parse_column_name,
    parse_fraction,
    parse_name_list,
    parse_string_option,
)


def _parse_separator(value: Any) -> str:
    aliases = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
    separator = aliases.get(parse_string_option(value).casefold(), parse_string_option(value))
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise ValueError("expected one character, tab or space")
    return separator


def _parse_encoding(value: Any) -> str:
    try:
        "".encode(parse_string_option(value))
    except LookupError:
        raise ValueError("expected an encoding such as utf-8 or cp1252") from None
    return codecs.lookup(parse_string_option(value)).name


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Reading a file"""

    skip_rows: int | None = make_option_field(
        None, make_integer_parser(0, 10**6), "N", "Skip the first N lines."
    )
    skip_footer: int | None = make_option_field(
        None, make_integer_parser(0, 10**6), "N", "Skip the last N lines."
    )
    columns: tuple[str, ...] = make_option_field(
        (), parse_name_list, "A,B", "The column names, in order."
    )
    header: str | None = make_option_field(
        None,
        make_choice_parser("yes", "no"),
        "yes|no",
        "Whether the first row is a header. Detected by default.",
    )
    header_rows: int | None = make_option_field(
        None,
        make_integer_parser(1, 10),
        "N",
        "The number of header rows. The first holds the column names.",
    )
    summary_rows: str | None = make_option_field(
        None,
        make_choice_parser("keep", "drop"),
        "keep|drop",
        "Keep or drop rows that look like totals or means.",
    )
    sep: str | None = make_option_field(
        None, _parse_separator, "CHAR|tab|space", "The field delimiter."
    )
    decimal: str | None = make_option_field(
        None,
        make_choice_parser("point", "comma"),
        "point|comma",
        "The decimal separator. The other one is then the thousands separator.",
    )
    date_order: str | None = make_option_field(
        None,
        make_choice_parser("dmy", "mdy", "ymd"),
        "dmy|mdy|ymd",
        "The order of day, month and year in dates.",
    )
    first_year: int | None = make_option_field(
        None,
        make_integer_parser(1000, 9000),
        "YEAR",
        "Map two-digit years to the range YEAR to YEAR+99.",
    )
    serial_dates: str | None = make_option_field(
        None,
        make_choice_parser("yes", "no"),
        "yes|no",
        "Whether numbers like 45322 are spreadsheet serial dates.",
    )
    clock: str | None = make_option_field(
        None,
        make_choice_parser("time", "duration"),
        "time|duration",
        "Parse 19:33 as a time of day, or as minutes and seconds.",
    )
    spellings: str | None = make_option_field(
        None,
        make_choice_parser("merge", "keep"),
        "merge|keep",
        "Merge categories such as Aa and aa, or 3.1 and 3.10, or keep them distinct.",
    )
    missing: tuple[str, ...] = make_option_field(
        (), parse_name_list, "A,B", "Additional values to treat as missing."
    )
    encoding: str | None = make_option_field(
        None, _parse_encoding, "NAME", "The text encoding, such as cp1251. Detected by default."
    )
    sheet: str | None = make_option_field(
        None, parse_string_option, "NAME", "The sheet of a workbook, or the file in a zip archive."
    )
    bad_rows: str = make_option_field(
        "stop",
        make_choice_parser("stop", "skip"),
        "stop|skip",
        "Fail on a row with the wrong number of fields, or skip it.",
    )


@dataclass(frozen=True, kw_only=True)
class ProblemOptions:
    """Target and features"""

    target: str | None = make_option_field(
        None,
        parse_column_name,
        "COL",
        "The target column, by name or by 0-based index (-1 is the last).",
    )
    task: str | None = make_option_field(
        None,
        make_choice_parser("regression", "classification"),
        "regression|classification",
        "The task. By default, it is inferred from the target's values.",
    )
    above: float | None = make_option_field(
        None, make_float_parser(), "VALUE", "Binarise the target: predict whether it exceeds VALUE."
    )
    positive: str | None = make_option_field(
        None, parse_string_option, "LABEL", "The positive class for binary metrics."
    )
    features: tuple[str, ...] = make_option_field(
        (), parse_name_list, "A,B", "Use only these columns as features."
    )
    drop: tuple[str, ...] = make_option_field(
        (), parse_name_list, "A,B", "Exclude these columns from the features."
    )
    categorical: tuple[str, ...] = make_option_field(
        (), parse_name_list, "A,B", "Treat these columns as categorical."
    )
    max_categories: int | None = make_option_field(
        None,
        make_integer_parser(1, 20_000),
        "N",
        "Encode only the N most frequent categories of each column.",
    )
    group: str | None = make_option_field(
        None,
        parse_column_name,
        "COL",
        "Split by group: rows with the same value in COL stay in the same set.",
    )
    time: str | None = make_option_field(
        None,
        parse_column_name,
        "COL",
        "Split by time: test on the rows with the latest values in COL.",
    )
    test_data: str | None = make_option_field(
        None, parse_string_option, "FILE", "Use this file as the test set instead of splitting."
    )


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """Splitting and scaling"""

    test_size: float = make_option_field(
        0.3,
        parse_fraction,
        "FRACTION",
        "The fraction of rows held out for testing. With 0, train on all rows.",
    )
    validation: float = make_option_field(
        0.0,
        parse_fraction,
        "FRACTION",
        "The fraction of training rows held out to validate each epoch.",
    )
    folds: int | None = make_option_field(
        None, make_integer_parser(2, 100), "K", "Cross-validate over K folds."
    )
    seed: int = make_option_field(
        Recipe.seed,
        make_integer_parser(0, 2**32 - 1),
        "N",
        "The seed for the split, initial weights, row order and dropout.",
    )
    scale: str = make_option_field(
        "standard",
        make_choice_parser("standard", "minmax", "quantile", "none"),
        "standard|minmax|quantile|none",
        "The scaling of the features and of a regression target.",
    )
    duplicates: str = make_option_field(
        "group",
        make_choice_parser("group", "split"),
        "group|split",
        "If duplicate rows would leak into the test set, keep them in one set, or split anyway.",
    )
