"""Find the best-scoring model, and the models that are statistically tied with it."""

from dataclasses import dataclass
from functools import cached_property
from statistics import variance

import numpy as np

from bench.metrics import METRICS
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.record import Record
from bench.results.score_stats import (
    DIFFERENCE_ALPHA,
    FoldScore,
    estimate_fold_mean,
    estimate_score_variance,
    to_wilson_interval,
)
from bench.results.stats import Estimate


def estimate_score_interval(summary: BackendSummary, metric: str) -> Estimate | None:
    """Return `metric` over all folds, or `None` without test rows or stored standard errors."""
    records = summary.records
    if not summary.is_measured or not all(
        metric in each.evaluation.standard_errors for each in records
    ):
        return None
    estimate = estimate_fold_mean(
        [
            FoldScore(
                r.scores[metric],
                r.evaluation.standard_errors[metric] ** 2 + _compute_seed_variance(r, metric),
                len(r.evaluation.influences),
            )
            for r in records
        ]
    )
    if estimate is None or estimate.low is None or estimate.high is None:
        return None
    if METRICS[metric].is_fraction:
        return to_wilson_interval(estimate, sum(record.shape.n_test for record in records))
    if METRICS[metric].sign > 0:
        return Estimate(estimate.value, estimate.low, min(estimate.high, 1))
    return Estimate(estimate.value, max(estimate.low, 0), estimate.high)


@dataclass(frozen=True)
class ScoreRanking:
    result: CaseResult
    best: BackendSummary

    def estimate_score_difference(self, summary: BackendSummary) -> Estimate | None:
        """Return how much worse than `best` the backend scores, paired on the same test rows."""
        metric, folds = self.result.case.metric, []
        if not summary.ok or len(summary.records) != len(self.best.records):
            return None
        for best, other in zip(self.best.records, summary.records, strict=True):
            if not 0 < len(best.evaluation.influences) == len(other.evaluation.influences):
                return None
            paired_variance = estimate_score_variance(
                np.subtract(best.evaluation.influences, other.evaluation.influences)
            )
            paired_variance += (
                0
                if best is other
                else _compute_unpaired_variance(best, metric)
                + _compute_unpaired_variance(other, metric)
            )
            difference = METRICS[metric].sign * (best.scores[metric] - other.scores[metric])
            folds.append(FoldScore(difference, paired_variance, len(best.evaluation.influences)))
        return estimate_fold_mean(folds, DIFFERENCE_ALPHA)

    def is_tied_with_best(self, summary: BackendSummary) -> bool:
        """Return `True` unless the backend scores significantly worse than `best`."""
        difference = self.estimate_score_difference(summary)
        return (
            difference is None
            or difference.low is None
            or difference.low <= 1e-9 * abs(self.best_score)
        )

    @property
    def best_score(self) -> float:
        return self.best.get_mean_score(self.result.score_key) or 0.0

    @property
    def has_intervals(self) -> bool:
        return self.estimate_score_difference(self.best) is not None

    @cached_property
    def tied_models(self) -> list[BackendSummary]:
        """The best model and those tied with it, in order of score."""
        return [each for each in self.result.models if self.is_tied_with_best(each)]

    @property
    def fastest_tied_model(self) -> BackendSummary:
        """The model in `tied_models` with the shortest warm fit."""
        return min(self.tied_models, key=lambda each: each.warm_s or np.inf)

    @property
    def is_better_than_baseline(self) -> bool:
        return self.result.baseline is None or not self.is_tied_with_best(self.result.baseline)


def build_score_ranking(result: CaseResult) -> ScoreRanking | None:
    return ScoreRanking(result, best) if (best := result.best_scoring) else None


def _compute_unpaired_variance(record: Record, metric: str) -> float:
    """Return the variance that the influences do not capture, which pairing cannot cancel."""
    residual = record.evaluation.standard_errors[metric] ** 2 - estimate_score_variance(
        np.array(record.evaluation.influences)
    )
    return max(0.0, residual) + _compute_seed_variance(record, metric)


def _compute_seed_variance(record: Record, metric: str) -> float:
    """Return the variance of the mean score over seeds, or 0 with a single seed."""
    seed_scores = [scores[metric] for scores in record.evaluation.per_seed]
    return variance(seed_scores) / len(seed_scores) if seed_scores else 0.0
