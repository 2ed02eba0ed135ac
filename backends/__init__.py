"""One model in every framework: the protocol, the recipe, and a module for each adapter.

Importing this package imports no framework. Only a worker imports an adapter's module.
"""

import os

from backends.layers import Weights
from backends.network import Network
from backends.predictor import Predictor
from backends.protocol import Array, Regressor, Runtime, Task
from backends.recipe import Recipe
from backends.schedule import Schedule

__all__ = [
    "Array",
    "Network",
    "Predictor",
    "Recipe",
    "Regressor",
    "Runtime",
    "Schedule",
    "Task",
    "Weights",
]

# ONNX Runtime reads this once, on import, and every import of it in SameFit comes after this one.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
