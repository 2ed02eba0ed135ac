"""Time all backends of a case in shared rounds, with full or extrapolated fits."""

import uuid
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from time import perf_counter, thread_time

from bench.cases.case import Case
from bench.cases.versions import list_old_new_backend_pairs
from bench.machine import read_cpu_busy_seconds
from bench.measure.extrapolation import ExtrapolatedFit
from bench.measure.rounds import Rounds, RoundStoppingRule, run_timing_rounds
from bench.measure.stages.timing import (
    ExtrapolationPlan,
    add_rounds_to_timing,
    is_extrapolation_accurate,
    is_fit_too_slow_to_repeat,
    measure_memory,
    measure_prediction_latency,
    plan_fit_time_extrapolation,
    time_warm_fit_or_call,
)
from bench.measure.trial_group import TrialGroup
from bench.results.comparison import is_time_gate_decided
from bench.results.stage_results import FitTiming, Memory, Timing
from bench.workers.messages import TimingSample

# The kernel counts busy time in units of 10 ms, so shorter rounds say nothing about the load.
MIN_LOAD_SECONDS = 0.3


def time_backends(case: Case, group: TrialGroup) -> dict[str, ExtrapolatedFit]:
    """Store each backend's `Timing` and `Memory`, and return the fits that were extrapolated."""
    group.report_progress("preparing the rounds", 0.55)
    slow = [label for label, trial in group.trials.items() if is_fit_too_slow_to_repeat(trial)]
    # Before a prefix adds its own memory, and while no other backend is working.
    _measure_predictions_and_memory(group, slow)
    planned = group.run_concurrently(
        lambda label: plan_fit_time_extrapolation(group.trials[label]),
        slow,
    )
    plans = {label: plan for label, plan in planned if plan}
    _run_timing_rounds(case, group, plans)

    checks = group.run_serially(
        lambda label: is_extrapolation_accurate(group.trials[label], plans[label]),
        [label for label in slow if label in plans],
    )
    if inaccurate := {label for label, is_accurate in checks if not is_accurate}:
        plans = {label: plan for label, plan in plans.items() if label not in inaccurate}
        _run_timing_rounds(case, group, plans)
    _measure_predictions_and_memory(group, [label for label in group.trials if label not in slow])
    return {label: plan.fit for label, plan in plans.items()}


def _measure_predictions_and_memory(group: TrialGroup, labels: list[str]) -> None:
    def measure_backend(label: str) -> tuple[Timing, Memory]:
        trial = group.trials[label]
        return measure_prediction_latency(trial, group.records[label].timing), measure_memory(trial)

    for label, (timing, memory) in group.run_serially(measure_backend, labels):
        group.store_result(label, timing)
        group.store_result(label, memory)


def _run_timing_rounds(
    case: Case, group: TrialGroup, plans: Mapping[str, ExtrapolationPlan]
) -> None:
    rounds_id = uuid.uuid4().hex[:8]
    for label, record in group.records.items():
        if isinstance(record.timing, FitTiming):
            timed_steps = plans[label].fit.steps if label in plans else None
            group.store_result(label, replace(record.timing, timed_steps=timed_steps))

    def measure_timing_sample(label: str) -> TimingSample:
        return (
            plans[label].fit.measure_extrapolated_fit_time()
            if label in plans
            else time_warm_fit_or_call(group.trials[label])
        )

    def try_measure_timing_sample(label: str) -> TimingSample | None:
        return dict(group.run_serially(measure_timing_sample, [label])).get(label)

    def on_round(rounds: Rounds, fraction: float) -> None:
        for label, record in group.records.items():
            group.store_result(label, add_rounds_to_timing(record.timing, rounds, label, rounds_id))
        activity = f"timing warm {case.timed_operation}s, repetition {len(rounds.calibration)}"
        group.report_progress(activity, 0.6 + 0.2 * fraction)

    timers = {label: partial(try_measure_timing_sample, label) for label in group.trials}
    start_s, start_busy_s = perf_counter(), read_cpu_busy_seconds() - thread_time()
    rounds = run_timing_rounds(timers, _make_stopping_rule(case, group), on_round)
    elapsed_s, busy_s = (
        perf_counter() - start_s,
        read_cpu_busy_seconds() - thread_time() - start_busy_s,
    )
    if elapsed_s > MIN_LOAD_SECONDS:
        workers_s = sum(s.cpu_seconds + s.untimed_seconds for s in chain(*rounds.samples.values()))
        other_load = max(0.0, busy_s - workers_s) / elapsed_s
        for label, record in group.records.items():
            group.store_result(label, replace(record.timing, other_load=other_load))


def _make_stopping_rule(case: Case, group: TrialGroup) -> RoundStoppingRule:
    options = case.options
    gated = {*chain(*list_old_new_backend_pairs(options))} if options.fail_above else set()
    unranked = {label for label, trial in group.trials.items() if not trial.follows_recipe}
    is_decided = (lambda: is_time_gate_decided(case, group.unfinished_records)) if gated else None
    return RoundStoppingRule(options.repeats, options.budget, unranked - gated, is_decided)
