import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import Recipe
from backends.activations import GELU
from backends.architectures import mlp, resnet
from backends.layers import Dense, walk
from backends.notation import read_line, write_line
from backends.recipe import MAX_ORDER_ROWS


@given(st.integers(1, 60), st.integers(1, 70), st.sampled_from(["shuffle", "fixed"]))
def test_an_epoch_sees_every_row_once(rows, batch_size, order):
    recipe = Recipe(batch_size=batch_size, epochs=3, order=order)
    schedule = recipe.draw_schedule(rows)
    assert len(list(schedule)) == schedule.steps == recipe.steps(rows)
    for epoch in range(3):
        assert sorted(np.concatenate(list(schedule.batches(epoch)))) == list(range(rows))


def test_orders_differ_as_their_names_say():
    fixed, shuffled, drawn = (
        Recipe(order=order).draw_schedule(50) for order in ("fixed", "shuffle", "replacement")
    )
    assert list(fixed.order(7)) == list(range(50))
    assert list(shuffled.order(0)) != list(shuffled.order(1))
    assert len(set(drawn.order(0))) < 50


def test_the_row_order_does_not_grow_with_the_epochs():
    assert Recipe(epochs=10**7).draw_schedule(1000).orders.size <= MAX_ORDER_ROWS


@pytest.mark.parametrize(
    "unknown",
    [{"optimizer": "lion"}, {"init": "lecun"}, {"order": "random"}, {"dtype": "float16"}],
)
def test_a_recipe_refuses_a_name_that_it_does_not_know(unknown):
    with pytest.raises(ValueError, match=r"Unknown .* Choose from"):
        Recipe(**unknown)


@pytest.mark.parametrize("wrong", [{"lr": 0}, {"epochs": 0}, {"batch_size": 2.5}])
def test_a_recipe_refuses_a_size_that_cannot_be(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        Recipe(**wrong)


@pytest.mark.parametrize(("norm", "rows"), [("none", 65), ("layer", 65), ("batch", 64)])
def test_only_batch_norm_leaves_out_a_last_batch_of_one_row(norm, rows):
    recipe = Recipe(mlp([4], norm=norm), epochs=1)
    batches = list(recipe.draw_schedule(65))
    assert (sum(map(len, batches)), len(batches)) == (rows, recipe.steps(65))


def test_rates_are_those_of_pytorchs_schedulers():
    program = """
import json, torch
from torch.optim import lr_scheduler as s
kinds = [(s.CosineAnnealingLR, 40), (s.MultiStepLR, [20, 30]), (s.OneCycleLR, 0.1, 40)]
for kind, *settings in kinds:
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.1)
    scheduler, rates = kind(optimizer, *settings), []
    for _ in range(40):
        rates += scheduler.get_last_lr()
        optimizer.step(), scheduler.step()
    print(json.dumps(rates))
"""
    lines = subprocess.check_output([sys.executable, "-c", program]).splitlines()
    for name, line in zip(["cosine", "step", "one-cycle"], lines, strict=True):
        rates = Recipe(lr=0.1, epochs=10, lr_schedule=name).draw_schedule(128).rates
        np.testing.assert_allclose(rates, json.loads(line), rtol=1e-6)


def test_a_fit_that_stops_early_keeps_the_rates_that_were_planned():
    whole = Recipe(epochs=10, lr_schedule="cosine").draw_schedule(64)
    stopped = Recipe(epochs=3, lr_schedule="cosine", planned_steps=20).draw_schedule(64)
    assert list(stopped.rates) == list(whole.rates[:6])


@pytest.mark.parametrize(
    ("layers", "biases"),
    [
        (mlp([4, 4], norm="batch"), [False, False]),
        (mlp([4], norm="layer"), [True]),
        (read_line("dense:4 relu batch-norm"), [True]),
        (resnet(4, 1, norm="batch"), [False, True, False]),
        (resnet(4, 1, norm="batch", dropout=0.1), [False, True, True]),
    ],
)
def test_a_bias_that_batch_norm_cancels_is_left_out(layers, biases):
    assert [layer.bias for layer, _ in walk(layers, 0) if isinstance(layer, Dense)] == biases


def test_a_line_may_be_typed_in_several_ways():
    layers = mlp([8, 8], GELU(), "batch", 0.1)
    assert write_line(layers) == "2*(dense:8 batch-norm gelu dropout:0.1)"
    assert read_line("2 * (Dense:8, BatchNorm -> GELU > dropout: .1)") == layers


WORDS = st.recursive(
    st.sampled_from(["dense:3", "relu", "leaky-relu", "batch-norm", "dropout:1e-05", "2*tanh"]),
    lambda inner: st.lists(inner, min_size=1).map(lambda words: f"residual({' '.join(words)})"),
    max_leaves=6,
)


@given(st.lists(WORDS, min_size=1, max_size=5))
def test_a_printed_line_reads_back_as_the_same_layers(words):
    layers = read_line(" ".join(words))
    assert read_line(write_line(layers)) == layers


def test_a_recipe_needs_only_what_a_plain_mlp_lacks():
    assert Recipe(optimizer="sgd", init="he", planned_steps=9).needs == set()
    assert Recipe(read_line("relu dense:4 relu")).needs == {"any-order"}
    assert Recipe(read_line("gelu dense:4 gelu")).needs == {"gelu", "any-order"}
    assert Recipe(resnet(4, 2, norm="batch")).needs == {"residual", "batch-norm"}
    modern = Recipe(mlp([4], GELU(), dropout=0.1), optimizer="adamw", lr_schedule="step")
    assert modern.needs == {"gelu", "dropout", "adamw", "lr-schedule"}
