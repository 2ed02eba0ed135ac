"""A case's findings as sentences, shared by the terminal, `results.md` and `report.html`."""

from collections.abc import Iterator

from backends.catalog import BUILTIN
from bench.cases.versions import list_old_new_backend_pairs
from bench.formatting import format_count, format_list
from bench.metrics import METRICS
from bench.report import units
from bench.report.best_model import (
    describe_baseline_score,
    describe_best_score,
    describe_tie_uncertainty,
)
from bench.report.diagnostics import format_backend_names, warn_if_scores_diverge
from bench.report.recipe import has_dropout
from bench.results.backend_summary import BackendSummary, is_clearly_slower
from bench.results.case_result import CaseResult
from bench.results.stage_results import ParityVerdict
from bench.results.sweeps import Sweep

EXPERT_VARIANTS = {name: entry.expert for name, entry in BUILTIN.items() if entry.expert}
EXTRAPOLATION_LEGEND = "~ marks a time that is extrapolated from the first steps of a slow fit."


def list_main_findings(result: CaseResult) -> list[str]:
    """Return the fastest backend, the best score, and any finding that an option requested."""
    findings = (
        *(_describe_fastest_warm_time(result, ranking) for ranking in result.rankings),
        describe_best_score(result),
        _describe_time_to_reach(result),
        _describe_parity_failures(result),
        *_compare_times_across_environments(result),
    )
    return [*filter(None, findings)]


def list_all_findings(result: CaseResult) -> list[str]:
    """Return the main findings, plus those on cold start, the baseline and parity."""
    speeds = [
        describe_fastest(result, ranking)
        for ranking in result.rankings
        for describe_fastest in (_describe_fastest_warm_time, _describe_fastest_cold_start)
    ]
    best_score = describe_best_score(result)
    score_details = describe_tie_uncertainty(result), describe_baseline_score(result)
    findings = (
        *speeds,
        best_score and " ".join(filter(None, [best_score, *score_details])),
        _describe_time_to_reach(result),
        _describe_parity_failures(result) or _describe_parity(result),
        *_compare_times_across_environments(result),
    )
    return [*filter(None, findings)]


def list_extrapolation_notes(result: CaseResult) -> list[str]:
    """Return a note on the case's extrapolated times, or `[]` if it has none."""
    if not any(summary.is_extrapolated for summary in result.summaries):
        return []
    return [f"{EXTRAPOLATION_LEGEND} {describe_prefix_verification(result)}".strip()]


def describe_prefix_verification(result: CaseResult) -> str:
    """Name the backends that were verified only on the prefix of an extrapolated fit."""
    if not (
        summaries := [each for each in result.summaries if each.record.verification.prefix_only]
    ):
        return ""
    return (
        f"For {format_backend_names(summaries)}, the maths is verified on the first steps only. "
        "Add --prove-whole to verify the whole fit."
    )


def format_device_suffix(result: CaseResult, ranking: list[BackendSummary]) -> str:
    """Return ` on the GPU` or ` on the CPU` for `ranking`, or `""` if the case used one device."""
    if not result.uses_both_devices:
        return ""
    return " on the GPU" if ranking[0].record.environment.device == "cuda" else " on the CPU"


def find_fastest_cold_start(ranking: list[BackendSummary]) -> BackendSummary:
    return min(ranking, key=lambda summary: summary.cold_s or 0)


def describe_untimed_expert_variants(results: list[CaseResult]) -> str:
    """Return advice to time the expert variants, if the run has only the tutorial-style ones."""
    finished = {summary.backend for result in results for summary in result.finished}
    tutorial_backends = [
        name
        for name, expert in EXPERT_VARIANTS.items()
        if name in finished and expert not in finished
    ]
    if not tutorial_backends or not any(len(result.ranked) > 2 for result in results):
        return ""
    experts = format_list(dict.fromkeys(EXPERT_VARIANTS[name] for name in tutorial_backends))
    return (
        f"This run timed {format_list(tutorial_backends)} with their usual, unoptimised training "
        'loops. Before you choose a framework, rerun with "--backends all" to add the optimised '
        f"versions ({experts})."
    )


def describe_crossovers(sweep: Sweep) -> Iterator[str]:
    """Yield a sentence for each value in `sweep` at which one backend overtakes another."""
    preposition, verb = ("At", "becomes") if sweep.is_ordered else ("On", "is")
    for each in sweep.find_crossovers():
        is_row_count = sweep.axis == "predict_rows"
        value = f"{each.value} {sweep.axis_title}" if is_row_count else f"{sweep.axis} {each.value}"
        yield f"{preposition} {value}, {each.faster} {verb} faster than {each.slower}."


