"""One difference between two trainings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from bench.scripts.recover.recovery import Recovery
from bench.scripts.training import Training
from bench.scripts.watch.trace import Line

IN_A = "The mistake is in a."

Lines = tuple[Line | None, Line | None]


@dataclass(frozen=True)
class Difference:
    topic: str
    """`data`, `layers`, `init`, `loss`, `optimizer`, `schedule`, `batches` or `loop`."""
    about: str
    sides: tuple[str, ...]
    """What `a` does, and what `b` does."""
    lines: Lines
    change: str
    """What makes `b` match, if anything does."""
    introduce: Callable[[Training], Training] | None
    """Gives a training `b`'s side of it, unless the reference cannot compute that."""

    @property
    def is_note(self) -> bool:
        """Whether it is a gap in formulas that no stock option closes."""
        return not self.change


@dataclass(frozen=True)
class Pair:
    first: Recovery
    second: Recovery

    @property
    def trainings(self) -> tuple[Training, Training]:
        assert self.first.training and self.second.training
        return self.first.training, self.second.training

    def lines(self, *names: str) -> Lines:
        """On each side, the first of these that it has."""
        found = (
            next(filter(None, map(side.trace.lines.get, (*names, "model call", "batches"))), None)
            for side in (self.first, self.second)
        )
        return next(found), next(found)

    def layer_lines(self, place: int) -> Lines:
        """On each side, that of the layer at this place."""
        first, second = ((side.layer_lines or [None])[place] for side in (self.first, self.second))
        return first, second

    def advice(self, torch: str, keras: str = "", sklearn: str = "") -> str:
        """In the terms of `b`'s framework."""
        return {"keras": keras, "sklearn": sklearn}.get(self.second.trace.framework) or torch

    def copying(self, *names: str, within: str = "") -> Callable[[Training], Training]:
        """Takes these fields from `b`, or from the part of `b` that `within` names."""
        b = self.trainings[1]

        def introduce(training: Training) -> Training:
            source, target = (getattr(each, within) if within else each for each in (b, training))
            changed = replace(target, **{name: getattr(source, name) for name in names})
            part: dict[str, Any] = {within: changed}
            return replace(training, **part) if within else changed

        return introduce
