"""Measure recovery from random kills, exit latency after Ctrl-C, and memory over many cases."""

import random
import signal
import subprocess
from time import perf_counter, sleep
from typing import Any

import psutil

import bench
from benchmarks.harness import SAMEFIT, make_temp_directory, run_in_background, run_samefit_quietly

KILL_COUNT = 20


def start_run(*arguments: object) -> subprocess.Popen[bytes]:
    command = [*SAMEFIT, "run", "--no-report", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def make_seed_grid_arguments(count: int) -> list[str]:
    return ["--grid", "seed=" + ";".join(map(str, range(count)))]


def check_resume_after_kills() -> None:
    run_directory, rng = make_temp_directory(), random.Random(0)
    arguments = ["--data", "boston", "--backends", "numpy,baseline", "--epochs", 5, "--repeats", 3]
    arguments += [*make_seed_grid_arguments(200), "--out", run_directory]
    for _ in range(KILL_COUNT):
        has_started = (run_directory / "run.json").exists()
        parent = start_run(*(["--resume", run_directory] if has_started else arguments))
        sleep(rng.uniform(0.5, 2.5))
        assert parent.poll() is None
        parent.kill()
        parent.wait()
    count_before_resume = len(bench.load(run_directory).records)
    resumed = bench.run(resume=run_directory, quiet=True, no_report=True)
    options: dict[str, Any] = {"backends": "numpy,baseline", "epochs": 5, "repeats": 1}
    uninterrupted = run_samefit_quietly(data="boston", grid={"seed": range(200)}, **options)
    final_count = len((run_directory / "records.jsonl").read_text().splitlines())
    scores_match = [r.scores for r in resumed.records] == [r.scores for r in uninterrupted.records]
    print(
        f"{count_before_resume} records after {KILL_COUNT} kills; "
        f"{final_count} of 400 after resuming; same scores: {scores_match}"
    )


def measure_interrupt_latency() -> None:
    latencies = []
    for delay in (1, 3, 6, 12, 24):
        parent = start_run("--out", make_temp_directory())
        sleep(delay)
        start_time = perf_counter()
        parent.send_signal(signal.SIGINT)
        assert parent.wait() == 130
        latencies.append(perf_counter() - start_time)
    print(f"maximum exit latency after Ctrl-C: {max(latencies):.2f} s")


def measure_memory_growth() -> None:
    run_directory, backends = make_temp_directory(), ["numpy", "numba", "torch", "keras", "jax"]
    options = ["--data", "boston", "--backends", ",".join(backends), "--epochs", 1, "--repeats", 1]
    options += ["--batch-size", "full", "--model", "linear", "--format", "csv", "--no-report"]
    peaks: dict[str, list[float]] = {name: [0.0] * 4 for name in ["parent", *backends]}
    options += [*make_seed_grid_arguments(200), "--out", run_directory]
    with run_in_background(*SAMEFIT, "run", *options) as parent:
        while parent.poll() is None:
            sleep(0.2)
            records_path = run_directory / "records.jsonl"
            record_count = records_path.read_text().count("\n") if records_path.exists() else 0
            if 0 < record_count < 199 * len(backends):
                for name, rss_mb in get_rss_by_process(psutil.Process(parent.pid)).items():
                    quarter = record_count // len(backends) // 50
                    peaks[name][quarter] = max(peaks[name][quarter], rss_mb)
    for name, quarters in peaks.items():
        print(f"{name}: peak MB per 50 cases", *(f"{rss_mb:.0f}" for rss_mb in quarters))


def get_rss_by_process(parent: psutil.Process) -> dict[str, float]:
    """Return the RSS in MB of `parent` and of each worker, which is named by its log file."""
    rss_mb = {"parent": parent.memory_info().rss / 1e6}
    for child in parent.children():
        try:
            logs = [file.path for file in child.open_files() if file.path.endswith(".log")]
            rss_mb |= {log.rpartition("/")[2][:-4]: child.memory_info().rss / 1e6 for log in logs}
        except psutil.Error:  # the worker has just exited
            continue
    return rss_mb


if __name__ == "__main__":
    check_resume_after_kills()
    measure_interrupt_latency()
    measure_memory_growth()
