"""`run`: resolve a request into a plan, measure its cases, and store the results."""

import shutil
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from time import monotonic

from bench import git
from bench.cases.case import Case, PendingWork
from bench.cases.request import Request
from bench.cases.run_plan import RunPlan
from bench.commands.preflight import list_pending_work, plan_run, validate_cases
from bench.commands.script import ScriptRun, make_script_record, plan_script_run
from bench.errors import Status
from bench.files import sanitize_file_stem, translate_write_errors
from bench.machine import get_machine, get_package_versions
from bench.measure.case import measure_case
from bench.measure.model_selection import tune_default_networks
from bench.measure.profiling import make_table_profile
from bench.measure.split_cache import SplitCache
from bench.report.progress import Reporter
from bench.report.run import Run
from bench.report.spreadsheet import format_predictions_csv
from bench.results.record import Record
from bench.results.store import CasePlots, Manifest, Outcome, RunDirectory
from bench.workers.pool import WorkerPool

CHECKPOINT_SECONDS = 1.0


def run(request: Request, reporter: Reporter, show: Callable[[Run], None] = lambda _: None) -> Run:
    """Measure what `request` asks for. `show` gets the results at the end, or after Ctrl-C."""
    options = request.run_options
    if options.out and not options.resume:
        RunDirectory(Path(options.out)).check_is_empty()
    if options.script:
        plan, script = plan_script_run(request, reporter.print_notice)
    else:
        plan, script = plan_run(request), None
    results = _execute_plan(plan, script, reporter, show)
    show(results)
    if not options.no_report:
        results.write_report()
    return results


def _execute_plan(
    plan: RunPlan, script: ScriptRun | None, reporter: Reporter, on_interrupt: Callable[[Run], None]
) -> Run:
    splits = SplitCache(plan.tables.problems)
    validate_cases(plan.cases, splits)
    for notice in plan.notices:
        reporter.print_notice(notice)
    with ExitStack() as stack:
        cluster = None
        if plan.options.scheduler:
            from bench.measure.cluster import connect_to_cluster

            cluster = stack.enter_context(connect_to_cluster(plan.options.scheduler, plan.cases))
        plan = replace(plan, cases=tune_default_networks(plan.cases, splits, reporter.print_notice))
        directory = stack.enter_context(_open_run_directory(plan, script))
        if script:
            shutil.move(script.log_directory, directory.path / "logs")
            for case in plan.cases:
                directory.append_record(
                    make_script_record(script.measurement, case, splits.get_split(case))
                )
        work = [
            (case, labels) for case, labels in list_pending_work(plan.cases, directory) if labels
        ]
        if cluster:
            outcomes = cluster.measure_cases(
                work, splits.problems, reporter.print_notice, reporter.mark_case_finished
            )
        else:
            outcomes = _measure_cases_locally(work, splits, directory, reporter)
        try:
            with reporter.track_progress(work), closing(outcomes):
                for outcome in outcomes:
                    _write_result_to_run_directory(outcome, directory)
        except KeyboardInterrupt:
            on_interrupt(Run(directory.path).write_tables())
            raise KeyboardInterrupt(f"the finished results are in {directory.path}") from None
        directory.write_unfinished_records([])
        return Run(directory.path).write_tables()


@contextmanager
def _open_run_directory(plan: RunPlan, script: ScriptRun | None) -> Iterator[RunDirectory]:
    if plan.options.resume:
        with (directory := RunDirectory(Path(plan.options.resume))).acquire_lock():
            directory.replace_records(
                [r for r in directory.read_records() if r.status is Status.OK]
            )
            yield directory
    else:
        manifest = _make_manifest(plan, script)
        with (
            directory := RunDirectory.create_for_run(
                plan.options.out, sanitize_file_stem(plan.name)
            )
        ).acquire_lock():
            directory.write_manifest(manifest)
            yield directory


def _measure_cases_locally(
    work: PendingWork, splits: SplitCache, directory: RunDirectory, reporter: Reporter
) -> Generator[Outcome, None, None]:
    log_directory = directory.path / "logs"
    with translate_write_errors(log_directory):
        log_directory.mkdir(exist_ok=True)
    latest: list[Record] = []
    saved_at = monotonic()

    def on_progress(case: Case, activity: str, fraction: float, unfinished: list[Record]) -> None:
        nonlocal latest, saved_at
        latest = unfinished or latest
        if latest and monotonic() - saved_at > CHECKPOINT_SECONDS:  # in case of `kill -9`
            directory.write_unfinished_records(latest)
            saved_at = monotonic()
        reporter.update_progress(case, activity, fraction, unfinished)

    with WorkerPool(log_directory) as pool:
        try:
            for case, backends in work:
                callback = partial(on_progress, case)
                yield from measure_case(case, backends, splits.get_split(case), pool, callback)
                reporter.mark_case_finished(case)
        finally:
            if latest:
                directory.write_unfinished_records(latest)


def _write_result_to_run_directory(outcome: Outcome, directory: RunDirectory) -> None:
    if isinstance(outcome, Record):
        directory.append_record(outcome)
    elif isinstance(outcome, CasePlots):
        directory.add_plot_data(outcome)
    else:
        leading_columns = {"row": outcome.rows + 1, "truth": outcome.truth}
        content = format_predictions_csv(outcome.predicted, outcome.labels, leading_columns)
        directory.write_file(f"predictions/{sanitize_file_stem(outcome.name)}.csv", content)


def _make_manifest(plan: RunPlan, script: ScriptRun | None) -> Manifest:
    tables = plan.tables
    profiled = {case.problem: case.options for case in plan.cases if case.has_figures}
    return Manifest(
        name=plan.name,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        command=plan.command,
        machine=get_machine(),
        versions=get_package_versions(),
        profiles={
            key: make_table_profile(
                tables.source_tables[key], tables.problems[key], options
            ).to_json()
            for key, options in profiled.items()
        },
        cases=plan.cases,
        commit=git.describe_head_commit(),
        script=script.measurement if script else None,
    )
