"""Verify every recipe backend on a seeded set of recipes that covers every pair of options.

python -m benchmarks.pairs options|values [BACKEND ...]
"""

import random
import sys
from collections import Counter
from collections.abc import Callable
from functools import cache
from itertools import combinations
from typing import Any

from backends.activations import ACTIVATIONS
from backends.catalog import BUILTIN
from bench.workers.pool import WorkerPool
from benchmarks.verification import check_backend_parity

TASKS: dict[str, dict[str, Any]] = {
    "regression": {"categorical": "CHAS,RAD"},
    "binary": {"categorical": "CHAS,RAD", "above": 22},
    "multiclass": {"categorical": "CHAS,ZN", "target": "RAD", "task": "classification"},
}
CLASS_WEIGHTS_BY_TASK = {"binary": "above 22=2.5", "multiclass": "1=3,24=0.5"}
CUSTOM_LAYERS = "layer-norm dense:9 residual(batch-norm gelu dense:9 dropout:0.1) relu dense:5 tanh"
PLAIN_MLP_VALUES = {
    *(0, "regression", "mlp:17,6", "sgd", "constant", "glorot", "standard", "shuffle", "float32"),
    *("whole", "relu", "none", "0.9,0.999", 1e-8, "squared"),
}


def sample_options(rng: random.Random) -> dict[str, Any]:
    """Return a random set of mutually compatible options."""
    options: dict[str, Any] = {}

    def choose_values(**choices: Any) -> None:
        options.update({name: rng.choice(list(values)) for name, values in choices.items()})

    choose_values(
        task=TASKS, model=["linear", "mlp:17,6", "resnet:10x2", CUSTOM_LAYERS], embed=[0, 3]
    )
    choose_values(
        optimizer=["sgd", "adam", "adamw", "rmsprop"], weight_decay=[0, 0.05], clip=[0, 0.3]
    )
    choose_values(lr_schedule=["constant", "cosine", "step", "one-cycle"], patience=[0, 1])
    choose_values(init=["glorot", "he", "torch"], scale=["standard", "quantile"])
    choose_values(order=["shuffle", "fixed", "replacement"], dtype=["float32", "float64"])
    choose_values(last_batch=["whole", "short", "one row"])
    if options["model"].startswith(("mlp", "resnet")):
        choose_values(activation=ACTIVATIONS, norm=["none", "batch", "layer"], dropout=[0, 0.2])
    if options["optimizer"] in ("sgd", "rmsprop"):
        choose_values(momentum=[0, 0.8])
    if options["optimizer"] == "sgd" and options["momentum"]:
        choose_values(nesterov=[False, True])
    if options["optimizer"] in ("adam", "adamw"):
        choose_values(betas=["0.9,0.999", "0.8,0.95"])
    if options["optimizer"] != "sgd":
        choose_values(eps=[1e-8, 1e-5])
    if options["task"] == "regression":
        choose_values(loss=["squared", "absolute", "huber"])
    else:
        choose_values(class_weight=["none", "balanced", "by label"])
    return options


def list_option_pairs(options: dict[str, Any]) -> set[Any]:
    """Return each (name, value), and each pair of names whose values differ from a plain MLP's."""
    changed = sorted(name for name, value in options.items() if value not in PLAIN_MLP_VALUES)
    return {*options.items(), *combinations(changed, 2)}


def list_value_pairs(options: dict[str, Any]) -> set[Any]:
    return set(combinations(sorted(options.items()), 2))


@cache
def build_covering_set(list_pairs: Callable[[dict[str, Any]], set[Any]]) -> list[dict[str, Any]]:
    """Greedily choose random recipes until they cover every pair that `list_pairs` returns."""
    rng = random.Random(0)
    candidates = [sample_options(rng) for _ in range(3000)]
    uncovered, chosen = [list_pairs(each) for each in candidates], []
    while covered := max(uncovered, key=len):
        chosen.append(candidates[uncovered.index(covered)])
        uncovered = [pairs - covered for pairs in uncovered]
    return chosen


def to_case_options(options: dict[str, Any]) -> dict[str, Any]:
    case: dict[str, Any] = dict(options, data="boston", epochs=3, lr=0.003)
    task, patience, last_batch = (case.pop(name) for name in ("task", "patience", "last_batch"))
    if case.get("class_weight") == "by label":
        case["class_weight"] = CLASS_WEIGHTS_BY_TASK[task]
    # There are 354 training rows, or 177 with early stopping.
    batch_sizes = {"whole": 59, "short": 64, "one row": 88 if patience else 353}
    stopping = {"validation": 0.5, "patience": patience} if patience else {}
    return case | TASKS[task] | stopping | {"batch_size": batch_sizes[last_batch]}


if __name__ == "__main__":
    list_pairs = {"options": list_option_pairs, "values": list_value_pairs}[sys.argv[1]]
    recipe_backends = [
        name for name, entry in BUILTIN.items() if entry.maths == "recipe" and entry.trains
    ]
    for backend in sys.argv[2:] or recipe_backends:
        verdicts = Counter[str]()
        with WorkerPool() as pool:
            # Sort by dtype, because changing it restarts the worker.
            for options in sorted(
                build_covering_set(list_pairs), key=lambda options: options["dtype"]
            ):
                verdict, reason = check_backend_parity(
                    pool, backend, to_case_options(options) | {"threads": 1}
                )
                verdicts[verdict] += 1
                if verdict != "same":
                    print(f"{backend}: {verdict}: {reason} {options}", flush=True)
        print(backend, dict(verdicts), flush=True)
