"""How a script trains: a recipe, with room for any framework's formulas and for mistakes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import ceil
from typing import Any

import numpy as np

from backends import Array, Recipe, Schedule, Weights
from backends.architectures import Layers
from backends.layers import Batch, Dense, Embedding, every_layer, forward, trainable, walk
from backends.recipe import CHOICES
from bench.scripts.descent import Descent, Stepper
from bench.scripts.initializers import Rule, nth
from bench.scripts.objective import Objective


@dataclass(frozen=True, eq=False, kw_only=True)
class Training:
    """A part that could not be recovered is `None`."""

    X: Array
    y: Array | None
    """Shaped like the network's output."""
    layers: Layers | None
    """Up to the output layer."""
    weight_rules: tuple[Rule, ...] = ()
    bias_rules: tuple[Rule, ...] = ()
    embedding_rules: tuple[Rule, ...] = ()
    objective: Objective | None
    descent: Descent
    lr: float
    """The highest rate."""
    factors: Array
    """Each step's rate, as a share of that."""
    momenta: tuple[float, ...] = ()
    """Each step's momentum, or Adam's first beta, if a scheduler sets that."""
    batch_size: int
    order: str | None
    drops_last: bool
    epochs: float
    mixes_targets: bool = False
    """Whether its inputs are shuffled, and their targets are not shuffled with them."""
    uncleared: str = ""
    """Gradients pile up `always`, or within an `epoch`."""
    eval_share: float = 0.0
    """The share of steps, at the end, that dropout and BatchNorm take as in prediction."""
    predicts_in_training_mode: bool = False

    @property
    def steps_per_epoch(self) -> float:
        return len(self.factors) / self.epochs

    @property
    def recipe_order(self) -> str:
        """The nearest that a recipe has."""
        return self.order if self.order in CHOICES["order"] else "shuffle"

    def draw_weights(self, seed: int) -> Weights:
        assert self.layers
        weights: Weights = []
        dense = 0
        for layer, inputs in walk(self.layers, self.X.shape[1]):
            random = np.random.default_rng([seed, 0, dense])
            arrays, shapes = layer.init(inputs, "zeros", random), layer.shapes(inputs)
            if isinstance(layer, Dense):
                rules = (
                    nth(self.weight_rules, dense),
                    nth(self.bias_rules or (Rule("constant"),), dense),
                )
                arrays = tuple(
                    r.draw(s, shapes[0], random) for r, s in zip(rules, shapes, strict=False)
                )
                dense += 1
            elif isinstance(layer, Embedding) and self.embedding_rules:
                arrays = (self.embedding_rules[0].draw(shapes[0], shapes[0], random),)
            weights += [tuple(array.astype(np.float32) for array in arrays)] if arrays else []
        return weights

    def schedule(self, rows: int, seed: int) -> Schedule:
        """For a part of the rows: about as many steps as all of them would take."""
        size = min(self.batch_size, rows)
        epochs = max(
            1, round(self.steps / (rows // size if self.drops_last else ceil(rows / size)))
        )
        recipe = Recipe(
            self.layers or (),
            batch_size=size,
            epochs=epochs,
            order=self.recipe_order,
            seed=seed,
        )
        schedule = recipe.draw_schedule(rows)
        if self.order in ("batches", "buffer"):
            # Each row's key is its batch's draw, or its own place with a little noise.
            draws, places = schedule.orders, np.arange(rows)
            keys = draws[:, places // size] if self.order == "batches" else places + draws / 10
            schedule = replace(schedule, orders=keys.argsort(axis=1, kind="stable"))
        if self.drops_last:
            return replace(schedule, orders=schedule.orders[:, : rows // size * size])
        return schedule

    def fit(self, rows: Array, seed: int) -> Iterator[Weights]:
        """Train on these rows, and show the live weights after each step."""
        assert self.layers and self.y is not None
        weights, schedule = self.draw_weights(seed), self.schedule(len(rows), seed)
        learner, steps = Learner(self, weights), schedule.steps
        all_masks = Recipe(self.layers, seed=seed).draw_masks(self.X.shape[1], schedule)
        random = np.random.default_rng([seed, 3])
        for step, (batch, masks) in enumerate(zip(schedule, all_masks, strict=True)):
            targets = random.choice(rows, len(batch)) if self.mixes_targets else rows[batch]
            is_eval = step >= steps * (1 - self.eval_share)
            learner.backward(
                weights, self.X[rows[batch]], self.y[targets], None if is_eval else masks
            )
            learner.step(weights, step / steps, (step + 1) % schedule.steps_per_epoch == 0)
            yield weights

    @property
    def steps(self) -> int:
        whole, rest = divmod(len(self.X), self.batch_size)
        return max(1, round(self.epochs * max(1, whole + (rest > 0 and not self.drops_last))))

    def predict(self, weights: Weights, X: Array, seed: int) -> Array:
        assert self.layers and self.objective
        masks = None
        if self.predicts_in_training_mode:
            recipe = Recipe(self.layers, batch_size=len(X), epochs=1, seed=seed)
            masks = iter(next(recipe.draw_masks(X.shape[1], recipe.draw_schedule(len(X)))))
            weights = [tuple(array.copy() for array in arrays) for arrays in weights]
        return forward(self.layers, X, Batch(X, iter(weights), masks))[0]


class Learner:
    """Takes the steps of a training."""

    def __init__(self, training: Training, like: Weights) -> None:
        assert training.layers and training.objective
        self.training, self.layers, self.objective = training, training.layers, training.objective
        self.stepper = Stepper(training.descent, trainable(like), dense_places(self.layers))
        self.gradients: list[Array] = []

    def backward(self, weights: Weights, X: Array, y: Array, masks: Sequence[Array] | None) -> None:
        batch = Batch(X, iter(weights), None if masks is None else iter(masks))
        # An embedding goes by itself, since some optimizers also want its rows' squared gradients.
        embeds = isinstance(self.layers[0], Embedding)
        inputs, embedding_backward = forward(self.layers[:embeds], X, batch)
        logits, backward = forward(self.layers[embeds:], inputs, batch)
        delta, gradients = backward(self.objective.gradient(logits, y))
        gradients = embedding_backward(delta)[1] + gradients
        self.row_squares = embedding_backward(delta**2)[1][0] if embeds else None
        self.gradients = [*map(np.add, gradients, self.gradients)] if self.gradients else gradients
        self.rows = len(X)

    def step(self, weights: Weights, progress: float, ends_epoch: bool) -> None:
        """`progress` is the share of all steps that lie before this one."""
        training = self.training

        def now(values: Any) -> float:
            return float(values[int(progress * len(values) + 1e-6)])

        if training.momenta:
            self.stepper.set_momentum(now(training.momenta))
        lr = training.lr * now(training.factors)
        self.stepper.step(trainable(weights), self.gradients, lr, self.rows, self.row_squares)
        if not training.uncleared or (training.uncleared == "epoch" and ends_epoch):
            self.gradients = []


def dense_places(layers: Layers) -> list[int]:
    """Where each dense layer's weights are among the parameters."""
    places, place = [], 0
    for layer in every_layer(layers):
        places += [place] if isinstance(layer, Dense) else []
        place += len(layer.shapes(0)[:2])
    return places
