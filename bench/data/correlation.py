"""Pearson correlation of columns with missing values."""

import numpy as np

from backends import Array


def compute_correlation(x: Array, y: Array) -> float:
    """Return Pearson's r over the rows where neither value is NaN, or NaN if undefined."""
    is_complete = ~(np.isnan(x) | np.isnan(y))
    x, y = x[is_complete], y[is_complete]
    if len(x) < 2 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return np.nan
    with np.errstate(all="ignore"):
        return float(np.corrcoef(x, y)[0, 1])
