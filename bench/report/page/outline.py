"""The page's sections, in order: the answer, then each case, then each table's profile."""

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from bench.cases.case import DETAILED_CASES
from bench.cases.network import has_embedding
from bench.data.profile import Profile
from bench.formatting import format_count, format_list
from bench.report import diagnostics, findings, recipe, summary, units
from bench.report.best_model import (
    build_score_interval_table,
    format_model_name,
    format_score_title,
)
from bench.report.comparison import ComparisonReport
from bench.report.document import Block, Heading, Line
from bench.report.leaderboard import build_leaderboards
from bench.report.page import tables
from bench.report.page.drawing.shapes import Figure
from bench.report.page.figures.data import plot_data_profile
from bench.report.page.figures.learning import plot_fitted_model, plot_learning_curves
from bench.report.page.figures.predictions import plot_predictions
from bench.report.page.figures.speed import plot_time_and_memory
from bench.report.page.figures.trends import plot_overall_ranks, plot_sweep
from bench.report.save_command import build_save_commands
from bench.report.script import build_script_profile_blocks
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.run import StoredRun
from bench.results.score_ranking import build_score_ranking
from bench.results.stage_results import ParityVerdict
from bench.results.sweeps import build_sweeps, compute_overall_ranks

MAX_SWEEPS = 18
MAX_EXPANDED_CASES = 3
SAME_MATHS_ONLY = "among backends with the same maths"


@dataclass(frozen=True)
class Gallery:
    figures: Sequence[Figure]


@dataclass(frozen=True)
class Tile:
    """One headline result, with a detail line and an optional warning."""

    label: str
    value: str
    detail: str
    warning: str = ""


@dataclass(frozen=True)
class Answer:
    tiles: Sequence[Tile]
    blocks: Sequence[Block]
    figures: Sequence[Figure]
    """The case's most informative figure, if it has any."""


Part = Block | Gallery | Answer


@dataclass(frozen=True)
class Section:
    kind: str
    """`answer`, `case`, `data` or `run`."""
    title: str
    subtitle: str
    parts: Sequence[Part]
    collapsed: bool = False
    anchor: str = ""
    details_anchor: str = ""
    """The anchor of the section with this case's details."""

    @property
    def figures(self) -> list[Figure]:
        return [f for p in self.parts if isinstance(p, Gallery | Answer) for f in p.figures]


def build_run_sections(run: StoredRun) -> list[Section]:
    results = run.results
    detailed = results[:DETAILED_CASES]
    stored_profiles = run.manifest.profiles
    problems = (
        dict.fromkeys(each.case.problem for each in detailed)
        or list(stored_profiles)[:MAX_EXPANDED_CASES]
    )
    profiles = {
        key: Profile.from_json(stored_profiles[key]) for key in problems if key in stored_profiles
    }
    collapsed, is_truncated = len(results) > MAX_EXPANDED_CASES, len(results) > len(detailed)
    shared_warnings = diagnostics.group_warnings_across_cases(
        results, min_cases=1 if is_truncated else 2
    )
    case_parts = [
        (r, *_build_case_parts(run, r, profiles.get(r.case.problem), shared_warnings))
        for r in detailed
    ]

    answers = [
        Section("answer", c.case.title, c.case.about, [answer], details_anchor=f"case-{c.case.id}")
        for c, answer, _ in case_parts
    ]
    if is_truncated:
        answers = [Section("answer", "Case by case", "", summary.build_full_summary(run))]
    commands, leaderboards = [*build_save_commands(results)], [*build_leaderboards(results)]
    if leaderboards and not is_truncated:
        answers.insert(0, Section("answer", "The best model", "", [*leaderboards, *commands]))
    if shared_warnings and not is_truncated:
        lines = [Line(text, "warning") for text in shared_warnings.values()]
        answers.append(Section("answer", "In several cases", "", lines))
    # In a sweep the trend matters most, so it comes before the individual cases.
    if is_truncated or any(each.case.sweep for each in results):
        sections = [*_build_status_section(run), *_build_cross_case_section(results), *answers]
    else:
        sections = [*_build_status_section(run), *answers, *_build_cross_case_section(results)]
    for result, answer, details in case_parts:
        parts = [answer, *details] if is_truncated else details
        sections += [
            Section(
                "case",
                result.case.title,
                result.case.about,
                parts,
                collapsed,
                f"case-{result.case.id}",
            )
        ]
    for key, profile in profiles.items():
        # A table can appear several times, with different features or targets.
        case_names = {each.case.name: None for each in detailed if each.case.problem == key}
        suffix = f", in {format_list(case_names)}" if case_names.keys() - {profile.name} else ""
        section = build_data_section(profile)
        if any(has_embedding(each.case.options) for each in detailed if each.case.problem == key):
            suffix += "; in a recipe with embeddings, they replace the one-hot columns"
        sections += [replace(section, subtitle=section.subtitle + suffix, collapsed=collapsed)]
    if script := run.manifest.script:
        _, *blocks = build_script_profile_blocks(script, results)
        sections.insert(bool(results), Section("answer", script.name, "time profile", blocks))
    return [
        *sections,
        Section("run", "This run", "", [*summary.build_provenance_table(run)[1:], *commands]),
    ]


