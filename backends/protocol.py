"""What every backend is: something that fits a table and then predicts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Task:
    """Regression when there are no classes, else classification of the labels 0 to classes - 1."""

    classes: int = 0

    @property
    def kind(self) -> Literal["regression", "binary", "multiclass"]:
        if not self.classes:
            return "regression"
        return "binary" if self.classes == 2 else "multiclass"

    @property
    def outputs(self) -> int:
        """The width of a network's last layer: two classes share one logit."""
        return self.classes if self.classes > 2 else 1


@dataclass(frozen=True)
class Runtime:
    """What a framework says of itself once it is set up."""

    threads: int | None = None
    """The size of its own thread pool. BLAS and OpenMP pools are found without asking."""
    gpu: str | None = None
    """The name of the CUDA device that it can use."""
    gpu_memory: Callable[[], int] | None = None
    """The most bytes that it held on that device since the last call."""
    filled_cache: Callable[[], bool] = lambda: False
    """Whether it has compiled code that later processes will find on disk."""
    gpu_error: str = ""
    """Why there is no `gpu`, if the framework gives a reason."""


class Regressor(Protocol):
    def fit(self, X: Array, y: Array) -> Self:
        """Train afresh on `X[rows, features]` and `y[rows]`, keeping whatever was compiled."""

    def predict(self, X: Array) -> Array:
        """Values as `[rows]`, or class probabilities as `[rows, classes]`."""
