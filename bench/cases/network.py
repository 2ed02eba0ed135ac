"""Build and validate a network's layers from its options."""

import re
from functools import lru_cache

from backends import Recipe, architectures
from backends.activations import ACTIVATIONS
from backends.architectures import Layers
from backends.layers import Dense, Embedding, Residual, every_layer, walk
from backends.notation import read_line, write_line
from bench.errors import InputError
from bench.options.declare import format_flag, select_option_group
from bench.options.recipe import NetworkOptions

MAX_HIDDEN_UNITS = 16_384
LAYER_OPTIONS = ("activation", "norm", "dropout")


def build_layers(options: NetworkOptions, categories: tuple[int, ...] = ()) -> Layers:
    """Return the hidden layers. `categories` has the category count of each embedded column."""
    layers = _parse_layers(select_option_group(options, NetworkOptions))
    if layers and isinstance(first := layers[0], Embedding):
        return (Embedding(first.width, categories), *layers[1:])
    return layers


def has_embedding(options: NetworkOptions) -> bool:
    return any(isinstance(layer, Embedding) for layer in build_layers(options))


def format_model_option(options: NetworkOptions) -> str:
    """Return the `--model` value that gives these layers without any other option."""
    is_plain = (
        not options.embed
        and not _list_overridden_layer_options(options)
        and not options.model.startswith("resnet")
    )
    return options.model if is_plain else write_line(build_layers(options))


def validate_network(options: NetworkOptions) -> None:
    if overridden := _list_overridden_layer_options(options):
        if options.model == "linear":
            raise InputError(
                f"--model linear has no hidden layer for {format_flag(overridden[0])}."
            )
        if not options.model.startswith(("mlp", "resnet")):
            raise InputError(
                f"{format_flag(overridden[0])} does not apply when --model lists its layers. "
                "Put it in the list."
            )
    layers = build_layers(options)
    if (units := sum(Recipe(layers).hidden)) > MAX_HIDDEN_UNITS:
        raise InputError(f"--model has {units:,} hidden units; the limit is {MAX_HIDDEN_UNITS:,}.")
    if options.init == "zeros" and units:
        raise InputError(
            "--init zeros gives hidden layers zero gradients. Use it with --model linear."
        )
    if any(isinstance(layer, Embedding) for layer in every_layer(layers)[1:]):
        raise InputError("An embedding must be the first layer, and there can be only one.")
    if layers and isinstance(layers[-1], Dense):
        raise InputError(
            f"--model ends with dense:{layers[-1].units}, but the output layer is added for you. "
            "Remove that layer, or add an activation after it."
        )


def validate_residual_widths(layers: Layers, feature_count: int) -> None:
    for layer, width in walk(layers, feature_count):
        if isinstance(layer, Residual):
            branch_width = width
            for each in layer.branch:
                branch_width = each.outputs(branch_width)
            if branch_width != width:
                raise InputError(
                    f"{write_line([layer])} adds {branch_width:,} units to an input of "
                    f"{width:,}. End it with dense:{width}, or put dense:{branch_width} before it."
                )


def _list_overridden_layer_options(options: NetworkOptions) -> list[str]:
    return [
        name for name in LAYER_OPTIONS if getattr(options, name) != getattr(NetworkOptions, name)
    ]


@lru_cache
def _parse_layers(options: NetworkOptions) -> Layers:
    name, sizes = options.model.partition(":")[0], map(int, re.findall(r"\d+", options.model))
    hidden = ACTIVATIONS[options.activation], options.norm, options.dropout
    if name in ("linear", "mlp"):
        layers = architectures.mlp(sizes, *hidden)
    elif name == "resnet":
        layers = architectures.resnet(next(sizes), next(sizes), *hidden)
    else:
        layers = read_line(options.model)
    return (Embedding(options.embed), *layers) if options.embed else layers
