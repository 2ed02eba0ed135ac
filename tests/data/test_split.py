import io
import json
import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupShuffleSplit, train_test_split

from bench.data import limits
from bench.data.problem import extract_features_and_target
from bench.data.read.load import load_table, make_single_row_table
from bench.data.split import make_split
from bench.data.table import ParserConfig
from bench.errors import InputError
from bench.model.encoding_json import deserialize_encoding
from bench.options.data import ProblemOptions, ReadOptions, SplitOptions

HOMES_CSV = """size;zone;sold;garden;y
1.200;01;31/01/2024;yes;1,5
950,5;A1;01/02/2024;no;2,5
;2;15/03/2024;yes;4,25
-200;;;no;8
"""


def load_builtin_problem(name, **options):
    return extract_features_and_target(load_table(name, ReadOptions()), ProblemOptions(**options))


def make_visits_frame(rows=120):
    random = np.random.default_rng(0)
    columns = {"customer": random.integers(15, size=rows), "day": random.integers(30, size=rows)}
    return pd.DataFrame(columns | {"x": random.normal(size=rows), "y": random.normal(size=rows)})


@pytest.mark.parametrize(
    ("categorical", "width", "r2"), [((), 13, 0.673383), (("CHAS", "RAD"), 22, 0.678974)]
)
def test_boston_reproduces_the_published_r2(categorical, width, r2):
    arrays = make_split(
        load_builtin_problem("boston", categorical=categorical), SplitOptions(), 0, "float64"
    )
    assert arrays.X_train.shape == (354, width)
    model = LinearRegression().fit(arrays.X_train, arrays.y_train)
    assert model.score(arrays.X_test, arrays.y_test) == pytest.approx(r2, abs=1e-6)


def test_a_standardised_line_predicts_in_the_targets_units(encode_rows):
    arrays = make_split(
        load_builtin_problem("boston", features=("LSTAT",)), SplitOptions(test_size=0), 0, "float64"
    )
    slope = arrays.X_train[:, 0] @ arrays.y_train / 506
    row = encode_rows(arrays.encoding, make_single_row_table({"LSTAT": "2.5"}, ParserConfig()))
    assert slope == pytest.approx(-0.737662, abs=1e-6)
    assert arrays.encoding.unscale_predictions(slope * row[0]) == pytest.approx(32.1787, abs=1e-4)


@pytest.mark.parametrize("name", ["boston", "pima", "synthetic:60000x2"])
def test_the_default_split_matches_train_test_split(name):
    problem = load_builtin_problem(name)
    arrays = make_split(problem, SplitOptions(seed=3), 0, "float32")
    classes = problem.examples.y if problem.labels else None
    train, test = train_test_split(
        range(problem.row_count), test_size=0.3, random_state=3, stratify=classes
    )
    assert (arrays.train_rows.tolist(), arrays.test_rows.tolist()) == (train, test)
    assert arrays.X_train.flags.c_contiguous
    assert arrays.X_train.dtype == np.float32
    assert arrays.y_train.dtype == (np.int64 if problem.labels else np.float32)
    raw = np.column_stack([column.values for column in problem.examples.features])
    expected = (raw[train] - arrays.encoding.offset) / arrays.encoding.scale
    np.testing.assert_array_equal(arrays.X_train, expected.astype(np.float32))


@pytest.mark.parametrize("scale", ["standard", "minmax", "none"])
def test_test_rows_do_not_affect_the_encoding(files, scale):
    frame = make_visits_frame().assign(kind="old").assign(kind=lambda f: f.kind.where(f.x > 0))
    before = files.make_split(frame.to_csv(index=False), test_size=0.3, scale=scale)
    frame.loc[before.test_rows, ["x", "y", "kind"]] = [99.0, -50.0, "new"]
    after = files.make_split(frame.to_csv(index=False), test_size=0.3, scale=scale)
    assert after.encoding == before.encoding
    assert np.allclose(after.X_test[:, -2:], after.X_train[:, -2:].mean(axis=0))


