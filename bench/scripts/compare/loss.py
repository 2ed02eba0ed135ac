"""Differences in the loss."""

from collections.abc import Callable, Iterator

import numpy as np

from bench.scripts.compare.difference import IN_A, Difference, Lines, Pair
from bench.scripts.objective import Objective

KINDS = {
    "squared": "squared error",
    "root": "the root of the mean squared error",
    "absolute": "absolute error",
    "huber": "Huber's loss",
    "binary": "binary cross-entropy",
    "multiclass": "cross-entropy",
    "probability": "minus the true class's output, without a logarithm",
}
BUILT_IN = {"binary": "sigmoid", "multiclass": "softmax"}


def loss_differences(pair: Pair) -> Iterator[Difference]:
    first, second = pair.trainings
    a, b = first.objective, second.objective
    if (known := a or b) and (pair.first.has_unknown_loss or pair.second.has_unknown_loss):
        yield _unknown_loss(pair, known)
    if a is None or b is None or first.y.shape[1] != second.y.shape[1]:  # type: ignore[union-attr]
        return
    made, called = pair.lines("loss"), pair.lines("loss call", "loss")

    def differ(
        about: str, words: Callable[[Objective], str], change: str, *names: str, lines: Lines = made
    ) -> Difference:
        introduce = pair.copying(*names, within="objective")
        return Difference("loss", about, (words(a), words(b)), lines, change, introduce)

    if a.broadcast != b.broadcast:
        change = "Give the output and the target the same shape, for example with y.unsqueeze(1)."
        yield differ(
            "unintended broadcasting",
            _pairing,
            change if b.broadcast else IN_A,
            "broadcast",
            lines=called,
        )
    if _kind(a) != _kind(b):
        twice = next((each for each in (b, a) if each.head == BUILT_IN.get(each.kind)), None)
        change = f"Use {_kind(a)}."
        if twice is b and a.kind == b.kind:
            change = f"Take the {b.head} out of the model, since the loss applies its own."
        about = f"{twice.head} twice" if twice else "loss function"
        yield differ(about, _kind, change, "kind", "head", "threshold", "smoothing")
    if a.wrong_link != b.wrong_link:
        change = f"End the model in a {BUILT_IN.get(b.kind)}." if b.wrong_link else IN_A
        yield differ("last activation", _link, change, "wrong_link", lines=pair.layer_lines(-1))
    if not _weighted_alike(a, b):
        change = f"Use {_weights(a)}."
        yield differ("class weights", _weights, change, "class_weights", "reduction", "scale")
    elif {a.reduction, b.reduction} == {"mean", "weighted"}:
        yield differ("the mean of a weighted loss", _reduction, "", "reduction", "scale")
    elif a.reduction != b.reduction or not np.isclose(a.scale, b.scale, 0.01):
        about = "sum for mean" if a.reduction != b.reduction else "scale of the loss"
        yield differ(about, _reduction, f"Take {_reduction(a)}.", "reduction", "scale")


def _unknown_loss(pair: Pair, known: Objective) -> Difference:
    """One side's gradient is that of a known loss, and the other's of none."""
    sides, change = [_kind(known), "a loss with another gradient"], f"Use {_kind(known)}."
    if pair.first.has_unknown_loss:
        sides, change = sides[::-1], "Write the loss as a does."
    elif known.kind in BUILT_IN:
        stock = {"binary": "nn.BCEWithLogitsLoss", "multiclass": "nn.CrossEntropyLoss"}[known.kind]
        change += pair.advice(
            f" For logits, that is {stock}.",
            f" End the model in a {BUILT_IN[known.kind]}, or pass from_logits=True.",
        )
    return Difference("loss", "loss function", tuple(sides), pair.lines("loss"), change, None)


def _pairing(objective: Objective) -> str:
    if objective.broadcast:
        return "broadcasts [n, 1] against [n], so each output is compared with every target"
    return "compares each output with its own target"


def _link(objective: Objective) -> str:
    if objective.wrong_link:
        return f"predicts through a {objective.wrong_link}, which its loss does not train"
    return "predicts what its loss trains"


def _kind(objective: Objective) -> str:
    words = KINDS[objective.kind]
    words += f" with a threshold of {objective.threshold:g}" if objective.kind == "huber" else ""
    words += f" with labels smoothed by {objective.smoothing:g}" if objective.smoothing else ""
    if objective.head and objective.head == BUILT_IN.get(objective.kind):
        return f"{words} with {objective.head} applied twice"
    return f"{words} after {objective.head}" if objective.head else words


def _weighted_alike(a: Objective, b: Objective) -> bool:
    size = max(len(a.class_weights), len(b.class_weights), 1)
    ratios = np.divide(a.class_weights or np.ones(size), b.class_weights or np.ones(size))
    return not np.nanmax(ratios) > 1.01 * np.nanmin(ratios)


def _weights(objective: Objective) -> str:
    scaled = (weight * objective.scale for weight in objective.class_weights)
    words = ", ".join("?" if np.isnan(weight) else f"{weight:.3g}" for weight in scaled)
    return f"the class weights {words}" if words else "no class weights"


def _reduction(objective: Objective) -> str:
    words = {
        "mean": "the mean over the batch's rows",
        "sum": "the sum over the batch's rows",
        "weighted": "the sum divided by the batch's total weight",
    }[objective.reduction]
    return (
        words
        if objective.scale == 1 or objective.class_weights
        else f"{objective.scale:g} times {words}"
    )
