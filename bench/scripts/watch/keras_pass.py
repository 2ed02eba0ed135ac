"""Keras: what one eager pass through a model shows, and an optimizer's settings."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import keras
from keras import layers, ops
from keras.src.backend.common.stateless_scope import in_stateless_scope

from .patching import Origins, guarded, wrap
from .trace import Call, Line, Trace

KINDS = {
    layers.Dense: "dense",
    layers.Dropout: "dropout",
    layers.BatchNormalization: "batch-norm",
    layers.LayerNormalization: "layer-norm",
    layers.Embedding: "embed",
}
UNREAD = ("amsgrad", "centered", "use_ema", "gradient_accumulation_steps", "loss_scale_factor")


def as_array(tensor: Any) -> Any:
    return ops.convert_to_numpy(tensor).copy()


class Pass:
    """Notes the calls of layers, between `begin` and `end`."""

    def __init__(self, trace: Trace) -> None:
        self.trace, self.origins = trace, Origins(layers.Layer, keras.optimizers.Optimizer)
        self.is_on = False
        self.at_logits: Any = lambda logits: logits
        """Is given each dense layer's output before its activation, and may stand in for it."""
        self.begin(is_on=False)
        wrap(layers.Layer, "__call__", self.call)

    def begin(self, is_on: bool = True) -> None:
        self.calls: list[Call] = []
        self.layers: list[Any] = []
        self.between: list[tuple[str, Line | None]] = []
        self.is_on, self.is_in_eval_mode = is_on, False

    def end(self) -> list[Call]:
        self.is_on = False
        return self.calls

    def weights(self) -> list[tuple[Any, ...]]:
        return [tuple(map(as_array, layer.weights)) for layer in self.layers]

    def call(self, original: Any, layer: Any, *given: Any, **named: Any) -> Any:
        # In a stateless scope, Keras is only working out shapes.
        if not self.is_on or not given or in_stateless_scope() or layer._layers:
            return original(layer, *given, **named)
        kind, line = KINDS.get(type(layer), type(layer).__name__), self.origins[layer]
        if not layer.built and type(layer) in KINDS:
            layer.build(tuple(given[0].shape))
        if not (layer.trainable_weights or (type(layer) in KINDS and getattr(layer, "rate", 1))):
            self.between.append((kind, line))
            return original(layer, *given, **named)

        call = Call(kind, line, None, settings=_settings(layer), before=self.between)
        with guarded(self.trace):
            call.input, call.weights = as_array(given[0]), tuple(map(as_array, layer.weights))
        self.calls.append(call)
        self.layers.append(layer)
        self.between = []
        if kind != "dense":
            output = original(layer, *given, **named)
            with guarded(self.trace):
                call.output = as_array(output)
                self.is_in_eval_mode |= _was_in_eval_mode(layer, call)
            return output
        activation = layer.activation

        def noting(logits: Any) -> Any:
            with guarded(self.trace):
                call.output = as_array(logits)
            return activation(self.at_logits(logits))

        self.between = [(getattr(activation, "__name__", "its activation"), line)]
        layer.activation = noting
        try:
            return original(layer, *given, **named)
        finally:
            layer.activation = activation


def _was_in_eval_mode(layer: Any, call: Call) -> bool:
    if call.kind == "dropout":  # in training, so many units would not all be kept
        return bool((call.output == call.input).all()) and call.input.size * layer.rate > 30
    return call.kind == "batch-norm" and bool(
        (as_array(layer.moving_mean) == call.weights[-2]).all()
    )


def _other_penalties(model_layers: list[Any]) -> Iterator[str]:
    for layer in model_layers:
        for name, penalty in vars(layer).items():
            is_read = name == "kernel_regularizer" and isinstance(penalty, keras.regularizers.L2)
            if name.endswith(("_regularizer", "_constraint")) and penalty and not is_read:
                yield f"{type(penalty).__name__} as {name.strip('_')}"


def _settings(layer: Any) -> dict[str, Any]:
    if isinstance(layer, layers.BatchNormalization):
        return {"epsilon": layer.epsilon, "momentum": 1 - layer.momentum, "unbiased": False}
    return {key: getattr(layer, key) for key in ("rate", "epsilon") if hasattr(layer, key)}


def optimizer_settings(optimizer: Any, model_layers: list[Any]) -> dict[str, Any]:
    name = type(optimizer).__name__.lower().replace("adamw", "adam")
    settings = {"name": name, "formulas": "keras", "decay": optimizer.weight_decay or 0.0}
    if keras.config.backend() == "tensorflow":
        settings["squares_rows"] = any(isinstance(each, layers.Embedding) for each in model_layers)
    names = {"epsilon": "eps", "momentum": "momentum", "nesterov": "nesterov", "rho": "rho"}
    settings |= {
        ours: getattr(optimizer, key) for key, ours in names.items() if hasattr(optimizer, key)
    }
    if hasattr(optimizer, "beta_2"):
        settings["betas"] = (optimizer.beta_1, optimizer.beta_2)
    for key, by in [("global_clipnorm", "norm"), ("clipnorm", "each norm"), ("clipvalue", "value")]:
        if limit := getattr(optimizer, key):
            settings |= {"clip": limit, "clip_by": by}
    dense = [layer for layer in model_layers if isinstance(layer, layers.Dense)]
    penalties = tuple(2 * float(getattr(each.kernel_regularizer, "l2", 0)) for each in dense)
    others = (f"{key}={getattr(optimizer, key)}" for key in UNREAD if getattr(optimizer, key, None))
    return settings | {
        "l2_by_layer": penalties if any(penalties) else (),
        "others": (*others, *dict.fromkeys(_other_penalties(model_layers))),
    }
