"""Fixed workloads that measure the machine's speed, independently of any framework's version."""

import os
import random
import zlib
from statistics import median
from time import perf_counter

import numpy as np

from bench.machine import list_usable_cores

_RANDOM_BYTES = random.Random(0).randbytes(20_000)


def time_calibration_load() -> float:
    """Return the seconds taken by a fixed mix of native and interpreted work on one core."""

    def time_once() -> float:
        start_time = perf_counter()
        zlib.compress(_RANDOM_BYTES)
        sum(number * number % 7 for number in range(5_000))
        return perf_counter() - start_time

    return min(time_once(), time_once())  # the first call may have cold caches


def measure_core_to_core_latency() -> float:
    """Return the seconds to modify 256 KB that another core just wrote, or 0 with one core.

    A cloud host migrates virtual cores between chips for seconds at a time. That can double the
    time of a multithreaded fit without affecting single-threaded work.
    """
    cores = list_usable_cores()
    if len(cores) < 2 or not hasattr(os, "sched_setaffinity"):
        return 0.0
    block, times = np.zeros(2**18, np.uint8), []
    try:
        for core in cores[:2] * 2:
            os.sched_setaffinity(0, [core])
            start_time = perf_counter()
            block += 1
            times.append(perf_counter() - start_time)
    finally:
        os.sched_setaffinity(0, cores)
    return median(times[1:])
