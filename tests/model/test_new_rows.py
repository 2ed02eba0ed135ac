"""Every input row gets one prediction, which matches predicting it alone and in ONNX Runtime."""

import csv
import stat
import unicodedata
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnxruntime import InferenceSession

import bench
from bench.model import onnx_encoding, saved

CATEGORIES = {
    "rating": ["Good", "Average", "Very poor", "Total", "São (Paulo)+", "Ærø", "m²", "a.b", "οδος"],
    "land": ["NA", "DE", "FR", ""],
    "doors": ["2", "4.5", "1200", "-3", "5+", "0"],
    "lift": ["Yes", "No"],
}
MISSING = ["", " ", "N/A", "n/a", "NULL", "?", "#N/A", "nan", "unknown", "UNKNOWN"]
SPELLINGS = [
    *(str, str.upper, str.lower, str.title, str.swapcase),
    *(" {} ".format, "\xa0{}\t".format, "{}.".format, "{}x".format, "0{}".format, "{}.0".format),
    lambda text: text.replace(" ", " \xa0"),
    lambda text: unicodedata.normalize("NFD", text),
    lambda text: text.replace("o", "ｏ"),
]


def fit_homes(backend, **options):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({name: rng.choice(strings, 400) for name, strings in CATEGORIES.items()})
    table["area"], table["built"] = rng.integers(40, 200, 400), rng.integers(1950, 2020, 400)
    effects = sum(table[name].factorize()[0] * 9.5 for name in CATEGORIES)
    table["price"] = table.area * 2 + table.built / 9 + effects
    options |= {"categorical": "doors", "missing": "unknown", "threads": 1}
    return bench.fit(data=table, target="price", backend=backend, **options).model


@pytest.fixture(scope="module")
def homes_model():
    return fit_homes("sklearn-linear")


@pytest.fixture(scope="module", params=["sklearn-linear", "xgboost", "numpy"])
def served(request):
    options = {"embed": 2, "epochs": 5} if request.param == "numpy" else {}
    model = fit_homes(request.param, **options)
    return model, InferenceSession(model.as_onnx())


@pytest.fixture(scope="module")
def one_feature_model():
    table = pd.DataFrame({"kind": ["a", "kind of b", "kind"] * 9, "y": [0, 1, 2] * 9})
    return bench.fit(data=table, target="y", task="regression", backend="sklearn-linear").model


def draw_cells(strings, spellings):
    variants = st.builds(
        lambda transform, text: transform(text),
        st.sampled_from(spellings),
        st.sampled_from(strings),
    )
    return variants | st.sampled_from(MISSING)


NUMBERS = st.integers(-999, 9999).map(str) | st.sampled_from(["", "N/A", "12.5"])
ROWS = st.fixed_dictionaries(
    {
        name: draw_cells([*CATEGORIES[name], "new"], SPELLINGS)
        for name in ("rating", "land", "doors")
    }
    | {"lift": draw_cells(["yes", "no", "True", "1", "0"], SPELLINGS[:7])}
    | {"area": NUMBERS, "built": NUMBERS}
).filter(lambda row: "".join(row.values()).strip())


def ignore_notice(_):
    pass


@given(rows=st.lists(ROWS, min_size=1, max_size=12), separator=st.sampled_from(",;\t"))
def test_each_row_gets_its_own_prediction_and_onnx_agrees(
    served, tmp_path_factory, rows, separator
):
    model, session = served
    file = tmp_path_factory.getbasetemp() / "rows.csv"
    with file.open("w", newline="") as output:
        writer = csv.DictWriter(output, rows[0], delimiter=separator)
        writer.writeheader()
        writer.writerows(rows)
    predicted = model.predict(file, ignore_notice)
    np.testing.assert_allclose(
        predicted, [model.predict(row, ignore_notice)[0] for row in rows], 1e-5, 1e-3
    )
    frame = pd.DataFrame(rows, dtype=object)
    inputs = {name: frame[name].to_numpy() for name in CATEGORIES}
    inputs |= {n: pd.to_numeric(frame[n], "coerce").to_numpy(float) for n in ("area", "built")}
    np.testing.assert_allclose(session.run(None, inputs)[0], predicted, 1e-5, 1e-3)


