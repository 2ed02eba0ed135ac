"""The layers that are no large matrix product. `op` is a record of `layout.OPERATION`.

Each keeps the padding of its rows at zero, since products and sums run over it.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from backends.activations import ACTIVATIONS
from backends.layers import NORM_EPSILON, NORM_MOMENTUM
from backends.numba_net.vectors import Memory, Value, Variable, operation

# What a thread tells the others of its rows, each as one row of `op.shared`.
COUNT, MEAN, SQUARES, GAMMA_GRADIENT, BETA_GRADIENT = range(SHARED_ROWS := 5)


def dropout_draws(positions: Any, seed: Any, step: Any) -> Any:
    """A random 32-bit word for each position in a batch. NumPy's arrays will do as well."""
    return _hash(positions + _hash(seed + step))


def _hash(word: Any) -> Any:
    """The first two rounds of Wellons's `lowbias32`; the third changes only low bits."""
    word = (word ^ (word >> 16)) * 0x21F0AAAD
    return (word ^ (word >> 15)) * 0x735A2D97


def _cells(m: Memory, op: Any, rows: Value) -> Iterator[tuple[Value, Value]]:
    """A loop over every vector of a block: its offset, and its column."""
    for i in m.range(rows):
        for j in m.columns(op.units):
            yield i * op.unit_row + j, j


@operation
def narrow_output(m: Memory, op: Any, rows: Value) -> None:
    """A last layer whose outputs fit in one vector. Its vectors run along the inputs."""
    for i in m.range(rows):
        outputs = Variable(m[op.b])
        for unit in m.range(op.units):
            total = Variable(m.vector(0))
            for j in m.columns(op.inputs):
                total.value += (
                    m[op.input + i * op.input_row + j] * m[op.W + unit * op.input_row + j]
                )
            outputs.value += m.only_lane(unit, m.total(total.value))
        m[op.output + i * op.unit_row] = outputs.value


@operation
def narrow_output_back(m: Memory, op: Any, rows: Value, adds: Value) -> None:
    """In one pass over its inputs. It gates their gradients if a ReLU lies below."""
    least = np.where(m.vector(op.finish_back) > 0, 0, -np.inf)

    def so_far(at: Value, count: Value) -> Any:
        return np.where(m.vector(count) > 0, m[at], 0)

    for needs_below in m.switch(op.needs_below, (0, 1)):
        for unit in m.range(op.units):
            for j in m.columns(op.inputs):
                own = unit * op.input_row + j
                weights, gradient = m[op.W + own], Variable(so_far(op.dW + own, adds))
                for i in m.range(rows):
                    x, delta = (
                        m[op.input + (at := i * op.input_row + j)],
                        m.number(op.delta + i * op.unit_row + unit),
                    )
                    gradient.value += delta * x
                    if needs_below:
                        m[op.below + at] = so_far(op.below + at, unit) + np.where(
                            x > least, delta * weights, 0
                        )
                m[op.dW + own] = gradient.value
    for _ in m.range(op.has_bias):
        gradient = Variable(so_far(op.db, adds))
        for i in m.range(rows):
            gradient.value += m[op.delta + i * op.unit_row]
        m[op.db] = gradient.value


