"""Detect data problems that make a score unreliable: leakage, outliers and duplicate rows."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells.column import Column
from bench.data.correlation import compute_correlation
from bench.data.feature_selection import HIGH_CARDINALITY_THRESHOLD, FeatureSelection, has_id_name
from bench.data.table import Table
from bench.formatting import format_list

SAMPLE_ROWS = 2_000
MAX_LEAKAGE_FEATURES = 100
OUTLIER_DEVIATIONS = 3
OUTLIER_RANGES = 5


def sample_row_indices(row_count: int, max_count: int) -> Array:
    """Return at most `max_count` sorted row indices, sampled with a fixed seed."""
    if row_count <= max_count:
        return np.arange(row_count)
    return np.sort(np.random.default_rng(0).choice(row_count, max_count, replace=False))


def iter_data_warnings(
    table: Table,
    features: Sequence[Column],
    target: str,
    y: Array,
    row_indices: Array,
    class_count: int,
) -> Iterator[str]:
    """Yield the warnings that apply to any split: leakage, numeric codes and outliers."""
    rows = sample_row_indices(len(y), SAMPLE_ROWS)
    if leaking_names := _find_leaking_features(
        [column.select_rows(rows) for column in features], y[rows], class_count
    ):
        yield (
            f"Possible target leakage: {target} is almost exactly determined by "
            f"{format_list(leaking_names)}, so the score may be inflated. Use --drop for any "
            "feature that is unknown at prediction time."
        )
    if code_names := [column.name for column in features if _has_leading_zeros(table, column)]:
        yield (
            f"Numbers in {format_list(code_names, 3)} have leading zeros, like postcodes. If they "
            f"are codes, pass --categorical {shlex.quote(','.join(code_names))}."
        )
    columns = [*([] if class_count else [Column(target, "number", y)]), *features]
    yield from iter_outlier_warnings(table, columns, row_indices, columns)


def iter_outlier_warnings(
    table: Table, columns: Sequence[Column], row_indices: Array, reference_columns: Sequence[Column]
) -> Iterator[str]:
    """Yield a warning for each value of `columns` that is far from its `reference_columns`.

    A repeated outlier is reported as a possible missing-value sentinel, and a single one as a typo.
    """
    names_by_sentinel, typos = defaultdict(list), []
    for column, reference in zip(columns, reference_columns, strict=True):
        if column.kind not in ("number", "date"):
            continue
        for rows in _iter_outlier_rows(column.values, reference.values):
            cell = table.get_cell_text(column.name, row := int(row_indices[rows[0]]))
            if len(rows) > 1:
                # --missing takes a list, so a decimal comma would split the code in two.
                sentinel = f"{column.values[rows[0]]:.15g}" if column.kind == "number" else cell
                names_by_sentinel[sentinel].append(column.name)
            else:
                typos.append(f"{table.format_row_location(row)}: {cell} in {column.name}")
    for sentinel, names in names_by_sentinel.items():
        yield (
            f"{sentinel} is a repeated outlier in {format_list(names, 3)}. If it marks a missing "
            f"value, pass --missing={shlex.quote(sentinel)}."
        )
    for typo in typos[:3]:
        yield f"{typo} is an extreme outlier. Check it: a single outlier can dominate a score."


def iter_random_split_warnings(selection: FeatureSelection) -> Iterator[str]:
    """Yield warnings about group or temporal leakage in a random split."""
    for column in (*selection.unused, *selection.used):
        if _is_repeated_identifier(column, selection.drop_reasons.get(column.name)):
            yield (
                f"Values of {column.name} repeat, so a random split puts the same ones in the "
                "training and test sets. To test on unseen ones, "
                f"pass --group {shlex.quote(column.name)}."
            )
            break
    if date := next((column.name for column in selection.used if column.kind == "date"), None):
        yield (
            f"{date} contains dates, so a random split trains on rows later than the test rows. "
            f"To test on the latest rows, pass --time {shlex.quote(date)}."
        )


def assign_duplicate_row_ids(columns: Sequence[Array]) -> Array | None:
    """Return an ID per row, equal for duplicates, or `None` if duplicates are rare or expected."""
    if _has_low_joint_cardinality(columns):
        return None
    hashes = np.zeros(len(columns[0]), np.uint64)
    for values in columns:
        hashes ^= values.astype(np.float64, copy=False).view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> np.uint64(32)
    if (np.diff(np.sort(hashes)) == 0).mean() < 0.005:
        return None
    _, ids, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    # The duplicates alone may have low cardinality, as when their only measurement is missing.
    return None if _has_low_joint_cardinality([c[counts[ids] > 1] for c in columns]) else ids


def _has_low_joint_cardinality(columns: Sequence[Array]) -> bool:
    """Return whether `columns` have so few value combinations that duplicates are expected."""
    cardinalities = (len(np.unique(values[:SAMPLE_ROWS])) for values in columns)
    return sum(map(np.log, cardinalities)) < np.log(10 * len(columns[0]))


def _has_leading_zeros(table: Table, column: Column) -> bool:
    cells = table.cells[column.name][:SAMPLE_ROWS]
    if column.kind != "number" or not pa.types.is_string(cells.type):
        return False
    return bool(pc.any(pc.match_substring_regex(cells, r"^0\d{2,}$")).as_py())


def _standardize_values(values: Array) -> Array:
    centred = np.nan_to_num(values - np.nanmean(values))
    return centred / (centred.std() or 1)


def _find_leaking_features(features: Sequence[Column], y: Array, class_count: int) -> list[str]:
    """Return the names of the features that determine `y`, alone or in a linear combination."""
    if len(y) < 50 or np.ptp(y) == 0:  # with few rows, a perfect fit can be spurious
        return []
    if names := [
        column.name for column in features if _is_target_determined_by(column, y, class_count)
    ]:
        return names
    numeric = [c for c in features if c.kind == "number" and c.present_mask.all()]
    if class_count or not numeric:
        return []
    numeric.sort(key=lambda column: -abs(np.nan_to_num(compute_correlation(column.values, y))))
    numeric = numeric[: min(MAX_LEAKAGE_FEATURES, len(y) // 5)]
    X, y = (
        np.column_stack([_standardize_values(column.values) for column in numeric]),
        _standardize_values(y),
    )
    weights = np.linalg.lstsq(X, y)[0]
    if np.mean((X @ weights - y) ** 2) > 1e-4:
        return []
    return [c.name for c, weight in zip(numeric, weights, strict=True) if abs(weight) > 0.01]


def _is_target_determined_by(column: Column, y: Array, class_count: int) -> bool:
    """Return whether `column` alone determines `y`, by lookup, rank or thresholds."""
    if column.kind == "category":
        _, first_rows, level_indices = np.unique(
            column.values, return_index=True, return_inverse=True
        )
        return len(first_rows) <= len(y) / 5 and bool((y[first_rows][level_indices] == y).all())
    x, y = column.values[column.present_mask], y[column.present_mask]
    if len(x) < max(50, len(column.values) / 2) or np.ptp(y) == 0:
        return False
    if not class_count:
        x, y = (np.searchsorted(np.sort(values), values).astype(float) for values in (x, y))
        return abs(compute_correlation(x, y)) > 0.9995
    order = x.argsort()
    class_boundaries = np.flatnonzero(np.diff(y[order]))
    return len(class_boundaries) < min(class_count, len(x) / 10) and bool(
        np.diff(x[order])[class_boundaries].all()
    )


def _iter_outlier_rows(values: Array, reference: Array) -> Iterator[Array]:
    """Yield the row indices of the minimum and of the maximum, if far from `reference`."""
    for extreme in (np.fmin.reduce(values), np.fmax.reduce(values)):
        is_round = bool(re.fullmatch(r"-9{2,}|9{3,}|-[1-9]0{2,}", f"{extreme:.15g}"))
        min_deviations = 1 if is_round else OUTLIER_DEVIATIONS
        # Test a sample first, which avoids a full scan of nearly every column.
        if not all(
            len(others := sample[(sample != extreme) & ~np.isnan(sample)]) > 2
            and (distance := max(others.min() - extreme, extreme - others.max()))
            > min_deviations * others.std()
            for sample in (reference[:: 1 + len(reference) // SAMPLE_ROWS], reference)
        ):
            continue
        rows, relative_distance = (
            np.flatnonzero(values == extreme),
            distance / (np.ptp(others) or np.inf),
        )
        distinct_count = len(np.unique(others[:SAMPLE_ROWS]))
        if len(rows) == 1:
            is_outlier = relative_distance > OUTLIER_RANGES
        else:  # with few distinct values, an isolated extreme is normal
            is_outlier = is_round or relative_distance > (
                1 if distinct_count > 10 else OUTLIER_RANGES
            )
        if is_outlier and distinct_count > 2:
            yield rows


def _is_repeated_identifier(column: Column, reason: str | None) -> bool:
    if column.kind == "category":
        # Codes such as C0042 indicate an identifier, regardless of the column name.
        patterns = {re.sub(r"\d", "0", key) for key in column.levels[:100].to_pylist()}
        has_code_pattern = len(patterns) <= 3 and all(
            re.fullmatch(r"[a-z]+[-_ ]?0+", s) for s in patterns
        )
        is_identifier = has_id_name(column) or (
            has_code_pattern and len(column.levels) > HIGH_CARDINALITY_THRESHOLD
        )
    else:
        is_identifier = reason == "identifier"
    if not is_identifier or reason in ("constant", "empty"):
        return False
    observed = column.values[column.present_mask]
    return len(np.unique(observed)) < 0.95 * len(observed)
