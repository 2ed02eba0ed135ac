"""What every backend made of Keras's layers shares, whichever framework Keras runs on."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import keras
from keras import ops

from backends.keras_layers import ModelBuilder, loss_function
from backends.keras_optimizers import build_optimizer
from backends.layers import Weights
from backends.network import EVERYTHING, Network
from backends.predictor import Forward
from backends.protocol import Array


class KerasModel(Network):
    """One model for all fits, reset before each: a new one would trace again, and leak."""

    supports = EVERYTHING

    def prepare(self, rows: int, features: int, start: Weights | None = None) -> None:
        super().prepare(rows, features, start)
        keras.backend.clear_session(free_memory=False)  # or earlier cases' graphs stay

    def build_once(self) -> None:
        with self.placed():
            self.build()

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        with self.placed():
            self.restart()
            self.run(X, y)
            weights = [tuple(layer.get_weights()) for layer in self.built.weighted]
            return weights, int(self.optimizer.iterations)

    @abstractmethod
    def run(self, X: Array, y: Array) -> None:
        """Take every step of the schedule."""

    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        super().serve(weights, rows, features)
        with self.placed():
            forward = self.serving(rows)
        is_default = (self.recipe.dtype, self.device) == ("float32", "cpu")
        return forward if is_default else self.placed()(forward)

    @abstractmethod
    def serving(self, rows: int) -> Forward: ...

    def draw_masks(self) -> Iterator[Sequence[Array]]:
        """From twins of the dropout layers, which have the same seeds."""
        widths = [width for _, width in self.recipe.dropouts(self.features)]
        with self.placed():
            twins = ModelBuilder(self.layers, self.features, self.recipe.seed).dropouts

            def drop(rows: int) -> list[Any]:
                ones = (ops.ones((rows, width), self.recipe.dtype) for width in widths)
                return [twin(each, training=True) for twin, each in zip(twins, ones, strict=True)]

            draw = self.compile_like_fit(drop)
            for rows in self.schedule:
                yield [ops.convert_to_numpy(dropped) != 0 for dropped in draw(len(rows))]

    def compile_like_fit(self, function: Callable) -> Callable:
        return function

    def build(self) -> None:
        self.built = ModelBuilder(self.layers, self.features, self.recipe.seed)
        self.model = self.built.model
        self.loss = loss_function(self.recipe.loss_for(self.task))
        self.optimizer = self.build_optimizer()
        self.optimizer.build(self.model.trainable_variables)
        for layer, arrays in zip(self.built.weighted, self.start, strict=True):
            layer.set_weights(arrays)
        self.state = [*self.model.variables, *self.optimizer.variables]  # dropout's seeds too
        self.fresh = [ops.convert_to_numpy(variable).copy() for variable in self.state]

    def build_optimizer(self) -> keras.optimizers.Optimizer:
        return build_optimizer(self.recipe, self.schedule)

    def restart(self) -> None:
        for variable, value in zip(self.state, self.fresh, strict=True):
            variable.assign(value)

    @contextmanager
    def placed(self) -> Iterator[None]:
        """Keras takes the dtype of layers, losses and the learning rate from global settings."""
        floatx, policy = keras.config.floatx(), keras.config.dtype_policy()
        keras.config.set_floatx(self.recipe.dtype)
        keras.config.set_dtype_policy(self.recipe.dtype)
        try:
            with keras.device("gpu:0" if self.device == "cuda" else "cpu"):
                yield
        finally:
            keras.config.set_floatx(floatx)
            keras.config.set_dtype_policy(policy)


class KerasFit(KerasModel):
    """`compile`, then one `fit` on all the batches, since each epoch has a cost of its own."""

    jit_compile = False  # Keras's "auto" would differ between a CPU and a GPU
    steps_per_execution = 1

    def build(self) -> None:
        super().build()
        self.model.compile(
            self.optimizer,
            self.loss,
            jit_compile=self.jit_compile,
            steps_per_execution=self.steps_per_execution,
        )

    def run(self, X: Array, y: Array) -> None:
        self.model.fit(self.stream(X, y), shuffle=False, verbose=0)

    def forward(self, X: Array) -> Array:
        with self.placed():
            return self.model.predict_on_batch(X)

    def serving(self, rows: int) -> Forward:
        return partial(self.model.predict, batch_size=rows, verbose=0)

    def stream(self, X: Array, y: Array) -> Any:
        return ((X[rows], y[rows]) for rows in self.schedule)