HEADER, ROW = "rating,land,doors,lift,area,built\n", "Good,DE,2,Yes,{},1990\n"
BODY = "".join(map(ROW.format, range(50, 150, 10)))


@pytest.mark.parametrize(
    ("content", "row_count"),
    [
        (f"{HEADER}Average,,,,,\n{BODY}", 11),
        (f"{HEADER}{BODY}Average,DE,2,Yes,95,1990\n", 11),
        (f"{HEADER}{BODY}Total,,,,950,19900\n", 11),
        (f"{HEADER}{BODY}\nAverage,,,,,\n", 12),
        (f"Offers\n\n{HEADER}{BODY}\nSource: made up\n\n", 10),
        (f"Average,,,,,\n{BODY}", 11),
        (f'{HEADER}"Very\npoor",,,,,\n{BODY} \n', 11),
    ],
    ids=[
        "blank first",
        "mean",
        "sum",
        "after a blank",
        "title and note",
        "no header",
        "line break",
    ],
)
def test_no_row_is_dropped(homes_model, work_directory, content, row_count):
    Path("new.csv").write_text(content)
    predicted = homes_model.predict("new.csv", ignore_notice)
    assert len(predicted) == row_count and np.isfinite(predicted[[0, -1]]).all()


@pytest.mark.parametrize(
    ("content", "message", "option"),
    [
        (f"{HEADER},,,,m2,year\n{BODY}", "line 2: .*'m2'.*header_rows=2", {"header_rows": 2}),
        ((HEADER + ROW.format("1.200")).replace(",", ";"), "line 2: '1.200'", {"decimal": "comma"}),
        (HEADER + BODY + "Good,DE,2,maybe,80,1990\n", "line 12: .*'maybe'", {"missing": "maybe"}),
    ],
)
def test_an_ambiguous_cell_raises_with_its_line_until_an_option_resolves_it(
    homes_model, work_directory, content, message, option
):
    Path("new.csv").write_text(content)
    with pytest.raises(bench.InputError, match=message):
        homes_model.predict("new.csv")
    assert np.isfinite(homes_model.predict("new.csv", ignore_notice, **option)).all()


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("kind\nkind of b\nkind\n", {}, [1, 2]),
        ("Kind\nid,kind\n7,a\n", {}, [0]),
        ("\nkind of b\nkind\na\n", {"columns": "kind", "header": "no"}, [np.nan, 1, 2, 0]),
        ("a\na\nkind\na\n", {}, [0, 0, 2, 0]),
        (",\n7,a\n", {"columns": "id,kind", "header": "no"}, [np.nan, 0]),
    ],
)
def test_a_cell_equal_to_a_feature_name_is_not_a_header(
    one_feature_model, work_directory, content, options, expected
):
    Path("new.csv").write_text(content)
    np.testing.assert_allclose(
        one_feature_model.predict("new.csv", ignore_notice, **options), expected, atol=1e-6
    )


def test_a_row_without_any_feature_gets_a_notice(one_feature_model, work_directory):
    Path("new.csv").write_text("kind,price\n,EUR\na,5\n")
    assert len(one_feature_model.predict("new.csv", (notices := []).append)) == 2
    assert notices == ["new.csv, line 2 has no value for any feature, so all are imputed."]


def test_iso_training_dates_do_not_determine_the_order_of_short_dates():
    days = pd.date_range("2021-01-01", periods=60, freq="17D")
    table = pd.DataFrame({"sold": days.strftime("%Y-%m-%d"), "y": np.arange(60.5, 120)})
    model = bench.fit(data=table, target="y", backend="sklearn-linear").model
    with pytest.raises(bench.InputError, match="date_order='ymd' or date_order='dmy'"):
        model.predict({"sold": "15-03-22"})
    expected = model.predict({"sold": "2022-03-15"})
    assert model.predict({"sold": "15-03-22"}, date_order="dmy") == pytest.approx(expected)


