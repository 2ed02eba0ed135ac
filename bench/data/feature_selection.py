"""Select the feature columns, and record why each other column is dropped."""

import re
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells.categories import is_numeric_key
from bench.data.cells.column import Column, ColumnSchema
from bench.data.cells.numbers import is_mostly_formatted_numbers
from bench.data.cells.parse import read_column
from bench.data.parallel import map_in_threads
from bench.data.table import Table
from bench.errors import InputError
from bench.options.data import ProblemOptions

HIGH_CARDINALITY_THRESHOLD = 20
CONSTANT_OR_MISSING = "constant or missing"
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|unnamed:? 0|row ?names?)$"
    r"|^(customer|client|user|patient|subject|participant|account|row)[\W_]?(id|no|number|#)?$"
    r"|(^|[\W_])(ssn|iban|(card|phone|account|passport|serial)[\W_]?(no|number|#))$)"
    r"|[a-z](Id|ID)$"
)


@dataclass(frozen=True)
class FeatureSelection:
    used: tuple[Column, ...]
    unused: tuple[Column, ...]  # parsed, then dropped as uninformative
    drop_reasons: dict[str, str]  # why each column that is not a feature was dropped


def select_features(
    table: Table, options: ProblemOptions, target: str | None, rows: Array | slice
) -> FeatureSelection:
    """Parse the columns of `table`, and select those that are informative on `rows`."""
    requested, categorical = (
        [*map(table.resolve_column_name, n)] for n in (options.features, options.categorical)
    )
    if target in requested:
        raise InputError(f"{target!r} is the target, so it cannot be listed in --features.")
    reasons = list_excluded_columns(table, options, target)
    names = [
        n
        for n in dict.fromkeys(requested or table.column_names)
        if n != target and n not in reasons
    ]
    explicit_names = {*requested, *categorical}

    def read_and_classify_column(name: str) -> tuple[Column, str | None]:
        full_column = read_column(table, name, "category" if name in categorical else None)
        is_number_column = full_column.kind == "number"
        # One value, or else missing, is a checkbox.
        if is_number_column and _classify_constant_column(full_column) == CONSTANT_OR_MISSING:
            full_column = read_column(table, name, "category")
        column = full_column.select_rows(rows)
        reason = (
            _classify_constant_column(column)
            if name in explicit_names
            else get_exclusion_reason(column, full_column)
        )
        if name not in categorical and reason in (None, "identifier") and not has_id_name(column):
            _reject_unparsed_numbers(table, full_column)
        return (column.require_unambiguous() if reason in (None, "constant") else column), reason

    results = map_in_threads(read_and_classify_column, names, table.row_count)
    if all(reason for _, reason in results):
        # With no other feature, keep a row number: textbook examples use x = 1, 2, 3.
        results = [(c, None if reason == "row number" else reason) for c, reason in results]
    return FeatureSelection(
        used=tuple(column for column, reason in results if not reason),
        unused=tuple(column for column, reason in results if reason),
        drop_reasons=reasons | {column.name: reason for column, reason in results if reason},
    )


def list_excluded_columns(
    table: Table, options: ProblemOptions, target: str | None
) -> dict[str, str]:
    """Map each column that `options` exclude to a reason that names the option."""
    requested = [*map(table.resolve_column_name, options.features)]
    reasons = {
        name: "not in --features"
        for name in table.column_names
        if requested and name not in requested
    }
    reasons |= dict.fromkeys(map(table.resolve_column_name, options.drop), "in --drop")
    if options.group and (group := table.resolve_column_name(options.group)) not in requested:
        reasons[group] = "in --group"
    return {name: reason for name, reason in reasons.items() if name != target}


def get_exclusion_reason(column: Column, full_column: Column) -> str | None:
    """Return why to drop `column`, a row subset of `full_column`, or `None` to keep it."""
    return _classify_constant_column(column) or classify_identifier_column(full_column)


def has_id_name(column: ColumnSchema) -> bool:
    return bool(_ID_NAME.search(column.name))


def _reject_unparsed_numbers(table: Table, column: Column) -> None:
    """Raise `InputError` if unparsable measurements were taken for categories or identifiers."""
    if len(column.levels) <= HIGH_CARDINALITY_THRESHOLD or column.name in table.categorical_columns:
        return
    strings = column.levels[:1000].to_pylist()
    non_numeric = [index for index, string in enumerate(strings) if not is_numeric_key(string)]
    if non_numeric and is_mostly_formatted_numbers(strings):
        row = int((column.values == non_numeric[0]).argmax())
        location, cell = table.format_row_location(row), table.get_cell_text(column.name, row)
        raise InputError(
            f"{location}: column {column.name!r} contains values such as {cell!r}, which are not "
            "plain numbers in one unit. Correct them, or list the column in --categorical "
            "or --drop."
        )


def _classify_constant_column(column: Column) -> str | None:
    """Return `constant`, `empty` or `CONSTANT_OR_MISSING`, or `None` if `column` varies."""
    for values in (column.values[:100], column.values):  # a prefix nearly always suffices
        if np.fmin.reduce(values) < np.fmax.reduce(values):
            return None
    if column.present_mask.all():
        return "constant"
    return CONSTANT_OR_MISSING if column.present_mask.any() else "empty"


def classify_identifier_column(column: Column) -> str | None:
    """Return `identifier`, `row number` or `free text` if `column` only identifies rows."""
    values = column.values
    if column.kind == "category":
        distinct_count, present_count = len(column.levels), column.present_mask.sum()
        if distinct_count > max(HIGH_CARDINALITY_THRESHOLD, present_count / 2) or (
            distinct_count == len(values) > 2
        ):
            mean_spaces = pc.mean(pc.count_substring(column.levels[:1000], " ")).as_py()
            return "free text" if mean_spaces >= 2 else "identifier"
        return (
            "identifier"
            if has_id_name(column) and distinct_count > HIGH_CARDINALITY_THRESHOLD
            else None
        )
    if column.kind != "number":
        return None
    if len(values) > 2 and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return "row number"
    if has_id_name(column):
        observed = values[column.present_mask]
        distinct_count = len(np.unique(observed))
        if (observed == observed.round()).all() and (
            distinct_count > HIGH_CARDINALITY_THRESHOLD or distinct_count == len(values)
        ):
            return "identifier"
    return None
