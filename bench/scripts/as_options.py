"""A script's recipe and training rows, as the options of a run."""

from typing import Any

import pyarrow as pa

from backends import Recipe, Task
from backends.notation import write_line
from bench.scripts.objective import labels_of
from bench.scripts.training import Training

COPIED = ("init", "optimizer", "lr", "lr_schedule", "batch_size", "epochs", "order", "weight_decay")
IF_CHANGED = ("momentum", "nesterov", "betas", "eps", "clip", "loss")


def recipe_options(recipe: Recipe) -> dict[str, Any]:
    options = {"model": write_line(recipe.layers) or "linear"}
    options |= {name: getattr(recipe, name) for name in COPIED}
    options |= {
        n: getattr(recipe, n) for n in IF_CHANGED if getattr(recipe, n) != getattr(Recipe, n)
    }
    weights = tuple(f"{label}={weight:g}" for label, weight in enumerate(recipe.class_weights))
    return options | ({"class_weight": weights} if weights else {})


def data_options(training: Training, recipe: Recipe, task: Task) -> dict[str, Any]:
    """The rows as the network saw them, so that nothing is scaled or left out."""
    assert training.y is not None
    names = [f"x{number}" for number in range(training.X.shape[1])]
    columns = dict(zip(names, training.X.T, strict=True))
    columns["y"] = labels_of(training.y) if task.classes else training.y[:, 0]
    return {
        "data": pa.table(columns),
        "target": "y",
        "task": "classification" if task.classes else "regression",
        "positive": "1" if task.kind == "binary" else None,
        "features": names,
        "categorical": names[len(names) - recipe.code_columns :],
        "scale": "none",
        "test_size": 0,
    }
