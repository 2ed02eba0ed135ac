"""Process the columns or row blocks of a large table in a thread pool."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

_MIN_PARALLEL_ROWS = 50_000
_MAX_THREADS = 8


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], row_count: int
) -> list[Result]:
    """Apply `function` to each of `items`, in threads if the table's `row_count` is large.

    Threads suffice because Arrow and NumPy release the GIL.
    """
    if row_count < _MIN_PARALLEL_ROWS:
        return [function(item) for item in items]
    with ThreadPoolExecutor(min(pa.cpu_count(), _MAX_THREADS)) as executor:
        return list(executor.map(function, items))
