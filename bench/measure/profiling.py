"""Compute the per-column statistics of a table's profile."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from backends.protocol import Array
from bench.data.cells.column import Column
from bench.data.cells.parse import read_column
from bench.data.correlation import compute_correlation
from bench.data.diagnostics import sample_row_indices
from bench.data.feature import extract_numeric_parts
from bench.data.feature_selection import (
    classify_identifier_column,
    get_exclusion_reason,
    list_excluded_columns,
)
from bench.data.parallel import map_in_threads
from bench.data.problem import Problem
from bench.data.profile import ColumnProfile, Histogram, Profile
from bench.data.table import Table
from bench.errors import InputError
from bench.formatting import format_count
from bench.options.data import ProblemOptions

SAMPLE_ROWS = 500
SAMPLE_FEATURES = 20
CORRELATION_ROWS = 100_000
MAX_COLUMNS = 1_000
HISTOGRAM_BINS = 30


def make_table_profile(table: Table, problem: Problem | None, options: ProblemOptions) -> Profile:
    """Return the profile of `table`, without values of identifier, text or excluded columns."""
    excluded = list_excluded_columns(table, options, problem.target if problem else None)
    rows = problem.examples.row_indices if problem else np.arange(table.row_count)
    feature_columns = (
        {column.name: column for column in problem.examples.features} if problem else {}
    )
    correlation_rows = sample_row_indices(len(rows), CORRELATION_ROWS)
    sampled_rows = sample_row_indices(len(rows), SAMPLE_ROWS)

    def profile_column(name: str) -> tuple[ColumnProfile, Array | None]:
        """Return the column's profile and, for a numeric feature, a sample of its values."""
        if name in excluded:
            return ColumnProfile(name=name, usage=f"dropped: {excluded[name]}"), None
        is_target = problem is not None and name == problem.target
        is_class = problem is not None and is_target and problem.labels and problem.above is None
        column_rows = np.arange(table.row_count) if is_target else rows
        try:
            full_column = feature_columns.get(name) or read_column(
                table, name, "category" if is_class else None
            )
        except InputError as error:
            return ColumnProfile(name=name, kind="mixed", usage=str(error)), None
        column = full_column if name in feature_columns else full_column.select_rows(column_rows)
        reason = (
            problem.drop_reasons.get(name) if problem else get_exclusion_reason(column, full_column)
        )
        usage = (
            f"dropped: {reason}"
            if reason
            else column.ambiguity or _describe_column_encoding(column)
        )
        profile = _summarize_column(table, column, column_rows, "target" if is_target else usage)
        if not is_target and classify_identifier_column(full_column):
            counts = {key: getattr(profile, key) for key in ("kind", "missing", "distinct")}
            return ColumnProfile(name=name, usage=usage, **counts), None
        if is_target or column.kind == "category":
            return profile, None
        if problem:
            coefficient = _compute_target_correlation(
                column.values[correlation_rows], problem.examples.y[correlation_rows], problem
            )
            profile = replace(profile, correlation=_to_finite_or_none(coefficient))
        return profile, None if reason or column.kind != "number" else column.values[sampled_rows]

    profiles = map_in_threads(profile_column, table.column_names, table.row_count)
    ranked = sorted(profiles, key=lambda pair: -abs(pair[0].correlation or 0))
    features = [(column.name, values) for column, values in ranked if values is not None]
    sample = {problem.target: problem.examples.y[sampled_rows].tolist()} if problem else {}
    for name, values in features[:SAMPLE_FEATURES]:
        sample[name] = [_to_finite_or_none(value) for value in values]

    columns = [column for column, _ in profiles]
    size = f"{format_count(table.row_count, 'row')}, {format_count(len(columns), 'column')}."
    summary = problem.summary if problem else (size, *table.notes)
    if len(columns) > MAX_COLUMNS:
        summary += (f"Only the first {MAX_COLUMNS:,} columns are described.",)
        columns = [c for i, c in enumerate(columns) if i < MAX_COLUMNS or c.usage == "target"]
    return Profile(
        name=table.name,
        rows=len(rows),
        target=problem.target if problem else None,
        labels=problem.labels if problem else (),
        summary=summary,
        warnings=problem.warnings + problem.split_warnings if problem else (),
        caveats=table.caveats,
        columns=tuple(columns),
        histogram=_compute_target_histogram(problem) if problem else None,
        sample=sample,
    )


def _describe_column_encoding(column: Column) -> str:
    has_missing = not column.present_mask.all()
    if column.kind == "category":
        return "one-hot"
    encoding = (
        "number"
        if column.kind == "number"
        else ", ".join(extract_numeric_parts(column.kind, column.values))
    )
    return f"{encoding}; missing values get the mean" if has_missing else encoding


def _summarize_column(table: Table, column: Column, rows: Array, usage: str) -> ColumnProfile:
    values = np.sort(column.values[column.present_mask])
    statistics: dict[str, Any] = {}
    if len(values) and column.kind == "category":
        row = rows[(column.values == np.bincount(values).argmax()).argmax()]
        statistics["mode"] = table.get_cell_text(column.name, row)[:60]
    elif len(values) and column.kind == "number":
        median = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
        summary = values.mean(), values.std(), values[0], median, values[-1]
        names = "mean", "std", "min", "median", "max"
        statistics = dict(zip(names, map(_to_finite_or_none, summary), strict=True))
    elif len(values):
        bounds = values[[0, -1]].astype(np.int64).astype("datetime64[s]").astype(str)
        statistics["mode"] = " to ".join(
            bound[:-9] if column.kind == "date" else bound[-8:-3] for bound in bounds
        )
    return ColumnProfile(
        name=column.name,
        kind=column.kind,
        missing=len(column.values) - len(values),
        distinct=int(np.count_nonzero(np.diff(values))) + 1 if len(values) else 0,
        usage=usage,
        **statistics,
    )


def _compute_target_correlation(x: Array, y: Array, problem: Problem) -> float:
    if len(problem.labels) <= 2:
        return compute_correlation(x, y.astype(float))
    # Classes are unordered, so use the correlation ratio: x against the mean of its class.
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    return compute_correlation(x, (np.bincount(y, x) / np.bincount(y).clip(1))[y])


def _compute_target_histogram(problem: Problem) -> Histogram:
    y = problem.examples.y
    if problem.labels:
        return Histogram(np.bincount(y).tolist(), [], list(problem.labels))
    counts, edges = np.histogram(y, np.unique(np.linspace(y.min(), y.max(), HISTOGRAM_BINS + 1)))
    return Histogram(counts.tolist(), edges.tolist(), [])


def _to_finite_or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
