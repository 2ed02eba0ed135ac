"""Time a sweep on one and on two Dask workers, and the per-case overhead with a no-op backend."""

import json
import sys
from contextlib import ExitStack
from time import perf_counter, sleep
from typing import Any

import distributed

import bench
from bench.machine import list_usable_cores
from benchmarks.harness import make_temp_directory, run_in_background, run_samefit_quietly

DASK = [sys.executable, "-m", "dask"]
LOOPBACK_FLAGS = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
SWEEP: dict[str, Any] = {
    "data": "boston",
    "backends": "numpy,numba",
    "repeats": 12,
    "grid": {"seed": range(40)},
}


def time_sweep_on_cluster(worker_count: int) -> float:
    scheduler_file = make_temp_directory() / "scheduler.json"
    with ExitStack() as stack:
        shared_flags = [*LOOPBACK_FLAGS, "--scheduler-file", scheduler_file]
        stack.enter_context(run_in_background(*DASK, "scheduler", "--port", 0, *shared_flags))
        for core in list_usable_cores()[:worker_count]:
            stack.enter_context(
                run_in_background(*DASK, "worker", "--no-nanny", *shared_flags, core=core)
            )
        sleep(3)
        address = json.loads(scheduler_file.read_text())["address"]
        with distributed.Client(address) as client:
            client.wait_for_workers(worker_count)
        start_time = perf_counter()
        assert run_samefit_quietly(scheduler=address, **SWEEP).ok
        return perf_counter() - start_time


def measure_case_overhead(case_count: int = 1000) -> None:
    start_time = perf_counter()
    backend = "benchmarks.fake_backends:NoOp"
    result = run_samefit_quietly(
        data="boston", backends=backend, repeats=6, grid={"seed": range(case_count)}
    )
    run_end = perf_counter()
    stored = bench.load(result.path).write_tables()
    tables_end = perf_counter()
    stored.write_report()
    case_ms = (run_end - start_time) / case_count * 1e3
    print(
        f"{case_count} no-op cases: {case_ms:.1f} ms each; tables in {tables_end - run_end:.1f} s, "
        f"report in {perf_counter() - tables_end:.1f} s"
    )


if __name__ == "__main__":
    run_samefit_quietly(
        data="boston", backends="baseline"
    )  # warm up, so that neither timing includes imports
    one, two = time_sweep_on_cluster(1), time_sweep_on_cluster(2)
    print(f"40 cases: one worker {one:.1f} s, two {two:.1f} s: {one / two:.2f}x", flush=True)
    measure_case_overhead()
