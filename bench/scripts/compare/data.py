"""Differences in the rows that two scripts train on. The order of rows and columns is none."""

from collections.abc import Iterator

import numpy as np

from backends import Array, Recipe
from bench.formatting import format_count
from bench.scripts.compare.difference import Difference, Pair
from bench.scripts.objective import CLASS_KINDS, labels_of
from bench.scripts.training import Training

QUANTILES = np.linspace(0, 1, 33)
SAMPLE_COLUMNS = 2000


def data_differences(pair: Pair) -> Iterator[Difference]:
    a, b = pair.trainings
    if a.X is b.X:  # a script and its own nearest recipe
        return
    lines, together = pair.lines("batches"), pair.copying("X", "y")
    if (sizes := (a.X.shape[1], _codes(a))) != (b.X.shape[1], _codes(b)):
        introduce = (
            pair.copying("X", "y", "layers", "embedding_rules")
            if _codes(a) or _codes(b)
            else together
        )
        change = f"Give it the same {format_count(sizes[0], 'column')}."
        yield Difference("data", "columns", (_columns(a), _columns(b)), lines, change, introduce)
        return
    # With a short batch dropped, a few rows may never have been seen.
    unseen = max(
        each.batch_size * (each.drops_last or each.order == "replacement") for each in (a, b)
    )
    rows_differ = abs(len(a.X) - len(b.X)) > max(unseen - 1, 0)
    if rows_differ:
        sides = (f"trains on {format_count(len(each.X), 'row')}" for each in (a, b))
        yield Difference(
            "data", "rows", tuple(sides), lines, "Split the table in the same way.", together
        )

    numbers = slice(a.X.shape[1] - _codes(a))
    parts = {"X": (a.X[:, numbers], b.X[:, numbers]), "y": (_target(a), _target(b))}
    has_other_values = False
    for name, (ours, theirs) in parts.items():
        if ours is None or theirs is None or not ours.size or ours.shape[1] != theirs.shape[1]:
            continue
        aligned = len(ours) == len(theirs)
        if aligned and _alike(ours, theirs):
            continue
        if _scaled_apart(ours, theirs) or (aligned and _alike(*map(_standardised, (ours, theirs)))):
            what = "inputs" if name == "X" else "target"
            about = (
                f"{what} scaled in only one"
                if _is_scaled(ours) != _is_scaled(theirs)
                else f"scaling of the {what}"
            )
            change = f"Make its {what} {_scaling(ours)}."
            if not (_is_scaled(ours) or _is_scaled(theirs)):
                change = f"Give its {what} the same units as in a."
            words = _scaling(ours), _scaling(theirs)
            if words[0] == words[1]:
                words = words[0], f"{words[1]}, but by the statistics of other rows"
                change = "Fit its scaler on the same rows."
            introduce = pair.copying(name) if aligned else together
            yield Difference("data", about, words, lines, change, introduce)
        else:
            has_other_values |= aligned
    if has_other_values:
        unlike = (
            format_count(len(a.X), "row"),
            "as many rows, but with other values or other targets",
        )
        change = "Split with the same seed, and prepare the rows in the same way."
        yield Difference("data", "rows", unlike, lines, change, together)
    elif len(a.X) == len(b.X) and not _paired_alike(a, b):
        unlike = (
            format_count(len(a.X), "row"),
            "as many rows, but their columns are paired otherwise",
        )
        change = "Take the same rows, and keep each one's inputs and target together."
        yield Difference("data", "rows", unlike, lines, change, together)


def _codes(training: Training) -> int:
    return Recipe(training.layers or ()).code_columns


def _columns(training: Training) -> str:
    embedded = f", {codes} of them embedded" if (codes := _codes(training)) else ""
    return format_count(training.X.shape[1], "input column") + embedded


def _target(training: Training) -> Array | None:
    if training.y is None or training.objective is None:
        return None
    is_classes = training.objective.kind in CLASS_KINDS or np.isin(training.y, (0, 1)).all()
    return labels_of(training.y)[:, None] * 1.0 if is_classes else training.y


def _alike(ours: Array, theirs: Array) -> bool:
    """Whether each column has its like. A deviation over n or n - 1 rows is no difference."""
    tolerance = 1e-4 + 1 / len(ours)
    unmatched = np.quantile(theirs[:, :SAMPLE_COLUMNS], QUANTILES, axis=0).T
    for column in np.quantile(ours[:, :SAMPLE_COLUMNS], QUANTILES, axis=0).T:
        allowed = tolerance * abs(column - column.mean()).max() + 1e-6 * abs(column).max()
        if (gaps := abs(unmatched - column).max(axis=1)).min() > allowed:
            return False
        unmatched = np.delete(unmatched, gaps.argmin(), axis=0)
    return True


def _paired_alike(a: Training, b: Training) -> bool:
    """Whether the same rows have the same targets, which equal columns alone do not show."""
    strengths, counts = [], []
    for each in (a, b):
        if (y := _target(each)) is None or each.mixes_targets:
            return True
        numbers, codes = np.split(each.X, [each.X.shape[1] - _codes(each)], axis=1)
        strengths.append(np.sort(_standardised(numbers).T @ _standardised(y), axis=None) / len(y))
        counts.append(sorted(sorted(np.unique_counts(column).counts) for column in codes.T))
    is_comparable = strengths[0].shape == strengths[1].shape
    return counts[0] == counts[1] and (
        not is_comparable or np.allclose(strengths[0], strengths[1], atol=1e-3)
    )


def _standardised(values: Array) -> Array:
    centred = values - values.mean(axis=0, dtype=np.float64)
    return centred / (centred.std(axis=0) + 1e-30)


def _scaled_apart(ours: Array, theirs: Array) -> bool:
    """By more than another choice of rows could explain."""
    spreads = np.sort([np.median(each.std(axis=0)) for each in (ours, theirs)])
    shift = abs(np.median(ours.mean(axis=0)) - np.median(theirs.mean(axis=0)))
    return bool(spreads[1] > 1.5 * spreads[0] or shift > 0.5 * spreads[1])


def _is_scaled(values: Array) -> bool:
    return not _scaling(values).startswith("unscaled")


def _scaling(values: Array) -> str:
    means, spreads = values.mean(axis=0), values.std(axis=0)
    if abs(means).max() < 0.25 and abs(np.median(spreads) - 1) < 0.25:
        return "standardised"
    if values.min() > -0.1 and values.max() < 1.1:
        return "scaled to between 0 and 1"
    return f"unscaled, from {values.min():.3g} to {values.max():.3g}"
