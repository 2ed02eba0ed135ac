"""Summarise a run: briefly for the terminal, and in full for `results.md`."""

import shlex
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import groupby

from backends import Array
from bench.cases.case import DETAILED_CASES
from bench.formatting import format_count
from bench.metrics import METRICS
from bench.report import diagnostics, findings, recipe, units
from bench.report.comparison import ComparisonReport
from bench.report.document import Block, Heading, Line, TextTable, drop_empty_columns
from bench.report.leaderboard import build_leaderboards
from bench.report.save_command import build_save_commands
from bench.report.script import build_script_profile_blocks
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.plot_data import PlotData
from bench.results.run import StoredRun
from bench.results.stage_results import ParityVerdict
from bench.results.store import Manifest
from bench.results.sweeps import build_sweeps, compute_overall_ranks

MAX_OVERVIEW_ROWS = 60
MAX_SENTENCES = 30
MAX_COEFFICIENTS = 10

CellFormatter = Callable[[BackendSummary], str]
Column = tuple[str, str, CellFormatter]
"""A title, an alignment (`l` or `r`), and the function that formats a row's cell."""


def build_terminal_summary(run: StoredRun) -> list[Block]:
    """Return only what a user acts on: tables, main findings, warnings and the next command."""
    results = run.results
    shared_warnings = _group_shared_warnings(results)
    excluded = {*shared_warnings, *diagnostics.REPORT_ONLY_WARNINGS}
    blocks: list[Block] = []
    for result in results if len(results) <= DETAILED_CASES else ():
        legend = (Line(text, "quiet") for text in _list_legend_entries(result))
        blocks += [
            *_build_case_table(result),
            *(line for line in legend if line not in blocks),
            *map(Line, findings.list_main_findings(result)),
            *(Line(text, "quiet") for text in recipe.list_actionable_notes(result)),
            *_build_warning_lines(result, excluded),
        ]
    for text in diagnostics.REPORT_ONLY_WARNINGS:
        shared_warnings.pop(text, None)
    return [*blocks, *_build_run_sections(run, [*shared_warnings.values()])]


def build_full_summary(run: StoredRun) -> list[Block]:
    """Return the terminal summary's content, plus method notes and secondary findings."""
    results = run.results
    shared_warnings = _group_shared_warnings(results)
    blocks: list[Block] = []
    for result in results if len(results) <= DETAILED_CASES else ():
        blocks += [
            *_build_case_table(result),
            *(Line(text, "quiet") for text in findings.list_extrapolation_notes(result)),
            *recipe.build_recipe_notes(result),
            *map(Line, findings.list_all_findings(result)),
            *_build_warning_lines(result, shared_warnings),
            *build_case_coefficient_table(run.directory.read_plot_data(result.case.id), result),
        ]
    return [*blocks, *_build_run_sections(run, [*shared_warnings.values()])]


def build_provenance_table(run: StoredRun) -> list[Block]:
    """Return a table of the command, machine and package versions that produced `run`."""
    manifest: Manifest = run.manifest
    hardware = dict.fromkeys(record.environment.hardware for record in run.records)
    threads = sorted(
        {record.environment.threads for record in run.records if record.environment.threads}
    )
    blas = sorted(
        {name for record in run.records for name in record.environment.blas.split(", ") if name}
    )
    versions = {pair for record in run.records for pair in record.environment.versions.items()}
    packages = [("samefit", manifest.versions["samefit"]), *sorted(versions)]
    rows = [
        ("command", manifest.command),
        ("started", manifest.started),
        (
            "machine",
            f"{'; '.join(hardware)}; {manifest.machine.cores} cores; {manifest.machine.system}",
        ),
        (
            "GPU used",
            ", ".join(
                sorted({record.environment.gpu for record in run.records if record.environment.gpu})
            ),
        ),
        ("commit", manifest.commit),
        ("threads", ", ".join(map(str, threads))),
        ("BLAS", ", ".join(blas)),
        ("versions", ", ".join(f"{name} {version}" for name, version in packages)),
    ]
    return [Heading("This run"), TextTable(("", ""), [row for row in rows if row[1]], "ll")]


def build_results_table(result: CaseResult) -> TextTable:
    """Return a row per backend, with a section for each device's ranking and one for the rest."""
    titles, alignments, formatters = zip(*_build_results_table_columns(result), strict=True)
    rows: list[list[str]] = []
    for _, section in groupby(
        result.summaries, key=lambda each: each.has_parity and each.record.environment.device
    ):
        if rows:
            rows.append([])
        rows += [[format_cell(summary) for format_cell in formatters] for summary in section]
    return drop_empty_columns(TextTable(titles, rows, "".join(alignments)))


