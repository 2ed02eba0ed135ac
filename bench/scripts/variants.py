"""Layers as other frameworks and other settings have them. Only the reference computes these."""

from dataclasses import dataclass
from math import pi, sqrt

import numpy as np

from backends import Array
from backends.activations import GELU, LeakyReLU
from backends.layers import BatchNorm, LayerNorm


@dataclass(frozen=True)
class AnyBatchNorm(BatchNorm):
    epsilon: float = BatchNorm.epsilon
    momentum: float = BatchNorm.momentum
    unbiased: bool = BatchNorm.unbiased


@dataclass(frozen=True)
class AnyLayerNorm(LayerNorm):
    epsilon: float = LayerNorm.epsilon


@dataclass(frozen=True)
class AnyLeakyReLU(LeakyReLU):
    leak: float = LeakyReLU.leak


class TanhGELU(GELU):
    def function(self, x: Array) -> Array:
        return x * (1 + self._tanh(x)) / 2

    def slope(self, x: Array) -> Array:
        tanh = self._tanh(x)
        return (1 + tanh + x * (1 - tanh**2) * sqrt(2 / pi) * (1 + 3 * 0.044715 * x * x)) / 2

    def _tanh(self, x: Array) -> Array:
        return np.tanh(sqrt(2 / pi) * (x + 0.044715 * x * x * x))
