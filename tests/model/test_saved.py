import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnxruntime import InferenceSession

import bench

FORMAT_1_MODEL = Path(__file__).parents[1] / "fixtures" / "model-format-1.npz"
LINEAR_OPTIONS = (
    "--features LSTAT --model linear --init zeros --optimizer sgd --lr 0.253 --batch-size full"
)


def test_experiment_2_predicts_its_known_price(cli):
    stdout = cli(f"fit --data boston {LINEAR_OPTIONS} --epochs 20 --out line").stdout
    assert re.search(r"(?m)^\W*LSTAT\s+-0\.9\d+\W*$", stdout)
    _, price = cli("predict line --row LSTAT=2.5").stdout.split()
    assert round(float(price), 4) == 32.1787


def test_a_model_of_format_1_opens():
    assert bench.predict(FORMAT_1_MODEL, {"LSTAT": 2.5}).prediction[0] == pytest.approx(
        32.1787, abs=1e-4
    )


def test_a_saved_model_predicts_what_the_backend_did(cli, run, work_directory):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=90), "colour": rng.choice(["r", "g", ""], 90)})
    table["y"] = np.where(table.x > 0.4, "=big", np.where(table.colour == "r", "red", "other"))
    table.to_csv("table.csv", index=False)
    table[["colour", "x"]].rename(columns=str.upper).to_csv("new.csv", index=False)
    options = {"data": "table.csv", "target": "y", "epochs": 5, "test_size": 0}
    result = run(backends="jax", predictions=True, **options)
    bench.fit(backend="jax", out="model", **options)
    actual = pd.read_csv(io.StringIO(cli("predict model new.csv").stdout))
    expected = pd.read_csv(next(result.path.glob("predictions/*"))).drop(columns=["row", "truth"])
    pd.testing.assert_frame_equal(actual, expected, atol=1e-6)
    assert "'=big" in set(actual.prediction)


def test_a_missing_column_is_named():
    with pytest.raises(bench.InputError, match="lacks the column 'LSTAT'"):
        bench.predict(FORMAT_1_MODEL, {"RM": 6})


@settings(max_examples=150)
@given(st.integers(0, 10**6), st.booleans())
def test_a_corrupt_file_is_rejected_or_predicts_correctly(tmp_path_factory, offset, truncate):
    content = bytearray(FORMAT_1_MODEL.read_bytes())
    content[offset % len(content)] ^= 0x55
    file = tmp_path_factory.getbasetemp() / "damaged"
    file.write_bytes(content[: offset % len(content)] if truncate else content)
    try:
        model = bench.Model.load(file)
    except bench.InputError as error:
        assert "not a SameFit model" in str(error)
    else:
        assert model.predict({"LSTAT": 2.5})[0] == pytest.approx(32.1787, abs=1e-4)


def test_a_newer_format_is_rejected_with_its_version(work_directory):
    header = json.dumps({"format": "samefit-model", "version": 99}).encode()
    np.savez("new.npz", header=np.frombuffer(header, np.uint8))
    with pytest.raises(bench.InputError, match="format samefit-model 99"):
        bench.Model.load("new.npz")


def test_a_model_never_overwrites_other_files(work_directory):
    (work_directory / "notes").write_text("mine")
    with pytest.raises(bench.InputError, match="is not a model"):
        bench.fit(data="boston", out="notes")
    assert (work_directory / "notes").read_text() == "mine"


@pytest.fixture(scope="module")
def rents_model():
    rng = np.random.default_rng(0)
    x, city = rng.normal(size=300).round(3), rng.choice(["Ulm", "Bonn"], 300)
    frame = pd.DataFrame({"city": city, "x": [f"{value} kg" for value in x], "y": 100 + 30 * x})
    return bench.fit(data=frame.assign(ok=x > 9 * x**2), target="y", model="linear").model


@pytest.mark.parametrize("note", ["plain", '"on two\nlines"'])
def test_empty_rows_get_nan_at_their_index(rents_model, work_directory, note):
    (work_directory / "new.csv").write_text(
        f"city,x,ok,note\n,,,\nUlm,1,no,{note}\n,,,\nBonn,2,no,\nUlm,3,no,\nTotal,6,,\n,,,\n"
    )
    actual = rents_model.predict("new.csv", (notices := []).append)
    assert notices[-1] == "No prediction for 3 rows without data."
    np.testing.assert_allclose(actual, [np.nan, 130, np.nan, 160, 190, 277, np.nan], atol=3)


def test_an_unseen_category_gets_the_mean_encoding_and_a_warning(rents_model):
    expected = (
        "city has categories not seen in training: 'paris'. "
        "They are encoded as the mean of the known categories."
    )
    with pytest.warns(UserWarning, match=f"^{expected}$"):
        assert rents_model.predict({"city": "Paris", "x": 0, "ok": "no"})[0] == pytest.approx(
            100, abs=1
        )


@pytest.mark.parametrize(
    ("cells", "message"), [({"x": "5 lb"}, "was in 'kg'"), ({"ok": 7}, "yes or no")]
)
def test_a_cell_with_another_unit_or_type_than_in_training_is_rejected(rents_model, cells, message):
    with pytest.raises(bench.InputError, match=message):
        rents_model.predict({"city": "Ulm", "x": "5 kg", "ok": "no"} | cells)


@pytest.mark.parametrize("label_type", [bool, int])
def test_predicted_labels_keep_their_dtype(label_type):
    x = np.random.default_rng(0).normal(size=200)
    frame = pd.DataFrame({"x": x, "bin": pd.cut(x, 3), "y": (x > 0).astype(label_type)})
    actual = bench.predict(bench.fit(data=frame, target="y").model, frame).prediction
    assert actual.dtype == frame.y.dtype and (actual == frame.y).mean() > 0.95


