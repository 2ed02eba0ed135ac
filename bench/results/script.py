"""The measurements of a user's script that a run stores."""

from dataclasses import dataclass, field
from typing import Any

from bench.results.comparison import Verdict, get_slowdown_verdict
from bench.results.stats import Estimate, estimate_paired_ratio


@dataclass(frozen=True, kw_only=True)
class ScriptMeasurement:
    name: str
    framework: str
    startup_s: float
    times: list[float]
    """The seconds of training in each timed run."""
    old_times: list[float] = field(default_factory=list)
    """The same for the script as it was at `against`, in the same rounds."""
    against: str = ""
    limit: float | None = None
    includes_tracing: bool = False
    """Whether the script was so short that only its traced steps could be timed."""
    warnings: list[str] = field(default_factory=list)
    unsupported: list[str] = field(default_factory=list)
    """Why its recipe could not be recovered."""
    substitutions: list[list[str]] = field(default_factory=list)
    """Each difference from the backends' recipe, as `[topic, script's value, recipe's value]`."""
    phases: dict[str, float] = field(default_factory=dict)
    lines: list[dict[str, Any]] = field(default_factory=list)
    """The slowest lines, each with `file`, `line`, `source`, `seconds` and `cause`."""
    causes: list[dict[str, Any]] = field(default_factory=list)

    @property
    def slowdown(self) -> Estimate | None:
        if not self.old_times:
            return None
        return estimate_paired_ratio(dict(enumerate(self.times)), dict(enumerate(self.old_times)))

    @property
    def verdict(self) -> Verdict:
        if self.limit is None or not (ratio := self.slowdown):
            return "pass"
        return get_slowdown_verdict(ratio, self.limit)
