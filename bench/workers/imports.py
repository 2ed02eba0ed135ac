"""Locate a plug-in's source, and import it from the checkout of an older commit."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path


def find_import_root(module: str) -> Path | None:
    """Return the directory that contains the top-level package of `module`, without importing."""
    name = module.partition(".")[0]
    spec = find_spec(name) or PathFinder.find_spec(name, [str(Path.cwd())])
    location = spec and next(iter(spec.submodule_search_locations or ()), spec.origin)
    return Path(location).resolve().parent if location else None


def use_checkout_for_imports(module: str, repository: Path, checkout: Path) -> None:
    """Point `sys.path` and the working directory at `checkout` instead of `repository`."""

    prefixes = [Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix)]

    def map_to_checkout(directory: Path) -> Path:
        if directory.is_relative_to(repository) and "site-packages" not in directory.parts:
            return checkout / directory.relative_to(repository)
        return directory

    def is_in_python_prefix(directory: Path) -> bool:  # a venv may be in the repository
        return any(map(directory.is_relative_to, prefixes))

    directories = [Path(entry).resolve() for entry in sys.path]
    # An editable install may find the module through a hook instead of `sys.path`.
    if module_root := find_import_root(module):
        directories.append(module_root)
    sys.path[:] = [
        str(path if is_in_python_prefix(path) else map_to_checkout(path)) for path in directories
    ]
    working_directory = map_to_checkout(Path.cwd().resolve())
    working_directory.mkdir(parents=True, exist_ok=True)
    os.chdir(working_directory)  # so relative paths also resolve in the checkout
