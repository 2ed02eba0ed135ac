"""Backends with a known cost."""

from time import perf_counter
from typing import Any, Self

import numpy as np

from backends import Array, Weights
from backends.numpy_net import NumpyNet


class Slowed(NumpyNet):
    """The `numpy` backend, slowed by the fraction `slowdown` of its own time."""

    def __init__(self, slowdown: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.slowdown = slowdown

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        start_time = perf_counter()
        trained = super().train(X, y)
        deadline = start_time + (perf_counter() - start_time) * (1 + self.slowdown)
        while perf_counter() < deadline:
            pass
        return trained


class NoOp:
    def fit(self, X: Array, y: Array) -> Self:
        return self

    def predict(self, X: Array) -> Array:
        return np.zeros(len(X))
