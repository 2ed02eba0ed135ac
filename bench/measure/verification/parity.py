"""Decide a backend's parity, `same` or `differs`, without trusting anything that it reports."""

from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np

from backends.layers import Dropout
from backends.network import shapes
from bench.measure.first_steps import truncate_job_to_first_steps
from bench.measure.sampling import select_spaced_indices
from bench.measure.verification import precision
from bench.measure.verification.masks import RecordedMasks
from bench.measure.verification.mismatch import describe_weight_mismatch
from bench.measure.verification.precision import compute_prediction_error
from bench.measure.verification.reference import Reference, cast_weights, flatten_weights
from bench.measure.verification.reference_fits import SAMPLE_ROWS, ReferenceSelector
from bench.measure.verification.warm_fits import (
    WarmFitChecker,
    make_mirrored_target,
    matches_first_fit_bitwise,
)
from bench.results.stage_results import Parity, ParityVerdict
from bench.workers.messages import OUTPUT_ROWS, FitResult, Job
from bench.workers.pool import WorkerPool
from bench.workers.remote import RemoteModel

SAME, DIFFERS = ParityVerdict.SAME, ParityVerdict.DIFFERS

PROBE_COUNT = 3  # rounding can fail one probe; reduced precision fails them all
# Rounding can flip a ReLU in a backend but not in the perturbed copy. This size flips one sooner.
LARGE_PERTURBATION = 1000
DETERMINISM_FITS, DETERMINISM_EPOCHS = 20, 16  # a few short fits can be bit-identical by accident


