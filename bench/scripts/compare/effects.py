"""What each difference does to the score: `a` trains with and without it, over several seeds."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, partial, reduce
from math import hypot, sqrt
from statistics import fmean, stdev
from time import perf_counter

import numpy as np

from backends import Array, Weights
from bench.scripts.compare.difference import Difference
from bench.scripts.objective import CLASS_KINDS, labels_of
from bench.scripts.training import Training

FOLDS, MAX_SEEDS, SECONDS = 4, 12, 8.0
CURVE_POINTS, MAX_TESTED = 25, 50_000
WORST_R2 = -10.0  # a fit that blows up counts as this, so that means stay readable
# An effect matters from this many standard deviations of one fit's score, and from this size.
SPREADS, LEAST_EFFECT = 2.0, 0.005

Fit = Callable[[Training, Array, int], Weights | None]
"""Trains on these rows from this seed, faster than the reference, or declines."""


@dataclass
class Effects:
    metric: str
    seeds: int
    a: float
    b: float
    spread: float
    """Of `a`'s score over the seeds, on the same rows."""
    b_spread: float
    row_error: float
    """The standard error of `a`'s score from which rows it has."""
    each: list[float | None]
    """For each difference, how much it alone lowers `a`'s score."""
    gap_is_closed: bool = True
    """Whether `a` with all that matter scores as `b` does."""
    curves: list[tuple[Array, Array]] = field(default_factory=list)
    """For `a` and `b`, epochs and scores."""

    def matters(self, difference: Difference, effect: float | None) -> bool:
        return effect is not None and abs(effect) > self.noise(self.spread, [difference])

    def noise(self, spread: float, found: Sequence[Difference]) -> float:
        """Other rows of the same table would score otherwise too."""
        has_other_rows = any(each.about == "rows" for each in found)
        return max(SPREADS * hypot(spread, self.row_error * has_other_rows), LEAST_EFFECT)


def measure_effects(a: Training, b: Training, found: Sequence[Difference], fast: Fit) -> Effects:
    """Only for two trainings that the reference has replayed."""
    assert a.objective
    metric = "accuracy" if a.objective.kind in CLASS_KINDS else "R²"

    @cache
    def score(training: Training, seed: int, fold: int) -> float:
        train, test = _split(training, fold)
        weights = fast(training, train, seed) or deque(training.fit(train, seed), maxlen=1).pop()
        return _score(training, weights, test, metric, seed)

    def scores(training: Training, seeds: int) -> list[float]:
        """Every row is tested in turn, so that two scripts' rows need not be in one order."""
        return [score(training, seed, seed % FOLDS) for seed in range(seeds)]

    def spread(training: Training, seeds: int) -> float:
        return stdev(score(training, seed, 0) for seed in range(seeds))

    introduced = cache(partial(_introduced, a))  # if one alone matters, its fits are there already
    with np.errstate(all="ignore"):
        variants, begun = [introduced((each,)) for each in found], perf_counter()
        for seeds in range(FOLDS, MAX_SEEDS + 1, FOLDS):
            ours, theirs = fmean(scores(a, seeds)), fmean(scores(b, seeds))
            each = [ours - fmean(scores(one, seeds)) if one else None for one in variants]
            row_error = stdev(scores(a, seeds)) / sqrt(FOLDS)
            spreads = spread(a, seeds), spread(b, seeds)
            effects = Effects(metric, seeds, ours, theirs, *spreads, row_error, each)
            if perf_counter() - begun > SECONDS:
                break
        mattering = [d for d, effect in zip(found, each, strict=True) if effects.matters(d, effect)]
        left = abs(fmean(scores(introduced(tuple(mattering)) or a, seeds)) - theirs)
        noise = effects.noise(max(effects.spread, effects.b_spread), found)
        effects.gap_is_closed = left <= max(noise, 0.1 * abs(ours - theirs))
        effects.curves = [_curve(training, metric) for training in (a, b)]
    return effects


def _introduced(a: Training, found: Sequence[Difference]) -> Training | None:
    """None if that cannot be trained, as when a layer's width changes within a residual block."""
    changes = [each.introduce for each in found if each.introduce]
    try:
        variant = reduce(lambda training, change: change(training), changes, a)
        next(variant.fit(_split(variant)[0], seed=0))
    except (ValueError, IndexError):
        return None
    return variant if len(changes) == len(found) else None


def _split(training: Training, fold: int = 0) -> tuple[Array, Array]:
    folds = np.array_split(np.random.default_rng(0).permutation(len(training.X)), FOLDS)
    tested = folds.pop(fold % min(FOLDS, len(training.X)))
    return np.concatenate(folds), tested[:MAX_TESTED]


def _score(training: Training, weights: Weights, rows: Array, metric: str, seed: int) -> float:
    assert training.objective and training.y is not None
    logits, y = training.predict(weights, training.X[rows], seed), training.y[rows]
    if metric == "accuracy":
        return float(np.mean(training.objective.labels(logits) == labels_of(y)))
    is_on_logits = training.objective.kind in CLASS_KINDS
    predicted = logits if is_on_logits else training.objective.outputs(logits)
    r2 = 1 - np.square(predicted - y, dtype=np.float64).mean() / y.var(axis=0).mean()
    return float(r2) if r2 > WORST_R2 else WORST_R2


def _curve(training: Training, metric: str) -> tuple[Array, Array]:
    train, test = _split(training)
    steps = training.schedule(len(train), seed=0).steps
    marks = np.unique(np.linspace(0, steps, CURVE_POINTS + 1)[1:].clip(1).astype(int))
    fits = enumerate(training.fit(train, seed=0), 1)
    scores = [_score(training, weights, test, metric, 0) for step, weights in fits if step in marks]
    return marks * training.epochs / steps, np.array(scores)
