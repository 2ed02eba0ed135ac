"""Tuning of the default network, and of the models that it is compared with."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import bench
from bench.cases.request import Request
from bench.cases.run_plan import resolve_run_plan
from bench.measure.split_cache import SplitCache

NO_RECIPE = {"epochs": None, "target": "y"}


def make_table(kind, row_count=400, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 20 if kind == "noisy" else 2))
    y = {
        "noisy": np.where(X[:, 0] + rng.logistic(size=row_count) > 0, "yes", "no"),
        "steps": np.floor(2 * X[:, 0]) % 2 + 0.1 * rng.normal(size=row_count),
    }[kind]
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def test_tuned_network_does_not_overfit_noisy_labels_but_an_explicit_one_does(run):
    options = NO_RECIPE | {"data": make_table("noisy"), "backends": "numba,sklearn-ridge,baseline"}
    tuned, explicit = run(**options), run(**options, model="mlp:100")
    network, ridge, baseline = tuned.frame().log_loss
    assert network < min(1.1 * ridge, baseline) and "overfits" not in repr(tuned)
    assert explicit.frame().log_loss[0] > baseline and "The network overfits" in repr(explicit)
    assert explicit.manifest.cases[0].options.optimizer == "adam"


def test_printed_options_reproduce_the_tuned_network_and_printed_command_saves_it(
    cli, run, work_directory
):
    make_table("steps").to_csv("a table.csv", index=False)
    result = run(data="a table.csv", backends="numba,sklearn-linear", **NO_RECIPE)
    flags = re.search(r"reproduce it, pass:\s+(.*)", (result.path / "results.md").read_text())[1]
    cli(
        f"run --target y --backends numba --repeats 1 --threads 1 --out r {flags} --data",
        "a table.csv",
    )
    assert "--bins 16" in flags and bench.load("r").records[0].scores == result.records[0].scores
    assert result.records[1].shape.n_features == 2  # only the network gets binned inputs
    _, _, _, *arguments = shlex.split(repr(result).splitlines()[-1])
    cli("", *arguments)
    assert bench.predict("model.onnx", {"x0": 0.75, "x1": 0}).prediction[0] == pytest.approx(
        1, abs=0.2
    )


def test_tuning_ignores_test_rows_and_is_not_repeated_on_resume(run, monkeypatch):
    train = make_table("steps", 200)
    results = (
        run(data=train, test_data=make_table("steps", 50, seed), backends="numba", **NO_RECIPE)
        for seed in (1, 2)
    )
    assert len({each.manifest.cases[0].options.weight_decay for each in results}) == 1
    result = run(data=train, backends="numba", folds=2, **NO_RECIPE)
    assert [len(each.folds) for each in result.results] == [2]
    result.directory.replace_records(result.records[:1])
    monkeypatch.setattr("bench.measure.model_selection._select_network_options", None)
    resumed = bench.run(resume=result.path, data=train, quiet=True, no_report=True)
    assert [r.scores for r in resumed.records] == [r.scores for r in result.records]


@pytest.mark.parametrize(
    ("suite", "options", "is_tuned"),
    [
        (None, {"dtype": "float64", "seed": 3}, True),
        (None, {"backends": "numpy,runtimes:Unseeded"}, True),
        (None, {"lr": 0.01}, False),
        (None, {"grid": {"batch_size": [8]}}, False),
        (None, {"backends": "numpy,mistaken:Loop"}, False),
        (None, {"backends": "lightgbm"}, False),
        ("quick", {}, False),
    ],
)
def test_network_is_tuned_only_without_an_explicit_recipe(suite, options, is_tuned):
    assert (
        resolve_run_plan(Request.from_options(suite, {"data": "boston", "threads": 1} | options))
        .cases[0]
        .is_tuned
        == is_tuned
    )


@pytest.mark.parametrize("split_option", ["group", "time"])
def test_validation_folds_respect_groups_and_time(split_option):
    frame = make_table("steps").assign(key=np.arange(400) // 10)
    options = {"data": frame, "target": "y", split_option: "key", "threads": 1}
    plan = resolve_run_plan(Request.from_options(None, options))
    split = SplitCache(plan.tables.problems).get_split(plan.cases[0])
    keys = frame.key.to_numpy()[split.train_rows]
    assert len(split.folds()) == 5
    for train_rows, validation_rows in split.folds():
        assert not {*keys[train_rows]} & {*keys[validation_rows]}
        assert split_option == "group" or keys[train_rows].max() < keys[validation_rows].min()


@pytest.mark.parametrize("row_count", [4, 12])
def test_every_backend_fits_a_tiny_table(run, row_count):
    frame = pd.DataFrame({"x": np.arange(row_count) * 1.5, "y": ["a", "b"] * (row_count // 2)})
    result = run(data=frame, backends="numpy,sklearn-ridge,xgboost,lightgbm", **NO_RECIPE)
    assert [record.status for record in result.records] == ["ok"] * 4
    assert [record.parity for record in result.records] == ["same", "own", "own", "own"]
    assert {record.shape.n_train + record.shape.n_test for record in result.records} == {row_count}


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("validation", [None, 0.2])
def test_booster_gets_missing_values_and_categories_natively(run, backend, validation):
    rng = np.random.default_rng(0)
    x, city = rng.normal(size=1500), rng.integers(30, size=1500)
    is_missing = rng.random(1500) < 0.3
    frame = pd.DataFrame({"x": np.where(is_missing, np.nan, x), "city": [f"c{n}" for n in city]})
    result = run(
        data=frame,
        target=is_missing * 3.0 + city % 2,
        task="regression",
        backends=backend,
        validation=validation,
    )
    [record] = result.records
    assert (
        record.shape.n_features == 2
        and record.scores["r2"] > 0.99
        and record.training.settings["rounds"] > 20
    )


def test_ridge_is_not_overconfident(run):
    ridge, linear = (
        run(data="breast-cancer", backends="sklearn-ridge,sklearn-linear").frame().log_loss
    )
    assert ridge < 0.15 < 1 < linear


def test_plug_in_that_ignores_the_seed_or_thread_limit_gets_a_warning(run):
    result = run(
        backends=[f"runtimes:{n}" for n in ("LikeCatBoost", "Unseeded", "OwnThreads")], seed=7
    )
    configured, unseeded, threaded = ("".join(record.warnings) for record in result.records)
    assert result.ok and "seed" not in configured and "limit" not in configured
    assert (
        "predictions differ between fits with the same seed" in unseeded
        and "over the limit of 1" in threaded
    )


def test_primary_metric_is_roc_auc_for_imbalanced_classes():
    def get_primary_metric(positive_count):
        frame = pd.DataFrame({"x": np.arange(100) % 7, "y": np.arange(100) < positive_count})
        request = Request.from_options(None, {"data": frame, "target": "y", "threads": 1})
        return resolve_run_plan(request).cases[0].metric

    assert (get_primary_metric(27), get_primary_metric(40)) == ("roc_auc", "accuracy")
