"""`run --script`: trace and time the user's script, and plan a case that trains the same model."""

import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

from bench.cases.case import Case
from bench.cases.request import Request
from bench.cases.run_plan import RunPlan, resolve_run_plan
from bench.cases.table_cache import TableCache
from bench.data.split import Split
from bench.errors import InputError
from bench.measure.records import make_empty_record
from bench.options.data import ProblemOptions, ReadOptions
from bench.options.declare import format_flag, parse_option_group
from bench.options.groups import GateOptions, Options
from bench.results.record import Record
from bench.results.script import ScriptMeasurement
from bench.results.stage_results import FitTiming, Parity, ParityVerdict
from bench.scripts.as_options import data_options, recipe_options
from bench.scripts.compare.difference import Pair
from bench.scripts.compare.topics import differences
from bench.scripts.execute import RunSettings, Script, trace_script
from bench.scripts.nearest import as_training, nearest_recipe, task_of
from bench.scripts.process import SharedInput
from bench.scripts.profile import read_profile
from bench.scripts.recover.recovery import Recovery, recover
from bench.scripts.timing import ScriptTimer, get_training_seconds
from bench.scripts.versions import ROUNDS, open_old_version, time_versions
from bench.scripts.watch.trace import Trace
from bench.workers.worker import WorkerSetup

TABLE_OPTIONS = {
    *("data", "grid", "folds", "measure", "test_size"),
    *vars(ReadOptions()),
    *vars(ProblemOptions()),
}


@dataclass(frozen=True)
class ScriptRun:
    measurement: ScriptMeasurement
    log_directory: Path
    """A temporary directory with the script's output. It is kept if the script fails."""


def plan_script_run(request: Request, notify: Callable[[str], None]) -> tuple[RunPlan, ScriptRun]:
    """Run the script. The plan has no case if the script's recipe could not be recovered."""
    log_directory = Path(tempfile.mkdtemp(prefix="samefit-logs-"))
    measurement, recovery = _measure_script(request, log_directory, notify)
    run_options, command = replace(request.run_options, against=None), request.format_command()
    training = None if recovery.obstacles else recovery.training
    task = training and task_of(training)
    if not training or not task:
        if training:
            reason = (
                f"{measurement.name} predicts several values for each row, which no recipe does."
            )
            measurement = replace(measurement, unsupported=[reason])
        plan = RunPlan("script", command, run_options, [], TableCache({}))
        return plan, ScriptRun(measurement, log_directory)

    recipe = nearest_recipe(training)
    nearest = Recovery(Trace(), [], as_training(recipe, task, training))
    substitutions = [[each.about, *each.sides] for each in differences(Pair(recovery, nearest))]
    # The gate compares the script's two versions, and not the backends.
    overrides = {k: v for k, v in request.case_options.items() if k not in vars(GateOptions())}
    options = data_options(training, recipe, task) | recipe_options(recipe) | overrides
    plan = resolve_run_plan(replace(Request.from_options(None, options), run_options=run_options))
    cases = [
        replace(c, name=measurement.name, dataset=measurement.name, script=measurement.name)
        for c in plan.cases
    ]
    plan = replace(plan, name=Path(measurement.name).stem, command=command, cases=cases, notices=())
    return plan, ScriptRun(replace(measurement, substitutions=substitutions), log_directory)


def make_script_record(measurement: ScriptMeasurement, case: Case, split: Split) -> Record:
    """Return the script's own row in the results of `case`."""
    record = make_empty_record(case, split, measurement.name)
    return replace(
        record,
        warnings=[],
        environment=replace(record.environment, threads=case.options.threads),
        timing=FitTiming(
            startup_s=measurement.startup_s,
            first_s=measurement.times[0],
            rounds=measurement.times,
            rounds_id="script",
        ),
        verification=Parity(ParityVerdict.OWN),
    )


def _measure_script(
    request: Request, log_directory: Path, notify: Callable[[str], None]
) -> tuple[ScriptMeasurement, Recovery]:
    assert request.run_options.script
    script = Script.of(request.run_options.script)
    _check_script_options(request)
    keys = ("timeout", "threads", "repeats", "fail_above")
    options = parse_option_group(Options, {key: request.case_options.get(key) for key in keys})
    against, repeats = request.run_options.against, options.repeats
    extra_runs = 2 * (repeats or ROUNDS) if against else (repeats or 1) - 1
    # The script gets the backends' thread limit, and otherwise runs as the user would run it.
    threads = WorkerSetup.from_options(options).get_thread_limit_variables()
    settings = RunSettings(options.timeout, threads, SharedInput() if extra_runs else None)
    timer = ScriptTimer(settings, log_directory, notify)

    with open_old_version(script, against) if against else nullcontext() as old_version:
        count = f"{1 + extra_runs} times. Each run writes its files" if extra_runs else "once"
        notify(f"Running {script.name} {count}.")
        result = trace_script(script, "profile", log_directory / "script.log", settings)
        trace, old_times = result.trace, list[float]()
        if old_version:
            old_times, times = time_versions(old_version, script, extra_runs // 2, timer)
        else:
            times = [timer.time_script(script, f"run {2 + index}") for index in range(extra_runs)]
            if not (times and trace.clock.includes_tracing):
                times.insert(0, get_training_seconds(script, result))

    recovery, profile = recover(trace), read_profile(result)
    measurement = ScriptMeasurement(
        name=Path(script.file).name,
        framework=trace.framework,
        startup_s=max(0.0, trace.clock.began_at - result.started_at),
        times=times,
        old_times=old_times,
        against=against or "",
        limit=options.slowdown_limit if options.fail_above else None,
        includes_tracing=trace.clock.includes_tracing and not extra_runs,
        warnings=result.warnings,
        unsupported=[each.sentence(script.file) for each in recovery.obstacles],
        phases=profile.phases,
        lines=[cost.located() for cost in profile.lines],
        causes=[cost.located() for cost in profile.causes],
    )
    return measurement, recovery


def _check_script_options(request: Request) -> None:
    given, run_options = request.case_options, request.run_options
    extra = [key for key in given if key in TABLE_OPTIONS]
    extra += [key for key in ("only", "resume", "scheduler") if getattr(run_options, key)]
    if extra or request.suite:
        flags = ", ".join(map(format_flag, extra)) or "the suite"
        raise InputError(f"--script supplies its own data and recipe: remove {flags}.")
    if given.get("fail_above") and not run_options.against:
        raise InputError(
            "With --script, --fail-above needs an old version to compare with. Set --against to "
            "a commit, or to another environment's Python."
        )
