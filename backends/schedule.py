"""What varies by step, drawn ahead: the rows of each batch, and the learning rate."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import ceil

import numpy as np

from backends.protocol import Array


@dataclass(frozen=True)
class Schedule:
    """Epoch `e` walks `orders[e % len(orders)]` in batches."""

    orders: Array
    batch_size: int
    epochs: int
    rate_cycle: Array
    """Step `s` has the rate `rate_cycle[s % len(rate_cycle)]`, so a constant rate is one number."""

    @property
    def rows(self) -> int:
        return self.orders.shape[1]

    @property
    def steps_per_epoch(self) -> int:
        return ceil(self.rows / self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    @property
    def rates(self) -> Array:
        """The learning rate of each step."""
        return np.broadcast_to(self.rate_cycle, self.steps)

    def order(self, epoch: int) -> Array:
        return self.orders[epoch % len(self.orders)]

    def batches(self, epoch: int) -> Iterator[Array]:
        order = self.order(epoch)
        for first in range(0, self.rows, self.batch_size):
            yield order[first : first + self.batch_size]

    def __iter__(self) -> Iterator[Array]:
        for epoch in range(self.epochs):
            yield from self.batches(epoch)


def _anneal(start: float, end: float, progress: Array) -> Array:
    return end + (start - end) * (1 + np.cos(np.pi * progress)) / 2


def cosine(step: Array, steps: int) -> Array:
    return _anneal(1, 0, step / steps)


def stepped(step: Array, steps: int) -> Array:
    return 0.1 ** np.digitize(step, [steps / 2, steps * 3 / 4])


def one_cycle(step: Array, steps: int) -> Array:
    """The rates of PyTorch's `OneCycleLR`, with its defaults."""
    peak = max(0.3 * steps - 1, 1e-9)
    rising = _anneal(1 / 25, 1, step / peak)
    falling = _anneal(1, 1 / 25 / 1e4, (step - peak) / (steps - 1 - peak))
    return np.where(step <= peak, rising, falling)


RATE_FACTORS: dict[str, Callable[[Array, int], Array]] = {
    "cosine": cosine,
    "step": stepped,
    "one-cycle": one_cycle,
}
"""What `lr` is multiplied by at each step, out of so many steps."""


def rate_factors(schedule: str) -> Callable[[Array, int], Array]:
    """For a name, or for factors such as `1,0.5,0.1` that each last an equal share of the steps."""
    if schedule in RATE_FACTORS:
        return RATE_FACTORS[schedule]
    try:
        factors = np.array(schedule.split(","), float)
    except ValueError:
        factors = np.zeros(1)
    if not (np.isfinite(factors).all() and 0 <= factors.min() < factors.max()):
        raise ValueError(f"expected constant, {', '.join(RATE_FACTORS)} or factors such as 1,0.1")
    return lambda step, steps: factors[step * len(factors) // steps]
