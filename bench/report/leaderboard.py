"""A sweep's leaderboard: its models ranked by validation score, and the winner's test score."""

from collections.abc import Iterator

from backends.catalog import BUILTIN
from bench.cases.case import format_case_title
from bench.metrics import METRICS
from bench.options.groups import RECIPE_OPTION_NAMES
from bench.report import units
from bench.report.best_model import format_model_name, format_score_title
from bench.report.document import Block, Heading, Line, TextTable, drop_empty_columns
from bench.results.case_result import CaseResult
from bench.results.leaderboard import (
    Candidate,
    group_cases_for_model_selection,
    rank_by_validation_score,
)
from bench.results.score_ranking import estimate_score_interval

MAX_ROWS, MAX_TABLES = 20, 12


def build_leaderboards(results: list[CaseResult]) -> Iterator[Block]:
    """Yield a leaderboard for each table that several cases trained on."""
    rankings = [
        ranking
        for each in group_cases_for_model_selection(results)
        if (ranking := rank_by_validation_score(each))
    ]
    for ranking in rankings[:MAX_TABLES]:
        yield from _build_leaderboard(ranking)


def _build_leaderboard(ranking: list[Candidate]) -> Iterator[Block]:
    result, summary = ranking[0].result, ranking[0].summary
    validation, test = f"validation {METRICS[result.case.metric].title}", format_score_title(result)
    has_names = len({each.result.case.name for each in ranking}) > 1
    rows = [
        [
            *(str(rank), _describe_sweep_settings(each, has_names), each.summary.backend),
            units.format_score(each.validation_score),
            units.format_score(each.summary.get_mean_score(result.score_key)),
            units.format_warm_time(each.summary),
        ]
        for rank, each in enumerate(ranking[:MAX_ROWS], 1)
    ]
    yield Heading(f"Leaderboard: {result.case.dataset}")
    header = ["#", "case", "backend", validation, test, "warm fit"]
    yield drop_empty_columns(TextTable(header, rows, "rllrrr"))
    if len(ranking) > MAX_ROWS:
        yield Line(f"Showing the top {MAX_ROWS} of {len(ranking):,}. results.csv has all.", "quiet")
    interval = estimate_score_interval(summary, result.score_key)
    score = units.format_score_with_interval(interval, "95% CI") or rows[0][4]
    winner = format_model_name(result, summary) + (f" ({rows[0][1]})" if rows[0][1] else "")
    yield Line(f"The winner by {validation} is {winner}. Its {test} is {score}.")


def _describe_sweep_settings(candidate: Candidate, has_name: bool) -> str:
    """Return the case's title without the sweep axes that do not affect this backend's model."""
    case, summary = candidate.result.case, candidate.summary
    ignores_recipe = summary.name in BUILTIN and not BUILTIN[summary.name].uses_recipe
    sweep = {
        axis.rpartition(".")[2]: value
        for axis, value in case.sweep.items()
        if axis.rpartition(".")[0] in ("", summary.backend, summary.name)
        and not (ignores_recipe and axis in RECIPE_OPTION_NAMES - {"scale", "validation"})
    }
    title = format_case_title(case.name, sweep)
    return title if has_name else title.removeprefix(case.name).removeprefix(", ")
