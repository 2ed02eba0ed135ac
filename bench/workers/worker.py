"""Parent side: start one worker process, send it requests with a timeout, and kill it."""

import os
import re
import select
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any, Self

import threadpoolctl

import backends
from backends.catalog import frameworks
from backends.frameworks import Framework
from bench.errors import BackendError, Status
from bench.machine import get_default_thread_count
from bench.options.groups import Options
from bench.workers.backend import Backend, resolve_interpreter
from bench.workers.messages import ErrorReply, WorkerInfo, receive_message, send_message
from bench.workers.reaper import kill_process_tree

# A built-in backend's minimum start-up timeout: --timeout is not meant for imports and compilation.
STARTUP_TIMEOUT_SECONDS = 180.0
MAX_LOG_BYTES = 5_000_000
# Python's `file:line: UserWarning: text`, absl's `W0102 ...] text`, and a logger's `WARNING:text`.
_WARNING_PATTERN = re.compile(
    r"(?m)^(?:\S.*?:\d+: (?=\w*Warning: )|\[?W\d{4} .*?\] |(?=\S{0,20}?(?i:\bwarn)))(.+)"
)


@dataclass(frozen=True)
class WorkerSetup:
    """The settings that are fixed for a worker's lifetime."""

    device: str
    threads: int
    dtype: str
    measure: str

    @classmethod
    def from_options(cls, options: Options) -> Self:
        return cls(
            options.device,
            options.threads or get_default_thread_count(),
            options.dtype,
            options.measure,
        )

    @staticmethod
    def get_sort_key(options: Options) -> tuple[str, int, str, str]:
        """Return a key that groups cases by setup. The default thread count depends on the host."""
        return options.device, options.threads or 0, options.dtype, options.measure

    def get_thread_limit_variables(self) -> dict[str, str]:
        names = (name for each in frameworks().values() for name in each.thread_variables)
        return dict.fromkeys(names, str(self.threads))

    def build_environment(self, builtin_framework: Framework | None = None) -> dict[str, str]:
        """Return a worker's environment variables.

        They configure every framework, since a plug-in may use any. `builtin_framework` adds those
        that apply only to a built-in backend.
        """
        variables = {
            "PYTHONFAULTHANDLER": "1",
            "PYTHONUNBUFFERED": "1",
        } | self.get_thread_limit_variables()
        for framework in frameworks().values():
            variables |= framework.environment
            if self.device == "cpu":
                variables |= {"CUDA_VISIBLE_DEVICES": "", **framework.cpu_environment}
        # Dask's nanny sets this for itself, and it slows every large allocation.
        inherited = {k: v for k, v in os.environ.items() if k != "MALLOC_TRIM_THRESHOLD_"}
        return {
            **inherited,
            **variables,
            **(builtin_framework.built_in_environment if builtin_framework else {}),
        }


class HiddenImportError(BackendError):
    """A backend imported a module that `isolation` hid from it."""

    def __init__(self, module: str) -> None:
        super().__init__(Status.FAILED, f"it imports {module}, which was hidden at start-up")
        self.module = module


