"""The gradient of a batch's loss, for a block of its rows."""

from typing import Any

import numpy as np

from backends.activations import Sigmoid
from backends.losses import HUBER_DELTA
from backends.numba_net.compiled import inlined
from backends.numba_net.vectors import Memory, Value, Variable, operation
from backends.protocol import Array

SLOPES: dict[str, Any] = {
    "squared": lambda output, truth: 2 * (output - truth),
    "absolute": lambda output, truth: np.where(output > truth, 1, np.where(output < truth, -1, 0)),
    "huber": lambda output, truth: np.minimum(
        np.maximum(output - truth, -HUBER_DELTA), HUBER_DELTA
    ),
    "binary": lambda output, truth: Sigmoid().function(output) - truth,
}
KINDS = (*SLOPES, "multiclass")
MULTICLASS = KINDS.index("multiclass")


@inlined
def total_weight(y: Array, class_weights: Array, batch: Array) -> float:
    if not len(class_weights):
        return len(batch)
    total = 0.0
    for row in batch:
        total += class_weights[int(y[row])]
    return total


@inlined
def output_delta(memory: Array, last: Any, y: Array, rows: Array, loss: Any) -> None:
    """Turn the outputs into their gradients, in place."""
    kind, class_weights, total = loss
    even_share, first, stride = memory.dtype.type(1 / total), last.output, last.unit_row
    for i in range(len(rows)):
        truth = y[np.uint64(rows[np.uint64(i)])]
        share = even_share * class_weights[int(truth)] if len(class_weights) else even_share
        if kind == MULTICLASS:
            _softmax_delta(memory, (first + i * stride, last.units, np.int64(truth), share))
        else:
            _delta(memory, (first + i * stride, kind, truth, share))


@operation
def _delta(m: Memory, at: Value, kind: Value, truth: Value, share: Value) -> None:
    slopes = dict(enumerate(SLOPES.values()))
    for case in m.switch(kind, slopes):
        m[at] = np.where(m.lane_numbers() < 1, slopes[case](m[at], m.vector(truth)) * share, 0)


@operation
def _softmax_delta(m: Memory, at: Value, classes: Value, label: Value, share: Value) -> None:
    largest, total = Variable(m.number(at)), Variable(m.vector(0))
    for j in m.columns(classes):
        largest.value = np.maximum(largest.value, m.within(j, classes, m[at + j], -np.inf))
    top = m.total(largest.value, np.maximum)
    for j in m.columns(classes):
        m[at + j] = exponentials = m.within(j, classes, np.exp(m[at + j] - top))
        total.value += exponentials
    factor = m.vector(share) / m.total(total.value)
    for j in m.columns(classes):
        m[at + j] = m[at + j] * factor - m.only_lane(label - j, share)
