"""Count the verdicts of `run --fail-above 10%` on identical backends and on a 25 % slowdown."""

import sys
from collections import Counter
from contextlib import nullcontext
from statistics import median
from time import perf_counter

from benchmarks.harness import run_in_background, run_samefit_quietly

RUN_COUNT = int(sys.argv[1]) if len(sys.argv) > 1 else 40
OLD, NEW = "benchmarks.fake_backends:Slowed", "benchmarks.fake_backends:Slowed#2"
INTERMITTENT_LOAD = """
import random, time
while True:
    end = time.time() + random.uniform(1, 4)
    while time.time() < end:
        pass
    time.sleep(random.uniform(1, 4))
"""

if __name__ == "__main__":
    for condition in ("idle", "intermittent load"):
        load = run_in_background(sys.executable, "-c", INTERMITTENT_LOAD)
        with nullcontext() if condition == "idle" else load:
            for slowdown in (0, 0.25):
                verdicts, durations = Counter[str](), []
                for _ in range(RUN_COUNT):
                    start_time, params = perf_counter(), {NEW: {"slowdown": slowdown}}
                    result = run_samefit_quietly(
                        data="boston", backends=[OLD, NEW], params=params, fail_above="10%"
                    )
                    verdicts[result.verdict] += 1
                    durations.append(perf_counter() - start_time)
                times = f"median {median(durations):.1f} s, maximum {max(durations):.1f} s"
                print(f"{condition}, {slowdown:.0%} slower: {dict(verdicts)}; {times}", flush=True)
