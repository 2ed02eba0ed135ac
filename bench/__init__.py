"""SameFit trains one model in several frameworks, verifies their parity, and times them."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from bench.errors import POSIX_REQUIRED_MESSAGE, BackendError, InputError
from bench.version import __version__

if TYPE_CHECKING:
    from bench.api import check, compare, describe, diff, fit, load, predict, run
    from bench.estimator import SameFitClassifier, SameFitRegressor
    from bench.model.saved import Model
    from bench.report.run import Run

__all__ = [
    "BackendError",
    "InputError",
    "Model",
    "Run",
    "SameFitClassifier",
    "SameFitRegressor",
    "__version__",
    "check",
    "compare",
    "describe",
    "diff",
    "fit",
    "load",
    "predict",
    "run",
]

_DEFINING_MODULES = {
    "Model": "model.saved",
    "Run": "report.run",
    "SameFitClassifier": "estimator",
    "SameFitRegressor": "estimator",
}


def __getattr__(name: str) -> Any:
    # Import lazily: workers and `--help` load this package too, and must start quickly.
    if name not in __all__:
        raise AttributeError(f"module 'bench' has no attribute {name!r}")
    if sys.platform == "win32":
        raise InputError(POSIX_REQUIRED_MESSAGE)
    return getattr(import_module(f"bench.{_DEFINING_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return __all__
