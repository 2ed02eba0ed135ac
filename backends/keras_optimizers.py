"""Keras's optimizers, changed only where their formulas are not PyTorch's."""

from typing import Any

import keras
import numpy as np
from keras import ops

from backends.recipe import CLIP_EPSILON, RMSPROP_DECAY, Recipe
from backends.schedule import Schedule

# On PyTorch, asking for an optimizer gives a faster class of that name.
_Adam: Any = type(keras.optimizers.Adam.__new__(keras.optimizers.Adam))
_SGD: Any = type(keras.optimizers.SGD.__new__(keras.optimizers.SGD))


class Rates(keras.optimizers.schedules.LearningRateSchedule):
    def __init__(self, schedule: Schedule) -> None:
        self.rates = ops.convert_to_tensor(schedule.rate_cycle.astype(keras.config.floatx()))

    def __call__(self, step: Any) -> Any:
        return ops.take(self.rates, step % self.rates.shape[0])


class _ClipThenL2(keras.optimizers.Optimizer):
    """Keras has no L2 in its optimizers, and clips without PyTorch's epsilon."""

    recipe: Recipe

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        clip, l2 = self.recipe.clip, self.recipe.l2
        if self.recipe.code_columns:  # on TensorFlow, adding makes the embedding's gradient dense
            grads = [
                ops.add(grads[0], ops.zeros_like(self._trainable_variables[0].value)),
                *grads[1:],
            ]
        if clip:
            norm = ops.sqrt(sum(ops.sum(g * g) for g in grads))
            factor = ops.minimum(clip / (norm + CLIP_EPSILON), 1.0)
            grads = [g * factor for g in grads]
        if l2:
            grads = [
                g + l2 * p.value for g, p in zip(grads, self._trainable_variables, strict=True)
            ]
        super().apply(grads, trainable_variables)


class SGD(_ClipThenL2, _SGD):
    pass


class Momentum(_ClipThenL2, keras.optimizers.SGD):
    """Stock Keras keeps the rate inside the velocity, which shows once the rate changes."""

    def update_step(self, gradient: Any, variable: Any, lr: Any) -> None:
        velocity = self.momentums[self._get_variable_index(variable)]
        new = velocity * self.momentum + gradient
        self.assign(velocity, new)
        self.assign_sub(variable, lr * (gradient + self.momentum * new if self.nesterov else new))


class RMSprop(_ClipThenL2):
    """Stock Keras adds epsilon inside the root."""

    def build(self, variables: Any) -> None:
        super().build(variables)
        self.squares = self.add_optimizer_variables(variables, "square")
        if self.recipe.momentum:
            self.velocities = self.add_optimizer_variables(variables, "velocity")

    def update_step(self, gradient: Any, variable: Any, lr: Any) -> None:
        index, momentum = self._get_variable_index(variable), self.recipe.momentum
        squares = self.squares[index] * RMSPROP_DECAY + (1 - RMSPROP_DECAY) * gradient * gradient
        self.assign(self.squares[index], squares)
        direction = gradient / (ops.sqrt(squares) + self.recipe.eps)
        if momentum:
            direction += self.velocities[index] * momentum
            self.assign(self.velocities[index], direction)
        self.assign_sub(variable, lr * direction)


class Adam(_ClipThenL2, _Adam):
    """Stock Keras adds epsilon before the bias correction, so here it is corrected too."""

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        step = ops.cast(self.iterations + 1, keras.config.floatx())
        self.epsilon = self.recipe.eps * ops.sqrt(1 - ops.power(self.beta_2, step))
        super().apply(grads, trainable_variables)


def build_optimizer(recipe: Recipe, schedule: Schedule) -> keras.optimizers.Optimizer:
    lr = recipe.lr if recipe.lr_schedule == "constant" else Rates(schedule)
    exact = np.dtype(recipe.dtype).type  # Keras would take a Python number through float32
    match recipe.optimizer:
        case "sgd" if recipe.momentum:
            optimizer = Momentum(lr, recipe.momentum, recipe.nesterov)
        case "sgd":
            optimizer = SGD(lr)
        case "rmsprop":
            optimizer = RMSprop(lr)
        case "adam" | "adamw":
            decay = exact(recipe.decoupled_decay) or None
            optimizer = Adam(lr, *map(exact, recipe.betas), weight_decay=decay)
    optimizer.recipe = recipe
    return optimizer
