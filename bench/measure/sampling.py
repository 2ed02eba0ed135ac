"""Deterministic subsampling of rows."""

import numpy as np

from backends import Array


def select_spaced_indices(row_count: int, max_count: int) -> Array:
    """Return up to `max_count` evenly spaced indices in `range(row_count)`."""
    return np.linspace(0, row_count - 1, min(row_count, max_count)).round().astype(int)
