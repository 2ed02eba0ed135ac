"""Compare two stored runs, correcting for the change in machine speed between them."""

from dataclasses import replace
from statistics import median

import numpy as np

from bench.errors import Status
from bench.formatting import format_list
from bench.options.data import SplitOptions
from bench.options.declare import format_option_value
from bench.options.groups import GateOptions
from bench.options.recipe import NetworkOptions, TrainingOptions
from bench.results.backend_summary import BackendSummary
from bench.results.case_result import BUSY_CORES, CORE_LATENCY_SHIFT, CaseResult
from bench.results.comparison import (
    TOO_FEW_FITS,
    Change,
    Comparison,
    Finding,
    evaluate_old_new_change,
    evaluate_unusable_old_version,
)
from bench.results.run import StoredRun
from bench.results.stats import TIE_RATIO, Estimate, estimate_median, estimate_unpaired_ratio

# Above this change in machine speed, a passing time is reported as unsure.
MAX_DRIFT = 1.25
# A backend can drift more than the calibration load, by the load's spread to this power.
SPREAD_EXPONENT = 0.3
SCRIPT_ADVICE = "a script's time is comparable only within one run; use run --script with --against"
WORKLOAD_OPTIONS = [*vars(SplitOptions()), *vars(NetworkOptions()), *vars(TrainingOptions())]
WORKLOAD_OPTIONS += ["seeds", "measure", "predict_rows"]


def compare_runs(old: StoredRun, new: StoredRun, gate: GateOptions) -> Comparison:
    new_results = _index_by_title(new)
    changes = []
    for title, result in _index_by_title(old).items():
        new_result = new_results.get(title)
        if new_result is None and len(old.results) == len(new.results) == 1:
            new_result = new.results[0]
        changes += [
            _compare_backend_across_runs(result, new_result, each, gate)
            for each in result.summaries
            if each.record.status is not Status.SKIPPED
        ]
    old_metadata, new_metadata = _collect_run_metadata(old), _collect_run_metadata(new)
    differing = [
        key for key in old_metadata | new_metadata if old_metadata.get(key) != new_metadata.get(key)
    ]
    differences = tuple(
        (key, old_metadata.get(key, ""), new_metadata.get(key, "")) for key in differing
    )
    return Comparison(tuple(changes), gate.slowdown_limit, differences)


def _index_by_title(run: StoredRun) -> dict[str, CaseResult]:
    """Map titles to results. Unnamed cases can share a title, and are then numbered in order."""
    results: dict[str, CaseResult] = {}
    for result in run.results:
        title = result.case.title
        results[f"{title} ({len(results) + 1})" if title in results else title] = result
    return results


def _compare_backend_across_runs(
    old_result: CaseResult, new_result: CaseResult | None, old: BackendSummary, gate: GateOptions
) -> Change:
    change = Change(old_result.case.title, old, None, old_result.score_key)
    if new_result is None:
        return change.with_findings(("unsure", "the new run lacks this case"))
    new = next((each for each in new_result.summaries if each.backend == old.backend), None)
    if old.record.has_failed:
        return evaluate_unusable_old_version(replace(change, new=new))
    mismatches: list[Finding] = []
    if new and (names := _list_config_differences(old_result, new_result, old, new)):
        mismatches.append(("unsure", f"the runs differ in {format_list(names)}"))
    return evaluate_old_new_change(
        replace(change, new=new), old_result, gate, _evaluate_unpaired_time, mismatches
    )


def _list_config_differences(
    old_result: CaseResult, new_result: CaseResult, old: BackendSummary, new: BackendSummary
) -> list[str]:
    a, b = old_result.case.options, new_result.case.options
    differences = ["data"] if old_result.case.problem != new_result.case.problem else []
    differences += [
        name for name in (*WORKLOAD_OPTIONS, "params") if getattr(a, name) != getattr(b, name)
    ]
    old_environment, new_environment = vars(old.record.environment), vars(new.record.environment)
    conditions = ("device", "threads", "hardware", "gpu")
    differences += [key for key in conditions if old_environment[key] != new_environment[key]]
    if len(old.records) != len(new.records):
        differences.append("the number of finished folds")
    elif not differences and a.patience and old.ok and new.ok and old.steps != new.steps:
        differences.append("the early-stopping epoch")
    return differences


