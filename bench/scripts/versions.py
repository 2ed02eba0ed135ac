"""A script as it is and as it was at a commit or in another environment, timed in turns."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from bench import git
from bench.errors import InputError
from bench.scripts.execute import Script, is_python
from bench.scripts.timing import ScriptTimer
from bench.workers.backend import resolve_interpreter

ROUNDS = 8


def time_versions(
    old: Script, new: Script, round_count: int, timer: ScriptTimer
) -> tuple[list[float], list[float]]:
    """Return the training times of both. The new one runs last, so that its files remain."""
    old_times: list[float] = []
    new_times: list[float] = []
    turns = [(old, "old", old_times), (new, "new", new_times)]
    for number in range(1, round_count + 1):
        for script, name, times in turns[:: -1 if (round_count - number) % 2 else 1]:
            try:
                times.append(timer.time_script(script, f"{name} {number}"))
            except InputError as error:
                if script is old:
                    error.args = (f"{error} The old version ran last, so check its output files.",)
                raise
    return old_times, new_times


@contextmanager
def open_old_version(script: Script, ref: str) -> Iterator[Script]:
    """`ref` is a commit, or the interpreter of another environment."""
    if is_python(ref) and Path(ref).expanduser().is_file():
        yield replace(script, python=resolve_interpreter(ref))
        return
    commit, root, file = (
        git.resolve_commit(ref),
        git.find_repository_root(),
        Path(script.file).resolve(),
    )
    if not (
        root
        and file.is_relative_to(root)
        and git.has_path_in_commit(commit, file.relative_to(root))
    ):
        raise InputError(f"--against: {script.file} is not in commit {commit}.")
    with tempfile.TemporaryDirectory(prefix="samefit-") as scratch:
        git.export_commit(commit, copy := Path(scratch, commit))
        _link_the_rest(root, copy)
        yield replace(script, file=str(copy / file.relative_to(root)))


def _link_the_rest(folder: Path, copy: Path) -> None:
    """Data that git does not track must still lie where the old script looks for it."""
    for entry in folder.iterdir():
        if not (twin := copy / entry.name).exists() and not twin.is_symlink():
            if entry.name != "__pycache__":
                twin.symlink_to(entry)
        elif entry.is_dir() and twin.is_dir() and not twin.is_symlink():
            _link_the_rest(entry, twin)
