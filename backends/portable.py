"""A trained model as plain data, which predicts without the framework that trained it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name

import numpy as np

from backends.architectures import Layers
from backends.layers import Weights
from backends.network import predict_with
from backends.protocol import Array, Task

LARGEST = np.finfo(np.float32).max
BOOSTERS = {
    "xgboost": "backends.xgboost_trees:XGBoostTrees",
    "lightgbm": "backends.lightgbm_trees:LightGBMTrees",
}


@dataclass(frozen=True, eq=False)
class PortableNetwork:
    """A linear model is one of these too."""

    task: Task
    layers: Layers
    """Up to the output layer."""
    weights: Weights

    def predict(self, X: Array) -> Array:
        X = X.astype(self.weights[0][0].dtype, copy=False)
        return predict_with(self.layers, self.weights, X, self.task)


@dataclass(frozen=True, eq=False)
class PortableGraph:
    """Trees, mostly. The model's last output is the values, or each class's probability."""

    task: Task
    format: str
    """`onnx`, or the name of a booster whose own format it is, and which must then be installed."""
    content: bytes

    def predict(self, X: Array) -> Array:
        predicted = self._function(X)
        return predicted if self.task.classes else predicted.ravel()

    @cached_property
    def _function(self) -> Callable[[Array], Array]:
        if self.format != "onnx":
            return resolve_name(BOOSTERS[self.format]).restored(self.task, self.content).predict
        from backends.onnx_runtime import session_of

        session = session_of(self.content)
        [given], wanted = session.get_inputs(), [session.get_outputs()[-1].name]
        dtype = np.float64 if given.type == "tensor(double)" else np.float32

        def run_session(X: Array) -> Array:
            try:
                return session.run(wanted, {given.name: X.astype(dtype, copy=False)})[0]
            except Exception as error:  # ONNX Runtime has no class for this error
                if "bad_alloc" in str(error) or "Failed to allocate" in str(error):
                    raise MemoryError from None
                raise

        return run_session


Portable = PortableNetwork | PortableGraph


def as_float32(thresholds: Array, inputs: np.dtype) -> Array:
    """For ONNX. Inputs that were in float32 keep their sides only if these are rounded down."""
    nearest = thresholds.clip(-LARGEST, LARGEST).astype(np.float32)
    is_too_high = (nearest > thresholds) & (inputs == np.float32)
    return np.where(is_too_high, np.nextafter(nearest, -LARGEST), nearest)
