"""Confidence intervals for scores and score differences, from the influences of test-row blocks."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, variance

import numpy as np

from backends import Array
from bench.results.stats import Estimate

ALPHA = 0.05
DIFFERENCE_ALPHA = 0.025  # stricter, since the best model is selected on the same rows
# A fold's test rows are the other folds' training rows, so their errors are not independent.
FOLD_OVERLAP_INFLATION = 1.3
FOLD_VARIANCE_DISCOUNT = 1.6  # the sample variance of a few folds is often this much too high


@dataclass(frozen=True)
class FoldScore:
    value: float
    variance: float
    """The variance due to the sample of test rows and, with `--seeds`, to the seeds."""
    block_count: int


def estimate_score_variance(influences: Array) -> float:
    return float(np.square(influences).sum() * len(influences) / max(1, len(influences) - 1))


def estimate_fold_mean(folds: Sequence[FoldScore], alpha: float = ALPHA) -> Estimate | None:
    """Return the mean of `folds` with a t interval, or `None` with no degrees of freedom."""
    from scipy.special import stdtrit

    mean, fold_variance = (
        fmean(fold.value for fold in folds),
        fmean(fold.variance for fold in folds),
    )
    degrees_of_freedom = sum(fold.block_count - 1 for fold in folds)
    if len(folds) > 1:
        between_folds = variance(fold.value for fold in folds)
        # Unstable models make folds differ by more than their rows explain.
        fold_variance = max(
            FOLD_OVERLAP_INFLATION * fold_variance, between_folds / FOLD_VARIANCE_DISCOUNT
        )
        if any(fold.block_count == 1 for fold in folds):  # such as one group per fold
            fold_variance, degrees_of_freedom = (
                FOLD_OVERLAP_INFLATION * between_folds,
                len(folds) - 1,
            )
    if not degrees_of_freedom:
        return None
    half_width = float(stdtrit(degrees_of_freedom, 1 - alpha / 2)) * sqrt(
        fold_variance / len(folds)
    )
    return Estimate(mean, mean - half_width, mean + half_width)


def to_wilson_interval(estimate: Estimate, row_count: int) -> Estimate:
    """Return the Wilson interval, which stays in [0, 1] and has a width for a perfect score."""
    assert estimate.high is not None
    p, half_width = min(max(estimate.value, 0), 1), estimate.high - estimate.value
    weight = half_width**2 / (p * (1 - p)) if half_width and 0 < p < 1 else 1.96**2 / row_count
    centre, half_width = p + weight / 2, sqrt(weight * p * (1 - p) + weight**2 / 4)
    return Estimate(
        p,
        max(0, (centre - half_width) / (1 + weight)),
        min(1, (centre + half_width) / (1 + weight)),
    )
