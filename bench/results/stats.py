"""Outlier-robust estimates of times and ratios, with 95 % confidence intervals."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from math import floor, hypot, log, sqrt
from statistics import median
from typing import Self

import numpy as np

MIN_SAMPLES = 6
TIE_RATIO = 1.05  # two identical processes can differ persistently by a few per cent
# With a lag-1 autocorrelation of 0.5, the count below the median has this many times the variance.
VARIANCE_INFLATION = 2.31
MEDIAN_POLISH_ITERATIONS = 6

Times = Mapping[Hashable, float]
"""Seconds for each round; equal keys were measured in the same round."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None = None
    high: float | None = None

    @property
    def relative_half_width(self) -> float | None:
        """Half the interval's width as a fraction of `value`, or `None` without an interval."""
        if self.low is None or self.high is None:
            return None
        return (self.high - self.low) / 2 / self.value

    @property
    def is_significantly_above_one(self) -> bool:
        return self.low is not None and self.low > 1 and self.value > TIE_RATIO

    def scale_by(self, factor: float) -> Self:
        return type(self)(self.value * factor, *(e and e * factor for e in (self.low, self.high)))

    def with_value(self, value: float) -> Self:
        """Return an estimate of `value` with this interval, widened if needed to contain it."""
        if self.low is None or self.high is None:
            return type(self)(value)
        return type(self)(value, min(self.low, value), max(self.high, value))


def estimate_median(samples: Sequence[float]) -> Estimate:
    """Return the median of positive `samples`, with an interval that no one outlier can widen."""
    count, center, ordered = len(samples), median(samples), sorted(samples)
    if count < MIN_SAMPLES:
        return Estimate(center)
    rank = floor((count + 1) / 2 - sqrt(VARIANCE_INFLATION * count))
    if rank >= 2:
        return Estimate(center, ordered[rank - 1], ordered[-rank])
    # Too few for order statistics. This multiple of the range has 96 % simulated coverage.
    width = (ordered[-2] / ordered[1]) ** (5.4 / (count - 3.5))
    low, high = center / width, center * width
    if rank == 1:  # at this count the full range has higher coverage
        low, high = max(low, ordered[0]), min(high, ordered[-1])
    return Estimate(center, low, high)


def estimate_round_slowdowns(series: Sequence[Sequence[float]]) -> list[float]:
    """Return each round's slowdown factor (1 is typical) from the times of the backends in it.

    A time is modelled as a backend factor times a round factor, fitted by Tukey's median polish.
    """
    round_count = max(map(len, series))
    if len(series) == 1:
        return [1.0] * round_count
    logs = np.full((len(series), round_count), np.nan)
    for row, times in zip(logs, series, strict=True):
        row[: len(times)] = np.log(times)
    factors = np.zeros(round_count)
    for _ in range(MEDIAN_POLISH_ITERATIONS):
        factors = _compute_row_medians((logs - _compute_row_medians(logs - factors)[:, None]).T)
    return np.exp(factors - np.median(factors)).tolist()


def estimate_paired_ratio(times: Times, reference: Times) -> Estimate:
    """Return the median of `times / reference` over the rounds that both have."""
    return estimate_median([times[key] / reference[key] for key in times.keys() & reference.keys()])


def estimate_unpaired_ratio(a: Estimate, b: Estimate) -> Estimate:
    """Return `a / b`, with the two intervals combined in quadrature on a log scale."""
    value = a.value / b.value
    if a.low is None or a.high is None or b.low is None or b.high is None:
        return Estimate(value)
    down = hypot(log(a.value / a.low), log(b.high / b.value))
    up = hypot(log(a.high / a.value), log(b.value / b.low))
    return Estimate(value, value / float(np.exp(down)), value * float(np.exp(up)))


def _compute_row_medians(rows: np.ndarray) -> np.ndarray:
    """Return each row's median, ignoring NaN. `np.nanmedian` is 20 times slower at this size."""
    ordered, counts = np.sort(rows, axis=1), np.count_nonzero(~np.isnan(rows), axis=1)
    indices = np.arange(len(rows))
    return (ordered[indices, (counts - 1) // 2] + ordered[indices, counts // 2]) / 2
