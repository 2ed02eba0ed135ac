"""From layers to a list of operations, and where all that they use lies in one array.

    parameters | means | squares | a 1 | zeros | what threads share | thread 0 | thread 1 | ...

A thread has a gradient laid out like the parameters, and then its own buffers. A last layer
with few outputs has its weights stored transposed, so that vectors run along its inputs.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from backends import layers
from backends.activations import ACTIVATIONS, Activation, ReLU
from backends.numba_net.layers import SHARED_ROWS
from backends.numba_net.matrices import GATE, RELU
from backends.numba_net.vectors import VECTOR_BYTES
from backends.protocol import Array

DENSE, OUTPUT, ACTIVATE, LAYER_NORM, BATCH_NORM, EMBED, FORK, JOIN = range(8)

# Offsets within a thread's own part.
OWN = (
    *("input", "output", "delta", "below"),  # `delta` and `below` are the gradients of those two
    *("dW", "db", "transposed", "slopes", "statistics", "running", "skip"),
)
INTEGERS = (
    *("kind", "inputs", "units", "input_row", "unit_row"),  # widths, and their padded strides
    *("W", "b", "size"),  # offsets among the parameters, and how many it has with their padding
    *("has_bias", "needs_below", "finish", "finish_back"),  # of a dense layer
    *("activation", "drops", "drop_below", "seed"),
    *("shared", "shared_size"),  # of BatchNorm
    *("code_columns", "width"),  # of an embedding
)
OPERATION = np.dtype([*((name, np.int64) for name in (*INTEGERS, *OWN)), ("scale", np.float64)])

Op = defaultdict[str, Any]


class Regions(NamedTuple):
    parameters: int
    one: int
    zeros: int
    norms: int
    """Where each thread tells the squared norm of its share of the gradient."""
    first_thread: int
    thread_size: int
    block_rows: int


def operations(network: Sequence[layers.Layer], inputs: int) -> Iterator[Op]:
    """Neighbours become one operation where they can: a ReLU between dense layers costs nothing."""
    left, finish_back = list(network), 0
    while left:
        layer = left.pop(0)
        op: Op = defaultdict(int, inputs=inputs, units=layer.outputs(inputs))
        match layer:
            case layers.Dense(_, bias):
                op.update(kind=DENSE, has_bias=bias, finish_back=finish_back)
                finish_back = 0
                if len(left) > 1 and left[0] == ReLU() and isinstance(left[1], layers.Dense):
                    left.pop(0)
                    op["finish"], finish_back = RELU, GATE
            case Activation():
                op.update(kind=ACTIVATE, activation=1 + list(ACTIVATIONS).index(layer.name))
                if left and isinstance(dropout := left[0], layers.Dropout):
                    left.pop(0)
                    op.update(_dropping(dropout.rate))
            case layers.Dropout(rate):
                op.update(_dropping(rate), kind=ACTIVATE)
            case layers.LayerNorm():
                op["kind"] = LAYER_NORM
            case layers.BatchNorm():
                op["kind"] = BATCH_NORM
            case layers.Embedding(width, categories):
                op.update(kind=EMBED, code_columns=len(categories), width=width)
                op["size"] = sum(categories) * width
            case layers.Residual(branch):
                yield defaultdict(int, op, kind=FORK)
                yield from operations(branch, inputs)
                op["kind"] = JOIN
            case _:
                raise NotImplementedError(f"does not support {layer.name}")
        yield op
        inputs = op["units"]


def products(ops: Sequence[Op]) -> int:
    """The multiplications that one row takes on its way forward."""
    return sum((op["inputs"] + 1) * op["units"] for op in ops if op["kind"] in (DENSE, OUTPUT))


def load(views: layers.Weights, weights: layers.Weights) -> None:
    for own, arrays in zip(views, weights, strict=True):
        for view, array in zip(own, arrays, strict=True):
            view[:] = array


def _dropping(rate: float) -> dict[str, Any]:
    return {"drops": 1, "drop_below": int(rate * 2**32), "scale": 1 / (1 - rate)}


class Layout:
    def __init__(self, ops: list[Op], dtype: str, threads: int, block_rows: int) -> None:
        self.ops, self.block_rows, self.itemsize = ops, block_rows, np.dtype(dtype).itemsize
        self.lanes, self.line = VECTOR_BYTES // self.itemsize, 64 // self.itemsize
        if ops[-1]["units"] <= max(1, self.lanes // 4):
            ops[-1]["kind"] = OUTPUT
        for op in ops:
            op.update(input_row=self._stride(op["inputs"]), unit_row=self._stride(op["units"]))
            op["needs_below"] = op is not ops[0]

        self._end = 0
        self._place_parameters()
        parameters = self._take(0)
        self._place_values()
        self._place_deltas()
        thread_size, self._end = self._take(0), 3 * parameters
        one, zeros = self._take(1), self._take(max(max(o["input_row"], o["unit_row"]) for o in ops))
        norms = self._take(threads * self.line)
        for op in ops:
            if op["kind"] in (DENSE, OUTPUT) and not op["has_bias"]:
                op["b"] = zeros
            if op["kind"] == BATCH_NORM:
                op["shared_size"] = _round_up(SHARED_ROWS * op["unit_row"], self.line)
                op["shared"] = self._take(threads * op["shared_size"])
        first = self._take(threads * thread_size)
        self.regions = Regions(parameters, one, zeros, norms, first, thread_size, block_rows)

        raw = np.zeros(self._end + self.line, dtype)
        self.memory = raw[-raw.ctypes.data % 64 // self.itemsize :]
        self.memory[one] = 1
        records = [tuple(op[name] for name in (*INTEGERS, *OWN, "scale")) for op in ops]
        self.tables = np.array([records] * threads, OPERATION)
        """For each thread, the operations with its own offsets."""
        for name in OWN:
            self.tables[name] += first + thread_size * np.arange(threads)[:, None]

    def views(self) -> layers.Weights:
        """The recipe's weights, as windows on the memory. Running averages are thread 0's."""
        return [arrays for op in self.tables[0] if (arrays := self._views_of(op))]

    def _views_of(self, op: Any) -> tuple[Array, ...]:
        def matrix(at: int, rows: int, width: int, stride: int) -> Array:
            return self.memory[at:][: rows * stride].reshape(rows, stride)[:, :width]

        kind, W, inputs, units = op["kind"], op["W"], op["inputs"], op["units"]
        b = self.memory[op["b"] :][:units]
        if kind == DENSE:
            return (matrix(W, inputs, units, op["unit_row"]), b)[: 1 + op["has_bias"]]
        if kind == OUTPUT:
            return (matrix(W, units, inputs, op["input_row"]).T, b)[: 1 + op["has_bias"]]
        if kind == EMBED:
            return (self.memory[W:][: op["size"]].reshape(-1, op["width"]),)
        if kind == LAYER_NORM:
            return self.memory[W:][:units], b
        if kind == BATCH_NORM:
            return self.memory[W:][:units], b, *matrix(op["running"], 2, units, op["unit_row"])
        return ()

    def _place_parameters(self) -> None:
        for op in self.ops:
            kind, inputs, row = op["kind"], op["inputs"], op["unit_row"]
            # Transposing reads whole squares. Rows beyond W must be zeros, unless a gate is shut.
            if kind == DENSE and op["needs_below"] and not op["finish_back"]:
                inputs = _round_up(inputs, self.lanes)
            W, b = {
                DENSE: (inputs * row, row * op["has_bias"]),
                OUTPUT: (op["units"] * op["input_row"], row * op["has_bias"]),
                EMBED: (_round_up(op["size"], self.lanes) + self.lanes, 0),
                LAYER_NORM: (row, row),
                BATCH_NORM: (row, row),
            }.get(kind, (0, 0))
            op["W"] = op["dW"] = self._end
            op["b"] = op["db"] = self._end + W
            op["size"] = op["size"] or W + b
            self._end += W + b

    def _place_values(self) -> None:
        """An operation writes over its input, unless that is still needed."""
        current, forks = self._block(self.ops[0]["input_row"]), []
        for op in self.ops:
            kind, row = op["kind"], op["unit_row"]
            op["input"] = current
            if kind == FORK:
                forks.append(current)
            elif kind == JOIN:
                op["skip"] = forks.pop()
            elif kind != ACTIVATE or current in forks:
                current = self._block(row)
            op["output"] = current
            if kind == ACTIVATE:
                op["slopes"] = self._block(row)
            elif kind == LAYER_NORM:
                op["statistics"] = self._block(2 * self.lanes)
            elif kind == BATCH_NORM:
                op["statistics"], op["running"] = self._take(4 * row), self._take(2 * row)
            elif kind == DENSE and op["needs_below"]:
                op["transposed"] = self._take(row * op["input_row"])

    def _place_deltas(self) -> None:
        """Gradients take turns in as few buffers as they can, which so stay in the cache."""
        buffers: dict[int, int] = {}
        widest = max(op["input_row"] for op in self.ops)
        current, joins = self.ops[-1]["output"], []
        for op in reversed(self.ops):
            op["delta"] = current
            if op["kind"] == JOIN:
                joins.append(current)
            elif op["kind"] == FORK:
                op["skip"] = joins.pop()
            elif current in joins or (op["kind"] in (DENSE, OUTPUT) and op["needs_below"]):
                free = next(n for n in count() if buffers.get(n) not in (current, *joins))
                current = buffers[free] = buffers.get(free) or self._block(widest)
            op["below"] = current

    def _stride(self, width: int) -> int:
        padded = _round_up(width, self.lanes)
        # Rows that lie a multiple of 1,024 bytes apart would share cache sets.
        return padded + self.line if padded * self.itemsize % 1024 == 0 else padded

    def _block(self, stride: int) -> int:
        """With a vector to spare, for copies that overshoot."""
        return self._take(self.block_rows * stride + self.lanes)

    def _take(self, size: int) -> int:
        start = _round_up(self._end, self.line)
        self._end = start + size
        return start


def _round_up(number: int, multiple: int) -> int:
    return number + -number % multiple
