"""Aggregate across cases: series along a swept option, crossovers and overall ranks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean, geometric_mean
from typing import Any

from bench.cases.case import format_case_title
from bench.options.declare import format_option_value
from bench.results.backend_summary import BackendSummary, is_clearly_slower
from bench.results.case_result import CaseResult


@dataclass(frozen=True)
class Crossover:
    value: str
    faster: str
    slower: str


@dataclass(frozen=True)
class Sweep:
    """The results along one grid axis, with all other axes fixed."""

    name: str
    axis: str
    fixed_values: dict[str, Any]
    """The values of the grid's other axes."""
    values: list[str]
    series: dict[str, dict[str, BackendSummary]]
    """Each backend's summary at each axis value where its parity is `same`."""
    timed_operation: str = "fit"
    busy_values: set[str] = field(default_factory=set)
    """The axis values that were timed under background load."""

    @property
    def is_ordered(self) -> bool:
        """Whether the values have an order. Datasets do only as sizes of a synthetic table."""
        return self.axis != "data" or all(value.startswith("synthetic:") for value in self.values)

    @property
    def axis_title(self) -> str:
        return "rows in a call" if self.axis == "predict_rows" else self.axis

    @property
    def title(self) -> str:
        return format_case_title(self.name, self.fixed_values)

    def find_crossovers(self) -> Iterator[Crossover]:
        """Yield each value at which a significantly slower backend becomes significantly faster."""
        for pair in combinations(self.series, 2):
            last_order = None
            for value in self.values:
                a, b = (self.series[name].get(value) for name in pair)
                if not (a and b):
                    continue
                order = (
                    pair
                    if is_clearly_slower(b, a)
                    else pair[::-1]
                    if is_clearly_slower(a, b)
                    else last_order
                )
                if last_order and order and order != last_order:
                    yield Crossover(value, *order)
                last_order = order


@dataclass(frozen=True)
class OverallRank:
    backend: str
    mean_rank: float
    ratio: float
    """The geometric mean of its time divided by the fastest backend's."""
    case_count: int


def build_sweeps(results: Sequence[CaseResult]) -> list[Sweep]:
    """Return one sweep per axis and combination of the other axes' values.

    `device` is part of a series' name instead of an axis, so that GPU and CPU series can cross.
    """
    sweeps_by_key: dict[object, Sweep] = {}
    for result in results:
        case = result.case
        axes = {axis: v for axis, v in case.sweep.items() if axis != "device"} or case.sweep
        for axis in [axis for axis in axes if axis != "measure"] if result.ranked else ():
            fixed_values = {other: value for other, value in axes.items() if other != axis}
            name = "tables" if axis == "data" and case.name == case.dataset else case.name
            key = (
                name,
                axis,
                tuple(fixed_values.items()),
                result.ranked[0].record.environment.hardware,
            )
            sweep = sweeps_by_key.setdefault(
                key, Sweep(name, axis, fixed_values, [], defaultdict(dict), case.timed_operation)
            )
            value = case.dataset if axis == "data" else format_option_value(axes[axis])
            if value not in sweep.values:
                sweep.values.append(value)
            if result.was_busy:
                sweep.busy_values.add(value)
            for summary in result.ranked:
                device_suffix = (
                    f" on {summary.record.environment.device}"
                    if len(axes) < len(case.sweep) or result.uses_both_devices
                    else ""
                )
                sweep.series[summary.backend + device_suffix][value] = summary
    return [sweep for sweep in sweeps_by_key.values() if len(sweep.values) > 1]


def compute_overall_ranks(results: Sequence[CaseResult]) -> list[OverallRank]:
    """Rank backends across datasets, over the cases with the most common set of backends."""
    by_backends = defaultdict(list)
    for result in results:
        if result.rankings:
            by_backends[frozenset(each.backend for each in result.rankings[0])].append(result)
    comparable = max(by_backends.values(), key=len, default=[])
    dataset_count = len({result.case.problem for result in comparable})
    if dataset_count < (2 if any("data" in result.case.sweep for result in comparable) else 3):
        return []
    ranks, ratios = defaultdict(list), defaultdict(list)
    for result in comparable:
        for position, summary in enumerate(result.rankings[0], 1):
            assert summary.ratio
            ranks[summary.backend].append(summary.rank or position)
            ratios[summary.backend].append(summary.ratio.value)
    overall_ranks = [
        OverallRank(
            backend, fmean(ranks[backend]), geometric_mean(ratios[backend]), len(comparable)
        )
        for backend in ranks
    ]
    return sorted(overall_ranks, key=lambda each: each.ratio)
