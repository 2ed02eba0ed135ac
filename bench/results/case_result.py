"""The results of all backends on one case."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from statistics import quantiles

from backends.catalog import BUILTIN
from bench.cases.case import Case
from bench.cases.network import build_layers
from bench.metrics import METRICS
from bench.results.backend_summary import BackendSummary
from bench.results.stage_results import ParityVerdict
from bench.results.stats import MIN_SAMPLES

# A relative interval wider than this cannot show a change of a size that matters.
NOISY_SPREAD = 0.10
BUSY_CORES = 0.3
CORE_LATENCY_SHIFT = 1.6  # latency that rises by this factor means more distant cores
# Rounding alone moves a network's score by a few hundredths over thousands of float32 steps.
NETWORK_SCORE_TOLERANCE, SCORE_TOLERANCE = 0.05, 0.01


@dataclass(frozen=True)
class CaseResult:
    """The backend summaries of a case, over all of its folds."""

    folds: Sequence[Case]
    summaries: tuple[BackendSummary, ...]
    """Backends with parity `same`, then `own`, then the rest. The fastest is first in each."""

    @property
    def case(self) -> Case:
        return self.folds[0]

    @property
    def ranked(self) -> list[BackendSummary]:
        return [summary for summary in self.summaries if summary.ratio]

    @property
    def rankings(self) -> list[list[BackendSummary]]:
        """The ranked backends of each device that has two or more, the GPU first."""
        by_device = groupby(self.ranked, key=lambda each: each.record.environment.device)
        return [ranking for _, group in by_device if len(ranking := list(group)) > 1]

    @property
    def uses_both_devices(self) -> bool:
        return len({each.record.environment.device for each in self.ranked}) > 1

    @property
    def finished(self) -> list[BackendSummary]:
        return [summary for summary in self.summaries if summary.ok]

    @property
    def has_test_rows(self) -> bool:
        return self.summaries[0].record.shape.n_test > 0

    @property
    def score_key(self) -> str:
        """The key of the primary metric in `Record.scores`."""
        return self.get_score_key(self.case.metric)

    def get_score_key(self, metric: str) -> str:
        return metric if self.has_test_rows else f"train_{metric}"

    @property
    def baseline(self) -> BackendSummary | None:
        return next((each for each in self.finished if each.name == "baseline"), None)

    @cached_property
    def models(self) -> list[BackendSummary]:
        """The distinct models, best first. The fastest backend represents all that are `same`."""
        scored = [each for each in self.finished if self.get_signed_score(each) is not None]
        own = [
            each
            for each in scored
            if each.record.parity is ParityVerdict.OWN and each is not self.baseline
        ]
        recipes = [each for each in scored if each.has_parity]
        return sorted([*recipes[:1], *own], key=lambda each: -(self.get_signed_score(each) or 0))

    @property
    def best_scoring(self) -> BackendSummary | None:
        return next(iter(self.models), None)

    @property
    def other_load(self) -> float:
        return max((each.other_load for each in self.finished), default=0)

    @property
    def was_busy(self) -> bool:
        return self.other_load > BUSY_CORES

    @property
    def noisy(self) -> list[BackendSummary]:
        """The backends whose warm time has an interval wider than `NOISY_SPREAD`."""
        timed = (each for each in self.finished if each is not self.baseline)
        return [
            each
            for each in timed
            if each.warm_time and (each.warm_time.relative_half_width or 0) > NOISY_SPREAD
        ]

    @property
    def has_core_latency_shift(self) -> bool:
        """Whether the core-to-core latency was much higher in a fifth of a backend's rounds."""
        series = (
            each.core_latencies for each in self.finished if len(each.core_latencies) >= MIN_SAMPLES
        )
        quintiles = (quantiles(latencies, n=5, method="inclusive") for latencies in series)
        return any(cuts[-1] > CORE_LATENCY_SHIFT * cuts[0] for cuts in quintiles)

    def get_score_tolerance(self, summary: BackendSummary) -> float:
        """Return how far rounding alone may move the primary metric of `summary`."""
        uses_recipe = summary.name in BUILTIN and BUILTIN[summary.name].uses_recipe
        is_network = build_layers(self.case.options) and (summary.has_parity or uses_recipe)
        tolerance = NETWORK_SCORE_TOLERANCE if is_network else SCORE_TOLERANCE
        if METRICS[self.case.metric].sign > 0:
            return tolerance
        return 2 * tolerance * (summary.get_mean_score(self.score_key) or 0)  # errors have units

    def get_signed_score(self, summary: BackendSummary) -> float | None:
        """Return the primary metric of `summary`, negated if lower is better."""
        value = summary.get_mean_score(self.score_key)
        return None if value is None else METRICS[self.case.metric].sign * value
