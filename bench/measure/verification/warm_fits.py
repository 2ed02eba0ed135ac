"""Check that every warm fit does the same work as the first fit.

Timed fits alternate between the target and a mirrored target. A no-op fit ends at the previous
fit's weights. A fit that skips work or keeps state ends at other weights than earlier fits on the
same target.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from backends import Array, Recipe, Schedule, Task, Weights
from backends.network import output_of
from bench.measure.verification.masks import FixedMaskNet
from bench.measure.verification.reference import add_bias_offsets, flatten_weights
from bench.workers.messages import OUTPUT_ROWS, FitSnapshot
from bench.workers.remote import RemoteModel

ROUNDING_TOLERANCE = 1e-4
DRIFT_MARGIN = 10
CHAOTIC_DRIFT = 0.02  # above this drift, rounding can explain any output
PERTURBED_FITS = 5
CACHED_SPEEDUP = 4
CACHE_CHECKS = 12  # under any load, a real fit fails each check with probability at most 1/2


def make_mirrored_target(y: Array, task: Task) -> Array:
    """Return a different target with the same training cost.

    A few random rows keep their value, so that no cache has seen the result.
    """
    mirrored = (y + 1) % task.classes if task.classes else (2 * y.mean() - y).astype(y.dtype)
    unchanged_rows = np.random.default_rng().integers(len(y), size=min(4, len(y) // 3))
    mirrored[unchanged_rows] = y[unchanged_rows]
    return mirrored


@dataclass(frozen=True)
class _ExpectedFit:
    """NumPy's fit on one target, and its drift under other biases, summation orders and masks."""

    update: Array
    outputs: Array
    drift: float


