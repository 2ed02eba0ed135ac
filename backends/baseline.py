"""The score to beat: a model that never looks at the features."""

from collections.abc import Iterator
from typing import Self

import numpy as np

from backends.layers import Dense, Weights
from backends.portable import Portable, PortableNetwork
from backends.protocol import Array, Task


class Baseline:
    """Predicts the training mean, or the class shares."""

    def __init__(self, task: Task) -> None:
        self.task = task

    def fit(self, X: Array, y: Array) -> Self:
        if self.task.classes:
            self.answer = np.bincount(y, minlength=self.task.classes) / len(y)
        else:
            self.answer = np.asarray(y.mean(dtype=np.float64))
        return self

    def predict(self, X: Array) -> Array:
        return np.full((len(X), *self.answer.shape), self.answer)

    def portable(self, X: Array) -> Iterator[Portable]:
        """A linear model whose coefficients are all zero."""
        task = self.task
        bias = (
            np.log(self.answer / self.answer[0])[-task.outputs :] if task.classes else self.answer
        )
        weights: Weights = [(np.zeros((X.shape[1], task.outputs)), np.atleast_1d(bias))]
        yield PortableNetwork(task, (Dense(task.outputs),), weights)
