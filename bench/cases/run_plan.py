"""Resolve a request, once, into everything that a run needs. Nothing below sees the request."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from bench.cases.case import Case
from bench.cases.plan import plan_cases
from bench.cases.request import Request
from bench.cases.suite import CaseSpec, expand_suite
from bench.cases.table_cache import TableCache
from bench.errors import InputError
from bench.formatting import format_count
from bench.machine import get_machine, measure_available_threads
from bench.options.declare import parse_name_list
from bench.options.groups import RunOptions
from bench.workers.backend import parse_backend_label, resolve_interpreter

MAX_ANNOUNCED_TABLES = 12


@dataclass(frozen=True)
class RunPlan:
    name: str
    command: str
    """The shell command that repeats the run."""
    options: RunOptions
    cases: list[Case]
    tables: TableCache
    notices: tuple[str, ...] = ()
    """What the user should know before the run: the thread limit, and how tables were read."""


def resolve_run_plan(
    request: Request, get_default_threads: Callable[[], int] | None = None
) -> RunPlan:
    """Read the tables, resolve every default, and raise `InputError` for what cannot run.

    Cases without `--threads` get `get_default_threads()`, or else the cores that are idle now.
    The count is stored with the case, so that a resumed run uses it too.
    """
    options = request.run_options
    is_remote = options.scheduler not in (None, "local")
    specs = expand_suite(request.suite, request.case_options, options.only)
    notices = []
    if any(spec.options.threads is None for spec in specs) and not is_remote:
        if get_default_threads:
            threads = get_default_threads()
        elif options.scheduler:
            threads = 1
        else:
            threads, reason = measure_available_threads()
            if reason:
                limit = format_count(threads, "thread")
                notices.append(f"Each backend is limited to {limit}, because {reason}.")
        specs = [_set_default_threads(spec, threads) for spec in specs]
    if "test_size" in request.case_options and any(spec.options.folds for spec in specs):
        notices.append("--test-size is ignored with --folds, where each fold is the test set once.")
    if is_remote and options.against:
        raise InputError("--against needs your repository, so it cannot run on a cluster.")
    if not is_remote:
        requested = parse_name_list(request.case_options.get("backends", ()))
        for device, labels in {(spec.options.device, spec.options.backends) for spec in specs}:
            _check_backends_can_run(device, labels, requested)

    tables = TableCache(request.frames)
    cases = plan_cases(specs, tables, options.against)
    if (request.suite or "").endswith(".toml") or "data" in request.case_options:
        for key in list(dict.fromkeys(case.problem for case in cases))[:MAX_ANNOUNCED_TABLES]:
            notices += tables.problems[key].summary
    name = _choose_run_name(request, cases)
    return RunPlan(name, request.format_command(), options, cases, tables, tuple(notices))


def _choose_run_name(request: Request, cases: list[Case]) -> str:
    if request.suite:
        return Path(request.suite).stem
    if not {"data", "grid"} & request.case_options.keys():
        return "quick"
    return ", ".join(list(dict.fromkeys(case.dataset for case in cases))[:3])


def _set_default_threads(spec: CaseSpec, threads: int) -> CaseSpec:
    return replace(spec, options=replace(spec.options, threads=spec.options.threads or threads))


def _check_backends_can_run(
    device: str, labels: tuple[str, ...], requested: tuple[str, ...]
) -> None:
    """A missing framework is an error only for the backends that the user `requested` by name."""
    backends = [parse_backend_label(label) for label in labels if label != "all"]
    for backend in backends:
        if backend.python:
            resolve_interpreter(backend.python)
        elif backend.label in requested:
            for framework in reversed(backend.entry.frameworks):
                if not framework.installed_version:
                    raise InputError(f"{backend.name} cannot run, since {framework.install_advice}")
    if device == "cuda":
        if not get_machine().gpu:
            raise InputError("--device cuda, but no CUDA GPU is visible here. Use --device auto.")
        if backends and not any(each.entry.cuda or not each.entry.framework for each in backends):
            raise InputError("--device cuda, but all of these backends run only on the CPU.")
