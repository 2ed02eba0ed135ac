"""User-facing exceptions, and the command line's exit statuses."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import StrEnum

EXIT_FAILURE, EXIT_BAD_INPUT, EXIT_INCONCLUSIVE, EXIT_INTERRUPTED = 1, 2, 3, 130
POSIX_REQUIRED_MESSAGE = "SameFit requires Linux or macOS. On Windows, run it inside WSL."


class Status(StrEnum):
    """How a backend's measurement ended."""

    OK = "ok"
    SKIPPED = "skipped"
    FAILED = "failed"
    DIVERGED = "diverged"
    TIMEOUT = "timeout"
    UNFINISHED = "unfinished"
    """The case is in progress, or was interrupted."""
    DIFFERS = "differs"
    """Raised when training a model to keep. A run records this as a parity verdict instead."""


class InputError(ValueError):
    """Invalid usage or input. The message states the cause and the fix."""


class BackendError(RuntimeError):
    """A backend gave no result. In a run, it becomes a row with this status and reason."""

    def __init__(self, status: Status, reason: str) -> None:
        super().__init__(status, reason)
        self.status, self.reason = status, reason

    def __str__(self) -> str:
        return f"{self.status}: {self.reason}"


def make_unknown_name_error(kind: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return an error for the unknown `name` that suggests the closest of `known_names`."""
    names = {candidate.casefold(): candidate for candidate in known_names}
    if close_matches := get_close_matches(name.casefold(), names, n=3, cutoff=0.6):
        advice = f"Did you mean {' or '.join(repr(names[match]) for match in close_matches)}?"
    else:
        # Quote a name that looks like a flag, or the Python API would rewrite it as a keyword.
        choices = [repr(each) if "--" in each else each for each in names.values()]
        advice = f"Choose from: {', '.join(choices[:30])}{', ...' if len(choices) > 30 else '.'}"
    return InputError(f"Unknown {kind} {name!r}. {advice}")
