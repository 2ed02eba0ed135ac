"""Warnings about a case's scores and times, and the reasons why backends failed."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator

from bench.cases.network import build_layers
from bench.formatting import format_list
from bench.metrics import METRICS
from bench.report import units
from bench.report.recipe import has_dropout
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.record import Record
from bench.results.stats import MIN_SAMPLES

CORE_LATENCY_WARNING = (
    "In some rounds the host moved this machine's CPU cores further apart. The higher latency "
    "between cores slows multithreaded fits."
)
# The user can do nothing about these, so the terminal summary omits them.
REPORT_ONLY_WARNINGS = frozenset({CORE_LATENCY_WARNING})


def collect_warnings(result: CaseResult) -> list[str]:
    """Return the warnings about a case's data, scores and times."""
    records = (record for summary in result.summaries for record in summary.records)
    return [
        *list_data_warnings(result),
        *(warn_if_unstable(records) or warn_if_scores_diverge(result)),
        *_warn_if_gpu_unused(result),
        *_warn_if_overfitting(result),
        *_warn_if_no_better_than_baseline(result),
        *_warn_if_timing_unreliable(result),
    ]


def list_failures_and_warnings(result: CaseResult, excluded: Container[str] = ()) -> list[str]:
    """Return a case's distinct failures and warnings, except those in `excluded`."""
    messages = dict.fromkeys(_describe_failures(result) + collect_warnings(result))
    return [text for text in messages if text not in excluded]


def group_warnings_across_cases(results: list[CaseResult], min_cases: int) -> dict[str, str]:
    """Map each warning that occurs in at least `min_cases` cases to a text naming those cases."""
    case_titles = defaultdict(list)
    for result in results:
        for text in list_failures_and_warnings(result):
            case_titles[text].append(result.case.title)
    grouped = {}
    for text, titles in case_titles.items():
        if len(titles) < min_cases:
            continue
        scope = "All cases" if len(titles) == len(results) > 2 else format_list(titles, 2)
        grouped[text] = f"{scope}: {text}"
    return grouped


def list_data_warnings(result: CaseResult) -> list[str]:
    """Return the distinct warnings stored in a case's records."""
    records = (record for summary in result.summaries for record in summary.records)
    return list(dict.fromkeys(text for record in records for text in record.warnings))


def format_backend_names(summaries: list[BackendSummary]) -> str:
    return format_list((summary.backend for summary in summaries), 20)


def warn_if_unstable(records: Iterable[Record]) -> list[str]:
    """Return a warning if the reference's loss rose, or rounding errors changed its result."""
    step_counts = [
        (record.verification.proven_steps, record.training.steps)
        for record in records
        if record.verification.proven_steps is not None
        and not record.verification.prefix_only
        and (
            record.verification.proven_steps != record.training.steps
            or record.verification.loss_rises
        )
    ]
    if not step_counts:
        return []
    verified_steps, total_steps = min(step_counts)
    symptom = (
        "the training loss ends higher than it started"
        if verified_steps == total_steps
        else "rounding errors alone change the result of training"
    )
    return [
        f"The recipe is unstable: {symptom}. The maths is verified up to step "
        f"{verified_steps:,} of {total_steps:,}. Try a lower --lr."
    ]


def warn_if_scores_diverge(result: CaseResult) -> list[str]:
    """Return a warning if the recipe backends' scores differ by more than the tolerance.

    The whole fit is verified in float64, so only the scores can reveal a fault in float32.
    """
    if has_dropout(result.case.options):
        return []
    scores = [
        s for each in result.ranked if (s := each.get_mean_score(result.score_key)) is not None
    ]
    if not scores or max(scores) - min(scores) <= result.get_score_tolerance(result.ranked[0]):
        return []
    lowest, highest = map(units.format_score, (min(scores), max(scores)))
    return [
        f"The recipe backends' scores range from {lowest} to {highest}, which is more than "
        "rounding usually explains. Either the recipe amplifies rounding errors, or a backend is "
        "wrong only in float32. To find out which, rerun with --dtype float64."
    ]


def _describe_failures(result: CaseResult) -> list[str]:
    """Return a line for each distinct status and reason, naming the backends that have it."""
    by_cause: dict[tuple[str, str], list[BackendSummary]] = defaultdict(list)
    for summary in result.summaries:
        record = summary.record
        if record.reason:
            by_cause["differs" if summary.ok else record.status, record.reason].append(summary)
    return [
        f"{format_backend_names(summaries)}: {status}: {reason}"
        for (status, reason), summaries in by_cause.items()
    ]


def _warn_if_gpu_unused(result: CaseResult) -> Iterator[str]:
    if on_cpu := [summary for summary in result.summaries if summary.record.environment.gpu_unused]:
        yield (
            f"{format_backend_names(on_cpu)} ran on the CPU although this machine has a GPU. "
            "Run `python -m bench list` to see why."
        )


def _warn_if_overfitting(result: CaseResult) -> Iterator[str]:
    epochs = (summary.records[0].training.overfits_from for summary in result.summaries)
    epoch = next((epoch for epoch in epochs if epoch is not None), None)
    if epoch is not None and not result.case.is_tuned and build_layers(result.case.options):
        yield (
            f"The network overfits: after epoch {max(1, epoch)}, its test loss rises while its "
            "training loss falls. Add --validation 0.2 --patience 5 for early stopping, or omit "
            "all recipe options so that SameFit selects the recipe."
        )


def _warn_if_no_better_than_baseline(result: CaseResult) -> Iterator[str]:
    baseline_score = result.get_signed_score(result.baseline) if result.baseline else None
    if baseline_score is None:
        return
    if no_better := [
        summary
        for summary in result.finished
        if summary is not result.baseline
        and (score := result.get_signed_score(summary)) is not None
        and score <= baseline_score + 1e-6
    ]:
        title = METRICS[result.case.metric].title
        yield f"{format_backend_names(no_better)} scored no better than the baseline in {title}."


def _warn_if_timing_unreliable(result: CaseResult) -> Iterator[str]:
    if result.was_busy:
        yield (
            f"Other processes kept {result.other_load:.1f} CPU cores busy, which inflates the "
            "times. Rerun on an idle machine."
        )
    if result.has_core_latency_shift:
        yield CORE_LATENCY_WARNING
    if unranked := [
        summary for summary in result.summaries if summary.has_parity and not summary.ratio
    ]:
        yield (
            "Not ranked, because the hardware or thread count was different: "
            f"{format_backend_names(unranked)}."
        )
    if noisy := result.noisy:
        options = result.case.options
        advice = (
            f"increase --repeats (currently {options.repeats})"
            if options.repeats
            else f"increase --budget (currently {options.budget:g} s per backend)"
        )
        yield (
            f"Timing is noisy for {format_backend_names(noisy)}: the 95% CI is ±10% or wider. "
            f"To take more timing samples, {advice}."
        )
    undersampled = [
        summary
        for summary in result.finished
        if len(summary.times) < MIN_SAMPLES and summary.backend != result.case.script
    ]
    if undersampled and result.case.options.repeats is None:
        yield (
            f"{format_backend_names(undersampled)} ran too slowly to be timed {MIN_SAMPLES} times, "
            f"the minimum for a confidence interval. Add --repeats {MIN_SAMPLES} to get one."
        )
