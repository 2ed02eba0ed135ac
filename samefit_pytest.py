"""The `samefit` fixture, which times any backend with pytest-benchmark on the worker's clock.

Pytest loads this module in every project where SameFit is installed, so it imports `bench` lazily.
It is outside `bench` because such a project may have its own package of that name.
"""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from bench.results.record import Record
    from bench.workers.pool import WorkerPool

MAX_ROUNDS = 30


class WorkerClock:
    """A timer that advances only by what workers measure, which excludes the IPC overhead."""

    __name__ = "worker clock"
    now = 0.0

    def __call__(self) -> float:
        return self.now


clock = WorkerClock()


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    for item in items:
        if "samefit" in getattr(item, "fixturenames", ()):
            marker = item.get_closest_marker("benchmark")
            settings = {**(marker.kwargs if marker else {}), "timer": clock}
            item.add_marker(pytest.mark.benchmark(**settings), append=False)


@pytest.fixture(scope="session")
def samefit_pool() -> "Iterator[WorkerPool]":
    try:
        from bench.workers.pool import WorkerPool
    except ImportError as error:
        pytest.fail(f"The samefit fixture needs SameFit's `bench`, not this project's: {error}")

    with WorkerPool() as pool:
        yield pool


@pytest.fixture
def samefit(benchmark: Any, samefit_pool: "WorkerPool") -> "Callable[..., Record]":
    """Return a function that times one case, given a backend and the options of `bench.run`."""
    from bench.errors import BackendError, InputError, Status
    from bench.measure.single import (
        open_single_backend_trial,
        plan_single_case,
        score_and_verify_trial,
    )
    from bench.measure.stages.timing import time_warm_fit_or_call
    from bench.options.keywords import convert_cli_flags_to_keywords
    from bench.results.stats import MIN_SAMPLES

    def time_fits(backend: str, suite: str | None = None, **options: Any) -> "Record":
        def run_warm_fit() -> None:
            clock.now += time_warm_fit_or_call(trial).seconds_per_call

        try:
            with open_single_backend_trial(
                samefit_pool, plan_single_case(backend, options, suite)
            ) as trial:
                case = trial.case
                rounds_in_budget = int(case.options.budget / time_warm_fit_or_call(trial).seconds)
                rounds = case.options.repeats or max(MIN_SAMPLES, min(MAX_ROUNDS, rounds_in_budget))
                benchmark.group = benchmark.group or case.title
                benchmark.pedantic(run_warm_fit, rounds=rounds)
                record = score_and_verify_trial(trial)
        except BackendError as error:
            end_test = pytest.skip if error.status is Status.SKIPPED else pytest.fail
            end_test(convert_cli_flags_to_keywords(error.reason))
        except InputError as error:
            pytest.fail(convert_cli_flags_to_keywords(str(error)), pytrace=False)
        benchmark.extra_info.update(
            record.scores,
            parity=record.parity.value,
            parity_error=record.verification.error,
            device=record.environment.device,
            threads=record.environment.threads,
            steps=record.training.steps,
            first_fit_s=record.timing.first_s,
            startup_s=record.timing.startup_s,
        )
        if record.has_failed:
            pytest.fail(f"{backend} failed the parity check: {record.reason}")
        return record

    return time_fits
