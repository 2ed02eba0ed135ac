"""The options that define the network and its training."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from backends.activations import ACTIVATIONS
from backends.architectures import NORMS
from backends.notation import read_line, write_line
from backends.recipe import CHOICES, Recipe
from backends.schedule import RATE_FACTORS
from bench.options.declare import (
    make_choice_parser,
    make_integer_parser,
    make_option_field,
    parse_boolean,
    parse_fraction,
    parse_name_list,
    parse_non_negative,
    parse_positive,
    parse_string_option,
)

ADAMW_WEIGHT_DECAY = 0.01  # PyTorch's default
_CLASS_WEIGHT_PATTERN = r"(.+?)[=:] *([0-9.eE+-]+)(?:,|$)"
PRESETS = {
    "mlp": (r"mlp:[1-9]\d*(,[1-9]\d*)*", "mlp: and the width of each hidden layer (mlp:64,64)"),
    "resnet": (r"resnet:[1-9]\d*x[1-9]\d{0,2}", "resnet:WIDTHxBLOCKS (resnet:64x3)"),
}


def _parse_model(value: Any) -> str:
    normalized = parse_string_option(value).casefold().replace(" ", "")
    if normalized == "linear":
        return normalized
    for name, (pattern, expected) in PRESETS.items():
        if normalized.startswith(name):
            if not re.fullmatch(pattern, normalized):
                raise ValueError(f"expected {expected}")
            return normalized
    try:
        return write_line(read_line(parse_string_option(value)))
    except ValueError as error:
        raise ValueError(f"expected linear, mlp:N,N, resnet:NxN or layers, but {error}") from None


def _parse_batch_size(value: Any) -> int | str:
    return (
        "full"
        if parse_string_option(value).casefold() == "full"
        else make_integer_parser(1, 10**9)(value)
    )


def _parse_lr_schedule(value: Any) -> str:
    return Recipe(lr_schedule=",".join(parse_name_list(value)).casefold()).lr_schedule


def _parse_betas(value: Any) -> tuple[float, ...]:
    items = parse_name_list(value.strip("()[]") if isinstance(value, str) else value)
    if len(items) != 2:
        raise ValueError("expected two numbers, as in 0.9,0.95")
    return tuple(map(parse_fraction, items))


def _parse_class_weight(value: Any) -> tuple[str, ...]:
    """Return `()`, `("balanced",)`, or one `LABEL=WEIGHT` string per class."""
    if isinstance(value, Mapping):
        pairs = [(parse_string_option(label), weight) for label, weight in value.items()]
    else:
        text = ",".join(parse_name_list(value)).strip("{}")
        if text.casefold() in ("", "none"):
            return ()
        if text.casefold() == "balanced":
            return ("balanced",)
        if re.sub(_CLASS_WEIGHT_PATTERN, "", text):
            raise ValueError("expected balanced, or weights by label, as in No=1,Yes=2.5")
        pairs = re.findall(_CLASS_WEIGHT_PATTERN, text)
    return tuple(f"{label.strip()}={parse_positive(weight)}" for label, weight in pairs)


def _make_choice_option(default: str, choices: Any, help: str) -> Any:
    return make_option_field(default, make_choice_parser(*choices), "|".join(choices), help)


def _make_recipe_choice_option(name: str, help: str) -> Any:
    return _make_choice_option(getattr(Recipe, name), CHOICES[name], help)


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    """Network"""

    model: str = make_option_field(
        f"mlp:{','.join(map(str, Recipe().hidden))}",
        _parse_model,
        "linear|mlp:N,N|resnet:WIDTHxBLOCKS|LAYERS",
        'The architecture. LAYERS is a list such as "dense:64 batch-norm gelu dropout:0.1". '
        "If no recipe option is set, SameFit selects a model.",
    )
    activation: str = _make_choice_option(
        "relu", ACTIVATIONS, "The activation of each hidden layer."
    )
    norm: str = _make_choice_option(
        "none", NORMS, "Add BatchNorm or LayerNorm to each hidden layer."
    )
    dropout: float = make_option_field(
        0.0, parse_fraction, "P", "The dropout probability of each hidden layer."
    )
    embed: int = make_option_field(
        0,
        make_integer_parser(0, 1024),
        "WIDTH",
        "Embed categories in WIDTH dimensions instead of one-hot encoding them.",
    )
    bins: int = make_option_field(
        0,
        make_integer_parser(0, 256),
        "N",
        "Add a piecewise-linear encoding of each numeric feature, with N bins.",
    )
    init: str = _make_recipe_choice_option("init", "The weight initialiser.")


@dataclass(frozen=True, kw_only=True)
class TrainingOptions:
    """Training"""

    optimizer: str = _make_recipe_choice_option("optimizer", "The optimizer.")
    lr: float = make_option_field(Recipe.lr, parse_positive, "X", "The learning rate.")
    lr_schedule: str = make_option_field(
        Recipe.lr_schedule,
        _parse_lr_schedule,
        "|".join(["constant", *RATE_FACTORS, "X,X"]),
        "The learning-rate schedule: a name, or a list of factors that apply in turn.",
    )
    momentum: float = make_option_field(0.0, parse_fraction, "X", "The momentum of sgd or rmsprop.")
    nesterov: bool = make_option_field(False, parse_boolean, "", "Use Nesterov momentum with sgd.")
    betas: tuple[float, float] = make_option_field(
        Recipe.betas, _parse_betas, "B1,B2", "The betas of adam or adamw."
    )
    eps: float = make_option_field(
        Recipe.eps, parse_positive, "X", "The epsilon of adam, adamw or rmsprop."
    )
    weight_decay: float | None = make_option_field(
        None,
        parse_non_negative,
        "X",
        f"The weight decay: decoupled in adamw (default {ADAMW_WEIGHT_DECAY}), else an L2 penalty.",
    )
    clip: float = make_option_field(
        0.0, parse_non_negative, "NORM", "Clip the global gradient norm to NORM."
    )
    loss: str = _make_recipe_choice_option("loss", "The regression loss.")
    class_weight: tuple[str, ...] = make_option_field(
        (), _parse_class_weight, "balanced|LABEL=X,...", "The weight of each class in the loss."
    )
    batch_size: int | str | None = make_option_field(
        None,
        _parse_batch_size,
        "N|full",
        "The batch size. The default depends on the number of rows.",
    )
    epochs: int | None = make_option_field(
        None,
        make_integer_parser(1, 10**7),
        "N",
        "The number of epochs. By default, enough for about 800 steps.",
    )
    patience: int | None = make_option_field(
        None,
        make_integer_parser(1, 10**7),
        "N",
        "Stop early after N epochs without improvement on the --validation rows. Keep the best.",
    )
    order: str = _make_recipe_choice_option("order", "The order of the rows in each epoch.")
    dtype: str = _make_recipe_choice_option("dtype", "The floating-point precision.")
