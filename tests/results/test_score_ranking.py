"""Confidence intervals of scores, and the ranking based on them."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bench.report.best_model import describe_tie_uncertainty
from bench.results.ranking import build_case_results
from bench.results.score_ranking import build_score_ranking
from bench.results.score_stats import to_wilson_interval
from bench.results.stats import Estimate

SIMULATION = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/score_ranking.py"))


@pytest.mark.parametrize("folds", [0, 5])
@pytest.mark.parametrize("learner", ["fixed", "least_squares"])
def test_false_positive_rate_is_at_most_5_per_cent_and_power_at_least_90(learner, folds):
    false_positive_rate, power = SIMULATION["estimate_rejection_rates"](
        SIMULATION["LEARNERS"][learner], "rmse", folds, 1, 600
    )
    assert false_positive_rate <= 0.05 and power >= 0.9


def test_a_perfect_score_still_has_an_interval():
    interval = to_wilson_interval(Estimate(1, 1, 1), row_count=50)
    assert (interval.low, interval.high) == pytest.approx((0.9287, 1), abs=1e-4)


def get_summary_text(run):
    return " ".join(repr(run).split())


def test_winner_is_named_only_if_significant(run):
    clear = run(data="diamonds", backends="sklearn-linear,lightgbm,baseline")
    assert "Best test R²: 0.98" in get_summary_text(
        clear
    ) and "It beats sklearn-linear by" in get_summary_text(clear)
    row = clear.frame().iloc[0]
    assert row.r2_low < row.r2 < row.r2_high and 0 < row.gap_low < row.gap < row.gap_high
    assert "behind the best by" in clear.write_report().read_text()

    tied = run(backends="sklearn-linear,sklearn-ridge,baseline", folds=3)
    assert "No clear winner in test R²" in get_summary_text(
        tied
    ) and "Best test" not in get_summary_text(tied)
    assert "Of the tied models, sklearn-" in get_summary_text(tied)
    assert tied.frame().groupby("backend").score_low.nunique().eq(1).all()


def test_noise_has_no_winner(run):
    X, y = np.random.default_rng(0).normal(size=(2, 200))
    result = run(data=X[:, None], target=y, backends="sklearn-gbdt,baseline")
    assert "No model is clearly better than the baseline" in get_summary_text(result)


def test_duplicate_rows_in_a_group_do_not_narrow_the_interval(run):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"key": np.arange(100), "x": (x := rng.normal(size=100))})
    frame = frame.assign(y=x + rng.normal(size=100))
    rows = (
        run(data=each, target="y", group="key", backends="sklearn-linear").frame().iloc[0]
        for each in (frame, pd.concat([frame] * 20, ignore_index=True))
    )
    once, copied = (row.rmse_high - row.rmse_low for row in rows)
    assert copied == pytest.approx(once, rel=0.01)


def test_folds_of_one_group_each_still_give_an_interval(run):
    result = run(backends="sklearn-ridge,baseline", group="RAD", folds=9, metric="rmse")
    assert (result.frame().score_low < result.frame().score).all()


def test_class_with_one_test_row_widens_the_interval(run):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.r_[["rare"] * 3, np.where(X[3:, 0] > 0, "a", "b")]
    result = run(data=X, target=y, backends="sklearn-ridge,xgboost", grid={"seed": [0, 1, 2]})
    assert "Best test" not in get_summary_text(result)
    assert (result.frame().roc_auc_high - result.frame().roc_auc_low > 0.2).all()


def test_the_report_bounds_the_loss_from_choosing_the_fastest_tied_model(run, edit_record):
    result = run(backends="numpy,sklearn-gbdt", model="mlp:100", batch_size=50, epochs=20)
    summary = result.results[0].summaries[0]
    expected = build_score_ranking(result.results[0]).estimate_score_difference(summary).high
    fast, slow = (
        edit_record(r, rounds=[t]) for r, t in zip(result.records, (1.0, 2.0), strict=True)
    )
    [tied] = build_case_results(result.manifest.cases, [fast, slow])
    assert describe_tie_uncertainty(tied) == (
        f"A tie does not prove equality: numpy may be up to {expected:.3f} worse than "
        "sklearn-gbdt in R²."
    )
