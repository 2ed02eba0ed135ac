"""Bare programs for the `small` workload, which `benchmarks.adapters` compares with the backends.

Each `make_*_fit` takes the data and returns a function that runs one fit. The programs use each
framework's stock components, and take only the row order and initial weights from SameFit.
"""

import sys
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np

from backends import Array, Recipe, Task
from backends.architectures import mlp

Fit = Callable[[], object]
ROWS, FEATURES, UNITS, BATCH_SIZE, EPOCHS, LR = 354, 22, 100, 50, 100, 0.01
RECIPE = Recipe(mlp([UNITS]), lr=LR, batch_size=BATCH_SIZE, epochs=EPOCHS)
SCHEDULE, INITIAL_WEIGHTS = RECIPE.draw_schedule(ROWS), RECIPE.draw_weights(FEATURES, Task())
FULL_BATCH_ROWS = ROWS // BATCH_SIZE * BATCH_SIZE


def make_numpy_fit(X: Array, y: Array) -> Fit:
    def fit() -> None:
        W, b, V, c = parameters = [p.copy() for layer in INITIAL_WEIGHTS for p in layer]
        moments = [(np.zeros_like(p), np.zeros_like(p)) for p in parameters]
        for t, rows in enumerate(SCHEDULE, 1):
            x = X[rows]
            h = np.maximum(x @ W + b, 0)
            d = 2 * (h @ V + c - y[rows]) / len(rows)
            e = (d @ V.T) * (h > 0)
            gradients = (x.T @ e, e.sum(axis=0), h.T @ d, d.sum(axis=0))
            for p, g, (m, v) in zip(parameters, gradients, moments, strict=True):
                m += 0.1 * (g - m)
                v += 0.001 * (g * g - v)
                p -= LR * (m / (1 - 0.9**t)) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)

    return fit


def make_numba_fit(X: Array, y: Array) -> Fit:
    from backends.numba_net import NumbaNet

    model = NumbaNet(Task(), RECIPE).fit(X, y)
    return partial(model.train, X, y)


def make_torch_fit(X: Array, y: Array, tuned: bool = False) -> Fit:
    import torch
    from torch import nn
    from torch.utils.data import DataLoader, TensorDataset

    def fit() -> None:
        model = nn.Sequential(nn.Linear(FEATURES, UNITS), nn.ReLU(), nn.Linear(UNITS, 1))
        optimizer = torch.optim.Adam(model.parameters(), LR, fused=tuned or None)
        data = TensorDataset(torch.from_numpy(X), torch.from_numpy(y))
        if tuned:
            batches = (data[torch.from_numpy(rows)] for rows in SCHEDULE)
        else:
            batches = DataLoader(data, batch_sampler=(rows.tolist() for rows in SCHEDULE))
        for inputs, targets in batches:
            optimizer.zero_grad()
            nn.functional.mse_loss(model(inputs), targets).backward()
            optimizer.step()

    return fit


