"""The compiled functions that Python calls. They are cached on disk, and release the GIL."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

from backends.activations import ACTIVATIONS
from backends.numba_net import kernel
from backends.numba_net.barrier import SLOT, fetch_add, linger, wait_until
from backends.numba_net.compiled import OPTIONS
from backends.protocol import Array


def _checksum() -> int:
    here = Path(__file__).parent
    shared = ("activations", "gaussian", "layers", "losses", "recipe")
    sources = [*sorted(here.glob("*.py")), *(here.parent / f"{name}.py" for name in shared)]
    checksum = zlib.crc32(b"".join(source.read_bytes() for source in sources))
    return zlib.crc32(" ".join(ACTIVATIONS).encode(), checksum)


def _cached(function: Callable[..., Any]) -> Any:
    # Numba's cache watches only this file, but goes by name: so name the other files' contents.
    function.__qualname__ += f"_{_checksum():08x}"
    try:
        return numba.njit(function, nogil=True, cache=True, **OPTIONS)
    except RuntimeError:  # neither the install nor the user's cache folder can be written
        return numba.njit(function, nogil=True, **OPTIONS)


train = _cached(kernel.train)


@_cached
def predict(
    memory: Any, ops: Any, thread: int, begun: Any, X: Any, output: Any, counters: Any, call: int
) -> None:
    """`begun` has the number of the last `call` that was shared, and that has let go of the GIL."""
    if call and not thread:
        fetch_add(begun, 0, 1)
    kernel.predict(memory, ops, X, output, counters)
    if call and thread:
        linger(begun, call + 1)
    elif call:
        wait_until(counters, SLOT, len(X))


def read_only(array: Array) -> Array:
    """Numba would compile once for arrays that can be written, and again for those that cannot."""
    view = array.view()
    view.flags.writeable = False
    return view
