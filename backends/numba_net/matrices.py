"""Products, transposes and copies of matrices. A matrix is its offset and its strides."""

from itertools import product
from typing import Any

import numpy as np

from backends.numba_net.compiled import compiled
from backends.numba_net.vectors import REGISTERS, Memory, Value, Variable, lanes_of, operation
from backends.protocol import Array

# A tile's sums stay in registers.
TILE_ROWS, TILE_VECTORS = 6, REGISTERS // 8
# A lone row needs this many sums under way, or each would wait for its own last addition.
ROW_VECTORS = 8

# What a tile does with its sums before it stores them.
KEEP, RELU, GATE = range(3)


@compiled
def multiply(memory: Array, shape: Any, a: Any, b: Any, c: Any, first: Any, finish: Any) -> None:
    """`c = finish(first + a @ b)`. `a` has a stride in both directions, so it may be a transpose.

    `GATE` keeps a sum only where another matrix, laid out like `c`, is positive.
    """
    rows, depth, columns = shape
    how, gate = finish
    lanes = lanes_of(memory)
    vectors, v = -(-columns // lanes), 0
    while v < vectors:
        width, j = min(ROW_VECTORS if rows == 1 else TILE_VECTORS, vectors - v), v * lanes
        for i in range(0, rows, TILE_ROWS):
            size = (min(TILE_ROWS, rows - i), width, depth, how)
            left, right = (a[0] + i * a[1], a[1], a[2]), (b[0] + j, b[1])
            result = (c[0] + i * c[1] + j, c[1])
            start = (first[0] + i * first[1] + j, first[1])
            _tile(memory, size + left + right + result + start + (gate + i * c[1] + j,))
        v += width


@operation
def _tile(m: Memory, rows: Value, width: Value, depth: Value, finish: Value, *at: Value) -> None:
    a, a_row, a_step, b, b_row, c, c_row, first, first_row, gate = at
    shapes = [(1, span) for span in range(1, ROW_VECTORS + 1)]
    shapes += product(range(2, TILE_ROWS + 1), range(1, TILE_VECTORS + 1))
    cases = {height * ROW_VECTORS + span: (height, span) for height, span in shapes}
    for case in m.switch(rows * ROW_VECTORS + width, cases):
        height, span = cases[case]
        columns = range(0, span * m.lanes, m.lanes)
        sums = {
            (i, j): Variable(m[first + i * first_row + j])
            for i, j in product(range(height), columns)
        }
        for k in m.range(depth):
            right = {j: m[b + k * b_row + j] for j in columns}
            for i in range(height):
                left = m.number(a + k * a_step + i * a_row)
                for j in columns:
                    sums[i, j].value = m.call("fmuladd", left, right[j], sums[i, j].value)
        for how in m.switch(finish, (KEEP, RELU, GATE)):
            for (i, j), total in sums.items():
                value: Any = total.value
                if how == RELU:
                    value = np.maximum(value, 0)
                elif how == GATE:
                    value = np.where(m[gate + i * c_row + j] > 0, value, 0)
                m[c + i * c_row + j] = value


@operation
def dot(m: Memory, a: Value, b: Value, width: Value) -> Value:
    total = Variable(m.vector(0))
    for j in m.columns(width):
        total.value += m[a + j] * m[b + j]
    return m.total(total.value)


@operation
def transpose(m: Memory, rows: Value, width: Value, *at: Value) -> None:
    """In squares of one vector's side, by interleaving a square's rows again and again."""
    source, source_row, target, target_row = at
    half = m.lanes // 2
    interleavings = [[h + n // 2 + n % 2 * m.lanes for n in range(m.lanes)] for h in (0, half)]
    for i in m.columns(rows):
        for j in m.columns(width):
            square = [m[source + (i + n) * source_row + j] for n in range(m.lanes)]
            for _ in range(half.bit_length()):
                square = [
                    m.shuffle(square[n], square[half + n], lanes)
                    for n in range(half)
                    for lanes in interleavings
                ]
            for n, row in enumerate(square):
                m[target + (j + n) * target_row + i] = row


@operation
def copy(m: Memory, target: Value, values: Memory, source: Value, width: Value) -> None:
    """Whole vectors are read and written, with zeros after the first `width` numbers."""
    for j in m.columns(width):
        m[target + j] = m.within(j, width, values[source + j])


@operation
def add(m: Memory, target: Value, source: Value, width: Value) -> None:
    """`source` is read in whole vectors, but only its first `width` numbers are added."""
    for j in m.columns(width):
        m[target + j] += m.within(j, width, m[source + j])


@operation
def prefetch(m: Memory, at: Value, width: Value) -> None:
    for j in m.columns(width):
        m.prefetch(at + j)
    m.prefetch(at + width - 1)
