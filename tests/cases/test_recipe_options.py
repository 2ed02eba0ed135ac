"""Recipe options through every interface: flags, suites, keywords, grids and estimators."""

import json
from statistics import fmean, stdev

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import train_test_split

import bench
from bench.cases.recipe import compute_class_weights
from bench.measure.single import open_single_backend_trial, plan_single_case
from bench.options.declare import format_flag, format_option_value, parse_option_values
from bench.options.groups import Options

MODERN_OPTIONS = {
    "model": "resnet:8x1",
    "activation": "silu",
    "norm": "layer",
    "dropout": 0.1,
    "embed": 2,
    "optimizer": "adamw",
    "betas": (0.8, 0.9),
    "eps": 1e-6,
    "weight_decay": 0.1,
    "clip": 1,
    "lr_schedule": "one-cycle",
    "loss": "huber",
    "validation": 0.2,
    "patience": 2,
    "init": "torch",
    "scale": "quantile",
    "epochs": 4,
    "seeds": 2,
}


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.lognormal(size=600), "city": rng.choice(list("abcd"), 600)})
    return table.assign(
        price=np.log(table["size"]) + table.city.map({"a": 0, "b": 3, "c": -2, "d": 1})
    )


def test_flags_suite_keys_and_keywords_give_the_same_scores(cli, run, work_directory):
    option_values = MODERN_OPTIONS | {
        "data": "boston",
        "categorical": "RAD",
        "backends": "numpy",
        "repeats": 1,
    }
    arguments = [
        argument
        for name, value in option_values.items()
        for argument in (format_flag(name), format_option_value(value))
    ]
    stdout = cli("run --no-report --out flags", *arguments).stdout
    (work_directory / "s.toml").write_text(
        "".join(f"{k} = {json.dumps(v)}\n" for k, v in option_values.items())
    )
    runs = bench.load("flags"), run("s.toml"), run(**option_values, no_report=False)
    assert len({each.records[0].scores["rmse"] for each in runs}) == 1
    line = "embed:2 dense:8 residual(layer-norm dense:8 silu dropout:0.1 dense:8 dropout:0.1)"
    assert line in " ".join(stdout.split())
    assert "branch: layer-norm" in (runs[2].path / "report.html").read_text()


def test_layer_list_builds_the_same_network_as_the_options(run):
    by_flags = run(backends="numpy", model="mlp:8,4", norm="batch", activation="elu")
    by_layer_list = run(backends="numpy", model="dense:8 batch-norm elu dense:4 batch-norm elu")
    assert by_flags.records[0].scores == by_layer_list.records[0].scores


def test_grid_axes_can_disable_an_option(cli):
    axes = ["nesterov=true;false", "class-weight=none;balanced;1=2", "embed=0;2", "clip=0;1"]
    line = "run --dry-run --data pima --categorical pregnant --optimizer sgd --momentum 0.9"
    assert "24 cases" in cli(line, "--backends=numpy", *(f"--grid={a}" for a in axes)).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"norm": "batch", "batch_size": 1}, "BatchNorm needs two rows"),
        ({"momentum": 0.9}, "`momentum` is for sgd and rmsprop, but `optimizer` is adam"),
        ({"optimizer": "sgd", "nesterov": True}, "nesterov=True needs a momentum"),
        ({"optimizer": "sgd", "betas": "0.8,0.9"}, "`betas` is for adam and adamw"),
        ({"betas": 0.9}, "expected two numbers"),
        ({"dropout": 1}, "below 1"),
        ({"patience": 3}, "add validation=0.2"),
        ({"validation": 0.999}, "validation=0.999 cannot split the 354 training rows"),
        ({"class_weight": "balanced"}, "is for classification, but the task is regression"),
        ({"data": "pima", "class_weight": "yes=2"}, "Unknown class .*'yes'"),
        ({"data": "pima", "loss": "huber"}, "is for regression"),
        ({"class_weight": "a=1," * 50 + "b=x"}, "expected balanced, or weights by label"),
        ({"model": "linear:64 relu"}, "'linear:64' is no layer. Choose from: dense:N"),
        ({"grid": {"dropout": ["0,0.3"]}}, "with semicolons"),
        ({"embed": 4}, "no categories to embed"),
        ({"model": "linear", "dropout": 0.1}, "no hidden layer for `dropout`"),
        ({"model": "dense:4 relu", "norm": "layer"}, "Put it in the list"),
        ({"model": "dense:4 relu dense:1"}, "the output layer is added for you"),
        ({"model": "residual(dense:4 relu)"}, "adds 4 units to an input of 13"),
        ({"model": "dense:4 embed:2 relu"}, "must be the first layer"),
        ({"model": "dense:4 swish"}, "'swish' is no layer"),
        ({"model": "residual(relu"}, "brackets do not match"),
        ({"model": "999*(999*(relu))"}, "at most 2,000 layers"),
        ({"model": "resnet:64"}, "expected resnet:WIDTHxBLOCKS"),
    ],
)
def test_invalid_options_are_rejected_before_anything_is_written(
    run, work_directory, options, message
):
    with pytest.raises(bench.InputError, match=message):
        run(backends="numpy", **options)
    assert not list(work_directory.iterdir())


@pytest.mark.parametrize(
    "value", ["yes=2.5", "No=1, Yes=2.5", {"Yes": 2.5}, '{"Yes": 2.5}', ["YES=2.5"], "Yes:2.5"]
)
def test_class_weights_parse_from_every_format(value):
    parsed = parse_option_values(Options, {"class_weight": value})["class_weight"]
    assert compute_class_weights(parsed, np.array([0, 1]), ("No", "Yes")) == (1, 2.5)


