"""Differences in the optimizer and in its schedule."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from backends import Array, Recipe
from backends.layers import Embedding
from bench.formatting import format_list
from bench.scripts.compare.difference import Difference, Pair
from bench.scripts.descent import KNOWN, Descent
from bench.scripts.training import Training

TITLES = {"sgd": "SGD", "adam": "Adam", "rmsprop": "RMSprop"}
DECAYS = ("decay", "l2", "l2_by_layer", "l2_per_row")
RATE_TOLERANCE = 2e-3


def optimizer_differences(pair: Pair) -> Iterator[Difference]:
    first, second = pair.trainings
    a, b, advice, made = (
        _comparable(first),
        _comparable(second),
        pair.advice,
        pair.lines("optimizer"),
    )

    def differ(
        about: str, words: Callable[[Descent], str], change: str, *names: str
    ) -> Iterator[Difference]:
        if words(a) != words(b):
            is_known = b.name in KNOWN and not b.others
            introduce = pair.copying(*names, within="descent") if is_known else None
            lines = pair.lines("clip", "optimizer") if "clip" in names else made
            yield Difference("optimizer", about, (words(a), words(b)), lines, change, introduce)

    if _title(a) != _title(b):
        own = ("name", "formulas", "betas", "eps", "rho", "momentum", "nesterov")
        yield from differ("optimizer", _title, f"Use {_title(a)}.", *own)
    elif a.name == "adam":
        one, two = a.betas
        change = advice(
            f"Pass betas=({one:g}, {two:g}).", *[f"Pass beta_1={one:g}, beta_2={two:g}."] * 2
        )
        yield from differ("betas", lambda d: "{:g} and {:g}".format(*d.betas), change, "betas")
    else:
        nesterov = advice("nesterov", "", "nesterovs_momentum")
        change = f"Pass momentum={a.momentum:g}" + (
            f", {nesterov}={a.nesterov}." if a.nesterov != b.nesterov else "."
        )
        yield from differ("momentum", _momentum, change, "momentum", "nesterov")
        change = f"Pass {advice('alpha', 'rho')}={a.rho:g}."
        yield from differ(
            "RMSprop's decay", lambda d: f"keeps {d.rho:g} of the mean square", change, "rho"
        )
    if _title(a) == _title(b) and a.name in KNOWN:
        change = f"Pass {advice('eps', 'epsilon', 'epsilon')}={a.eps:g}."
        yield from differ("epsilon", lambda d: f"{d.eps:g}", change, "eps")
        yield from _formulas(pair, differ)
    if not np.isclose(first.lr, second.lr, RATE_TOLERANCE, 0):
        change = f"Pass {advice('lr', 'learning_rate', 'learning_rate_init')}={first.lr:g}."
        sides = (f"a learning rate of {each.lr:g}" for each in (first, second))
        yield Difference(
            "optimizer", "learning rate", tuple(sides), made, change, pair.copying("lr")
        )
    yield from differ("weight decay", _decay, f"Use {_decay(a)}.", *DECAYS)
    yield from differ("clipping", _clipping, f"Use {_clipping(a)}.", "clip", "clip_by")


def _formulas(pair: Pair, differ: Callable[..., Iterator[Difference]]) -> Iterator[Difference]:
    """Gaps that no stock option closes."""
    a, b = pair.trainings
    name, varies = a.descent.name, min(a.factors.min(), b.factors.min()) < 1
    places = {
        "adam": (
            "where Adam adds epsilon",
            "after the bias correction",
            "before the bias correction",
        ),
        "rmsprop": ("where RMSprop adds epsilon", "outside the root", "inside the root"),
        "sgd": ("where momentum has the rate", "outside the velocity", "inside the velocity"),
    }
    about, in_torch, elsewhere = places[name]
    if name != "sgd" or (varies and a.descent.momentum and b.descent.momentum):
        yield from differ(
            about, lambda d: in_torch if d.formulas == "torch" else elsewhere, "", "formulas"
        )
    if name != "sgd" and all(Recipe(each.layers or ()).has(Embedding) for each in (a, b)):
        words = ["squares the batch's gradient", "squares each row's gradient by itself"]
        yield from differ(
            "an embedding's mean square", lambda d: words[d.squares_rows], "", "squares_rows"
        )


def _comparable(training: Training) -> Descent:
    """scikit-learn divides its penalty by the batch's rows, which a port does by hand."""
    descent = training.descent
    if not descent.l2_per_row:
        return descent
    return replace(descent, l2_by_layer=(float(f"{descent.l2_per_row / training.batch_size:.3g}"),))


