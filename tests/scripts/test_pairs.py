"""A planted difference is named, and no other. A faithful port has none."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bench.options.groups import Options
from bench.scripts.compare.difference import Pair
from bench.scripts.compare.effects import _introduced
from bench.scripts.compare.fast_fit import FastFit
from bench.scripts.compare.topics import differences
from bench.scripts.nearest import nearest_recipe
from bench.workers.pool import WorkerPool

PAIRS = runpy.run_path(str(Path(__file__).parents[1] / "fixtures/script_pairs.py"))

pytestmark = pytest.mark.slow


def compared(recovered, pair):
    sides = recovered(pair.a), recovered(pair.b)
    assert [(each.words, side.trace.hook_error) for side in sides for each in side.obstacles] == []
    found = differences(Pair(*sides))
    assert all(_introduced(sides[0].training, [each]) for each in found)
    return [each for each in found if not each.is_note]


@pytest.mark.parametrize("name", PAIRS["FAITHFUL"])
def test_a_faithful_port_has_no_difference(recovered, name):
    assert [(d.about, d.sides) for d in compared(recovered, PAIRS["FAITHFUL"][name])] == []


@pytest.mark.parametrize("name", PAIRS["PLANTED"])
def test_a_planted_difference_is_named_alone(recovered, name):
    found = compared(recovered, pair := PAIRS["PLANTED"][name])
    assert [(each.topic, each.about) for each in found] == [(pair.topic, pair.about)], found
    line = found[0].lines[1]
    assert pair.marker in Path(line.file).read_text().splitlines()[line.number - 1]


def test_a_checkpoint_counts_up_to_its_step_and_is_never_the_same(recovered):
    keep = "    if epoch == 3:\n        best = deepcopy(model.state_dict())\n"
    found = recovered(
        f"from copy import deepcopy{PAIRS['SEQUENTIAL']}{keep}model.load_state_dict(best)"
    )
    assert (found.training.epochs, found.obstacles) == (4, [])
    assert "goes back to a checkpoint" in found.doubts[0].words


@pytest.mark.parametrize(("name", "factors"), [("MODULE", 6), ("ONE_CYCLE", 42), ("SEQUENTIAL", 1)])
def test_any_schedule_becomes_the_recipes(recovered, name, factors):
    training = recovered(PAIRS[name].replace(", 42)", ", 42, pct_start=0.5)")).training
    recipe = nearest_recipe(training)
    assert len(recipe.lr_schedule.split(",")) == factors
    assert recipe.draw_schedule(330).rates == pytest.approx(training.lr * training.factors, 1e-3)


def test_numba_measures_a_long_fit_as_the_reference_would(recovered):
    training = replace(recovered(PAIRS["SEQUENTIAL"]).training, epochs=100, lr=1e-4)
    rows = np.arange(300)
    with WorkerPool() as pool:
        fast = FastFit(pool, Options())
        assert fast(replace(training, uncleared="always"), rows, 0) is None
        found = fast(training, rows, 0)
    *_, expected = training.fit(rows, 0)
    assert found[0][0] == pytest.approx(expected[0][0], abs=2e-3)


@pytest.mark.parametrize(("rare_row", "is_doubted"), [(5, False), (300, True)])
def test_a_class_whose_weight_does_not_show_is_never_the_same(recovered, rare_row, is_doubted):
    found = recovered(f"""{PAIRS["TORCH"]}
X, y = torch.tensor(X), (torch.arange(330) == {rare_row}).float()[:, None]
optimizer = torch.optim.SGD((model := nn.Linear(6, 1)).parameters(), 0.1)
for rows in torch.arange(330).split(30) * 2:
    optimizer.zero_grad()
    nn.BCEWithLogitsLoss(pos_weight=torch.tensor(50.0))(model(X[rows]), y[rows]).backward()
    optimizer.step()
""")
    assert ["weight does not show" in each.words for each in found.doubts] == [True] * is_doubted
