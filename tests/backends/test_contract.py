import subprocess
import sys

import numpy as np
import pytest

import bench
from backends.catalog import BUILTIN
from backends.network import predict_with
from bench.cases.backend_selection import OPT_IN_BACKENDS
from bench.commands.check import RECIPE_VARIANTS
from bench.measure.single import open_single_backend_trial, plan_single_case, score_and_verify_trial
from bench.workers.pool import WorkerPool
from benchmarks.pairs import (
    build_covering_set,
    list_option_pairs,
    list_value_pairs,
    to_case_options,
)
from benchmarks.verification import check_backend_parity

RECIPE_BACKENDS = [
    name for name, entry in BUILTIN.items() if entry.maths == "recipe" and entry.trains
]
NOTHING_TO_COMPILE = ("numpy", "numba", "torch", "torch-tuned")


def marked(names, slow):
    return [pytest.param(name, marks=[pytest.mark.slow] if slow(name) else []) for name in names]


@pytest.mark.parametrize("backend", [name for name in BUILTIN if not BUILTIN[name].cuda])
def test_a_light_backend_keeps_the_contract(backend):
    checked = bench.check(backend)
    assert {check.outcome for check in checked.checks} == {"passed"}, checked
    if backend in RECIPE_BACKENDS:
        assert len(checked.checks) == 3 * 3 * 2 + 3 * 2 + len(RECIPE_VARIANTS)
        assert max(check.parity_error or 0 for check in checked.checks) < 1e-9


@pytest.mark.parametrize("backend", marked(RECIPE_BACKENDS, slow=lambda name: BUILTIN[name].cuda))
def test_every_backend_is_the_same_on_recipes_that_mix_the_options(backend):
    """Those that compile for each recipe take a part of the set; `benchmarks.pairs` takes all."""
    recipes = build_covering_set(list_option_pairs)[: 1 if backend == "torch-compile" else 3]
    if backend in NOTHING_TO_COMPILE:
        recipes = build_covering_set(list_value_pairs)
    with WorkerPool() as pool:
        for options in sorted(recipes, key=lambda options: options["dtype"]):
            assert check_backend_parity(
                pool, backend, to_case_options(options) | {"threads": 1}
            ) == ("same", "")


@pytest.mark.parametrize(
    "backend", marked(RECIPE_BACKENDS, slow=lambda name: name in OPT_IN_BACKENDS)
)
def test_weights_predict_in_numpy_what_the_backend_did(backend):
    cases = [
        {"data": "synthetic:90x4:3", "model": "mlp:9,5", "batch_size": "full"},
        {"data": "synthetic:20x1", "model": "linear", "batch_size": 1, "init": "zeros"},
    ]
    with WorkerPool() as pool:
        for case in cases:
            plan = plan_single_case(backend, {**case, "epochs": 2, "dtype": "float64"})
            with open_single_backend_trial(pool, plan) as trial:
                task = trial.case.task
                layers = trial.workload.verifier.recipe.network(task)
                found = predict_with(layers, trial.trained.weights, trial.split.X_test, task)
                np.testing.assert_allclose(found, trial.trained.test_predictions, atol=1e-12)
                record = score_and_verify_trial(trial)
                assert (record.parity, record.reason) == ("same", "")


@pytest.mark.parametrize(("data", "lr"), [("pima", 1e-5), ("breast-cancer", 0.01)])
def test_a_rate_off_by_one_per_cent_shows_on_unscaled_classes_too(pool, data, lr):
    case = {"data": data, "scale": "none", "model": "linear", "optimizer": "sgd", "lr": lr}
    with open_single_backend_trial(pool, plan_single_case("mistaken:RateOff", case)) as trial:
        assert score_and_verify_trial(trial).parity == "differs"


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        ("faulty:Remembers", "each fit must reset its state"),
        ("faulty:WrongShape", "expected numbers of shape"),
        ("mistaken:StepLimit", "it stops training there"),
        ("mistaken:LateDecay", "in epoch 31"),
        ("mistaken:ShortRowNumbers", "deviates from the reference"),
        ("mistaken:RunsDry", "warm fits did not train"),
        ("mistaken:Misspelled", "Did you mean 'lr-schedule'?"),
        ("nowhere:Nothing", "No module named 'nowhere'"),
    ],
)
def test_check_explains_a_breach(backend, reason):
    checked = bench.check(backend)
    assert not checked.ok
    assert any(reason in check.reason for check in checked.checks)


def test_check_goes_on_past_recipes_that_a_backend_skips():
    checked = bench.check("faulty:AdamOnly")
    assert checked.ok
    passed = [check.recipe for check in checked.checks if check.outcome == "passed"]
    assert len([recipe for recipe in passed if " adam " in recipe]) == 9 + 3


def test_a_plug_in_skips_what_it_does_not_say_that_it_supports(run):
    done = run(backends="mistaken:Loop,sklearn-mlp", activation="gelu", clip=1)
    assert [(r.status, r.reason) for r in done.records] == [
        ("skipped", "does not support clip, gelu")
    ] * 2


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["torch", "torch-tuned", "keras-torch"])
def test_each_framework_keeps_the_whole_contract(backend):
    assert {check.outcome for check in bench.check(backend).checks} == {"passed"}


def test_torch_compile_is_skipped_without_a_compiler(run, monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    [record] = run(backends="torch-compile").records
    assert (record.status, record.reason) == (
        "skipped",
        "torch.compile needs a C++ compiler, and finds no no-such-compiler",
    )


@pytest.mark.slow
def test_a_recorded_chunk_takes_new_rows_and_rates(pool):
    case = {"data": "boston", "batch_size": 2, "epochs": 2, "lr": 0.001, "lr_schedule": "cosine"}
    assert check_backend_parity(pool, "replayed:Replayed", case | {"dropout": 0.1}) == ("same", "")


def test_torch_turns_off_tf32_for_products_and_for_cudnn():
    code = """
import torch
from backends.torch_net import TorchNet
torch.backends.cuda.matmul.allow_tf32 = True
TorchNet.configure(1)
print(torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False False\n"
