"""Declare an option once, for the command line, suite files and the Python API.

An option is a dataclass field with a parser. A parser takes a flag's text, or the native value of a
TOML key or Python argument. For an invalid value, it raises `ValueError("expected ...")`.
"""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import field, fields
from numbers import Real
from typing import Any

import numpy as np

from bench.errors import InputError, make_unknown_name_error

Parser = Callable[[Any], Any]


def make_option_field(default: Any, parse: Parser, metavar: str, help: str) -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": help})


def parse_option_values(group: type[Any], raw_values: Mapping[str, Any]) -> dict[str, Any]:
    """Parse `raw_values` as options of `group`, omitting those that are `None`."""
    declared = {item.name: item for item in fields(group)}
    values = {}
    for key, value in raw_values.items():
        name = key.replace("-", "_")
        if name not in declared:
            raise make_unknown_name_error("option", key, declared)
        if value is not None:
            try:
                values[name] = declared[name].metadata["parse"](value)
            except (ValueError, TypeError) as error:
                raise InputError(f"{format_flag(name)} cannot be {value!r}: {error}.") from None
    return values


def parse_option_group[Group](group: type[Group], raw_values: Mapping[str, Any]) -> Group:
    return group(**parse_option_values(group, raw_values))


def select_option_group[Group](options: Any, group: type[Group]) -> Group:
    """Return the fields of `options` that `group` declares, for use as a cache key."""
    return group(**{item.name: getattr(options, item.name) for item in fields(group)})  # type: ignore[arg-type]


def format_flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def format_option_value(value: Any) -> str:
    """Return `value` in command-line syntax."""
    return ",".join(map(str, value)) if isinstance(value, tuple | list) else str(value)


def parse_string_option(value: Any) -> str:
    if not isinstance(value, str | Real | os.PathLike):
        raise ValueError("expected a single value")
    return str(value)


def parse_column_name(value: Any) -> str:
    """Parse a column name. A tuple names a column of a data frame with a MultiIndex."""
    return str(value) if isinstance(value, tuple) else parse_string_option(value)


def parse_name_list(value: Any) -> tuple[str, ...]:
    """Parse an iterable of names, or a comma-separated string."""
    items = value.split(",") if isinstance(value, str) else value
    if not isinstance(items, Iterable):
        items = [items]
    return tuple(name for item in items if (name := parse_column_name(item).strip()))


def parse_boolean(value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | str):
        raise ValueError("expected true or false")
    return make_choice_parser("true", "false")(str(value)) == "true"


def make_choice_parser(*allowed: str) -> Parser:
    def parse_choice(value: Any) -> str:
        if (choice := parse_string_option(value).casefold()) not in allowed:
            raise ValueError(f"expected one of {', '.join(allowed)}")
        return choice

    return parse_choice


def make_integer_parser(low: int, high: int) -> Parser:
    def parse_integer(value: Any) -> int:
        digits = (
            parse_string_option(value).strip().removesuffix(".0")
        )  # np.linspace makes a grid of floats
        if not digits.isdecimal() or not low <= int(digits) <= high:
            raise ValueError(f"expected an integer from {low:,} to {high:,}")
        return int(digits)

    return parse_integer


def make_float_parser(
    expected: str = "a number", is_valid: Callable[[float], bool] = math.isfinite
) -> Parser:
    def parse_float(value: Any) -> float:
        try:
            parsed = float(parse_string_option(value))
        except ValueError:
            parsed = math.nan
        if not (math.isfinite(parsed) and is_valid(parsed)):
            raise ValueError(f"expected {expected}")
        return parsed

    return parse_float


parse_positive = make_float_parser("a number above 0", lambda value: value > 0)
parse_non_negative = make_float_parser("a number of at least 0", lambda value: value >= 0)
parse_fraction = make_float_parser(
    "a number of at least 0 and below 1", lambda value: 0 <= value < 1
)
