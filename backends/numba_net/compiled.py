"""How every function of the kernel is compiled."""

from typing import Any

from numba import njit

OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"contract"},
    "no_cfunc_wrapper": True,
}
compiled = njit(**OPTIONS, no_cpython_wrapper=True)
# For what is called in every step: passing arrays to a function takes longer than a small step.
inlined = njit(**OPTIONS, no_cpython_wrapper=True, forceinline=True)
# For the outermost loops. LLVM optimizes a function's callees again with it, so each level of calls
# adds a whole compilation, unless Numba expands the call before LLVM sees it.
expanded = njit(**OPTIONS, inline="always")
