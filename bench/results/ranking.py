"""Group records into case results, with each case's backends sorted and ranked."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from bench.cases.case import Case
from bench.results.backend_summary import BackendSummary, is_clearly_slower
from bench.results.case_result import CaseResult
from bench.results.record import Record
from bench.results.stage_results import ParityVerdict
from bench.results.stats import estimate_round_slowdowns


def build_case_results(cases: Sequence[Case], records: Iterable[Record]) -> list[CaseResult]:
    """Return the results in the order of `cases`, omitting cases that have no record yet."""
    records_by_key = {(record.case, record.backend): record for record in records}
    shared_rounds = defaultdict(list)
    for record in records_by_key.values():
        if record.timing.rounds:
            shared_rounds[record.timing.rounds_id].append(record.timing.rounds)
    factors = {key: estimate_round_slowdowns(series) for key, series in shared_rounds.items()}
    groups: dict[object, list[Case]] = defaultdict(list)
    for case in cases:
        groups[case.fold_group_key].append(case)
    results = []
    for folds in groups.values():
        summaries = []
        for label in filter(None, (*folds[0].options.backends, folds[0].script)):
            keys = ((case.reused_from.get(label, case.id), label) for case in folds)
            if fold_records := tuple(records_by_key[key] for key in keys if key in records_by_key):
                summaries.append(BackendSummary(fold_records, factors))
        if summaries:
            results.append(CaseResult(folds, _sort_and_rank(summaries)))
    return results


def _sort_and_rank(summaries: list[BackendSummary]) -> tuple[BackendSummary, ...]:
    def get_sort_key(each: BackendSummary) -> tuple[bool | float, ...]:
        section = (
            not each.is_measured,
            not each.ok,
            not each.has_parity,
            each.record.parity is not ParityVerdict.OWN,
        )
        on_cpu = each.has_parity and each.record.environment.device != "cuda"
        return (*section, on_cpu, each.name == "baseline", each.warm_s or math.inf)

    summaries = sorted(summaries, key=get_sort_key)
    by_device = defaultdict(list)
    for each in summaries:
        if (
            each.has_parity
            and each.warm_time
            and each.record.conditions == summaries[0].record.conditions
        ):
            by_device[each.record.environment.device].append(each)
    ranked = {each.backend: each for group in by_device.values() for each in _assign_ranks(group)}
    return tuple(ranked.get(each.backend, each) for each in summaries)


def _assign_ranks(summaries: list[BackendSummary]) -> Iterator[BackendSummary]:
    """Yield `summaries` ranked. Each ties with its rank's first unless significantly slower."""
    rank = 1
    for position, summary in enumerate(summaries, 1):
        if is_clearly_slower(summary, summaries[rank - 1]):
            rank = position
        ratio = summary.compute_time_ratio(summaries[0])
        yield replace(summary, rank=None if ratio.low is None else rank, ratio=ratio)
