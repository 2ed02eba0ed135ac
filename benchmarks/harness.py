"""Run SameFit and other programs from a benchmark."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import bench

SAMEFIT = [sys.executable, "-m", "bench"]
# Runs in a small separate process, because a child inherits its parent's peak RSS.
_MEASURE_SCRIPT = """
import resource, subprocess, sys, time
start = time.perf_counter()
result = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
assert result.returncode == ("diff" in sys.argv), result.stderr  # diff exits 1 here
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 976.6)
"""
_temp_root = tempfile.TemporaryDirectory(prefix="samefit-benchmark-")


def make_temp_directory() -> Path:
    return Path(tempfile.mkdtemp(dir=_temp_root.name))


def run_samefit_quietly(suite: str | None = None, **options: Any) -> bench.Run:
    return bench.run(suite, out=make_temp_directory(), quiet=True, no_report=True, **options)


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    """The peak RSS of the largest single process."""


def measure_command(*command: Any) -> Cost:
    output = subprocess.check_output(
        [sys.executable, "-S", "-c", _MEASURE_SCRIPT, *map(str, command)]
    )
    return Cost(*map(float, output.split()))


@contextmanager
def run_in_background(*command: Any, core: int | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """Run `command`, pinned to `core` if given, and kill it when the context exits."""
    affinity_prefix = [] if core is None else ["taskset", "--cpu-list", core]
    arguments = [*map(str, [*affinity_prefix, *command])]
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()
