"""How long a script trains, less the time that SameFit's hooks take."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter, time
from typing import Any

MIN_UNTRACED_STEPS = 10


@dataclass
class Clock:
    first: float | None = None
    last: float = 0.0
    steps: int = 0
    """Where the ends of steps were seen, and not the start of training."""
    began_at: float = 0.0
    ended_at: float = 0.0
    """Of training and of the script, by the wall clock, which the parent shares."""
    _paused_s: float = 0.0
    _is_fitting: bool = False
    _restart_step: int | None = None
    _restart_time: float = 0.0

    @property
    def seconds(self) -> float:
        """A loop's steps that were traced, or had no visible start, count as average ones."""
        if self._restart_step and not self.includes_tracing:
            return (self.last - self._restart_time) * self.steps / (self.steps - self._restart_step)
        elapsed = self.last - (self.first or 0.0)
        return elapsed * self.steps / (self.steps - 1) if self.steps > 1 else elapsed

    @property
    def includes_tracing(self) -> bool:
        """Whether a traced loop had too few steps after `restart` to be timed by those."""
        return 0 < self.steps < (self._restart_step or self.steps) + MIN_UNTRACED_STEPS

    def restart(self) -> None:
        """Time only the steps after this one and the next, which may compile."""
        self._restart_step = self.steps + 2

    @contextmanager
    def pause(self) -> Iterator[None]:
        paused_s, start = self._paused_s, perf_counter()
        try:
            yield
        finally:
            self._paused_s = paused_s + perf_counter() - start

    def tick(self) -> None:
        self.last = perf_counter() - self._paused_s
        if self.first is None:
            self.first, self.began_at = self.last, time()

    def step(self, *_: Any) -> None:
        if not self._is_fitting:
            self.steps += 1
            self.tick()
            if self.steps == self._restart_step:
                self._restart_time = self.last

    def fit(self, original: Any, *given: Any, **named: Any) -> Any:
        self.tick()
        self._is_fitting = True
        try:
            return original(*given, **named)
        finally:
            self._is_fitting = False
            self.tick()
