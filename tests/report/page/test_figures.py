"""Scales, text truncation, ROC curves and backend styles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from backends.catalog import BUILTIN
from bench.report.page.drawing.axes import is_drawable, make_duration_scale, make_linear_scale
from bench.report.page.drawing.palette import get_backend_style
from bench.report.page.drawing.shapes import estimate_text_width, truncate_to_width
from bench.report.page.figures.predictions import compute_roc_curve


@given(st.lists(st.floats()))
def test_linear_scale_spans_every_drawable_value(values):
    scale = make_linear_scale(values)
    positions = scale.to_pixels(np.array(values)[is_drawable(values)], 0, 1)
    assert ((positions >= 0) & (positions <= 1)).all()
    assert len(scale.ticks) <= 8


@given(st.lists(st.floats(1e-8, 1e5), min_size=1))
def test_duration_scale_has_one_to_eight_ticks(times):
    assert 1 <= len(make_duration_scale(times).ticks) <= 8


@given(st.text())
def test_truncated_text_fits_max_width(name):
    assert estimate_text_width(truncate_to_width(name, 90)) <= 90


def test_area_under_roc_curve_matches_sklearn_with_ties():
    rng = np.random.default_rng(0)
    probabilities = rng.random(300).round(1)
    is_positive = rng.random(300) < probabilities
    x, y = compute_roc_curve(is_positive, probabilities)
    assert np.trapezoid(y, x) == pytest.approx(roc_auc_score(is_positive, probabilities))


def test_backend_styles_are_unique_and_variants_share_a_colour():
    assert len({get_backend_style(name) for name in BUILTIN}) == len(BUILTIN)
    variants = ["torch", "torch-tuned", "torch#2", "torch-tuned on cuda"]
    assert len({get_backend_style(name).colour for name in variants}) == 1
    assert len(set(map(get_backend_style, variants))) == len(variants)