class ParityVerifier:
    """Verifies the backends of one case against reference fits, which it computes lazily."""

    def __init__(self, job: Job, pool: WorkerPool) -> None:
        assert not isinstance(job.X, str) and not isinstance(job.y, str)
        task, recipe, X, y = job.task, job.recipe, job.X, job.y
        y_mirror = make_mirrored_target(y, task)
        self.timed_job = pool.move_arrays_to_files(replace(job, y_mirror=y_mirror))
        self.task, self.recipe, self.X, self.y, self.pool = task, recipe, X, y, pool
        self.initial_weights = cast_weights(recipe.draw_weights(X.shape[1], task), "float64")
        self.reference_selector = ReferenceSelector(
            Reference(task, recipe, X, y, self.initial_weights)
        )
        self.schedule = self.reference_selector.unshifted.schedule
        self.warm_fit_checker = WarmFitChecker(task, recipe, X, y, y_mirror)
        self._selectors_by_mask_digest: dict[str, ReferenceSelector] = {}
        self._get_probe_job = cache(partial(precision.make_precision_probe_job, task, recipe, X, y))
        self._get_probe = cache(
            lambda seed, masks: precision.make_precision_probe(self._get_probe_job(seed), masks)
        )

    def verify_backend(
        self,
        model: RemoteModel,
        first_fit: FitResult,
        timed: tuple[RemoteModel, WarmFitChecker] | None = None,
        steps: int | None = None,
    ) -> Parity:
        """Return the parity of `model`, which must still have `timed_job` loaded.

        `first_fit` is the result of its first fit. If the warm fits were extrapolated, `timed` is
        the prefix model and its checker. The float64 fit runs `steps` steps, by default all.
        """
        timed_model, checker = timed or (model, self.warm_fit_checker)
        steps = steps or self.schedule.steps
        parity = self._run_parity_checks(model, first_fit, steps, timed_model, checker)
        if parity.reason and (warnings := model.worker.read_recent_warnings()):
            return replace(parity, reason=f"{parity.reason}. It printed: {' | '.join(warnings)}")
        return parity

    def make_first_steps_job(self, steps: int) -> tuple[Job, WarmFitChecker]:
        """Return a job for the first `steps` steps of `timed_job`, and its warm-fit checker."""
        job = truncate_job_to_first_steps(
            Job(self.task, self.recipe, self.X, self.y), self.schedule, steps
        )
        if job.X is self.X:
            checker = WarmFitChecker(self.task, job.recipe, self.X, *self.warm_fit_checker.targets)
            return replace(self.timed_job, recipe=job.recipe), checker
        X, y = np.asarray(job.X), np.asarray(job.y)
        y_mirror = make_mirrored_target(y, self.task)
        checker = WarmFitChecker(self.task, job.recipe, X, y, y_mirror)
        return replace(job, y_mirror=y_mirror), checker

    def check_forward_pass(self, trained: FitResult, max_rows: int | None = None) -> str:
        """Return why NumPy cannot reproduce `trained`'s predictions from its weights, or `""`."""
        actual_shapes = shapes(trained.weights)
        if actual_shapes != (expected_shapes := shapes(self.initial_weights)):
            return f"its weights have the shapes {actual_shapes}, not {expected_shapes}"
        rows = select_spaced_indices(len(self.X), max_rows or len(self.X))
        batched = trained.train_predictions[rows]
        with_single_row = np.concatenate([trained.first_row_prediction, batched[1:SAMPLE_ROWS]])
        layers, X = self.recipe.network(self.task), self.X[rows]
        for predicted in (batched, with_single_row):
            if error := compute_prediction_error(
                layers, trained.weights, X[: len(predicted)], predicted, self.task
            ):
                return (
                    f"its predictions differ by {error:.0e} from NumPy's with the same weights: "
                    "check its forward pass"
                )
        return ""

    def _run_parity_checks(
        self,
        model: RemoteModel,
        first_fit: FitResult,
        steps: int,
        timed_model: RemoteModel,
        checker: WarmFitChecker,
    ) -> Parity:
        if reason := self.check_forward_pass(first_fit, SAMPLE_ROWS):
            is_modified = not np.array_equal(model.get_first_rows(), self.X[:OUTPUT_ROWS])
            return Parity(
                DIFFERS, "modifies X in place: it must work on a copy" if is_modified else reason
            )
        fit_ends = timed_model.get_fit_snapshots()
        if len(fit_ends) == 2:  # the only warm fit used the mirrored target: nothing to compare
            timed_model.fit()
            fit_ends = timed_model.get_fit_snapshots()
        untrained_reason = checker.check_fits_trained(fit_ends, timed_model)
        selector = self.reference_selector
        full_job = self._with_shared_arrays(
            selector.unshifted.make_float64_training_job(self.schedule.steps)
        )
        if masks := self._record_dropout_masks(model, full_job):
            if reason := masks.check_randomness():
                return Parity(DIFFERS, reason)
            masked_reference = Reference(
                self.task, self.recipe, self.X, self.y, self.initial_weights, masks
            )
            selector = self._selectors_by_mask_digest.setdefault(
                masks.digest, ReferenceSelector(masked_reference)
            )
        # If checksums cannot show that warm fits equal the first fit, verify a warm float64 fit.
        needs_warm_fit = not untrained_reason and not matches_first_fit_bitwise(fit_ends)
        parity = self._verify_float64_fit(model, selector.reference, steps, needs_warm_fit)
        is_deterministic = partial(self._is_deterministic, model)
        reason = (
            parity.reason
            or untrained_reason
            or checker.check_fits_consistent(fit_ends, selector.is_stable, is_deterministic)
            or self._check_float_precision(model)
        )
        parity = Parity(DIFFERS, reason, parity.error) if reason else parity
        return replace(parity, loss_rises=selector.has_rising_loss)

    def _record_dropout_masks(self, model: RemoteModel, job: Job) -> RecordedMasks | None:
        if not self.recipe.has(Dropout):
            return None
        shape = self.X.shape if isinstance(job.X, str) else job.X.shape
        return RecordedMasks(model, job, shape, self.pool.make_scratch_path())

    def _with_shared_arrays(self, job: Job) -> Job:
        """Return `job` with the workers' memory-mapped `X` and `y`, if it uses all the rows."""
        return replace(job, X=self.timed_job.X, y=self.timed_job.y) if job.X is self.X else job

    def _verify_float64_fit(
        self,
        model: RemoteModel,
        reference: Reference,
        steps: int,
        needs_warm_fit: bool,
        perturbation: int = 1,
    ) -> Parity:
        expected = reference.get_checkpoint_at_step(steps, perturbation)
        if not expected.steps:
            return Parity(SAME, proven_steps=0)
        model.load(self._with_shared_arrays(reference.make_float64_training_job(expected.steps)))
        weights, reported_steps = model.fit_and_get_weights()
        is_warm = needs_warm_fit and expected.matches_weights(weights)
        if is_warm:
            weights, reported_steps = model.fit_and_get_weights()
        error = expected.compute_relative_error(weights)
        if expected.matches_weights(weights):
            return Parity(SAME, error=error, proven_steps=expected.steps)
        if perturbation == 1:
            if reference.get_checkpoint_at_step(steps, LARGE_PERTURBATION).steps < expected.steps:
                return self._verify_float64_fit(
                    model, reference, steps, needs_warm_fit, LARGE_PERTURBATION
                )
            if error <= reference.get_checkpoint_at_step(steps, LARGE_PERTURBATION).drift:
                return Parity(SAME, error=error, proven_steps=expected.steps)
        if is_warm:
            reason = "warm fits end at other weights than the first fit: each must reset all state"
        else:
            reason = describe_weight_mismatch(model, reference, expected, weights)
        if reported_steps != str(expected.steps):
            reason += f"; it reports {reported_steps} of {expected.steps} steps"
        return Parity(DIFFERS, reason, error if np.isfinite(error) else None)

    def _is_deterministic(self, model: RemoteModel) -> bool:
        job = self._get_probe_job(0)
        model.load(replace(job, recipe=replace(job.recipe, epochs=DETERMINISM_EPOCHS)))
        model.fit_and_get_weights()  # a framework may autotune in the first fit
        final_weights = (
            flatten_weights(model.fit_and_get_weights()[0]).tobytes()
            for _ in range(DETERMINISM_FITS)
        )
        return all(before == after for before, after in pairwise(final_weights))

    def _check_float_precision(self, model: RemoteModel) -> str:
        """Return why the backend fails every precision probe, or `""`.

        A probe also exposes errors in early steps that convergence hides in a full fit.
        """
        for seed in range(PROBE_COUNT):
            masks = self._record_dropout_masks(model, self._get_probe_job(seed))
            if masks and (reason := masks.check_randomness()):
                return reason
            probe = self._get_probe(seed, masks)
            model.load(probe.job)
            if (
                error := probe.compute_update_error(model.fit_and_get_weights()[0])
            ) <= probe.tolerance:
                return ""
        job, dtype = (
            probe.reference.make_float64_training_job(precision.PROBE_STEPS),
            self.recipe.dtype,
        )
        reference = precision.make_precision_probe(
            job, self._record_dropout_masks(model, job)
        ).reference
        model.load(job)
        weights, expected = model.fit_and_get_weights()[0], reference.get_final_checkpoint()
        if not expected.matches_weights(weights):
            mismatch = describe_weight_mismatch(model, reference, expected, weights)
            return f"with other initial weights and another learning rate, it {mismatch}"
        return (
            f"computes in lower precision than {dtype}: the relative error after "
            f"{precision.PROBE_STEPS} steps is {error:.0e}, above the tolerance of "
            f"{probe.tolerance:.0e}. Check for autocast, float16 or TF32"
        )