@operation
def activate(m: Memory, op: Any, rows: Value, first_row: Value, step: Value) -> None:
    """An activation, dropout or both. The way back needs only the slopes that this leaves."""
    activations: list[Any] = [None, *ACTIVATIONS.values()]
    seed = Value(m, m.convert(op.seed, m.words))
    for case in m.switch(op.activation * 2 + op.drops, range(2 * len(activations))):
        activation, drops = activations[case // 2], case % 2
        for i in m.range(rows):
            for j in m.columns(op.units):
                x = m[op.input + (at := i * op.unit_row + j)]
                y, slope = (activation.function(x), activation.slope(x)) if activation else (x, 1)
                factor: Any = m.within(j, op.units, op.scale if drops else 1)
                if drops:
                    positions = m.lane_numbers() + ((first_row + i) * op.units + j)
                    factor = np.where(
                        dropout_draws(positions, seed, step) < op.drop_below, 0, factor
                    )
                m[op.output + at], m[op.slopes + at] = factor * y, factor * slope


@operation
def activate_only(m: Memory, op: Any, rows: Value) -> None:
    """For prediction, which has no dropout and needs no slopes."""
    activations = dict(enumerate(ACTIVATIONS.values(), 1))
    for case in m.switch(op.activation, activations):
        for at, j in _cells(m, op, rows):
            m[op.output + at] = m.within(j, op.units, activations[case].function(m[op.input + at]))


@operation
def activate_back(m: Memory, op: Any, rows: Value) -> None:
    for at, _ in _cells(m, op, rows):
        m[op.below + at] = m[op.delta + at] * m[op.slopes + at]


@operation
def add_rows(m: Memory, op: Any, rows: Value, target: Value, source: Value) -> None:
    for at, _ in _cells(m, op, rows):
        m[target + at] += m[source + at]


@operation
def layer_norm(m: Memory, op: Any, rows: Value) -> None:
    """In two loops, so that the processor works on the next row while it waits for a root."""
    share = 1 / m.vector(op.units)
    for i in m.range(rows):
        row, total, squares = (
            op.input + i * op.unit_row,
            Variable(m.vector(0)),
            Variable(m.vector(0)),
        )
        for j in m.columns(op.units):
            total.value += m[row + j]
        mean = m.total(total.value) * share
        for j in m.columns(op.units):
            squares.value += np.square(m.within(j, op.units, m[row + j] - mean))
        kept = op.statistics + 2 * m.lanes * i
        m[kept], m[kept + m.lanes] = mean, _inverse_spread(m.total(squares.value) * share)
    for i in m.range(rows):
        kept = op.statistics + 2 * m.lanes * i
        mean, inverse_spread = m[kept], m[kept + m.lanes]
        for j in m.columns(op.units):
            z = (m[op.input + (at := i * op.unit_row + j)] - mean) * inverse_spread
            m[op.output + at] = z * m[op.W + j] + m[op.b + j]


@operation
def layer_norm_back(m: Memory, op: Any, rows: Value) -> None:
    """It adds to the gradients that are there."""
    share = 1 / m.vector(op.units)
    for i in m.range(rows):
        kept = op.statistics + 2 * m.lanes * i
        mean, inverse_spread = m[kept], m[kept + m.lanes]
        along_mean, along_z = Variable(m.vector(0)), Variable(m.vector(0))
        for j in m.columns(op.units):
            delta = m[op.delta + (at := i * op.unit_row + j)]
            z, dz = (m[op.input + at] - mean) * inverse_spread, delta * m[op.W + j]
            m[op.dW + j] += delta * z
            m[op.db + j] += delta
            along_mean.value += dz
            along_z.value += dz * z
        mean_dz, mean_dz_z = (m.total(each.value) * share for each in (along_mean, along_z))
        for j in m.columns(op.units):
            z = (m[op.input + (at := i * op.unit_row + j)] - mean) * inverse_spread
            dz = m[op.delta + at] * m[op.W + j] - mean_dz - z * mean_dz_z
            m[op.below + at] = m.within(j, op.units, dz * inverse_spread)


@operation
def share_moments(m: Memory, op: Any, rows: Value, thread: Value) -> None:
    """BatchNorm's first half: the moments of this thread's rows."""
    count, mean, squares = (_shared(op, thread, row) for row in (COUNT, MEAN, SQUARES))
    for j in m.columns(op.units):
        m[count + j], m[mean + j], m[squares + j] = rows, 0, 0
    for at, j in _cells(m, op, rows):
        m[mean + j] += m[op.input + at]
    for j in m.columns(op.units):
        m[mean + j] /= np.maximum(m[count + j], 1)
    for at, j in _cells(m, op, rows):
        m[squares + j] += np.square(m[op.input + at] - m[mean + j])


@operation
def batch_norm(m: Memory, op: Any, rows: Value, threads: Value, batch: Value) -> None:
    """The second half, once all threads have shared their moments."""
    means, spreads = op.statistics, op.statistics + op.unit_row
    for j in m.columns(op.units):
        total, squares = Variable(m.vector(0)), Variable(m.vector(0))
        for other in m.range(threads):
            total.value += m[_shared(op, other, COUNT) + j] * m[_shared(op, other, MEAN) + j]
        mean = total.value / batch
        for other in m.range(threads):
            count, own_mean, own = (m[_shared(op, other, r) + j] for r in (COUNT, MEAN, SQUARES))
            squares.value += own + count * np.square(own_mean - mean)
        m[means + j], m[spreads + j] = mean, _inverse_spread(squares.value / batch)
        for at, new in [
            (op.running, mean),
            (op.running + op.unit_row, squares.value / (batch - 1)),
        ]:
            m[at + j] += NORM_MOMENTUM * (new - m[at + j])
    _normalise(m, op, rows, means, spreads)


@operation
def batch_norm_by_averages(m: Memory, op: Any, rows: Value) -> None:
    for j in m.columns(op.units):
        m[op.statistics + j] = _inverse_spread(m[op.running + op.unit_row + j])
    _normalise(m, op, rows, op.running, op.statistics)


def _normalise(m: Memory, op: Any, rows: Value, means: Value, spreads: Value) -> None:
    for at, j in _cells(m, op, rows):
        z = (m[op.input + at] - m[means + j]) * m[spreads + j]
        m[op.output + at] = z * m[op.W + j] + m[op.b + j]


@operation
def share_gradients(m: Memory, op: Any, rows: Value, thread: Value) -> None:
    """The first half of BatchNorm's way back. It adds to the gradients that are there."""
    means, spreads = op.statistics, op.statistics + op.unit_row
    for at, j in _cells(m, op, rows):
        delta = m[op.delta + at]
        m[op.dW + j] += delta * ((m[op.input + at] - m[means + j]) * m[spreads + j])
        m[op.db + j] += delta
    for j in m.columns(op.units):
        m[_shared(op, thread, GAMMA_GRADIENT) + j] = m[op.dW + j]
        m[_shared(op, thread, BETA_GRADIENT) + j] = m[op.db + j]


@operation
def batch_norm_back(m: Memory, op: Any, rows: Value, threads: Value, batch: Value) -> None:
    means, spreads, along_z, along_mean = (op.statistics + n * op.unit_row for n in range(4))
    for j in m.columns(op.units):
        for target, row in [(along_z, GAMMA_GRADIENT), (along_mean, BETA_GRADIENT)]:
            total = Variable(m.vector(0))
            for other in m.range(threads):
                total.value += m[_shared(op, other, row) + j]
            m[target + j] = total.value / batch
    for at, j in _cells(m, op, rows):
        z = (m[op.input + at] - m[means + j]) * m[spreads + j]
        centred = m[op.delta + at] - m[along_mean + j] - z * m[along_z + j]
        m[op.below + at] = centred * (m[op.W + j] * m[spreads + j])


def _shared(op: Any, thread: Value, row: int) -> Value:
    return op.shared + thread * op.shared_size + row * op.unit_row


def _inverse_spread(variance: Any) -> Value:
    return 1 / np.sqrt(variance + NORM_EPSILON)
