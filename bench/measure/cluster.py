"""Spread cases over a Dask cluster. Each Dask worker measures whole cases, as a local run does."""

import fcntl
import logging
import os
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event, Lock
from typing import Any

from threadpoolctl import threadpool_limits

from bench.cases.case import Case, PendingWork
from bench.data.problem import Problem
from bench.errors import BackendError, InputError
from bench.files import sanitize_file_stem
from bench.machine import get_machine, get_visible_gpu_id, list_usable_cores
from bench.measure.case import measure_case
from bench.measure.split_cache import SplitCache
from bench.results.store import Outcome
from bench.workers import objects
from bench.workers.pool import WorkerPool

try:
    import distributed
except ImportError:
    raise InputError(
        "--scheduler needs Dask, which is not installed: pip install distributed"
    ) from None

CONNECT_SECONDS = 5
POLL_SECONDS = 0.5


class RunPlugin(distributed.WorkerPlugin):
    """A run's tables and workers on one Dask worker. Dask sends it to each of them once."""

    def __init__(self, problems: Mapping[str, Problem], cores: list[list[int]]) -> None:
        self.problems, self.cores, self.objects = problems, cores, dict(objects.registry)

    def setup(self, worker: Any) -> None:
        self.splits, self.case_lock = SplitCache(self.problems), Lock()
        self.pinned_cores = self.cores[worker.name] if self.cores else None
        self.pool = WorkerPool()
        objects.registry.update(self.objects)

    def measure_case(self, case: Case, backends: tuple[str, ...]) -> list[Outcome]:
        if self.pinned_cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, self.pinned_cores)
        # Dask workers can share a host, so a case locks its cores and then its GPU.
        with self.case_lock, ExitStack() as locks:
            for core in list_usable_cores():
                locks.enter_context(_lock_resource(f"core-{core}"))
            if self._uses_gpu(case, backends):
                locks.enter_context(
                    _lock_resource(f"gpu-{sanitize_file_stem(get_visible_gpu_id() or '')}")
                )
            return list(measure_case(case, backends, self.splits.get_split(case), self.pool))

    def _uses_gpu(self, case: Case, backends: tuple[str, ...]) -> bool:
        for label in backends if get_machine().gpu and case.options.device != "cpu" else ():
            with suppress(BackendError):  # the case will report it
                if self.pool.get_worker(label, case.options).info.device == "cuda":
                    return True
        return False

    def teardown(self, worker: Any) -> None:
        self.pool.kill_workers()


class CleanupPlugin(distributed.SchedulerPlugin):
    """Unregisters a run's plugins when its client disconnects, even if that was killed."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self.client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self.client and self.name in scheduler.plugins:
            scheduler.remove_plugin(self.name)
            scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


@dataclass(frozen=True)
class Cluster:
    client: Any
    address: str
    cores: list[list[int]]
    """For a local cluster, the cores that each Dask worker is pinned to."""
    case_finished: Event = field(default_factory=Event)

    def measure_cases(
        self,
        work: PendingWork,
        problems: Mapping[str, Problem],
        notify: Callable[[str], None],
        on_finished: Callable[[Case], None],
    ) -> Generator[Outcome, None, None]:
        name = f"samefit-{uuid.uuid4().hex}"
        used_problems = {case.problem: problems[case.problem] for case, _ in work}
        waiting = deque(work)
        running: dict[Any, tuple[Case, str]] = {}
        with self._translate_errors():
            if not self.client.nthreads():
                notify(f"Waiting for a worker to join {self.address}.")
            self.client.register_plugin(CleanupPlugin(name, self.client.id), name=name)
            self.client.register_plugin(RunPlugin(used_problems, self.cores), name=name)
        while waiting or running:
            with self._translate_errors():
                self._submit_cases(name, waiting, running)
            self.case_finished.wait(
                POLL_SECONDS
            )  # not for long, so that a worker that joins is noticed
            self.case_finished.clear()
            for future in [future for future in running if future.done()]:
                case, _ = running.pop(future)
                yield from self._get_outcomes(future)
                on_finished(case)
                future.release()  # or Dask would measure it again if its worker were lost

    def _submit_cases(
        self, plugin: str, waiting: deque[Any], running: dict[Any, tuple[Case, str]]
    ) -> None:
        """Submit one case to each idle worker. Dask would give a worker one for each thread."""
        for worker in self.client.nthreads().keys() - {worker for _, worker in running.values()}:
            if waiting:
                case, backends = waiting.popleft()
                future = self.client.submit(
                    _measure_on_dask_worker,
                    _CaseTask(plugin, case, backends),
                    key=f"{plugin}-{case.id}",
                    workers=[worker],
                    allow_other_workers=True,  # in case that worker is lost
                )
                future.add_done_callback(lambda _: self.case_finished.set())
                running[future] = case, worker

    def _get_outcomes(self, future: Any) -> list[Outcome]:
        with self._translate_errors():
            error = future.exception() if future.status == "error" else None
            if error is None or isinstance(error, distributed.KilledWorker):
                return future.result()
        raise error.with_traceback(future.traceback())  # the case's own, as in a local run

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            raise InputError(
                f"The cluster at {self.address} failed or was lost ({type(error).__name__}: "
                f"{str(error)[:200]}). The finished results are saved: continue with --resume."
            ) from error


@contextmanager
def connect_to_cluster(address: str, cases: list[Case]) -> Iterator[Cluster]:
    with ExitStack() as stack:
        logger = logging.getLogger("distributed")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
        cores = _partition_cores(cases) if address == "local" else []
        target = address
        if cores:  # this process's BLAS threads would run on cores where fits are being timed
            stack.enter_context(threadpool_limits(1))
            target = stack.enter_context(_start_local_cluster(len(cores)))
        try:  # TLS settings come from Dask's own configuration
            client = distributed.Client(target, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:  # Dask raises anything from OSError to TypeError for these
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
        yield Cluster(stack.enter_context(client), address, cores)


class _CaseTask:
    """Neither a tuple nor a dataclass, which Dask would traverse in search of nested tasks."""

    def __init__(self, plugin: str, case: Case, backends: tuple[str, ...]) -> None:
        self.plugin, self.case, self.backends = plugin, case, backends


def _measure_on_dask_worker(task: _CaseTask) -> list[Outcome]:
    return distributed.get_worker().plugins[task.plugin].measure_case(task.case, task.backends)


def _start_local_cluster(workers: int) -> Any:
    # Dask's processes would import a user's script again. Backends run in subprocesses anyway.
    return distributed.LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address=None,
        worker_dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )


def _partition_cores(cases: list[Case]) -> list[list[int]]:
    cores = list_usable_cores()
    size = min(len(cores), max(case.options.threads or len(cores) for case in cases))
    return [cores[index * size : (index + 1) * size] for index in range(len(cores) // size)][
        : len(cases)
    ]


@contextmanager
def _lock_resource(name: str) -> Iterator[None]:
    directory = Path(tempfile.gettempdir(), f"samefit-locks-{os.getuid()}")
    directory.mkdir(exist_ok=True)
    with (directory / name).open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield
