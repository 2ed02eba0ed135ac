"""From scratch and fused, to show how fast the machine itself can train the recipe."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np

from backends.layers import Weights
from backends.network import EVERYTHING, Network
from backends.numba_net import entry, kernel, losses
from backends.numba_net.barrier import SLOT
from backends.numba_net.division import divide
from backends.numba_net.entry import read_only
from backends.numba_net.layers import dropout_draws
from backends.numba_net.layout import operations
from backends.numba_net.optimizer import optimizer_of
from backends.numba_net.prediction import forward_function
from backends.numba_net.threads import post
from backends.predictor import Forward
from backends.protocol import Array, Runtime


class NumbaNet(Network):
    supports = EVERYTHING
    _train: Any = None
    _served: tuple[Weights, Forward] | None = None

    @staticmethod
    def configure(threads: int) -> Runtime:
        def filled_cache() -> bool:
            return any(
                f.stats.cache_path and f.stats.cache_misses for f in (entry.train, entry.predict)
            )

        return Runtime(numba.config.NUMBA_NUM_THREADS, filled_cache=filled_cache)

    def prepare(self, rows: int, features: int, start: Weights | None = None) -> None:
        super().prepare(rows, features, start)
        self.ops = list(operations(self.layers, features))
        seeds = np.random.default_rng([self.recipe.seed, 2]).integers(2**32, size=len(self.ops))
        for op, seed in zip(self.ops, seeds, strict=True):
            op["seed"] = seed

    def build_once(self) -> None:
        recipe, batch = self.recipe, self.schedule.batch_size
        self.division = divide(self.ops, recipe, batch)
        loss, threads = (
            losses.KINDS.index(recipe.loss_for(self.task).kind),
            len(self.division.places),
        )
        self.settings = kernel.Settings(
            loss, optimizer_of(recipe), int(batch), int(recipe.epochs), threads
        )

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        self.division.restart(self.start)
        first, *others = places = self.division.places
        data = (
            read_only(X),
            read_only(y.astype(X.dtype, copy=False).ravel()),
            np.array(self.recipe.class_weights, X.dtype),
            self.schedule.orders,
            self.schedule.rate_cycle,
            np.zeros(len(places) * SLOT, np.int64),  # the barrier's counters
            self.division.exchange,
        )
        if self._train is None:  # finding the signature in each call would double a tiny fit
            self._train = entry.train.compile(
                tuple(map(numba.typeof, (*first, data, self.settings, 0)))
            )
        work = enumerate(others, 1)
        post([partial(self._train, *own, data, self.settings, thread) for thread, own in work])
        steps = self._train(*first, data, self.settings, 0)
        return self.division.weights(), steps

    def forward(self, X: Array) -> Array:
        X = np.ascontiguousarray(X, self.recipe.dtype)
        if X.shape[1:] != (self.features,):
            raise ValueError(f"X has the shape {X.shape}, and training had {self.features} columns")
        if self._served is None or self._served[0] is not self.weights:
            self._served = self.weights, self.serve(self.weights, *X.shape)
        return self._served[1](X)

    def serve(self, weights: Weights, rows: int, features: int) -> Forward:
        return forward_function(self.layers, weights, features, self.recipe.dtype)

    def draw_masks(self) -> Iterator[Sequence[Array]]:
        dropping = [op for op in self.ops if op["drops"]]
        for step, rows in enumerate(self.schedule):
            masks = []
            for op in dropping:
                positions = np.arange(len(rows) * op["units"], dtype=np.uint32)
                draws = dropout_draws(positions, np.array([op["seed"]], np.uint32), step)
                masks.append(draws.reshape(len(rows), -1) >= op["drop_below"])
            yield masks
