"""Compute a case's learning curve once, with the reference, for all recipe backends."""

from copy import deepcopy
from dataclasses import dataclass, field
from time import perf_counter

import numpy as np

from backends import Array, Recipe, Weights
from backends.architectures import Layers
from backends.losses import link
from backends.network import output_of, predict_with
from backends.numpy_net import NumpyNet
from bench.cases.case import Case
from bench.data.split import Split
from bench.measure.sampling import select_spaced_indices
from bench.measure.scores import compute_scores
from bench.metrics import METRICS
from bench.results.plot_data import CURVE_ROWS

MAX_POINTS = 30
OVERFIT_RATIO = 1.2
TIMEOUT_SECONDS = 15.0


@dataclass
class LearningCurve:
    """Losses and scores from epoch 0 (the initial weights). It ends early on a timeout."""

    layers: Layers
    epochs: list[int] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)
    test_loss: list[float] = field(default_factory=list)
    train_score: list[float] = field(default_factory=list)
    test_score: list[float] = field(default_factory=list)
    snapshots: list[Weights] = field(default_factory=list)
    """The weights at each of `epochs`. Stored only with at most two features, for plotting."""
    reach_epoch: int | None = None

    @property
    def overfit_epoch(self) -> int | None:
        """The epoch of the lowest test loss, if that loss then rises as the training loss falls."""
        if not self.test_loss or not np.isfinite(self.test_loss).all():
            return None
        best_index = int(np.argmin(self.test_loss))
        has_risen = self.test_loss[-1] > OVERFIT_RATIO * self.test_loss[best_index]
        return (
            self.epochs[best_index] if has_risen and self.loss[-1] < self.loss[best_index] else None
        )


def compute_learning_curve(case: Case, recipe: Recipe, split: Split) -> LearningCurve:
    task, target_score = case.task, case.options.reach
    model = NumpyNet(task, recipe)
    model.prepare(*split.X_train.shape)
    train_rows = select_spaced_indices(len(split.X_train), CURVE_ROWS)
    test_rows = select_spaced_indices(len(split.X_test), CURVE_ROWS)
    curve = LearningCurve(layers := model.layers)

    def compute_primary_score(predicted: Array, truth: Array) -> float:
        metric = case.metric
        if not np.isfinite(predicted).all():
            return np.nan
        return compute_scores(
            truth, split.encoding.unscale_predictions(predicted), task, [metric]
        ).get(metric, np.nan)

    def record_epoch(epoch: int, weights: Weights) -> None:
        X, y = model.conform(split.X_train[train_rows], split.y_train[train_rows])
        output = output_of(layers, weights, X)
        curve.epochs.append(epoch)
        curve.loss.append(recipe.loss_for(task).value(output, y))
        curve.train_score.append(
            compute_primary_score(link(output, task), split.truth_train[train_rows])
        )
        X, y = model.conform(split.X_test[test_rows], split.y_test[test_rows])
        output = output_of(layers, weights, X)
        curve.test_score.append(
            compute_primary_score(link(output, task), split.truth_test[test_rows])
        )
        curve.test_loss += [recipe.loss_for(task).value(output, y)] if len(y) else []
        if split.X_train.shape[1] <= 2 and split.encoding.is_affine:
            curve.snapshots.append(deepcopy(weights))

    recorded_epochs = _select_recorded_epochs(recipe.epochs) if case.has_figures else set()
    deadline = perf_counter() + (TIMEOUT_SECONDS if target_score is None else np.inf)
    with np.errstate(all="ignore"):
        if case.has_figures:
            record_epoch(0, model.start)
        epoch_results = model.epochs(*model.conform(split.X_train, split.y_train))
        for epoch, (weights, _) in enumerate(epoch_results, 1):
            if target_score is not None and curve.reach_epoch is None:
                test_score = compute_primary_score(
                    predict_with(layers, weights, split.X_test, task), split.truth_test
                )
                if METRICS[case.metric].sign * (test_score - target_score) >= 0:
                    curve.reach_epoch = epoch
            is_timed_out = perf_counter() > deadline
            if epoch in recorded_epochs or is_timed_out:
                record_epoch(epoch, weights)
            if is_timed_out or (curve.reach_epoch and not case.has_figures):
                break
    return curve


def _select_recorded_epochs(epoch_count: int) -> set[int]:
    """Return up to `MAX_POINTS` epochs, denser at the start, where the loss changes most."""
    return {
        round(1 + (epoch_count - 1) * fraction**2) for fraction in np.linspace(0, 1, MAX_POINTS)
    }
