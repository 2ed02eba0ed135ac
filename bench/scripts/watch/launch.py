"""Run a script as `__main__`, with hooks: `launch.py MODE TRACE_FILE SCRIPT ARGUMENT ...`"""

from __future__ import annotations

import atexit
import builtins
import ctypes
import os
import pickle
import sys
from contextlib import suppress
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from time import time
from types import ModuleType
from typing import Any, Literal

Mode = Literal["diff", "profile", "time"]
"""Trace every step from fixed seeds; trace the first epochs and time the rest; or only time."""

PACKAGE = "_samefit_watch"
HOOKS = {"torch": "torch", "keras": "keras", "sklearn.neural_network": "sklearn"}
PR_SET_PTRACER = 0x59616D61


class AfterImport:
    """Installs a framework's hooks once the script has imported it, and not before."""

    def __init__(self, mode: str, trace: Any) -> None:
        self.mode, self.trace, self.waiting = mode, trace, {*HOOKS, "numpy.random"}
        self.seeds = _own("seeds").Seeds() if mode == "diff" else None

    def find_spec(self, name: str, *_: Any) -> Any:
        if name not in self.waiting:
            return None
        self.waiting.remove(name)
        spec: Any = find_spec(name)
        self.waiting.add(name)  # a library may only be asking whether it is installed
        if spec is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: Any) -> None:
            self.waiting.discard(name)
            execute(module)
            self.install(name, module)

        spec.loader.exec_module = execute_and_hook
        return spec

    def install(self, name: str, module: Any) -> None:
        if self.seeds:
            self.seeds.seed_module(name, module)
        with _own("patching").guarded(self.trace):
            if name in HOOKS and self.mode != "time":
                _own(f"{HOOKS[name]}_hooks").install(self.trace)
            if name in HOOKS and self.mode != "diff":
                getattr(_own("clock_hooks"), f"time_{HOOKS[name]}")(self.trace.clock)


def _own(module: str) -> Any:
    return import_module(f"{PACKAGE}.{module}")


def get_pid_file(trace_file: Path) -> Path:
    return trace_file.with_name("pid")


def publish_pid(file: Path) -> None:
    """Let the parent's profiler attach, which Linux may allow only to an ancestor."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    draft = file.with_suffix(".part")
    draft.write_text(str(os.getpid()))
    draft.replace(file)


def save_at_exit(trace: Any, file: Path) -> None:
    """After the script's own threads and exit handlers, and not from a process that it forked."""
    pid = os.getpid()

    def save_trace(*_: Any, **__: Any) -> None:
        if os.getpid() == pid:
            trace.clock.ended_at = time()
            file.write_bytes(pickle.dumps(trace, protocol=4))

    atexit.register(save_trace)
    _own("patching").before(os, "_exit", save_trace)


def show_prompts() -> None:
    """Output goes to a log, where a user at a terminal would not see what `input` asks."""

    def show_prompt(prompt: object = "") -> None:
        with suppress(OSError):
            os.write(0, str(prompt).encode())

    if os.isatty(0):
        _own("patching").before(builtins, "input", show_prompt)


def main(mode: str, trace_file: str, script: str, *arguments: str) -> None:
    spec: Any = spec_from_file_location(PACKAGE, Path(__file__).with_name("__init__.py"))
    sys.modules[PACKAGE] = module_from_spec(spec)
    trace = _own("trace").Trace(is_partial=mode == "profile")
    save_at_exit(trace, Path(trace_file))  # before the script's folder can shadow a module
    show_prompts()
    if mode == "profile":
        publish_pid(get_pid_file(Path(trace_file)))
    sys.meta_path.insert(0, AfterImport(mode, trace))
    sys.argv, sys.path[:0] = [script, *arguments], [str(Path(script).resolve().parent)]
    # Unlike `runpy`, this keeps `sys.argv[0]` as typed, and `__main__` until the process ends.
    file, module = str(Path(script).absolute()), ModuleType("__main__")
    loader = SourceFileLoader("__main__", file)
    vars(module).update(__file__=file, __loader__=loader, __builtins__=builtins)
    sys.modules[f"{PACKAGE}.launch"], sys.modules["__main__"] = sys.modules["__main__"], module
    exec(loader.source_to_code(loader.get_data(file), file), vars(module))


if __name__ == "__main__":
    with suppress(ValueError):  # this folder has a `trace`, as the standard library does
        sys.path.remove(str(Path(__file__).resolve().parent))
    main(*sys.argv[1:])
