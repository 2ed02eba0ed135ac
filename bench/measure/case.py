"""Measure one case with all of its backends. A local run and a cluster both call `measure_case`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bench.cases.case import Case
from bench.data.split import Split
from bench.errors import BackendError
from bench.machine import count_physical_cores
from bench.measure.artifacts import collect_plot_data, iter_backend_predictions, make_learning_curve
from bench.measure.extrapolation import ExtrapolatedFit
from bench.measure.group_timing import time_backends
from bench.measure.records import (
    add_first_fit_to_record,
    add_worker_info_to_record,
    make_empty_record,
)
from bench.measure.stages.fitting import (
    check_prediction_shape_and_range,
    run_first_fit_or_call,
    start_worker,
)
from bench.measure.stages.parity import collect_backend_warnings, verify_parity
from bench.measure.stages.scoring import (
    SeedScores,
    aggregate_seed_scores,
    compute_validation_score,
    score_extra_seed,
    score_first_fit,
)
from bench.measure.trial_group import ProgressCallback, TrialGroup
from bench.measure.workload import Workload
from bench.results.record import Record
from bench.results.stage_results import Parity, ParityVerdict, Scores
from bench.results.store import CasePlots, Outcome
from bench.workers.pool import WorkerPool
from bench.workers.worker import Worker, WorkerSetup


def measure_case(
    case: Case,
    backends: tuple[str, ...],
    split: Split,
    pool: WorkerPool,
    on_progress: ProgressCallback = lambda *_: None,
) -> Iterator[Outcome]:
    """Yield each backend's record as soon as it is final, and the case's plots and predictions."""
    workload = Workload(case, split, pool)
    concurrency = min(WorkerSetup.from_options(case.options).threads, count_physical_cores())
    records = (make_empty_record(case, split, label) for label in backends)
    group = TrialGroup(records, concurrency, on_progress)

    if case.options.validation:
        group.report_progress("finding the best epoch", 0)
        with suppress(MemoryError):  # each backend that needs the result will report the error
            workload.get_early_stop(case.options.seed)

    first_scores: dict[str, SeedScores] = {}
    for labels in (backends[:1], backends[1:]):  # one goes ahead, so that a row appears early
        group.report_progress("starting the backends", 0)
        workers = dict(group.run_concurrently(partial(start_worker, workload), labels))
        yield from group.pop_failed_records()
        for label in sorted(workers, key=labels.index):
            run_first_fit = partial(_run_and_score_first_fit, workload, group, workers[label])
            first_scores.update(group.run_serially(run_first_fit, [label]))
            yield from group.pop_failed_records()

    extrapolated = time_backends(case, group)
    _score_extra_seeds(case, group, first_scores)
    yield from group.pop_failed_records()

    group.report_progress("verifying parity", 0.8)
    yield from _collect_plots_and_predictions(workload, group)
    verified = _verify_backends(group, extrapolated)
    yield from (
        _add_validation_scores(group, list(verified)) if case.is_selection_candidate else verified
    )
    yield from group.pop_failed_records()
    pool.release_case_memory(backends, case.options.timeout)


def _run_and_score_first_fit(
    workload: Workload, group: TrialGroup, worker: Worker, label: str
) -> SeedScores:
    activity = f"running {label}'s first {workload.case.timed_operation}"
    group.report_progress(activity, 0.25 + 0.3 * len(group.trials) / len(group.records))
    group.records[label] = add_worker_info_to_record(group.records[label], worker)
    trial = run_first_fit_or_call(workload, label, worker)
    group.records[label] = add_first_fit_to_record(group.records[label], trial)
    check_prediction_shape_and_range(trial, trial.trained)
    scores = score_first_fit(trial)
    group.store_result(label, aggregate_seed_scores(trial, [scores]))
    group.trials[label] = trial
    return scores


def _score_extra_seeds(case: Case, group: TrialGroup, first: Mapping[str, SeedScores]) -> None:
    by_label = {label: [scores] for label, scores in first.items()}

    def fit_and_score_seed(seed: int, label: str) -> SeedScores:
        return score_extra_seed(group.trials[label], seed)

    for index in range(1, case.options.seeds):
        group.report_progress(f"seed {index + 1} of {case.options.seeds}", 0.8)
        for label, scores in group.run_serially(
            partial(fit_and_score_seed, case.options.seed + index)
        ):
            by_label[label].append(scores)
            group.store_result(label, aggregate_seed_scores(group.trials[label], by_label[label]))


def _collect_plots_and_predictions(workload: Workload, group: TrialGroup) -> Iterator[Outcome]:
    """Yield the plot data and predictions, and store what the learning curve shows."""
    trials = list(group.trials.values())
    recipe_trials = [trial for trial in trials if trial.follows_recipe]
    curve = make_learning_curve(workload) if recipe_trials else None
    if curve:
        for trial in recipe_trials:
            training = replace(
                trial.training, reach_epoch=curve.reach_epoch, overfits_from=curve.overfit_epoch
            )
            group.store_result(trial.label, training)
    if workload.case.has_figures and (arrays := collect_plot_data(workload, trials, curve)):
        yield CasePlots(workload.case.id, arrays)
    if workload.case.options.predictions:
        yield from iter_backend_predictions(workload, trials)


def _verify_backends(
    group: TrialGroup, extrapolated: Mapping[str, ExtrapolatedFit]
) -> Iterator[Record]:
    """Yield each backend's record as soon as its parity is known."""

    def verify_backend(label: str) -> tuple[Parity, list[str]]:
        trial = group.trials[label]
        warnings = collect_backend_warnings(trial, group.records[label].timing)
        return verify_parity(trial, extrapolated.get(label)), warnings

    for label, (parity, warnings) in group.run_concurrently(verify_backend):
        group.store_result(label, parity)
        group.add_warnings(label, warnings)
        if group.trials[label].case.measures_prediction and parity.verdict is ParityVerdict.DIFFERS:
            group.store_result(label, Scores())  # those were the reference's scores
        yield group.records[label]


def _add_validation_scores(group: TrialGroup, records: list[Record]) -> Iterator[Record]:
    """Backends with parity `same` train the same model, so only the fastest is validated."""
    same = [record for record in records if record.parity is ParityVerdict.SAME]
    own = [record.backend for record in records if record.parity is ParityVerdict.OWN]
    fastest = [min(same, key=lambda record: min(record.timing.rounds)).backend] if same else []
    scores: dict[str, float | None] = {}
    for label in [*fastest, *own]:
        try:
            scores[label] = compute_validation_score(group.trials[label])
        except BackendError as error:
            warning = f"{label} has no validation score, so it cannot be selected: {error.reason}"
            group.add_warnings(label, [warning])
    scores |= {record.backend: scores.get(fastest[0]) for record in same}
    for record in records:
        label = record.backend
        group.store_result(label, replace(record.evaluation, validation=scores.get(label)))
        yield group.records[label]
