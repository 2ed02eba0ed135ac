"""Summary statistics of a table, small enough to store in the run directory."""

from dataclasses import asdict, dataclass
from typing import Any, Self


@dataclass(frozen=True, kw_only=True)
class ColumnProfile:
    name: str
    kind: str = ""  # number, category, date, time, mixed if unparsable, or empty if excluded
    missing: int | None = None
    distinct: int | None = None
    usage: str  # how the column is encoded, or why it is dropped
    mean: float | None = None
    std: float | None = None
    min: float | None = None
    median: float | None = None
    max: float | None = None
    mode: str | None = None  # the most frequent category, or the date range
    correlation: float | None = None


@dataclass(frozen=True)
class Histogram:
    """Counts between `edges` for a numeric target, or by `labels` for classes."""

    counts: list[int]
    edges: list[float]
    labels: list[str]


@dataclass(frozen=True, kw_only=True)
class Profile:
    name: str
    rows: int
    target: str | None
    labels: tuple[str, ...]
    summary: tuple[str, ...]
    warnings: tuple[str, ...]
    caveats: tuple[str, ...] = ()
    columns: tuple[ColumnProfile, ...]
    histogram: Histogram | None
    sample: dict[str, list[Any]]  # the target first, with classes as indices into `labels`

    def to_json(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        fields: dict[str, Any] = {
            k: tuple(v) if isinstance(v, list) else v for k, v in saved.items()
        }
        fields["columns"] = tuple(ColumnProfile(**column) for column in saved["columns"])
        fields["histogram"] = saved["histogram"] and Histogram(**saved["histogram"])
        return cls(**fields)
