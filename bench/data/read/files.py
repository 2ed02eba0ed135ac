"""Read a file's bytes, decompressing gzip, bzip2, xz and ZIP."""

import bz2
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable
from difflib import get_close_matches
from pathlib import Path, PurePosixPath
from typing import IO, Any

from bench.data import limits
from bench.errors import InputError, make_unknown_name_error
from bench.formatting import format_list

_OPENERS_BY_MAGIC: dict[bytes, Callable[..., Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
}
_ZIP_MAGIC = b"PK\x03\x04"
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
_TABLE_SUFFIXES = {
    ".csv",
    ".tsv",
    ".data",
    ".dat",
    ".arff",
    ".parquet",
    ".feather",
    ".jsonl",
    ".xlsx",
}
_READ_ERRORS = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_SINGLE_PASS_BYTES = 2**27


def read_decompressed_bytes(path: Path, member_name: str | None) -> bytes:
    """Return the decompressed contents of `path`, or of its `member_name` for a ZIP archive."""
    try:
        limits.check_file_size(path.name, path.stat().st_size)
        data = path.read_bytes()
        for magic, open_stream in _OPENERS_BY_MAGIC.items():
            if re.match(magic, data):
                return _read_stream_within_limit(path.name, open_stream(io.BytesIO(data)))
        if data.startswith(_ZIP_MAGIC) and not is_workbook(data):
            archive = zipfile.ZipFile(io.BytesIO(data))
            member = _select_zip_member(path.name, archive, member_name)
            limits.check_file_size(path.name, archive.getinfo(member).file_size)
            return archive.read(member)
    except FileNotFoundError:
        matches = get_close_matches(path.name, [other.name for other in path.parent.glob("*")], 1)
        advice = f" Did you mean {path.with_name(matches[0])}?" if matches else ""
        raise InputError(f"File not found: {path}.{advice}") from None
    except _READ_ERRORS as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"Cannot read {path}: {cause}.") from None
    return data


def is_workbook(data: bytes) -> bool:
    """Return whether `data` is an Excel or OpenDocument spreadsheet."""
    if data.startswith(_ZIP_MAGIC) and zipfile.is_zipfile(io.BytesIO(data)):
        members = zipfile.ZipFile(io.BytesIO(data)).namelist()
        return any(name.startswith("xl/") or name == "content.xml" for name in members)
    return data.startswith(_XLS_MAGIC)


def _read_stream_within_limit(name: str, stream: IO[bytes]) -> bytes:
    data = stream.read(_SINGLE_PASS_BYTES)
    if len(data) < _SINGLE_PASS_BYTES:
        return data
    # The uncompressed size is unknown, so measure a long stream before holding it in memory.
    while stream.read(2**22):
        limits.check_file_size(name, stream.tell())
    stream.seek(0)
    return stream.read()


def _select_zip_member(name: str, archive: zipfile.ZipFile, requested: str | None) -> str:
    """Return the `requested` member of `archive`, or else its only table."""
    files = [
        info.filename
        for info in archive.infolist()
        if not info.is_dir() and not PurePosixPath(info.filename).name.startswith(".")
    ]
    if requested in files:
        return requested
    tables = [file for file in files if PurePosixPath(file).suffix.lower() in _TABLE_SUFFIXES]
    candidates = tables or files
    # For a zipped workbook, `requested` names a sheet.
    if len(candidates) == 1 and (requested is None or candidates[0].lower().endswith(".xlsx")):
        return candidates[0]
    if requested is not None:
        raise make_unknown_name_error("file", requested, files)
    raise InputError(
        f"{name} contains {format_list(candidates) or 'no files'}. Choose one with --sheet."
    )
