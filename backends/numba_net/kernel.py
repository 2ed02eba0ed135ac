"""The whole fit in compiled code. Nothing is allocated, and no size is compiled in.

Each thread finds the gradient of its share of a batch. After a barrier, each sums and applies all
the gradients for its share of the parameters. A network of one hidden layer may instead be divided
by its units: each thread then trains its own, and only their outputs are summed.
"""

from typing import Any, NamedTuple

import numpy as np

from backends.numba_net import layers
from backends.numba_net.barrier import SLOT, Team, fetch_add, share_of, wait_for_all
from backends.numba_net.compiled import compiled, expanded, inlined
from backends.numba_net.layout import (
    ACTIVATE,
    BATCH_NORM,
    DENSE,
    EMBED,
    FORK,
    JOIN,
    LAYER_NORM,
    OUTPUT,
    Regions,
)
from backends.numba_net.losses import output_delta, total_weight
from backends.numba_net.matrices import KEEP, add, copy, multiply, prefetch, transpose
from backends.numba_net.optimizer import Optimizer, next_power, update
from backends.numba_net.vectors import lanes_of
from backends.protocol import Array

PREDICTION_ROWS = 48
CACHED_BYTES = 2**17  # a table this small stays near the core by itself


class Settings(NamedTuple):
    loss: int
    optimizer: Optimizer
    batch_size: int
    epochs: int
    threads: int


class Block(NamedTuple):
    """The rows that a thread takes through the network at once."""

    rows: int
    first_row: int
    """Their place in the batch."""
    batch_rows: int
    step: int


@inlined
def copy_row(memory: Array, target: int, X: Array, row: int) -> None:
    features = X.shape[1]
    if (row + 1) * features + lanes_of(memory) <= X.size:
        copy(memory, (target, X, row * features, features))
    else:  # a whole vector would read past the end of X
        for j in range(features):
            memory[np.uint64(target + j)] = X[row, j]


@inlined
def gather(memory: Array, op: Any, X: Array, y: Array, rows: Array, coming: Array) -> None:
    """The `coming` rows are fetched meanwhile, since each lies in a random place."""
    target, stride = op.input, op.input_row
    for i in range(len(rows)):
        copy_row(memory, target + i * stride, X, np.int64(rows[np.uint64(i)]))
    for row in coming:
        prefetch(X, (np.int64(row) * X.shape[1], X.shape[1]))
        prefetch(y, (np.int64(row), 1))


@compiled
def embed(memory: Array, op: Any, rows: int) -> None:
    """From left to right, so that each copy writes over the zeros after the one before."""
    numbers = op.inputs - op.code_columns
    for i in range(rows):
        source, to = op.input + i * op.input_row, op.output + i * op.unit_row
        for column in range(op.code_columns):
            code = int(memory[np.uint64(source + numbers + column)])
            copy(memory, (to + column * op.width, memory, op.W + code * op.width, op.width))
        copy(memory, (to + op.code_columns * op.width, memory, source, numbers))


@compiled
def embed_back(memory: Array, op: Any, rows: int) -> None:
    codes = op.input + op.inputs - op.code_columns
    for i in range(rows):
        for column in range(op.code_columns):
            code = int(memory[np.uint64(codes + i * op.input_row + column)])
            delta = op.delta + i * op.unit_row + column * op.width
            add(memory, (op.dW + code * op.width, delta, op.width))


@compiled
def dense(memory: Array, op: Any, rows: int) -> None:
    shape, inputs = (rows, op.inputs, op.units), (op.input, op.input_row, 1)
    W, output = (op.W, op.unit_row), (op.output, op.unit_row)
    multiply(memory, shape, inputs, W, output, (op.b, 0), (op.finish, 0))


