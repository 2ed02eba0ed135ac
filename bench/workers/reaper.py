"""A watchdog process that cleans up after the parent exits, even after `kill -9`.

The parent writes `+GROUP` and `-GROUP` lines as process groups start and end. When that pipe closes
for any reason, the groups still listed are killed and the scratch directory is removed. A worker
cannot do this itself: it may be stopped, or blocked in native code.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import psutil


def kill_process_tree(leader: int) -> None:
    """Kill a process group, and also the descendants of its leader that have left it."""
    descendants = []
    with contextlib.suppress(psutil.Error):
        descendants = psutil.Process(leader).children(recursive=True)
    with contextlib.suppress(OSError):
        os.killpg(leader, signal.SIGKILL)
    for descendant in descendants:
        with contextlib.suppress(psutil.Error):
            descendant.kill()


class Reaper:
    """The parent's handle on the watchdog, and on the `scratch_directory` that it removes."""

    def __init__(self) -> None:
        self.scratch_directory = Path(tempfile.mkdtemp(prefix="samefit-"))
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", __file__, self.scratch_directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )

    def add_process_group(self, leader: int) -> None:
        self._process.stdin.write(b"+%d\n" % leader)

    def remove_process_group(self, leader: int) -> None:
        self._process.stdin.write(b"-%d\n" % leader)

    def close(self) -> None:
        self._process.stdin.close()
        self._process.wait()


if __name__ == "__main__":
    groups: set[int] = set()
    for line in sys.stdin:
        (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
    for group in groups:
        kill_process_tree(group)
    shutil.rmtree(sys.argv[1], ignore_errors=True)
