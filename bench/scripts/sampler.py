"""Sample a script's stacks with py-spy, from another process and without pausing it."""

import shutil
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import time

SAMPLES_PER_SECOND = 200
# Without --idle, time spent waiting for a disk or for a loader's workers would count nowhere.
OPTIONS = ("--format", "raw", "--full-filenames", "--nonblocking", "--idle")
POLL_SECONDS, EXIT_SECONDS = 0.005, 10.0


@dataclass
class Samples:
    stacks: str = ""
    """Collapsed, with a count at the end of each line. Empty if py-spy could not read any."""
    started_at: float = 0.0
    ended_at: float = 0.0
    """When the process had ended. Both are by the wall clock."""


@contextmanager
def sample_stacks(pid_file: Path) -> Iterator[Samples]:
    """Attach to the process that writes its id to `pid_file`. The samples are there on exit."""
    samples, has_ended = Samples(), threading.Event()
    thread = threading.Thread(target=_record_stacks, args=(pid_file, samples, has_ended))
    thread.start()
    try:
        yield samples
    finally:
        samples.ended_at = time()
        has_ended.set()
        thread.join()


def _record_stacks(pid_file: Path, samples: Samples, has_ended: threading.Event) -> None:
    program = shutil.which("py-spy", path=Path(sys.executable).parent) or shutil.which("py-spy")
    while not pid_file.exists():
        if has_ended.wait(POLL_SECONDS):
            return
    if not program:
        return
    output, samples.started_at = pid_file.with_name("stacks"), time()
    command = [program, "record", *OPTIONS, "--rate", str(SAMPLES_PER_SECOND)]
    command += ["--output", str(output), "--pid", pid_file.read_text()]
    null = subprocess.DEVNULL
    with subprocess.Popen(command, stdin=null, stdout=null, stderr=null) as process:
        has_ended.wait()
        process.send_signal(signal.SIGINT)  # at which it writes what it has
        with suppress(subprocess.TimeoutExpired):
            process.wait(EXIT_SECONDS)
        process.kill()
    samples.stacks = output.read_text(errors="replace") if output.exists() else ""
