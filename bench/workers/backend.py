"""Parse a backend label, as users type it, into what a worker must import."""

import json
import os
import re
import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from backends.catalog import Entry, available
from bench.errors import InputError, make_unknown_name_error
from bench.workers import objects

COMMIT_SEPARATOR = "@git:"

_get_catalog = cache(available)


@dataclass(frozen=True)
class Backend:
    """A parsed label, such as `torch`, `module:Name`, `torch@old/bin/python` or `torch#2`."""

    label: str
    name: str
    entry: Entry
    python: str | None
    commit: str | None = None
    """The commit to import from, for the `module:Name@git:COMMIT` that --against generates."""

    def get_params(self, params_json: str) -> dict[str, Any]:
        """Return this backend's entry in --params, looked up by label and then by name."""
        params_by_backend = json.loads(params_json)
        return params_by_backend.get(self.label, params_by_backend.get(self.name, {}))


def split_backend_alias(label: str) -> tuple[str | None, str]:
    """Split `forest=module:Name` into its alias, or `None` if it has none, and its target."""
    match = re.fullmatch(r"([^=@:#]+)=(.+)", label)
    return (match[1].strip(), match[2].strip()) if match else (None, label)


def strip_copy_suffix(label: str) -> str:
    """Return `label` without the `#2` that marks a second copy, as in `torch#2`."""
    return re.sub(r"#\d+$", "", label)


def get_unaliased_backend_name(label: str, aliases: str = "{}") -> str:
    """Return the backend name of `label`, without its alias, copy number or interpreter."""
    return re.split("[@#]", json.loads(aliases).get(label, label))[0]


def parse_backend_label(label: str, aliases: str = "{}") -> Backend:
    """Return the backend that `label` names. `aliases` is a JSON object from alias to target."""
    targets = json.loads(aliases)
    target = targets.get(label, split_backend_alias(label)[1])
    target_without_commit, _, commit = strip_copy_suffix(target).partition(COMMIT_SEPARATOR)
    name, _, python = targets.get(target_without_commit, target_without_commit).partition("@")
    catalog = _get_catalog()
    if name.startswith(objects.TARGET_PREFIX):
        if name not in objects.registry:
            raise InputError(
                f"{label} was a Python object, which a run does not store. "
                "Pass it to bench.run again, in backends."
            )
        entry = objects.registry[name]
    elif ":" in name:
        entry = Entry(name)
    elif canonical_name := next(
        (key for key in catalog if key.casefold() == name.casefold()), None
    ):
        name, entry = canonical_name, catalog[canonical_name]
    else:
        raise make_unknown_name_error("backend", name, catalog)
    return Backend(label, name, entry, python or None, commit or None)


def resolve_interpreter(python: str) -> str:
    """Return the absolute path of the executable `python`, or raise `InputError`."""
    if path := shutil.which(os.path.expanduser(python)):  # noqa: PTH111, to keep a leading ./
        return str(Path(path).absolute())  # not resolved: a virtual environment is a symlink
    raise InputError(f"There is no Python interpreter at {python}.")
