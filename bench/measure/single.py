"""One backend on one case, without a run directory: for `fit`, `check` and pytest-benchmark."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from bench.cases.request import Request
from bench.cases.run_plan import RunPlan, resolve_run_plan
from bench.cases.table_cache import NO_TABLE
from bench.errors import InputError
from bench.machine import get_default_thread_count
from bench.measure.model_selection import tune_default_networks
from bench.measure.records import (
    add_first_fit_to_record,
    add_worker_info_to_record,
    make_empty_record,
)
from bench.measure.split_cache import SplitCache
from bench.measure.stages.fitting import (
    check_prediction_shape_and_range,
    run_first_fit_or_call,
    start_worker,
)
from bench.measure.stages.parity import collect_backend_warnings, verify_parity
from bench.measure.stages.scoring import aggregate_seed_scores, score_first_fit
from bench.measure.trial import Trial
from bench.measure.workload import Workload
from bench.results.record import Record
from bench.workers.pool import WorkerPool


def plan_single_case(backend: str, options: Mapping[str, Any], suite: str | None = None) -> RunPlan:
    """Resolve the arguments, which must describe exactly one case, backend and seed."""
    if suite is None and options.get("data") is None:
        raise InputError(NO_TABLE)
    request = Request.from_options(suite, {**options, "backends": [backend]})
    plan = resolve_run_plan(request, get_default_thread_count)
    case, *others = plan.cases
    if case.options.folds:
        raise InputError("--folds trains several models, but only one is expected here. Use run.")
    if others or len(case.backends) > 1:
        raise InputError("Expected one backend and one case, but the options describe several.")
    if case.options.seeds > 1:
        raise InputError("--seeds trains several models, but only one is expected here. Use run.")
    return plan


@contextmanager
def open_single_backend_trial(pool: WorkerPool, plan: RunPlan) -> Iterator[Trial]:
    """Run the first fit of the single case in `plan`. Raise `BackendError` if it fails."""
    splits = SplitCache(plan.tables.problems)
    [case] = tune_default_networks(plan.cases, splits)
    [label] = case.backends
    workload = Workload(case, splits.get_split(case), pool)
    try:
        trial = run_first_fit_or_call(workload, label, start_worker(workload, label))
        check_prediction_shape_and_range(trial, trial.trained)
        yield trial
    finally:
        pool.release_case_memory(case.backends, case.options.timeout)


def score_and_verify_trial(trial: Trial) -> Record:
    """Return the trial's record, with its scores and parity but without any rounds."""
    record = make_empty_record(trial.case, trial.workload.split, trial.label)
    record = add_first_fit_to_record(add_worker_info_to_record(record, trial.model.worker), trial)
    return replace(
        record,
        warnings=record.warnings + collect_backend_warnings(trial, record.timing),
        evaluation=aggregate_seed_scores(trial, [score_first_fit(trial)]),
        verification=verify_parity(trial),
    )
