"""The maths that every recipe backend must do, and the random draws that they all share."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from math import ceil, isfinite
from numbers import Integral

import numpy as np

from backends.activations import ACTIVATIONS, ReLU
from backends.architectures import Layers, is_usual, mlp
from backends.layers import BatchNorm, Dense, Dropout, Embedding, Layer, Weights, every_layer, walk
from backends.losses import Loss
from backends.protocol import Array, Task
from backends.schedule import Schedule, rate_factors

# The defaults are those of Adam's paper, which adds epsilon after the bias correction.
BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
# As in PyTorch.
RMSPROP_DECAY, CLIP_EPSILON = 0.99, 1e-6

# The row order of a longer run than this cycles, so memory does not grow with the epochs.
MAX_ORDER_ROWS = 2**21

DEFAULT_LAYERS = mlp([100])
CHOICES = {
    "init": ("glorot", "he", "torch", "zeros"),
    "optimizer": ("sgd", "adam", "adamw", "rmsprop"),
    "order": ("shuffle", "fixed", "replacement"),
    "dtype": ("float32", "float64"),
    "loss": ("squared", "absolute", "huber"),
}
# A backend must say that it supports these, for a recipe in which they are not the default.
OPTIONAL = (
    *("momentum", "nesterov", "betas", "eps", "weight_decay", "clip"),
    *("lr_schedule", "class_weights"),
)
NEEDS = {
    *(
        *ACTIVATIONS,
        "dense",
        "dropout",
        "batch-norm",
        "layer-norm",
        "embed",
        "residual",
        "any-order",
    ),
    *(*CHOICES["optimizer"], *CHOICES["loss"], *(name.replace("_", "-") for name in OPTIONAL)),
}
"""Every name that a backend may say it supports."""


@dataclass(frozen=True)
class Recipe:
    """A network, and how it is trained."""

    layers: Layers = DEFAULT_LAYERS
    """Those before the output layer, which is dense and as wide as the task needs."""
    init: str = "glorot"
    optimizer: str = "adam"
    lr: float = 0.01
    batch_size: int = 32
    epochs: int = 20
    order: str = "shuffle"
    dtype: str = "float32"
    seed: int = 0
    momentum: float = 0.0
    nesterov: bool = False
    betas: tuple[float, float] = (BETA1, BETA2)
    eps: float = EPSILON
    weight_decay: float = 0.0
    """AdamW shrinks each parameter by it. The other optimizers add it to the gradient, as L2."""
    clip: float = 0.0
    """The largest norm of all gradients together, or 0 for no limit."""
    lr_schedule: str = "constant"
    planned_steps: int | None = None
    """For a fit that stops early, the steps that its rates were laid out over."""
    loss: str = "squared"
    """For regression. Classes have cross-entropy on logits."""
    class_weights: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        for name, known in CHOICES.items():
            if (value := getattr(self, name)) not in known:
                raise ValueError(f"Unknown {name} {value!r}. Choose from: {', '.join(known)}.")
        if self.lr_schedule != "constant":
            rate_factors(self.lr_schedule)
        if not (isfinite(self.lr) and self.lr > 0):
            raise ValueError(f"lr must be a number above 0, not {self.lr!r}.")
        sizes = {"batch_size": [self.batch_size], "epochs": [self.epochs], "units": self.hidden}
        for name, values in sizes.items():
            if not all(isinstance(value, Integral) and int(value) > 0 for value in values):
                raise ValueError(f"{name} takes whole numbers from 1, not {list(values)}.")

    @property
    def hidden(self) -> tuple[int, ...]:
        """The width of each dense layer before the output."""
        return tuple(each.units for each in every_layer(self.layers) if isinstance(each, Dense))

    @property
    def needs(self) -> set[str]:
        """What it has beyond a ReLU MLP that SGD or Adam trains at a constant rate."""
        found = {layer.name for layer in every_layer(self.layers)} - {Dense.name, ReLU.name}
        if not is_usual(self.layers):
            found.add("any-order")
        found |= {self.optimizer, self.loss} - {"sgd", "adam", "squared"}
        changed = (name for name in OPTIONAL if getattr(self, name) != getattr(Recipe, name))
        return found | {name.replace("_", "-") for name in changed}

    @property
    def code_columns(self) -> int:
        """How many of the last columns of `X` name rows of an embedding."""
        return sum(len(each.categories) for each in self.layers if isinstance(each, Embedding))

    @property
    def l2(self) -> float:
        return 0.0 if self.optimizer == "adamw" else self.weight_decay

    @property
    def decoupled_decay(self) -> float:
        return self.weight_decay - self.l2

    def has(self, kind: type[Layer]) -> bool:
        return any(isinstance(layer, kind) for layer in every_layer(self.layers))

    def network(self, task: Task) -> Layers:
        """Every layer, up to the output."""
        return (*self.layers, Dense(task.outputs))

    def loss_for(self, task: Task) -> Loss:
        return Loss(task.kind if task.classes else self.loss, self.class_weights)

    def parameters(self, features: int, task: Task) -> int:
        """How many numbers the optimizer moves."""
        return sum(layer.parameters(n) for layer, n in walk(self.network(task), features))

    def dropouts(self, features: int) -> list[tuple[float, int]]:
        """The rate and the width of each dropout layer."""
        layers = walk(self.layers, features)
        return [(layer.rate, width) for layer, width in layers if isinstance(layer, Dropout)]

    def steps(self, rows: int) -> int:
        return self.epochs * ceil(self._rows_per_epoch(rows) / self.batch_size)

    def draw_weights(self, features: int, task: Task) -> Weights:
        random = np.random.default_rng([self.seed, 0])
        drawn = (each.init(n, self.init, random) for each, n in walk(self.network(task), features))
        return [tuple(array.astype(self.dtype) for array in arrays) for arrays in drawn if arrays]

    def draw_schedule(self, rows: int) -> Schedule:
        random = np.random.default_rng([self.seed, 1])
        count = 1 if self.order == "fixed" else min(self.epochs, max(2, MAX_ORDER_ROWS // rows))
        if self.order == "replacement":
            orders = random.integers(rows, size=(count, rows), dtype=np.int32)
        else:
            orders = np.tile(np.arange(rows, dtype=np.int32), (count, 1))
            if self.order == "shuffle":
                random.permuted(orders, axis=1, out=orders)
        orders = np.ascontiguousarray(orders[:, : self._rows_per_epoch(rows)])
        return Schedule(orders, min(self.batch_size, rows), self.epochs, self._rates(rows))

    def draw_masks(self, features: int, schedule: Schedule) -> Iterator[list[Array]]:
        """For each step, what each dropout layer keeps, by NumPy's generator."""
        random, dropouts = np.random.default_rng([self.seed, 2]), self.dropouts(features)
        if not dropouts:
            return repeat([], schedule.steps)
        return (
            [random.random((len(rows), width), np.float32) >= rate for rate, width in dropouts]
            for rows in schedule
        )

    def _rows_per_epoch(self, rows: int) -> int:
        """A batch of one row has no variance, so BatchNorm leaves out such a last batch."""
        return rows - 1 if rows % self.batch_size == 1 and self.has(BatchNorm) else rows

    def _rates(self, rows: int) -> Array:
        if self.lr_schedule == "constant":
            return np.array([float(self.lr)])
        steps = self.steps(rows)
        factors = rate_factors(self.lr_schedule)(np.arange(steps), self.planned_steps or steps)
        # On a GPU, PyTorch's fused optimizers read a rate that changes as float32.
        return (self.lr * factors).astype(np.float32).astype(np.float64)