def build_case_coefficient_table(plot_data: PlotData, result: CaseResult) -> list[Block]:
    """Return a table of a case's linear models in the data's original units, if they are small."""
    keys = {summary.backend: f"coefficients/{summary.backend}" for summary in result.finished}
    models = {name: plot_data[key] for name, key in keys.items() if key in plot_data}
    if len(result.ranked) > 2:  # the ranked backends all train the same model
        for summary in result.ranked[1:]:
            models.pop(summary.backend, None)
    return build_coefficient_table(
        plot_data.get("features", ()), models, bool(result.case.task.classes)
    )


def build_coefficient_table(
    features: Iterable[str], models: dict[str, Array], is_classification: bool
) -> list[Block]:
    """Return a column of coefficients per model, or `[]` if any is multi-output or too long."""
    if not models or any(m.shape[1] > 1 or len(m) > MAX_COEFFICIENTS for m in models.values()):
        return []
    rows = [
        [str(name), *(f"{coefficients[index, 0]:.6g}" for coefficients in models.values())]
        for index, name in enumerate([*features, "intercept"])
    ]
    title = "coefficient (log-odds)" if is_classification else "coefficient"
    return [TextTable([title, *models], rows, "l" + "r" * len(models))]


def _build_results_table_columns(result: CaseResult) -> list[Column]:
    def build_score_column(metric: str) -> Column:
        key = result.get_score_key(metric)
        title = METRICS[metric].title if result.has_test_rows else f"train {METRICS[metric].title}"
        return (
            title,
            "r",
            lambda each: units.format_score(each.get_mean_score(key), each.get_score_std(key)),
        )

    def format_ratio_to_fastest(summary: BackendSummary) -> str:
        is_fastest = any(summary is ranking[0] for ranking in result.rankings)
        return "1x" if is_fastest else units.format_ratio(summary.ratio)

    def limit_to_ranked_rows(format_cell: CellFormatter) -> CellFormatter:
        ranked = {each.backend for ranking in result.rankings for each in ranking}
        return lambda each: format_cell(each) if each.backend in ranked else ""

    case = result.case
    metrics = [case.metric]
    if not case.measures_prediction:  # otherwise p99 needs the width
        metrics = list(dict.fromkeys([case.metric, "accuracy" if case.task.classes else "r2"]))
    uses_gpu = any(each.record.environment.device == "cuda" for each in result.summaries)
    return [
        ("#", "r", limit_to_ranked_rows(lambda each: str(each.rank or ""))),
        ("backend", "l", lambda each: each.backend),
        ("device", "l", lambda each: each.record.environment.device if uses_gpu else ""),
        (f"warm {case.timed_operation}", "r", units.format_warm_time),
        ("95% CI", "r", lambda each: units.format_relative_error(each.warm_time)),
        ("p99", "r", lambda each: units.format_microseconds(each.p99_us)),
        ("vs fastest", "l", limit_to_ranked_rows(format_ratio_to_fastest)),
        ("cold start", "r", lambda each: units.format_seconds(each.cold_s)),
        ("to reach", "r", lambda each: units.format_seconds(each.reach_s)),
        *map(build_score_column, metrics),
        ("maths", "l", _format_parity),
        ("status", "l", lambda each: each.record.status),
    ]


def _format_parity(summary: BackendSummary) -> str:
    if summary.has_parity and summary.is_partly_verified:
        return "same (first steps)"
    return summary.record.parity if summary.ok else ""


def _build_case_table(result: CaseResult) -> Iterator[Block]:
    """Yield a case's heading, its line on data and recipe, and its results table."""
    case = result.case
    yield Heading(case.title + (f": {case.about}" if case.about else ""))
    yield Line(recipe.describe_data_and_recipe(result), "quiet")
    yield build_results_table(result)


def _list_legend_entries(result: CaseResult) -> Iterator[str]:
    """Yield an explanation of each marker in a case's results table."""
    is_prediction = result.case.measures_prediction
    if result.finished and not is_prediction:
        yield (
            "A warm fit is one complete training, without imports or compilation. A cold start "
            "runs from process launch to the end of the first fit."
        )
    verdicts = {summary.record.parity for summary in result.finished}
    if verdicts >= {ParityVerdict.SAME, ParityVerdict.OWN}:
        action, matched = ("run", "predictions") if is_prediction else ("train", "trained weights")
        yield (
            f'In the maths column, "same" marks the backends that {action} the same model. '
            f"Their {matched} match those of a NumPy reference implementation."
        )
        yield f'Backends marked "own" {action} a different model, and are shown for comparison.'
    if result.baseline:
        constant = "the most frequent class" if result.case.task.classes else "the mean"
        yield f"The baseline always predicts {constant}."
    if any(
        len({each.rank for each in ranking}) < len(ranking) and ranking[0].rank
        for ranking in result.rankings
    ):
        yield "Backends share a rank if their times are statistically tied."
    if any(summary.get_score_std(result.score_key) is not None for summary in result.finished):
        yield "Scores are the mean ± standard deviation over the folds or seeds."
    if any(summary.is_extrapolated for summary in result.summaries):
        yield findings.EXTRAPOLATION_LEGEND
    if text := findings.describe_prefix_verification(result):
        yield text


