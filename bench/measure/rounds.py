"""Time warm fits in interleaved rounds, so that machine noise affects all backends equally."""

import random
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field

from bench.measure.calibration import measure_core_to_core_latency, time_calibration_load
from bench.results.stats import MIN_SAMPLES, estimate_median
from bench.workers.messages import TimingSample

SAMPLE_SECONDS = 0.02  # shorter fits are looped
MIN_ROUNDS = 12
MAX_ROUNDS = 300
TARGET_RELATIVE_HALF_WIDTH = 0.02
# Each check of a gate's interval risks a false early stop, so there are few.
GATE_CHECK_ROUNDS = (6, 12, 18, 27, 40, 60, 90, 135, 200)

# Each of these is a multiple of --budget.
SLOW_BUDGETS = 3  # above this, stop at MIN_SAMPLES rounds, the fewest that give an interval
GATE_BUDGETS = 5  # what a gate may spend on reaching a verdict
UNRANKED_BUDGETS = 20  # an unranked backend gets no interval if that would cost more


@dataclass
class Rounds:
    samples: dict[str, list[TimingSample]]
    """Each backend's sample `i` is from round `i`. A backend may stop early but never skips one."""
    calibration: list[float] = field(default_factory=list)
    core_latency: list[float] = field(default_factory=list)


@dataclass(frozen=True)
class RoundStoppingRule:
    """Stops on precision, cost or a gate's verdict, but never on which backend is fastest."""

    repeats: int | None
    budget: float
    unranked: Container[str] = ()
    """Backends that are neither ranked nor gated, and so may stop before the others."""
    is_gate_decided: Callable[[], bool] | None = None

    def should_stop_sampling(self, name: str, samples: list[TimingSample]) -> bool:
        if self.repeats is not None or name not in self.unranked:
            return False
        count, budgets = len(samples), self._count_budgets_spent(samples)
        is_interval_too_costly = budgets / count * MIN_SAMPLES > UNRANKED_BUDGETS
        return is_interval_too_costly or (count >= MIN_SAMPLES and budgets >= 1)

    def estimate_progress(self, active_samples: list[list[TimingSample]]) -> float:
        """Return the completed fraction of the rounds. Sampling stops when it reaches 1."""
        count, budgets = len(active_samples[0]), max(map(self._count_budgets_spent, active_samples))
        if self.repeats is not None:
            return count / self.repeats
        minimum_progress = max(count / MIN_ROUNDS, min(count / MIN_SAMPLES, budgets / SLOW_BUDGETS))
        if self.is_gate_decided is None:
            is_precise, spent = all(map(_is_interval_narrow, active_samples)), budgets
        else:
            is_precise = count in GATE_CHECK_ROUNDS and self.is_gate_decided()
            spent = budgets / GATE_BUDGETS
        return min(minimum_progress, 1.0 if is_precise else max(spent, count / MAX_ROUNDS))

    def _count_budgets_spent(self, samples: list[TimingSample]) -> float:
        return sum(sample.seconds for sample in samples) / self.budget


def run_timing_rounds(
    timers: Mapping[str, Callable[[], TimingSample | None]],
    rule: RoundStoppingRule,
    on_round: Callable[[Rounds, float], None] = lambda *_: None,
) -> Rounds:
    """Call each timer once per round, in random order. One that returns `None` is dropped.

    `on_round` receives the rounds so far and the estimated fraction completed.
    """
    rounds, active, progress = Rounds({name: [] for name in timers}), list(timers), 0.0
    while active and progress < 1:
        rounds.calibration.append(time_calibration_load())
        rounds.core_latency.append(measure_core_to_core_latency())
        for name in random.sample(active, len(active)):
            if sample := timers[name]():
                rounds.samples[name].append(sample)
            if not sample or rule.should_stop_sampling(name, rounds.samples[name]):
                active.remove(name)
        on_round(rounds, progress)
        progress = (
            rule.estimate_progress([rounds.samples[name] for name in active]) if active else 1
        )
    return rounds


def _is_interval_narrow(samples: list[TimingSample]) -> bool:
    half_width = estimate_median(
        [sample.seconds_per_call for sample in samples]
    ).relative_half_width
    return half_width is not None and half_width <= TARGET_RELATIVE_HALF_WIDTH