@compiled
def dense_back(memory: Array, op: Any, at: Regions, rows: int, adds: bool) -> None:
    nothing, plain = (at.zeros, np.int64(0)), (np.int64(KEEP), np.int64(0))
    shape, dW = (op.inputs, rows, op.units), (op.dW, op.unit_row)
    a, b = (op.input, 1, op.input_row), (op.delta, op.unit_row)
    multiply(memory, shape, a, b, dW, dW if adds else nothing, plain)
    if op.has_bias:
        db, ones, deltas = (op.db, 0), (at.one, 0, 0), (op.delta, op.unit_row)
        multiply(memory, (1, rows, op.units), ones, deltas, db, db if adds else nothing, plain)
    if op.needs_below:
        a, b = (op.delta, op.unit_row, 1), (op.transposed, op.input_row)
        below, finish = (op.below, op.input_row), (op.finish_back, op.input)
        multiply(memory, (rows, op.units, op.inputs), a, b, below, nothing, finish)


@compiled
def other_layer(memory: Array, op: Any, block: Block, team: Team) -> None:
    rows = block.rows
    if op.kind == ACTIVATE:
        layers.activate(memory, (op, rows, block.first_row, block.step))
    elif op.kind == LAYER_NORM:
        layers.layer_norm(memory, (op, rows))
    elif op.kind == BATCH_NORM:
        layers.share_moments(memory, (op, rows, team.thread))
        wait_for_all(team)
        layers.batch_norm(memory, (op, rows, team.threads, block.batch_rows))
    elif op.kind == EMBED:
        embed(memory, op, rows)
    elif op.kind == JOIN:
        layers.add_rows(memory, (op, rows, op.output, op.skip))


@compiled
def other_layer_back(memory: Array, op: Any, block: Block, team: Team, adds: bool) -> None:
    rows, gradient = block.rows, memory[op.dW :]
    for i in range(0 if adds else op.size):
        gradient[i] = 0
    if op.kind == ACTIVATE:
        layers.activate_back(memory, (op, rows))
    elif op.kind == LAYER_NORM:
        layers.layer_norm_back(memory, (op, rows))
    elif op.kind == BATCH_NORM:
        layers.share_gradients(memory, (op, rows, team.thread))
        wait_for_all(team)
        layers.batch_norm_back(memory, (op, rows, team.threads, block.batch_rows))
    elif op.kind == EMBED:
        embed_back(memory, op, rows)
    elif op.kind == FORK:
        layers.add_rows(memory, (op, rows, op.below, op.skip))


@compiled
def sum_outputs(memory: Array, op: Any, rows: int, peers: Team, exchange: Array) -> None:
    """Between threads that each have some of the hidden units. `exchange` has two sets of places,
    used in turn, so that one barrier is enough.
    """
    parts = exchange[peers.counters[peers.thread * SLOT] % 2]
    for unit in range(op.units):
        own, first = parts[peers.thread, unit * rows :], op.output + unit
        for i in range(rows):
            own[np.uint64(i)] = memory[np.uint64(first + i * op.unit_row)]
    wait_for_all(peers)
    for other in range(peers.threads):
        for unit in range(op.units if other != peers.thread else 0):
            theirs, first = parts[other, unit * rows :], op.output + unit
            for i in range(rows):
                memory[np.uint64(first + i * op.unit_row)] += theirs[np.uint64(i)]


def train(
    memory: Array, ops: Array, at: Regions, data: Any, settings: Settings, thread: int
) -> int:
    counters, exchange = data[-2:]
    everyone, alone = Team(counters, thread, settings.threads), Team(counters, 0, 1)
    if len(ops) == settings.threads == 1 and ops[0].kind == OUTPUT:
        # The same code, compiled again with these constants: a linear model's step is so short.
        return _steps(memory, ops, at, data, settings, alone, alone, np.bool_(True))
    team, peers = (alone, everyone) if exchange.size else (everyone, alone)
    steps = _steps(memory, ops, at, data, settings, team, peers, np.bool_(False))
    wait_for_all(peers)
    return steps


