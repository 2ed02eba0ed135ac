"""Compare `numba` with the other backends: random shapes, FLOP/s, AVX2, cold start and memory.

    python -m benchmarks.kernel [EXPERIMENT ...]

The keys of `EXPERIMENTS` are the valid arguments.
"""

import json
import os
import random
import sys
from itertools import chain, pairwise
from statistics import median
from timeit import repeat
from typing import Any
from unittest.mock import patch

import numpy as np
from threadpoolctl import threadpool_limits

from backends import Recipe
from backends.activations import ACTIVATIONS
from bench.cases.network import build_layers
from bench.machine import get_default_thread_count
from bench.results.case_result import CaseResult
from benchmarks.harness import make_temp_directory, run_samefit_quietly

FAST_BACKENDS = ["numpy", "numba", "jax", "tf-xla", "torch-tuned"]


def measure_speedup_on_random_shapes(seed: int = 2027, count: int = 24) -> None:
    rng, speedups, suite = random.Random(seed), [], make_temp_directory() / "shapes.toml"
    cases = [_sample_case_options(rng) for _ in range(count)]
    lines = (["[[case]]", *(f"{k} = {json.dumps(v)}" for k, v in case.items())] for case in cases)
    suite.write_text("\n".join(chain(*lines)))
    results = run_samefit_quietly(
        str(suite), backends=FAST_BACKENDS, test_size=0, lr=0.001, budget=0.3
    ).results
    for options, result in zip(cases, results, strict=True):
        speedup, competitor = _compute_numba_speedup(result)
        speedups.append(speedup)
        print(*options.values(), f"-> {speedup:.2f}x {competitor}", flush=True)
    print(f"numba's speed-up: at least {min(speedups):.2f}x, median {median(speedups):.2f}x")


def _compute_numba_speedup(result: CaseResult) -> tuple[float, str]:
    """Return `numba`'s speed-up over the fastest other backend, and that backend's name."""
    numba = next(each for each in result.ranked if each.backend == "numba")
    competitor = next(each for each in result.ranked if each is not numba)
    assert competitor.warm_s and numba.warm_s
    return competitor.warm_s / numba.warm_s, competitor.backend


def _sample_case_options(rng: random.Random) -> dict[str, Any]:
    batch = rng.choice([1, round(2 ** rng.uniform(2, 10)), round(2 ** rng.uniform(4, 10))])
    rows, features = max(300, batch * rng.randint(4, 40)), round(2 ** rng.uniform(0, 8))
    widths = [str(round(2 ** rng.uniform(3, 9))) for _ in range(rng.randint(1, 3))]
    model = rng.choice(["linear", *[f"mlp:{','.join(widths)}"] * 2, f"resnet:{widths[0]}x2"])
    options = {
        "data": f"synthetic:{rows}x{features}{rng.choice(['', '', ':2', ':5', ':20', ':100'])}",
        "model": model,
        "optimizer": rng.choice(["adam", "sgd", "adamw", "rmsprop"]),
        "batch_size": batch,
        "epochs": max(1, 100 * batch // rows),
    }
    if model == "linear" or rng.random() < 0.4:
        return options
    norm = rng.choice(["none", "layer", "batch" if batch > 1 else "none"])
    layers = {"activation": rng.choice(list(ACTIVATIONS)), "dropout": rng.choice([0, 0.2])}
    return options | layers | {"norm": norm}


def compute_matmul_gflops(result: CaseResult) -> float:
    """Return the fastest backend's GFLOP/s in matmuls. The inputs' gradient is not counted."""
    record, case = result.ranked[0].record, result.case
    widths = record.shape.n_features, *Recipe(build_layers(case.options)).hidden, case.task.outputs
    sizes = [a * b for a, b in pairwise(widths)]
    flops_per_row = 2 * (3 * sum(sizes) - sizes[0])
    seconds = result.ranked[0].warm_s
    assert case.options.epochs and seconds
    return flops_per_row * record.shape.n_train * case.options.epochs / seconds / 1e9


def measure_fraction_of_peak_flops() -> None:
    square = np.ones((1536, 1536), np.float32)
    with threadpool_limits(1):
        core_gflops = 2 * 1536**3 / min(repeat(lambda: square @ square, number=1, repeat=30)) / 1e9
    peak = core_gflops * get_default_thread_count()
    print(f"peak: {core_gflops:.0f} GFLOP/s per core, from a large square BLAS matmul")
    options: dict[str, Any] = {
        "data": "synthetic:20000x64",
        "batch_size": 512,
        "epochs": 1,
        "lr": 0.001,
    }
    for result in run_samefit_quietly("speed", backends="numba", only="small,medium,large").results:
        gflops = compute_matmul_gflops(result)
        print(f"{result.case.name}: {gflops:.0f} GFLOP/s, {gflops / peak:.0%} of all cores' peak")
    for model in ("mlp:1024,1024", "mlp:2048,2048"):
        [result] = run_samefit_quietly(backends=FAST_BACKENDS, model=model, **options).results
        print(
            model,
            *(f"{each.backend} {each.ratio.value:.2f}x" for each in result.ranked if each.ratio),
        )


def measure_speedup_with_avx2_only() -> None:
    """Limit the code that Numba and XLA generate to AVX2. Libraries that XLA calls may use more."""
    limits = {
        "NUMBA_CPU_NAME": "haswell",
        "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma",
        "XLA_FLAGS": "--xla_cpu_max_isa=AVX2",
        "ONEDNN_MAX_CPU_ISA": "AVX2",
    }
    with patch.dict(os.environ, limits):
        results = run_samefit_quietly("speed", backends="numba,jax,tf-xla").results
    for result in results:
        speedup, competitor = _compute_numba_speedup(result)
        print(f"{result.case.name}, with AVX2 only: {speedup:.2f}x {competitor}")


def measure_cold_start() -> None:
    backends = [*FAST_BACKENDS, "torch", "keras-xla"]
    [result] = run_samefit_quietly(
        data="boston", epochs=500, batch_size=50, backends=backends, repeats=1
    ).results
    by_cold_start = sorted(result.ranked, key=lambda summary: summary.cold_s or 0)
    print("cold start:", *(f"{each.backend} {each.cold_s:.2f} s" for each in by_cold_start))


def measure_peak_memory() -> None:
    options: dict[str, Any] = {
        "data": "synthetic:1000000x64",
        "test_size": 0,
        "batch_size": 4096,
        "repeats": 1,
    }
    backends = [*FAST_BACKENDS, "torch", "keras", "keras-xla", "tf-eager", "tf-function"]
    print("peak MB on arrays of 260 MB, after 2 and after 4 epochs:")
    peaks = run_samefit_quietly(backends=backends, grid={"epochs": [2, 4]}, **options).frame()
    print(peaks.pivot(index="backend", columns="epochs", values="peak_mb").round())


EXPERIMENTS = {
    "random_shapes": measure_speedup_on_random_shapes,
    "share_of_peak": measure_fraction_of_peak_flops,
    "avx2_alone": measure_speedup_with_avx2_only,
    "cold_start": measure_cold_start,
    "memory": measure_peak_memory,
}

if __name__ == "__main__":
    for name, experiment in EXPERIMENTS.items():
        if name in sys.argv or len(sys.argv) == 1:
            experiment()
