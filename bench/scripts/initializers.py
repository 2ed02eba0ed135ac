"""The ways of drawing initial weights, and which of them some weights came from.

Most scripts set no seed, so two starts are compared by how they are drawn and not by value.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import log, pi, sqrt

import numpy as np

from backends import Array

# How much likelier some weights must be under one rule to tell it from another: e to this power.
EVIDENCE = 9
# Keras cuts a normal off at two standard deviations, and widens it by this to keep its variance.
TRUNCATED = 0.87962566103423978


@dataclass(frozen=True)
class Rule:
    shape: str
    """`uniform`, `normal`, `truncated` or `constant`."""
    by: str = ""
    """A key of `VARIANCES`. Without one, `size` is the standard deviation or the constant."""
    size: float = 0.0

    def spread(self, fans: tuple[int, ...]) -> float:
        return sqrt(VARIANCES[self.by](*fans)) if self.by else self.size

    def draw(
        self, shape: tuple[int, ...], fans: tuple[int, ...], random: np.random.Generator
    ) -> Array:
        if self.shape == "constant":
            return np.full(shape, self.size)
        if self.shape == "uniform":
            return random.uniform(-sqrt(3), sqrt(3), shape) * self.spread(fans)
        values = random.normal(size=shape)
        while self.shape == "truncated" and (far := abs(values) > 2).any():
            values[far] = random.normal(size=far.sum())
        return values * self.spread(fans) / (TRUNCATED if self.shape == "truncated" else 1)

    def log_likelihood(self, values: Array, fans: tuple[int, ...]) -> float:
        spread, largest = self.spread(fans), float(abs(values).max())
        if self.shape == "constant":
            return 20.0 * values.size if np.allclose(values, self.size, 1e-6, 0) else -np.inf
        if self.shape == "uniform":
            limit = sqrt(3) * spread
            return -values.size * log(2 * limit) if largest <= limit * 1.00001 else -np.inf
        inside = 1.0
        if self.shape == "truncated":
            spread, inside = spread / TRUNCATED, 0.9545
            if largest > 2.00001 * spread:
                return -np.inf
        squares = float(np.sum(np.square(values / spread)))
        return -squares / 2 - values.size * log(spread * sqrt(2 * pi) * inside)


VARIANCES: dict[str, Callable[..., float]] = {
    "Glorot": lambda inputs, units: 2 / (inputs + units),
    "PyTorch": lambda inputs, units: 1 / (3 * inputs),
    "He": lambda inputs, units: 2 / inputs,
    "LeCun": lambda inputs, units: 1 / inputs,
    "sigmoid Glorot": lambda inputs, units: 2 / (3 * (inputs + units)),  # scikit-learn's
}
NAMED = [
    Rule("constant"),
    *(Rule(shape, by) for shape in ("uniform", "normal", "truncated") for by in VARIANCES),
    Rule("normal", size=1.0),
    Rule("uniform", size=0.05 / sqrt(3)),
]

Sample = tuple[Array, tuple[int, ...]]
"""An array, with its layer's inputs and units."""


def likelihood(rules: Sequence[Rule], samples: Sequence[Sample]) -> float:
    return sum(nth(rules, n).log_likelihood(*sample) for n, sample in enumerate(samples))


def nth(rules: Sequence[Rule], layer: int) -> Rule:
    return rules[min(layer, len(rules) - 1)]


def rules_of(samples: Sequence[Sample]) -> tuple[Rule, ...]:
    """One for all layers if that will do, and else one for each."""
    if not samples:
        return ()
    common, own = (_likeliest(samples),), tuple(_likeliest([sample]) for sample in samples)
    return own if likelihood(own, samples) > likelihood(common, samples) + 2 * EVIDENCE else common


def _likeliest(samples: Sequence[Sample]) -> Rule:
    values = np.concatenate([values for values, _ in samples], axis=None).astype(np.float64)
    if values.min() == values.max() and (values.size > 1 or not values.any()):
        return Rule("constant", size=float(values[0]))
    named = max(NAMED, key=lambda rule: likelihood([rule], samples))
    fitted = max(
        Rule("normal", size=float(np.sqrt(np.mean(values**2)))),
        Rule("uniform", size=float(abs(values).max()) / sqrt(3)),
        key=lambda rule: likelihood([rule], samples),
    )
    is_better = likelihood([fitted], samples) > likelihood([named], samples) + EVIDENCE
    return fitted if is_better else named
