"""Buggy backends get `differs` with the cause; unusual but correct backends get `same`."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bench
from backends import Recipe, Task
from backends.architectures import mlp
from backends.numpy_net import NumpyNet
from bench.measure.first_steps import list_valid_prefix_step_counts
from bench.measure.single import open_single_backend_trial, plan_single_case, score_and_verify_trial
from bench.measure.verification.reference import Reference
from benchmarks.verification import check_backend_parity, sample_basic_case

BOSTON = {"data": "boston", "batch_size": 50, "epochs": 40}
LONG_TABLE = {"data": "synthetic:40000x3", "test_size": 0, "batch_size": 4096, "epochs": 1}


def verify_backend(pool, backend, warm_fits=6, **case):
    with open_single_backend_trial(pool, plan_single_case(backend, BOSTON | case)) as trial:
        for _ in range(warm_fits):
            trial.model.fit()
        return score_and_verify_trial(trial)


@pytest.mark.parametrize(
    ("backend", "reason"),
    [
        ("RateOff", "deviates from the reference in epoch 1, at step 1,"),
        ("DropsLastBatch", "it reports 280 of 320 steps"),
        ("FrozenBias", "largest error in the biases of layer 2"),
        ("ShufflesOnce", "deviates from the reference in epoch 2,"),
        ("StepLimit", "in epoch 26: it stops training there"),
        ("LateDecay", "deviates from the reference in epoch 31,"),
        ("RestoresBestEpoch", "deviates from the reference in epoch"),
        ("RunsDry", "warm fits did not train. It printed: UserWarning: Your input ran out of data"),
        ("ExhaustsStreamLater", "3 of 6 warm fits did not train"),
        ("ResumesFromCheckpoint", "warm fits end at other weights than the first fit"),
        ("ReusesOptimizerState", "at other weights than the first fit"),
        ("MutatesInitialWeights", "at other weights than the first fit"),
        ("CachesFirstDataset", "warm fits did not train"),
        ("Memoised", "they return a cached result"),
        ("TF32", "float16 or TF32. It printed: WARNING:root:TF32 is enabled"),
        ("HalfGradients", "computes in lower precision than float32"),
        ("AlwaysFloat32", "computes in float32 when asked for float64"),
        ("TanhForward", "check its forward pass"),
        ("ImpreciseForward", "check its forward pass"),
        ("CentresEachBatch", "check its forward pass"),
        ("ScalesInPlace", "modifies X in place"),
        ("IgnoresInitialWeights", "that it starts from self.start"),
        ("EveryThirdFitShort", "2 of 6 warm fits ended at other weights than the first fit"),
        ("Transposed", "have the shapes [(100, 13),"),
        ("NondeterministicAndResumes", "at other weights than the first fit"),
    ],
)
def test_buggy_backend_differs_with_the_cause(pool, backend, reason):
    record = verify_backend(pool, f"mistaken:{backend}")
    assert record.parity == "differs"
    assert reason in record.reason


def test_stock_keras_adam_differs(pool):
    record = verify_backend(pool, "stock_keras:StockAdam", 0, epochs=1)
    assert record.parity == "differs"
    assert record.reason.startswith("deviates from the reference in epoch 1, at step 1,")


def test_bug_late_in_the_first_epoch_is_located_at_its_step(pool):
    reason = verify_backend(pool, "mistaken:ShortRowNumbers", 0, order="fixed", **LONG_TABLE).reason
    assert reason.startswith("deviates from the reference in epoch 1, at step 9,")


@pytest.mark.parametrize(
    "backend", ["RunsDry", "ResumesFromCheckpoint", "ReusesOptimizerState", "Memoised"]
)
def test_one_warm_fit_is_enough_to_detect_a_warm_fit_bug(pool, backend):
    assert verify_backend(pool, f"mistaken:{backend}", warm_fits=1).parity == "differs"


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("data", ["boston", "pima", "digits"])
@pytest.mark.parametrize(("model", "batch_size"), [("linear", "full"), ("mlp:64,64", 32)])
def test_reduced_precision_is_detected_for_any_recipe(pool, optimizer, data, model, batch_size):
    case = {"data": data, "model": model, "batch_size": batch_size, "optimizer": optimizer}
    assert (
        "lower precision than float32"
        in verify_backend(pool, "mistaken:TF32", 0, epochs=1, lr=1e-4, **case).reason
    )


def test_wrong_learning_rate_is_detected_although_the_fit_converges(pool):
    case = {"data": "birth-life", "model": "linear", "optimizer": "sgd", "batch_size": "full"}
    assert verify_backend(pool, "mistaken:RateOff", lr=0.3, epochs=200, **case).parity == "differs"


@pytest.mark.parametrize(
    "backend", ["Loop", "Nondeterministic", "AutotunesAfterFirstFit", "MisreportsSteps"]
)
@pytest.mark.parametrize("lr", [1e-9, 0.01, 0.1])
def test_correct_backend_is_verified_to_the_last_step(pool, backend, lr):
    record = verify_backend(pool, f"mistaken:{backend}", lr=lr)
    assert (record.parity, record.verification.proven_steps) == ("same", 320), record.reason


@pytest.mark.parametrize(
    "case",
    [
        {"data": "birth-life", "model": "linear", "batch_size": "full"},
        {"data": "pima", "model": "mlp:8,5", "scale": "none", "optimizer": "sgd", "lr": 30},
    ],
)
def test_nondeterministic_backend_keeps_parity_on_a_sensitive_recipe(pool, case):
    for seed in range(4):
        record = verify_backend(pool, "mistaken:Nondeterministic", 20, seed=seed, epochs=5, **case)
        assert record.parity == "same", record.reason


def test_verification_uses_the_initial_weights_of_the_timed_fits(pool):
    """A ReLU's input is exactly zero only with zero biases and all inputs inactive."""
    case = {"data": "birth-life", "model": "mlp:2,8", "optimizer": "sgd", "lr": 0.1, "seed": 1}
    assert verify_backend(pool, "mistaken:WrongReluDerivativeAtZero", **case).parity == "differs"


