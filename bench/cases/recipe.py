"""Build a recipe from options: apply the defaults, and reject incompatible combinations."""

from dataclasses import replace
from math import ceil, log2
from typing import Any

import numpy as np

from backends import Array, Recipe, Task
from backends.layers import BatchNorm
from bench.cases.network import build_layers, validate_network, validate_residual_widths
from bench.errors import InputError, make_unknown_name_error
from bench.formatting import format_list
from bench.options.declare import format_flag
from bench.options.groups import RECIPE_OPTION_NAMES, Options
from bench.options.recipe import ADAMW_WEIGHT_DECAY

# Enough for an MLP to learn most tables, and few enough for eager TensorFlow to take seconds.
DEFAULT_STEPS = 800
MAX_STEPS = 2**31 - 1
MAX_SCHEDULED_STEPS = 10**7  # a schedule stores one learning rate per step

TUNED_DEFAULTS: dict[str, Any] = {
    "model": "mlp:64,64",
    "optimizer": "adamw",
    "betas": (0.9, 0.95),
    "lr_schedule": "cosine",
}
MAX_TUNED_BATCH, MAX_TUNED_EPOCHS = 512, 200
# Summed over all batches. Twice as many rows gain 2 % and double the run time.
MAX_TUNED_ROWS = 205_000

OPTIMIZERS_BY_OPTION = {
    "momentum": ("sgd", "rmsprop"),
    "nesterov": ("sgd",),
    "betas": ("adam", "adamw"),
    "eps": ("adam", "adamw", "rmsprop"),
}
COPIED_OPTIONS = (
    *("init", "optimizer", "lr", "lr_schedule", "momentum", "nesterov", "betas", "eps", "clip"),
    *("loss", "order", "dtype", "seed"),
)


def apply_tuned_defaults(options: Options, row_count: int) -> Options:
    """Return the options used if no recipe is given. `measure.model_selection` tunes the rest."""
    return replace(options, **TUNED_DEFAULTS, **choose_batch_size_and_epochs(row_count))


def choose_batch_size_and_epochs(row_count: int) -> dict[str, Any]:
    batch_size = min(MAX_TUNED_BATCH, max(32, 2 ** round(log2(row_count / 16))))
    steps = min(DEFAULT_STEPS, MAX_TUNED_ROWS / batch_size)
    epochs = min(MAX_TUNED_EPOCHS, max(1, round(steps / ceil(row_count / batch_size))))
    return {"batch_size": batch_size, "epochs": epochs}


def reset_recipe_options(options: Options, row_count: int, task: Task) -> Options:
    """Return `options` with every recipe option at its untuned default."""
    defaults: dict[str, Any] = {name: getattr(Options, name) for name in RECIPE_OPTION_NAMES}
    return resolve_recipe_options(replace(options, **defaults), row_count, task)


def resolve_recipe_options(options: Options, row_count: int, task: Task) -> Options:
    """Validate `options`, and fill in `batch_size` and `epochs` for about `row_count` rows."""
    validate_network(options)
    _validate_training_options(options, task)
    batch_size = options.batch_size or min(1024, max(32, 2 ** round(log2(row_count / 64))))
    steps_per_epoch = 1 if batch_size == "full" else ceil(row_count / int(batch_size))
    epochs = options.epochs or min(50, ceil(DEFAULT_STEPS / steps_per_epoch))
    limit = MAX_STEPS if options.lr_schedule == "constant" else MAX_SCHEDULED_STEPS
    if (steps := epochs * steps_per_epoch) > limit:
        raise InputError(f"This recipe takes {steps:,} steps; the limit is {limit:,}.")
    return replace(options, batch_size=batch_size, epochs=epochs)


def build_recipe(
    options: Options,
    X: Array,
    y: Array,
    labels: tuple[str, ...] = (),
    categories: tuple[int, ...] = (),
) -> Recipe:
    """Return the recipe for `X` and `y`. `categories` counts each embedded column's categories."""
    assert options.batch_size is not None and options.epochs is not None
    validate_residual_widths(layers := build_layers(options, categories), X.shape[1])
    recipe = Recipe(
        layers=layers,
        batch_size=len(y) if options.batch_size == "full" else min(int(options.batch_size), len(y)),
        epochs=options.epochs,
        weight_decay=get_weight_decay(options),
        class_weights=compute_class_weights(options.class_weight, y, labels),
        **{name: getattr(options, name) for name in COPIED_OPTIONS},
    )
    if recipe.batch_size == 1 and recipe.has(BatchNorm):
        raise InputError(
            "BatchNorm needs two rows or more in a batch. Raise --batch-size, or use --norm layer."
        )
    return recipe


def get_weight_decay(options: Options) -> float:
    default = ADAMW_WEIGHT_DECAY if options.optimizer == "adamw" else 0.0
    return default if options.weight_decay is None else options.weight_decay


def compute_class_weights(
    entries: tuple[str, ...], y: Array, labels: tuple[str, ...]
) -> tuple[float, ...]:
    """Return a weight per label. `balanced` follows scikit-learn; an unlisted class gets 1."""
    if not entries:
        return ()
    if entries == ("balanced",):
        return tuple((len(y) / len(labels) / np.bincount(y, minlength=len(labels))).tolist())
    weights: dict[str, float] = {}
    for name, _, weight in (each.rpartition("=") for each in entries):
        if (label := _resolve_class_label(name, labels)) in weights:
            raise InputError(f"--class-weight names the class {label!r} twice.")
        weights[label] = float(weight)
    return tuple(weights.get(label, 1.0) for label in labels)


def _resolve_class_label(name: str, labels: tuple[str, ...]) -> str:
    def normalize_label(label: str) -> str:
        return label.strip("'\"").casefold().removesuffix(".0")

    matches = [label for label in labels if normalize_label(label) == normalize_label(name)]
    if name in labels or len(matches) == 1:
        return name if name in labels else matches[0]
    raise make_unknown_name_error("class in --class-weight:", name, labels)


def _validate_training_options(options: Options, task: Task) -> None:
    for name, optimizers in OPTIMIZERS_BY_OPTION.items():
        if getattr(options, name) != getattr(Options, name) and options.optimizer not in optimizers:
            raise InputError(
                f"{format_flag(name)} is for {format_list(optimizers)}, "
                f"but --optimizer is {options.optimizer}."
            )
    if options.nesterov and not options.momentum:
        raise InputError("--nesterov needs a momentum, such as --momentum 0.9.")
    if options.patience and not options.validation:
        raise InputError("--patience needs a validation set: add --validation 0.2.")
    if task.classes and options.loss != Options.loss:
        raise InputError(
            f"--loss {options.loss} is for regression. Classification uses cross-entropy."
        )
    if options.class_weight and not task.classes:
        raise InputError("--class-weight is for classification, but the task is regression.")
