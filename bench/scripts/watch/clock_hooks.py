"""Hooks that only read the clock, around `fit` or once in each step."""

from __future__ import annotations

from typing import Any

from .clock import Clock
from .patching import wrap


def time_torch(clock: Clock) -> None:
    from torch.optim.optimizer import register_optimizer_step_post_hook

    register_optimizer_step_post_hook(clock.step)


def time_sklearn(clock: Clock) -> None:
    from sklearn.neural_network._multilayer_perceptron import BaseMultilayerPerceptron

    wrap(BaseMultilayerPerceptron, "_fit", clock.fit)


def time_keras(clock: Clock) -> None:
    import keras

    wrap(keras.Model, "fit", clock.fit)
    if keras.config.backend() != "tensorflow":
        return
    import tensorflow as tf

    traced_applies, training = [0], set()

    def apply(original: Any, *given: Any, **named: Any) -> Any:
        result = original(*given, **named)
        traced_applies[0] += tf.inside_function()
        if not tf.inside_function():
            clock.step()
        return result

    def call_function(original: Any, function: Any, *given: Any, **named: Any) -> Any:
        """One that applied gradients while it was traced takes a step in every call."""
        before = traced_applies[0]
        result = original(function, *given, **named)
        if traced_applies[0] > before:
            training.add(id(function))
        if id(function) in training and not tf.inside_function():
            clock.step()
        return result

    wrap(keras.optimizers.Optimizer, "apply", apply)
    wrap(type(tf.function(lambda: None)), "__call__", call_function)
