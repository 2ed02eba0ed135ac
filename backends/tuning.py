"""Choosing a model's settings on validation rows, before any clock runs."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from backends.protocol import Array


class Fold(NamedTuple):
    X: Array
    y: Array
    X_validation: Array
    y_validation: Array


def folds_of(X: Array, y: Array, rows: Sequence[tuple[Array, Array]]) -> list[Fold]:
    return [Fold(X[kept], y[kept], X[aside], y[aside]) for kept, aside in rows]


def total_error(predicted: Array, y: Array) -> float:
    """Summed over the rows: the log loss of probabilities, or else the squared error."""
    if predicted.ndim == 1:
        total = np.square(predicted - y, dtype=np.float64).sum()
    else:
        total = -np.log(predicted[np.arange(len(y)), y].clip(1e-15), dtype=np.float64).sum()
    return float(total) if np.isfinite(total) else np.inf


def descend(error_at: Callable[[int], float], size: int, start: int) -> tuple[int, float]:
    """Walk a grid from `start` while the error falls. Gives the last place and its error."""
    error_at, best = cache(error_at), start
    for direction in (-1, 1):
        while 0 <= best + direction < size and error_at(best + direction) < error_at(best):
            best += direction
        if best != start:
            break
    return best, error_at(best)
