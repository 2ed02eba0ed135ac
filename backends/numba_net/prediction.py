"""Prediction. Each thread has its own copy of the weights, and takes blocks of rows as it can."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import count
from typing import Any

import numba
import numpy as np

from backends.architectures import without_dropout
from backends.layers import Layer, Weights
from backends.numba_net import entry
from backends.numba_net.barrier import SLOT
from backends.numba_net.kernel import PREDICTION_ROWS
from backends.numba_net.layout import Layout, load, operations, products
from backends.numba_net.threads import post
from backends.predictor import Forward
from backends.protocol import Array

# Waking a thread pays from this many multiplications for each.
PRODUCTS_PER_THREAD = 2_000_000


def forward_function(
    layers: Sequence[Layer], weights: Weights, features: int, dtype: str
) -> Forward:
    """Nothing checks its argument, which must be C-contiguous, of this width and this dtype."""
    ops = list(operations(without_dropout(layers), features))
    outputs, limit, real = ops[-1]["units"], numba.config.NUMBA_NUM_THREADS, np.dtype(dtype)
    rows_per_thread = max(PREDICTION_ROWS, PRODUCTS_PER_THREAD // products(ops))

    @cache
    def kernel_of(thread: int) -> Any:
        layout = Layout([op.copy() for op in ops], dtype, 1, PREDICTION_ROWS)
        load(layout.views(), weights)
        matrix = np.zeros((0, 0), dtype)
        given = layout.memory, layout.tables[0], thread, begun
        types = map(numba.typeof, (*given, entry.read_only(matrix), matrix, alone, 0))
        # Called by its signature, since choosing one would take as long as a row does.
        return partial(entry.predict.compile(tuple(types)), *given)

    alone, begun, numbers = np.zeros(0, np.int64), np.zeros(SLOT, np.int64), count(1)
    first = kernel_of(0)

    def forward(X: Array) -> Array:
        output = np.empty((rows := len(X), outputs), real)
        if rows < 2 * rows_per_thread or limit == 1:
            first(X, output, alone, 0)
            return output
        call = X, output, np.zeros(2 * SLOT, np.int64), next(numbers)
        post([partial(kernel_of(n), *call) for n in range(1, min(limit, rows // rows_per_thread))])
        first(*call)
        return output

    return forward