def test_balanced_class_weights_match_scikit_learn():
    assert compute_class_weights(("balanced",), np.array([0, 0, 0, 1]), ("a", "b")) == (4 / 6, 2)


def test_validation_rows_are_the_training_rows_split_with_the_next_seed(pool):
    case = {"data": "boston", "validation": 0.25, "seed": 4, "epochs": 1}
    with open_single_backend_trial(pool, plan_single_case("numpy", case)) as trial:
        train, test = train_test_split(np.arange(506), test_size=0.3, random_state=4)
        train, _ = train_test_split(train, test_size=0.25, random_state=5)
        assert (list(trial.split.train_rows), list(trial.split.test_rows)) == (
            list(train),
            list(test),
        )


@pytest.mark.parametrize("split_option", ["group", "time"])
def test_validation_split_respects_groups_and_time(pool, frame, split_option):
    key = np.random.default_rng(0).integers(40, size=600)
    case = {"data": frame.assign(key=key, copy=key), "target": "price", split_option: "key"}
    case |= {"features": "copy", "scale": "none", "validation": 0.3, "epochs": 1}
    with open_single_backend_trial(pool, plan_single_case("numpy", case)) as trial:
        partitions = trial.split.X_train, trial.split.X_validation, trial.split.X_test
    train, validation, test = (set(X[:, 0]) for X in partitions)
    assert len(train) + len(validation) + len(test) == len(train | validation | test) == 40
    assert split_option == "group" or max(train) < min(validation) <= max(validation) < min(test)


def test_patience_stops_every_backend_at_the_best_reference_epoch(run):
    case = {"data": "pima", "backends": "numpy,numba", "validation": 0.3, "epochs": 40}
    unstopped, stopped = run(**case), run(**case, patience=40)
    [best] = {record.training.best_epoch for record in unstopped.records}
    assert 1 < best < 20 and {record.training.epochs for record in unstopped.records} == {40}
    assert {(r.training.epochs, r.parity) for r in stopped.records} == {(best, "same")}
    assert stopped.records[0].scores == run(**case | {"epochs": best}).records[0].scores
    assert stopped.records[0].scores["log_loss"] < unstopped.records[0].scores["log_loss"]


def test_seeds_give_the_mean_and_std_on_one_split(run):
    result, single = run(backends="numpy,baseline", seeds=3), run(backends="numpy")
    network, baseline = result.frame().itertuples()
    errors = [scores["rmse"] for scores in result.records[0].evaluation.per_seed]
    assert errors[0] == single.records[0].scores["rmse"] and len(set(errors)) == 3
    assert (network.rmse, network.rmse_std) == pytest.approx((fmean(errors), stdev(errors)))
    assert baseline.rmse_std == 0


def test_non_recipe_backends_get_one_hot_inputs_despite_an_embedding(run, frame):
    case = {"data": frame, "target": "price", "backends": "numpy,sklearn-linear"}
    embedded, plain = run(**case, embed=3), run(**case)
    assert [record.shape.n_features for record in embedded.records] == [2, 5]
    assert embedded.records[1].scores == plain.records[1].scores


def test_quantile_scaling_makes_a_skewed_column_normal(pool, frame):
    frame["zeros"] = frame["size"].where(frame["size"] > 2, 0)
    case = {"data": frame, "target": "price", "features": "size,zeros", "scale": "quantile"}
    with open_single_backend_trial(pool, plan_single_case("numpy", case)) as trial:
        size, zeros = trial.split.X_train.T
    assert np.percentile(size, [15.87, 50, 97.72]) == pytest.approx([-1, 0, 2], abs=0.03)
    assert -0.5 < zeros.min() < 0


@pytest.mark.parametrize("backend", ["numba", "torch"])
def test_saved_model_round_trips_every_layer(work_directory, frame, backend):
    options = MODERN_OPTIONS | {"seeds": 1, "norm": "batch", "epochs": 30, "patience": 30}
    fitted = bench.fit(data=frame, target="price", backend=backend, out="m", **options)
    assert fitted.scores["train_r2"] > 0.9
    assert bench.predict("m", frame).equals(bench.predict(fitted.model, frame))
    assert bench.predict("m", frame).prediction.corr(frame.price) > 0.95
    with pytest.warns(UserWarning, match="not seen in training: 'z'"):
        [new] = bench.predict("m", {"size": 1, "city": "z"}).prediction
    assert -2 < new < 3
    assert json.loads(np.load("m")["header"].tobytes())["version"] == 5


def test_estimator_accepts_every_option_and_embeds_string_columns(frame):
    X, options = frame[["city", "size"]], MODERN_OPTIONS | {"epochs": 30, "patience": 30}
    estimator = bench.SameFitRegressor("numba", **options).fit(X, frame.price)
    assert estimator.score(X, frame.price) > 0.9 and len(estimator.weights_) == 2
    with pytest.warns(UserWarning, match="not seen in training: 'z'"):
        assert np.isfinite(estimator.predict(X.assign(city="z"))).all()


def test_estimator_embeds_the_columns_listed_in_categorical(frame):
    X, y = np.c_[frame["size"], frame.city.factorize()[0]], np.where(frame.city == "c", "y", "n")
    options = {"model": "linear", "embed": 2, "class_weight": {"y": 3}}
    estimator = bench.SameFitClassifier(categorical=[1], **options).fit(X, y)
    as_text = np.array([[size, str(int(code))] for size, code in X], object)
    assert estimator.score(X, y) == estimator.score(as_text, y) == 1
    with pytest.raises(bench.InputError, match="List integer-coded columns in categorical"):
        bench.SameFitClassifier(**options).fit(X, y)