@settings(max_examples=40)
@given(st.integers(0, 10**5).map(lambda number: 5 * number + 1))
def test_correct_backend_keeps_parity_on_random_recipes(pool, seed):
    verdict, reason = check_backend_parity(pool, "numba", sample_basic_case(seed))
    assert verdict in ("same", "same, in part", "diverged"), reason


@pytest.mark.parametrize(
    ("case", "warning"),
    [
        (
            {"data": "birth-life", "optimizer": "sgd", "batch_size": 50, "epochs": 1, "seed": 8},
            "the training loss ends higher than it started. "
            "The maths is verified up to step 3 of 3.",
        ),
        (
            {"data": "boston", "model": "linear", "batch_size": "full", "epochs": 3000, "lr": 0.1},
            "rounding errors alone change the result of training. The maths is verified up to step",
        ),
    ],
)
def test_unstable_recipe_keeps_parity_and_gets_a_warning(run, case, warning):
    result = run(backends="numpy,numba", **{"lr": 1.0} | case)
    assert [record.parity for record in result.records] == ["same", "same"]
    assert f"The recipe is unstable: {warning}" in " ".join(repr(result).split())


@pytest.mark.parametrize(("repeats", "extra_fits"), [(1, 2), (2, 1), (6, 1)])
def test_verification_costs_one_extra_fit_and_a_probe(run, work_directory, repeats, extra_fits):
    [record] = run(backends="mistaken:LogsSteps", epochs=200, repeats=repeats).records
    _warm_up, *steps = map(int, (work_directory / "steps").read_text().split())
    assert sum(steps) == (1 + repeats + extra_fits) * record.training.steps + 4


def test_backend_that_differs_is_unranked_and_exits_with_1(cli):
    command = "run --data boston --backends numpy,mistaken:RunsDry --no-report --out run"
    assert "warm fits did not train" in cli(command, status=1).stdout
    assert bench.load("run").frame()["rank"].isna().tolist() == [False, True]


@given(st.integers(1, 17), st.sampled_from(["shuffle", "fixed", "replacement"]))
def test_truncated_job_runs_the_same_first_steps(index, order):
    rng, task = np.random.default_rng(0), Task()
    recipe = Recipe(mlp([3]), batch_size=4, epochs=9, order=order, dtype="float64")
    X, y = rng.normal(size=(39, 2)), rng.normal(size=39)
    reference = Reference(task, recipe, X, y, recipe.draw_weights(2, task))
    job = reference.make_float64_training_job(
        steps := list_valid_prefix_step_counts(reference.schedule)[index]
    )
    model = NumpyNet(task, job.recipe)
    model.prepare(*job.X.shape, job.initial_weights)
    assert (
        reference.get_checkpoint_at_step(steps).compute_relative_error(
            model.fit(job.X, job.y).weights
        )
        < 1e-14
    )
    assert model.steps == steps


@pytest.mark.parametrize("backend", ["mistaken:TanhForward", "mistaken:StepLimit"])
def test_no_model_is_saved_from_a_backend_that_differs(work_directory, backend):
    with pytest.raises(bench.BackendError, match="differs"):
        bench.fit(data="boston", backend=backend, out="model")
    assert not list(work_directory.iterdir())
    X = np.random.default_rng(0).normal(size=(400, 3))
    with pytest.raises(bench.BackendError, match="differs"):
        bench.SameFitRegressor(backend).fit(X, X[:, 0])
