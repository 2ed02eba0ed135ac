"""A script's optimizer, with the formulas of its own framework."""

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from backends import Array, Recipe
from backends.numpy_net import SGD, Adam
from backends.recipe import BETA1, BETA2, CLIP_EPSILON, EPSILON, RMSPROP_DECAY

KNOWN = ("sgd", "adam", "rmsprop")


@dataclass(frozen=True)
class Descent:
    name: str
    formulas: str = "torch"
    betas: tuple[float, float] = (BETA1, BETA2)
    eps: float = EPSILON
    rho: float = RMSPROP_DECAY
    momentum: float = 0.0
    nesterov: bool = False
    decay: float = 0.0
    """Decoupled."""
    l2: float = 0.0
    """This much of every parameter is added to its gradient."""
    l2_by_layer: tuple[float, ...] = ()
    """The same for the weights, and not the biases, of each dense layer."""
    l2_per_row: float = 0.0
    """The same for all of those, divided by the rows in the batch."""
    clip: float = 0.0
    clip_by: str = "norm"
    """Or `each norm`, or `value`."""
    squares_rows: bool = False
    """On TensorFlow, an embedding's gradient is squared row by row, and then summed."""
    others: tuple[str, ...] = ()
    """Settings that the reference does not have."""


class Stepper:
    """`dense` are the places of the dense layers' weights among the parameters."""

    def __init__(self, descent: Descent, like: list[Array], dense: list[int]) -> None:
        self.descent, self.dense = descent, dense
        shared = {name: getattr(descent, name) for name in ("betas", "eps", "momentum", "nesterov")}
        self.optimizer = (Adam if descent.name == "adam" else SGD)(like, 1.0, Recipe(**shared))

    def set_momentum(self, momentum: float) -> None:
        betas = momentum, self.descent.betas[1]
        self.optimizer.recipe = replace(self.optimizer.recipe, momentum=momentum, betas=betas)

    def step(
        self,
        parameters: list[Array],
        gradients: list[Array],
        lr: float,
        rows: int,
        row_squares: Array | None,
    ) -> None:
        descent, optimizer = self.descent, self.optimizer
        optimizer.steps += 1
        if descent.squares_rows and row_squares is not None and descent.name != "sgd":
            kept = descent.betas[1] if descent.name == "adam" else descent.rho
            optimizer.moments[0][1][:] += (1 - kept) / kept * (row_squares - gradients[0] ** 2)
        gradients = self._clipped(self._penalised(parameters, list(gradients), rows))
        for p, g, (m, v) in zip(parameters, gradients, optimizer.moments, strict=True):
            g = g + descent.l2 * p if descent.l2 else g
            if descent.decay:
                p *= 1 - lr * descent.decay
            p -= self._move(g, m, v, lr)

    def _penalised(self, parameters: list[Array], gradients: list[Array], rows: int) -> list[Array]:
        by_layer = self.descent.l2_by_layer or (0.0,)
        for number, place in enumerate(self.dense):
            if l2 := by_layer[min(number, len(by_layer) - 1)] + self.descent.l2_per_row / rows:
                gradients[place] = gradients[place] + l2 * parameters[place]
        return gradients

    def _clipped(self, gradients: list[Array]) -> list[Array]:
        if not (limit := self.descent.clip):
            return gradients
        if self.descent.clip_by == "value":
            return [np.clip(g, -limit, limit) for g in gradients]
        norms = [float(np.linalg.norm(g)) for g in gradients]
        if self.descent.clip_by == "norm":
            norms = [float(np.linalg.norm(norms))] * len(norms)
        return [
            g * min(1, limit / (n + CLIP_EPSILON)) for g, n in zip(gradients, norms, strict=True)
        ]

    def _move(self, g: Array, m: Array, v: Array, lr: float) -> Array:
        descent, is_torch = self.descent, self.descent.formulas == "torch"
        if descent.name == "adam":
            direction = self.optimizer.direction(g, m, v)
            if is_torch:
                return lr * direction
            # The others add epsilon before the bias correction, which makes it larger at first.
            correction = sqrt(1 - descent.betas[1] ** self.optimizer.steps)
            root = np.sqrt(v) / correction
            return lr * direction * (root + descent.eps) / (root + descent.eps / correction)
        if descent.name == "rmsprop":
            v += (1 - descent.rho) * (g * g - v)
            g = g / (np.sqrt(v) + descent.eps if is_torch else np.sqrt(v + descent.eps))
        # The others keep the rate inside the velocity.
        direction = self.optimizer.direction(g if is_torch else lr * g, m, v)
        return lr * direction if is_torch else direction
