import pytest
from hypothesis import given
from hypothesis import strategies as st

from bench.report import units
from bench.results.stats import Estimate


@given(st.floats(1e-8, 1e8))
def test_a_score_keeps_two_significant_digits_at_any_scale(error):
    assert float(units.format_score(error).replace(",", "")) == pytest.approx(error, rel=0.05)


def test_a_rounding_error_is_formatted_as_zero():
    assert units.format_score(-2e-16) == "0.000"


@pytest.mark.parametrize(("high", "expected"), [(1.001, "±1%"), (1.5, "±25%"), (4.0, ">100%")])
def test_an_interval_never_implies_a_negative_time(high, expected):
    assert units.format_relative_error(Estimate(1.0, 1.0, high)) == expected
