"""Putting hooks into a framework, so that one which breaks is reported and the script goes on."""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import wraps
from typing import Any

from .trace import Line, Trace, current_line


def wrap(owner: Any, name: str, hook: Callable[..., Any]) -> Callable[[], None]:
    """Call `hook` in place of a function, with that as its first argument. Return the undoing."""
    # On the class that defines it: Keras treats a subclass's own `compile` as a custom one.
    owner = next((base for base in getattr(owner, "__mro__", ()) if name in vars(base)), owner)
    original = getattr(owner, name)

    @wraps(original)
    def hooked(*arguments: Any, **keywords: Any) -> Any:
        return hook(original, *arguments, **keywords)

    def remove_hook() -> None:
        if getattr(owner, name) is hooked:
            setattr(owner, name, original)

    # Keras saves a layer by `getfullargspec`, which does not follow `__wrapped__`.
    with suppress(ValueError):
        vars(hooked)["__signature__"] = inspect.signature(original)
    setattr(owner, name, hooked)
    return remove_hook


def before(owner: Any, name: str, hook: Callable[..., Any]) -> None:
    def hooked(original: Any, *arguments: Any, **keywords: Any) -> Any:
        hook(*arguments, **keywords)
        return original(*arguments, **keywords)

    wrap(owner, name, hooked)


@contextmanager
def guarded(trace: Trace) -> Iterator[None]:
    """For a hook's own work, which is not timed and cannot fail the script."""
    try:
        with trace.clock.pause():
            yield
    except Exception as error:
        trace.hook_error = trace.hook_error or f"{error!r}\n{traceback.format_exc()}"


class Origins:
    """The line on which each instance of some classes was made."""

    def __init__(self, *classes: type) -> None:
        self._lines: dict[int, Line | None] = {}
        for each in classes:
            before(each, "__init__", self._note)

    def __getitem__(self, instance: Any) -> Line | None:
        return self._lines.get(id(instance))

    def _note(self, instance: Any, /, *_: Any, **__: Any) -> None:
        self._lines[id(instance)] = current_line()
