"""Detect rows of totals, means and other statistics by recomputing them from the data rows.

A label such as `Total` is never sufficient evidence on its own.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, islice, pairwise, takewhile
from statistics import median, median_high, median_low
from typing import Any

import numpy as np
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells.parse import read_column
from bench.data.read.layout import is_number_or_date
from bench.data.table import Table
from bench.errors import InputError
from bench.formatting import format_count

HEAD_ROWS = 1000
TAIL_ROWS = 10
MAX_COLUMNS = 30
MIN_BODY_ROWS = 5
MIN_SUM_RATIO = 2.5
"""An unlabelled sum must exceed its largest term by this factor."""

SUM_PATTERN = (
    "(grand |sub-?)?(total[es]?|totaal|sum|summe|suma|somme|gesamt|razem|итого|合计|合計|합계)"
)
STATISTICS_BY_PATTERN: dict[str, list[Callable[[Array], Any]]] = {
    SUM_PATTERN: [np.sum],
    r"average|avg\.?|mean|mittelwert|moyenne|promedio": [np.mean],
    "median": [median, median_low, median_high],
    "min(imum)?|max(imum)?": [np.min, np.max],
    r"sd|st(an)?d(ard)?\.? ?(dev(iation)?)?|stdev": [np.std, partial(np.std, ddof=1)],
    "count": [len],
}
LABEL_PATTERN = rf"(?i)(?:^|[ _(])({'|'.join(STATISTICS_BY_PATTERN)})(?:$|[ _:)])"

Candidates = dict[int, bool]
"""Maps the index of each possible summary row to whether its values confirm that it is one."""


def drop_summary_rows(table: Table) -> Table:
    """Drop summary rows. Raise `InputError` for an ambiguous row unless `--summary-rows` is set."""
    for find_candidates in (
        _find_subtotal_rows,
        _find_labelled_block_summaries,
        _find_whole_table_summaries,
    ):
        if table.row_count <= 2:
            break
        if not (candidates := find_candidates(table)):
            continue
        ambiguous = [index for index, is_confirmed in candidates.items() if not is_confirmed]
        if ambiguous and not table.config.summary_rows:
            location = table.format_row_location(ambiguous[0])
            raise InputError(
                f"{location}: cannot tell whether this row is data or a summary such as a total. "
                "Pass --summary-rows drop or --summary-rows keep."
            )
        count = format_count(len(candidates), "summary row")
        location = table.format_row_location(min(candidates))
        table = table.drop_rows(list(candidates), f"Dropped {count}, starting at {location}.")
    return table


def _find_whole_table_summaries(table: Table) -> Candidates:
    """Return the summaries among the last `TAIL_ROWS` rows and the first row."""
    tail = range(max(2, table.row_count - TAIL_ROWS), table.row_count)
    indices = [*tail, 0]
    labels = _find_statistic_labels(table, [*range(min(HEAD_ROWS, indices[0])), *indices])
    counts = Counter(labels.values())  # a label that recurs is a category
    labels = {index: labels[index] for index in indices if counts[labels.get(index, "")] == 1}
    if not labels and table.row_count > 2 * HEAD_ROWS:
        # Avoid parsing the whole table: a sum would be much larger than the first rows.
        sample = _parse_numeric_columns(table, [*range(1, HEAD_ROWS), *indices])
        head, ends = np.hsplit(abs(np.nan_to_num(sample)), [HEAD_ROWS - 1])
        if not (ends.max(axis=1) > MIN_SUM_RATIO * head.max(axis=1)).any():
            return {}
    columns = _parse_numeric_columns(table)
    candidates: Candidates = {}
    for index in indices:
        confirmed = [other for other, is_confirmed in candidates.items() if is_confirmed]
        if index == 0:
            body = columns[:, 1 : min(confirmed, default=table.row_count)]
        else:
            body = columns[:, : min(confirmed, default=index)]
        follows_summary = bool(confirmed) and index > 0
        label = labels.get(index, "")
        verdict = _classify_summary_row(columns[:, index], body, label, follows_summary)
        if verdict is not None:  # a row between two summaries may be a quartile
            rows_between = range(min(confirmed, default=index), index)
            candidates = dict.fromkeys(rows_between, False) | candidates
            candidates[index] = verdict
    if candidates or table.config.summary_rows:
        for index in takewhile(labels.__contains__, reversed(tail)):
            if re.fullmatch(LABEL_PATTERN, labels[index]):
                candidates.setdefault(index, False)
    return candidates


def _classify_summary_row(
    row: Array, body: Array, label: str, follows_summary: bool
) -> bool | None:
    """Return `True` if `row` summarises `body`, `False` if that is ambiguous, and `None` for data.

    `row` has the shape `[columns]`, and `body` has `[columns, rows]`.
    """
    named_statistics = _get_statistics_for_label(label)
    if follows_summary:
        statistics = list(chain.from_iterable(STATISTICS_BY_PATTERN.values()))
    else:
        statistics = named_statistics or [np.mean]
    has_total_label = np.sum in named_statistics
    sum_count = match_count = compared_count = 0
    has_precise_match = False
    for cell, column in zip(row, body, strict=True):
        if not np.isfinite(cell) or len(values := column[np.isfinite(column)]) < 2:
            continue
        decimal_count = len(f"{cell:.12g}".partition(".")[2])
        resolution, epsilon = 10.0**-decimal_count, 1e-9 * abs(cell)
        is_rounded = resolution < 1 or (values % 1).any()
        rounding_error = 0.5 * resolution * math.sqrt(len(values)) if is_rounded else 0.0
        # A small integer can equal the sum or the mean of a few others by coincidence.
        is_large = (
            len(values) >= MIN_BODY_ROWS
            and abs(cell) > MIN_SUM_RATIO * abs(values).max()
            and np.count_nonzero(values) > len(values) / 2
        )
        is_sum = (is_large or has_total_label) and (
            abs(cell - values.sum()) <= rounding_error + epsilon
        )
        if is_sum or any(
            abs(cell - statistic(values)) <= resolution / 2 + epsilon for statistic in statistics
        ):
            match_count += 1
            has_precise_match |= resolution < 1 or len(np.unique(values[:HEAD_ROWS])) > 10
        sum_count += is_sum
        compared_count += 1
    has_evidence = sum_count > 0 or follows_summary or (named_statistics and has_precise_match)
    is_plausible = match_count > compared_count / 2 and has_evidence
    has_enough_columns = (
        compared_count > 1 or has_total_label or (named_statistics and len(row) == 1)
    )
    if sum_count > 1 or (is_plausible and match_count == compared_count and has_enough_columns):
        return True
    return False if is_plausible or re.fullmatch(f"{SUM_PATTERN}|mean|median", label) else None


def _get_statistics_for_label(label: str) -> list[Callable[[Array], Any]]:
    """Return the functions that `label` may name, such as `[np.mean]` for `overall average`."""
    if not (match := re.search(LABEL_PATTERN, label)):
        return []
    return [
        statistic
        for pattern, statistics in STATISTICS_BY_PATTERN.items()
        if re.fullmatch(pattern, match[1])
        for statistic in statistics
    ]


def _find_labelled_block_summaries(table: Table) -> Candidates:
    """Return labelled rows that each summarise the block above them, or each the block below."""
    if table.row_count > HEAD_ROWS:  # the first rows and the last usually avoid a full scan
        head = replace(table, cells=table.cells.slice(0, HEAD_ROWS))
        label_count = len(_find_statistic_labels(table, [*range(HEAD_ROWS), table.row_count - 1]))
        if not label_count or (label_count > 4 and not _find_labelled_block_summaries(head)):
            return {}
    labels = _find_statistic_labels(table)
    if not 1 < len(labels) <= table.row_count / 3:
        return {}
    columns, bounds = _parse_numeric_columns(table), [-1, *labels, table.row_count]

    def is_block_summary(index: int, block: tuple[int, int]) -> bool:
        body = columns[:, block[0] + 1 : block[1]]
        verdict = _classify_summary_row(
            columns[:, index], body, labels[index], follows_summary=False
        )
        return bool(verdict)

    for blocks in (pairwise(bounds[:-1]), pairwise(bounds[1:])):
        # Lazy, so that the other blocks are tested only if two of the first four match.
        verdicts = zip(labels, map(is_block_summary, labels, blocks), strict=True)
        candidates = dict(islice(verdicts, 4))
        if sum(candidates.values()) > 1:
            candidates.update(verdicts)
            # An unconfirmed first or last row may be a grand total, which is tested afterwards.
            return {
                index: is_confirmed
                for index, is_confirmed in candidates.items()
                if is_confirmed or 0 < index < table.row_count - 1
            }
    return {}


def _find_subtotal_rows(table: Table) -> Candidates:
    """Return rows that divide the whole table into blocks, each the sum of the block above it."""
    head = _parse_numeric_columns(table, range(min(HEAD_ROWS, table.row_count)))
    if not any(max(_find_subtotal_indices(column), default=0) > len(column) / 2 for column in head):
        return {}
    columns = np.nan_to_num(_parse_numeric_columns(table))
    for ends in map(_find_subtotal_indices, columns):
        if 1 < len(ends) <= table.row_count / 3 and ends[-1] >= table.row_count - 2 > MIN_BODY_ROWS:
            starts = [0, *(end + 1 for end in ends[:-1])]
            # Each block includes its subtotal, so it sums to twice that.
            sums = np.add.reduceat(columns[:, : ends[-1] + 1], starts, axis=1)
            is_match = np.isclose(sums, 2 * columns[:, ends], rtol=1e-3).all(axis=1)
            matching_column_count = (is_match & sums.any(axis=1)).sum()
            has_labels = len(columns) == 1 and set(ends) <= set(_find_statistic_labels(table))
            return dict.fromkeys(ends, matching_column_count > 1 or has_labels)
    return {}


def _find_subtotal_indices(column: Array) -> list[int]:
    """Return the indices of values that equal the sum of the values since the previous match."""
    if (column < 0).any():
        return []
    indices: list[int] = []
    total, term_count = 0.0, 0
    for index, value in enumerate(np.nan_to_num(column).tolist()):
        if term_count >= (1 if indices else 3) and math.isclose(value, total, rel_tol=1e-3):
            indices.append(index)
            total, term_count = 0.0, 0
        else:
            total += value
            term_count += value > 0
    return indices


def _parse_numeric_columns(table: Table, row_indices: Sequence[int] = ()) -> Array:
    """Return the numeric columns at `row_indices` (default: all rows) as `[columns, rows]`.

    A label in a numeric column becomes NaN.
    """
    if row_indices:
        table = replace(table, cells=table.cells.take(list(row_indices)))
    columns = []
    for name in table.column_names[:MAX_COLUMNS]:
        # The last rows and the first two, where a label may be.
        cells = [
            table.get_cell_text(name, index)
            for index in range(-min(TAIL_ROWS + 1, table.row_count), 2)
        ]
        if any(map(is_number_or_date, cells)):
            labels = [cell for cell in cells if cell != "None" and not is_number_or_date(cell)]
            config = replace(table.config, missing=(*table.config.missing, *labels))
            with suppress(InputError):
                columns.append(read_column(replace(table, config=config), name, "number").values)
    return np.reshape(columns, (-1, table.row_count))


def _find_statistic_labels(table: Table, row_indices: Sequence[int] = ()) -> dict[int, str]:
    """Map each of `row_indices` (default: all rows) to its cell that names a statistic, if any."""
    cells = table.cells.take(list(row_indices)) if row_indices else table.cells
    labels: dict[int, str] = {}
    for column in cells.columns[:MAX_COLUMNS]:
        if column.type == "string":
            matches = pc.indices_nonzero(pc.match_substring_regex(column, LABEL_PATTERN))
            matched_cells = column.take(matches).to_pylist()
            for index, cell in zip(matches.to_pylist(), matched_cells, strict=True):
                labels[row_indices[index] if row_indices else index] = cell.strip(" :").lower()
    return dict(sorted(labels.items()))