def _title(descent: Descent) -> str:
    return " with ".join([TITLES.get(descent.name, descent.name), *descent.others])


def _momentum(descent: Descent) -> str:
    kind = "Nesterov's momentum" if descent.nesterov else "momentum"
    return f"{kind} of {descent.momentum:g}" if descent.momentum else "no momentum"


def _decay(descent: Descent) -> str:
    shares = descent.l2_by_layer
    by_layer = ", ".join(f"{each:g}" for each in shares[: 1 if len(set(shares)) == 1 else None])
    # Without momentum, SGD moves alike by either.
    is_plain = descent.name == "sgd" and not descent.momentum
    parts = {
        f"weight decay of {descent.decay + descent.l2:g}": is_plain and descent.decay + descent.l2,
        f"decoupled weight decay of {descent.decay:g}": not is_plain and descent.decay,
        f"{descent.l2:g} of each parameter added to its gradient (L2)": not is_plain and descent.l2,
        f"{by_layer} of the dense weights added to their gradients (L2)": by_layer,
    }
    return format_list(words for words, applies in parts.items() if applies) or "no weight decay"


def _clipping(descent: Descent) -> str:
    what = {
        "norm": "the norm of all gradients",
        "each norm": "each gradient's norm",
        "value": "each value",
    }
    return (
        f"a limit of {descent.clip:g} on {what[descent.clip_by]}" if descent.clip else "no clipping"
    )


def schedule_differences(pair: Pair) -> Iterator[Difference]:
    yield from _rate_schedule(pair)
    if len(set(sides := tuple(map(_momenta, pair.trainings)))) > 1:
        change = f"Make it one that {sides[0]}."
        if not pair.trainings[0].momenta:
            change = "Pass cycle_momentum=False to the scheduler."
        lines, introduce = pair.lines("schedule", "optimizer"), pair.copying("momenta")
        yield Difference("schedule", "momentum schedule", sides, lines, change, introduce)


def _momenta(training: Training) -> str:
    if not (momenta := training.momenta):
        return "keeps the momentum constant"
    return f"cycles the momentum between {min(momenta):.2g} and {max(momenta):.2g}"


def _rate_schedule(pair: Pair) -> Iterator[Difference]:
    a, b = pair.trainings
    by_epoch = [_each_epoch(each) for each in (a, b)]
    by_progress = [
        np.quantile(np.arange(len(t.factors)), np.linspace(0, 1, 50)).astype(int) for t in (a, b)
    ]
    # With other batches or epochs, one schedule can be the same by step, by epoch or by progress.
    if _agree(a.factors, b.factors):
        return
    if len(a.factors) != len(b.factors) and (
        _agree(by_epoch[0], by_epoch[1])
        or _agree(a.factors[by_progress[0]], b.factors[by_progress[1]], 0.05)
    ):
        return
    about, sides, change = (
        "learning-rate schedule",
        [_rates(a), _rates(b)],
        f"Make the rate one that {_rates(a)}.",
    )
    for fast, slow in ((1, 0), (0, 1)):
        if by_epoch[slow].min() < 1 and _agree((a, b)[fast].factors, by_epoch[slow]):
            about = "how often the scheduler steps"
            sides[fast] = f"steps it after each batch, so the rate {sides[fast]}"
            sides[slow] = f"steps it after each epoch, so the rate {sides[slow]}"
            change = f"Step the scheduler after each {'epoch' if fast else 'batch'}."
    lines = pair.lines("schedule step", "schedule", "optimizer")
    yield Difference("schedule", about, tuple(sides), lines, change, pair.copying("factors"))


def _each_epoch(training: Training) -> Array:
    return training.factors[
        np.arange(0, len(training.factors), training.steps_per_epoch).astype(int)
    ]


def _agree(ours: Array, theirs: Array, tolerance: float = RATE_TOLERANCE) -> bool:
    steps = min(len(ours), len(theirs))
    return np.allclose(ours[:steps], theirs[:steps], tolerance, tolerance / 10)


def _rates(training: Training) -> str:
    factors, changes = training.factors, np.count_nonzero(np.diff(training.factors))
    if not changes:
        return "stays constant"
    start = "" if factors[0] == 1 else f"starts at {factors[0]:.2g} of its peak, and "
    middle, end = factors[len(factors) // 2], factors[-1]
    course = f"is at {middle:.2g} of its peak half way and {end:.2g} at the end"
    return f"{start}{course} ({changes:,} changes)"
