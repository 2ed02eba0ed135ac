"""Serialize a model's layers as JSON, and name their weight arrays in the archive."""

from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import Any

from backends.activations import ACTIVATIONS
from backends.architectures import Layers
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

LAYER_CLASSES: dict[str, Any] = {
    kind.name: kind for kind in (Dense, Dropout, BatchNorm, LayerNorm, Embedding)
}


def serialize_layers(layers: Sequence[Layer]) -> list[dict[str, Any]]:
    return [{"kind": layer.name, **_serialize_settings(layer)} for layer in layers]


def deserialize_layers(saved: list[dict[str, Any]]) -> Layers:
    return tuple(_deserialize_layer(**each) for each in saved)


def iter_array_names(layers: Sequence[Layer]) -> Iterator[list[str]]:
    """Yield the array names of each layer that has weights, suffixed with its index from 0."""
    weighted = (layer for layer in every_layer(layers) if layer.arrays)
    for index, layer in enumerate(weighted):
        yield [f"{name}{index}" for name in layer.arrays[: len(layer.shapes(0))]]


def _serialize_settings(layer: Layer) -> dict[str, Any]:
    if isinstance(layer, Residual):
        return {"branch": serialize_layers(layer.branch)}
    return {item.name: getattr(layer, item.name) for item in fields(layer)}


def _deserialize_layer(kind: str, **settings: Any) -> Layer:
    if kind == Residual.name:
        return Residual(deserialize_layers(settings["branch"]))
    if kind in ACTIVATIONS:
        return ACTIVATIONS[kind]
    if kind not in LAYER_CLASSES:
        raise ValueError(f"its layer type {kind!r} needs a newer SameFit")
    return LAYER_CLASSES[kind](
        **{k: tuple(v) if isinstance(v, list) else v for k, v in settings.items()}
    )