def make_tensorflow_fit(X: Array, y: Array, style: str) -> Fit:
    import keras
    import tensorflow as tf

    layers = [keras.Input((FEATURES,)), keras.layers.Dense(UNITS, "relu"), keras.layers.Dense(1)]
    model, optimizer = keras.Sequential(layers), keras.optimizers.Adam(LR)
    optimizer.build(model.trainable_variables)
    loss = keras.losses.MeanSquaredError()
    orders, inputs, targets = map(tf.constant, (SCHEDULE.orders, X, y))

    def get_batch(step: Any) -> Any:
        first = step % SCHEDULE.steps_per_epoch * BATCH_SIZE
        rows = orders[step // SCHEDULE.steps_per_epoch, first : first + BATCH_SIZE]
        return tf.gather(inputs, rows), tf.gather(targets, rows)

    def make_dataset() -> Any:
        return tf.data.Dataset.range(SCHEDULE.steps).map(get_batch)

    def step(x: Any, t: Any) -> None:
        with tf.GradientTape() as tape:
            value = loss(t, model(x, training=True))
        optimizer.apply(tape.gradient(value, model.trainable_variables), model.trainable_variables)

    @tf.function(jit_compile=True)
    def train_epochs(x: Any, t: Any, orders: Any) -> None:
        for order in orders:
            for rows in tf.reshape(order[:FULL_BATCH_ROWS], (-1, BATCH_SIZE)):
                step(tf.gather(x, rows), tf.gather(t, rows))
            step(tf.gather(x, order[FULL_BATCH_ROWS:]), tf.gather(t, order[FULL_BATCH_ROWS:]))

    def fit() -> object:
        model.set_weights([p for layer in INITIAL_WEIGHTS for p in layer])
        if style == "tf-xla":
            train_epochs(X, y, SCHEDULE.orders)
        elif style.startswith("keras"):
            model.fit(make_dataset(), shuffle=False, verbose=0)
        else:
            for x, t in make_dataset():
                step_fn(x, t)
        return model.get_weights()

    use_xla = style == "keras-xla"
    model.compile(optimizer, loss, jit_compile=use_xla, steps_per_execution=1024 if use_xla else 1)
    step_fn = tf.function(step) if style == "tf-function" else step
    return fit


def make_jax_fit(X: Array, y: Array) -> Fit:
    import jax
    import jax.numpy as jnp

    def compute_loss(p: Any, x: Any, t: Any) -> Any:
        return jnp.mean((jax.nn.relu(x @ p[0][0] + p[0][1]) @ p[1][0] + p[1][1] - t) ** 2)

    @jax.jit
    def fit(initial_weights: Any, x: Any, targets: Any, orders: Any) -> Any:
        def step(state: Any, rows: Any) -> Any:
            p, m, v, t = state
            g = jax.grad(compute_loss)(p, x[rows], targets[rows])
            m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, g)
            v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, g)
            rate, correction = LR / (1 - 0.9**t), 1 - 0.999**t
            p = jax.tree.map(
                lambda p, m, v: p - rate * m / (jnp.sqrt(v / correction) + 1e-8), p, m, v
            )
            return (p, m, v, t + 1), None

        def train_epoch(state: Any, order: Any) -> Any:
            return step(
                jax.lax.scan(step, state, order[:FULL_BATCH_ROWS].reshape(-1, BATCH_SIZE))[0],
                order[FULL_BATCH_ROWS:],
            )

        zeros = jax.tree.map(jnp.zeros_like, initial_weights)
        return jax.lax.scan(train_epoch, (initial_weights, zeros, zeros, 1.0), orders)[0][0]

    return lambda: jax.device_get(fit(INITIAL_WEIGHTS, X, y, SCHEDULE.orders))


def make_sklearn_fit(X: Array, y: Array, name: str) -> Fit:
    from sklearn import ensemble, linear_model, neural_network

    schedule = {"batch_size": BATCH_SIZE, "max_iter": EPOCHS, "n_iter_no_change": EPOCHS}
    make_estimator = {
        "linear": linear_model.LinearRegression,
        "gbdt": ensemble.GradientBoostingRegressor,
        "hist-gbdt": ensemble.HistGradientBoostingRegressor,
        "mlp": partial(neural_network.MLPRegressor, learning_rate_init=LR, alpha=0, **schedule),
    }[name]
    return lambda: make_estimator().fit(X.astype(float) if name == "linear" else X, y[:, 0])


PROGRAMS = {
    "numpy": make_numpy_fit,
    "numba": make_numba_fit,
    "jax": make_jax_fit,
    "torch": make_torch_fit,
}
PROGRAMS["torch-tuned"] = partial(make_torch_fit, tuned=True)
for _name in ("keras", "keras-xla", "tf-eager", "tf-function", "tf-xla"):
    PROGRAMS[_name] = partial(make_tensorflow_fit, style=_name)
for _name in ("linear", "gbdt", "hist-gbdt", "mlp"):
    PROGRAMS[f"sklearn-{_name}"] = partial(make_sklearn_fit, name=_name)

if __name__ == "__main__":
    run_fit = PROGRAMS[sys.argv[1]](*np.load(sys.argv[2]).values())
    for _ in sys.stdin:  # each line requests at least 20 ms of fits, as in a worker's round
        start_time, fit_count = perf_counter(), 0
        while perf_counter() - start_time < 0.02:
            run_fit()
            fit_count += 1
        print((perf_counter() - start_time) / fit_count, flush=True)
