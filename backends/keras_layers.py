"""The recipe's layers and losses as Keras's, on any of its back ends."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import zip_longest
from math import sqrt
from typing import Any

import keras
import numpy as np
from keras import ops

from backends import layers
from backends.activations import Activation, LeakyReLU
from backends.losses import HUBER_DELTA, Loss


def _tensorflow_gelu(x: Any) -> Any:
    """TensorFlow's own formula, whose constant it would round to float32 even in float64."""
    return 0.5 * x * ops.erfc(-x * sqrt(0.5))


ACTIVATIONS = {
    "relu": keras.activations.relu,
    "gelu": _tensorflow_gelu if keras.config.backend() == "tensorflow" else keras.activations.gelu,
    "silu": keras.activations.silu,
    "tanh": keras.activations.tanh,
    "sigmoid": keras.activations.sigmoid,
    "elu": keras.activations.elu,
    "selu": keras.activations.selu,
    "leaky-relu": partial(keras.activations.leaky_relu, negative_slope=LeakyReLU.leak),
}

LOSSES = {
    "squared": keras.losses.MeanSquaredError,
    "absolute": keras.losses.MeanAbsoluteError,
    "huber": partial(keras.losses.Huber, HUBER_DELTA),
    "binary": partial(keras.losses.BinaryCrossentropy, from_logits=True),
    "multiclass": partial(keras.losses.SparseCategoricalCrossentropy, from_logits=True),
}


class BatchNorm(keras.layers.BatchNormalization):
    """Stock Keras averages the batch's variance as it is, and PyTorch its unbiased estimate."""

    def call(self, inputs: Any, training: bool | None = None) -> Any:
        if not training:
            return super().call(inputs)
        kept = self.moving_variance * self.momentum
        outputs = super().call(inputs, training=True)
        rows = ops.cast(ops.shape(inputs)[0], self.compute_dtype)
        self.moving_variance.assign_add((self.moving_variance - kept) / (rows - 1))
        return outputs


class ModelBuilder:
    """Makes a functional model, and notes in order the layers that have weights or draw masks."""

    def __init__(self, recipe_layers: Sequence[layers.Layer], features: int, seed: int) -> None:
        self.weighted: list[keras.Layer] = []
        self.dropouts: list[keras.layers.Dropout] = []
        self.seeds = np.random.default_rng(seed)
        inputs = keras.Input((features,))
        self.model = keras.Model(inputs, self.through(recipe_layers, inputs))

    def through(self, recipe_layers: Sequence[layers.Layer], x: Any) -> Any:
        previous = None
        for layer, following in zip_longest(recipe_layers, recipe_layers[1:]):
            match layer:
                case layers.Dense(units, bias):
                    activation = following and ACTIVATIONS.get(following.name)
                    x = self.noted(keras.layers.Dense(units, activation, bias))(x)
                case Activation() if isinstance(previous, layers.Dense):
                    pass  # that layer has applied it
                case Activation():
                    x = keras.layers.Activation(ACTIVATIONS[layer.name])(x)
                case layers.Dropout(rate):
                    seed = int(self.seeds.integers(2**30))
                    self.dropouts.append(keras.layers.Dropout(rate, seed=seed))
                    x = self.dropouts[-1](x)
                case layers.BatchNorm():
                    kept = 1 - layers.NORM_MOMENTUM
                    x = self.noted(BatchNorm(momentum=kept, epsilon=layers.NORM_EPSILON))(x)
                case layers.LayerNorm():
                    x = self.noted(keras.layers.LayerNormalization(epsilon=layers.NORM_EPSILON))(x)
                case layers.Embedding(width, categories):
                    numbers = x.shape[1] - len(categories)
                    table = self.noted(keras.layers.Embedding(sum(categories), width))
                    vectors = keras.layers.Flatten()(table(ops.cast(x[:, numbers:], "int32")))
                    x = ops.concatenate([vectors, x[:, :numbers]], axis=1) if numbers else vectors
                case layers.Residual(branch):
                    x = keras.layers.Add()([x, self.through(branch, x)])
                case _:
                    raise NotImplementedError(f"does not support {layer.name}")
            previous = layer
        return x

    def noted(self, layer: keras.Layer) -> keras.Layer:
        self.weighted.append(layer)
        return layer


def loss_function(loss: Loss) -> Callable[[Any, Any], Any]:
    if not loss.class_weights:
        return LOSSES[loss.kind]()
    # The `class_weight` of `fit` would divide by the number of rows, not by their total weight.
    function = LOSSES[loss.kind](reduction="mean_with_sample_weight")
    class_weights = ops.convert_to_tensor(np.array(loss.class_weights, keras.config.floatx()))

    def weighted_mean(truth: Any, output: Any) -> Any:
        labels = ops.cast(ops.reshape(truth, (-1,)), "int32")
        return function(truth, output, ops.take(class_weights, labels))

    return weighted_mean
