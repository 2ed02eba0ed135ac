"""What `run` checks before its first case, and what `run --dry-run` lists."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

from bench.cases.case import Case, PendingWork
from bench.cases.request import Request
from bench.cases.run_plan import RunPlan, resolve_run_plan
from bench.commands.resume import plan_resumed_run
from bench.errors import BackendError, InputError, Status
from bench.machine import get_default_thread_count
from bench.measure.split_cache import SplitCache
from bench.measure.workload import make_planned_recipe
from bench.options.groups import Options
from bench.report.listing import CaseList
from bench.results.store import RunDirectory
from bench.workers.backend import parse_backend_label
from bench.workers.pool import WorkerPool
from bench.workers.worker import WorkerSetup


def plan_run(request: Request) -> RunPlan:
    """Return the plan of a new run, or of the stored run that `--resume` names."""
    if resume := request.run_options.resume:
        return plan_resumed_run(Path(resume), request)
    return resolve_run_plan(request)


def validate_cases(cases: list[Case], splits: SplitCache) -> None:
    """Raise `InputError` unless every case can be split, encoded and given its recipe."""
    by_split = defaultdict(list)
    for case in cases:
        by_split[splits.make_key(case)].append(case)
    # In reverse, which leaves the first case's split in the cache.
    for case in chain(*reversed(by_split.values())):
        try:
            make_planned_recipe(case, splits.get_split(case))
        except InputError as error:
            raise InputError(f"{case.title}: {error}" if len(cases) > 1 else str(error)) from None


def list_pending_work(cases: list[Case], directory: RunDirectory | None) -> PendingWork:
    """Return each case with those of its backends that have no `ok` record in `directory`."""
    records = directory.read_records() if directory else []
    done = {(record.case, record.backend) for record in records if record.status is Status.OK}
    work = [(c, tuple(name for name in c.backends if (c.id, name) not in done)) for c in cases]
    # A worker serves one device, thread count and dtype, so cases that share those stay together.
    return sorted(work, key=lambda item: WorkerSetup.get_sort_key(item[0].options))


def list_planned_cases(request: Request) -> CaseList:
    """Check the request as `run` does, and that each backend imports, without training."""
    if request.run_options.script:
        raise InputError("--dry-run cannot list the case of --script without running the script.")
    plan = plan_run(request)
    validate_cases(plan.cases, SplitCache(plan.tables.problems))
    directory = RunDirectory(Path(plan.options.resume)) if plan.options.resume else None
    work = list_pending_work(plan.cases, directory)
    if plan.options.scheduler in (None, "local"):
        _check_backends_import({label: case.options for case, labels in work for label in labels})
    return CaseList(work)


def _check_backends_import(backends: dict[str, Options]) -> None:
    """Import each plug-in, and one built-in backend for each framework."""
    distinct = {}
    for label, options in backends.items():
        backend = parse_backend_label(label, options.aliases)
        distinct[backend.entry.framework or backend.name, backend.python, backend.commit] = label

    def import_backend(label: str) -> None:
        with WorkerPool() as pool:
            try:
                pool.launch_worker(label, backends[label], import_only=True)
            except BackendError as error:
                if error.status is not Status.SKIPPED:
                    raise InputError(f"{label} cannot be imported: {error.reason}") from None

    with ThreadPoolExecutor(get_default_thread_count()) as executor:
        list(executor.map(import_backend, distinct.values()))
