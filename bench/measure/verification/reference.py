"""The recipe in float64 NumPy, with a measure of its sensitivity to rounding.

A copy of the reference trains on inputs perturbed by one rounding error. The distance between the
two, the drift, sets the tolerance. Past `MAX_DRIFT` the recipe is unstable and verification stops.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np

from backends import Array, Recipe, Task, Weights
from backends.layers import Batch, forward, trainable
from backends.network import as_target
from backends.numpy_net import OPTIMIZERS
from bench.measure.first_steps import truncate_job_to_first_steps
from bench.workers.messages import Job

# Distances are L2 norms over all weights, relative to the distance from the initial weights.
MIN_TOLERANCE = 1e-9
MAX_DRIFT = 1e-6
DRIFT_MARGIN = 300  # a backend rounds in more operations than the copy, and drift varies

# On a centred table a zero bias has a gradient of pure rounding noise, which Adam would amplify.
BIAS_SHIFT = 1e-4
EPS = np.finfo(np.float64).eps


@dataclass(frozen=True)
class Checkpoint:
    """The reference's weights after `steps` steps."""

    steps: int
    weights: Weights
    scale: float
    """The distance from the initial weights, by which errors are normalised."""
    drift: float = 0.0

    def compute_relative_error(self, weights: Weights) -> float:
        with np.errstate(all="ignore"):
            difference = flatten_weights(weights) - flatten_weights(self.weights)
            return float(np.linalg.norm(difference) / self.scale)

    def matches_weights(self, weights: Weights) -> bool:
        return self.compute_relative_error(weights) <= max(MIN_TOLERANCE, DRIFT_MARGIN * self.drift)


class Reference:
    def __init__(
        self,
        task: Task,
        recipe: Recipe,
        X: Array,
        y: Array,
        initial_weights: Weights,
        masks: Iterable[Sequence[Array]] | None = None,
    ) -> None:
        """`masks` must support two concurrent iterators. By default, NumPy's masks are used."""
        self.task, self.X, self.y, self.masks = task, X, y, masks
        self.initial_weights = initial_weights
        self.layers = recipe.network(task)
        self.recipe = replace(recipe, dtype="float64")
        self.schedule = recipe.draw_schedule(len(X))
        self._checkpoints: dict[tuple[int, int], Checkpoint] = {}

    @property
    def is_stable(self) -> bool:
        """Whether the drift stays within `MAX_DRIFT` up to the last step."""
        return self.get_final_checkpoint().steps == self.schedule.steps

    def make_float64_training_job(self, steps: int) -> Job:
        full_job = Job(self.task, self.recipe, self.X, self.y, initial_weights=self.initial_weights)
        return truncate_job_to_first_steps(full_job, self.schedule, steps)

    def get_checkpoint_at_step(self, steps: int, perturbation: int = 1) -> Checkpoint:
        """Return the checkpoint at `steps`, or the last one before the drift exceeds `MAX_DRIFT`.

        `perturbation` is the relative error of the copy's inputs, in multiples of `EPS`.
        """
        if (steps, perturbation) not in self._checkpoints:
            self._checkpoints[steps, perturbation] = self._compute_checkpoint(steps, perturbation)
        return self._checkpoints[steps, perturbation]

    def get_final_checkpoint(self) -> Checkpoint:
        return self.get_checkpoint_at_step(self.schedule.steps)

    def _compute_checkpoint(self, steps: int, perturbation: int) -> Checkpoint:
        initial = flatten_weights(self.initial_weights)
        steps_per_epoch = self.schedule.steps_per_epoch
        # An update that is tiny relative to the weights is mostly rounding error.
        min_scale = 1e-4 * float(np.linalg.norm(initial)) + 1e-300
        checkpoint, drift = Checkpoint(0, self.initial_weights, min_scale), 0.0
        fits = zip(
            self._iter_training_steps(0), self._iter_training_steps(perturbation), strict=True
        )
        with np.errstate(all="ignore"):
            for step, pair in enumerate(islice(fits, steps), 1):
                is_early_check = step < steps_per_epoch and (step < 32 or step.bit_count() == 1)
                if not (is_early_check or step % steps_per_epoch == 0 or step == steps):
                    continue
                exact, perturbed = map(flatten_weights, pair)
                scale = float(np.linalg.norm(exact - initial)) + min_scale
                distance = float(np.linalg.norm(perturbed - exact)) / scale
                if not (distance <= MAX_DRIFT and np.isfinite(scale)):
                    break
                drift = max(drift, distance)
                checkpoint = Checkpoint(step, cast_weights(pair[0], "float64"), scale, drift)
        return checkpoint

    def _iter_training_steps(self, perturbation: int) -> Iterator[Weights]:
        """Yield the weights after each step. The arrays are updated in place."""
        recipe, schedule, feature_count = self.recipe, self.schedule, self.X.shape[1]
        parameters, weights = self._pack_initial_weights()
        optimizer = OPTIMIZERS[recipe.optimizer]([parameters], recipe.lr, recipe)
        y, loss = as_target(self.y, self.task, "float64"), recipe.loss_for(self.task)
        rng, batch_size = np.random.default_rng(perturbation), schedule.batch_size
        # A saturated probability ignores its inputs, but frameworks round it differently.
        row_noise, gradient_noise = (
            perturbation * EPS * rng.choice([-1, 1], (batch_size, 1)) for _ in range(2)
        )
        column_signs = np.asarray(rng.choice([-1, 1], feature_count))
        column_signs[feature_count - recipe.code_columns :] = 0
        all_masks = self.masks or recipe.draw_masks(feature_count, schedule)
        for rows, rate, masks in zip(schedule, schedule.rates, all_masks, strict=True):
            X, row_count = self.X[rows].astype(np.float64, copy=False), len(rows)
            if perturbation:
                X += X * row_noise[:row_count] * column_signs
            output, backward = forward(self.layers, X, Batch(X, iter(weights), iter(masks)))
            delta = loss.gradient(output, y[rows])
            if perturbation:
                delta += gradient_noise[:row_count] / row_count
            optimizer.lr = rate
            optimizer.step([np.concatenate(backward(delta)[1], axis=None)])
            yield weights

    def _pack_initial_weights(self) -> tuple[Array, Weights]:
        """Copy the initial weights into views of one flat array, which speeds up the optimizer."""
        weights = cast_weights(self.initial_weights, "float64")
        originals = trainable(weights)
        parameters = np.concatenate(originals, axis=None)
        parts = np.split(parameters, np.cumsum([each.size for each in originals[:-1]]))
        views = {id(old): new.reshape(old.shape) for old, new in zip(originals, parts, strict=True)}
        return parameters, [tuple(views.get(id(a), a) for a in arrays) for arrays in weights]


def add_bias_offsets(weights: Weights, seed: int) -> Weights:
    """Return `weights` with biases shifted slightly: up for an even `seed`, down for an odd one.

    Rounding noise can have either sign, so callers need both.
    """
    rng, shift = np.random.default_rng(seed), BIAS_SHIFT * (-1) ** seed
    shifted = [list(arrays) for arrays in weights]
    for arrays in (each for each in shifted if len(each) > 1):  # index 1 is a norm's bias too
        arrays[1] = arrays[1] + (shift * rng.uniform(1, 2, arrays[1].shape)).astype(arrays[1].dtype)
    return [tuple(arrays) for arrays in shifted]


def flatten_weights(weights: Weights) -> Array:
    return np.concatenate([*chain(*weights)], axis=None, dtype=np.float64)


def cast_weights(weights: Weights, dtype: str) -> Weights:
    return [tuple(array.astype(dtype) for array in arrays) for arrays in weights]
