"""Time a trial's warm fits or prediction calls, and measure its memory."""

import platform
from dataclasses import dataclass, replace

from bench.measure.extrapolation import ExtrapolatedFit, choose_fit_prefix_to_time
from bench.measure.rounds import MIN_ROUNDS, SAMPLE_SECONDS, Rounds
from bench.measure.stages.prediction import measure_tail_latency
from bench.measure.trial import Trial
from bench.options.groups import Options
from bench.results.stage_results import FitTiming, Memory, PredictionTiming, Timing
from bench.workers.messages import TimingSample

# A first fit shorter than this may be mostly compilation.
COMPILE_SECONDS = 3.0


@dataclass(frozen=True)
class ExtrapolationPlan:
    fit: ExtrapolatedFit
    full_warm_fit_s: float | None
    """The duration of a full warm fit, if planning ran one."""


def time_warm_fit_or_call(trial: Trial) -> TimingSample:
    """Time one or more full warm fits, or prediction calls under `--measure predict`."""
    if trial.case.measures_prediction:
        return trial.model.time_calls(SAMPLE_SECONDS)
    return trial.model.fit(SAMPLE_SECONDS)


def add_rounds_to_timing[T: Timing](timing: T, rounds: Rounds, label: str, rounds_id: str) -> T:
    """Return `timing` with the samples that the backend `label` has in `rounds`."""
    samples = rounds.samples[label]
    return replace(
        timing,
        rounds=[sample.seconds_per_call for sample in samples],
        rounds_id=rounds_id,
        calibration=rounds.calibration[: len(samples)],
        core_latency=rounds.core_latency[: len(samples)],
        calibrated_by=platform.python_version(),
        cores_used=sum(s.cpu_seconds for s in samples) / sum(s.seconds for s in samples),
    )


def is_fit_too_slow_to_repeat(trial: Trial) -> bool:
    """Return whether the first fit was too slow to repeat in every round.

    A gate always times full fits, because it must detect a slowdown that begins late in a fit.
    """
    case = trial.case
    if case.measures_prediction or case.options.fail_above or not trial.follows_recipe:
        return False
    return trial.first_s > 2 * _get_target_sample_seconds(case.options)


def plan_fit_time_extrapolation(trial: Trial) -> ExtrapolationPlan | None:
    """Choose a prefix of the fit to time within the budget, or `None` to time full fits."""
    options = trial.case.options
    target_s = _get_target_sample_seconds(options)
    warm_s = trial.model.fit().seconds if trial.first_s < COMPILE_SECONDS else None
    full_s = trial.first_s if warm_s is None else warm_s
    # The prefix has to be compiled too, which can cost more than it saves.
    saved_s = (full_s - target_s) * (options.repeats or MIN_ROUNDS)
    if full_s <= 2 * target_s or saved_s <= 3 * (trial.first_s - full_s):
        return None
    fit = choose_fit_prefix_to_time(trial.model, trial.workload.verifier, full_s, target_s)
    return ExtrapolationPlan(fit, warm_s) if fit else None


def is_extrapolation_accurate(trial: Trial, plan: ExtrapolationPlan) -> bool:
    """Return whether a full fit takes the extrapolated time. Run another only if needed."""
    if plan.fit.matches_full_fit_time(trial.first_s - plan.fit.build_s):
        return True
    if plan.full_warm_fit_s is not None and plan.fit.matches_full_fit_time(plan.full_warm_fit_s):
        return True
    return plan.fit.matches_full_fit_time(trial.model.fit().seconds)


def measure_prediction_latency(trial: Trial, timing: Timing) -> Timing:
    """Return `timing` with the fitted model's prediction times, or with the calls' tail latency."""
    if isinstance(timing, PredictionTiming):
        return measure_tail_latency(trial, timing)
    assert isinstance(timing, FitTiming)
    predict_s, predict_row_us = trial.model.time_predictions()
    return replace(timing, predict_s=predict_s, predict_row_us=predict_row_us)


def measure_memory(trial: Trial) -> Memory:
    peak_mb, gpu_peak_mb = trial.model.get_peak_memory()
    framework_mb = trial.model.worker.info.memory_mb
    return Memory(framework_mb=framework_mb, peak_mb=peak_mb, gpu_peak_mb=gpu_peak_mb)


def _get_target_sample_seconds(options: Options) -> float:
    """Half of a round's part of the budget. The other half times the fit's fixed cost."""
    return 0.5 * options.budget / min(options.repeats or MIN_ROUNDS, MIN_ROUNDS)
