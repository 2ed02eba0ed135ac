"""Each part of a recovery finds what was put in, whatever the numbers."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.scripts.initializers import Rule, rules_of
from bench.scripts.objective import Objective
from bench.scripts.recover.batches import batching_of
from bench.scripts.recover.loss import objective_of
from bench.scripts.watch.trace import Call, Step

SEEDS = st.integers(0, 10**6)


@pytest.mark.parametrize(
    ("objective", "outputs"),
    [
        (Objective("squared"), 1),
        (Objective("squared", scale=0.5), 3),
        (Objective("squared", reduction="sum"), 1),
        (Objective("absolute", broadcast=True), 1),
        (Objective("huber", threshold=0.5), 1),
        (Objective("binary", head="sigmoid"), 1),
        (Objective("binary", class_weights=(1, 2.5)), 1),
        (Objective("multiclass", head="softmax"), 3),
        (Objective("multiclass", smoothing=0.1), 3),
        (Objective("multiclass", class_weights=(1, 3, 0.5), reduction="weighted"), 3),
    ],
)
@settings(max_examples=5)
@given(seed=SEEDS)
def test_a_loss_is_told_from_its_gradient(objective, outputs, seed):
    random, steps = np.random.default_rng(seed), []
    for _ in range(4):
        logits, labels = random.normal(size=(2, 32, outputs)).astype("float32")
        y = labels
        if objective.kind in ("binary", "multiclass"):
            labels = random.integers(max(2, outputs), size=32)
            y = np.eye(outputs)[labels] if outputs > 1 else labels[:, None]
        call = Call("dense", None, None, logits)
        steps.append(Step([call], [random.normal(size=32), labels], objective.gradient(logits, y)))
    found, target = objective_of(steps)
    assert (found, target.place) == (objective, 1)
    assert objective_of([replace(step, delta=step.delta**3) for step in steps]) is None


@given(
    rows=st.integers(90, 400),
    size=st.integers(2, 40),
    order=st.sampled_from(["shuffle", "fixed"]),
    copies=st.integers(0, 40),
    seed=SEEDS,
)
def test_batches_show_the_rows_and_their_order_despite_duplicates(rows, size, order, copies, seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(rows, 2))
    table[:copies] = table[-1]
    orders = [random.permutation(rows) if order == "shuffle" else np.arange(rows) for _ in range(3)]
    sizes = [len(batch) for batch in np.split(table, range(size, rows, size))]
    found = batching_of(seen := table[np.concatenate(orders)], sizes * 3)
    assert (found.batch_size, found.order, found.steps_per_epoch) == (size, order, len(sizes))
    assert sorted(seen[found.rows, 0]) == sorted(table[:, 0]) and not found.drops_last


@given(seed=SEEDS)
def test_a_dropped_batch_and_draws_with_replacement_are_told_apart(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(300, 2))
    dropped = np.concatenate([random.permutation(300)[:288] for _ in range(8)])
    found = batching_of(table[dropped], [32] * 72)
    assert (found.order, found.drops_last, len(found.rows)) == ("shuffle", True, 300)
    assert batching_of(table[random.integers(300, size=2304)], [32] * 72).order == "replacement"


@given(
    rule=st.sampled_from(
        [
            Rule("uniform", "Glorot"),
            Rule("uniform", "PyTorch"),
            Rule("truncated", "He"),
            Rule("constant"),
        ]
    ),
    seed=SEEDS,
)
def test_initial_weights_show_how_they_were_drawn(rule, seed):
    random, shapes = np.random.default_rng(seed), [(13, 64), (64, 32), (32, 1)]
    assert rules_of([(rule.draw(s, s, random).astype("float32"), s) for s in shapes]) == (rule,)


@given(seed=SEEDS)
def test_shuffles_that_mix_too_little_are_told_apart(seed):
    random = np.random.default_rng(seed)
    table, blocks = random.normal(size=(320, 2)), np.arange(320).reshape(10, 32)
    shuffle_methods = {
        "batches": lambda: random.permutation(blocks).ravel(),
        "buffer": lambda: np.argsort(np.arange(320) + random.exponential(50, 320)),
    }
    for name, order in shuffle_methods.items():
        assert batching_of(table[np.r_[order(), order()]], [32] * 20).order == name
