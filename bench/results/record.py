"""A record is one backend's result on one case: a line of `records.jsonl`."""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

from bench.errors import Status
from bench.redaction import redact_options
from bench.results.stage_results import (
    DataShape,
    Environment,
    FitTiming,
    Memory,
    Parity,
    ParityVerdict,
    PredictionTiming,
    Scores,
    Timing,
    TrainingSummary,
)


@dataclass(frozen=True, kw_only=True)
class Record:
    case: str
    backend: str
    options: dict[str, Any]
    status: Status = Status.OK
    failure: str = ""
    """Why `status` is not `ok`."""
    warnings: list[str] = field(default_factory=list)

    environment: Environment
    shape: DataShape
    training: TrainingSummary = field(default_factory=TrainingSummary)
    timing: Timing
    memory: Memory = field(default_factory=Memory)
    evaluation: Scores = field(default_factory=Scores)
    verification: Parity = field(default_factory=Parity)

    @property
    def scores(self) -> dict[str, float]:
        return self.evaluation.values

    @property
    def parity(self) -> ParityVerdict:
        return self.verification.verdict

    @property
    def reason(self) -> str:
        """Why the backend failed, was skipped, or differs from the reference."""
        return self.failure or self.verification.reason

    @property
    def conditions(self) -> tuple[str, int | None]:
        """The hardware and thread count. Times are comparable only if these are equal."""
        return self.environment.hardware, self.environment.threads

    @property
    def has_failed(self) -> bool:
        is_complete = self.status in (Status.OK, Status.SKIPPED)
        return not is_complete or self.parity is ParityVerdict.DIFFERS

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"options": redact_options(self.options)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        verdict = ParityVerdict(stored["verification"]["verdict"])
        typed: dict[str, Any] = {
            "status": Status(stored["status"]),
            "environment": Environment(**stored["environment"]),
            "shape": DataShape(**stored["shape"]),
            "training": TrainingSummary(**stored["training"]),
            "timing": get_timing_type(stored["options"].get("measure"))(**stored["timing"]),
            "memory": Memory(**stored["memory"]),
            "evaluation": Scores(**stored["evaluation"]),
            "verification": Parity(**stored["verification"] | {"verdict": verdict}),
        }
        return cls(**stored | typed)


def get_timing_type(measure: str | None) -> type[Timing]:
    """Return the type of `Record.timing` for a value of the `measure` option."""
    return PredictionTiming if measure == "predict" else FitTiming
