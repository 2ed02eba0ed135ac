import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest

from bench.data.problem import extract_features_and_target
from bench.data.profile import ColumnProfile, Profile
from bench.data.read.builtin import (
    BUILTIN_DATASETS,
    SYNTHETIC_NAME_TEMPLATE,
    get_builtin_dataset_path,
)
from bench.data.read.load import load_table
from bench.errors import InputError
from bench.measure.profiling import make_table_profile
from bench.options.data import ProblemOptions, ReadOptions

GROUPED_DUPLICATES_NOTICE = (
    r"In a plain random split, \d\d% of the test rows would duplicate training rows, so duplicates "
    r"are kept in the same subset\. To disable this, pass --duplicates split\."
)


def make_csv(*targets):
    return "x,y\n" + "".join(f"{i * i + 0.5},{target}\n" for i, target in enumerate(targets))


def make_random_frame(rows=200, seed=0, **columns):
    a, b, y = np.random.default_rng(seed).normal(size=(3, rows)).round(3)
    return pd.DataFrame({"a": a, "b": b, "y": y} | columns)


def collect_warnings(files, frame, **options):
    return files.make_split(frame.to_csv(index=False), test_size=0.3, **options).warnings


@pytest.mark.parametrize(
    ("name", "rows", "features", "classes"),
    [
        ("boston", 506, 13, 0),
        ("pima", 768, 8, 2),
        ("birth-life", 185, 1, 0),
        ("diamonds", 53940, 9, 0),
        ("ten-points", 10, 2, 2),
        ("digits", 1797, 61, 10),
        ("breast-cancer", 569, 30, 2),
        ("synthetic:300x7", 300, 7, 0),
        ("synthetic:300x7:12", 300, 7, 12),
    ],
)
def test_a_builtin_table_needs_no_options_and_has_no_warnings(name, rows, features, classes):
    problem = pickle.loads(
        pickle.dumps(extract_features_and_target(load_table(name, ReadOptions()), ProblemOptions()))
    )
    assert (problem.row_count, len(problem.examples.features)) == (rows, features)
    assert problem.task.classes == classes
    assert problem.warnings + problem.split_warnings == ()


@pytest.mark.parametrize("name", sorted(BUILTIN_DATASETS.keys() - {SYNTHETIC_NAME_TEMPLATE}))
def test_a_builtin_table_has_a_card(name):
    card = get_builtin_dataset_path(name).with_suffix(".md").read_text(encoding="utf-8")
    assert f"**Target:** `{BUILTIN_DATASETS[name].target}`" in card
    assert "**Licence:**" in card


@pytest.mark.parametrize(
    ("targets", "options", "labels"),
    [
        (["1", "1.0", " 1", "0"], {}, ("0", "1")),
        (["Yes", "Yes", "YES ", "no"], {}, ("no", "Yes")),
        (["ill", "well", "well", "well."], {}, ("well", "ill")),
        (["ill", "well", "well"], {"positive": "WELL"}, ("ill", "well")),
        (["None", "+", "-"], {}, ("+", "-", "None")),
        ([2, 10, 3] * 5, {}, ("2", "3", "10")),
        ([2, 10, 3] * 5, {"task": "regression"}, ()),
        ([2, 10, 3], {}, ()),
        ([0.5, 1.5, 2.5], {"task": "classification"}, ("0.5", "1.5", "2.5")),
        ([1, 5, 9], {"above": 5.0}, ("up to 5", "above 5")),
    ],
)
def test_class_labels_are_inferred_from_the_target(files, targets, options, labels):
    assert files.make_problem(make_csv(*targets), **options).labels == labels


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([3, 3, 3], {}, "is '3' in every row"),
        (["a", "A", "a"], {}, "is 'a' in every row"),
        (["", "NA"], {}, "is empty"),
        (["2020-01-01", "2020-01-02"], {}, "contains dates"),
        ([f"name {i}" for i in range(30)], {}, "too many for classification"),
        (["a", "b"], {"task": "regression"}, "line 2: column 'y' contains 'a' among numbers"),
        ([1, 2, 3], {"above": 3.0}, "leaves only one class"),
        (["a", "b"], {"positive": "c"}, "Unknown class"),
        (["a", "b", "c"], {"positive": "c"}, "needs two classes"),
        ([1, 2, 3], {"target": "yy"}, "Did you mean 'y'"),
        ([1, 2, 3], {"target": None}, "--target: x and y"),
        ([1, 2, 3], {"features": ("y",)}, "is the target"),
        ([1, 2, 3], {"drop": ("x",)}, "no usable feature"),
        ([1, 2, 3], {"group": "x", "time": "x"}, "only one"),
    ],
)
def test_an_invalid_target_or_option_is_rejected(files, targets, options, message):
    with pytest.raises(InputError, match=message):
        files.make_problem(make_csv(*targets), **options)


