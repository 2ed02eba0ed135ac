"""The layers. Hooks see those with weights or masks, and what lies between shows in the values."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, product

import numpy as np

from backends import Array, Weights
from backends.activations import ACTIVATIONS, Activation, LeakyReLU
from backends.architectures import Layers
from backends.layers import Dense, Dropout, Embedding, Layer, Residual
from bench.scripts.recover.obstacle import Obstacle
from bench.scripts.variants import AnyBatchNorm, AnyLayerNorm, AnyLeakyReLU, TanhGELU
from bench.scripts.watch.trace import Call, Line

# Operations that only move values about, and so are never the one to name.
RESHAPING = {"view", "reshape", "flatten", "squeeze", "unsqueeze", "float", "to", "size", "dim"}
RESHAPING |= {"linear", "Flatten", "Reshape", "cat", "Concatenate", "getitem", "contiguous"}


@dataclass(frozen=True)
class Inputs:
    """How what reaches the first layers becomes the recipe's `X`: numbers, and then codes."""

    embedding: Embedding | None = None
    numbers: Array | slice = field(default_factory=lambda: slice(None))
    """Which columns of the first other layer's input are no embedding's."""
    first_codes: tuple[int, ...] = ()
    sources: Array | None = None
    """For each column of our embedding's output, the script's column, or -1 for padding."""

    def matrix(self, inputs: list[Array]) -> Array:
        *codes, values = (each.reshape(len(each), -1) for each in inputs)
        shifted = (each + first for each, first in zip(codes, self.first_codes, strict=True))
        return np.hstack([values[:, self.numbers], *shifted]).astype(np.float32)

    def weights(self, calls: list[Call], arrays: list[tuple[Array, ...]]) -> Weights:
        """The script's, laid out for our layers. Narrower embeddings are padded with zeros."""
        own = [(c.kind, w) for c, w in zip(calls, arrays, strict=True) if w]
        weights = [tuple(a.astype(np.float64) for a in w) for kind, w in own if kind != "embed"]
        if self.embedding is None or self.sources is None:
            return weights
        for place, layer in enumerate(
            weights
        ):  # up to the first dense layer, inputs keep their order
            is_dense = layer[0].ndim == 2
            moved = [
                np.concatenate([a, 0 * a[:1]])[self.sources] for a in layer[: 1 if is_dense else 4]
            ]
            weights[place] = (*moved, *layer[len(moved) :])
            if is_dense:
                break
        width = self.embedding.width
        tables = [
            np.pad(w[0], [(0, 0), (0, width - w[0].shape[1])]) for k, w in own if k == "embed"
        ]
        return [(np.vstack(tables).astype(np.float64),), *weights]


def inputs_of(calls: list[Call]) -> Inputs:
    embeddings = [call for call in calls if call.kind == "embed"]
    if not embeddings:
        return Inputs()
    if not (following := next((call for call in calls if call.kind != "embed"), None)):
        raise Obstacle("has no dense layer after its embeddings", calls[0].line)
    joined, rows = following.input, len(following.input)
    width = max(call.weights[0].shape[1] for call in embeddings)
    sources, categories, first_codes = list[int](), list[int](), list[int]()
    for call in embeddings:
        size, own_width = call.weights[0].shape
        first_codes.append(sum(categories))
        columns = call.input.size // rows
        categories += [size, *[0] * (columns - 1)]
        for vectors in call.output.reshape(rows, columns, own_width).swapaxes(0, 1):
            found = [_columns_like(each, joined) for each in vectors.T]
            if not all(found):
                raise Obstacle("does more with an embedding than join it to the inputs", call.line)
            sources += [*(places[0] for places in found), *[-1] * (width - own_width)]
    numbers = np.setdiff1d(np.arange(joined.shape[1]), sources)
    embedding = Embedding(width, tuple(categories))
    return Inputs(embedding, numbers, tuple(first_codes), np.append(sources, numbers).astype(int))


