"""For every backend, the saved model and its ONNX file reproduce the run's predictions."""

import json
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bench
from backends.activations import ACTIVATIONS

NON_RECIPE_BACKENDS = [
    "sklearn-linear",
    "sklearn-ridge",
    "sklearn-gbdt",
    "sklearn-hist-gbdt",
    "sklearn-mlp",
]
NON_RECIPE_BACKENDS += ["xgboost", "lightgbm", "baseline"]
EVERY_LAYER = "embed:3 batch-norm dense:8 residual(layer-norm dense:8 dropout:0.1) " + " ".join(
    f"dense:8 {name}" for name in ACTIVATIONS
)

pytestmark = pytest.mark.filterwarnings("ignore:.*not seen in training")


def make_table(row_count, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "size": rng.lognormal(size=row_count).round(3),
            "city": rng.choice(["Ulm", "Bonn", "São Paulo", ""], row_count),
            "member": rng.choice(["Yes", "No"], row_count),
            "day": pd.Timestamp("1968-01-01")
            + pd.to_timedelta(rng.integers(10**5, size=row_count) * 7, "h"),
        }
    )
    target = 100 + 9 * table["size"] + 30 * (table.city == "Ulm") + table.day.dt.month
    table.loc[rng.random(row_count) < 0.1, "size"] = np.nan
    return table, {
        "regression": target,
        "binary": np.where(target > 120, "high", "low"),
        "multiclass": np.digitize(target, [112, 130]),
    }


def predict_with_onnx_runtime(file, table):
    onnx.checker.check_model(file, full_check=True)
    session = onnxruntime.InferenceSession(file)
    table = table.assign(day=(table.day - pd.Timestamp(0)).dt.total_seconds())
    inputs = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    dtypes = {"text": object, "number": float}
    return session.run(
        None, {name: table[name].to_numpy(dtypes[inputs[name]["type"]]) for name in inputs}
    )


def assert_saved_model_matches_run(run, backend, task, **options):
    (table, y), (new, new_y) = make_table(200, 0), make_table(60, 1)
    new.loc[::7, "city"] = "Paris"
    options |= {
        "data": table.assign(y=y[task]),
        "test_data": new.assign(y=new_y[task]),
        "target": "y",
    }
    options |= {
        "epochs": 3,
        "threads": 1,
        "task": "regression" if task == "regression" else "classification",
    }
    result = run(backends=backend, predictions=True, **options)
    expected = pd.read_csv(next(result.path.glob("predictions/*"))).drop(columns=["row", "truth"])
    bench.fit(backend=backend, out="m.onnx", **options).model.save("m")
    for file in ("m", "m.onnx"):
        pd.testing.assert_frame_equal(
            bench.predict(file, new), expected, atol=1e-4, check_dtype=False
        )
    prediction, *probabilities = predict_with_onnx_runtime("m.onnx", new)
    assert list(prediction) == pytest.approx(list(expected.prediction), abs=1e-3)
    for each in probabilities:
        np.testing.assert_allclose(each, expected.iloc[:, 1:], atol=1e-4)


@pytest.mark.parametrize("backend", NON_RECIPE_BACKENDS)
@pytest.mark.parametrize(
    "task",
    ["binary", *(pytest.param(t, marks=pytest.mark.slow) for t in ("regression", "multiclass"))],
)
def test_a_non_recipe_backend_is_saved(run, backend, task):
    assert_saved_model_matches_run(run, backend, task)


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("regression", {"model": EVERY_LAYER, "bins": 5}),
        ("binary", {"scale": "quantile", "bins": 3, "dtype": "float64"}),
        ("multiclass", {"model": "linear", "max_categories": 2}),
    ],
)
def test_a_network_is_saved(run, task, options):
    assert_saved_model_matches_run(run, "numba", task, **options)


def test_a_users_estimator_is_saved_in_the_targets_units(run):
    assert_saved_model_matches_run(run, "sklearn.ensemble:RandomForestRegressor", "regression")


def test_trees_predict_without_their_framework(work_directory):
    bench.fit(data="boston", backend="lightgbm", out="m")
    code = "import bench, sys; bench.predict('m', 'boston'); print(sys.modules.keys())"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "'onnxruntime'" in loaded and "'lightgbm'" not in loaded and "'sklearn'" not in loaded


