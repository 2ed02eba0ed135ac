"""Time each backend's warm fit relative to a bare program, interleaved, on the `small` workload."""

import subprocess
import sys
from time import sleep

import numpy as np

from bench.measure.single import open_single_backend_trial, plan_single_case
from bench.measure.stages.timing import time_warm_fit_or_call
from bench.results.stats import estimate_median
from bench.workers.pool import WorkerPool
from benchmarks.bare import EPOCHS, PROGRAMS
from benchmarks.harness import make_temp_directory


def measure_overhead_ratios(backend: str, round_count: int) -> list[float]:
    options = {"only": "small", "epochs": EPOCHS}
    with (
        WorkerPool() as pool,
        open_single_backend_trial(pool, plan_single_case(backend, options, "speed")) as trial,
    ):
        arrays_path = make_temp_directory() / "small.npz"
        np.savez(arrays_path, trial.split.X_train, trial.split.y_train[:, None])
        command = [sys.executable, "-m", "benchmarks.bare", backend, str(arrays_path)]
        with subprocess.Popen(
            command,
            env=trial.model.worker.setup.build_environment(
                trial.model.worker.backend.entry.framework
            ),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        ) as process:

            def time_bare_fit() -> float:
                assert process.stdin and process.stdout
                process.stdin.write(b"\n")
                process.stdin.flush()
                seconds = float(process.stdout.readline())
                sleep(0.1)  # let its thread pools stop spinning
                return seconds

            time_bare_fit()
            return [
                time_warm_fit_or_call(trial).seconds_per_call / time_bare_fit()
                for _ in range(round_count)
            ]


if __name__ == "__main__":
    for name in sys.argv[1:] or PROGRAMS:
        ratio = estimate_median(
            measure_overhead_ratios(name, round_count=6 if name == "tf-eager" else 15)
        )
        print(f"{name}: {ratio.value:.2f} ({ratio.low:.2f}-{ratio.high:.2f})", flush=True)
