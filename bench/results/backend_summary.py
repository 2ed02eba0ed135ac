"""One backend's times and scores in one case, with its folds merged."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean, mean, median, stdev

from bench.errors import Status
from bench.results.record import Record
from bench.results.stage_results import FitTiming, ParityVerdict, PredictionTiming
from bench.results.stats import (
    Estimate,
    Times,
    estimate_median,
    estimate_paired_ratio,
    estimate_unpaired_ratio,
)
from bench.workers.backend import get_unaliased_backend_name


@dataclass(frozen=True)
class BackendSummary:
    records: tuple[Record, ...]
    """One record for each fold."""
    round_factors: Mapping[str, list[float]] = field(default_factory=dict)
    """The machine's relative slowness in each round, by `rounds_id`."""
    rank: int | None = None
    """The rank among the backends with parity `same` on its device. Ties share a rank."""
    ratio: Estimate | None = None
    """Its warm time divided by that of the fastest of those backends."""

    @cached_property
    def record(self) -> Record:
        """The record that represents all folds: the first with a failure, or else the first."""
        return min(self.records, key=lambda each: (each.status is Status.OK, not each.has_failed))

    @property
    def backend(self) -> str:
        return self.record.backend

    @cached_property
    def name(self) -> str:
        """The backend's name, with any alias resolved."""
        return get_unaliased_backend_name(self.backend, self.record.options.get("aliases", "{}"))

    @property
    def ok(self) -> bool:
        return self.record.status is Status.OK

    @property
    def is_measured(self) -> bool:
        return self.record.status in (Status.OK, Status.UNFINISHED)

    @property
    def has_parity(self) -> bool:
        return self.ok and self.record.parity is ParityVerdict.SAME

    @property
    def is_partly_verified(self) -> bool:
        return any(
            r.verification.proven_steps not in (None, r.training.steps) for r in self.records
        )

    @cached_property
    def timed_records(self) -> list[Record]:
        """The folds whose times may be pooled, because they ran under the same conditions."""
        return [
            r for r in self.records if self.is_measured and r.conditions == self.record.conditions
        ]

    @cached_property
    def times(self) -> Times:
        return {
            (record.timing.rounds_id, index): seconds
            for record in self.timed_records
            for index, seconds in enumerate(record.timing.rounds)
        }

    @cached_property
    def warm_time(self) -> Estimate | None:
        """The seconds per warm fit or call in a typical round. Ratios are quotients of these."""
        if not self.times:
            return None
        normalized = [
            seconds / self.round_factors[record.timing.rounds_id][index]
            for record in self.timed_records
            for index, seconds in enumerate(record.timing.rounds)
        ]
        return estimate_median(list(self.times.values())).with_value(median(normalized))

    @property
    def warm_s(self) -> float | None:
        return self.warm_time.value if self.warm_time else None

    @property
    def is_extrapolated(self) -> bool:
        """Whether its time is extrapolated from a prefix of the fit."""
        return self.timed_steps is not None

    # Each of these is the median over the folds that have a value.

    @property
    def startup_s(self) -> float | None:
        return self._compute_median(lambda record: record.timing.startup_s)

    @property
    def first_s(self) -> float | None:
        return self._compute_median(lambda record: record.timing.first_s)

    @property
    def other_load(self) -> float:
        return self._compute_median(lambda record: record.timing.other_load) or 0.0

    @property
    def steps(self) -> float | None:
        return self._compute_median(lambda record: record.training.steps)

    @property
    def peak_mb(self) -> float | None:
        return self._compute_median(lambda record: record.memory.peak_mb)

    @property
    def gpu_peak_mb(self) -> float | None:
        return self._compute_median(lambda record: record.memory.gpu_peak_mb)

    @property
    def framework_mb(self) -> float | None:
        return self._compute_median(lambda record: record.memory.framework_mb)

    @property
    def timed_steps(self) -> float | None:
        return self._compute_timing_median(FitTiming, lambda timing: timing.timed_steps)

    @property
    def predict_s(self) -> float | None:
        return self._compute_timing_median(FitTiming, lambda timing: timing.predict_s)

    @property
    def predict_row_us(self) -> float | None:
        return self._compute_timing_median(FitTiming, lambda timing: timing.predict_row_us)

    @property
    def p99_us(self) -> float | None:
        return self._compute_timing_median(PredictionTiming, lambda timing: timing.p99_us)

    @property
    def rows_per_s(self) -> float | None:
        return self._compute_timing_median(PredictionTiming, lambda timing: timing.rows_per_s)

    @property
    def cold_s(self) -> float | None:
        """The seconds from starting a process to the end of its first fit."""
        if self.startup_s is None or self.first_s is None:
            return None
        return self.startup_s + self.first_s

    @property
    def epoch_s(self) -> float | None:
        if not (self.warm_s and self.steps):
            return None
        epochs = self._compute_median(lambda record: record.training.epochs)
        return self.warm_s / (epochs or self.record.options["epochs"])

    @property
    def step_s(self) -> float | None:
        return self.warm_s / self.steps if self.warm_s and self.steps else None

    @property
    def reach_epoch(self) -> float | None:
        """The mean over the folds, if the learning curve reaches `--reach` in all of them."""
        epochs = [r.training.reach_epoch for r in self.records if r.training.reach_epoch]
        return mean(epochs) if self.has_parity and len(epochs) == len(self.records) else None

    @property
    def reach_s(self) -> float | None:
        return self.epoch_s * self.reach_epoch if self.epoch_s and self.reach_epoch else None

    @property
    def core_latencies(self) -> list[float]:
        """The core-to-core latency in each round, if this backend used more than one core."""
        if (self._compute_median(lambda record: record.timing.cores_used) or 0) <= 1.1:
            return []
        return [
            seconds
            for record in self.timed_records
            for seconds in record.timing.core_latency
            if seconds
        ]

    def select_fold(self, record: Record) -> "BackendSummary":
        return BackendSummary((record,), self.round_factors)

    def get_mean_score(self, name: str) -> float | None:
        """Return the mean of the score `name` over folds and seeds."""
        return fmean(values) if (values := self._list_scores(name)) else None

    def get_score_std(self, name: str) -> float | None:
        """Return the standard deviation of the score `name` over folds and seeds."""
        return stdev(values) if len(values := self._list_scores(name)) > 1 else None

    def compute_time_ratio(self, other: "BackendSummary") -> Estimate:
        """Return its warm time divided by that of `other`, paired if they shared their rounds."""
        assert self.warm_time and other.warm_time
        if {r.timing.rounds_id for r in self.timed_records} == {
            r.timing.rounds_id for r in other.timed_records
        }:
            return estimate_paired_ratio(self.times, other.times).with_value(
                self.warm_time.value / other.warm_time.value
            )
        return estimate_unpaired_ratio(self.warm_time, other.warm_time)

    def count_fits_to_break_even(self, other: "BackendSummary") -> int | None:
        """Return after how many fits in one process its total time falls below `other`'s."""
        if not (
            self.warm_time
            and other.warm_time
            and self.cold_s
            and other.cold_s
            and is_clearly_slower(other, self)
        ):
            return None
        saving_per_fit = other.warm_time.value - self.warm_time.value
        return max(1, math.floor((self.cold_s - other.cold_s) / saving_per_fit) + 2)

    def _list_scores(self, name: str) -> list[float]:
        per_seed = (each for r in self.records for each in r.evaluation.per_seed or [r.scores])
        return [scores[name] for scores in per_seed if self.is_measured and name in scores]

    def _compute_median(self, get_value: Callable[[Record], float | None]) -> float | None:
        values = [
            value for record in self.timed_records if (value := get_value(record)) is not None
        ]
        return median(values) if values else None

    def _compute_timing_median[T](
        self, timing_type: type[T], get_value: Callable[[T], float | None]
    ) -> float | None:
        return self._compute_median(
            lambda r: get_value(r.timing) if isinstance(r.timing, timing_type) else None
        )


def is_clearly_slower(summary: BackendSummary, other: BackendSummary) -> bool:
    """Return whether `summary` is over 5 % slower, with a ratio whose interval excludes 1."""
    if summary.record.conditions != other.record.conditions or not (
        summary.warm_time and other.warm_time
    ):
        return False
    return summary.compute_time_ratio(other).is_significantly_above_one