@pytest.mark.parametrize("backend", ["lightgbm", "sklearn-hist-gbdt"])
def test_a_split_between_adjacent_floats_survives_onnx_export(backend):
    x = np.float32(1) + np.arange(40, dtype="f4").repeat(30) * np.finfo("f4").eps
    frame = pd.DataFrame({"x": np.r_[x, 9], "y": np.r_[np.arange(40).repeat(30) % 2, 0] + 0.5})
    model = bench.fit(
        data=frame, target="y", task="regression", scale="none", backend=backend
    ).model
    assert model.predictor.format == "onnx"


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
def test_a_booster_that_cannot_be_converted_keeps_its_own_format(
    work_directory, monkeypatch, backend
):
    (work_directory / "broken").mkdir()
    (work_directory / "broken/onnxmltools.py").write_text("raise RuntimeError('too old')")
    monkeypatch.setenv("PYTHONPATH", str(work_directory / "broken"))
    fitted = bench.fit(data="pima", backend=backend, out="m")
    assert f"predict needs {backend}" in repr(fitted)
    np.testing.assert_array_equal(
        bench.Model.load("m").predict("pima"), fitted.model.predict("pima")
    )
    with pytest.raises(bench.InputError, match="cannot write this model as ONNX"):
        bench.fit(data="pima", backend=backend, out="m.onnx")
    assert not (work_directory / "m.onnx").exists()


def test_an_export_that_changes_predictions_is_not_saved(work_directory):
    (work_directory / "odd.py").write_text(
        "from backends.baseline import Baseline\n"
        "class Odd(Baseline):\n    def predict(self, X): return super().predict(X) + 1\n"
    )
    with pytest.raises(bench.BackendError, match="the converted model's predictions differ by"):
        bench.fit(data="boston", backend="odd:Odd", out="m")
    assert not (work_directory / "m").exists()


def test_onnx_keeps_categories_and_times_that_resemble_missing_values(work_directory):
    frame = pd.DataFrame(
        {"land": ["NA", "DE", "FR"] * 20, "at": ["00:00", "06:30"] * 30, "x": range(60)}
    )
    frame["y"] = 10.5 * (frame.land == "NA") + 3 * (frame["at"] == "00:00")
    frame.to_csv("t.csv", index=False)
    options = {
        "missing": "0",
        "task": "regression",
        "backend": "sklearn-linear",
        "features": "land,at,x",
    }
    bench.fit(data="t.csv", target="y", out="m.onnx", **options)
    row = {"land": np.array(["NA"], object), "at": np.zeros(1), "x": np.zeros(1)}
    assert onnxruntime.InferenceSession("m.onnx").run(None, row)[0] == pytest.approx(13.5, abs=1e-3)


@pytest.mark.parametrize("backend", ["sklearn-hist-gbdt", "sklearn.linear_model:PoissonRegressor"])
def test_ties_in_float64_and_a_link_function_are_kept(work_directory, backend):
    x = np.random.default_rng(0).integers(400, size=3000) / 10
    fitted = bench.fit(
        data=x[:, None], target=x % 7 + x, backend=backend, dtype="float64", out="m.onnx"
    )
    assert fitted.model.predictor.format == "onnx"


@pytest.fixture(
    scope="module", params=[{"bins": 4}, {"scale": "quantile", "embed": 2}, {"backend": "xgboost"}]
)
def model(request):
    table, y = make_table(200, 0)
    return bench.fit(data=table.drop(columns="day"), target=y["regression"], **request.param).model


NUMBERS = (
    st.floats() | st.integers() | st.sampled_from([None, "", " 2", "1,5", "1e3", "NA", "-", "x"])
)


@given(
    size=NUMBERS,
    city=st.sampled_from(["Ulm", " ulm", "Paris", None]),
    member=st.sampled_from(["Yes", "no", "", 7]),
)
def test_the_single_row_fast_path_matches_the_parser(model, size, city, member):
    def try_predict(**read_options):
        notices = []
        try:
            row = {"size": size, "city": city, "member": member}
            return model.predict(row, notices.append, **read_options).tobytes(), notices
        except bench.InputError as error:
            return str(error)

    with np.errstate(all="ignore"):
        parsed = try_predict(bad_rows="stop")  # any read option bypasses the fast path
        assert try_predict() == try_predict() == parsed
