"""Differences in the layers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from backends.activations import Activation, LeakyReLU
from backends.architectures import Layers, without_idle_biases
from backends.layers import (
    BatchNorm,
    Dense,
    Dropout,
    Embedding,
    Layer,
    LayerNorm,
    Residual,
    every_layer,
)
from backends.notation import write_layer, write_line
from bench.formatting import format_list
from bench.scripts.compare.difference import Difference, Lines, Pair
from bench.scripts.training import Training
from bench.scripts.variants import AnyLeakyReLU, TanhGELU

# What may come or go without changing the rest of a network's shape.
OPTIONAL = {"dropout": (Dropout,), "normalisation": (BatchNorm, LayerNorm)}


@dataclass(frozen=True)
class Setting:
    """One attribute of one kind of layer."""

    about: str
    kind: type[Layer]
    name: str
    words: Callable[[Any], str]
    advice: Callable[[Pair, Any], str] = lambda *_: ""


SETTINGS = (
    Setting("width", Dense, "units", "{} units".format, lambda _, n: f"Use {n} units."),
    Setting("embedding", Embedding, "width", "{} wide".format, lambda _, n: f"Make it {n} wide."),
    Setting("dropout rate", Dropout, "rate", "drops {:g}".format, lambda _, p: f"Drop {p:g}."),
    Setting(
        "BatchNorm's momentum",
        BatchNorm,
        "momentum",
        "averages take {:g} from each batch".format,
        lambda pair, m: f"Pass momentum={pair.advice(f'{m:g}', f'{1 - m:g}')}.",
    ),
    *(
        Setting(
            f"{title}'s epsilon",
            kind,
            "epsilon",
            "{:g}".format,
            lambda pair, eps: f"Pass {pair.advice('eps', 'epsilon')}={eps:g}.",
        )
        for title, kind in (("BatchNorm", BatchNorm), ("LayerNorm", LayerNorm))
    ),
    Setting(
        "BatchNorm's running variance", BatchNorm, "unbiased", ["biased", "unbiased"].__getitem__
    ),
)


def layer_differences(pair: Pair) -> Iterator[Difference]:
    a, b = (each.layers for each in pair.trainings)
    if a is None or b is None or isinstance(a[0], Embedding) != isinstance(b[0], Embedding):
        return  # an embedding in only one is a difference in the data
    if a[-1].outputs(0) != b[-1].outputs(0):
        sides = (f"{layers[-1].outputs(0)} in the last layer" for layers in (a, b))
        change = f"End in {a[-1].outputs(0)}, with the loss that suits that."
        lines = pair.first.layer_lines[-1], pair.second.layer_lines[-1]
        yield Difference(
            "layers",
            "outputs",
            tuple(sides),
            lines,
            change,
            pair.copying("layers", "y", "objective"),
        )
        b = (*b[:-1], a[-1])
    if _shape(a) == _shape(b):
        yield from _settings(pair, a, b)
        return
    kinds = next((k for k in OPTIONAL if _shape(a, OPTIONAL[k]) == _shape(b, OPTIONAL[k])), None)
    ours, theirs = (_shape(each) for each in (a, b))
    place = next(
        (n for n, (x, y) in enumerate(zip(ours, theirs, strict=False)) if x[0] != y[0]), -1
    )
    sides = (write_line(layers) for layers in (a, b))
    change = f"Use the layers {write_line(a)}."
    yield Difference(
        "layers",
        kinds or "layers",
        tuple(sides),
        _lines(pair, place),
        change,
        pair.copying("layers"),
    )


def _shape(layers: Layers, without: tuple[type[Layer], ...] = ()) -> list[tuple[str, int]]:
    """The kind of each layer, with how many lie inside it."""
    return [
        (
            "activation" if isinstance(layer, Activation) else layer.name,
            len(_shape(layer.branch, without)) if isinstance(layer, Residual) else 0,
        )
        for layer in every_layer(layers)
        if not isinstance(layer, without)
    ]


def _settings(pair: Pair, a: Layers, b: Layers) -> Iterator[Difference]:
    """For networks of one shape. A setting that differs in several layers is one difference."""
    ours: list[Any] = every_layer(a)
    theirs = every_layer(b)

    def difference(about: str, places: list[int], words: Any, change: str, take: Any) -> Difference:
        def introduce(training: Training) -> Training:
            assert training.layers
            flat = [
                take(x, theirs[n]) if n in places else x
                for n, x in enumerate(every_layer(training.layers))
            ]
            return replace(training, layers=_nested(training.layers, iter(flat)))

        sides = (
            format_list(dict.fromkeys(words(flat[n]) for n in places)) for flat in (ours, theirs)
        )
        return Difference("layers", about, tuple(sides), _lines(pair, places[0]), change, introduce)

    def where(kind: type, value: Callable[[Any], Any]) -> list[int]:
        both = enumerate(zip(ours, theirs, strict=True))
        return [n for n, (x, y) in both if isinstance(x, kind) and value(x) != value(y)]

    if places := where(Activation, _activation):
        change = f"Use {format_list(dict.fromkeys(_activation(ours[n]) for n in places))}."
        yield difference("activation", places, _activation, change, lambda _, other: other)
    for s in SETTINGS:
        if places := where(s.kind, lambda layer, s=s: getattr(layer, s.name)):  # type: ignore[misc]
            yield difference(
                s.about,
                places,
                lambda layer, s=s: s.words(getattr(layer, s.name)),
                s.advice(pair, getattr(ours[places[0]], s.name)),
                lambda own, other, s=s: replace(own, **{s.name: getattr(other, s.name)}),
            )
    useful: list[Any] = every_layer(
        without_idle_biases(a)
    )  # which gives a bias to every layer that has a use for one
    if places := [n for n in where(Dense, lambda layer: layer.bias) if useful[n].bias]:
        change = f"Pass {pair.advice('bias', 'use_bias')}={ours[places[0]].bias}."
        words = ["no bias", "a bias"]
        yield difference(
            "bias", places, lambda x: words[x.bias], change, lambda x, y: replace(x, bias=y.bias)
        )


def _activation(layer: Layer) -> str:
    if isinstance(layer, LeakyReLU | AnyLeakyReLU):
        return f"leaky-relu with a slope of {layer.leak:.4g}"
    return "gelu by the tanh approximation" if isinstance(layer, TanhGELU) else write_layer(layer)


def _nested(like: Layers, flat: Iterator[Layer]) -> Layers:
    """The reverse of `every_layer`."""
    return tuple(
        Residual(_nested(old.branch, flat)) if isinstance(old, Residual) else new
        for old, new in zip(like, flat, strict=False)
    )


def _lines(pair: Pair, place: int) -> Lines:
    first, second = (side.layer_lines or [None] for side in (pair.first, pair.second))
    return first[min(place, len(first) - 1)], second[min(place, len(second) - 1)]
