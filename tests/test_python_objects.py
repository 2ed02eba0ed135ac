"""Data, options and backends passed as Python objects, as in a notebook."""

import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import PoissonRegressor, Ridge
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import bench

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 3)).round(3)
Y = RNG.poisson(np.exp(2 + 0.4 * X[:, 0])).astype(float)
FRAME = pd.DataFrame(X, columns=[*"abc"]).assign(kind=[*"pq"] * 100, y=Y)


def fit_coefficients(**options):
    return bench.fit(model="linear", epochs=2, threads=1, **options).model.weights[0][0]


@pytest.mark.parametrize(
    "data",
    [
        pl.from_pandas(FRAME),
        pl.from_pandas(FRAME).cast({"kind": pl.Categorical}),
        pa.table(FRAME),
        pa.table(FRAME).to_reader(),
        FRAME.set_index("a"),
        FRAME.to_records(index=False),
    ],
    ids=["polars", "categorical", "arrow", "stream", "index", "records"],
)
def test_every_frame_type_fits_the_same_model_as_pandas(data):
    expected = fit_coefficients(data=FRAME, target="y")
    np.testing.assert_array_equal(fit_coefficients(data=data, target="y"), expected)


@pytest.mark.parametrize(("data", "y"), [(X, Y), (X.tolist(), [*Y]), (FRAME[[*"abc"]], FRAME.y)])
def test_arrays_are_accepted_as_data_and_target(data, y):
    model = bench.fit(data=data, target=y, model="linear", epochs=2, threads=1).model
    expected = fit_coefficients(data=FRAME.drop(columns="kind"), target="y")
    np.testing.assert_array_equal(model.weights[0][0], expected)
    assert bench.predict(model, X[:5]).shape == (5, 1)


def test_a_target_of_another_length_is_rejected():
    with pytest.raises(bench.InputError, match=r"shape \(199,\), but data has 200 rows"):
        bench.describe(X, target=Y[1:])


def test_a_tuple_selects_a_multiindex_column():
    frame = FRAME.set_axis(pd.MultiIndex.from_product([["top"], FRAME.columns]), axis=1)
    actual = fit_coefficients(data=frame, target=("top", "y"), drop=[("top", "kind")])
    assert actual.shape == (3, 1)


def test_numpy_values_are_accepted_in_options_and_grids(run):
    grid = {"lr": np.logspace(-3, -2, 2), "batch_size": np.linspace(16, 32, 2)}
    result = run(backends="numpy", grid=grid, seed=np.int64(1), predictions=np.True_)
    assert result.frame()[["lr", "batch_size"]].to_numpy().tolist()[:2] == [[1e-3, 16], [1e-3, 32]]
    search = GridSearchCV(bench.SameFitRegressor(), {"epochs": np.arange(1, 3), "lr": [1e-3]}, cv=2)
    assert search.fit(X, Y).best_params_ == {"epochs": 2, "lr": 1e-3}


def test_estimators_are_backends_under_the_names_given(run):
    forest, pipeline = RandomForestRegressor(5), make_pipeline(StandardScaler(), Ridge(1e9))
    result = run(data=X, target=Y, backends={"forest": forest, "flat": pipeline, "line": Ridge})
    scores = result.frame().set_index("backend").r2
    assert scores["line"] > scores["forest"] > 0.1 and abs(scores["flat"]) < 0.1
    assert not hasattr(forest, "estimators_")
    unnamed = run(backends=[Ridge(1), Ridge(1e9), "baseline"]).frame()
    assert [*unnamed.backend] == ["Ridge", "Ridge#2", "baseline"] and unnamed.r2[1] < unnamed.r2[0]


def test_a_function_that_returns_a_pipeline_scores_like_the_pipeline(run, work_directory):
    (work_directory / "factories.py").write_text(
        "from sklearn.ensemble import RandomForestClassifier\n"
        "from sklearn.pipeline import make_pipeline\n"
        "def build(): return make_pipeline(RandomForestClassifier(5))\n"
        "def forget_return(): pass\n"
    )
    pipeline = make_pipeline(RandomForestClassifier(5))
    backends = ["factories:build", pipeline, "factories:forget_return"]
    from_function, from_instance, invalid = run(data="pima", backends=backends).records
    assert from_function.status == "ok" and from_function.scores == from_instance.scores
    assert invalid.reason == (
        "TypeError: factories:forget_return returned a NoneType, which has no fit method"
    )


def test_a_command_line_alias_labels_the_record(cli):
    line = "run --data boston --repeats 1 --no-report --format csv --backends"
    assert ",ridge,cpu,ok," in cli(line, "ridge=sklearn.linear_model:Ridge").stdout
    error = cli(line, "numpy=sklearn.linear_model:Ridge", status=2).stderr
    assert error.startswith("Error: numpy is a built-in backend's name.")


def test_a_class_from_a_notebook_runs_and_resumes(work_directory):
    script = """
import sys, bench
from backends.numpy_net import NumpyNet
class Mine(NumpyNet):
    def train(self, X, y):
        assert works
        return super().train(X, y)
works = len(sys.argv) > 1
options = {"resume": "run"} if works else {"data": "boston", "out": "run", "repeats": 1}
print(bench.run(backends=[Mine], quiet=True, no_report=True, **options).records[0].parity)
"""
    outputs = [
        subprocess.check_output([sys.executable, "-c", script, *argv]) for argv in ([], ["1"])
    ]
    assert outputs == [b"\n", b"same\n"]
    with pytest.raises(bench.InputError, match="Mine was a Python object"):
        bench.run(resume="run")


def test_an_estimator_receives_the_unscaled_target(run):
    train, test, y_train, y_test = train_test_split(X, Y, test_size=0.3, random_state=0)
    notebook = make_pipeline(StandardScaler(), PoissonRegressor()).fit(train, y_train)
    [record] = run(data=X, target=Y, backends=[PoissonRegressor()]).records
    assert record.scores["mae"] == pytest.approx(abs(notebook.predict(test) - y_test).mean(), 1e-4)


def test_a_plug_in_keeps_the_users_keras_backend(run, work_directory, monkeypatch):
    monkeypatch.setenv("KERAS_BACKEND", "jax")
    source = "import os\nassert os.environ['KERAS_BACKEND'] == 'jax'\n"
    (work_directory / "mine.py").write_text(f"{source}from backends.baseline import Baseline")
    [record] = run(backends="mine:Baseline").records
    assert (record.status, record.reason) == ("ok", "")


@pytest.mark.parametrize(
    "labels", [("01", "02"), ("1", "2"), ("true", "false"), (1, 2), ("+", "-")]
)
def test_predicted_labels_keep_their_value_and_type(work_directory, labels):
    y = [labels[int(value > 0)] for value in X[:, 0]]
    bench.fit(data=X, target=y, out="model", threads=1)
    actual = bench.predict("model", X).prediction
    assert np.mean([a == b for a, b in zip(actual, y, strict=True)]) > 0.95