@expanded
def _steps(
    memory: Array,
    ops: Array,
    at: Regions,
    data: Any,
    settings: Settings,
    team: Team,
    peers: Team,
    is_linear: Any,
) -> int:
    """`team` divides the rows, and `peers` the hidden units."""
    X, y, class_weights, orders, rates, _, exchange = data
    count = 1 if is_linear else len(ops)
    first_op, last_op = ops[0], ops[count - 1]
    optimizer, size, step, powers = settings.optimizer, settings.batch_size, 0, (1.0, 1.0)
    ahead = size if X.nbytes > CACHED_BYTES else len(X)
    for epoch in range(settings.epochs):
        order = orders[epoch % len(orders)]
        for begin in range(0, len(order), size):
            batch = order[np.uint64(begin) : np.uint64(begin + size)]
            loss = (settings.loss, class_weights, total_weight(y, class_weights, batch))
            for number in range(1, count):
                op = ops[np.uint64(number)]
                if op.kind == DENSE:
                    sides = (op.inputs, op.units, op.W, op.unit_row, op.transposed, op.input_row)
                    transpose(memory, sides)
            first, last = share_of(team, len(batch))
            top = first
            while top == first or top < last:  # even without rows: the others wait for it
                rows = batch[np.uint64(top) : np.uint64(min(top + at.block_rows, last))]
                block = Block(len(rows), top, len(batch), step)
                after = begin + (top + len(rows) if top + len(rows) < last else first + ahead)
                coming = order[np.uint64(after) : np.uint64(after + len(rows))]
                gather(memory, first_op, X, y, rows, coming)
                for number in range(count):
                    op = ops[np.uint64(number)]
                    if is_linear or op.kind == OUTPUT:
                        layers.narrow_output(memory, (op, block.rows))
                    elif op.kind == DENSE:
                        dense(memory, op, block.rows)
                    else:
                        other_layer(memory, op, block, team)
                if peers.threads > 1:
                    sum_outputs(memory, last_op, block.rows, peers, exchange)
                output_delta(memory, last_op, y, rows, loss)
                for number in range(count - 1, -1, -1):
                    op = ops[np.uint64(number)]
                    if is_linear or op.kind == OUTPUT:
                        layers.narrow_output_back(memory, (op, block.rows, top - first))
                    elif op.kind == DENSE:
                        dense_back(memory, op, at, block.rows, top > first)
                    else:
                        other_layer_back(memory, op, block, team, top > first)
                top += at.block_rows
            wait_for_all(team)
            powers = next_power(powers[0], optimizer.beta1), next_power(powers[1], optimizer.beta2)
            update(memory, at, optimizer, team, powers, rates[step if len(rates) > 1 else 0])
            wait_for_all(team)
            step += 1
    return step


@expanded
def predict(memory: Array, ops: Array, X: Array, output: Array, counters: Array) -> None:
    """Threads count the rows that they have taken and done. One alone needs no `counters`."""
    top, first, last = -PREDICTION_ROWS, ops[0], ops[-1]
    while True:
        top = fetch_add(counters, 0, PREDICTION_ROWS) if len(counters) else top + PREDICTION_ROWS
        rows = min(PREDICTION_ROWS, len(X) - top)
        if rows <= 0:
            break
        prefetch(X, ((top + rows) * X.shape[1], (len(X) > rows) * rows * X.shape[1]))
        for i in range(rows):
            copy_row(memory, first.input + i * first.input_row, X, top + i)
        for op in ops:
            if op.kind == OUTPUT:
                layers.narrow_output(memory, (op, rows))
            elif op.kind == DENSE:
                dense(memory, op, rows)
            elif op.kind == ACTIVATE:
                layers.activate_only(memory, (op, rows))
            elif op.kind == LAYER_NORM:
                layers.layer_norm(memory, (op, rows))
            elif op.kind == BATCH_NORM:
                layers.batch_norm_by_averages(memory, (op, rows))
            elif op.kind == EMBED:
                embed(memory, op, rows)
            elif op.kind == JOIN:
                layers.add_rows(memory, (op, rows, op.output, op.skip))
        for unit in range(last.units):
            for i in range(rows):
                output[top + i, unit] = memory[np.uint64(last.output + i * last.unit_row + unit)]
        if len(counters):
            fetch_add(counters, SLOT, rows)