def _columns_like(column: Array, values: Array) -> list[int]:
    return (
        np.flatnonzero((values == column[:, None]).all(axis=0)).tolist() if values.ndim == 2 else []
    )


def layers_of(calls: list[Call], inputs: Inputs) -> tuple[Layers, list[Line | None]]:
    """With the line of each layer, in the order of `walk`."""
    calls = [call for call in calls if call.kind != "embed"]
    chain_ = _Chain(calls[0].input)
    for number, call in enumerate(calls):
        layer = _layer(call)
        if number:
            chain_.reach(call)
        chain_.add(layer, call.line, call.output)
    if not isinstance(chain_.layers[-1], Dense):
        raise Obstacle(f"ends in {calls[-1].kind}, and not in a dense layer", calls[-1].line)
    layers, lines = tuple(chain_.layers), [*chain(*chain_.lines)]
    return (
        ((inputs.embedding, *layers), [calls[0].line, *lines])
        if inputs.embedding
        else (layers, lines)
    )


class _Chain:
    """The layers so far. `values[n]` is what went into layer `n`."""

    def __init__(self, first: Array) -> None:
        self.layers: list[Layer] = []
        self.lines: list[list[Line | None]] = []
        self.values = [first]

    def add(self, layer: Layer, line: Line | None, output: Array) -> None:
        self.layers.append(layer)
        self.lines.append([line])
        self.values.append(output)

    def reach(self, call: Call) -> None:
        """Find the activations, and the skip between them, that lead to this call's input."""
        others = [each for each in call.before if each[0] not in RESHAPING]
        line = others[0][1] if others else call.line
        now, goal = self.values[-1], call.input
        if now.shape == goal.shape:
            skips = [n for n, value in enumerate(self.values[:-1]) if value.shape == goal.shape]
            options = [None, *_activations(now, goal)]
            ways = chain(product(options, [None], [None]), product(options, skips[::-1], options))
            for first, skip, second in ways:
                value = first.function(now) if first else now
                joined = value if skip is None else value + self.values[skip]
                if np.allclose(second.function(joined) if second else joined, goal, 3e-6, 3e-6):
                    if first:
                        self.add(first, line, value)
                    if skip is not None:
                        self._close_branch(skip, line, joined)
                    if second:
                        self.add(second, others[-1][1] if others else line, goal)
                    return
        name = others[0][0] if others else "an operation"
        raise Obstacle(f"uses {name} in a way that the recipe's layers do not have", line)

    def _close_branch(self, first: int, line: Line | None, output: Array) -> None:
        self.layers[first:] = [Residual(tuple(self.layers[first:]))]
        self.lines[first:] = [[line, *chain(*self.lines[first:])]]
        self.values[first + 1 :] = [output]


def _activations(before: Array, after: Array) -> Iterator[Activation]:
    yield from ACTIVATIONS.values()
    yield TanhGELU()
    if (below := before < 0).any():
        leak = float(f"{np.median(after[below] / before[below]):.4g}")
        yield from (AnyLeakyReLU(each) for each in (leak, 0.2, 0.3) if each != LeakyReLU.leak)


def _layer(call: Call) -> Layer:
    settings, arrays = call.settings, len(call.weights)
    if call.input.ndim == 2:
        if call.kind == "dense" and call.weights[0].ndim == 2:
            return Dense(call.weights[0].shape[1], bias=arrays > 1)
        if call.kind == "dropout":
            return Dropout(settings["rate"])
        if call.kind == "layer-norm" and arrays == 2:
            return AnyLayerNorm(settings["epsilon"])
        if call.kind == "batch-norm" and arrays == 4:
            return AnyBatchNorm(
                settings["epsilon"], round(settings["momentum"], 9), settings["unbiased"]
            )
    known = call.kind in ("dense", "dropout", "layer-norm", "batch-norm")
    form = f" in a form, on inputs of shape {call.input.shape}, that" if known else ", which"
    raise Obstacle(f"uses {call.kind}{form} the recipe's layers do not have", call.line)
