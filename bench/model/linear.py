"""The coefficients of a linear model, in the original units of the data."""

import numpy as np

from backends import Array, Task, Weights
from backends.network import shapes
from bench.data.encoding import Encoding


def is_linear(weights: Weights, encoding: Encoding) -> bool:
    """Return whether `weights` are one dense layer and `encoding` is affine."""
    input_width, output_width = len(encoding.feature_names), Task(len(encoding.labels)).outputs
    return encoding.is_affine and shapes(weights) == [(input_width, output_width), (output_width,)]


def compute_unscaled_coefficients(weights: Weights, encoding: Encoding) -> Array:
    """Return the slopes with the scaling inverted, and the intercept as the last row."""
    [(W, b)] = weights
    slopes = W / encoding.scale[:, None] * encoding.target_scale
    intercept = b.astype(np.float64) * encoding.target_scale + encoding.target_offset
    return np.vstack([slopes, intercept - encoding.offset @ slopes])
