import shlex
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes, load_iris
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bench
from bench.results.sweeps import Crossover, Sweep, compute_overall_ranks


def test_dir_lists_the_api_and_no_imports():
    assert dir(bench) == [
        *("BackendError", "InputError", "Model", "Run", "SameFitClassifier", "SameFitRegressor"),
        *("__version__", "check", "compare", "describe", "diff", "fit", "load", "predict", "run"),
    ]
    assert [name for name in dir(bench) if not hasattr(bench, name)] == []


def test_the_score_on_a_frame_matches_scikit_learns(run):
    frame = load_diabetes(as_frame=True).frame
    result = run(data=frame, target="target", backends=["sklearn-linear"], seed=3)
    train, test = train_test_split(frame, test_size=0.3, random_state=3)
    model = LinearRegression().fit(train.iloc[:, :-1], train.target)
    assert result.frame().r2[0] == pytest.approx(
        model.score(test.iloc[:, :-1], test.target), abs=1e-6
    )
    assert "<td" in bench.load(result.path)._repr_html_()


@pytest.mark.parametrize("scheduler", [None, "local"])
def test_a_script_needs_no_main_guard(work_directory, scheduler):
    call = f"data='boston', backends='baseline', repeats=1, no_report=True, scheduler={scheduler!r}"
    (work_directory / "script.py").write_text(
        f"import bench\nprint('once')\nprint(bench.run({call}).ok)"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "once\nTrue\n"


def test_a_misspelt_keyword_suggests_the_closest(run):
    with pytest.raises(bench.InputError, match="Did you mean 'backends'"):
        run(backend="numpy")


def test_the_stored_command_reproduces_the_cases(run, cli):
    first = run(backends=["baseline"], features=["RM", "AGE"], grid={"seed": [0, 1]})
    cli("", *shlex.split(first.manifest.command)[3:], "--no-report", "--out", "again")
    assert bench.load("again").manifest.cases == first.manifest.cases


def test_folds_report_a_mean_and_a_standard_deviation(run):
    result = run(backends="sklearn-linear", folds=3)
    scores = result.frame().r2
    assert len(scores) == 3
    assert f"{scores.mean():.3f} ±{scores.std():.3f}" in repr(result)


def test_reach_is_derived_from_the_learning_curve(run):
    row = run(backends="numpy", epochs=30, reach=0.7).frame().iloc[0]
    assert row.reach_s == pytest.approx(row.reach_epoch * row.epoch_s)
    before, at = (run(backends="numpy", epochs=row.reach_epoch.item() + n) for n in (-1, 0))
    assert before.frame().r2[0] < 0.7 <= at.frame().r2[0]


def test_saved_predictions_reproduce_the_accuracy(run):
    result = run(data="pima", backends="numpy", predictions=True)
    table = pd.read_csv(next(result.path.glob("predictions/*.csv")))
    assert (table.truth == table.prediction).mean() == pytest.approx(result.frame().accuracy[0])


def test_any_estimator_is_a_backend_with_parameters_from_a_suite(run, work_directory):
    (work_directory / "suite.toml").write_text(
        'data = "boston"\nbackends = ["sklearn.linear_model:Ridge", "sklearn.svm:SVC"]\n'
        '[params."sklearn.linear_model:Ridge"]\nalpha = 1e9'
    )
    ridge, classifier = run("suite.toml").records
    assert ridge.parity == "own" and abs(ridge.scores["r2"]) < 0.02
    assert (classifier.status, classifier.reason) == ("skipped", "SVC does not do regression tasks")


def test_a_package_registers_a_backend_by_entry_point(cli, work_directory):
    (work_directory / "mine-1.dist-info").mkdir()
    (work_directory / "mine-1.dist-info/METADATA").write_text("Name: mine\nVersion: 1")
    entry_points = "[samefit.backends]\nmine = backends.numpy_net:NumpyNet"
    (work_directory / "mine-1.dist-info/entry_points.txt").write_text(entry_points)
    assert ["mine", "backends.numpy_net:NumpyNet"] in map(
        str.split, cli("list").stdout.splitlines()
    )
    cli("run --data boston --backends mine --repeats 1 --no-report --out run")
    [record] = bench.load("run").records
    assert (record.backend, record.status, record.parity) == ("mine", "ok", "same")


def test_a_sweep_finds_crossovers_and_ranks_across_tables(run, edit_record):
    result = run(data=["boston", "pima"], backends="numpy,numpy", repeats=6)
    assert {each.backend for each in compute_overall_ranks(result.results)} == {"numpy", "numpy#2"}
    fast = result.results[0].ranked[0]
    slow = fast.select_fold(
        edit_record(fast.record, rounds=[2 * time for time in fast.record.timing.rounds])
    )
    series = {"a": {"1": fast, "2": fast, "3": slow}, "b": {"1": slow, "2": fast, "3": fast}}
    sweep = Sweep("", "width", {}, ["1", "2", "3"], series)
    assert list(sweep.find_crossovers()) == [Crossover("3", "b", "a")]


@pytest.mark.parametrize("estimator", [bench.SameFitRegressor, bench.SameFitClassifier])
def test_estimators_pass_scikit_learns_checks(estimator):
    results = check_estimator(estimator(model="mlp:16", epochs=20), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_an_estimator_of_a_framework_works_in_cross_validation():
    X, y = load_iris(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), bench.SameFitClassifier("torch-tuned"))
    assert np.mean(cross_val_score(pipeline, X, y, cv=3)) > 0.9
