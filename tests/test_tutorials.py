"""The numbers that the tutorials quote, reproduced with `numpy` and scikit-learn."""

import numpy as np
import pytest
from pytest import approx


@pytest.fixture
def run_tutorial(run):
    """Return a function that runs one case and returns its record, coefficients and plot data."""

    def run_case(name, backend="numpy"):
        result = run("tutorials", only=name, backends=backend)
        [record] = result.records
        assert (record.status, record.verification.proven_steps) == ("ok", record.training.steps)
        assert record.parity == ("same" if backend == "numpy" else "own")
        plot_data = result.directory.read_plot_data(record.case)
        weights = plot_data.get(f"coefficients/{backend}")
        return record, None if weights is None else list(weights[:, 0]), plot_data

    return run_case


def test_1a_sgd_approaches_least_squares(run_tutorial):
    record, coefficients, _ = run_tutorial("1a")
    assert coefficients[:2] == approx([4.82, -0.66], abs=0.05)
    assert 30.512 < record.scores["train_rmse"] ** 2 <= 31.1


def test_1b_classifies_the_thresholded_price(run_tutorial):
    record, _, plot_data = run_tutorial("1b")
    assert plot_data["truth"].sum() == 172
    assert record.scores["train_accuracy"] == approx(0.87, abs=0.01)
    assert {"train_precision", "train_recall", "train_f2", "train_roc_auc"} < record.scores.keys()


def test_2_converges_to_the_standardised_slope(run_tutorial):
    _, coefficients, plot_data = run_tutorial("2")
    std_ratio = plot_data["points"].std() / plot_data["truth"].std()
    assert coefficients[0] * std_ratio == approx(-0.737662, abs=1e-6)
    assert plot_data["loss"][-1] * 506 / 2 == approx(115.33, abs=0.005)
    assert np.dot(coefficients, [2.5, 1]) == approx(32.1787, abs=1e-4)


def test_3_converges_to_the_expected_decision_boundary(run_tutorial):
    record, coefficients, plot_data = run_tutorial("3")
    assert coefficients == approx([0.71223, 0.69523, -5.60677], abs=2e-5)
    assert record.scores["train_accuracy"] == approx(0.9)
    assert len(plot_data["frames"]) > 20


@pytest.mark.parametrize(("name", "tolerance"), [("4a", 0.03), ("4b", 0.05)])
def test_4_life_expectancy_approaches_least_squares(run_tutorial, name, tolerance):
    least_squares = run_tutorial(name, "sklearn-linear")[1]
    assert least_squares == approx([-4.3898, 83.4628], abs=1e-4)
    assert run_tutorial(name)[1] == approx(least_squares, rel=tolerance)


def test_4c_reaches_the_expected_accuracy_and_loss(run_tutorial):
    scores = run_tutorial("4c")[0].scores
    assert scores["train_accuracy"] == approx(0.7708, abs=5e-5)
    assert scores["train_log_loss"] == approx(0.49544, abs=5e-6)


def test_5a_the_mlp_reaches_the_expected_r2(run_tutorial):
    record = run_tutorial("5a")[0]
    assert (record.shape.n_train, record.shape.n_test, record.shape.n_features) == (354, 152, 22)
    assert record.scores["r2"] >= 0.78


def test_5b_least_squares_has_the_expected_r2(run_tutorial):
    scores = run_tutorial("5b", "sklearn-linear")[0].scores
    assert [scores["train_r2"], scores["r2"]] == approx([0.773298, 0.678974], abs=1e-6)


def test_5c_boosted_trees_have_the_expected_r2(run_tutorial):
    scores = run_tutorial("5c", "sklearn-gbdt")[0].scores
    assert scores["train_r2"] == approx(0.984, abs=5e-4)
    assert scores["r2"] == approx(0.84, abs=0.01)
