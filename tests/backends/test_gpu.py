"""The contract on CUDA. `make test-gpu` runs these, and each skips a framework that is absent."""

import subprocess
import sys

import pytest

import bench
from backends.catalog import BUILTIN
from bench.machine import detect_gpu_name
from bench.workers.pool import WorkerPool
from benchmarks.pairs import build_covering_set, list_option_pairs, to_case_options
from benchmarks.verification import check_backend_parity

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not detect_gpu_name(), reason="there is no CUDA device"),
]

CUDA_BACKENDS = [name for name, entry in BUILTIN.items() if entry.cuda and entry.maths == "recipe"]
EVERY_LAYER = {
    "data": "boston",
    "categorical": "CHAS,RAD",
    "model": "mlp:48,16",
    "embed": 3,
    "norm": "batch",
    "activation": "gelu",
    "dropout": 0.1,
    "device": "cuda",
}


def skip_unless_installed(backend):
    for framework in BUILTIN[backend].frameworks:
        if not framework.installed_version:
            pytest.skip(framework.install_advice)


@pytest.fixture(params=CUDA_BACKENDS)
def backend(request):
    skip_unless_installed(request.param)
    if "tensorflow" in (each.module for each in BUILTIN[request.param].frameworks):
        probe = "import sys, tensorflow as tf; sys.exit(not tf.config.list_physical_devices('GPU'))"
        if subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode:
            pytest.skip("`make` installs no CUDA libraries for TensorFlow")
    return request.param


def test_a_backend_keeps_the_contract(backend):
    checked = bench.check(backend, device="cuda")
    assert [check for check in checked.checks if check.outcome != "passed"] == []


def test_a_backend_is_the_same_on_recipes_that_mix_the_options(backend):
    recipes = build_covering_set(list_option_pairs)[: 1 if backend == "torch-compile" else 3]
    with WorkerPool() as pool:
        for options in sorted(recipes, key=lambda options: options["dtype"]):
            assert check_backend_parity(
                pool, backend, to_case_options(options) | {"device": "cuda"}
            ) == ("same", "")


@pytest.mark.parametrize("measure", ["fit", "predict"])
def test_a_run_is_on_the_device_and_proven(run, backend, measure):
    [record] = run(backends=backend, measure=measure, budget=0.1, **EVERY_LAYER).records
    assert (record.status, record.parity, record.reason) == ("ok", "same", "")
    assert (record.environment.device, record.environment.gpu) == ("cuda", detect_gpu_name())


def test_torch_turns_off_tf32_even_where_the_environment_turns_it_on(monkeypatch):
    skip_unless_installed("torch")
    monkeypatch.setenv("TORCH_ALLOW_TF32_CUBLAS_OVERRIDE", "1")
    code = """
import torch
from backends.torch_net import TorchNet
TorchNet.configure(1)
torch.manual_seed(0)
x, w = torch.randn(64, 128, 32, 32, device="cuda"), torch.randn(128, 128, 3, 3, device="cuda")
for f in (lambda x, w: x.reshape(-1, 128) @ w.reshape(128, -1), torch.nn.functional.conv2d):
    exact = f(x.double(), w.double())
    print(float((f(x, w) - exact).norm() / exact.norm()))
"""
    errors = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert len(errors) == 2 and max(map(float, errors)) < 1e-5


def test_list_shows_the_device(cli):
    rows = [line.split() for line in cli("list").stdout.splitlines() if line.strip()]
    devices = {row[0]: row[3] for row in rows if row[0] in ("numpy", "torch", "jax")}
    installed = [name for name in ("torch", "jax") if BUILTIN[name].framework.installed_version]
    assert devices["numpy"] == "cpu" and all(devices[name] == "cuda" for name in installed)
