"""Measure this process's resident memory. Only Linux can reset the peak; elsewhere it is `None`."""

import ctypes
import re
from contextlib import suppress
from pathlib import Path

PROC_DIRECTORY = Path("/proc/self")
_malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)


def get_resident_mb() -> float | None:
    return _read_status_mb("VmRSS")


def get_peak_mb() -> float | None:
    """Return peak RSS minus mapped files, since only the first case pages in a framework's code."""
    peak, resident, anonymous = map(_read_status_mb, ("VmHWM", "VmRSS", "RssAnon"))
    return peak - (resident - anonymous) if peak and resident and anonymous else None


def reset_peak_memory() -> None:
    """Reset peak RSS. Trim the heap first, or memory reused from the last case would not count."""
    if _malloc_trim:
        _malloc_trim(0)
    with suppress(OSError):
        (PROC_DIRECTORY / "clear_refs").write_text("5")


def raise_oom_score() -> None:
    """Make the kernel's OOM killer choose this worker rather than the parent."""
    with suppress(OSError):
        (PROC_DIRECTORY / "oom_score_adj").write_text("1000")


def _read_status_mb(key: str) -> float | None:
    with suppress(OSError):
        if match := re.search(rf"{key}:\s*(\d+) kB", (PROC_DIRECTORY / "status").read_text()):
            return int(match[1]) * 1024 / 1e6
    return None
