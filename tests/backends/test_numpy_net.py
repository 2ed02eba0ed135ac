"""The reference is checked against things that share none of its code."""

import numpy as np
import pytest
from scipy.special import log_softmax, ndtr

from backends import Recipe, Task
from backends.activations import ACTIVATIONS
from backends.gaussian import cdf
from backends.layers import Batch, Dense, Embedding, forward, trainable
from backends.losses import Loss
from backends.notation import read_line
from backends.numpy_net import Adam, NumpyNet, backpropagate, gradients

LINES = [
    *(f"dense:4 {name}" for name in ACTIVATIONS),
    "dense:4 batch-norm tanh",
    "dense:4 layer-norm tanh",
    "dense:4 tanh dropout:0.4",
    "residual(dense:2 tanh dense:3) dense:4 residual(layer-norm residual(silu)) tanh",
]


def assert_matches_finite_differences(loss, parameters, found):
    for parameter, gradient in zip(parameters, found, strict=True):
        for at in np.ndindex(parameter.shape):
            parameter[at] += 1e-6
            above = loss()
            parameter[at] -= 2e-6
            below = loss()
            parameter[at] += 1e-6
            assert gradient[at] == pytest.approx((above - below) / 2e-6, abs=1e-7)


@pytest.mark.parametrize("layers", [*map(read_line, LINES), (Embedding(2, (2, 3)), Dense(3))])
def test_each_layer_matches_finite_differences(layers):
    random, task, recipe = np.random.default_rng(0), Task(), Recipe(layers, dtype="float64")
    X, y = random.normal(size=(9, 3)), random.normal(size=(9, 1))
    if recipe.code_columns:
        X[:, 1:] = random.integers([0, 2], [2, 5], size=(9, 2))
    weights = [tuple(random.normal(size=a.shape) for a in w) for w in recipe.draw_weights(3, task)]
    network, masks = recipe.network(task), next(recipe.draw_masks(3, recipe.draw_schedule(9)))

    def loss():
        output, _ = forward(network, X, Batch(X, iter(weights), iter(masks)))
        return np.mean((output - y) ** 2)

    found = backpropagate(network, Loss("squared"), weights, X, y, masks)
    assert_matches_finite_differences(loss, trainable(weights), found)


@pytest.mark.parametrize(
    ("loss", "outputs"),
    [
        *((Loss(kind), 1) for kind in ("squared", "absolute", "huber", "binary")),
        (Loss("binary", (1, 3)), 1),
        (Loss("multiclass"), 3),
        (Loss("multiclass", (1, 3, 0.5)), 3),
    ],
)
def test_each_loss_matches_finite_differences(loss, outputs):
    random = np.random.default_rng(0)
    output = 2 * random.normal(size=(9, outputs))
    y = random.integers(3, size=9) if outputs > 1 else random.integers(2, size=(9, 1)) * 1.0
    found = loss.gradient(output, y)
    assert_matches_finite_differences(lambda: loss.value(output, y), [output], [found])


def test_a_plain_mlp_needs_only_its_weights_for_its_gradients():
    random, task = np.random.default_rng(0), Task(4)
    X, y = random.normal(size=(9, 3)), random.integers(4, size=9)
    [(W, b), (V, c)] = weights = Recipe(dtype="float64").draw_weights(3, task)

    def loss():
        return -np.mean(log_softmax(np.maximum(X @ W + b, 0) @ V + c, axis=1)[np.arange(9), y])

    assert_matches_finite_differences(loss, [W, b, V, c], gradients(weights, X, y, task))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_normal_distribution_is_right_to_rounding(dtype):
    x = np.r_[np.linspace(-40, 40, 80_001), -1e9, 1e9].astype(dtype)
    assert cdf(x).dtype == dtype
    assert np.abs(cdf(x) - ndtr(x.astype("float64"))).max() < 3 * np.finfo(dtype).eps


@pytest.mark.parametrize("line", LINES)
def test_float32_stays_float32(line):
    recipe, X = Recipe(read_line(line), loss="huber"), np.ones((4, 3), "float32")
    masks = next(recipe.draw_masks(3, recipe.draw_schedule(4)))
    network, weights = recipe.network(Task()), recipe.draw_weights(3, Task())
    found = backpropagate(network, Loss("huber"), weights, X, X[:, :1], masks)
    assert {gradient.dtype.name for gradient in found} == {"float32"}


def test_a_new_category_gets_the_mean_of_its_columns_vectors():
    table = np.arange(10.0).reshape(5, 2)
    X = np.array([[7.0, 1, -1], [8, -1, 4]])
    output, _ = Embedding(2, (2, 3)).forward(X, Batch(X, iter([(table,)])))
    assert output.tolist() == [[2, 3, 6, 7, 7], [1, 2, 8, 9, 8]]


def test_gradient_descent_ends_at_least_squares():
    random = np.random.default_rng(1)
    X, y = random.normal(size=(60, 3)), random.normal(size=60)
    recipe = Recipe((), optimizer="sgd", lr=0.2, batch_size=60, epochs=300, dtype="float64")
    [(W, b)] = NumpyNet(Task(), recipe).fit(X, y).weights
    exact = np.linalg.lstsq(np.c_[X, np.ones(60)], y)[0]
    np.testing.assert_allclose([*W[:, 0], *b], exact, atol=1e-10)


def test_adams_epsilon_comes_after_the_bias_correction():
    parameter = np.zeros(1)
    Adam([parameter], lr=1.0).step([np.array([1e-8])])
    assert parameter[0] == pytest.approx(-0.5)
