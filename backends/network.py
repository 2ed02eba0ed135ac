"""What all recipe backends share, so that an adapter holds only its framework's training loop."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Self

import numpy as np

from backends.layers import Batch, Layer, Weights
from backends.losses import link
from backends.predictor import EVERYTHING as EVERYTHING
from backends.predictor import Forward, Predictor
from backends.protocol import Array, Task

# Prediction goes through this many rows at a time, so that hidden layers stay small.
BLOCK_ROWS = 8192


class Network(Predictor):
    """A `Regressor` that follows a recipe. Subclasses write `train`, and may write `forward`."""

    weights: Weights
    steps: int
    shape: tuple[int, ...] | None = None
    _is_built = False

    def prepare(self, rows: int, features: int, start: Weights | None = None) -> None:
        """Draw the initial weights and the row order ahead of `fit`, and so off the clock."""
        self.shape, self.features, self._is_built = (rows, features), features, False
        self.start = start or self.recipe.draw_weights(features, self.task)
        self.schedule = self.recipe.draw_schedule(rows)

    def fit(self, X: Array, y: Array) -> Self:
        if X.shape != self.shape:
            self.prepare(*X.shape)
        self.ensure_built()
        trained = self.train(*self.conform(X, y))
        try:
            weights, self.steps = trained
            self.weights = [_as_tuple(arrays) for arrays in weights]
        except (TypeError, ValueError):
            raise TypeError("train must return ([(W, b), ...], steps)") from None
        return self

    def ensure_built(self) -> None:
        if not self._is_built:
            self.build_once()
            self._is_built = True

    def conform(self, X: Array, y: Array) -> tuple[Array, Array]:
        """The arrays as `train` takes them."""
        dtype = self.recipe.dtype
        return np.ascontiguousarray(X, dtype), as_target(y, self.task, dtype)

    def predict(self, X: Array) -> Array:
        X = np.ascontiguousarray(X, self.recipe.dtype)
        return link(_in_blocks(self._output, X, self.task.outputs), self.task)

    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        self.prepare(rows, features, weights)
        self.ensure_built()
        self.weights = weights
        return self.forward

    def build_once(self) -> None:
        """Make what later fits on this table may keep. It is part of the first fit's time."""

    @abstractmethod
    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        """Train from `self.start`, which must not change, on the batches of `self.schedule`.

        `y` is labels `[rows]` for three classes or more, else floats `[rows, 1]` like the output.
        Return the weights as NumPy arrays, and the steps taken. No verdict rests on that count:
        it only helps to explain one.
        """

    def forward(self, X: Array) -> Array:
        """The last layer's output `[rows, outputs]`: values or logits."""
        return output_of(self.layers, self.weights, X)

    def draw_masks(self) -> Iterator[Sequence[Array]]:
        """For each step of a fit, the booleans `[rows, width]` that each dropout layer keeps.

        A backend whose dropout has a generator of its own must draw the same masks again here.
        """
        return self.recipe.draw_masks(self.features, self.schedule)

    def _output(self, X: Array) -> Array:
        """No framework's embedding has a row for a new category, so NumPy takes such rows."""
        columns = self.code_columns
        if not columns or not len(new := np.flatnonzero(X[:, -columns:].min(axis=1) < 0)):
            return self.forward(X)
        known = X.copy()
        known[new] = 0
        output = np.array(self.forward(known))
        output[new] = output_of(self.layers, self.weights, X[new])
        return output


def _as_tuple(arrays: Sequence[Array]) -> tuple[Array, ...]:
    if not isinstance(arrays, tuple | list):
        raise TypeError
    return tuple(arrays)


def as_target(y: Array, task: Task, dtype: str) -> Array:
    """Labels for three classes or more. Else a column, since a flat `y` would broadcast."""
    if task.kind == "multiclass":
        return np.ascontiguousarray(y, np.int64)
    return np.ascontiguousarray(y, dtype).reshape(-1, 1)


def shapes(weights: Weights) -> list[tuple[int, ...]]:
    return [parameter.shape for layer in weights for parameter in layer]


def output_of(layers: Sequence[Layer], weights: Weights, X: Array) -> Array:
    """The last layer's output in prediction, in NumPy alone."""

    def through_layers(x: Array) -> Array:
        batch = Batch(x, iter(weights))
        for layer in layers:
            x, _ = layer.forward(x, batch)
        return x

    if 0 < len(X) <= BLOCK_ROWS:
        return through_layers(X)
    return _in_blocks(through_layers, X, layers[-1].outputs(0))


def predict_with(layers: Sequence[Layer], weights: Weights, X: Array, task: Task) -> Array:
    return link(output_of(layers, weights, X), task)


def _in_blocks(forward: Callable[[Array], Array], X: Array, outputs: int) -> Array:
    output = np.empty((len(X), outputs), X.dtype)
    for at in range(0, len(X), BLOCK_ROWS):
        output[at : at + BLOCK_ROWS] = forward(X[at : at + BLOCK_ROWS])
    return output