def test_a_class_under_a_third_of_a_binary_target_is_rare(files):
    assert files.make_problem(make_csv(1, *[0] * 9)).has_rare_class
    assert not files.make_problem(make_csv(1, 0, 0)).has_rare_class


def test_rows_without_a_target_are_dropped_and_counted(files):
    content = make_csv(1.5, "", 2.5, "NA", 4)
    assert files.make_problem(content).summary[0] == (
        "3 rows (and 2 dropped for a missing target), 1 feature: 1 numeric."
    )
    assert files.make_split(content).train_rows.tolist() == [0, 2, 4]


def test_uninformative_columns_are_dropped_and_listed(files):
    rows = range(200)
    frame = make_random_frame(
        same=1,
        blank=None,
        n=rows,
        orderId=[i * 7 for i in rows],
        code=[f"K{i}" for i in rows],
        remark=[f"the remark of row {i}" for i in rows],
    )
    problem = files.make_problem(frame.to_csv(index=False))
    assert problem.summary[2:] == (
        "Dropped (constant): same.",
        "Dropped (empty): blank.",
        "Dropped (row number): n.",
        "Dropped (identifier): orderId and code.",
        "Dropped (free text): remark.",
    )
    explicit = files.make_split(frame.to_csv(index=False), features=("n", "a"))
    assert explicit.encoding.feature_names == ("n", "a")


def test_a_dropped_column_is_not_parsed(files):
    assert files.make_problem("a,b,y\n1.5,2,1\n2.5,4,2\noops,7,4\n", drop=("a",)).row_count == 3


def test_independent_random_columns_produce_no_warnings(files):
    assert collect_warnings(files, make_random_frame()) == ()


def test_a_leakage_warning_names_the_leaking_features(files):
    frame = make_random_frame(c=make_random_frame(seed=1).a)
    outcome = np.where(frame.y > 0, "won", "lost")
    for names, leaking_frame in [
        ("a and b", frame.assign(y=3 * frame.a + frame.b)),
        ("a", frame.assign(y=np.exp(frame.a))),
        ("a", frame.assign(y=frame.a > 0)),
        ("c", frame.assign(y=frame.y > 0, c=outcome)),
    ]:
        assert collect_warnings(files, leaking_frame) == (
            f"Possible target leakage: y is almost exactly determined by {names}, so the score "
            "may be inflated. Use --drop for any feature that is unknown at prediction time.",
        )


def test_duplicates_of_training_rows_produce_a_warning(files):
    frame = make_random_frame(kind=["p", "q"] * 100)
    [notice] = collect_warnings(files, pd.concat([frame, frame]))
    assert re.fullmatch(GROUPED_DUPLICATES_NOTICE, notice)
    assert collect_warnings(files, frame, test=frame[1:50].to_csv()) == (
        "100% of the test rows duplicate training rows, so the score may be inflated. "
        "Remove the duplicate rows.",
    )


