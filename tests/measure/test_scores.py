import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from backends import Task
from backends.losses import softmax
from bench.measure.scores import compute_scores, compute_scores_with_influence


def test_regression_scores_match_hand_computed_values():
    scores = compute_scores(np.array([0.0, 2, 4]), np.array([1.0, 2, 3]), Task())
    assert scores == pytest.approx({"r2": 0.75, "rmse": (2 / 3) ** 0.5, "mae": 2 / 3})


def test_binary_scores_compare_labels_and_refer_to_class_one():
    probability = np.array([0.9, 0.4, 0.2, 0.1])
    scores = compute_scores(np.array([1, 1, 0, 0]), np.c_[1 - probability, probability], Task(2))
    expected = {"accuracy": 0.75, "precision": 1, "recall": 0.5, "f2": 5 / 9, "roc_auc": 1}
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_scores_are_defined_when_a_class_is_missing_from_the_test_rows():
    scores = compute_scores(np.array([0, 2]), np.array([[0.8, 0.1, 0.1], [0.1, 0.1, 0.8]]), Task(3))
    assert scores["roc_auc"] == scores["accuracy"] == 1


def test_an_undefined_score_is_absent():
    assert "roc_auc" not in compute_scores(np.array([1, 1]), np.full((2, 2), 0.5), Task(2))


@given(st.integers(0, 999), st.integers(2, 6))
def test_probability_scores_match_scikit_learn_with_ties(seed, classes):
    rng = np.random.default_rng(seed)
    truth = rng.permutation(np.arange(40) % classes)
    probabilities = rng.multinomial(8, np.ones(classes) / classes, size=40) / 8
    one_hot = np.eye(classes)[truth]
    pair = (truth, probabilities[:, 1]) if classes == 2 else (one_hot, probabilities)
    expected = {
        "roc_auc": metrics.roc_auc_score(*pair),
        "average_precision": metrics.average_precision_score(*pair),
        "log_loss": metrics.log_loss(truth, probabilities),
    }
    assert compute_scores(truth, probabilities, Task(classes), expected) == pytest.approx(expected)


@pytest.mark.parametrize("classes", [0, 2, 4])
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_influence_equals_the_effect_of_duplicating_the_row(classes, seed):
    rng, task, copies = np.random.default_rng(seed), Task(classes), 200
    truth, predicted = rng.normal(size=(2, 30))
    if classes:
        truth, predicted = (
            np.arange(30) % classes,
            softmax(rng.integers(3, size=(30, classes)) * 1.0),
        )
    for name, (value, influence) in compute_scores_with_influence(truth, predicted, task).items():
        for row in range(0, 30, 7):
            rows = np.append(np.arange(30).repeat(copies), row)
            change = compute_scores(truth[rows], predicted[rows], task, [name])[name] - value
            assert change * copies == pytest.approx(influence[row], rel=0.02, abs=1e-4), name
