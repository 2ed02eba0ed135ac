"""A script's process: it gets SameFit's standard input and signals, and never outlives SameFit."""

import os
import select
import signal
import stat
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic, sleep
from typing import IO

import psutil

from bench.workers.reaper import kill_process_tree

FORWARDED_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
HANDLER_SECONDS = 30.0  # for a script's signal handler, which may be saving a checkpoint
CHILDREN_SECONDS = 10.0  # for the processes that a script leaves running
POLL_SECONDS = 0.02


class SharedInput:
    """Standard input for several runs, each of which must read it from the start."""

    def __init__(self) -> None:
        self.is_pipe, self.offset, self.content = False, None, bytearray()
        with suppress(OSError):
            mode = os.fstat(0).st_mode
            self.is_pipe = stat.S_ISFIFO(mode)
            self.offset = os.lseek(0, 0, os.SEEK_CUR) if stat.S_ISREG(mode) else None

    @contextmanager
    def open_descriptor(self) -> Iterator[int | None]:
        """Yield the `stdin` for one run. `None` inherits it."""
        if not self.is_pipe:
            if self.offset is not None:
                os.lseek(0, self.offset, os.SEEK_SET)
            yield None
            return
        (reader, writer), has_ended = os.pipe(), threading.Event()
        thread = threading.Thread(target=self._copy_input, args=(writer, has_ended), daemon=True)
        thread.start()
        try:
            yield reader
        finally:
            has_ended.set()
            os.close(reader)
            thread.join()

    def _copy_input(self, writer: int, has_ended: threading.Event) -> None:
        with suppress(BrokenPipeError), os.fdopen(writer, "wb") as pipe:
            pipe.write(self.content)
            pipe.flush()
            while not has_ended.is_set():
                if select.select([0], [], [], POLL_SECONDS)[0]:
                    if not (chunk := os.read(0, 2**16)):
                        return
                    self.content += chunk
                    pipe.write(chunk)
                    pipe.flush()


def start_process(
    command: list[str], stdin: int | None, output: IO[bytes], environment: dict[str, str]
) -> subprocess.Popen[bytes]:
    """In a session of its own, so that it can be ended with all of its children."""
    return subprocess.Popen(
        command,
        stdin=stdin,
        stdout=output,
        stderr=output,
        env=os.environ | {"PYTHONUNBUFFERED": "1"} | environment,
        start_new_session=True,
    )


def wait_for_exit(process: subprocess.Popen[bytes], timeout: float) -> int | None:
    """Return the exit status, or `None` after `timeout` seconds. Either way, nothing is left.

    A signal to SameFit goes to the script first, and takes effect here once that has ended.
    """
    with _forward_signals(process.pid) as received:
        try:
            deadline = monotonic() + timeout
            while process.poll() is None and not received and monotonic() < deadline:
                sleep(POLL_SECONDS)
            if (status := process.returncode) is None and not received:
                _signal_group(process.pid, signal.SIGTERM)
            deadline = monotonic() + (HANDLER_SECONDS if status is None else CHILDREN_SECONDS)
            while _is_group_running(process.pid) and len(received) < 2 and monotonic() < deadline:
                sleep(POLL_SECONDS)
        finally:
            kill_process_tree(process.pid)
            process.wait()
    return status


@contextmanager
def _forward_signals(group: int) -> Iterator[list[int]]:
    received: list[int] = []

    def forward_signal(number: int, _: object) -> None:
        received.append(number)
        _signal_group(group, number)

    is_main = threading.current_thread() is threading.main_thread()
    previous = {
        number: signal.signal(number, forward_signal)
        for number in FORWARDED_SIGNALS
        if is_main and signal.getsignal(number) not in (signal.SIG_IGN, None)
    }
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
        if received:
            signal.raise_signal(received[0])


def _signal_group(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)


def _is_group_running(group: int) -> bool:
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if os.getpgid(process.pid) == group and process.status() != psutil.STATUS_ZOMBIE:
                return True
    return False
