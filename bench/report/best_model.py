"""Describe which model scores best, as a sentence and as a table of confidence intervals."""

from collections.abc import Iterator

from bench.formatting import format_list
from bench.metrics import METRICS
from bench.report import units
from bench.report.document import Block, Heading, Line, TextTable, drop_empty_columns
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.score_ranking import ScoreRanking, build_score_ranking, estimate_score_interval

MODEL_TITLES = {"linear": "linear model", "mlp": "MLP"}


def describe_best_score(result: CaseResult) -> str:
    """Report the best score. Name a winner only if its lead is statistically significant."""
    if not (ranking := build_score_ranking(result)):
        return ""
    best, title = ranking.best, format_score_title(result)
    interval = estimate_score_interval(best, result.score_key)
    value = units.format_score_with_interval(interval, "95% CI") or units.format_score(
        ranking.best_score
    )
    if not ranking.has_intervals:
        extreme = "Highest" if METRICS[result.case.metric].sign > 0 else "Lowest"
        text = f"{extreme} {title}: {value}, from {format_model_name(result, best)}."
        if best.record.evaluation.influences:
            text += " There is no confidence interval, because all test rows are in one group."
        return text
    if not ranking.is_better_than_baseline:
        return f"No model is clearly better than the baseline in {title}."
    if len(ranking.tied_models) > 1:
        return _describe_tie(result, ranking)
    text = f"Best {title}: {value}, from {format_model_name(result, best)}."
    for runner_up in result.models[1:2]:
        margin = units.format_score_with_interval(
            ranking.estimate_score_difference(runner_up), "97.5% CI"
        )
        text += f" It beats {format_model_name(result, runner_up)} by {margin}."
    return text


def describe_tie_uncertainty(result: CaseResult) -> str:
    """Return how much worse than the best model the fastest of the tied ones may really be."""
    ranking = build_score_ranking(result)
    if not (ranking and ranking.has_intervals and ranking.is_better_than_baseline):
        return ""
    fastest = ranking.fastest_tied_model
    if fastest is ranking.best or not (difference := ranking.estimate_score_difference(fastest)):
        return ""
    return (
        f"A tie does not prove equality: {format_model_name(result, fastest)} may be up to "
        f"{units.format_score(difference.high)} worse than "
        f"{format_model_name(result, ranking.best)} in {METRICS[result.case.metric].title}."
    )


def describe_baseline_score(result: CaseResult) -> str:
    score = result.baseline.get_mean_score(result.score_key) if result.baseline else None
    return "" if score is None else f"The baseline scores {units.format_score(score)}."


def build_score_interval_table(result: CaseResult) -> Iterator[Block]:
    """Yield a table of each model's score and its difference from the best, with intervals."""
    if not (ranking := build_score_ranking(result)) or not ranking.has_intervals:
        return
    rows = [
        [
            format_model_name(result, summary),
            units.format_score_with_interval(estimate_score_interval(summary, result.score_key)),
            ""
            if summary is ranking.best
            else units.format_score_with_interval(ranking.estimate_score_difference(summary)),
            "tied" if ranking.is_tied_with_best(summary) and len(ranking.tied_models) > 1 else "",
        ]
        for summary in filter(None, [*result.models, result.baseline])
    ]
    yield Heading("Confidence intervals of the scores")
    header = [
        "model",
        f"{format_score_title(result)} (95% CI)",
        "behind the best by (97.5% CI)",
        "",
    ]
    yield drop_empty_columns(TextTable(header, rows, "lrrl"))
    yield Line(
        "Score differences are paired on the same test rows, so they are more precise than the "
        "scores themselves.",
        "quiet",
    )


def format_score_title(result: CaseResult) -> str:
    """Return the primary metric's title with its split, such as `test R²`."""
    return f"{'test' if result.has_test_rows else 'training'} {METRICS[result.case.metric].title}"


def format_model_name(result: CaseResult, summary: BackendSummary) -> str:
    """Return the backend's label, or a name for the recipe's model if several backends train it.

    Their scores differ only by rounding, so no one of them should be credited with the score.
    """
    if not (summary.has_parity and len(result.ranked) > 1):
        return summary.backend
    kind = result.case.options.model.partition(":")[0]
    return f"the recipe's {MODEL_TITLES.get(kind, 'network')}"


def _describe_tie(result: CaseResult, ranking: ScoreRanking) -> str:
    def format_name_and_score(summary: BackendSummary) -> str:
        score = units.format_score(summary.get_mean_score(result.score_key))
        return f"{format_model_name(result, summary)} ({score})"

    tied = format_list(map(format_name_and_score, ranking.tied_models))
    fastest = ranking.fastest_tied_model
    name, time = format_model_name(result, fastest), units.format_warm_time(fastest)
    backend = "" if name == fastest.backend else f" with {fastest.backend}"
    return (
        f"No clear winner in {format_score_title(result)}: {tied} are statistically tied. "
        f"Of the tied models, {name} is the fastest ({time}{backend})."
    )
