"""Verify a trial's parity with the reference, and warn of times that are not comparable."""

from dataclasses import replace

import numpy as np

from bench.measure.extrapolation import ExtrapolatedFit
from bench.measure.rounds import SLOW_BUDGETS
from bench.measure.stages.prediction import verify_call_outputs
from bench.measure.trial import Trial
from bench.results.stage_results import Parity, ParityVerdict, Timing

CORES_TOLERANCE = 0.25  # how far a plug-in's CPU use may exceed its thread limit


def verify_parity(trial: Trial, extrapolated: ExtrapolatedFit | None = None) -> Parity:
    """Compare the backend with the reference. `extrapolated` is the prefix that was timed, if any.

    This trains the backend again, so `trial.model` no longer holds the first fit afterwards.
    """
    if not trial.follows_recipe:
        return Parity(ParityVerdict.OWN)
    if trial.case.measures_prediction:
        return verify_call_outputs(trial)
    timed = (extrapolated.model, extrapolated.warm_fit_checker) if extrapolated else None
    steps = extrapolated.steps if extrapolated and _should_verify_prefix_only(trial) else None
    parity = trial.workload.verifier.verify_backend(trial.model, trial.trained, timed, steps)
    return replace(parity, prefix_only=steps is not None and parity.proven_steps == steps)


def collect_backend_warnings(trial: Trial, timing: Timing) -> list[str]:
    """Return warnings about a backend that ignores the run's dtype, thread limit or seed."""
    worker, weights, warnings = trial.model.worker, trial.trained.weights, []
    is_fit = not trial.case.measures_prediction
    if trial.follows_recipe:
        if is_fit and weights and weights[0][0].itemsize > trial.split.X_train.itemsize:
            warnings.append(
                f"{trial.label} returns float64 weights, so it may have been timed in float64."
            )
    elif timing.rounds and not worker.backend.entry.framework:
        cores, limit = timing.cores_used or 0, worker.setup.threads
        if cores > limit + CORES_TOLERANCE:
            warnings.append(
                f"{trial.label} used {cores:.1f} cores, over the limit of {limit}, so its time is "
                "not comparable. Set its thread count in --params."
            )
        if is_fit and not is_last_fit_reproducible(trial):
            warnings.append(
                f"{trial.label}: predictions differ between fits with the same seed. "
                "Set the seed in --params."
            )
    return warnings


def is_last_fit_reproducible(trial: Trial) -> bool:
    """Return whether the latest fit of `trial.model` predicts what the first fit did."""
    return np.allclose(
        trial.model.collect_fit_result().train_predictions,
        trial.trained.train_predictions,
        rtol=1e-4,
        atol=1e-5,
    )


def _should_verify_prefix_only(trial: Trial) -> bool:
    """True only for a slow built-in backend: a plug-in may go wrong late in a fit."""
    options, backend = trial.case.options, trial.model.worker.backend
    is_builtin = backend.entry.framework is not None and backend.python is None
    return is_builtin and trial.first_s > SLOW_BUDGETS * options.budget and not options.prove_whole
