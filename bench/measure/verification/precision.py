"""Check that a backend computes in the dtype that was timed.

Autocast and TF32 do not affect float64, and a full float32 fit drifts too far to reveal them. So a
probe runs a few steps on the case's rows and layers, at a learning rate that exposes rounding.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from backends import Array, Recipe, Task, Weights
from backends.layers import Layer
from backends.losses import link
from backends.network import BLOCK_ROWS, output_of
from bench.measure.verification.masks import FixedMaskNet, RecordedMasks
from bench.measure.verification.reference import (
    Reference,
    add_bias_offsets,
    cast_weights,
    flatten_weights,
)
from bench.workers.messages import Job

PROBE_STEPS = 4
MAX_BATCH_SIZE = 1024
LEARNING_RATES = {"sgd": 0.1, "adam": 0.02, "adamw": 0.02, "rmsprop": 0.002}
ERROR_MARGIN = 8
# Frameworks may compute Adam's bias correction in float32, where 1 - 0.999 has only four digits.
MIN_TOLERANCES = {"sgd": 1e-6, "adam": 1.5e-5, "adamw": 1.5e-5, "rmsprop": 1e-6}
PREDICTION_MARGIN = 100


@dataclass(frozen=True)
class PrecisionProbe:
    job: Job
    reference: Reference
    tolerance: float = 0.0

    def compute_update_error(self, weights: Weights) -> float:
        """Return the median relative error of the weight updates, robust to a flipped ReLU."""
        initial = flatten_weights(self.reference.initial_weights)
        exact = flatten_weights(self.reference.get_checkpoint_at_step(PROBE_STEPS).weights)
        update = np.abs(exact - initial)
        # A small update to a large weight is lost in the rounding of that weight.
        is_resolved = update > 0.02 * np.abs(initial)
        if not is_resolved.any():
            return 0.0
        error = np.abs(flatten_weights(weights) - exact)
        return float(np.median(error[is_resolved] / update[is_resolved]))


def make_precision_probe_job(task: Task, recipe: Recipe, X: Array, y: Array, seed: int) -> Job:
    rng = np.random.default_rng([recipe.seed, 3, seed])
    batch_size = min(recipe.batch_size, len(X), MAX_BATCH_SIZE)
    # Adam responds only to changes between gradients, so each batch gets different targets.
    X = X[rng.integers(len(X), size=PROBE_STEPS * batch_size)]
    numeric_count = X.shape[1] - recipe.code_columns
    X[:, :numeric_count] = _scale_to_unit_norm(X[:, :numeric_count])
    y = np.sort(rng.choice(y, len(X))).reshape(PROBE_STEPS, batch_size)[[0, 3, 1, 2]].ravel()
    y = y if task.classes else _scale_to_unit_norm(y[:, None])[:, 0]
    # A learning-rate schedule or gradient clipping could make the updates too small to measure.
    recipe = replace(recipe, lr=LEARNING_RATES[recipe.optimizer], lr_schedule="constant", clip=0.0)
    recipe = replace(recipe, init="glorot", batch_size=batch_size, epochs=1, order="fixed")
    initial_weights = add_bias_offsets(
        replace(recipe, seed=seed).draw_weights(X.shape[1], task), seed
    )
    return Job(task, recipe, X, y, initial_weights=initial_weights)


def make_precision_probe(job: Job, masks: RecordedMasks | None) -> PrecisionProbe:
    """Return a probe whose tolerance is a multiple of NumPy's own error on `job`."""
    assert job.initial_weights and not isinstance(job.X, str) and not isinstance(job.y, str)
    reference = Reference(
        job.task, job.recipe, job.X, job.y, cast_weights(job.initial_weights, "float64"), masks
    )
    probe, model = PrecisionProbe(job, reference), FixedMaskNet(job.task, job.recipe, masks)
    model.prepare(len(job.X), job.X.shape[1], job.initial_weights)
    with np.errstate(all="ignore"):
        numpy_error = probe.compute_update_error(model.fit(job.X, job.y).weights)
    tolerance = ERROR_MARGIN * numpy_error + MIN_TOLERANCES[job.recipe.optimizer]
    return replace(probe, tolerance=tolerance)


def compute_prediction_error(
    layers: Sequence[Layer], weights: Weights, X: Array, predicted: Array, task: Task
) -> float:
    """Return the largest error of `predicted` given `weights`, or 0 if rounding explains it."""
    eps, max_error, tolerance = float(np.finfo(X.dtype).eps), 0.0, 0.0
    exact_weights = cast_weights(weights, "float64")
    rounded_weights = cast_weights(weights, X.dtype.name)
    with np.errstate(all="ignore"):
        for start, stop in pairwise([*range(0, len(X), BLOCK_ROWS), len(X)]):
            exact = output_of(layers, exact_weights, X[start:stop].astype(np.float64))
            rounded = output_of(layers, rounded_weights, X[start:stop])
            scale = max(np.abs(exact).max(), 1 if task.classes else 0)
            rounding_error = np.abs(rounded - exact).max() + eps * scale
            tolerance = max(tolerance, PREDICTION_MARGIN * float(rounding_error))
            error = np.abs(link(exact, task) - predicted[start:stop]).max()
            max_error = float(np.maximum(max_error, error))
    return 0.0 if max_error <= tolerance else max_error


def _scale_to_unit_norm(X: Array) -> Array:
    """Scale `X` so that rows have a norm near 1, by powers of two, which preserve the mantissa."""
    scales = np.abs(X).max(axis=0).astype(np.float64) * np.sqrt(X.shape[1]) / 2
    return np.ldexp(X, -np.frexp(scales)[1])
