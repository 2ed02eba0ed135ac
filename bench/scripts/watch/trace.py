"""What the hooks saw, in no framework's terms."""

from __future__ import annotations

import inspect
import linecache
import sysconfig
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .clock import Clock

DETAILED_STEPS = 4
MAX_BATCH_BYTES = 2**29

_LIBRARIES = (str(Path(__file__).parent), sysconfig.get_path("stdlib"), "<")


@dataclass(frozen=True)
class Line:
    file: str
    number: int

    @property
    def source(self) -> str:
        linecache.checkcache(self.file)
        return linecache.getline(self.file, self.number).strip()


def is_users(file: str) -> bool:
    return (
        not file.startswith(_LIBRARIES) and "-packages" not in file and "/lib/python3" not in file
    )


def current_line() -> Line | None:
    """The innermost one of the user's own code."""
    frame: Any = inspect.currentframe()
    while frame:
        if is_users(frame.f_code.co_filename):
            return Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return None


@dataclass
class Call:
    """One use of a layer that has weights or a mask. What lies between shows in the values."""

    kind: str
    """The name of one of the recipe's layers, or else the framework's own name for it."""
    line: Line | None
    input: Any
    output: Any = None
    weights: tuple[Any, ...] = ()
    """Laid out like the recipe's."""
    settings: dict[str, Any] = field(default_factory=dict)
    before: list[tuple[str, Line | None]] = field(default_factory=list)
    """The other operations since the call before."""


@dataclass
class Batch:
    inputs: list[Any]
    """Of each embedding, and then of the first other layer."""
    constants: list[Any]
    """What else went into the loss with a value for each row. The target is among them."""


@dataclass
class Step:
    """One of the first steps, in enough detail to replay it."""

    calls: list[Call]
    constants: list[Any]
    delta: Any = None
    """The gradient of the loss at the last call's output."""
    gradients: list[Any] | None = None
    """As backward left them, where they can be seen."""
    after: list[tuple[Any, ...]] = field(default_factory=list)
    """Each call's weights after the step."""
    optimizer: dict[str, Any] = field(default_factory=dict)
    """The fields of a `scripts.descent.Descent`."""
    is_in_eval_mode: bool = False
    output: Any = None
    """The model's own, in Keras, whose losses look behind a last sigmoid or softmax."""


@dataclass
class Trace:
    framework: str = ""
    steps: list[Step] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)
    """From the first on, as far as there is room."""
    rates: list[float] = field(default_factory=list)
    """Of every step."""
    momenta: list[float] = field(default_factory=list)
    """The same for the momentum, or Adam's first beta, if a scheduler sets that."""
    restored_step: int | None = None
    """The one after which it saved the weights that it later loads."""
    lines: dict[str, Line | None] = field(default_factory=dict)
    uncleared_steps: int = 0
    """How many found the gradients of the step before still there."""
    steps_without_gradients: bool = False
    steps_in_eval_mode: int = 0
    predicts_in_training_mode: bool = False
    stopping: str = ""
    """A rule that may end training early, in words."""
    planned_epochs: int | None = None
    obstacles: list[tuple[str, Line | None]] = field(default_factory=list)
    """What the script does that the hooks cannot follow."""
    hook_error: str = ""
    clock: Clock = field(default_factory=Clock)
    is_partial: bool = False
    """Whether a loop's passes are traced only for its first two epochs."""
    _batch_bytes: int = 0

    def should_stop(self, has_two_epochs: bool) -> bool:
        has_enough = has_two_epochs or self._batch_bytes > MAX_BATCH_BYTES
        return self.is_partial and has_enough and len(self.steps) >= DETAILED_STEPS

    def note_line(self, name: str) -> None:
        self.lines.setdefault(name, current_line())

    def note_obstacle(self, words: str, line: Line | None = None) -> None:
        if all(words != known for known, _ in self.obstacles):
            self.obstacles.append((words, line or current_line()))

    def add_batch(self, batch: Batch) -> None:
        self._batch_bytes += sum(array.nbytes for array in (*batch.inputs, *batch.constants))
        if self._batch_bytes <= MAX_BATCH_BYTES:
            self.batches.append(batch)


def leading_inputs(calls: list[Call]) -> list[Any]:
    embeddings = [call.input for call in calls if call.kind == "embed"]
    return embeddings + [call.input for call in calls if call.kind != "embed"][:1]


def as_one_step(passes: list[Step]) -> Step:
    """Gradients that add up over several passes are those of one batch of all their rows."""
    import numpy as np

    def joined(parts: Any) -> Any:
        return None if any(part is None for part in parts) else np.concatenate(parts)

    if len(passes) == 1:
        return passes[0]
    calls = [
        replace(
            same[0], input=joined([c.input for c in same]), output=joined([c.output for c in same])
        )
        for same in zip(*(each.calls for each in passes))
    ]
    constants = [joined(same) for same in zip(*(each.constants for each in passes))]
    delta = joined([each.delta for each in passes])
    return replace(passes[-1], calls=calls, constants=constants, delta=delta)
