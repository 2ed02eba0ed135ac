"""A run directory: `run.json`, `records.jsonl` and `cases/`. All other files derive from those."""

import fcntl
import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self

import numpy as np

from backends import Array
from bench import formats
from bench.cases.case import Case
from bench.errors import InputError
from bench.files import translate_write_errors, write_file_atomically
from bench.machine import Machine
from bench.results.migrations import migrate_manifest, migrate_record
from bench.results.plot_data import PlotData
from bench.results.record import Record
from bench.results.script import ScriptMeasurement

UNFINISHED_FILE = "unfinished.jsonl"
MIN_FREE_BYTES = 20_000_000


@dataclass(frozen=True)
class CasePlots:
    case: str
    arrays: PlotData


@dataclass(frozen=True)
class Predictions:
    name: str
    labels: tuple[str, ...]
    rows: Array
    truth: Array
    predicted: Array


Outcome = Record | CasePlots | Predictions


@dataclass(frozen=True)
class Manifest:
    """The content of `run.json`: a run's cases, and the machine and versions that it ran with."""

    name: str
    started: str
    command: str
    machine: Machine
    versions: dict[str, str]
    profiles: dict[str, Any]
    """For each problem, its `bench.data.profile.Profile` as JSON."""
    cases: list[Case]
    commit: str = ""
    """The `HEAD` of the git repository that the run was started in."""
    script: ScriptMeasurement | None = None

    def to_json(self) -> dict[str, Any]:
        parts = {"machine": vars(self.machine), "cases": [case.to_json() for case in self.cases]}
        return (
            formats.RUN.header | vars(self) | parts | {"script": self.script and vars(self.script)}
        )

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        cases = [Case.from_json(case) for case in stored["cases"]]
        stored = stored | {"machine": Machine(**stored["machine"]), "cases": cases}
        stored["script"] = stored.get("script") and ScriptMeasurement(**stored["script"])
        return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damaged_files: set[Path] = set()
        """The plot data files that could not be read, and were skipped."""

    @classmethod
    def create_for_run(cls, out: str | None, name: str) -> Self:
        with translate_write_errors(Path(out or "results")):
            if out:
                Path(out).mkdir(parents=True, exist_ok=True)
                return cls(Path(out))
            Path("results").mkdir(exist_ok=True)
            stem = f"{datetime.now():%Y-%m-%d-%H%M%S}-{name}"
            for attempt in count(1):
                path = Path("results", stem if attempt == 1 else f"{stem}-{attempt}")
                try:
                    path.mkdir()  # atomic, so two runs in one second cannot both get it
                except FileExistsError:
                    continue
                break
            return cls(path)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Lock the directory for one writer. The kernel unlocks it however this process ends."""
        with translate_write_errors(self.path):
            descriptor = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"Another run is writing to {self.path}.") from None
            if shutil.disk_usage(self.path).free < MIN_FREE_BYTES:
                raise InputError(f"The disk that holds {self.path} is full: a run needs 20 MB.")
            yield
        finally:
            os.close(descriptor)

    def check_is_empty(self, advice: str = ", or continue that run with --resume") -> None:
        """Raise `InputError`, ending with `advice`, if the directory has any visible file."""
        if self.path.is_dir() and any(not p.name.startswith(".") for p in self.path.iterdir()):
            raise InputError(
                f"{self.path} is not empty, and SameFit overwrites nothing. "
                f"Choose another --out{advice}."
            )

    def write_manifest(self, manifest: Manifest) -> None:
        self.check_is_empty()
        self.write_file("run.json", json.dumps(manifest.to_json(), allow_nan=False))

    @cached_property
    def manifest(self) -> Manifest:
        file = self.path / "run.json"
        if not file.is_file():
            raise InputError(f"{self.path} is not a run directory: it has no run.json.")
        try:
            stored = json.loads(file.read_bytes())
            formats.RUN.check_header(self.path, stored)
            return Manifest.from_json(migrate_manifest(stored))
        except InputError:
            raise
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(f"{file} is damaged: {error!r}") from None

    def read_records(self, name: str = "records.jsonl") -> list[Record]:
        file = self.path / name
        # Anything after the last newline is a record whose writer was killed.
        *lines, _ = file.read_bytes().split(b"\n") if file.exists() else [b""]
        records = []
        for number, line in enumerate(lines, 1):
            try:
                records.append(Record.from_json(migrate_record(json.loads(line))))
            except (ValueError, TypeError, KeyError, AttributeError) as error:
                raise InputError(f"Line {number} of {file} is damaged: {error!r}") from None
        return records

    def read_unfinished_records(self) -> list[Record]:
        return self.read_records(UNFINISHED_FILE)

    def write_unfinished_records(self, records: list[Record]) -> None:
        """Replace the stored records of the case in progress with `records`."""
        if records:
            self.write_file(UNFINISHED_FILE, "".join(map(_serialize_record, records)))
        else:
            (self.path / UNFINISHED_FILE).unlink(missing_ok=True)

    def replace_records(self, records: list[Record]) -> None:
        self.write_file("records.jsonl", "".join(map(_serialize_record, records)))

    def append_record(self, record: Record) -> None:
        file = self.path / "records.jsonl"
        with translate_write_errors(file), file.open("a") as output:
            output.write(_serialize_record(record))

    def read_plot_data(self, case: str) -> PlotData:
        if not (file := self.path / "cases" / f"{case}.npz").exists():
            return {}
        try:
            with file.open("rb") as content:
                return dict(np.load(content))
        except Exception:  # zipfile, zlib and NumPy each raise their own types for damage
            self.damaged_files.add(file)
            return {}

    def add_plot_data(self, plots: CasePlots) -> None:
        content = io.BytesIO()
        arrays: dict[str, Any] = self.read_plot_data(plots.case) | plots.arrays
        np.savez_compressed(content, **arrays)
        self.write_file(f"cases/{plots.case}.npz", content.getvalue())

    def write_file(self, name: str, content: str | bytes) -> Path:
        return write_file_atomically(self.path / name, content)


def _serialize_record(record: Record) -> str:
    return json.dumps(record.to_json(), allow_nan=False) + "\n"