@pytest.mark.parametrize(("area", "notice_count"), [(-999, 1), (9999, 1), (250, 0)])
def test_a_value_far_outside_training_gets_a_notice(homes_model, area, notice_count):
    row = {"rating": "Good", "land": "DE", "doors": 2, "lift": "no", "area": area, "built": 1990}
    expected = (
        f"{area} in area is far outside the training range. "
        "If it marks a missing value, add it to --missing."
    )
    for data in (row, [row]):
        homes_model.predict(data, (notices := []).append)
        assert [text.partition(": ")[2] for text in notices] == [expected] * notice_count


@pytest.mark.parametrize("backend", ["xgboost", "lightgbm"])
def test_trees_impute_a_column_without_missing_values_in_training(backend):
    x = np.arange(200.0)
    table = pd.DataFrame({"x": x, "kind": np.where(x % 4, "b", "a"), "y": x + 500 * (x % 4 == 0)})
    model = bench.fit(data=table, target="y", backend=backend).model
    assert model.predict({"x": "", "kind": ""}) == model.predict({"x": 99.5, "kind": "b"})


def test_rows_are_encoded_and_predicted_in_chunks(homes_model, work_directory, monkeypatch):
    Path("new.csv").write_text(HEADER + BODY)
    expected, sizes, predict = homes_model.predict("new.csv"), [], bench.Model.predict_encoded
    monkeypatch.setattr(saved, "CHUNK_VALUES", 4 * len(homes_model.encoding.feature_names))
    monkeypatch.setattr(
        bench.Model, "predict_encoded", lambda self, X: sizes.append(len(X)) or predict(self, X)
    )
    np.testing.assert_allclose(homes_model.predict("new.csv"), expected)
    assert sizes == [4, 4, 2]


def test_a_graph_that_misses_a_spelling_is_not_saved(homes_model, work_directory, monkeypatch):
    monkeypatch.setattr(
        onnx_encoding, "join_regex_alternatives", lambda patterns: "|".join(patterns)
    )
    with pytest.raises(bench.BackendError, match="the ONNX export changes predictions by"):
        homes_model.save("m.onnx")
    assert not list(work_directory.iterdir())


def test_onnx_distinguishes_a_thousand_categories(capfd):
    names = [f"Shop number {n} of the chain" for n in range(1000)]
    table = pd.DataFrame({"shop": names * 3, "y": [*np.arange(1000.5, 2000)] * 3})
    model = bench.fit(data=table, target="y", backend="sklearn-linear").model
    cells = np.array([f" {name.upper()}" for name in names], object)
    [served] = InferenceSession(model.as_onnx()).run(None, {"shop": cells})
    np.testing.assert_allclose(served, table.y[:1000], atol=0.01)
    assert capfd.readouterr().err == ""


def test_out_replaces_only_earlier_predictions_and_keeps_permissions_and_symlinks(
    homes_model, cli, work_directory
):
    homes_model.save("model")
    Path("new.csv").write_text(HEADER + BODY)
    for content in (b"prediction,price\n1,2\n", Path("model").read_bytes()):
        Path("mine").write_bytes(content)
        assert "is not an earlier file" in cli("predict model new.csv --out mine", status=2).stderr
        assert Path("mine").read_bytes() == content
    (target := work_directory / "target.csv").write_text('"prediction","p(a)","p(b)"\n"a",1,0\n')
    target.chmod(0o600)
    Path("link.csv").symlink_to(target)
    cli("predict model new.csv --out link.csv")
    assert Path("link.csv").is_symlink() and stat.S_IMODE(target.stat().st_mode) == 0o600
    assert len(pd.read_csv(target)) == 10


def test_describe_does_not_replace_a_users_page(cli, work_directory):
    Path("index.html").write_text("<title>Mine</title>")
    assert (
        "is not a page written by" in cli("describe --data pima --html index.html", status=2).stderr
    )
    for _ in range(2):
        cli("describe --data pima --html data.html")
