"""The stages that differ under `--measure predict`, where calls are timed instead of fits."""

from dataclasses import replace

import numpy as np

from backends import Recipe
from backends.losses import link
from bench.measure.trial import Trial
from bench.measure.verification.precision import compute_prediction_error
from bench.measure.workload import Workload
from bench.results.stage_results import Parity, ParityVerdict, PredictionTiming, TrainingSummary
from bench.workers.messages import Job
from bench.workers.remote import RemoteModel

# With fewer than MIN_CALLS, the slowest 1 % of calls could all be missed, at 95 % confidence.
MIN_CALLS, TARGET_CALLS = 300, 1000
MIN_CALLS_BUDGETS = 10  # the multiple of --budget that a backend may spend to reach MIN_CALLS


def run_first_prediction_call(
    workload: Workload, label: str, model: RemoteModel, own_fit: Trial | None
) -> Trial:
    """Predict with `own_fit` if the backend has one, and otherwise with the reference's weights."""
    if own_fit:
        split, trained, training = own_fit.split, own_fit.trained, own_fit.training
    else:
        split, trained, training = workload.split, workload.get_reference_fit(), TrainingSummary()
    job = Job(
        workload.case.task,
        Recipe(workload.planned_recipe.layers, dtype=workload.planned_recipe.dtype),
        workload.get_prediction_batches(split),
        np.zeros(0),
        initial_weights=None if own_fit else trained.weights,
    )
    first_call_s = model.start_serving(workload.pool.move_arrays_to_files(job))
    timing = PredictionTiming(startup_s=model.worker.startup_s, first_s=first_call_s)
    return Trial(workload, label, model, split, trained, training, timing)


def measure_tail_latency(trial: Trial, timing: PredictionTiming) -> PredictionTiming:
    """Return `timing` with the p99 and throughput, which may need more calls than the rounds."""
    options, times = trial.case.options, trial.model.get_call_times()
    for call_count, budgets in [(TARGET_CALLS, 1), (MIN_CALLS, MIN_CALLS_BUDGETS)]:
        missing_count = call_count - len(times)
        if missing_count > 0 and missing_count * times.mean() <= budgets * options.budget:
            trial.model.time_calls(0.0, missing_count)
            times = trial.model.get_call_times()
    return replace(
        timing,
        calls=len(times),
        p99_us=float(np.quantile(times, 0.99)) * 1e6 if len(times) >= MIN_CALLS else None,
        rows_per_s=options.predict_rows / float(times.mean()),
    )


def verify_call_outputs(trial: Trial) -> Parity:
    """Compare the outputs of the timed calls with NumPy's, for the same weights."""
    reason = _describe_output_mismatch(trial)
    return Parity(ParityVerdict.DIFFERS if reason else ParityVerdict.SAME, reason)


def _describe_output_mismatch(trial: Trial) -> str:
    """Return how the outputs of the timed calls differ from NumPy's, or `""` if they match."""
    task, outputs = trial.case.task, trial.model.get_last_outputs()
    batches = trial.workload.get_prediction_batches(trial.split)
    _, row_count, feature_count = batches.shape
    expected_shape = (row_count, task.outputs)
    for output in outputs.values():
        if output.shape != expected_shape:
            return f"a call returned the shape {output.shape}; expected {expected_shape}"
    X = batches[list(outputs)].reshape(-1, feature_count)
    layers = trial.workload.planned_recipe.network(task)
    predicted = link(np.concatenate(list(outputs.values())), task)
    if error := compute_prediction_error(layers, trial.trained.weights, X, predicted, task):
        return f"its predictions differ by {error:.0e} from NumPy's with the same weights"
    return ""
