"""Compare an extrapolated fit time with the time of full fits, interleaved."""

import sys
from statistics import median

from bench.measure.single import open_single_backend_trial, plan_single_case
from bench.measure.stages.timing import is_fit_too_slow_to_repeat, plan_fit_time_extrapolation
from bench.measure.trial import Trial
from bench.workers.pool import WorkerPool

ROUNDS = 7
SLOW_BACKENDS = ("numpy", "keras", "keras-xla", "tf-eager", "tf-function", "torch", "torch-tuned")


def print_extrapolation_ratio(trial: Trial) -> None:
    """Print the extrapolated time divided by that of a full fit, if the fit is extrapolated."""
    if not (is_fit_too_slow_to_repeat(trial) and (plan := plan_fit_time_extrapolation(trial))):
        return
    ratios = [
        median(plan.fit.measure_extrapolated_fit_time().seconds_per_call for _ in range(3))
        / trial.model.fit().seconds_per_call
        for _ in range(2 if trial.label == "tf-eager" else ROUNDS)
    ]
    steps = f"{plan.fit.steps:,} of {trial.training.steps:,} steps"
    print(f"{trial.case.name} {trial.label}: {median(ratios):.2f} from {steps}", flush=True)


if __name__ == "__main__":
    for workload in sys.argv[1:] or ("small", "medium", "large"):
        for backend in SLOW_BACKENDS:
            plan = plan_single_case(backend, {"only": workload}, "speed")
            with WorkerPool() as pool, open_single_backend_trial(pool, plan) as trial:
                print_extrapolation_ratio(trial)
