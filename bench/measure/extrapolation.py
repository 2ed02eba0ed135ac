"""Time only a prefix (the first N steps) of a slow fit, and extrapolate to the full fit."""

from dataclasses import replace
from statistics import median_low

from bench.measure.verification.parity import ParityVerifier
from bench.workers.messages import TimingSample
from bench.workers.remote import RemoteModel

MIN_STEPS = 4
ONE_STEP_SECONDS = 0.005
AGREEMENT_FACTOR = 1.1


class ExtrapolatedFit:
    def __init__(self, full_model: RemoteModel, verifier: ParityVerifier, steps: int) -> None:
        self.model, self.one_step_model = (
            full_model.with_name("prefix"),
            full_model.with_name("one step"),
        )
        job, self.warm_fit_checker = verifier.make_first_steps_job(steps)
        self.steps = job.recipe.steps(len(self.warm_fit_checker.X))
        self.total_steps = verifier.schedule.steps
        self.one_step_model.load(replace(verifier.make_first_steps_job(1)[0], y_mirror=None))
        self.one_step_model.fit()
        self.model.load(job)
        self.first_fit_s = self.model.fit().seconds
        self.fixed_times: list[float] = []
        self.prefix_times: list[float] = []
        self.extrapolated_times: list[float] = []

    def measure_extrapolated_fit_time(self) -> TimingSample:
        """Time the prefix and extrapolate. A one-step fit gives the fixed cost, counted once."""
        fixed, prefix = self.one_step_model.fit(ONE_STEP_SECONDS), self.model.fit()
        # Use the running median: a single pause would dominate the time of a one-step fit.
        self.fixed_times.append(fixed.seconds_per_call)
        per_step = max(0.0, prefix.seconds_per_call - median_low(self.fixed_times)) / (
            self.steps - 1
        )
        extrapolated = prefix.seconds_per_call + per_step * (self.total_steps - self.steps)
        self.prefix_times.append(prefix.seconds_per_call)
        self.extrapolated_times.append(extrapolated)
        return TimingSample(
            extrapolated,
            prefix.seconds + fixed.seconds,
            prefix.cpu_seconds + fixed.cpu_seconds,
            prefix.untimed_seconds + fixed.untimed_seconds,
        )

    def matches_full_fit_time(self, full_fit_s: float) -> bool:
        """Return whether `full_fit_s` is within `AGREEMENT_FACTOR` of the extrapolated range."""
        low, high = min(self.extrapolated_times), max(self.extrapolated_times)
        return low / AGREEMENT_FACTOR <= full_fit_s <= high * AGREEMENT_FACTOR

    @property
    def build_s(self) -> float:
        """The seconds by which the first fit exceeds a warm fit."""
        return max(0.0, self.first_fit_s - min(self.prefix_times))


def choose_fit_prefix_to_time(
    full_model: RemoteModel, verifier: ParityVerifier, full_fit_s: float, target_s: float
) -> ExtrapolatedFit | None:
    """Return a fit whose prefix takes about `target_s`, or `None` if that is over half the steps.

    `full_fit_s` may be a large overestimate, such as a first fit that was mostly compilation.
    """
    total_steps = verifier.schedule.steps
    steps = 0
    while (
        steps := max(MIN_STEPS, 2 * steps, round(total_steps * target_s / full_fit_s))
    ) <= total_steps / 2:
        fit = ExtrapolatedFit(full_model, verifier, steps)
        fit.measure_extrapolated_fit_time()
        if fit.prefix_times[0] > target_s / 3:
            fit.extrapolated_times.clear()  # measured while other backends were running
            return fit
        full_fit_s = fit.prefix_times[0] * total_steps / fit.steps
    return None
