"""The standard normal distribution, which GELU needs and NumPy lacks.

SciPy has it, but a worker may have only NumPy, and `numba` compiles these very functions.
"""

import math
from functools import cache

import numpy as np

from backends.protocol import Array

# The tail beyond `a` is the density at `a` times a function that is smooth in this variable.
STRETCH = 0.25
# For each dtype's size in bytes, the degree at which the error falls to that of rounding.
DEGREES = {4: 6, 8: 14}


def density(x: Array) -> Array:
    return np.exp(-0.5 * x * x) * (1 / math.sqrt(2 * math.pi))


def cdf(x: Array) -> Array:
    t = 1 / (1 + STRETCH * abs(x)) - 0.625  # centred, so that the powers of t stay small
    ratio: Array | float
    ratio, *rest = _mills_ratio(DEGREES[x.dtype.itemsize])
    for coefficient in rest:
        ratio = ratio * t + coefficient
    tail = density(x) * ratio
    return np.where(x > 0, 1 - tail, tail)


@cache
def _mills_ratio(degree: int) -> list[float]:
    """The tail over the density, as a polynomial in `t` with the highest power first."""
    t = 0.375 * np.cos(np.linspace(0, np.pi, 400))
    a = (1 / (t + 0.625) - 1) / STRETCH
    tail = np.array([math.erfc(each / math.sqrt(2)) / 2 for each in a])
    powers = np.vander(t, degree + 1) * density(a)[:, None]
    sizes = np.linalg.norm(powers, axis=0)
    fitted = np.zeros(degree + 1)
    for _ in range(2):  # the second pass fits what rounding left of the first
        fitted += np.linalg.lstsq(powers / sizes, tail - powers @ fitted, rcond=1e-17)[0] / sizes
    return fitted.tolist()
