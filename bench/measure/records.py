"""Build a backend's record from its case, its worker and its first fit."""

from dataclasses import replace

from bench.cases.case import Case
from bench.data.split import Split
from bench.machine import get_machine
from bench.measure.trial import Trial
from bench.results.record import Record, get_timing_type
from bench.results.stage_results import DataShape, Environment, Memory
from bench.workers.worker import Worker


def make_empty_record(case: Case, split: Split, label: str) -> Record:
    """Return the record of a backend that has not started."""
    machine = get_machine()
    return Record(
        case=case.id,
        backend=label,
        options=vars(case.options),
        warnings=list(split.warnings),
        environment=Environment(host=machine.host, hardware=machine.hardware),
        shape=_get_data_shape(split),
        timing=get_timing_type(case.options.measure)(),
    )


def add_worker_info_to_record(record: Record, worker: Worker) -> Record:
    """Return `record` with the device, versions and start-up cost of `worker`."""
    info = worker.info
    is_gpu_available = record.options["device"] != "cpu" and get_machine().gpu is not None
    environment = replace(
        record.environment,
        device=info.device,
        gpu=info.gpu,
        gpu_unused=is_gpu_available and worker.backend.entry.cuda and info.device == "cpu",
        threads=worker.setup.threads,
        blas=info.blas,
        versions=info.versions,
    )
    return replace(
        record,
        environment=environment,
        timing=replace(record.timing, startup_s=worker.startup_s),
        memory=Memory(framework_mb=info.memory_mb),
    )


def add_first_fit_to_record(record: Record, trial: Trial) -> Record:
    """Return `record` with the results of the trial's first fit or call."""
    shape = _get_data_shape(trial.split)
    if trial.follows_recipe and not trial.case.measures_prediction:
        shape = replace(shape, category_counts=list(trial.split.encoding.category_counts))
    return replace(record, shape=shape, training=trial.training, timing=trial.first_timing)


def _get_data_shape(split: Split) -> DataShape:
    return DataShape(
        n_train=len(split.X_train),
        n_test=len(split.X_test),
        n_validation=len(split.X_validation),
        n_features=split.X_train.shape[1],
    )
