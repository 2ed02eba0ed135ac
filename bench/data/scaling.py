"""Impute, scale and bin numeric columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from backends.protocol import Array

MAX_QUANTILES = 1000


@dataclass(frozen=True)
class Scaling:
    """The transform of one input or output: `(value - offset) / scale`, with NaN as `fill`."""

    part: str = ""
    fill: float = 0.0
    offset: float = 0.0
    scale: float = 1.0
    quantiles: tuple[float, ...] = ()
    normal_scores: tuple[float, ...] = ()
    """The output at each of `quantiles`, interpolated linearly. It replaces the affine map."""
    bounds: tuple[float, ...] = ()
    """For a bin, the minimum and maximum to which the output is clipped."""

    @property
    def is_affine(self) -> bool:
        return not (self.quantiles or self.bounds)

    def transform(self, values: Array) -> Array:
        return Scalings([self]).transform(values[:, None])[:, 0]


class Scalings:
    """A vectorised sequence of `Scaling`, one per output column."""

    def __init__(self, scalings: Sequence[Scaling]) -> None:
        parameters = [
            (s.fill, s.offset, s.scale, *(s.bounds or (-np.inf, np.inf))) for s in scalings
        ]
        self.fill, self.offset, self.scale, self.low, self.high = np.reshape(parameters, (-1, 5)).T
        self.has_bounds = any(scaling.bounds for scaling in scalings)
        self.curves = {
            index: np.array([s.quantiles, s.normal_scores])
            for index, s in enumerate(scalings)
            if s.quantiles
        }

    def transform(self, values: Array) -> Array:
        """Transform `values` of shape `[rows, scalings]`, or `[rows, 1]` to broadcast."""
        scaled = values - self.offset
        np.copyto(scaled, self.fill - self.offset, where=np.isnan(scaled))
        scaled /= self.scale
        for index, curve in self.curves.items():  # these have no offset and no scale
            scaled[:, index] = np.interp(scaled[:, index], *curve)
        return np.minimum(np.maximum(scaled, self.low), self.high) if self.has_bounds else scaled


def fit_scaling_with_bins(values: Array, method: str, bins: int, part: str = "") -> list[Scaling]:
    """Return the scaling of `values`, followed by one piecewise-linear scaling per bin."""
    scaling = fit_column_scaling(values, method, part)
    edges = _compute_bin_edges(values[~np.isnan(values)], bins) if bins else np.zeros(0)
    if len(edges) < 3:
        return [scaling]
    scalings = [scaling]
    for index, (low, width) in enumerate(
        zip(edges.tolist(), np.diff(edges).tolist(), strict=False)
    ):
        # The output rises by 1 across the bin. Subtracting this fraction of rows centres it.
        fraction_above = 1 - (index + 0.5) / (len(edges) - 1)
        bounds = -fraction_above, 1 - fraction_above
        scalings.append(
            Scaling(part, scaling.fill, low + fraction_above * width, width, bounds=bounds)
        )
    return scalings


def _compute_bin_edges(observed: Array, bins: int) -> Array:
    """Return quantile edges, capping the weight of a frequent value, such as 0, at one bin."""
    distinct, counts = np.unique(observed, return_counts=True)
    if len(distinct) <= bins + 1:
        return distinct
    cumulative_counts = np.minimum(counts, len(observed) / bins).cumsum()
    return np.unique(
        distinct[cumulative_counts.searchsorted(np.linspace(0, cumulative_counts[-1], bins + 1))]
    )


def fit_column_scaling(values: Array, method: str, part: str = "") -> Scaling:
    """Fit the scaling `method` to `values`, with mean imputation (median for `quantile`).

    The standard deviation is that of the imputed column, as in a scikit-learn pipeline.
    """
    observed = values[~np.isnan(values)] if math.isnan(values.sum()) else values
    if not len(observed):
        return Scaling(part)
    low, high = float(observed.min()), float(observed.max())
    mean = low if low == high else float(observed.sum()) / len(observed)
    if method == "none":
        return Scaling(part, mean)
    if method == "minmax":
        return Scaling(part, mean, low, high - low or 1.0)
    if method == "quantile":
        return _fit_quantile_transform(observed, part)
    std = math.sqrt(np.square(observed - mean).sum() / len(values))
    return Scaling(part, mean, mean, std or 1.0)


def _fit_quantile_transform(observed: Array, part: str) -> Scaling:
    """Fit a quantile transform. Ties get their mid-rank, so a frequent minimum is no outlier."""
    count = min(len(observed), MAX_QUANTILES)
    raw_quantiles = np.quantile(observed, np.linspace(0, 1, count))
    quantiles, first_indices, tie_counts = np.unique(
        raw_quantiles, return_index=True, return_counts=True
    )
    scores = map(NormalDist().inv_cdf, ((first_indices + tie_counts / 2) / count).tolist())
    median = float(np.median(raw_quantiles))
    return Scaling(part, median, quantiles=tuple(quantiles.tolist()), normal_scores=tuple(scores))