@pytest.mark.parametrize("options", [{}, {"group": "customer"}, {"above": 0.0}])
def test_folds_test_every_row_once(files, options):
    content = make_visits_frame().to_csv(index=False)
    folds = [files.make_split(content, fold, folds=4, **options) for fold in range(4)]
    assert sorted(np.concatenate([fold.test_rows for fold in folds])) == list(range(120))


@pytest.mark.parametrize(("folds", "fold"), [(None, 0), (3, 0), (3, 2)])
def test_group_splits_are_disjoint_and_time_splits_are_chronological(files, folds, fold):
    frame = make_visits_frame()
    options = {"fold": fold, "folds": folds, "test_size": 0.3}
    grouped = files.make_split(frame.to_csv(index=False), group="customer", **options)
    assert set(frame.customer[grouped.train_rows]).isdisjoint(frame.customer[grouped.test_rows])
    assert "customer" not in grouped.encoding.feature_names
    timed = files.make_split(frame.to_csv(index=False), time="day", **options)
    assert frame.day[timed.train_rows].max() < frame.day[timed.test_rows].min()
    assert 20 <= len(timed.test_rows) <= 45


def test_test_data_matches_columns_and_classes_by_name(files):
    train = "a,b,y\n1.5,red,cat\n2.5,blue,dog\n4,red,dog\n"
    arrays = files.make_split(train, test="y,b,a\nDOG.,Blue,7\n,red,1\ncat,green,8\n")
    assert arrays.X_test.tolist() == [[7, 1, 0], [8, 1 / 3, 2 / 3]]
    assert (arrays.y_test.tolist(), arrays.test_rows.tolist()) == ([0, 1], [0, 2])
    with pytest.raises(InputError, match="line 2: the class 'cow' is not among"):
        files.make_split(train, test="a,b,y\n1,red,cow\n")


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ("aaabbbc", {"test_size": 0.3}, "class 'c' of 'y' has only one row"),
        ("aabb", {"test_size": 0.1}, "leaves too few"),
        ("135", {"test_size": 0.5, "validation": 0.2}, "--validation 0.2 cannot split the 1 "),
        ("1357", {"folds": 5}, "Only 4 rows"),
        ("aaaaaabb", {"test_size": 0.3, "time": "x"}, "training set has no row of the class 'b'"),
    ],
)
def test_an_impossible_split_is_rejected(files, targets, options, message):
    content = "x,y\n" + "".join(f"{i}.5,{target}\n" for i, target in enumerate(targets))
    with pytest.raises(InputError, match=message):
        files.make_split(content, **options)


def test_a_three_row_table_can_be_split(files):
    arrays = files.make_split("a,y\ntrue,1\nfalse,3\ntrue,7\n", test_size=0.3, scale="standard")
    assert (arrays.X_train.shape, arrays.X_test.shape) == ((2, 1), (1, 1))


@pytest.mark.parametrize("cells", [[1e30, 2e30, 3e30], [1e9 + 0.25, 1e9 + 0.5, 1e9 + 0.75]])
def test_float32_requires_scaling_for_large_or_offset_values(files, cells):
    scaled = files.encode_column(cells, dtype="float32", scale="standard")
    assert scaled == pytest.approx([-(1.5**0.5), 0, 1.5**0.5], abs=1e-6)
    with pytest.raises(InputError, match="needs scaling in float32"):
        files.encode_column(cells, dtype="float32")


def test_max_categories_bounds_the_matrix_width(files, monkeypatch):
    content = (
        make_visits_frame(9000)
        .assign(town=[f"t{i % 3000}" for i in range(9000)])
        .to_csv(index=False)
    )
    assert files.make_split(content, max_categories=100).X_train.shape == (9000, 103)
    monkeypatch.setattr(limits, "MAX_COLUMNS", 50)
    with pytest.raises(InputError, match="103 columns; the limit is 50"):
        files.make_split(content, max_categories=100)


@pytest.mark.parametrize("row", range(4))
def test_a_single_row_is_encoded_as_in_training(files, row, encode_rows):
    arrays = files.make_split(HOMES_CSV, scale="standard", missing=("-200",), categorical=("zone",))
    encoding = deserialize_encoding(json.loads(json.dumps(asdict(arrays.encoding))))
    header, *lines = HOMES_CSV.splitlines()
    typed = make_single_row_table(
        dict(zip(header.split(";"), lines[row].split(";"), strict=True)), ParserConfig()
    )
    for table in (files.load_table(f"{header}\n{lines[row]}\n"), typed):
        np.testing.assert_array_equal(encode_rows(encoding, table)[0], arrays.X_train[row])


