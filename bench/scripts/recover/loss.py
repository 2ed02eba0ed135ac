"""The loss, told by its gradient at the network's output, however the script spells it."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from backends import Array
from backends.losses import sigmoid, softmax
from bench.scripts.objective import CLASS_KINDS, Objective, labels_of
from bench.scripts.watch.trace import Step

TOLERANCE = 2e-3
THRESHOLDS = (1.0, 0.1, 0.2, 0.25, 0.3, 0.5, 0.75, 1.35, 1.5, 2.0, 2.5, 3.0, 4.0, 5.0, 10.0)
SMOOTHINGS = (0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3)


@dataclass(frozen=True)
class Target:
    """Where the target is among the constants of a step's loss."""

    place: int
    outputs: int
    is_one_where: str = ""
    """`nonzero` or `zero`, for a loss by hand that shows only `3 * y` or `1 - y`."""

    def read(self, constants: list[Array]) -> Array:
        """Shaped like the output, so labels become one-hot. Raises `ValueError` if it cannot be."""
        constant = constants[self.place]
        values = np.asarray(constant, np.float32).reshape(len(constant), -1)
        if self.is_one_where:
            values = ((values == 0) == (self.is_one_where == "zero")).astype(np.float32)
        if values.shape[1] == self.outputs:
            return values
        one_hot = values == np.arange(self.outputs)
        if not one_hot.any(axis=1).all():
            raise ValueError("these are no labels")
        return one_hot.astype(np.float32)


def objective_of(steps: list[Step]) -> tuple[Objective, Target] | None:
    if any(step.delta is None for step in steps):
        return None
    logits = [s.calls[-1].output.reshape(len(s.delta), -1).astype(np.float64) for s in steps]
    deltas = [step.delta.reshape(len(step.delta), -1) for step in steps]
    outputs = logits[0].shape[1]
    places, targets = range(min(len(step.constants) for step in steps)), {}
    for rule, place in product(("", "nonzero", "zero"), places):
        with suppress(ValueError):
            target = Target(place, outputs, rule)
            targets[target] = [target.read(step.constants) for step in steps]
    for candidate, target in product(_candidates(outputs), targets):
        is_possible = candidate.kind == "binary" or not target.is_one_where
        if is_possible and (found := _scaled(candidate, logits, targets[target], deltas)):
            return replace(found, wrong_link=_wrong_link(found, logits[0], steps[0].output)), target
    return None


def _wrong_link(objective: Objective, logits: Array, output: Array | None) -> str:
    links = {"binary": (sigmoid, softmax), "multiclass": (softmax, sigmoid)}.get(objective.kind)
    if objective.head or not links or output is None or output.size != logits.size:
        return ""
    is_right, is_wrong = (_agree(link(logits), output.reshape(logits.shape)) for link in links)
    return links[1].__name__ if is_wrong and not is_right else ""


def _candidates(outputs: int) -> Iterator[Objective]:
    """The plainest first, in case that several fit."""
    kinds = ["squared", "multiclass", "binary", "absolute", "root", "probability"]
    plain = [Objective(k) for k in kinds if outputs > 1 or k not in ("multiclass", "probability")]
    plain += [Objective("huber", threshold=threshold) for threshold in THRESHOLDS]
    yield from plain
    heads = ["sigmoid", "softmax", "relu", "tanh"] if outputs > 1 else ["sigmoid", "relu", "tanh"]
    headed = [replace(each, head=head) for head in heads for each in plain]
    yield from headed
    if outputs == 1:
        yield from (replace(each, broadcast=True) for each in plain + headed)
    kind = "multiclass" if outputs > 1 else "binary"
    yield from (Objective(kind, smoothing=smoothing) for smoothing in SMOOTHINGS)


def _scaled(
    candidate: Objective, logits: list[Array], targets: list[Array], deltas: list[Array]
) -> Objective | None:
    """The candidate with the class weights and the reduction that give these gradients."""
    classes = max(2, targets[0].shape[1]) if candidate.kind in CLASS_KINDS else 1
    factors = np.full((len(logits), classes), np.nan)
    for own, z, y, delta in zip(factors, logits, targets, deltas, strict=True):
        slopes, labels = candidate.slopes(z, y), labels_of(y) * (classes > 1)
        for label in np.unique(labels):
            ours, theirs = slopes[labels == label], delta[labels == label]
            own[label] = np.vdot(ours, theirs) / (np.vdot(ours, ours) + 1e-300)
        if not _agree(slopes * own[labels, None], delta) or np.nanmin(own) <= 0:
            return None

    for reduction in ("weighted", "mean", "sum"):
        weights = _class_weights(
            factors, [len(y) if reduction != "sum" else 1 for y in targets], reduction
        )
        is_even = np.nanmax(weights) < np.nanmin(weights) * (1 + TOLERANCE)
        if is_even and reduction == "weighted":
            continue
        scale = 1.0 if reduction == "weighted" else _rounded(weights[~np.isnan(weights)][0])
        relative = () if is_even else tuple(map(_rounded, weights / scale))
        found = replace(candidate, class_weights=relative, reduction=reduction, scale=scale)
        # While all batches are equally long, a sum looks like a mean times that length.
        is_sum = any(
            np.isclose(scale / len(targets[0]), n, TOLERANCE) for n in (1, 0.5, targets[0].shape[1])
        )
        if reduction == "mean" and is_sum and len(targets[0]) > 2:
            continue
        if all(map(_agree, map(found.gradient, logits, targets), deltas)):
            return found
    return None


def _class_weights(factors: Array, divisors: list[int], reduction: str) -> Array:
    factors = factors * np.array(divisors)[:, None]
    if reduction == "weighted":  # each step has a divisor of its own, so only ratios tell
        commonest = np.isfinite(factors).sum(axis=0).argmax()
        factors = factors / factors[:, [commonest]]
    weights = np.fmax.reduce(factors)
    return weights / weights[~np.isnan(weights)][0] if reduction == "weighted" else weights


def _agree(ours: Array, theirs: Array) -> bool:
    return bool(np.linalg.norm(ours - theirs) <= TOLERANCE * np.linalg.norm(theirs))


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
