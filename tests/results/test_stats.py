import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from bench.results.stats import (
    Estimate,
    estimate_median,
    estimate_paired_ratio,
    estimate_round_slowdowns,
    estimate_unpaired_ratio,
)


def draw_autocorrelated_noise(rng, shape):
    """Return AR(1) noise with a lag-1 autocorrelation of 0.5 along the last axis."""
    *trials, rounds = shape
    return lfilter([1], [1, -0.5], rng.normal(size=(*trials, rounds + 20)))[..., 20:]


@pytest.mark.parametrize("rounds", [6, 7, 8, 10, 12, 13, 14, 15, 18, 21, 30, 100])
@pytest.mark.parametrize("skewed", [False, True])
def test_intervals_cover_the_median_under_autocorrelation(rounds, skewed):
    noise = draw_autocorrelated_noise(np.random.default_rng(rounds), (6000, rounds))
    times = 0.9 + 0.1 * np.exp(0.5 * noise) if skewed else np.exp(0.1 * noise)
    estimates = [estimate_median(each) for each in times.tolist()]
    assert np.mean([each.low <= 1 <= each.high for each in estimates]) >= 0.945


@given(st.lists(st.floats(1, 1.1), min_size=6, max_size=40), st.sampled_from([1e-3, 1e3]))
def test_one_outlier_moves_neither_a_time_nor_its_interval(times, outlier):
    median = estimate_median([outlier, *times])
    assert 1 <= median.value <= 1.1 and 0.8 < median.low <= median.high < 1.3


def test_round_slowdowns_detect_a_slow_round_and_ignore_one_outlier():
    factors = estimate_round_slowdowns([[1, 2, 1, 1, 9], [10, 20, 10, 10, 10], [5, 10, 5]])
    assert factors[:4] == pytest.approx([1, 2, 1, 1])
    assert (
        estimate_round_slowdowns([[1, 2, 1, 1, 9], [10, 20, 10, 10, 10], [5, 10, 5, 5, 5]])[4] == 1
    )


def test_under_six_fits_there_is_no_interval():
    assert estimate_median([1, 2, 3, 4, 5]) == Estimate(3)


def test_pairing_by_round_cancels_a_shared_slowdown():
    load = dict(enumerate([1, 3, 1, 5, 2, 1, 4, 1]))
    ratio = estimate_paired_ratio({key: 1.2 * time for key, time in load.items()}, load)
    assert (ratio.low, ratio.high) == pytest.approx((1.2, 1.2))


def test_unpaired_intervals_cover_the_true_ratio():
    rng = np.random.default_rng(0)
    estimates = [
        estimate_unpaired_ratio(
            *map(estimate_median, np.exp(0.2 * draw_autocorrelated_noise(rng, (2, 15))).tolist())
        )
        for _ in range(400)
    ]
    assert np.mean([each.low <= 1 <= each.high for each in estimates]) >= 0.95


@pytest.mark.parametrize(
    ("fields", "expected"),
    [((1.04, 1.03, 1.05), False), ((1.2, 0.99, 1.4), False), ((1.06, 1.01, 1.1), True)],
)
def test_significance_needs_both_the_interval_and_the_tie_ratio(fields, expected):
    assert Estimate(*fields).is_significantly_above_one == expected