@pytest.mark.parametrize("options", [{"test_size": 0.3}, {"folds": 3, "fold": 2}])
def test_duplicates_stay_in_one_subset_unless_duplicates_is_split(files, options):
    frame = make_random_frame().assign(y=lambda table: table.y > 1)
    content = pd.concat([frame, frame[:120], frame[:20]]).to_csv(index=False)

    def count_shared_rows(*subsets):
        return len(set.intersection(*({*map(tuple, X.tolist())} for X in subsets)))

    split = files.make_split(content, validation=0.2, **options)
    assert count_shared_rows(split.X_train, split.X_test) == 0
    assert count_shared_rows(split.X_train, split.X_validation) == 0
    assert [count_shared_rows(*(split.X_train[s] for s in f)) for f in split.folds()] == [0] * 5
    assert sum(map(len, (split.X_train, split.X_validation, split.X_test))) == 340
    assert re.fullmatch(GROUPED_DUPLICATES_NOTICE, split.warnings[-1])
    plain = files.make_split(content, duplicates="split", **options)
    assert count_shared_rows(plain.X_train, plain.X_test) > 20
    assert re.match(r"\d\d% of the test rows duplicate training rows, so", plain.warnings[-1])


def test_rows_that_are_equal_due_to_missing_values_are_not_duplicates(files):
    x = np.where(np.arange(600) % 3, np.random.default_rng(0).normal(size=600), np.nan)
    frame = pd.DataFrame({"x": x, "kind": [*"abcde"] * 120, "y": [0, 1] * 300})
    assert collect_warnings(files, frame) == ()


def test_a_random_split_of_groups_or_dates_suggests_the_option(files):
    customers = make_random_frame(customer_id=np.arange(200) // 4)
    assert collect_warnings(files, customers) == (
        "Values of customer_id repeat, so a random split puts the same ones in the training and "
        "test sets. To test on unseen ones, pass --group customer_id.",
    )
    assert collect_warnings(files, customers, group="customer_id") == ()
    days = make_random_frame(day=pd.date_range("2020-01-01", periods=200))
    assert collect_warnings(files, days) == (
        "day contains dates, so a random split trains on rows later than the test rows. "
        "To test on the latest rows, pass --time day.",
    )
    assert collect_warnings(files, days, time="day") == ()


def test_a_missing_value_sentinel_produces_a_warning(files):
    frame = make_random_frame()
    frame.loc[:9, "a"] = -200
    assert collect_warnings(files, frame) == (
        "-200 is a repeated outlier in a. If it marks a missing value, pass --missing=-200.",
    )
    assert collect_warnings(files, frame, missing=("-200",)) == ()


def test_a_profile_describes_every_column_and_round_trips_through_strict_json(files):
    frame = make_random_frame(
        1000, kind=["Big", "Big", "small", None] * 250, same=2, odd=[0.5, 1.5] * 500
    )
    frame = frame.assign(y=frame.y - 2 * frame.b, a=frame.a.where(frame.index >= 100))
    table = files.load_table(frame.to_csv(index=False) + "1,1,,Big,2,oops\n")
    options = ProblemOptions(target="y", drop=("odd",))
    profile = make_table_profile(table, extract_features_and_target(table, options), options)
    a, b, y, kind, same, odd = profile.columns

    assert (a.missing, a.median) == (100, pytest.approx(frame.a.median()))
    assert b.correlation == pytest.approx(frame.b.corr(frame.y))
    assert (y.usage, y.missing) == ("target", 1)
    assert (kind.mode, kind.distinct, kind.usage) == ("Big", 2, "one-hot")
    assert (same.usage, same.correlation) == ("dropped: constant", None)
    assert odd == ColumnProfile(name="odd", usage="dropped: in --drop")
    assert sum(profile.histogram.counts) == 1000
    assert {name: len(v) for name, v in profile.sample.items()} == dict.fromkeys("yba", 500)
    assert list(profile.sample) == ["y", "b", "a"]
    for original in (profile, make_table_profile(table, None, ProblemOptions())):
        assert (
            Profile.from_json(json.loads(json.dumps(original.to_json(), allow_nan=False)))
            == original
        )
