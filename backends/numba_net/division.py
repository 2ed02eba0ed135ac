"""How a step is divided between threads: by the batch's rows, or by the hidden units."""

from itertools import pairwise
from math import ceil

import numba
import numpy as np

from backends.layers import BatchNorm, Weights
from backends.numba_net.layout import ACTIVATE, DENSE, Layout, Op, load, products
from backends.numba_net.vectors import VECTOR_BYTES
from backends.recipe import Recipe

# A thread pays for its barriers, and for passing gradients between caches, from this much work.
ROWS_PER_THREAD, PRODUCTS_PER_THREAD = 24, 150_000
# With units of its own it has one barrier, and passes only outputs.
PRODUCTS_PER_UNIT_THREAD = 30_000
# A thread takes its rows of a batch in blocks, so that their activations stay in its cache.
BLOCK_ROWS = 132


class ByRows:
    """All threads work in one array."""

    def __init__(self, ops: list[Op], recipe: Recipe, batch: int) -> None:
        threads = _threads(
            min(batch // ROWS_PER_THREAD, batch * products(ops) // PRODUCTS_PER_THREAD)
        )
        share = ceil(batch / threads)
        block_rows = share if recipe.has(BatchNorm) else min(share, BLOCK_ROWS)
        self.layout = layout = Layout([op.copy() for op in ops], recipe.dtype, threads, block_rows)
        self.places = [(layout.memory, table, layout.regions) for table in layout.tables]
        self.views, self.exchange = layout.views(), np.zeros((0, 0, 0), recipe.dtype)

    def restart(self, start: Weights) -> None:
        self.layout.memory[: self.layout.regions.one] = 0
        load(self.views, start)

    def weights(self) -> Weights:
        return [tuple(view.copy() for view in views) for views in self.views]


class ByUnits:
    """Each thread has a narrower network, of these units. The first has the output's bias."""

    def __init__(self, ops: list[Op], recipe: Recipe, batch: int, units: list[slice]) -> None:
        self.units, self.parts = units, []
        for own in units:
            narrow, width = [op.copy() for op in ops], own.stop - own.start
            for below, above in pairwise(narrow):
                below["units"] = above["inputs"] = width
            narrow[-1]["has_bias"] = own.start == 0
            layout = Layout(narrow, recipe.dtype, 1, min(batch, BLOCK_ROWS))
            self.parts.append((layout, layout.views()))
        self.places = [(each.memory, each.tables[0], each.regions) for each, _ in self.parts]
        size = min(batch, BLOCK_ROWS) * ops[-1]["units"] + 16  # a cache line keeps threads apart
        self.exchange = np.zeros((2, len(units), size), recipe.dtype)

    def restart(self, start: Weights) -> None:
        hidden, (W, b) = start
        for own, (layout, views) in zip(self.units, self.parts, strict=True):
            layout.memory[: layout.regions.one] = 0
            load(views, [tuple(each[..., own] for each in hidden), (W[own], b)[: len(views[1])]])

    def weights(self) -> Weights:
        hidden, outputs = zip(*(views for _, views in self.parts), strict=True)
        last = np.concatenate([each[0] for each in outputs]), outputs[0][1].copy()
        return [
            tuple(np.concatenate(arrays, axis=-1) for arrays in zip(*hidden, strict=True)),
            last,
        ]


def divide(ops: list[Op], recipe: Recipe, batch: int) -> ByRows | ByUnits:
    by_rows, lanes = ByRows(ops, recipe, batch), VECTOR_BYTES // np.dtype(recipe.dtype).itemsize
    kinds = [op["kind"] for op in ops if op["kind"] != ACTIVATE or op["drops"]]
    if kinds != [DENSE, DENSE] or ops[0]["kind"] != DENSE or recipe.clip:
        return by_rows
    hidden, vectors = ops[0]["units"], ceil(ops[0]["units"] / lanes)
    threads = _threads(min(vectors, batch * products(ops) // PRODUCTS_PER_UNIT_THREAD))
    share = ceil(vectors / threads)
    # A long batch has more outputs to pass than gradients, and its rows divide more evenly.
    is_long = batch * ops[-1]["units"] * 8 > products(ops)
    if is_long or vectors / share <= max(1.0, 0.9 * len(by_rows.places)):
        return by_rows
    cuts = [*range(0, hidden, share * lanes), hidden]
    return ByUnits(ops, recipe, batch, [slice(*each) for each in pairwise(cuts)])


def _threads(useful: int) -> int:
    return max(1, min(numba.config.NUMBA_NUM_THREADS, useful))
