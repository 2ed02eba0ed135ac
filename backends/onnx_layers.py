"""The recipe's layers in ONNX, as they are in prediction."""

from collections.abc import Callable, Iterator, Sequence
from math import sqrt

import numpy as np

from backends.activations import SELU, Activation, LeakyReLU
from backends.layers import (
    NORM_EPSILON,
    BatchNorm,
    Dense,
    Dropout,
    Embedding,
    Layer,
    LayerNorm,
    Residual,
    Weights,
)
from backends.onnx_graph import Graph, Tensor, describe
from backends.protocol import Array

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": lambda x: x.op("Relu"),
    "gelu": lambda x: x * ((x / sqrt(2)).op("Erf") + 1) * 0.5,
    "silu": lambda x: x * x.op("Sigmoid"),
    "tanh": lambda x: x.op("Tanh"),
    "sigmoid": lambda x: x.op("Sigmoid"),
    "elu": lambda x: x.op("Elu"),
    "selu": lambda x: x.op("Selu", alpha=SELU.alpha, gamma=SELU.scale),
    "leaky-relu": lambda x: x.op("LeakyRelu", alpha=LeakyReLU.leak),
}


def as_onnx(layers: Sequence[Layer], weights: Weights, features: int) -> bytes:
    """A model from the input `X` to the last layer's `output`, in the dtype of the weights."""
    X = Graph().input("X", weights[0][0].dtype, features)
    output = apply(layers, iter(weights), X, features).named("output")
    return X.graph.model([describe(output, [layers[-1].outputs(0)])])


def apply(
    layers: Sequence[Layer], weights: Iterator[tuple[Array, ...]], x: Tensor, width: int
) -> Tensor:
    for layer in layers:
        match layer, next(weights) if layer.arrays else ():
            case Dense(), arrays:
                x = x.op("Gemm", *arrays)
            case Activation(), ():
                x = ACTIVATIONS[layer.name](x)
            case Dropout(), ():
                pass
            case BatchNorm(), arrays:
                x = x.op("BatchNormalization", *arrays, epsilon=NORM_EPSILON)
            case LayerNorm(), (gamma, beta):
                x = x - x.op("ReduceMean", np.array([-1]))
                variance = x.op("Pow", 2).op("ReduceMean", np.array([-1]))
                x = x / (variance + NORM_EPSILON).op("Sqrt") * gamma + beta
            case Embedding() as embedding, (table,):
                x = _embed(embedding, table, x, width)
            case Residual(branch), ():
                x = x + apply(branch, weights, x, width)
            case _:
                raise NotImplementedError(f"does not support {layer.name}")
        width = layer.outputs(width)
    return x


def _embed(layer: Embedding, table: Array, x: Tensor, width: int) -> Tensor:
    """After the table come the means of its columns, for categories that training never saw."""
    columns = len(layer.categories)
    codes = x.columns(range(width - columns, width)).cast(np.int64)
    codes = codes.replace(codes.op("Less", 0, gives=bool), len(table) + np.arange(columns))
    rows = x.graph.tensor(np.vstack([table, layer.means(table)]), x.dtype)
    vectors = rows.op("Gather", codes).reshape(0, columns * layer.width)
    if width == columns:
        return vectors
    return vectors.op("Concat", x.columns(range(width - columns)), axis=1)
