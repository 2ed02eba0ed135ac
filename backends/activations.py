"""Layers that apply one function to every number.

A new one is a class here and a line in each adapter. `numba` needs no line, since it compiles
these methods: keep them to the NumPy functions that `numba_net.vectors` has.
"""

from abc import abstractmethod

import numpy as np

from backends import gaussian
from backends.layers import Backward, Batch, Layer
from backends.protocol import Array

ACTIVATIONS: "dict[str, Activation]" = {}


class Activation(Layer):
    slope_at_zero_is_agreed = True
    """Where a function has a corner, frameworks may each take another side of it."""

    def __init_subclass__(cls) -> None:
        ACTIVATIONS.setdefault(cls.name, cls())

    @abstractmethod
    def function(self, x: Array) -> Array: ...

    @abstractmethod
    def slope(self, x: Array) -> Array: ...

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        return self.function(x), lambda delta: (delta * self.slope(x), [])


class ReLU(Activation):
    name = "relu"

    def function(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def slope(self, x: Array) -> Array:
        return x > 0


class GELU(Activation):
    """The exact one, not its approximation by tanh."""

    name = "gelu"

    def function(self, x: Array) -> Array:
        return x * gaussian.cdf(x)

    def slope(self, x: Array) -> Array:
        return gaussian.cdf(x) + x * gaussian.density(x)


class SiLU(Activation):
    name = "silu"

    def function(self, x: Array) -> Array:
        return x * Sigmoid().function(x)

    def slope(self, x: Array) -> Array:
        return Sigmoid().function(x) + x * Sigmoid().slope(x)


class Tanh(Activation):
    name = "tanh"

    def function(self, x: Array) -> Array:
        return np.tanh(x)

    def slope(self, x: Array) -> Array:
        return 1 - np.square(np.tanh(x))


class Sigmoid(Activation):
    name = "sigmoid"

    def function(self, x: Array) -> Array:
        return 1 / (1 + np.exp(np.minimum(-x, 80)))  # any more would overflow float32

    def slope(self, x: Array) -> Array:
        y = self.function(x)
        return y * (1 - y)


class ELU(Activation):
    name = "elu"
    alpha, scale = 1.0, 1.0

    def function(self, x: Array) -> Array:
        return self.scale * np.where(x > 0, x, self.alpha * np.expm1(np.minimum(x, 0)))

    def slope(self, x: Array) -> Array:
        return self.scale * np.where(x > 0, 1, self.alpha * np.exp(np.minimum(x, 0)))


class SELU(ELU):
    name = "selu"
    alpha, scale = 1.6732632423543772, 1.0507009873554805
    slope_at_zero_is_agreed = False


class LeakyReLU(Activation):
    name = "leaky-relu"
    leak = float(np.float32(0.01))  # TensorFlow rounds it so, even in float64
    slope_at_zero_is_agreed = False

    def function(self, x: Array) -> Array:
        return np.where(x > 0, x, self.leak * x)

    def slope(self, x: Array) -> Array:
        return np.where(x > 0, 1, x.dtype.type(self.leak))
