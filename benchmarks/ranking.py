"""Measure how often the ranking separates identical backends, and detects a 15 % slowdown."""

import sys
from contextlib import nullcontext

from bench.machine import list_usable_cores
from bench.results.backend_summary import is_clearly_slower
from benchmarks.harness import run_in_background, run_samefit_quietly

RUN_COUNT = 60
SLOWED = "benchmarks.fake_backends:Slowed"

if __name__ == "__main__":
    params = {SLOWED: {"slowdown": 0.15}}
    for condition in ("idle", "one core busy"):
        load = run_in_background(
            sys.executable, "-c", "while True: pass", core=list_usable_cores()[-1]
        )
        false_positives = detections = 0
        with nullcontext() if condition == "idle" else load:
            for _ in range(RUN_COUNT):
                backends = ["numpy", "numpy", SLOWED]
                [result] = run_samefit_quietly(
                    data="boston", epochs=20, backends=backends, params=params
                ).results
                summaries = {summary.backend: summary for summary in result.summaries}
                first, second = summaries["numpy"], summaries["numpy#2"]
                false_positives += is_clearly_slower(first, second) or is_clearly_slower(
                    second, first
                )
                detections += is_clearly_slower(summaries[SLOWED], first)
        print(
            f"{condition}: identical backends separated in {false_positives}/{RUN_COUNT} runs, "
            f"15 % slowdown detected in {detections}/{RUN_COUNT}"
        )