def build_data_section(profile: Profile) -> Section:
    parts = [
        *map(Line, profile.summary),
        *(Line(warning, "warning") for warning in profile.warnings + profile.caveats),
        *_build_gallery("", plot_data_profile(profile)),
        *tables.build_column_statistics_table(profile),
    ]
    subtitle = "" if profile.target is None else f"predicting {profile.target}"
    return Section("data", profile.name, subtitle, parts)


def _build_status_section(run: StoredRun) -> Iterator[Section]:
    """Yield a section if `run` is unfinished or has a gate result."""
    if run.missing_record_count:
        missing = format_count(run.missing_record_count, "record")
        advice = f"This run is missing {missing}. To finish it, use run --resume DIR."
        yield Section("answer", "Unfinished", "", [Line(advice, "warning")])
    elif run.gate:
        yield Section("answer", "The gate", "", ComparisonReport(run.gate, paired=True).blocks)


def _build_cross_case_section(results: list[CaseResult]) -> Iterator[Section]:
    all_sweeps = build_sweeps(results)
    # Order one sweep of each option before the rest, so that a large grid shows all its axes.
    first_by_axis = {(sweep.name, sweep.axis): sweep for sweep in reversed(all_sweeps)}
    all_sweeps.sort(
        key=lambda each: (first_by_axis[each.name, each.axis] is not each, each.axis == "data")
    )
    figures = [
        *plot_overall_ranks(compute_overall_ranks(results)),
        *map(plot_sweep, all_sweeps[:MAX_SWEEPS]),
    ]
    parts = list(_build_gallery("", figures))
    if len(all_sweeps) > MAX_SWEEPS:
        parts += [Line(f"Showing {MAX_SWEEPS} of {len(all_sweeps):,} sweeps.", "quiet")]
    if parts:
        yield Section("answer", "Across cases", "", parts)


def _build_case_parts(
    run: StoredRun, result: CaseResult, profile: Profile | None, shared_warnings: Container[str]
) -> tuple[Answer, list[Part]]:
    """Return a case's `Answer`, and the parts of its detail section."""
    plot_data = run.directory.read_plot_data(result.case.id)
    target = profile.target if profile and profile.target else "target"
    labels = profile.labels if profile else [str(n) for n in range(result.case.task.classes)]
    speed_plots = list(plot_time_and_memory(result))
    model_plots = [
        *plot_fitted_model(result, plot_data, target, labels),
        *plot_predictions(result, plot_data, labels),
        *plot_learning_curves(result, plot_data),
    ]
    primary_plots = speed_plots if len(result.ranked) > 1 or not model_plots else model_plots
    headline_plots = [primary_plots.pop(0)] if primary_plots else []
    warnings = diagnostics.list_failures_and_warnings(result, shared_warnings)
    advice = findings.describe_untimed_expert_variants(run.results)
    blocks: list[Block] = [
        *map(
            Line,
            findings.list_all_findings(result)
            if speed_plots
            else ["No backend produced a result."],
        ),
        *([Line(advice, "warning")] if advice and result is run.results[0] else []),
        *(Line(warning, "warning") for warning in warnings),
        Line(recipe.describe_data_and_recipe(result), "quiet"),
    ]
    if primary_plots is model_plots:
        blocks += tables.build_small_coefficient_table(result, plot_data)
    details: list[Part] = [
        summary.build_results_table(result),
        *(Line(text, "quiet") for text in findings.list_extrapolation_notes(result)),
        *recipe.build_recipe_notes(result),
        *_build_gallery("Time and memory", speed_plots),
        *tables.build_time_and_memory_table(result),
        *_build_gallery("The model", model_plots),
        *build_score_interval_table(result),
        *tables.build_score_table(result),
        *tables.build_layer_table(result),
        *tables.build_coefficient_table(result, plot_data, labels),
    ]
    return Answer(list(_build_headline_tiles(result)), blocks, headline_plots), details


