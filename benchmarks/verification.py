"""Count the parity check's false positives and false negatives on random recipes."""

import random
import sys
from collections import Counter
from dataclasses import replace
from typing import Any

from backends.activations import ACTIVATIONS
from backends.numpy_net import NumpyNet
from bench.errors import BackendError, InputError
from bench.measure.single import open_single_backend_trial, plan_single_case, score_and_verify_trial
from bench.results.stage_results import ParityVerdict
from bench.workers.pool import WorkerPool

TABLES = ("boston", "pima", "birth-life", "breast-cancer", "digits", "ten-points")
INCORRECT_BACKEND = "benchmarks.verification:WrongLearningRate"


class WrongLearningRate(NumpyNet):
    def __init__(self, task: Any, recipe: Any, device: str) -> None:
        super().__init__(task, replace(recipe, lr=recipe.lr * 1.01), device)


def sample_basic_case(seed: int) -> dict[str, Any]:
    """Return random MLP options: `lr` spans 1e-6 to 3, and a third of the tables are unscaled."""
    rng = random.Random(seed)
    classes = rng.choice(["", "", ":2", ":3", ":10"])
    synthetic = f"synthetic:{rng.randint(40, 400)}x{rng.randint(1, 30)}{classes}"
    hidden = [str(round(2 ** rng.uniform(0, 7))) for _ in range(rng.randint(0, 3))]
    return {
        "data": rng.choice([synthetic, rng.choice(TABLES)]),
        "model": f"mlp:{','.join(hidden)}" if hidden else "linear",
        "init": "glorot" if hidden else rng.choice(["glorot", "zeros"]),
        "optimizer": rng.choice(["sgd", "adam"]),
        "lr": rng.choice([10 ** rng.uniform(-6, 0.5), 10 ** rng.uniform(-2, 0.5), 1.0]),
        "batch_size": rng.choice([rng.randint(1, 8), rng.randint(8, 128), 32, "full"]),
        "epochs": rng.choice([1, 2, rng.randint(1, 12)]),
        "order": rng.choice(["shuffle", "fixed", "replacement"]),
        "scale": rng.choice(["standard", "minmax", "none"]),
        "dtype": "float64" if seed % 5 == 0 else "float32",
        "test_size": 0,
        "seed": seed,
    }


def sample_extended_case(seed: int) -> dict[str, Any]:
    """Return `sample_basic_case(seed)`, extended with any layers, optimizer and schedule."""
    case, rng = sample_basic_case(seed), random.Random(-seed)
    if case["model"] != "linear":
        case["model"] = rng.choice([case["model"], f"resnet:{rng.randint(1, 40)}x2"])
        case["init"] = rng.choice(["glorot", "he", "torch"])
        case["activation"] = rng.choice(list(ACTIVATIONS))
        case["norm"] = rng.choice(["none", "layer", "batch" if case["batch_size"] != 1 else "none"])
        case["dropout"] = rng.choice([0, rng.uniform(0, 0.6)])
    case["optimizer"] = rng.choice(["sgd", "adam", "adamw", "rmsprop"])
    case["momentum"] = rng.choice([0, 0.9]) if case["optimizer"] in ("sgd", "rmsprop") else 0
    case["weight_decay"], case["clip"] = rng.choice([0, 0.01]), rng.choice([0, 1])
    return case | {"lr_schedule": rng.choice(["constant", "cosine", "step", "one-cycle"])}


def check_backend_parity(pool: WorkerPool, backend: str, case: dict[str, Any]) -> tuple[str, str]:
    """Fit and verify `backend` on `case`. Return its parity or error status, and the reason."""
    try:
        with open_single_backend_trial(pool, plan_single_case(backend, case)) as trial:
            trial.model.fit()
            record = score_and_verify_trial(trial)
    except (BackendError, InputError) as error:
        return getattr(error, "status", "refused"), str(error)
    is_partial = (
        record.parity is ParityVerdict.SAME
        and record.verification.proven_steps != record.training.steps
    )
    return "same, in part" if is_partial else record.parity.value, record.reason


if __name__ == "__main__":
    first_seed, count = map(int, sys.argv[1:3] or (0, 1000))
    seeds = range(first_seed, first_seed + count)
    cases = [(sample_extended_case if seed % 2 else sample_basic_case)(seed) for seed in seeds]
    cases.sort(key=lambda case: case["dtype"])
    with WorkerPool() as pool:
        for backend in sys.argv[3:] or ("numpy", "numba", INCORRECT_BACKEND):
            verdicts = Counter[str]()
            for options in cases:
                verdict, reason = check_backend_parity(pool, backend, options)
                verdicts[verdict] += 1
                if verdict == "failed" or (verdict == "differs" and backend != INCORRECT_BACKEND):
                    print(backend, options, reason, flush=True)
            print(f"{backend}: {dict(verdicts)}", flush=True)