class Worker:
    """A worker process. It is stopped between requests, so spinning threads use no CPU."""

    info: WorkerInfo
    startup_s: float

    def __init__(self, backend: Backend, setup: WorkerSetup, log_path: Path) -> None:
        self.backend, self.setup, self.log_path = backend, setup, log_path
        python = resolve_interpreter(backend.python) if backend.python else sys.executable
        modules = [f"{m.__name__}={m.__file__}" for m in (threadpoolctl, backends)]
        modules.append(f"bench={Path(__file__).parents[1] / '__init__.py'}")
        self.socket, child_socket = socket.socketpair()
        self.channel: Any = self.socket.makefile("rwb")
        self.launch_time = perf_counter()
        with child_socket, log_path.open("ab") as output:
            self.log_offset = output.tell()
            self.process = subprocess.Popen(
                [
                    python,
                    "-P",
                    Path(__file__).with_name("launch.py"),
                    str(child_socket.fileno()),
                    *modules,
                ],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env=setup.build_environment(backend.entry.framework),
                pass_fds=[child_socket.fileno()],
                start_new_session=True,
            )

    @property
    def is_alive(self) -> bool:
        return self.socket.fileno() >= 0

    @property
    def has_ended(self) -> bool:
        """Whether it was closed, or died while idle. A death in start-up fails that request."""
        return not self.is_alive or (hasattr(self, "info") and self.process.poll() is not None)

    def import_backend(
        self, checkout: tuple[Path, Path] | None, visible: list[str], timeout: float
    ) -> None:
        self._send_startup_request(
            "import_backend", self.backend.entry, checkout, visible, timeout=timeout
        )

    def start_backend(self, params: dict[str, Any], timeout: float) -> None:
        setup = self.setup
        arguments = (setup.device, setup.threads, setup.dtype, setup.measure, params)
        self.info = self._send_startup_request("start_backend", *arguments, timeout=timeout)
        self.startup_s = perf_counter() - self.launch_time
        if self.info.threads > setup.threads:
            self.close()
            excess = f"{self.info.threads} threads, over the limit of {setup.threads}"
            raise BackendError(Status.FAILED, f"its thread pool has {excess}")

    def send_request(
        self, request: str, *arguments: Any, timeout: float, activity: str = "a request"
    ) -> Any:
        """Call the `serve.Server` method named `request`, and return its result.

        `activity` describes the request in a timeout message. Any failure raises `BackendError`,
        and closes this worker unless the status is `skipped`.
        """
        try:
            self._send_signal(signal.SIGCONT)
            reply = self._send_and_receive((request, arguments), timeout, activity)
            self._send_signal(signal.SIGSTOP)
        except BaseException:
            self.close()
            raise
        if not isinstance(reply, ErrorReply):
            return reply
        if reply.status is not Status.SKIPPED or reply.is_framework_missing:
            self.close()
        if reply.hidden_module:
            raise HiddenImportError(reply.hidden_module)
        if reply.is_framework_missing and self.backend.python:  # it was named, so it must have it
            raise BackendError(Status.FAILED, reply.reason)
        raise BackendError(reply.status, reply.reason)

    def read_recent_warnings(self) -> list[str]:
        """Return the last three distinct warnings in this worker's log."""
        messages = (match[1].strip()[:200] for match in _WARNING_PATTERN.finditer(self._read_log()))
        return [text for text in dict.fromkeys(messages) if "InitializeLog" not in text][-3:]

    def close(self) -> None:
        if not self.is_alive:
            return
        kill_process_tree(self.process.pid)
        self.process.wait()
        with suppress(OSError):
            self.channel.close()
        self.socket.close()

    def _send_startup_request(self, request: str, *arguments: Any, timeout: float) -> Any:
        startup_timeout = (
            max(timeout, STARTUP_TIMEOUT_SECONDS) if self.backend.entry.framework else timeout
        )
        try:
            return self.send_request(
                request, *arguments, timeout=startup_timeout, activity="start-up"
            )
        except BackendError:
            self.close()
            raise

    def _send_and_receive(self, message: tuple[str, Any], timeout: float, activity: str) -> Any:
        deadline = perf_counter() + timeout
        self.socket.settimeout(max(timeout, 5))
        poller = select.poll()
        poller.register(self.socket, select.POLLIN)
        try:
            send_message(self.channel, message)
            while not poller.poll(1000 * min(0.25, max(0, deadline - perf_counter()))):
                if self.process.poll() is not None:  # its child process holds the socket open
                    raise EOFError
                if perf_counter() >= deadline:
                    raise TimeoutError
                self._truncate_oversized_log()
            self._truncate_oversized_log()
            return receive_message(self.channel)
        except TimeoutError:
            raise BackendError(
                Status.TIMEOUT, f"{activity} took over {timeout:g} s; raise --timeout"
            ) from None
        except (EOFError, ConnectionError):
            raise BackendError(Status.FAILED, self._describe_exit()) from None
        except Exception as error:  # unpickling corrupt bytes can raise anything
            raise BackendError(
                Status.FAILED, f"the worker's reply was unreadable: {error!r}"
            ) from None

    def _truncate_oversized_log(self) -> None:
        if self.log_path.stat().st_size > MAX_LOG_BYTES:
            os.truncate(self.log_path, 0)
            self.log_offset = 0

    def _read_log(self) -> str:
        return self.log_path.read_bytes()[self.log_offset :].decode(errors="replace")

    def _describe_exit(self) -> str:
        try:
            code = self.process.wait(5)
        except subprocess.TimeoutExpired:
            return "the worker closed its channel"
        if code == -signal.SIGKILL:
            return "the worker was killed (SIGKILL), most likely for running out of memory"
        if code < 0:
            return f"the worker crashed: {signal.strsignal(-code)}"
        last_line = self._read_log()[-200:].strip().split("\n")[-1]
        return f"the worker exited with status {code}: {last_line}".removesuffix(": ")

    def _send_signal(self, signal_number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal_number)