def _build_warning_lines(result: CaseResult, excluded: Container[str]) -> list[Line]:
    return [
        Line(text, "warning") for text in diagnostics.list_failures_and_warnings(result, excluded)
    ]


def _group_shared_warnings(results: list[CaseResult]) -> dict[str, str]:
    """Return the warnings to print once per run: all of them, if cases are not shown in detail."""
    return diagnostics.group_warnings_across_cases(
        results, min_cases=2 if len(results) <= DETAILED_CASES else 1
    )


def _build_run_sections(run: StoredRun, shared_warnings: list[str]) -> Iterator[Block]:
    """Yield the sections that cover the whole run and follow those of its cases."""
    results = run.results
    if len(results) > DETAILED_CASES:
        yield from _build_overview_table(results)
    elif shared_warnings:
        yield Heading("Warnings")
    yield from (Line(text, "warning") for text in shared_warnings[:MAX_SENTENCES])
    yield from _build_cross_case_sections(results)
    if run.manifest.script:
        yield from build_script_profile_blocks(run.manifest.script, results)
    for file in sorted(run.directory.damaged_files):
        yield Line(f"{file} is damaged, so some of its case's figures are missing.", "warning")
    if run.gate and not run.missing_record_count:
        yield from ComparisonReport(run.gate, paired=True).blocks
    elif not run.missing_record_count:
        yield from build_leaderboards(results)
    if next_steps := [*_list_next_steps(run)]:
        yield Heading("Next steps")
        yield from next_steps


def _list_next_steps(run: StoredRun) -> Iterator[Line]:
    if advice := findings.describe_untimed_expert_variants(run.results):
        yield Line(advice)
    if run.missing_record_count:
        missing = format_count(run.missing_record_count, "result")
        yield Line(f"The run is unfinished, with {missing} missing. To finish it:", "warning")
        yield Line(f"python -m bench run --resume {shlex.quote(str(run.path))}", "command")
    elif not run.gate:
        yield from build_save_commands(run.results)


def _build_overview_table(results: list[CaseResult]) -> Iterator[Block]:
    """Yield a table with one row per case, for runs with too many cases to show in detail."""
    rows = []
    for result in results[:MAX_OVERVIEW_ROWS]:
        first, *rest = result.rankings[0] if result.rankings else result.summaries[:1]
        second = f"{rest[0].backend} {units.format_number(rest[0].ratio.value)}x" if rest else ""  # type: ignore[union-attr]
        time = units.format_warm_time(first) or first.record.status
        best = result.best_scoring
        value = units.format_score(best.get_mean_score(result.score_key)) if best else ""
        title = METRICS[result.case.metric].title
        rows.append([result.case.title, first.backend, time, second, value and f"{title} {value}"])
    yield Heading(format_count(len(results), "case"))
    header = [
        "case",
        "fastest",
        f"warm {results[0].case.timed_operation}",
        "runner-up",
        "best score",
    ]
    yield TextTable(header, rows, "llrlr")
    if len(results) > MAX_OVERVIEW_ROWS:
        yield Line(f"Showing the first {MAX_OVERVIEW_ROWS} cases. results.csv has all.", "quiet")


def _build_cross_case_sections(results: list[CaseResult]) -> Iterator[Block]:
    if crossovers := [
        f"{sweep.title}: {text}"
        for sweep in build_sweeps(results)
        for text in findings.describe_crossovers(sweep)
    ]:
        yield Heading("Crossovers")
        yield from map(Line, crossovers[:MAX_SENTENCES])
    if ranks := compute_overall_ranks(results):
        rows = [
            [r.backend, f"{r.mean_rank:.1f}", f"{units.format_number(r.ratio)}x"] for r in ranks
        ]
        yield Heading(f"Speed over {format_count(ranks[0].case_count, 'case')}")
        yield TextTable(["backend", "mean rank", "vs fastest (geometric mean)"], rows, "lrr")
