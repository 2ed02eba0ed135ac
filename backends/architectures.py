"""The usual arrangements of layers. None includes the output layer, which the task decides."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from backends.activations import Activation, ReLU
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

Layers = tuple[Layer, ...]

NORMS: dict[str, Layers] = {"none": (), "batch": (BatchNorm(),), "layer": (LayerNorm(),)}
RELU = ReLU()


def mlp(
    widths: Iterable[int], activation: Layer = RELU, norm: str = "none", dropout: float = 0.0
) -> Layers:
    after = (*NORMS[norm], activation, *_dropout(dropout))
    return without_idle_biases([each for units in widths for each in (Dense(units), *after)])


def resnet(
    width: int, blocks: int, activation: Layer = RELU, norm: str = "none", dropout: float = 0.0
) -> Layers:
    """As in Gorishniy et al., "Revisiting Deep Learning Models for Tabular Data" (2021)."""
    inner = (Dense(width), activation, *_dropout(dropout), Dense(width), *_dropout(dropout))
    block = Residual((*NORMS[norm], *inner))
    return without_idle_biases([Dense(width), *[block] * blocks, *NORMS[norm], activation])


def is_usual(layers: Layers) -> bool:
    """Whether `mlp` or `resnet` would make these layers, after an embedding if there is one."""
    layers = tuple(layer for layer in layers if not isinstance(layer, Embedding))
    every = every_layer(layers)
    widths = [layer.units for layer in every if isinstance(layer, Dense)]
    hidden = (
        next((layer for layer in every if isinstance(layer, Activation)), RELU),
        next((name for name, norm in NORMS.items() if norm and norm[0] in every), "none"),
        next((layer.rate for layer in every if isinstance(layer, Dropout)), 0.0),
    )
    blocks = sum(isinstance(layer, Residual) for layer in layers)
    return layers == (
        resnet(widths[0], blocks, *hidden) if blocks and widths else mlp(widths, *hidden)
    )


def without_idle_biases(layers: Sequence[Layer]) -> Layers:
    """BatchNorm cancels a bias. Its gradient is then rounding noise, which Adam amplifies."""
    return _prune(layers, shift_matters=True)[0]


def without_dropout(layers: Sequence[Layer]) -> Layers:
    """The same network in prediction."""
    return tuple(
        Residual(without_dropout(layer.branch)) if isinstance(layer, Residual) else layer
        for layer in layers
        if not isinstance(layer, Dropout)
    )


def _prune(layers: Sequence[Layer], shift_matters: bool) -> tuple[Layers, bool]:
    """From the output back, following whether adding a constant there would change anything."""
    pruned: list[Layer] = []
    for layer in reversed(layers):
        match layer:
            case Dense():
                layer = replace(layer, bias=shift_matters)
            case Residual():
                branch, matters_inside = _prune(layer.branch, shift_matters)
                layer, shift_matters = Residual(branch), shift_matters or matters_inside
            case _:
                shift_matters = not isinstance(layer, BatchNorm)
        pruned.append(layer)
    return tuple(reversed(pruned)), shift_matters


def _dropout(rate: float) -> Layers:
    return (Dropout(rate),) if rate else ()
