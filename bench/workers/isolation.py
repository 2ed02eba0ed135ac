"""Worker side: stop a backend's start-up from importing modules that its framework does not need.

Keras imports JAX, pandas and more if it can, which would double its cold start. Hiding a module is
safe even if the framework needs it: the start-up then fails, `find_hidden_import` names the module,
and the parent starts another worker that leaves it visible. After start-up, no module is hidden.
"""

import re
import sys
from collections.abc import Collection
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.metadata import PackageNotFoundError, requires
from typing import Any

from backends.catalog import Entry, frameworks

# SameFit's own dependencies, which frameworks import if they find them.
DEPENDENCIES = {
    "matplotlib": "matplotlib",
    "pandas": "pandas",
    "pillow": "PIL",
    "pyarrow": "pyarrow",
    "scipy": "scipy",
}

_hidden_modules: set[str] = set()


def hide_modules(entry: Entry, visible: Collection[str]) -> None:
    """Hide every known module except those in `visible` and the requirements of `entry`."""
    modules = DEPENDENCIES | {each.distributions[0]: name for name, each in frameworks().items()}
    needed = {"numpy"}
    for framework in entry.frameworks:
        needed |= {*framework.distributions, *_list_package_dependencies(framework.distributions)}
    _hidden_modules.update(
        module for distribution, module in modules.items() if distribution not in needed
    )
    _hidden_modules.difference_update(visible)

    class Finder(PathFinder):
        @classmethod
        def find_spec(cls, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
            return None if name in _hidden_modules else super().find_spec(name, path, target)

    sys.meta_path[:] = [Finder if finder is PathFinder else finder for finder in sys.meta_path]


def clear_hidden_modules() -> None:
    _hidden_modules.clear()


def find_hidden_import(error: BaseException | None) -> str | None:
    """Return the hidden module whose import raised `error`, or an exception that led to it."""
    while error is not None:
        if isinstance(error, ModuleNotFoundError) and error.name in _hidden_modules:
            return error.name
        error = error.__cause__ or error.__context__
    return None


def _list_package_dependencies(distributions: tuple[str, ...]) -> set[str]:
    for distribution in distributions:
        with suppress(PackageNotFoundError):
            lines = (line for line in requires(distribution) or () if "extra ==" not in line)
            return {re.split(r"[^\w-]", line)[0].casefold() for line in lines}
    return set()
