"""A runtime that is handed a network's weights, and predicts with them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable
from difflib import get_close_matches
from typing import ClassVar

from backends.layers import Weights
from backends.protocol import Array, Runtime, Task
from backends.recipe import NEEDS, Recipe

UNSUPPORTED = "does not support"

Forward = Callable[[Array], Array]
"""From `X[rows, features]` to the last layer's output `[rows, outputs]`: values or logits."""


class _Everything:
    def __contains__(self, need: object) -> bool:
        return True


EVERYTHING = _Everything()


class Predictor(ABC):
    supports: ClassVar[Container[str]] = ()
    """The `Recipe.needs` that it can do. It skips a recipe that has any other."""

    def __init__(self, task: Task, recipe: Recipe, device: str = "cpu") -> None:
        check_support(recipe, self.supports)
        self.task, self.recipe, self.device = task, recipe, device
        self.layers, self.code_columns = recipe.network(task), recipe.code_columns

    @staticmethod
    def configure(threads: int) -> Runtime:
        """Set the framework up, once in each worker and before anything else."""
        return Runtime()

    @abstractmethod
    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        """The function whose calls are timed. Each call has so many rows."""


def check_support(recipe: Recipe, supports: Container[str]) -> None:
    if isinstance(supports, Iterable) and (strays := sorted(set(supports) - NEEDS)):
        nearest = get_close_matches(strays[0], NEEDS, n=1, cutoff=0)[0]
        raise ValueError(f"supports has the unknown name {strays[0]!r}. Did you mean {nearest!r}?")
    if lacking := sorted(need for need in recipe.needs if need not in supports):
        raise NotImplementedError(f"{UNSUPPORTED} {', '.join(lacking)}")
