"""The kernel has its own edges: vectors, tiles, blocks of rows and shares of threads."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import backends
import bench
from backends import Recipe, Task
from backends.activations import ACTIVATIONS
from backends.architectures import mlp, resnet
from backends.layers import Embedding
from backends.numpy_net import NumpyNet
from bench.measure.verification.masks import FixedMaskNet, RecordedMasks
from bench.options.groups import Options
from bench.workers.messages import Job
from bench.workers.remote import RemoteModel


@settings(max_examples=120)
@given(
    rows=st.integers(1, 900),
    features=st.integers(1, 70),
    hidden=st.lists(st.integers(1, 80) | st.sampled_from([128, 256, 300]), max_size=3),
    classes=st.sampled_from([0, 2, 3, 17]),
    batch_size=st.integers(20, 900),
    optimizer=st.sampled_from(["sgd", "adam"]),
)
def test_any_shape_trains_as_numpy_does(
    pool, rows, features, hidden, classes, batch_size, optimizer
):
    random, task = np.random.default_rng(rows), Task(classes)
    X = random.normal(size=(rows, features))
    y = random.integers(classes, size=rows) if classes else random.normal(size=rows)
    recipe = Recipe(mlp(hidden), "glorot", optimizer, 0.001, batch_size, 2, dtype="float64")
    options = Options(threads=3, dtype="float64")
    model = RemoteModel(pool.get_worker("numba", options), options)
    model.load(Job(task, recipe, X, y))
    model.fit()
    expected = NumpyNet(task, recipe).fit(X, y).predict(X)
    np.testing.assert_allclose(model.collect_fit_result().train_predictions, expected, atol=1e-8)


@settings(max_examples=100)
@given(
    rows=st.integers(2, 700),
    batch_size=st.sampled_from([24, 150, 450]),
    width=st.integers(2, 70),
    is_residual=st.booleans(),
    hidden=st.tuples(
        st.sampled_from(list(ACTIVATIONS.values())),
        st.sampled_from(["none", "batch", "layer"]),
        st.sampled_from([0, 0.3]),
    ),
    embed=st.integers(0, 11),
    numbers=st.integers(0, 9),
)
def test_any_layers_train_as_numpy_does(
    pool, rows, batch_size, width, is_residual, hidden, embed, numbers
):
    """Some last batches have fewer rows than there are threads."""
    random, task = np.random.default_rng(rows), Task()
    X = np.c_[random.normal(size=(rows, numbers)), random.integers([0, 3], [3, 8], (rows, 2))]
    layers = resnet(width, 2, *hidden) if is_residual else mlp([width, 45], *hidden)
    layers = (Embedding(embed, (3, 5)), *layers) if embed else layers
    recipe = Recipe(layers, "torch", "sgd", 0.001, batch_size, 2, dtype="float64", clip=1.0)
    job, options = (
        Job(task, recipe, X, random.normal(size=rows)),
        Options(threads=3, dtype="float64"),
    )
    model = RemoteModel(pool.get_worker("numba", options), options)
    masks = RecordedMasks(model, job, X.shape, pool.make_scratch_path())
    model.fit()
    expected = FixedMaskNet(task, recipe, masks).fit(X, job.y).predict(X)
    np.testing.assert_allclose(model.collect_fit_result().train_predictions, expected, atol=1e-8)


@pytest.mark.parametrize(("classes", "activation"), [(0, "relu"), (3, "tanh"), (9, "relu")])
def test_one_hidden_layer_is_divided_by_its_units(pool, classes, activation):
    random, task = np.random.default_rng(0), Task(classes)
    X = random.normal(size=(450, 70))
    y = random.integers(classes, size=450) if classes else X[:, 0]
    recipe = Recipe(
        mlp([300], ACTIVATIONS[activation]), "torch", batch_size=20, epochs=2, dtype="float64"
    )
    options = Options(threads=3, dtype="float64")  # too few rows in a batch to divide those
    model = RemoteModel(pool.get_worker("numba", options), options)
    model.load(Job(task, recipe, X, y))
    model.fit()
    expected = NumpyNet(task, recipe).fit(X, y).predict(X)
    np.testing.assert_allclose(model.collect_fit_result().train_predictions, expected, atol=1e-8)


@pytest.mark.slow
def test_it_is_right_with_the_narrowest_vectors_too(monkeypatch, tmp_path):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert bench.check("numba").ok


@pytest.mark.slow
@pytest.mark.parametrize("home_is_writable", [True, False])
def test_it_trains_from_a_read_only_install(tmp_path, home_is_writable):
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(backends.__file__).parent, tmp_path / "backends", ignore=ignored)
    # A file where a directory should be blocks root too, which permissions would not.
    (tmp_path / "backends/numba_net/__pycache__").touch()
    (tmp_path / "cache").mkdir() if home_is_writable else (tmp_path / "cache").touch()
    program = (
        "import numpy as np, backends as b; from backends.numba_net import NumbaNet;"
        "print(NumbaNet(b.Task(), b.Recipe(epochs=3)).fit(np.eye(4), np.ones(4)).steps)"
    )
    cache_variables = dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(tmp_path / "cache"))
    printed = subprocess.check_output(
        [sys.executable, "-c", program], cwd=tmp_path, env=os.environ | cache_variables, text=True
    )
    assert printed == "3\n"
    assert bool(list(tmp_path.rglob("*.nbc"))) == home_is_writable


def test_a_mac_gets_arms_registers_although_llvm_names_no_features():
    code = "import platform; platform.machine = lambda: 'arm64'\n"
    code += "from backends.numba_net.matrices import TILE_VECTORS; print(TILE_VECTORS)"
    environment = os.environ | {"NUMBA_CPU_FEATURES": ""}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment) == b"4\n"
