"""The recipe's layers in JAX."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from backends.activations import Activation, LeakyReLU
from backends.layers import (
    NORM_EPSILON,
    NORM_MOMENTUM,
    BatchNorm,
    Dense,
    Dropout,
    Embedding,
    Layer,
    LayerNorm,
    Residual,
)

ACTIVATIONS = {
    "relu": jax.nn.relu,
    "gelu": partial(jax.nn.gelu, approximate=False),
    "silu": jax.nn.silu,
    "tanh": jnp.tanh,
    "sigmoid": jax.nn.sigmoid,
    "elu": jax.nn.elu,
    "selu": jax.nn.selu,
    "leaky-relu": partial(jax.nn.leaky_relu, negative_slope=LeakyReLU.leak),
}

_standardize = partial(jax.nn.standardize, epsilon=NORM_EPSILON)


def apply(
    layers: Sequence[Layer], weights: Any, x: jax.Array, masks: list[jax.Array] | None = None
) -> tuple[jax.Array, Any]:
    """The output, and the weights with BatchNorm's averages renewed. Only training has masks."""
    unused_weights, unused_masks, renewed = iter(weights), iter(masks or ()), []

    def through(layers: Sequence[Layer], x: jax.Array) -> jax.Array:
        for layer in layers:
            arrays = next(unused_weights) if layer.arrays else ()
            match layer, arrays:
                case Dense(), (W, b):
                    x = x @ W + b
                case Dense(), (W,):
                    x = x @ W
                case Activation(), ():
                    x = ACTIVATIONS[layer.name](x)
                case Dropout(rate), ():
                    x = x if masks is None else jnp.where(next(unused_masks), x / (1 - rate), 0)
                case LayerNorm(), (gamma, beta):
                    x = _standardize(x, variance=x.var(axis=1, keepdims=True)) * gamma + beta
                case BatchNorm(), (gamma, beta, mean, variance):
                    if masks is not None:
                        new_mean = mean + NORM_MOMENTUM * (x.mean(axis=0) - mean)
                        new_variance = variance + NORM_MOMENTUM * (x.var(0, ddof=1) - variance)
                        arrays = gamma, beta, new_mean, new_variance
                        mean, variance = x.mean(axis=0), x.var(axis=0)
                    x = _standardize(x, mean=mean, variance=variance) * gamma + beta
                case Embedding(_, categories), (table,):
                    numbers, codes = jnp.split(x, [x.shape[1] - len(categories)], axis=1)
                    x = jnp.hstack([table[codes.astype(int)].reshape(len(x), -1), numbers])
                case Residual(branch), ():
                    x = x + through(branch, x)
                case _:
                    raise NotImplementedError(f"does not support {layer.name}")
            if arrays:
                renewed.append(tuple(arrays))
        return x

    return through(layers, x), renewed