def test_new_rows_without_a_header_match_by_position(files, encode_rows):
    arrays = files.make_split("10,1.5,red\n20,2.5,blue\n35,4,red\n", target="0")
    by_number = make_single_row_table({"1": "2.5", "2": "blue"}, ParserConfig())
    for table in (files.load_table("20,2.5,blue\n"), files.load_table("2.5,blue\n"), by_number):
        assert encode_rows(arrays.encoding, table).tolist() == [[2.5, 1, 0]]
    with pytest.raises(InputError, match="cannot be matched"):
        encode_rows(arrays.encoding, files.load_table("2.5,blue,\n"))


def test_new_rows_with_a_missing_column_or_the_wrong_kind_are_rejected(files, encode_rows):
    encoding = files.make_split("a,b,y\n1.5,2,10\n2.5,7,20\n").encoding
    with pytest.raises(InputError, match="lacks the column 'b'"):
        encode_rows(encoding, make_single_row_table({"a": "1"}, ParserConfig()))
    with pytest.raises(InputError, match="contains 'big' among numbers"):
        encode_rows(encoding, make_single_row_table({"a": "1", "b": "big"}, ParserConfig()))


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda saved: saved.pop("target"),
        lambda saved: saved.update(labels="ab"),
        lambda saved: saved.update(features=[]),
        lambda saved: saved.update(target_scale=0),
        lambda saved: saved["features"][0].update(kind="colour"),
        lambda saved: saved["features"][0]["scalings"][0].update(offset=float("nan")),
        lambda saved: saved["features"][0]["scalings"][0].update(part="month"),
    ],
)
def test_a_corrupt_encoding_is_rejected(files, corrupt):
    saved = json.loads(json.dumps(asdict(files.make_split(HOMES_CSV, drop=("zone",)).encoding)))
    corrupt(saved)
    with pytest.raises((ValueError, KeyError, TypeError)):
        deserialize_encoding(saved)


@pytest.mark.parametrize(
    ("modules", "dependencies"),
    [("read.builtin profile", "pandas pyarrow sklearn"), ("read.load encoding", "sklearn scipy")],
)
def test_data_modules_do_not_import_slow_dependencies(modules, dependencies):
    code = "".join(f"import bench.data.{name};" for name in modules.split())
    loaded = subprocess.check_output(
        [sys.executable, "-c", code + "import sys;print(*sys.modules)"]
    )
    assert set(loaded.decode().split()).isdisjoint(dependencies.split())


@pytest.mark.parametrize("row", ["1e100,1", "1,1e100"])
def test_an_outlier_that_overflows_after_scaling_is_rejected(files, row):
    with pytest.raises(InputError, match="too large for float32"):
        files.make_split(
            "x,y\n1.5,1\n2,3\n4,8\n", test=f"x,y\n{row}\n", dtype="float32", scale="minmax"
        )


def test_the_group_split_matches_group_shuffle_split(files):
    frame = make_visits_frame()
    arrays = files.make_split(frame.to_csv(index=False), group="customer", test_size=0.3, seed=5)
    splitter = GroupShuffleSplit(1, test_size=0.3, random_state=5)
    assert (
        arrays.test_rows.tolist() == next(splitter.split(frame, groups=frame.customer))[1].tolist()
    )


@pytest.mark.parametrize("labels", [("bad", "good"), ("b", "Z", "a"), ("10", "9", "2")])
def test_the_stratified_split_matches_train_test_split_for_any_label_order(files, labels):
    y = [labels[min(n % 5, len(labels) - 1)] for n in range(60)]
    frame = pd.read_csv(
        io.StringIO(content := "x,y\n" + "".join(f"{n % 7},{y[n]}\n" for n in range(60)))
    )
    _, test = train_test_split(frame, test_size=0.3, random_state=0, stratify=frame.y)
    assert files.make_split(content, test_size=0.3).test_rows.tolist() == test.index.tolist()
