"""Parse the target column, and infer the task and the class labels."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from backends.protocol import Array
from bench.data import limits
from bench.data.cells.categories import compute_category_keys, get_natural_sort_key
from bench.data.cells.column import Column, ColumnKind, ColumnSchema
from bench.data.cells.new_rows import read_column_with_schema
from bench.data.cells.parse import read_column
from bench.data.table import Table
from bench.errors import InputError, make_unknown_name_error
from bench.formatting import format_list
from bench.options.data import ProblemOptions

MAX_INFERRED_CLASSES = 10


@dataclass(frozen=True)
class Target:
    name: str
    labels: tuple[str, ...] = ()  # as written in the table; a binary task's positive class is last
    keys: tuple[str, ...] = ()  # the normalised labels, for matching
    above: float | None = None
    spelling: str | None = None
    na_like_categories: tuple[str, ...] = ()
    is_textual: bool = False  # the labels are text, even if they look like numbers
    is_task_inferred: bool = False  # inferred from numbers, so the task could be regression


def resolve_target(table: Table, options: ProblemOptions) -> tuple[Target, Array]:
    """Return the target, and its value or class index per row (NaN if missing)."""
    requested = options.target or table.target
    if requested is None:
        choices = (
            format_list(table.column_names, 30)
            if table.has_column_names
            else "a position from 0 (-1 is the last)"
        )
        raise InputError(f"Choose the target column of {table.name} with --target: {choices}.")
    name = table.resolve_column_name(requested)
    if options.above is not None and options.task == "regression":
        raise InputError("--above makes a binary target, so it conflicts with --task regression.")

    is_numeric = options.task == "regression" or options.above is not None
    kind: ColumnKind | None = "category" if options.task == "classification" else None
    column = read_column(table, name, "number" if is_numeric else kind)
    observed = column.values[column.present_mask]
    if not len(observed):
        raise InputError(f"The target {name!r} is empty. Choose another with --target.")
    if observed.min() == observed.max():
        value = table.get_cell_text(name, int(column.present_mask.argmax()))
        raise InputError(
            f"The target {name!r} is {value!r} in every row, so there is nothing to learn. "
            "Choose another with --target."
        )
    if column.kind in ("date", "time"):
        raise InputError(
            f"The target {name!r} contains {column.kind}s. Choose another with --target."
        )

    if options.above is not None:
        target = _make_threshold_target(column, observed, options)
        return target, _convert_target_to_binary(column, target)
    if column.kind == "number" and (is_numeric or not _should_treat_as_classes(observed)):
        if options.positive is not None:
            raise InputError(f"--positive needs two classes, but {name!r} is a regression target.")
        return Target(name, spelling=column.spelling), column.values
    is_inferred = column.kind == "number"
    column = read_column(table, name, "category") if is_inferred else column.require_unambiguous()
    if (
        "NA" in column.na_like_categories
        and "na" in map(str.lower, column.keys)
        and table.config.spellings != "keep"
    ):
        raise InputError(
            f"The target {name!r} contains 'NA', which may be a class or a missing value. Pass "
            "--spellings keep for a class, or --missing NA."
        )
    target = _make_classification_target(table, column, options.positive, is_inferred)
    return target, _encode_class_labels(table, column, target)


def read_target_values(table: Table, target: Target) -> Array:
    """Return the values or class indices of `target` in another `table` (NaN if missing)."""
    if target.keys:
        like = ColumnSchema(
            target.name,
            "category",
            spelling=target.spelling,
            na_like_categories=target.na_like_categories,
        )
        return _encode_class_labels(table, read_column_with_schema(table, like), target)
    column = read_column(table, target.name, "number", target.spelling)
    return column.values if target.above is None else _convert_target_to_binary(column, target)


def _should_treat_as_classes(values: Array) -> bool:
    if len(np.unique(values[:1000])) > MAX_INFERRED_CLASSES:
        return False
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) == 2:
        return True
    has_few_values = len(distinct) <= min(MAX_INFERRED_CLASSES, len(values) / 5)
    return bool(has_few_values and counts.min() > 1 and (distinct == distinct.round()).all())


def _make_threshold_target(column: Column, observed: Array, options: ProblemOptions) -> Target:
    above = options.above
    if not observed.min() <= above < observed.max():
        raise InputError(
            f"--above {above:g} leaves only one class: {column.name!r} ranges from "
            f"{observed.min():g} to {observed.max():g}."
        )
    if options.positive is not None:
        raise InputError("With --above, the positive class is the upper one: remove --positive.")
    labels = (f"up to {above:.10g}", f"above {above:.10g}")
    return Target(column.name, labels, above=above, spelling=column.spelling)


def _convert_target_to_binary(column: Column, target: Target) -> Array:
    return np.where(column.present_mask, column.values > target.above, np.nan)


def _make_classification_target(
    table: Table, column: Column, positive: str | None, is_inferred: bool
) -> Target:
    counts = np.bincount(column.values[column.present_mask])
    if len(counts) > limits.MAX_CLASSES or len(counts) > max(20, counts.sum() / 2):
        raise InputError(
            f"The target {column.name!r} has {len(counts):,} distinct values in {counts.sum():,} "
            "rows, too many for classification. Choose another with --target or, if it is "
            "numeric, pass --task regression."
        )
    class_sizes = dict(zip(column.keys, counts, strict=True))
    label_by_key = _find_most_frequent_spellings(table, column)
    keys = sorted(class_sizes, key=get_natural_sort_key)
    if positive is not None:
        if len(keys) != 2:
            raise InputError(f"--positive needs two classes, but {column.name!r} has {len(keys)}.")
        positive_key = compute_category_keys(pa.array([positive.strip()]), column.spelling)[
            0
        ].as_py()
        if positive_key not in class_sizes:
            raise make_unknown_name_error("class", positive, label_by_key.values())
        keys.sort(key=lambda key: key == positive_key)
    elif len(keys) == 2:
        positive_initial = {"ny": "y", "ft": "t"}.get("".join(keys).lower())
        keys.sort(
            key=lambda key: (
                key.lower() in ("1", "yes", "true", positive_initial),
                -class_sizes[key],
            )
        )
    labels = tuple(label_by_key[key] for key in keys)
    return Target(
        column.name,
        labels,
        tuple(keys),
        spelling=column.spelling,
        na_like_categories=column.na_like_categories,
        is_textual=column.name in table.text_columns,
        is_task_inferred=is_inferred and len(keys) > 2,
    )


def _find_most_frequent_spellings(table: Table, column: Column) -> dict[str, str]:
    """Map each class key to its most frequent spelling in `table`."""
    value_counts = table.cells[column.name].cast(pa.string()).drop_null().value_counts().to_pylist()
    spelling_counts: Counter[str] = Counter()
    for entry in value_counts:
        spelling_counts[entry["values"].strip()] += entry["counts"]
    strings = [string for string, _ in reversed(spelling_counts.most_common())]
    keys = compute_category_keys(pa.array(strings), column.spelling).to_pylist()
    most_frequent = dict(zip(keys, strings, strict=True))
    return {key: most_frequent[key] for key in column.keys}


def _encode_class_labels(table: Table, column: Column, target: Target) -> Array:
    index_by_key = {key: float(i) for i, key in enumerate(target.keys)}
    labels = np.array([index_by_key.get(key, -1) for key in column.keys] + [np.nan])[column.values]
    if (is_unseen := labels < 0).any():
        row = int(is_unseen.argmax())
        raise InputError(
            f"{table.format_row_location(row)}: the class {column.keys[column.values[row]]!r} "
            f"is not among the training classes, {format_list(target.labels)}. "
            "Correct it, or drop it with --missing."
        )
    return labels
