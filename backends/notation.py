"""Layers as one line of text, such as `dense:64 batch-norm gelu 2*residual(dense:64 relu)`."""

import re
from collections.abc import Iterator, Sequence
from itertools import count

from backends.activations import ACTIVATIONS
from backends.architectures import Layers, without_idle_biases
from backends.layers import BatchNorm, Dense, Dropout, Embedding, Layer, LayerNorm, Residual

MAX_LAYERS, MAX_DEPTH = 2000, 10
MAX_GROUP = 6  # longer runs of layers are written out, even if they repeat

_TOKEN = re.compile(r"(?:(\d+) ?\* ?)?((?:residual ?)?\(|[a-z][a-z_-]*(?: ?: ?[\d.e-]+)?|\)|[^ ]+)")


def write_line(layers: Sequence[Layer]) -> str:
    words, parts = [write_layer(layer) for layer in layers], []
    while words:
        size = max(range(1, MAX_GROUP + 1), key=lambda size: (_repeats(words, size) - 1) * size)
        times, group = _repeats(words, size), " ".join(words[:size])
        parts.append(group if times == 1 else f"{times}*{group if size == 1 else f'({group})'}")
        del words[: times * size]
    return " ".join(parts)


def _repeats(words: list[str], size: int) -> int:
    """How many times in a row the first so many words stand."""
    return next(n for n in count(1) if words[n * size : (n + 1) * size] != words[:size])


def write_layer(layer: Layer) -> str:
    match layer:
        case Dense(size) | Embedding(size) | Dropout(size):
            return f"{layer.name}:{size}"
        case Residual(branch):
            return f"{layer.name}({write_line(branch)})"
    return layer.name


def read_line(line: str) -> Layers:
    """Raises `ValueError`. Commas or arrows may stand for the spaces."""
    text = " ".join(re.sub(r"-?>|,|→", " ", line.casefold()).split())
    if text.count("(") != text.count(")"):
        raise ValueError("its brackets do not match")
    tokens = iter(_TOKEN.findall(text))
    layers, _ = _read_group(tokens, depth=0)
    return without_idle_biases(layers)


def _read_group(tokens: Iterator[tuple[str, str]], depth: int) -> tuple[Layers, int]:
    """The layers up to the closing bracket, and how many they are with those inside them."""
    layers: list[Layer] = []
    size = 0
    for repeats, word in tokens:
        if word == ")":
            if not depth:
                raise ValueError("its brackets do not match")
            break
        if word.endswith("(") and depth < MAX_DEPTH:
            group, inside = _read_group(tokens, depth + 1)
            group = group if word == "(" else (Residual(group),)
        else:
            group, inside = (_read_layer(word),), 1
        if not (times := int(repeats or 1)):
            raise ValueError("0* would repeat nothing")
        if (size := size + times * inside) > MAX_LAYERS:
            raise ValueError(f"a network has at most {MAX_LAYERS:,} layers")
        layers += group * times
    if not layers:
        raise ValueError("a pair of brackets is empty" if depth else "it names no layer")
    return tuple(layers), size


def _read_layer(word: str) -> Layer:
    plain = {**ACTIVATIONS, BatchNorm.name: BatchNorm(), LayerNorm.name: LayerNorm()}
    name, _, size = re.sub(r"[ _]", "", word).partition(":")
    match name:
        case Dense.name | Embedding.name:
            if not (size.isdecimal() and int(size)):
                raise ValueError(f"{name} takes a width from 1, as in {name}:16")
            return Dense(int(size)) if name == Dense.name else Embedding(int(size))
        case Dropout.name:
            if not (re.fullmatch(r"[\d.]*\d(e-\d+)?", size) and 0 < float(size) < 1):
                raise ValueError("dropout takes a share between 0 and 1, as in dropout:0.1")
            return Dropout(float(size))
    for known, layer in plain.items():
        if name.replace("-", "") == known.replace("-", "") and not size:
            return layer
    choices = ", ".join(["dense:N", "dropout:P", "embed:N", "residual(...)", *plain])
    raise ValueError(f"{word!r} is no layer. Choose from: {choices}")
