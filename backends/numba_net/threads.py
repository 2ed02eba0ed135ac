"""The threads beside the caller's. Compiled code waits for their work, so they report nothing."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from queue import SimpleQueue
from threading import Lock, Thread

_posting = Lock()  # or two callers could each get some of the threads, and wait for the rest


def post(tasks: Sequence[Callable[[], object]]) -> None:
    """Each to a thread of its own."""
    with _posting:
        for number, task in enumerate(tasks):
            _queue_of(number, os.getpid()).put(task)


@cache
def _queue_of(number: int, process: int) -> SimpleQueue[Callable[[], object]]:
    queue = SimpleQueue[Callable[[], object]]()

    def work() -> None:
        while True:
            queue.get()()

    Thread(target=work, name=f"samefit-numba-{number}", daemon=True).start()
    return queue