def _describe_fastest_warm_time(result: CaseResult, ranking: list[BackendSummary]) -> str:
    first, second, *_ = ranking
    assert second.ratio
    label = f"Fastest backend for the recipe{format_device_suffix(result, ranking)}"
    time = f"{units.format_warm_time(first)} per warm {result.case.timed_operation}"
    if first.rank is None or second.rank is None:
        return f"{label}: {first.backend}, at {time}. Too few rounds were timed to confirm this."
    if len(tied := [summary for summary in ranking if summary.rank == 1]) > 1:
        return f"{label}: a tie between {format_backend_names(tied)}, at about {time}."
    ratio = second.ratio
    speedup = f"{units.format_number(ratio.value)}x as fast as {second.backend}"
    if ratio.low and ratio.high:
        low, high = map(units.format_number, (ratio.low, ratio.high))
        speedup += f" (95% CI {low}x to {high}x)"
    return f"{label}: {first.backend}, at {time}. That is {speedup}."


def _describe_fastest_cold_start(result: CaseResult, ranking: list[BackendSummary]) -> str:
    fastest, operation = find_fastest_cold_start(ranking), result.case.timed_operation
    label = f"Fastest cold start for the recipe{format_device_suffix(result, ranking)}"
    text = (
        f"{label}: {fastest.backend}, at {units.format_seconds(fastest.cold_s)} "
        f"from process launch to the end of the first {operation}."
    )
    if break_evens := [
        f"{summary.backend} after {format_count(count, operation)}"
        for summary in ranking
        if (count := summary.count_fits_to_break_even(fastest))
    ]:
        text += f" In total time, it is overtaken by {format_list(break_evens)}."
    return text


def _describe_time_to_reach(result: CaseResult) -> str:
    threshold = result.case.options.reach
    if threshold is None or not result.ranked:
        return ""
    target_score = f"a test {METRICS[result.case.metric].title} of {threshold:g}"
    first = result.ranked[0]
    if first.reach_s is None:
        epochs = first.record.training.epochs or result.case.options.epochs
        return f"The recipe does not reach {target_score} in {epochs} epochs."
    reach_epochs = format_list(
        dict.fromkeys(str(record.training.reach_epoch) for record in first.records)
    )
    return (
        f"The recipe reaches {target_score} at epoch {reach_epochs}. All recipe backends share one "
        'learning curve, so "to reach" is that epoch times each backend\'s time per epoch.'
    )


def _describe_parity_failures(result: CaseResult) -> str:
    if not (
        differing := [
            each for each in result.finished if each.record.parity is ParityVerdict.DIFFERS
        ]
    ):
        return ""
    names = format_backend_names(differing)
    return f"Maths: {names} did not follow the recipe, and so cannot be ranked."


def _describe_parity(result: CaseResult) -> str:
    verified = [summary for summary in result.summaries if summary.has_parity]
    if len(verified) < 2:
        return ""
    quantifier = "both" if len(verified) == 2 else f"all {len(verified)}"
    if result.case.measures_prediction:
        return (
            f"Maths: given the same weights, {quantifier} runtimes returned the same outputs, "
            "apart from rounding."
        )
    max_error = max(record.verification.error or 0 for each in verified for record in each.records)
    text = (
        f"Maths: the same in {quantifier} recipe backends, with a maximum error of "
        f"{max_error:.0e} in float64."
    )
    if partly_verified := [summary for summary in verified if summary.is_partly_verified]:
        text += f" For {format_backend_names(partly_verified)}, only the first steps were verified."
    scores = {units.format_score(summary.get_mean_score(result.score_key)) for summary in verified}
    if len(scores) > 1 and not (warn_if_scores_diverge(result) or has_dropout(result.case.options)):
        text += " The recipe backends' scores differ only by rounding."
    return text


def _compare_times_across_environments(result: CaseResult) -> Iterator[str]:
    """Compare a backend's time in each environment with the first one, regardless of parity."""
    by_label = {summary.backend: summary for summary in result.finished}
    for labels in list_old_new_backend_pairs(result.case.options):
        old, new = map(by_label.get, labels)
        if not (old and new and old.record.conditions == new.record.conditions):
            continue
        speed = (
            "slower"
            if is_clearly_slower(new, old)
            else "faster"
            if is_clearly_slower(old, new)
            else None
        )
        conclusion = f"it is {speed}" if speed else "there is no clear difference"
        changes = ", ".join(
            f"{package} {version} to {new.record.environment.versions[package]}"
            for package, version in old.record.environment.versions.items()
            if new.record.environment.versions.get(package, version) != version
        )
        yield (
            f"{new.backend} takes {units.format_ratio(new.compute_time_ratio(old))} as long as "
            f"{old.backend}, so {conclusion}. Version changes: {changes or 'none'}."
        )
