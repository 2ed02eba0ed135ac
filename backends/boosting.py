"""What the libraries for boosted trees share: their inputs, and how many rounds they get."""

import traceback
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any, Self

import numpy as np

from backends.portable import Portable, PortableGraph
from backends.protocol import Array, Task
from backends.tuning import Fold

LEARNING_RATE, MAX_ROUNDS, PATIENCE = 0.1, 1000, 20
ROUND_NAMES = ("rounds", "n_estimators", "num_boost_round", "num_iterations", "num_round")


class BoostedTrees(ABC):
    """Gaps come as NaN, and the last `code_columns` columns hold the codes of categories."""

    rounds = 100
    booster: Any

    def __init__(
        self, task: Task, seed: int, device: str, threads: int, code_columns: int, **params: Any
    ) -> None:
        """`params` are the library's own. One that gives the rounds turns early stopping off."""
        self.task, self.seed, self.device, self.threads = task, seed, device, threads
        self.code_columns = code_columns
        self.params = {name: value for name, value in params.items() if name not in ROUND_NAMES}
        self.fixed_rounds = next((params[name] for name in ROUND_NAMES if name in params), None)
        self.rounds = self.fixed_rounds or self.rounds
        if unknown := self.params and self.list_unknown_params():
            raise ValueError(f"--params: there is no parameter {', '.join(map(repr, unknown))}")

    def tune(self, folds: Sequence[Fold]) -> dict[str, float]:
        if self.fixed_rounds:
            return {}
        self.rounds = round(fmean(map(self.best_round, folds)))
        return {"rounds": self.rounds}

    def fit(self, X: Array, y: Array) -> Self:
        self.booster = self.train(X, y)
        return self

    def predict(self, X: Array) -> Array:
        predicted = self.output(X)
        is_binary = self.task.kind == "binary"
        return np.column_stack([1 - predicted, predicted]) if is_binary else predicted

    def portable(self, X: Array) -> Iterator[Portable]:
        """In ONNX if the converter can do it, and then in the library's own format."""
        try:
            from onnxmltools.convert.common.data_types import FloatTensorType

            inputs = [("X", FloatTensorType([None, X.shape[1]]))]
            model = self.convert(X.dtype, initial_types=inputs, target_opset=15)
            yield PortableGraph(self.task, "onnx", model.SerializeToString())
        except Exception:  # a converter lags behind its library, and fails in any way
            traceback.print_exc()
        yield self.dump()

    @classmethod
    def restored(cls, task: Task, content: bytes) -> Self:
        trees = cls(task, seed=0, device="cpu", threads=0, code_columns=0)
        trees.booster = trees.read(content)
        return trees

    @abstractmethod
    def list_unknown_params(self) -> list[str]:
        """Return the names in `self.params` that the library would ignore."""

    @abstractmethod
    def train(self, X: Array, y: Array) -> Any:
        """A booster of `self.rounds` rounds."""

    @abstractmethod
    def best_round(self, fold: Fold) -> int:
        """By the library's own early stopping, counted from 1."""

    @abstractmethod
    def output(self, X: Array) -> Array:
        """Values, the chance of class 1, or the chance of each of three classes or more."""

    @abstractmethod
    def convert(self, dtype: np.dtype, **options: Any) -> Any:
        """The booster as an ONNX model. It was trained on inputs of this `dtype`."""

    @abstractmethod
    def dump(self) -> PortableGraph: ...

    @abstractmethod
    def read(self, content: bytes) -> Any:
        """A booster from what `dump` wrote."""
