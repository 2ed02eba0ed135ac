"""Simulate the false positive rate and the power of the test for a score difference.

Each of two models learns from its own half of the features, and the halves are equally informative.
"""

import sys
from collections.abc import Callable

import numpy as np

from backends import Array, Task
from bench.data.splitters import MAX_BLOCKS
from bench.measure.scores import compute_scores_with_influence
from bench.results.score_stats import (
    DIFFERENCE_ALPHA,
    FoldScore,
    estimate_fold_mean,
    estimate_score_variance,
)

Learner = Callable[[Array, Array, Array], Array]


def use_first_feature_as_prediction(X: Array, y: Array, X_test: Array) -> Array:
    return X_test[:, 0]


def predict_least_squares(X: Array, y: Array, X_test: Array) -> Array:
    return X_test @ np.linalg.solve(X.T @ X, X.T @ y)


def predict_nearest_neighbours(X: Array, y: Array, X_test: Array) -> Array:
    distances = (X**2).sum(axis=1) - 2 * X_test @ X.T
    return y[distances.argpartition(3, axis=1)[:, :3]].mean(axis=1)


LEARNERS = {
    "fixed": use_first_feature_as_prediction,
    "least_squares": predict_least_squares,
    "neighbours": predict_nearest_neighbours,
}


def simulate_score_differences(
    learner: Learner, metric: str, folds: int, signal: float, seed: int
) -> list[FoldScore]:
    rng, row_count, task = np.random.default_rng(seed), 600, Task(0 if metric == "rmse" else 2)
    feature_sets = rng.normal(size=(2, row_count, 5))
    y = signal * feature_sets[:, :, 0].sum(axis=0) + rng.normal(size=row_count)
    y_true, differences = (y > 0).astype(int) if task.classes else y, []
    for fold in range(folds or 1):
        is_test = (
            np.arange(row_count) % folds == fold
            if folds
            else np.arange(row_count) < 0.3 * row_count
        )
        predicted = [learner(X[~is_test], y[~is_test], X[is_test]) for X in feature_sets]
        if task.classes:
            predicted = [1 / (1 + np.exp(np.outer(each, [1, -1]))) for each in predicted]
        a, b = (
            compute_scores_with_influence(y_true[is_test], each, task, [metric])[metric]
            for each in predicted
        )
        blocks = np.bincount(np.arange(is_test.sum()) % MAX_BLOCKS, a.influence - b.influence)
        differences.append(
            FoldScore(a.value - b.value, estimate_score_variance(blocks), len(blocks))
        )
    return differences


def estimate_rejection_rates(
    learner: Learner, metric: str, folds: int, signal: float, run_count: int
) -> Array:
    """Return the rejection rate at a true difference of 0, and at 4 standard deviations."""
    intervals = [
        estimate_fold_mean(
            simulate_score_differences(learner, metric, folds, signal, seed), DIFFERENCE_ALPHA
        )
        for seed in range(run_count)
    ]
    bounds = [(each.value, each.high) for each in intervals if each]
    assert len(bounds) == run_count
    values, highs = np.array(bounds).T
    half_widths = highs - values
    return np.mean([abs(values) > half_widths, values + 4 * values.std() > half_widths], axis=1)


if __name__ == "__main__":
    run_count = int(sys.argv[1]) if sys.argv[1:] else 1000
    for name, signal in [("fixed", 1), ("least_squares", 1), ("neighbours", 1), ("neighbours", 0)]:
        learner = LEARNERS[name]
        for metric in ("rmse", "accuracy", "roc_auc"):
            rates = [
                estimate_rejection_rates(learner, metric, folds, signal, run_count)
                for folds in (0, 5)
            ]
            cells = "  ".join(f"{error_rate:.1%} {power:.1%}" for error_rate, power in rates)
            print(f"{name}, signal {signal}, {metric}: one split, five folds: {cells}")
