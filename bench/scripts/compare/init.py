"""Differences in how the initial weights are drawn."""

from collections.abc import Iterator, Sequence
from math import sqrt

from bench.formatting import format_list
from bench.scripts.compare.difference import Difference, Pair
from bench.scripts.initializers import EVIDENCE, Rule, likelihood

PARTS = {"weight_rules": "weights", "bias_rules": "biases", "embedding_rules": "embeddings"}
TORCH = {
    Rule("constant"): "nn.init.zeros_",
    Rule("uniform", "Glorot"): "nn.init.xavier_uniform_",
    Rule("normal", "Glorot"): "nn.init.xavier_normal_",
    Rule("uniform", "He"): "nn.init.kaiming_uniform_",
    Rule("normal", "He"): "nn.init.kaiming_normal_",
    Rule("uniform", "PyTorch"): "nn.Linear's own default",
}


def init_differences(pair: Pair) -> Iterator[Difference]:
    a, b = pair.trainings
    if not (parts := [name for name in PARTS if _differs(pair, name)]):
        return
    sides = ("; ".join(f"{PARTS[n]} {_words(getattr(each, n))}" for n in parts) for each in (a, b))
    change = format_list(f"the {PARTS[n]} {_advice(pair, n)}" for n in parts)
    yield Difference(
        "init",
        "initial weights",
        tuple(sides),
        pair.layer_lines(0),
        f"Draw {change}.",
        pair.copying(*parts),
    )


def _differs(pair: Pair, name: str) -> bool:
    """Only if one side's own weights could hardly have come from the other's rules."""
    ours, theirs = (getattr(each, name) for each in pair.trainings)
    if not ours or not theirs or ours == theirs:
        return False
    if len(ours) == len(theirs) and all(map(_is_near, ours, theirs)):
        return False
    sides = (
        (pair.first.starts.get(name), ours, theirs),
        (pair.second.starts.get(name), theirs, ours),
    )
    return any(
        likelihood(own, seen) - likelihood(other, seen) > EVIDENCE
        for seen, own, other in sides
        if seen
    )


def _is_near(one: Rule, other: Rule) -> bool:
    """A size that was estimated from the weights is never exact."""
    return (one.shape, one.by) == (other.shape, other.by) and abs(
        one.size - other.size
    ) <= 0.1 * abs(one.size)


def _words(rules: Sequence[Rule]) -> str:
    return ", then ".join(dict.fromkeys(map(_rule_words, rules)))


def _rule_words(rule: Rule) -> str:
    shape = rule.shape.replace("truncated", "truncated normal")
    if rule.shape == "constant":
        return f"all {rule.size:g}"
    if rule == Rule("uniform", "PyTorch"):
        return "uniform within 1/sqrt(inputs)"
    if rule.by:
        return f"{rule.by} {shape}"
    if rule.shape == "uniform":
        return f"uniform within {sqrt(3) * rule.size:.2g}"
    return f"{shape} with a deviation of {rule.size:.2g}"


def _advice(pair: Pair, part: str) -> str:
    rules = getattr(pair.trainings[0], part)
    plain = f"as {_words(rules)}"
    if len(rules) > 1:
        return plain
    [rule] = rules
    if part == "bias_rules" and rule.by not in ("", "PyTorch"):  # stock ones need a matrix
        return f"{plain}, with the spread of their layer's weights"
    keras = {"constant": "zeros"}.get(rule.shape) if not rule.size else None
    if rule.by in ("Glorot", "He", "LeCun") and rule.shape != "normal":
        keras = f"{rule.by.lower()}_{rule.shape.replace('truncated', 'normal')}"
    torch = f"by {TORCH[rule]}" if rule in TORCH else plain
    return pair.advice(torch, f'by the initializer "{keras}"' if keras else plain, plain)
