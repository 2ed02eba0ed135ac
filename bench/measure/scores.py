"""Compute metrics as scikit-learn defines them, with each row's influence on them.

A row's influence is the derivative of the score with respect to that row's weight. Influences sum
to zero and their squares sum to the score's variance, which gives every score an interval.
"""

from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from backends import Array, Task
from bench.metrics import METRICS

Scores = dict[str, float]


class ScoreWithInfluence(NamedTuple):
    value: float
    influence: Array


Scorers = dict[str, Callable[[], ScoreWithInfluence]]


def compute_scores(
    truth: Array, predicted: Array, task: Task, metrics: Iterable[str] = METRICS
) -> Scores:
    return {
        name: each.value
        for name, each in compute_scores_with_influence(truth, predicted, task, metrics).items()
    }


def compute_scores_with_influence(
    truth: Array, predicted: Array, task: Task, metrics: Iterable[str] = METRICS
) -> dict[str, ScoreWithInfluence]:
    """Return each of `metrics` that is defined for these rows.

    `predicted` holds values in the target's units, or class probabilities. Binary scores refer to
    class 1, and multiclass scores are macro averages.
    """
    if not len(truth):
        return {}
    predicted = np.asarray(predicted, np.float64)
    scorers = (
        _make_classification_scorers(truth, predicted, task)
        if task.classes
        else _make_regression_scorers(truth, predicted)
    )
    with np.errstate(all="ignore"):
        scores = {name: scorers[name]() for name in metrics if name in scorers}
    return {
        name: ScoreWithInfluence(float(value), np.nan_to_num(influence, posinf=0, neginf=0))
        for name, (value, influence) in scores.items()
        if np.isfinite(value)
    }


def compute_rare_class_variance(metric: str, truth: Array, task: Task) -> float:
    """Return the variance that influences miss in a macro average: a one-row class shows none.

    It is the variance added by one more row per class, with a score uniform on [0, 1].
    """
    if not METRICS[metric].is_fraction or metric == "accuracy":
        return 0.0
    class_sizes = (counts := np.bincount(truth))[counts > 0].astype(float)
    class_count = len(class_sizes) if task.kind == "multiclass" else 1
    return float(np.sum(1 / 12 / class_sizes**2)) / class_count**2


def _compute_mean_with_influence(values: Array) -> ScoreWithInfluence:
    return ScoreWithInfluence(mean := values.mean(), (values - mean) / len(values))


def _make_regression_scorers(truth: Array, predicted: Array) -> Scorers:
    errors = predicted - truth

    def compute_r2() -> ScoreWithInfluence:
        squares, deviations = errors**2, (truth - truth.mean()) ** 2
        if not (total := deviations.sum()):
            return ScoreWithInfluence(
                float(not squares.any()) if len(truth) > 1 else np.nan, 0 * squares
            )
        unexplained = squares.sum() / total
        return ScoreWithInfluence(1 - unexplained, (unexplained * deviations - squares) / total)

    def compute_rmse() -> ScoreWithInfluence:
        squared, influence = _compute_mean_with_influence(errors**2)
        return ScoreWithInfluence(root := np.sqrt(squared), influence / (2 * root))

    return {
        "r2": compute_r2,
        "rmse": compute_rmse,
        "mae": lambda: _compute_mean_with_influence(abs(errors)),
    }


def _make_classification_scorers(truth: Array, probabilities: Array, task: Task) -> Scorers:
    predicted, eps = probabilities.argmax(axis=1), np.finfo(np.float64).eps

    @cache
    def score_one_vs_rest() -> list[ScoreWithInfluence]:
        if len(present := np.flatnonzero(np.bincount(truth))) < 2:
            return [ScoreWithInfluence(np.nan, truth)] * 2
        classes = [1] if task.kind == "binary" else present
        values, influences = np.zeros(2), np.zeros((2, len(truth)))
        for label in classes:
            for index, each in enumerate(
                _compute_ranking_scores(probabilities[:, label], truth == label)
            ):
                values[index] += each.value / len(classes)
                influences[index] += each.influence / len(classes)
        return [*map(ScoreWithInfluence, values, influences)]

    f_score = partial(_compute_f_score, truth, predicted, task)
    return {
        "accuracy": lambda: _compute_mean_with_influence(predicted == truth),
        "precision": partial(f_score, 0),
        "recall": partial(f_score, 1),
        "f1": partial(f_score, 1 / 2),
        "f2": partial(f_score, 4 / 5),
        "roc_auc": lambda: score_one_vs_rest()[0],
        "average_precision": lambda: score_one_vs_rest()[1],
        "log_loss": lambda: _compute_mean_with_influence(
            -np.log(probabilities[np.arange(len(truth)), truth].clip(eps, 1 - eps))
        ),
    }


def _compute_f_score(
    truth: Array, predicted: Array, task: Task, recall_weight: float
) -> ScoreWithInfluence:
    """Return true positives over a weighted mean of each class's actual and predicted counts.

    `recall_weight` is 0 for precision, 1 for recall and 1/2 for F1.
    """
    count, is_correct = partial(np.bincount, minlength=task.classes), truth == predicted
    actual_counts, predicted_counts = count(truth), count(predicted)
    is_averaged = (
        np.arange(2) == 1 if task.kind == "binary" else actual_counts + predicted_counts > 0
    )
    totals = recall_weight * actual_counts + (1 - recall_weight) * predicted_counts
    gain_per_correct = np.where(totals > 0, is_averaged / is_averaged.sum() / totals, 0)
    terms = count(truth[is_correct]) * gain_per_correct
    loss_per_row = np.where(totals > 0, terms / totals, 0)
    losses = recall_weight * loss_per_row[truth] + (1 - recall_weight) * loss_per_row[predicted]
    return ScoreWithInfluence(float(terms.sum()), is_correct * gain_per_correct[truth] - losses)


def _compute_ranking_scores(
    probabilities: Array, is_positive: Array
) -> tuple[ScoreWithInfluence, ScoreWithInfluence]:
    """Return ROC AUC, from DeLong's placement values, and average precision."""
    positives, negatives = np.sort(probabilities[is_positive]), np.sort(probabilities[~is_positive])
    below = positives.searchsorted(probabilities, "left")
    up_to = positives.searchsorted(probabilities, "right")

    # A negative row's placement is the fraction of positives that score above it.
    placements = 1 - (below + up_to) / (2 * len(positives))
    unsorted = probabilities[is_positive]
    negatives_below = negatives.searchsorted(unsorted, "left")
    negatives_below += negatives.searchsorted(unsorted, "right")
    placements[is_positive] = negatives_below / (2 * len(negatives))
    auc = placements[is_positive].mean()
    roc = ScoreWithInfluence(
        auc, (placements - auc) / np.where(is_positive, len(positives), len(negatives))
    )

    true_positives = len(positives) - positives.searchsorted(positives)
    predicted_positives = true_positives + len(negatives) - negatives.searchsorted(positives)
    average = (precisions := true_positives / predicted_positives).mean()
    # A row counts in the precision at every positive that scores no higher.
    influence = -np.append(0, np.cumsum(precisions / predicted_positives))[up_to]
    indices = up_to[is_positive] - 1
    influence[is_positive] += (
        np.cumsum(1 / predicted_positives)[indices] + precisions[indices] - average
    )
    return roc, ScoreWithInfluence(average, influence / len(positives))
