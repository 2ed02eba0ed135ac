"""The layers that a recipe is made of, each with its own maths in NumPy.

`forward` returns a layer's output, and a function for the way back. That function is given how the
loss changes with the output, and returns how it changes with the input and with each parameter.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod, sqrt
from typing import Any, ClassVar

import numpy as np

from backends.protocol import Array

Weights = list[tuple[Array, ...]]
"""The arrays of each layer that has any: for a dense one, `W[inputs, units]` and `b[units]`."""

# An optimizer moves this many of a layer's arrays. BatchNorm's others are running averages.
TRAINED = 2

Backward = Callable[[Array], tuple[Any, list[Array]]]

# PyTorch's, as is every formula on which frameworks disagree.
NORM_EPSILON = 1e-5
NORM_MOMENTUM = 0.1


@dataclass(frozen=True)
class Batch:
    """Rows on their way through a network. Layers take their weights and masks from it in turn."""

    data: Array | None
    weights: Iterator[tuple[Array, ...]]
    masks: Iterator[Array] | None = None
    """In training, what each dropout layer keeps. In prediction, none."""


@dataclass(frozen=True)
class Layer(ABC):
    name: ClassVar[str]
    arrays: ClassVar[tuple[str, ...]] = ()
    """The names of its weights."""

    def outputs(self, inputs: int) -> int:
        return inputs

    def shapes(self, inputs: int) -> list[tuple[int, ...]]:
        return [(inputs,)] * len(self.arrays)

    def parameters(self, inputs: int) -> int:
        return sum(map(prod, self.shapes(inputs)[:TRAINED]))

    def init(self, inputs: int, method: str, random: np.random.Generator) -> tuple[Array, ...]:
        return ()

    @abstractmethod
    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]: ...


def forward(layers: Sequence[Layer], x: Array, batch: Batch) -> tuple[Array, Backward]:
    """The chain rule: go through the layers in order, and later back in reverse."""
    ways_back = []
    for layer in layers:
        x, way_back = layer.forward(x, batch)
        ways_back.append(way_back)

    def backward(delta: Array) -> tuple[Array, list[Array]]:
        gradients: list[Array] = []
        for way_back in reversed(ways_back):
            delta, own = way_back(delta)
            gradients[:0] = own
        return delta, gradients

    return x, backward


def trainable(weights: Weights) -> list[Array]:
    """In the order of their gradients."""
    return [array for arrays in weights for array in arrays[:TRAINED]]


def every_layer(layers: Sequence[Layer]) -> list[Layer]:
    """With those inside residual ones."""
    return [layer for layer, _ in walk(layers, 0)]


def walk(layers: Sequence[Layer], inputs: int) -> Iterator[tuple[Layer, int]]:
    """Each layer with the width of its input, and after a residual one those inside it."""
    for layer in layers:
        yield layer, inputs
        if isinstance(layer, Residual):
            yield from walk(layer.branch, inputs)
        inputs = layer.outputs(inputs)


@dataclass(frozen=True)
class Dense(Layer):
    units: int
    bias: bool = True
    name, arrays = "dense", ("W", "b")

    def outputs(self, inputs: int) -> int:
        return self.units

    def shapes(self, inputs: int) -> list[tuple[int, ...]]:
        return [(inputs, self.units), (self.units,)] if self.bias else [(inputs, self.units)]

    def init(self, inputs: int, method: str, random: np.random.Generator) -> tuple[Array, ...]:
        limit = {
            "glorot": sqrt(6 / (inputs + self.units)),
            "he": sqrt(6 / inputs),
            "torch": sqrt(1 / inputs),
            "zeros": 0.0,
        }[method]
        W, b = random.uniform(-limit, limit, (inputs, self.units)), np.zeros(self.units)
        if method == "torch":
            b = random.uniform(-limit, limit, self.units)
        return (W, b) if self.bias else (W,)

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        W, *b = next(batch.weights)
        is_first = x is batch.data  # nothing needs the gradient of the data

        def backward(delta: Array) -> tuple[Any, list[Array]]:
            gradients = [x.T @ delta, delta.sum(axis=0)] if b else [x.T @ delta]
            return (None if is_first else delta @ W.T), gradients

        return (x @ W + b[0] if b else x @ W), backward


@dataclass(frozen=True)
class Dropout(Layer):
    rate: float
    name = "dropout"

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        if batch.masks is None:
            return x, lambda delta: (delta, [])
        factor = next(batch.masks) * x.dtype.type(1 / (1 - self.rate))  # keeps the mean as it was
        return x * factor, lambda delta: (delta * factor, [])


@dataclass(frozen=True)
class BatchNorm(Layer):
    """Standardises each unit over the batch, and in prediction by running averages of that."""

    name, arrays = "batch-norm", ("gamma", "beta", "mean", "variance")
    epsilon, momentum, unbiased = NORM_EPSILON, NORM_MOMENTUM, True

    def init(self, inputs: int, method: str, random: np.random.Generator) -> tuple[Array, ...]:
        return np.ones(inputs), np.zeros(inputs), np.zeros(inputs), np.ones(inputs)

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        gamma, beta, running_mean, running_variance = next(batch.weights)
        if batch.masks is None:
            return _normalise(x, running_mean, running_variance + self.epsilon, gamma, beta, None)
        mean, variance = x.mean(axis=0), x.var(axis=0)
        estimate = variance * (len(x) / (len(x) - self.unbiased))
        running_mean += self.momentum * (mean - running_mean)
        running_variance += self.momentum * (estimate - running_variance)
        return _normalise(x, mean, variance + self.epsilon, gamma, beta, axis=0)


@dataclass(frozen=True)
class LayerNorm(Layer):
    """Standardises each row over its units."""

    name, arrays = "layer-norm", ("gamma", "beta")
    epsilon = NORM_EPSILON

    def init(self, inputs: int, method: str, random: np.random.Generator) -> tuple[Array, ...]:
        return np.ones(inputs), np.zeros(inputs)

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        gamma, beta = next(batch.weights)
        mean, variance = x.mean(axis=1, keepdims=True), x.var(axis=1, keepdims=True)
        return _normalise(x, mean, variance + self.epsilon, gamma, beta, axis=1)


def _normalise(
    x: Array, mean: Array, variance: Array, gamma: Array, beta: Array, axis: int | None
) -> tuple[Array, Backward]:
    """`axis` is the one that the mean and the variance were taken over, if they are of `x`."""
    inverse_spread = 1 / np.sqrt(variance)
    z = (x - mean) * inverse_spread

    def backward(delta: Array) -> tuple[Array, list[Array]]:
        dz = delta * gamma
        if axis is not None:  # an input also moves the mean and the variance, and so every z
            dz -= dz.mean(axis, keepdims=True) + z * (dz * z).mean(axis, keepdims=True)
        return dz * inverse_spread, [(delta * z).sum(axis=0), delta.sum(axis=0)]

    return z * gamma + beta, backward


@dataclass(frozen=True)
class Embedding(Layer):
    """Learns a vector for each category. Its output is those vectors, and then the numbers.

    The last columns of its input hold rows of one table, in which each column's categories follow
    those of the column before. In prediction, -1 stands for a category that training never saw.
    """

    width: int
    categories: tuple[int, ...] = ()
    """How many each column has."""
    name, arrays = "embed", ("table",)

    def outputs(self, inputs: int) -> int:
        return inputs + len(self.categories) * (self.width - 1)

    def shapes(self, inputs: int) -> list[tuple[int, ...]]:
        return [(sum(self.categories), self.width)]

    def init(self, inputs: int, method: str, random: np.random.Generator) -> tuple[Array, ...]:
        return (random.normal(size=(sum(self.categories), self.width)),)

    def means(self, table: Array) -> Array:
        """Of each column's vectors."""
        columns = np.split(table, np.cumsum(self.categories)[:-1])
        return np.array([each.mean(axis=0) for each in columns])

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        [table] = next(batch.weights)
        numbers, codes = x[:, : -len(self.categories)], x[:, -len(self.categories) :].astype(int)
        vectors = table[codes]
        if batch.masks is None and (is_new := codes < 0).any():
            vectors[is_new] = self.means(table)[is_new.nonzero()[1]]
        embedded = vectors.reshape(len(x), -1)

        def backward(delta: Array) -> tuple[None, list[Array]]:
            gradient = np.zeros_like(table)
            np.add.at(gradient, codes, delta[:, : embedded.shape[1]].reshape(vectors.shape))
            return None, [gradient]

        return np.hstack([embedded, numbers]), backward


@dataclass(frozen=True)
class Residual(Layer):
    """Adds to its input what the layers of its branch make of that input."""

    branch: tuple[Layer, ...]
    name = "residual"

    def forward(self, x: Array, batch: Batch) -> tuple[Array, Backward]:
        change, branch_backward = forward(self.branch, x, replace(batch, data=None))

        def backward(delta: Array) -> tuple[Array, list[Array]]:
            through_branch, gradients = branch_backward(delta)
            return delta + through_branch, gradients

        return x + change, backward