def _evaluate_unpaired_time(change: Change, new: BackendSummary, limit: float) -> Change:
    old = change.old
    assert old.warm_time and new.warm_time
    raw = estimate_unpaired_ratio(new.warm_time, old.warm_time)
    old_times, new_times = _list_calibration_times(old), _list_calibration_times(new)
    if not (old_times and new_times):
        return replace(change, ratio=raw).with_findings(("unsure", SCRIPT_ADVICE))
    # The calibration load is partly Python, so it is not comparable across Python versions.
    is_calibrated = old.record.timing.calibrated_by == new.record.timing.calibrated_by
    corrected = (
        estimate_unpaired_ratio(
            _estimate_time_over_calibration_time(new), _estimate_time_over_calibration_time(old)
        )
        if is_calibrated
        else raw
    )
    change = replace(change, ratio=raw, corrected_ratio=corrected.value if is_calibrated else None)
    if raw.low is None or raw.high is None or corrected.low is None or corrected.high is None:
        return change.with_findings(TOO_FEW_FITS)
    if reason := _describe_environment_change(old, new):
        return change.with_findings(("unsure", reason))

    # Calibration tracks a backend only roughly, so the margin grows with the calibration's spread.
    spread = (
        _compute_p90_to_p10_ratio(old_times + new_times)
        if is_calibrated
        else _compute_p90_to_p10_ratio(old_times) ** 2
    )
    if raw.value > 1 + limit and corrected.low > (1 + limit) * TIE_RATIO * spread**SPREAD_EXPONENT:
        return change.with_findings(("fail", f"more than {limit:.0%} slower"))
    if not 1 / MAX_DRIFT < (drift := raw.value / corrected.value) < MAX_DRIFT:
        return change.with_findings(("unsure", f"the calibration time changed by {drift - 1:+.0%}"))
    if corrected.high <= 1 + limit:
        return change
    return change.with_findings(
        ("unsure", f"too noisy to distinguish a {limit:.0%} slowdown from drift")
    )


def _describe_environment_change(old: BackendSummary, new: BackendSummary) -> str:
    if abs(old.other_load - new.other_load) > BUSY_CORES:
        return "background CPU load differed between the runs"
    if old.core_latencies and new.core_latencies:
        shorter, longer = sorted(median(each.core_latencies) for each in (old, new))
        if longer > CORE_LATENCY_SHIFT * shorter:
            return "inter-core latency differed between the runs"
    return ""


def _list_calibration_times(summary: BackendSummary) -> list[float]:
    return [seconds for record in summary.timed_records for seconds in record.timing.calibration]


def _estimate_time_over_calibration_time(summary: BackendSummary) -> Estimate:
    """Return the warm-fit time as a multiple of the same round's calibration time."""
    rounds = (
        zip(each.timing.rounds, each.timing.calibration, strict=False)
        for each in summary.timed_records
    )
    return estimate_median([time / load for pairs in rounds for time, load in pairs])


def _compute_p90_to_p10_ratio(times: list[float]) -> float:
    fast, slow = np.quantile(times, [0.1, 0.9])
    return float(slow / fast)


def _collect_run_metadata(run: StoredRun) -> dict[str, str]:
    """Return the settings and versions that might explain a change, formatted as text."""
    values_by_key: dict[str, dict[str, None]] = {"commit": {run.manifest.commit: None}}
    cases = {case.id: case for case in run.manifest.cases}
    for record in (record for record in run.records if record.environment.device):
        case = cases[record.case]
        metadata = {
            "machine": record.environment.hardware,
            "device": record.environment.device,
            "threads": record.environment.threads,
        }
        metadata |= {"BLAS": record.environment.blas, "data": f"{case.dataset} {case.problem[:8]}"}
        metadata |= {
            name: getattr(case.options, name) for name in WORKLOAD_OPTIONS
        } | record.environment.versions
        for key, value in metadata.items():
            values_by_key.setdefault(key, {})[format_option_value(value)] = None
    return {key: ", ".join(sorted(values)) for key, values in values_by_key.items()}
