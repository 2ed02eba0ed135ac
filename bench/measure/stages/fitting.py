"""Start a backend's worker, and run its first fit or first prediction call."""

from dataclasses import replace

import numpy as np

from bench.data.encoding import EncodingOptions
from bench.data.split import Split
from bench.errors import BackendError, Status
from bench.measure.stages.prediction import run_first_prediction_call
from bench.measure.trial import Trial
from bench.measure.workload import Workload
from bench.results.stage_results import FitTiming, TrainingSummary
from bench.workers.messages import FitResult, Job
from bench.workers.remote import RemoteModel
from bench.workers.worker import Worker


def start_worker(workload: Workload, label: str) -> Worker:
    return workload.pool.get_worker(label, workload.case.options)


def run_first_fit_or_call(workload: Workload, label: str, worker: Worker) -> Trial:
    """Return the backend's trial. Its predictions have not been checked yet."""
    model = RemoteModel(worker, workload.case.options)
    if not workload.case.measures_prediction:
        return _run_first_fit(workload, label, model)
    own_fit = None if worker.info.maths == "recipe" else _run_first_fit(workload, label, model)
    return run_first_prediction_call(workload, label, model, own_fit)


def load_untimed_model(trial: Trial, name: str, seed: int) -> RemoteModel:
    """Load another model called `name` into the trial's worker, initialised from `seed`."""
    model = trial.model.with_name(name)
    split, job = _make_training_job(trial.workload, model.worker, seed)
    _load_and_tune_model(model, replace(job, y_mirror=None), split)
    return model


def check_prediction_shape_and_range(trial: Trial, trained: FitResult) -> None:
    """Raise `BackendError` if the predictions have the wrong shape, dtype or range."""
    split, classes = trial.split, trial.case.task.classes
    for predicted, y in [
        (trained.train_predictions, split.y_train),
        (trained.test_predictions, split.y_test),
    ]:
        expected_shape = (len(y), classes) if classes else (len(y),)
        if predicted.shape != expected_shape or predicted.dtype.kind not in "fiub":
            raise BackendError(
                Status.FAILED,
                f"predict returned {predicted.dtype} of shape {predicted.shape}; "
                f"expected numbers of shape {expected_shape}",
            )
        with np.errstate(all="ignore"):
            loss = np.sum(predicted if classes else (predicted - y) ** 2)
        if not np.isfinite(loss):
            advice = _get_divergence_advice(trial)
            raise BackendError(Status.DIVERGED, f"the loss is NaN or infinite; {advice}")
        if classes and len(y) and not 0 <= predicted.min() <= predicted.max() <= 1:
            raise BackendError(
                Status.FAILED, "predict returned values outside [0, 1]; expected probabilities"
            )


def _run_first_fit(workload: Workload, label: str, model: RemoteModel) -> Trial:
    worker = model.worker
    split, job = _make_training_job(workload, worker, workload.case.options.seed)
    training = TrainingSummary(settings=_load_and_tune_model(model, job, split))
    sample = model.fit()
    trained = model.collect_fit_result()
    if worker.info.maths == "recipe":
        row_count, feature_count = split.X_train.shape
        training = replace(
            training,
            parameters=job.recipe.parameters(feature_count, job.task),
            steps=job.recipe.steps(row_count),
            epochs=job.recipe.epochs,
            best_epoch=workload.get_early_stop(job.recipe.seed).best_epoch,
        )
    timing = FitTiming(
        startup_s=worker.startup_s,
        first_s=sample.seconds,
        cores_used=sample.cpu_seconds / sample.seconds,
    )
    return Trial(workload, label, model, split, trained, training, timing)


def _make_training_job(workload: Workload, worker: Worker, seed: int) -> tuple[Split, Job]:
    """Return the split and the training job that the backend in `worker` gets for `seed`."""
    if worker.info.maths == "recipe":
        return workload.split, replace(
            workload.verifier.timed_job, recipe=workload.get_recipe(seed)
        )
    split, job = workload.get_non_recipe_job(
        EncodingOptions(native=worker.backend.entry.native_inputs)
    )
    if worker.info.uses_recipe:
        return split, replace(job, recipe=workload.get_untuned_recipe(seed))
    return split, replace(job, recipe=replace(job.recipe, seed=seed))


def _load_and_tune_model(model: RemoteModel, job: Job, split: Split) -> dict[str, float]:
    """Load `job`, and return the hyperparameters that the backend tunes, if it tunes any."""
    model.load(job)
    if not model.worker.info.can_tune:
        return {}
    folds = [] if len(split.X_validation) else split.folds()
    return model.tune(folds, (split.X_validation, split.y_validation))


def _get_divergence_advice(trial: Trial) -> str:
    options = trial.case.options
    did_train = trial.follows_recipe and not trial.case.measures_prediction
    if did_train and trial.workload.verifier.reference_selector.is_stable:
        return "the float64 reference converges, so look for an overflow or a 0/0 in the backend"
    advice = f"set --lr below {options.lr:g}"
    return f"{advice}, or use --scale standard" if options.scale == "none" else advice
