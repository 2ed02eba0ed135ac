"""Atomic file writes, which raise `InputError` on failure."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.errors import InputError

StrPath = str | os.PathLike[str]


@contextmanager
def translate_write_errors(path: Path) -> Iterator[None]:
    """Re-raise an `OSError` as an `InputError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None


def write_file_atomically(file: Path, content: str | bytes) -> Path:
    """Write `content` to `file` through a temporary file, keeping its mode. Return `file`."""
    data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
    with translate_write_errors(file):
        if file.exists() and not file.is_file():  # never replace a device such as /dev/null
            file.write_bytes(data)
            return file
        target = file.resolve()  # write through a symbolic link
        target.parent.mkdir(parents=True, exist_ok=True)
        temporary_file = target.with_name(f".{target.name}.{os.getpid()}.part")
        try:
            temporary_file.touch()
            if target.exists():
                shutil.copymode(target, temporary_file)
            temporary_file.write_bytes(data)
            temporary_file.replace(target)
            return file
        finally:
            temporary_file.unlink(missing_ok=True)


def check_safe_to_overwrite(file: Path, pattern: bytes, description: str) -> None:
    """Raise `InputError` if `file` has content whose start does not match `pattern`."""
    if file.is_file():
        with translate_write_errors(file), file.open("rb") as content:
            head = content.read(2**20)
        if head and not re.match(pattern, head):
            raise InputError(
                f"{file} exists and is not {description}. Choose another name, or delete it."
            )


def sanitize_file_stem(name: str) -> str:
    """Return the last 80 characters of `name`, with unsafe characters replaced by `_`."""
    return re.sub(r"[^\w-]+", "_", name)[-80:]
