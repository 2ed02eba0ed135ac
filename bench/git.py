"""Read-only access to the git repository that contains the working directory."""

import os
import shutil
import subprocess
from pathlib import Path

from bench.errors import InputError


def find_repository_root() -> Path | None:
    output = _run_git("rev-parse", "--show-toplevel")
    return Path(output) if output else None


def describe_head_commit() -> str:
    """Return HEAD's short hash, with a note if the tree is dirty, or `""` outside a repository."""
    if not (commit := _run_git("rev-parse", "--verify", "--short=12", "HEAD")):
        return ""
    has_changes = _run_git("status", "--porcelain", "--untracked-files=no")
    return f"{commit} with uncommitted changes" if has_changes else commit


def resolve_commit(ref: str) -> str:
    """Return the short hash of the commit that `ref` names, or raise `InputError`."""
    if find_repository_root() is None:
        raise InputError("--against requires git, and a working directory inside a git repository.")
    commit = _run_git(
        "rev-parse", "--verify", "--short=12", "--end-of-options", f"{ref}^{{commit}}"
    )
    if not commit:
        advice = "In a shallow clone, as in CI, fetch it first."
        raise InputError(f"--against {ref!r}: this repository has no such commit. {advice}")
    return commit


def has_path_in_commit(commit: str, path: Path) -> bool:
    """Return whether `commit` contains `path`, which is relative to the repository's root."""
    return _run_git("cat-file", "-e", f"{commit}:{path.as_posix()}") is not None


def export_commit(commit: str, directory: Path) -> None:
    """Check out `commit` into `directory`, using a separate index to leave the user's intact."""
    directory.mkdir(parents=True)
    commands = [
        ("read-tree", commit),
        ("-C", str(find_repository_root()), "checkout-index", "-a", f"--prefix={directory}/"),
    ]
    if any(_run_git(*step, GIT_INDEX_FILE=f"{directory}.index") is None for step in commands):
        raise InputError(f"Cannot copy the files of commit {commit} to {directory}.")


def _run_git(*arguments: str, **environment: str) -> str | None:
    """Return git's standard output, or `None` if git is missing or fails."""
    if not shutil.which("git"):
        return None
    command = ["git", "--no-optional-locks", *arguments]
    process = subprocess.run(
        command, capture_output=True, env=os.environ | environment, check=False
    )
    return os.fsdecode(process.stdout).strip() if process.returncode == 0 else None
