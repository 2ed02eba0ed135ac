"""A sweep selects its winner without the test rows, and prints each warning once."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import bench
from backends.frameworks import ONNX_RUNTIME


def get_leaderboard(result):
    return " ".join(repr(result).partition("Leaderboard")[2].split())


@pytest.mark.parametrize("validation", [0, 0.3])
def test_winner_is_selected_by_validation_score(run, validation):
    x = np.random.default_rng(0).normal(size=300)
    options = {"data": pd.DataFrame({"x": x, "y": 3 * x}), "target": "y", "model": "linear"}
    options |= {"backends": "numpy,numba", "init": "zeros", "validation": validation, "epochs": 30}
    test = pd.DataFrame({"x": x + 0.001, "y": -3 * x})  # on which the untrained model is better
    result = run(test_data=test, grid={"lr": [1e-9, 0.1]}, **options)
    untrained, trained = (rows.iloc[0] for _, rows in result.frame().groupby("lr"))
    assert untrained.r2 > trained.r2 and trained.validation_score > 0.99
    assert result.frame().validation_score.nunique() == 2
    winner = r"winner by validation R² is .* \(lr 0.1\). Its test R² is -3\.0.* --lr 0.1 "
    assert re.search(winner, get_leaderboard(result))


def test_grid_sets_booster_parameters_and_printed_command_saves_the_winner(cli, work_directory):
    line = "run --data boston --backends xgboost,lightgbm,sklearn-gbdt --repeats 1 --out run"
    params = '{"lightgbm": {"min_child_samples": 400}, "sklearn-gbdt": {"n_estimators": 1}}'
    stdout = cli(line, "--grid", "xgboost.eta=1e-9;0.2", "--params", params).stdout
    frame = bench.load("run").frame()
    assert frame.backend.tolist() == ["xgboost", "lightgbm", "sklearn-gbdt", "xgboost"]
    assert (frame.r2 > 0.5).tolist() == [False, False, False, True]
    command = stdout.splitlines()[-1]
    assert """--params '{"xgboost": {"eta": 0.2}}' --backend xgboost""" in command
    cli("", *shlex.split(command)[3:])
    assert bench.Model.load("model.onnx").about["scores"]["train_r2"] > 0.9


def test_the_printed_command_skips_a_winner_that_needs_the_absent_onnx_runtime(run, monkeypatch):
    result = run(backends="sklearn-gbdt,sklearn-linear", grid={"scale": ["standard", "none"]})
    assert get_leaderboard(result).endswith("--backend sklearn-gbdt --out model.onnx")
    monkeypatch.setitem(vars(ONNX_RUNTIME), "distributions", ("absent",))
    assert get_leaderboard(bench.load(result.path)).endswith("sklearn-linear --out model.npz")


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm", "sklearn-gbdt", "sklearn-hist-gbdt"])
def test_a_misspelled_parameter_fails_its_row(run, backend):
    [record] = run(backends=backend, params={backend: {"max_dept": 2}}).records
    assert record.status == "failed" and "max_dept" in record.reason


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
def test_explicit_n_estimators_is_not_tuned(run, backend):
    [record] = run(backends=backend, params={backend: {"n_estimators": 1}}).records
    assert record.training.settings == {} and 0 < record.scores["train_r2"] < 0.3


def test_warning_common_to_all_cases_is_printed_once(run):
    x = np.random.default_rng(0).normal(size=200)
    options = {"data": pd.DataFrame({"x": x, "y": 3 * x}), "target": "y", "backends": "numpy"}
    result = run(grid={"lr": [0.1, 0.01, 0.001]}, **options)
    assert " ".join(repr(result).split()).count("Possible target leakage") == 1
    findings_html = result.write_report().read_text().partition('class="data"')[0]
    assert findings_html.count("Use --drop for any feature") == 1


def test_shared_backend_has_the_score_difference_of_the_case_that_ran_it(run):
    result = run(backends="numpy,sklearn-linear", epochs=40, grid={"lr": [0.01, 1e-6]})
    network, linear, _ = (row for _, row in result.frame().iterrows())
    assert linear.gap == pytest.approx(network.r2 - linear.r2) and linear.gap > 0


def test_cases_with_different_splits_are_not_ranked_against_each_other(run):
    result = run(backends="numpy", grid={"seed": [1, 2]})
    assert get_leaderboard(result) == "" and result.frame().validation_score.isna().all()
    result = run(backends="numpy", grid={"seed": [1, 2], "lr": [0.01, 0.1]})
    assert re.findall(r"winner by validation R² is numpy \(.*?seed (\d)", repr(result)) == [
        "1",
        "2",
    ]


def test_the_printed_command_says_that_it_holds_out_validation_rows(run):
    purpose = "sklearn-linear, on all rows (holding out 20% for validation) and save it:"
    assert purpose in " ".join(repr(run(backends="sklearn-linear", validation=0.2)).split())
