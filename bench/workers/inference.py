"""Worker side: time repeated prediction calls. This is the only module that times them."""

from collections.abc import Callable
from itertools import cycle
from statistics import median
from time import perf_counter, process_time

import numpy as np

from backends import Array
from backends.predictor import Forward
from bench.workers.messages import TimingSample

MAX_CALLS = 2000  # per round


class ServedModel:
    """A model under `--measure predict`. `RemoteModel` calls its public methods by name."""

    def __init__(self, build_forward: Callable[[], Forward], batches: Array) -> None:
        """`batches[index]` has the rows of one call."""
        self.build_forward, self.data_mb = build_forward, batches.nbytes / 1e6
        self._batches = cycle(enumerate(np.array(rows) for rows in batches))
        for _ in batches:  # copy every batch now, untimed
            next(self._batches)
        self._times: list[float] = []
        self._outputs: dict[int, Array] = {}

    def time_first_call(self) -> float:
        """Return the seconds of the first call, including weight loading and compilation."""
        start_time = perf_counter()
        self.forward = self.build_forward()
        self._time_next_call()
        return perf_counter() - start_time

    def time_calls(self, seconds: float, min_calls: int = 1) -> TimingSample:
        """Time single calls for `seconds`, at least `min_calls` times, and report their median.

        Other workers have evicted the CPU caches, so the first call counts only if it is long.
        """
        start_time, cpu_start_time = perf_counter(), process_time()
        times = [first] if (first := self._time_next_call()) >= seconds else []
        while len(times) < min_calls or (
            perf_counter() - start_time < seconds and len(times) < MAX_CALLS
        ):
            times.append(self._time_next_call())
        self._times += times
        return TimingSample(
            median(times), perf_counter() - start_time, process_time() - cpu_start_time
        )

    def get_call_times(self) -> Array:
        return np.array(self._times)

    def get_last_outputs(self) -> dict[int, Array]:
        """Return the output of the last timed call on each batch, by batch index."""
        return self._outputs

    def _time_next_call(self) -> float:
        (index, rows), forward = next(self._batches), self.forward
        start_time = perf_counter()
        output = np.asarray(forward(rows))  # waits for an asynchronous result
        seconds = perf_counter() - start_time
        self._outputs[index] = output.copy()
        return seconds
