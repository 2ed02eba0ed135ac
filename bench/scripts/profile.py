"""Where a script's time goes, from stacks that py-spy samples without pausing it."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from bench.redaction import redact_text
from bench.scripts.execute import ScriptResult
from bench.scripts.watch.trace import Line, Trace, is_users

IMPORTS, TRACING = "imports and exit", "SameFit's tracing"
PHASES = (
    IMPORTS,
    "fetching batches",
    "forward",
    "backward",
    "optimizer",
    "compiled steps",
    "the rest",
    TRACING,
)
# The first that any frame of a stack matches, as `file:function`.
RULES = (
    (IMPORTS, r"importlib|watch/launch\.py:install"),
    (
        TRACING,
        r"watch/\w+\.py:(before_\w+|after_step|note_\w+|look_back|on_\w+|add_\w+|save_trace)",
    ),
    ("fetching batches", r"torch/utils/data/|data_adapters/|epoch_iterator|python/data/ops/"),
    ("backward", r"torch/autograd/(__init__|graph)|_tensor\.py:backward|backprop\.py:gradient"),
    ("optimizer", r"torch/optim/|keras/\S*optimizer|_stochastic_optimizers|clip_grad"),
    ("forward", r"torch/nn/|keras/src/(layers|losses)/|:_forward_pass"),
    ("backward", r"_perceptron\.py:_backprop"),
    ("compiled steps", r"trainer\.py:fit|polymorphic_function"),
)
TRAINING_SAMPLES = 20  # fewer tell nothing of shares
NOTABLE_SHARE = 0.05

ROW_BY_ROW = "Batches are fetched row by row. Keep the table in tensors, and index a batch at once."
ANOMALY = "Anomaly detection records a stack for each operation. Turn it off, except to debug."
PROGRESS = "A progress bar is redrawn in each step. Pass verbose=0 or verbose=2."

_FRAME = re.compile(r"(.*) \((.*):(\d+)\)")


@dataclass(frozen=True)
class Cost:
    """Seconds that a line of the user's took, with all that it called."""

    line: Line | None
    seconds: float
    cause: str = ""

    def located(self) -> dict[str, Any]:
        line = self.line or Line("", 0)
        place = {"file": line.file, "line": line.number, "source": redact_text(line.source)}
        return place | {"seconds": self.seconds, "cause": self.cause}


@dataclass
class TimeProfile:
    phases: dict[str, float] = field(default_factory=dict)
    lines: list[Cost] = field(default_factory=list)
    causes: list[Cost] = field(default_factory=list)
    """Habits that are known to be slow, each with its remedy."""


def read_profile(result: ScriptResult) -> TimeProfile:
    trace, sampled = result.trace, result.samples
    if not sampled or not sampled.stacks:
        return TimeProfile()
    phases, lines, causes = Counter[str](), Counter[Line](), Counter[str]()
    fetched_on = Counter[Line | None]()
    for text in sampled.stacks.splitlines():
        stack, _, samples = text.rpartition(" ")
        if not re.match(r"[^;]*watch/launch\.py", stack):  # of another thread than the main one
            continue
        frames = [found.groups() for each in stack.split(";") if (found := _FRAME.fullmatch(each))]
        own = [Line(path, int(number)) for _, path, number in frames if _is_source(path)]
        calls = " ".join(f"{path}:{name.rpartition('.')[2]}" for name, path, _ in frames)
        phase, line = _phase(calls, own, trace), own[-1] if own else None
        phases[phase] += int(samples)
        if phase == TRACING:
            continue
        if line and phase != IMPORTS:
            lines[line] += int(samples)
        for cause in _causes(calls, phase):
            causes[cause] += int(samples)
            fetched_on[line] += int(samples) * (cause == ROW_BY_ROW)
    sampled_s = max(0.0, trace.clock.ended_at - sampled.started_at)
    each_s = sampled_s / max(1, phases.total())
    seconds = {phase: phases[phase] * each_s for phase in PHASES}
    seconds[IMPORTS] += sampled.ended_at - result.started_at - sampled_s
    working = phases.total() - phases[IMPORTS] - phases[TRACING]
    places = {
        ROW_BY_ROW: max(fetched_on, key=fetched_on.__getitem__, default=None),
        ANOMALY: trace.lines.get("anomaly"),
    }
    return TimeProfile(
        {phase: each for phase, each in seconds.items() if each},
        [Cost(line, samples * each_s) for line, samples in lines.most_common(5)],
        [
            Cost(places.get(cause, trace.lines.get("batches")), samples * each_s, cause)
            for cause, samples in causes.most_common()
            if working >= TRAINING_SAMPLES and samples >= NOTABLE_SHARE * working
        ],
    )


@cache
def _is_source(path: str) -> bool:
    """Of the user's own. A frame that changes while it is read can have any name."""
    return is_users(path) and os.path.isfile(path)  # noqa: PTH113, as `Path` raises on some


def _causes(calls: str, phase: str) -> Iterator[str]:
    if "_utils/fetch.py" in calls:
        yield ROW_BY_ROW
    if phase != IMPORTS and "format_stack" in calls:
        yield ANOMALY
    if "progbar" in calls:
        yield PROGRESS


def _phase(calls: str, own: list[Line], trace: Trace) -> str:
    if found := next((phase for phase, pattern in RULES if re.search(pattern, calls)), None):
        return found
    # A loss or a layer that is written by hand has no frame of the framework's.
    forward = {call.line for step in trace.steps[:1] for call in step.calls} | {
        trace.lines.get("loss call")
    }
    is_forward = trace.framework == "torch" and any(line in forward for line in own)
    return "forward" if is_forward else "the rest" if own else IMPORTS
