"""Build a supervised learning problem from a table: target, features, summary and warnings."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from backends.protocol import Array, Task
from bench.data import diagnostics, limits
from bench.data.cells.categories import get_natural_sort_key
from bench.data.cells.column import Column
from bench.data.cells.new_rows import read_column_with_schema
from bench.data.cells.parse import read_column
from bench.data.feature_selection import FeatureSelection, select_features
from bench.data.parallel import map_in_threads
from bench.data.schema import SourceColumns
from bench.data.table import Table
from bench.data.target import Target, read_target_values, resolve_target
from bench.errors import InputError
from bench.formatting import format_count, format_list
from bench.options.data import ProblemOptions


@dataclass(frozen=True, eq=False)
class Examples:
    """The rows of one table that have a target."""

    features: tuple[Column, ...]
    y: Array  # float64 values, or int64 labels
    row_indices: Array  # row indices in the table
    row_numbers: Array  # from 0, counting the rows that the reader dropped, as `predict` does


@dataclass(frozen=True, kw_only=True, eq=False)
class Problem:
    name: str
    target: str
    labels: tuple[str, ...]
    textual_labels: bool
    above: float | None
    max_categories: int
    has_rare_class: bool
    summary: tuple[str, ...]
    warnings: tuple[str, ...]  # for any split
    split_warnings: tuple[str, ...]  # for a random split only
    drop_reasons: dict[str, str]
    source: SourceColumns
    examples: Examples
    test: Examples | None
    groups: Array | None
    times: Array | None
    duplicate_ids: Array | None  # equal for duplicate rows; covers `examples`, then `test`
    should_group_duplicates: bool = False

    @property
    def row_count(self) -> int:
        return len(self.examples.y)

    @property
    def task(self) -> Task:
        return Task(len(self.labels))


def extract_features_and_target(
    table: Table, options: ProblemOptions, test: Table | None = None
) -> Problem:
    if sum(method is not None for method in (options.group, options.time, test)) > 1:
        raise InputError("--group, --time and --test-data each define the split: pass only one.")
    target, y = resolve_target(table, options)
    y, row_indices, rows = _drop_missing_targets(y, target)
    selection = select_features(table, options, target.name, rows)
    if not selection.used:
        dropped = " ".join(_describe_dropped_columns(selection.drop_reasons))
        raise InputError(
            f"{table.name} has no usable feature to predict {target.name!r}. "
            + (
                f"{dropped} To use one anyway, list it in --features."
                if dropped
                else "Check --sep."
            )
        )

    max_levels = options.max_categories or limits.MAX_CATEGORIES
    over_limit = [column.name for column in selection.used if len(column.levels) > max_levels]
    if over_limit and not options.max_categories:
        raise InputError(
            f"{table.name} has more than {max_levels:,} categories in {format_list(over_limit)}. "
            "Encode only the most frequent with --max-categories, or use --drop."
        )

    config = table.config
    source = SourceColumns(
        tuple(table.column_names), config.missing, config.first_year, table.separator
    )
    examples = Examples(
        selection.used, y, row_indices, table.compute_source_row_indices()[0][row_indices]
    )
    test_examples = None if test is None else _read_test_examples(test, source, target, selection)
    summary = [*_summarize_features_and_target(table, target, examples, selection)]
    if over_limit:
        summary.append(
            f"Only the {max_levels:,} most frequent categories are encoded in "
            f"{format_list(over_limit)}."
        )
    warnings = [
        *diagnostics.iter_data_warnings(
            table, examples.features, target.name, y, row_indices, len(target.labels)
        )
    ]
    if test is not None and test_examples is not None:
        summary.append(f"Testing on {_format_row_count(test, test_examples)} of {test.name}.")
        summary += test.notes
        warnings += diagnostics.iter_outlier_warnings(
            source.align_columns(test, [c.name for c in selection.used], target.name),
            test_examples.features,
            test_examples.row_indices,
            selection.used,
        )
    is_random_split = not (options.group or options.time or test)
    class_count = len(target.labels)
    return Problem(
        name=table.name,
        target=target.name,
        labels=target.labels,
        textual_labels=target.is_textual,
        above=target.above,
        max_categories=max_levels,
        # Under 2/3 of the balanced frequency: with two classes, under one row in three.
        has_rare_class=bool(class_count and np.bincount(y).min() < 2 / 3 * len(y) / class_count),
        summary=tuple(summary),
        warnings=tuple(warnings),
        split_warnings=tuple(diagnostics.iter_random_split_warnings(selection))
        if is_random_split
        else (),
        drop_reasons=selection.drop_reasons,
        source=source,
        examples=examples,
        test=test_examples,
        groups=_read_group_ids(table, options.group, rows) if options.group else None,
        times=_read_time_column(table, options.time, row_indices) if options.time else None,
        duplicate_ids=_assign_duplicate_example_ids(examples, test_examples, selection),
    )


def _describe_dropped_columns(reasons: dict[str, str]) -> Iterator[str]:
    for reason in dict.fromkeys(reasons.values()):
        names = [name for name in reasons if reasons[name] == reason]
        yield f"Dropped ({reason}): {format_list(names)}."


def _drop_missing_targets(y: Array, target: Target) -> tuple[Array, Array, Array | slice]:
    """Return the non-missing `y`, its row indices, and an indexer that is a slice if possible."""
    row_indices = np.flatnonzero(~np.isnan(y))
    rows = slice(None) if len(row_indices) == len(y) else row_indices
    return y[rows].astype(np.int64 if target.labels else np.float64), row_indices, rows


def _read_test_examples(
    test: Table, source: SourceColumns, target: Target, selection: FeatureSelection
) -> Examples:
    test = source.align_columns(test, [target.name, *(c.name for c in selection.used)], target.name)
    y, row_indices, rows = _drop_missing_targets(read_target_values(test, target), target)
    if not len(y):
        raise InputError(f"{test.name} has no values of {target.name!r} to test against.")
    features = map_in_threads(
        lambda c: read_column_with_schema(test, c).select_rows(rows), selection.used, test.row_count
    )
    return Examples(
        tuple(features), y, row_indices, test.compute_source_row_indices()[0][row_indices]
    )


def _assign_duplicate_example_ids(
    examples: Examples, test: Examples | None, selection: FeatureSelection
) -> Array | None:
    if test is None:
        # Rows with different identifiers are not duplicates, even if their features are equal.
        identifiers = [column for column in selection.unused if column.kind == "category"]
        return diagnostics.assign_duplicate_row_ids(
            [examples.y, *(c.values for c in (*examples.features, *identifiers))]
        )
    columns = [np.append(examples.y, test.y)]
    for train_column, test_column in zip(examples.features, test.features, strict=True):
        values = test_column.values
        if train_column.kind == "category":
            indices = pc.index_in(test_column.levels, train_column.levels).fill_null(
                len(train_column.levels)
            )
            values = np.append(np.asarray(indices), -1)[values]
        columns.append(np.append(train_column.values, values))
    return diagnostics.assign_duplicate_row_ids(columns)


def _read_group_ids(table: Table, column_name: str, rows: Array | slice) -> Array:
    """Return a group ID per row, numbered in sorted order as in scikit-learn."""
    column = read_column(
        table, table.resolve_column_name(column_name), "category"
    ).require_unambiguous()
    sort_order = sorted(
        range(len(column.keys)), key=lambda index: get_natural_sort_key(column.keys[index])
    )
    return np.append(np.argsort(sort_order), -1)[column.values[rows]]


def _read_time_column(table: Table, column_name: str, row_indices: Array) -> Array:
    column = (
        read_column(table, table.resolve_column_name(column_name))
        .require_unambiguous()
        .select_rows(row_indices)
    )
    if column.kind == "category":
        raise InputError(f"--time needs dates or numbers, but {column.name!r} is categorical.")
    if not column.present_mask.all():
        location = table.format_row_location(int(row_indices[column.present_mask.argmin()]))
        raise InputError(f"{location}: --time needs a value of {column.name!r} in every row.")
    return column.values


def _format_row_count(table: Table, examples: Examples) -> str:
    dropped_count = table.row_count - len(examples.y)
    suffix = f" (and {dropped_count:,} dropped for a missing target)" if dropped_count else ""
    return format_count(len(examples.y), "row") + suffix


def _summarize_features_and_target(
    table: Table, target: Target, examples: Examples, selection: FeatureSelection
) -> Iterator[str]:
    kind_counts: Counter[str] = Counter(column.kind for column in selection.used)
    adjectives = {"number": "numeric", "category": "categorical", "date": "date", "time": "time"}
    by_kind = ", ".join(
        f"{kind_counts[k]:,} {adjective}" for k, adjective in adjectives.items() if kind_counts[k]
    )
    features = format_count(len(selection.used), "feature")
    yield f"{_format_row_count(table, examples)}, {features}: {by_kind}."
    if not target.labels:
        yield f"Regression of {target.name}."
    elif len(target.labels) == 2:
        yield (
            f"Classification of {target.name}: the positive class is {target.labels[1]!r} "
            f"({examples.y.mean():.1%} of rows), against {target.labels[0]!r}."
        )
    else:
        yield (
            f"Classification of {target.name} into {len(target.labels)} classes: "
            f"{format_list(target.labels, 10)}."
            + (" For a numeric target, pass --task regression." if target.is_task_inferred else "")
        )
    yield from table.notes
    yield from _describe_dropped_columns(selection.drop_reasons)
    yield from (column.note for column in selection.used if column.note)
