"""A run's worker pool: workers start lazily, are reused while healthy, and are always killed."""

import uuid
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import Lock
from typing import Any, Self

import numpy as np

from backends import Array
from bench import git
from bench.errors import BackendError, InputError, Status
from bench.files import sanitize_file_stem
from bench.options.groups import Options
from bench.workers.backend import parse_backend_label
from bench.workers.messages import Job, WorkerInfo
from bench.workers.reaper import Reaper
from bench.workers.worker import HiddenImportError, Worker, WorkerSetup

# A worker whose resident memory has grown by this much since start-up is replaced.
MAX_LEAK_MB = 200
# Arrays above this size are passed as files that all workers memory-map.
MIN_MAPPED_BYTES = 2**20


class WorkerPool:
    def __init__(self, log_directory: Path | None = None) -> None:
        self.reaper = Reaper()
        self.scratch_directory = self.reaper.scratch_directory
        self.log_directory = log_directory or self.scratch_directory
        self.workers: dict[str, Worker] = {}
        self._lock = Lock()  # backends may start concurrently
        self.skip_reasons: dict[str, str] = {}
        self._visible_modules: dict[tuple[str, str | None], list[str]] = defaultdict(list)
        self._array_files: dict[int, tuple[Array, str]] = {}

    def get_worker(self, label: str, options: Options) -> Worker:
        """Return a running worker for `label`. Raise `BackendError` if it fails to start."""
        setup = WorkerSetup.from_options(options)
        if (existing := self.workers.get(label)) and existing.backend != parse_backend_label(
            label, options.aliases
        ):
            existing.close()  # the label now names another backend
        self._close_stale_workers(required_setup=setup)
        if label in self.skip_reasons:
            raise BackendError(Status.SKIPPED, self.skip_reasons[label])
        if label not in self.workers:
            worker = self.launch_worker(label, options)
            if worker.info.filled_cache:  # a one-off cost, which is not part of a cold start
                worker.close()
                self._close_stale_workers(required_setup=setup)
                self.launch_worker(label, options)
        return self.workers[label]

    def move_arrays_to_files(self, job: Job) -> Job:
        """Return `job` with its large arrays replaced by files that last until the case ends."""
        paths = {
            name: self._save_array(value)
            for name, value in vars(job).items()
            if isinstance(value, np.ndarray) and value.nbytes >= MIN_MAPPED_BYTES
        }
        return replace(job, **paths)

    def make_scratch_path(self) -> str:
        """Return a unique `.npy` path, whose file `release_case_memory` deletes."""
        return str(self.scratch_directory / f"{uuid.uuid4().hex}.npy")

    def release_case_memory(self, backends: tuple[str, ...], timeout: float) -> None:
        """Free a case's models and files, and close the workers that leaked memory."""
        for worker in filter(None, map(self.workers.get, backends)):
            with suppress(BackendError):
                resident_mb = worker.is_alive and worker.send_request(
                    "release_models", timeout=timeout
                )
                if resident_mb and resident_mb > (worker.info.memory_mb or 0) + MAX_LEAK_MB:
                    worker.close()
        self._close_stale_workers(required_setup=None)
        self._array_files.clear()
        for path in self.scratch_directory.glob("*.npy"):
            path.unlink()

    def close(self) -> None:
        try:
            for worker in list(self.workers.values()):
                worker.close()
            self._close_stale_workers(required_setup=None)
        finally:
            self.kill_workers()

    def kill_workers(self) -> None:
        """Have the reaper kill every worker. Unlike `close`, this is safe from another thread."""
        self.reaper.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _save_array(self, array: Array) -> Any:
        """Write `array` to a file, once however many jobs use it, and return the path."""
        if id(array) in self._array_files:
            return self._array_files[id(array)][1]
        path = self.make_scratch_path()
        try:
            np.save(path, array)
        except OSError as error:
            advice = "Free some space, or point TMPDIR elsewhere."
            raise InputError(
                f"Cannot write to {self.scratch_directory}: {error}. {advice}"
            ) from None
        self._array_files[id(array)] = array, path
        return path

    def launch_worker(self, label: str, options: Options, import_only: bool = False) -> Worker:
        """Start and return a new worker. Raise `BackendError` if it fails to import or start."""
        backend, setup = (
            parse_backend_label(label, options.aliases),
            WorkerSetup.from_options(options),
        )
        checkout = self._export_commit(backend.commit) if backend.commit else None
        visible = self._visible_modules[backend.entry.target, backend.python]
        while True:
            worker = Worker(backend, setup, self.log_directory / f"{sanitize_file_stem(label)}.log")
            self.workers[label] = worker
            self.reaper.add_process_group(worker.process.pid)
            try:
                worker.import_backend(checkout, visible, options.timeout)
                if not import_only:
                    worker.start_backend(backend.get_params(options.params), options.timeout)
                return worker
            except HiddenImportError as error:
                visible.append(error.module)
                self._close_stale_workers(required_setup=setup)
            except BackendError as error:
                if error.status is Status.SKIPPED:
                    self.skip_reasons[label] = error.reason
                raise

    def _export_commit(self, commit: str) -> tuple[Path, Path]:
        """Export `commit` once, and return the repository root and the exported directory."""
        if (repository := git.find_repository_root()) is None:
            raise BackendError(
                Status.FAILED, f"to import commit {commit}, run from inside its git repository"
            )
        with self._lock:
            if not (checkout := self.scratch_directory.resolve() / commit).exists():
                git.export_commit(commit, checkout)
        return repository, checkout

    def _close_stale_workers(self, required_setup: WorkerSetup | None) -> None:
        """Remove the workers that have ended, or whose setup differs from `required_setup`."""
        with self._lock:
            for label, worker in list(self.workers.items()):
                if worker.has_ended or required_setup not in (None, worker.setup):
                    worker.close()
                    self.reaper.remove_process_group(worker.process.pid)
                    del self.workers[label]


def fetch_backend_worker_info(label: str, options: Options) -> WorkerInfo | None:
    """Start a temporary worker and return its `WorkerInfo`, or `None` if it fails to start."""
    with WorkerPool() as pool, suppress(BackendError):
        return pool.get_worker(label, options).info
    return None
