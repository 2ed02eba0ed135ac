"""Compare the old and new version of each backend, and decide whether the new one regressed."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bench.cases.case import Case
from bench.cases.versions import list_old_new_backend_pairs
from bench.metrics import METRICS
from bench.options.groups import GateOptions
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import CaseResult
from bench.results.ranking import build_case_results
from bench.results.record import Record
from bench.results.stats import MIN_SAMPLES, Estimate

Verdict = Literal["pass", "unsure", "fail"]
Finding = tuple[Verdict, str]

TOO_FEW_FITS: Finding = (
    "unsure",
    f"too few fits for an interval; use --repeats {MIN_SAMPLES} or more",
)


@dataclass(frozen=True)
class Change:
    """One backend on one case, before and after."""

    title: str
    old: BackendSummary
    new: BackendSummary | None
    score_name: str
    findings: tuple[Finding, ...] = ()
    ratio: Estimate | None = None
    """The new warm-fit time divided by the old."""
    corrected_ratio: float | None = None
    """Between two runs, `ratio` corrected for the change in machine speed."""

    @property
    def verdict(self) -> Verdict:
        return get_worst_verdict(verdict for verdict, _ in self.findings)

    def with_findings(self, *findings: Finding) -> "Change":
        return replace(self, findings=self.findings + findings)


@dataclass(frozen=True)
class Comparison:
    changes: tuple[Change, ...]
    limit: float
    differences: tuple[tuple[str, str, str], ...] = ()
    """`(name, old value, new value)` for each setting that differs between two runs."""

    @property
    def verdict(self) -> Verdict:
        return (
            get_worst_verdict(change.verdict for change in self.changes)
            if self.changes
            else "unsure"
        )


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=("pass", "unsure", "fail").index, default="pass")


def evaluate_old_new_change(
    change: Change,
    result: CaseResult,
    gate: GateOptions,
    evaluate_time: Callable[[Change, BackendSummary, float], Change],
    mismatches: Sequence[Finding] = (),
) -> Change:
    """Return `change` with findings on status, parity, score and time.

    `result` is the old version's case. With any `mismatches`, score and time are not compared.
    """
    old, new = change.old, change.new
    if new is None or not new.ok:
        return change.with_findings(
            ("fail", f"was ok, and is now {new.record.status if new else 'missing'}")
        )
    if old.has_parity and not new.has_parity:
        change = change.with_findings(
            ("fail", f"lost parity: {new.record.reason or 'it is now a non-recipe backend'}")
        )
    if mismatches:
        return change.with_findings(*mismatches)
    metric, old_score, new_score = (
        METRICS[result.case.metric],
        *(summary.get_mean_score(change.score_name) for summary in (old, new)),
    )
    tolerance = (
        result.get_score_tolerance(old) if gate.score_tolerance is None else gate.score_tolerance
    )
    if (
        old_score is not None
        and new_score is not None
        and metric.sign * (old_score - new_score) > tolerance
    ):
        change = change.with_findings(
            ("fail", f"{metric.title} worsened by more than {tolerance:.3g}")
        )
    timed = evaluate_time(change, new, gate.slowdown_limit)
    return replace(timed, findings=change.findings) if old is result.baseline else timed


def evaluate_paired_gate(results: Sequence[CaseResult]) -> Comparison | None:
    """Compare the versions timed in the same run, or return `None` without `--fail-above`."""
    gated = [result for result in results if result.case.options.fail_above]
    changes = tuple(
        change for result in gated for change in _evaluate_old_new_backend_pairs(result)
    )
    return Comparison(changes, gated[0].case.options.slowdown_limit) if gated else None


def is_time_gate_decided(case: Case, records: Sequence[Record]) -> bool:
    """Return whether every pair's time ratio has its whole interval on one side of the limit."""
    changes = (
        change
        for result in build_case_results([case], records)
        for change in _iter_old_new_backend_pairs(result)
    )
    timed = (
        _evaluate_paired_time(change, change.new, case.options.slowdown_limit)
        for change in changes
        if change.new
    )
    return all(change.verdict != "unsure" for change in timed)


def _iter_old_new_backend_pairs(result: CaseResult) -> Iterator[Change]:
    summaries = {each.backend: each for each in result.summaries}
    for old_label, new_label in list_old_new_backend_pairs(result.case.options):
        if old_label in summaries:
            title = f"{result.case.title}: against {old_label}"
            yield Change(title, summaries[old_label], summaries.get(new_label), result.score_key)


def _evaluate_old_new_backend_pairs(result: CaseResult) -> Iterator[Change]:
    for change in _iter_old_new_backend_pairs(result):
        old, new = change.old.record, change.new and change.new.record
        if not change.old.ok or old.has_failed:
            yield evaluate_unusable_old_version(change)
        else:
            mismatches: list[Finding] = []
            old_device = old.environment.device
            if new and (new.environment.device, new.conditions) != (old_device, old.conditions):
                reason = f"ran on {new.environment.device}, and {old.backend} on {old_device}"
                mismatches.append(("unsure", reason))
            yield evaluate_old_new_change(
                change, result, result.case.options, _evaluate_paired_time, mismatches
            )


def evaluate_unusable_old_version(change: Change) -> Change:
    """Fail if the new version failed too. Otherwise there is nothing to compare it with."""
    if change.new and change.new.record.has_failed:
        return change.with_findings(("fail", f"{_describe_state(change.new)} in the new version"))
    reason = f"{change.old.backend} {_describe_state(change.old)} in the old version"
    return change.with_findings(("unsure", f"{reason}, so there is nothing to compare with"))


def _describe_state(summary: BackendSummary) -> str:
    return "fails the parity check" if summary.ok else f"has the status {summary.record.status}"


def get_slowdown_verdict(ratio: Estimate, limit: float) -> Verdict:
    """Return `pass` or `fail` if the interval is on one side of `1 + limit`, else `unsure`."""
    if ratio.high is not None and ratio.high <= 1 + limit:
        return "pass"
    return "fail" if ratio.low is not None and ratio.low > 1 + limit else "unsure"


def _evaluate_paired_time(change: Change, new: BackendSummary, limit: float) -> Change:
    change = replace(change, ratio=(ratio := new.compute_time_ratio(change.old)))
    if ratio.low is None:
        return change.with_findings(TOO_FEW_FITS)
    match get_slowdown_verdict(ratio, limit):
        case "fail":
            return change.with_findings(("fail", f"more than {limit:.0%} slower"))
        case "unsure":
            reason = f"the interval includes the limit of {limit:.0%} slower; raise --budget"
            return change.with_findings(("unsure", reason))
    return change
