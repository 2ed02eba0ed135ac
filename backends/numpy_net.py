"""Back-propagation from scratch: the reference that every other recipe backend must match.

Each layer's own maths is in `layers.py` and `activations.py`, and the losses are in `losses.py`.
"""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import islice
from math import sqrt

import numpy as np

from backends.architectures import Layers, mlp
from backends.layers import Batch, Weights, forward, trainable
from backends.losses import Loss
from backends.network import EVERYTHING, Network
from backends.protocol import Array, Task
from backends.recipe import CLIP_EPSILON, RMSPROP_DECAY, Recipe


def backpropagate(
    layers: Layers, loss: Loss, weights: Weights, X: Array, y: Array, masks: Sequence[Array] = ()
) -> list[Array]:
    """The gradient of one batch's loss, for each parameter in order."""
    output, backward = forward(layers, X, Batch(X, iter(weights), iter(masks)))
    _, gradients = backward(loss.gradient(output, y))
    return gradients


def gradients(weights: Weights, X: Array, y: Array, task: Task) -> list[Array]:
    """The same for a plain ReLU MLP, whose layers its weights tell: W, b, W, b, ..."""
    layers, loss = _plain_mlp(tuple(len(b) for _, b in weights[:-1]), task)
    return backpropagate(layers, loss, weights, X, y)


@cache
def _plain_mlp(hidden: tuple[int, ...], task: Task) -> tuple[Layers, Loss]:
    recipe = Recipe(mlp(hidden))
    return recipe.network(task), recipe.loss_for(task)


class Optimizer:
    """`lr` is the rate of the next step, which a schedule changes. The rest is the recipe's."""

    def __init__(self, parameters: list[Array], lr: float, recipe: Recipe | None = None) -> None:
        self.parameters, self.lr, self.recipe, self.steps = parameters, lr, recipe or Recipe(), 0
        self.moments = [(np.zeros_like(p), np.zeros_like(p)) for p in parameters]

    def step(self, gradients: list[Array]) -> None:
        self.steps += 1
        clip, l2, decay = self.recipe.clip, self.recipe.l2, self.recipe.decoupled_decay
        if clip:
            norm = sqrt(sum(float(np.vdot(g, g)) for g in gradients))
            gradients = [g * min(1, clip / (norm + CLIP_EPSILON)) for g in gradients]
        for p, g, (m, v) in zip(self.parameters, gradients, self.moments, strict=True):
            if l2:
                g = g + l2 * p
            if decay:
                p *= 1 - self.lr * decay
            p -= self.lr * self.direction(g, m, v)

    def direction(self, g: Array, m: Array, v: Array) -> Array:
        """Where a parameter should go, from its gradient. `m` and `v` are kept between steps."""
        raise NotImplementedError


class SGD(Optimizer):
    def direction(self, g: Array, m: Array, v: Array) -> Array:
        if not (momentum := self.recipe.momentum):
            return g
        m *= momentum
        m += g
        return g + momentum * m if self.recipe.nesterov else m


class RMSprop(SGD):
    def direction(self, g: Array, m: Array, v: Array) -> Array:
        v += (1 - RMSPROP_DECAY) * (g * g - v)
        return super().direction(g / (np.sqrt(v) + self.recipe.eps), m, v)


class Adam(Optimizer):
    def direction(self, g: Array, m: Array, v: Array) -> Array:
        beta1, beta2 = self.recipe.betas
        m += (1 - beta1) * (g - m)
        v += (1 - beta2) * (g * g - v)
        m_hat = m / (1 - beta1**self.steps)
        v_hat = v / (1 - beta2**self.steps)
        return m_hat / (np.sqrt(v_hat) + self.recipe.eps)


OPTIMIZERS = {"sgd": SGD, "adam": Adam, "adamw": Adam, "rmsprop": RMSprop}


class NumpyNet(Network):
    supports = EVERYTHING

    def train(self, X: Array, y: Array) -> tuple[Weights, int]:
        return deque(self.epochs(X, y), maxlen=1).pop()

    def epochs(self, X: Array, y: Array) -> Iterator[tuple[Weights, int]]:
        """Train, and after each epoch show the live weights and the steps taken so far."""
        recipe, schedule = self.recipe, self.schedule
        weights = [tuple(array.copy() for array in layer) for layer in self.start]
        optimizer = OPTIMIZERS[recipe.optimizer](trainable(weights), recipe.lr, recipe)
        layers, loss = recipe.network(self.task), recipe.loss_for(self.task)
        steps = zip(schedule, map(float, schedule.rates), self.draw_masks(), strict=True)
        for _ in range(schedule.epochs):
            for rows, rate, masks in islice(steps, schedule.steps_per_epoch):
                optimizer.lr = rate
                optimizer.step(backpropagate(layers, loss, weights, X[rows], y[rows], masks))
            yield weights, optimizer.steps