def test_a_percentage_is_the_same_in_text_and_in_a_workbook(work_directory):
    frame = pd.DataFrame(
        {"off": [f"{n}%" for n in range(1, 41)] * 3, "y": [*range(10, 410, 10)] * 3}
    )
    model = bench.fit(data=frame, target="y", model="linear", epochs=200, features="off").model
    pd.DataFrame({"off": [0.35]}).to_excel("new.xlsx", index=False)
    assert model.predict("new.xlsx") == model.predict({"off": "35%"}) == pytest.approx(350, abs=1)
    with pytest.raises(bench.InputError, match="has a % sign in one table and not in the other"):
        model.predict({"off": 35})


def test_run_and_predict_use_the_same_row_numbers_and_keep_sign_labels(cli, run, work_directory):
    rows = [f"{n % 9 - 4.5},{'+-'[n % 9 > 4]}\n" if n % 10 else ",\n" for n in range(1, 60)]
    (work_directory / "table.csv").write_text("Title\n\nx,y\n" + "".join(rows))
    options = {"data": "table.csv", "target": "y", "test_size": 0, "epochs": 2}
    result = run(backends="numpy", predictions=True, **options)
    bench.fit(out="model", **options)
    all_predictions = pd.read_csv(io.StringIO(cli("predict model table.csv").stdout))
    numbered = pd.read_csv(next(result.path.glob("predictions/*")))
    assert (
        [*numbered.row]
        == [*all_predictions.dropna().index + 1]
        == [n for n in range(1, 60) if n % 10]
    )
    assert set(numbered.truth) == {"+", "-"}


def test_a_model_of_format_1_reads_new_rows_as_it_did(work_directory):
    """The fixture's expected values are those that its release predicted."""
    old = FORMAT_1_MODEL.with_name("model-format-1-cells")
    expected = pd.read_csv(old / "expected.csv").prediction
    model = bench.Model.load(old / "model.npz")
    np.testing.assert_allclose(model.predict(old / "rows.csv"), expected, rtol=1e-6)
    model.save("again")
    np.testing.assert_allclose(
        bench.predict("again", old / "rows.csv").prediction, expected, rtol=1e-6
    )


def test_a_model_of_format_1_still_truncates_typed_durations():
    durations = pd.DataFrame({"LSTAT": pd.to_timedelta([2900], "ms")})
    model = bench.Model.load(FORMAT_1_MODEL)
    assert model.predict(durations) == model.predict({"LSTAT": 2}) != model.predict({"LSTAT": 2.9})


@pytest.mark.filterwarnings("ignore:.*not seen in training")
@pytest.mark.parametrize("name", ["trees.onnx", "network.npz"])
def test_a_model_of_format_3_predicts_as_it_did_even_when_saved_again(work_directory, name):
    old = FORMAT_1_MODEL.with_name("model-format-3")
    expected = pd.read_csv(old / "expected.csv")[name]
    model = bench.Model.load(old / name)
    model.save("again.npz")
    model.save("again.onnx")
    for file in (old / name, "again.npz", "again.onnx"):
        np.testing.assert_allclose(bench.predict(file, old / "rows.csv").prediction, expected, 1e-5)


def test_a_model_of_format_3_keeps_its_embedding_booleans_and_na_like_categories(work_directory):
    old = FORMAT_1_MODEL.with_name("model-format-3-embedding")
    expected = pd.read_csv(old / "expected.csv").prediction
    bench.Model.load(old / "model.npz").save("again.npz")
    for file in (old / "model.npz", "again.npz"):
        with pytest.warns(UserWarning, match="'fe'"):
            np.testing.assert_allclose(bench.predict(file, old / "rows.csv").prediction, expected)


def test_records_column_dicts_and_series_predict_like_a_frame(rents_model):
    frame = pd.DataFrame({"city": ["Ulm", None], "x": ["1 kg", "2 kg"], "ok": [True, False]})
    expected = bench.predict(rents_model, frame)
    for rows in (frame.to_dict("records"), frame.to_dict("list")):
        pd.testing.assert_frame_equal(bench.predict(rents_model, rows), expected)
    assert bench.predict(rents_model, frame.iloc[0]).prediction[0] == pytest.approx(
        expected.prediction[0]
    )


def test_onnx_accepts_booleans_as_pandas_formats_them(work_directory):
    frame = pd.DataFrame({"flag": [True, False] * 20, "y": [10.5, 0.5] * 20})
    bench.fit(data=frame, target="y", task="regression", backend="sklearn-linear", out="m.onnx")
    [actual] = InferenceSession("m.onnx").run(None, {"flag": np.array(["True", "False"], object)})
    assert actual == pytest.approx([10.5, 0.5])


@pytest.mark.parametrize(
    ("written", "typed"),
    [(("01", "02"), ["01", "02"]), (("False", "True"), [False, True]), (("0.5", "2"), [0.5, 2])],
)
def test_onnx_and_python_return_the_same_labels(work_directory, written, typed):
    rows = "".join(f"{i % 2 * 9 + i % 3},{written[i % 2]}\n" for i in range(40))
    Path("t.csv").write_text(f"x,y\n{rows}")
    bench.fit(data="t.csv", target="y", backend="sklearn-linear", out="m.onnx")
    [labels] = InferenceSession("m.onnx").run(["prediction"], {"x": np.array([0.0, 11.0])})
    assert labels.tolist() == bench.predict("m.onnx", {"x": [0, 11]}).prediction.tolist() == typed
