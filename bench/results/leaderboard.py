"""Rank a sweep's models by validation score. Test scores are never used for selection."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from bench.metrics import METRICS
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult


@dataclass(frozen=True)
class Candidate:
    result: CaseResult
    summary: BackendSummary
    validation_score: float


def group_cases_for_model_selection(results: Sequence[CaseResult]) -> list[list[CaseResult]]:
    groups = defaultdict(list)
    for result in results:
        groups[result.case.selection_key].append(result)
    return list(groups.values())


def rank_by_validation_score(group: Sequence[CaseResult]) -> list[Candidate]:
    """Return each distinct model that has a validation score, the best first."""
    candidates: dict[object, Candidate] = {}
    for result in group:
        for summary in result.models:
            scores = [
                r.evaluation.validation
                for r in summary.records
                if r.evaluation.validation is not None
            ]
            if len(scores) == len(result.folds):
                model_key = (
                    summary.has_parity or summary.backend,
                    summary.get_mean_score(result.score_key),
                    *scores,
                )
                candidates.setdefault(model_key, Candidate(result, summary, fmean(scores)))
    sign = METRICS[group[0].case.metric].sign
    return sorted(candidates.values(), key=lambda each: -sign * each.validation_score)