def _build_gallery(title: str, figures: Iterable[Figure]) -> Iterator[Part]:
    if items := list(figures):
        yield from [Heading(title)] if title else []
        yield Gallery(items)


def _build_headline_tiles(result: CaseResult) -> Iterator[Tile]:
    ranked, best = result.ranked, result.best_scoring
    for ranking in result.rankings:
        first, second, *_ = ranking
        cold, location = (
            findings.find_fastest_cold_start(ranking),
            findings.format_device_suffix(result, ranking),
        )
        assert second.ratio
        lead = f"{units.format_number(second.ratio.value)}x as fast as {second.backend}"
        lead = {None: "too few fits to rank", 1: "no clear lead"}.get(second.rank, lead)
        warm_time = units.format_warm_time(first)
        detail = f"{warm_time} per {result.case.timed_operation}, {SAME_MATHS_ONLY}; {lead}"
        warning = _get_timing_warning(result, [first, second])
        yield Tile(f"Fastest warm{location}", first.backend, detail, warning)
        detail = f"{units.format_seconds(cold.cold_s)} from launch, {SAME_MATHS_ONLY}"
        yield Tile(f"Fastest cold{location}", cold.backend, detail, _get_timing_warning(result, []))
    if (
        not result.rankings
        and (only_backend := next(iter(ranked), best))
        and only_backend.warm_time
    ):
        yield Tile(
            f"Warm {result.case.timed_operation}",
            units.format_warm_time(only_backend),
            only_backend.backend,
            _get_timing_warning(result, [only_backend]),
        )
    if score_ranking := build_score_ranking(result):
        title, names = (
            format_score_title(result),
            [format_model_name(result, each) for each in score_ranking.tied_models],
        )
        label, winner = (
            f"{'Best' if score_ranking.has_intervals else 'Top'} {title}",
            format_model_name(result, score_ranking.best),
        )
        if score_ranking.has_intervals and (names[1:] or not score_ranking.is_better_than_baseline):
            tied = names if score_ranking.is_better_than_baseline else [*names, "baseline"]
            label, winner = f"No clear winner in {title}", f"tied: {format_list(tied)}"
        warnings = diagnostics.list_data_warnings(result)
        more = f" See {len(warnings) - 1} more below." if len(warnings) > 1 else ""
        warning = warnings[0].partition(". ")[0].rstrip(".") + f".{more}" if warnings else ""
        yield Tile(label, units.format_score(score_ranking.best_score), winner, warning)
    verified = [
        each
        for each in result.finished
        if each.record.parity in (ParityVerdict.SAME, ParityVerdict.DIFFERS)
    ]
    if len(verified) > 1:
        same_count = sum(each.has_parity for each in verified)
        is_unstable = diagnostics.warn_if_unstable(s.record for s in verified)
        warning = "The recipe is numerically unstable." if is_unstable else ""
        detail = "verified against NumPy"
        if partial_count := sum(each.has_parity and each.is_partly_verified for each in verified):
            detail += f"; {partial_count} on the first steps only"
        yield Tile("Same maths", f"{same_count} of {len(verified)}", detail, warning)


def _get_timing_warning(result: CaseResult, summaries: list[BackendSummary]) -> str:
    """Return a warning if the machine was busy or any of `summaries` is noisy, else `""`."""
    if result.was_busy:
        return "Timed on a busy machine."
    return "Timing noise exceeds 10 %." if any(s in result.noisy for s in summaries) else ""