class WarmFitChecker:
    def __init__(self, task: Task, recipe: Recipe, X: Array, y: Array, y_mirror: Array) -> None:
        self.task, self.recipe, self.X, self.targets = task, recipe, X, (y, y_mirror)
        self._expected_fits: dict[bool, _ExpectedFit] = {}

    def check_fits_trained(self, fit_ends: Sequence[FitSnapshot], model: RemoteModel) -> str:
        """Return a reason if a warm fit did not train, or `""`. `fit_ends[0]` is the first fit."""
        noop_count = sum(end.checksum == previous.checksum for previous, end in pairwise(fit_ends))
        if noop_count and self._can_distinguish_targets():
            warm_count = len(fit_ends) - 1
            prefix = "" if noop_count >= warm_count - 1 else f"{noop_count:,} of {warm_count:,} "
            return f"{prefix}warm fits did not train"
        if self._is_result_cached(fit_ends, model):
            return "warm fits did not train: they return a cached result"
        return ""

    def check_fits_consistent(
        self, fit_ends: Sequence[FitSnapshot], is_stable: bool, is_deterministic: Callable[[], bool]
    ) -> str:
        """Return a reason if any warm fit ended at unexpected outputs, or `""`.

        `is_deterministic()` returns whether repeated fits are bit-identical; on a GPU they may not
        be. If they are not, outputs are compared with NumPy's, provided the recipe `is_stable`.
        """
        by_target = [
            [end for end in fit_ends[1:] if end.is_mirrored == flag] for flag in (False, True)
        ]
        if fit_ends[0].checksum in (end.checksum for end in by_target[0]):
            by_target[0].insert(0, fit_ends[0])  # else the framework may have autotuned
        mismatch_count = sum(
            _compute_relative_error(end.outputs, group[0].outputs) > ROUNDING_TOLERANCE
            for group in by_target
            for end in group
        )
        if mismatch_count and not is_deterministic():
            mismatch_count = sum(map(self._is_outside_tolerance, fit_ends[1:])) if is_stable else 0
        if not mismatch_count:
            return ""
        return (
            f"{mismatch_count:,} of {len(fit_ends) - 1:,} warm fits ended at other weights than "
            "the first fit: each must reset all state and run every step"
        )

    def _is_outside_tolerance(self, end: FitSnapshot) -> bool:
        expected = self._get_expected_fit(end.is_mirrored)
        if expected.drift > CHAOTIC_DRIFT:
            return False
        tolerance = DRIFT_MARGIN * expected.drift + ROUNDING_TOLERANCE
        return _compute_relative_error(end.outputs, expected.outputs) > tolerance

    def _is_result_cached(self, fit_ends: Sequence[FitSnapshot], model: RemoteModel) -> bool:
        """Detect a cached result by timing fits on new targets, since its weights are correct."""
        later_times = [end.seconds for end in fit_ends[2:]]
        if not later_times or fit_ends[1].seconds < CACHED_SPEEDUP * np.median(later_times):
            return False
        y = self.targets[0]
        return all(
            CACHED_SPEEDUP * model.time_fit_on_target(y)
            < model.time_fit_on_target(make_mirrored_target(y, self.task))
            for _ in range(CACHE_CHECKS)
        )

    def _can_distinguish_targets(self) -> bool:
        original, mirrored = (self._get_expected_fit(flag).update for flag in (False, True))
        return bool(np.linalg.norm(original - mirrored) > 1e-3 * np.linalg.norm(original))

    def _get_expected_fit(self, mirrored: bool) -> _ExpectedFit:
        """Return NumPy's fit, computed lazily because only a suspect backend needs it."""
        if mirrored not in self._expected_fits:
            self._expected_fits[mirrored] = self._compute_expected_fit(mirrored)
        return self._expected_fits[mirrored]

    def _compute_expected_fit(self, mirrored: bool) -> _ExpectedFit:
        def fit_perturbed_reference(initial_weights: Weights, variant: int) -> tuple[Array, Array]:
            schedule = self.recipe.draw_schedule(len(self.X))
            masks = replace(self.recipe, seed=variant).draw_masks(self.X.shape[1], schedule)
            model = FixedMaskNet(self.task, self.recipe, masks)
            model.prepare(len(self.X), self.X.shape[1], initial_weights)
            if variant:  # large weights would absorb the bias shift
                model.schedule = _shuffle_within_batches(schedule, variant)
            weights = model.fit(self.X, self.targets[mirrored]).weights
            update = flatten_weights(weights) - flatten_weights(model.start)
            return update, output_of(model.layers, weights, self.X[:OUTPUT_ROWS])

        initial_weights = self.recipe.draw_weights(self.X.shape[1], self.task)
        with np.errstate(all="ignore"):
            _, outputs = fit_perturbed_reference(initial_weights, variant=0)
            variants = [
                fit_perturbed_reference(add_bias_offsets(initial_weights, seed), seed + 1)
                for seed in range(PERTURBED_FITS)
            ]
        drift = max(_compute_relative_error(each, outputs) for _, each in variants)
        return _ExpectedFit(variants[0][0], outputs, drift)


def matches_first_fit_bitwise(fit_ends: Sequence[FitSnapshot]) -> bool:
    """Return whether every fit on the original target has the first fit's checksum."""
    return all(end.checksum == fit_ends[0].checksum for end in fit_ends if not end.is_mirrored)


def _shuffle_within_batches(schedule: Schedule, seed: int) -> Schedule:
    """Return `schedule` with the same batches, each in a different summation order."""
    batch_indices = np.arange(schedule.rows) // schedule.batch_size
    permutation = np.lexsort((np.random.default_rng(seed).random(schedule.rows), batch_indices))
    return replace(schedule, orders=schedule.orders[:, permutation])


def _compute_relative_error(actual: Array, expected: Array) -> float:
    if np.array_equal(actual, expected, equal_nan=True):
        return 0.0
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        error = np.linalg.norm(actual - expected) / np.linalg.norm(expected)
    return float(np.nan_to_num(error, nan=np.inf, posinf=np.inf))
