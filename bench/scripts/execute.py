"""Run a user's script in a process of its own, and bring back what the hooks saw."""

import io
import os
import pickle
import re
import shlex
import signal
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from time import time
from typing import Any, Self

from bench.errors import InputError
from bench.files import StrPath, translate_write_errors
from bench.redaction import redact_arguments, redact_log
from bench.scripts.process import SharedInput, start_process, wait_for_exit
from bench.scripts.sampler import Samples, sample_stacks
from bench.scripts.watch import launch
from bench.scripts.watch.trace import Trace
from bench.workers.backend import resolve_interpreter
from bench.workers.reaper import Reaper

_WARNING = re.compile(r"(?m)^\S.*?:\d+: (\w*Warning: .+)")


def is_python(path: str) -> bool:
    return bool(re.fullmatch(r"python[\d.]*", Path(path).name))


@dataclass(frozen=True)
class Script:
    file: str
    arguments: tuple[str, ...] = ()
    python: str = sys.executable

    @classmethod
    def of(cls, given: StrPath | Sequence[StrPath]) -> Self:
        """A file, or a command line such as `old/bin/python train.py --epochs 5`."""
        if isinstance(given, str | os.PathLike):
            try:
                given = [given] if Path(given).is_file() else shlex.split(str(given))
            except (ValueError, OSError):
                given = [given]  # type: ignore[list-item]
        words, python = [*map(str, given)] or [""], sys.executable
        if len(words) > 1 and is_python(words[0]):
            python = resolve_interpreter(words.pop(0))
        if not Path(words[0]).is_file():
            raise InputError(f"There is no script {words[0]}.")
        if words[0].endswith(".ipynb"):
            raise InputError(
                f"{words[0]} is a notebook. Export it first: jupyter nbconvert --to script"
            )
        return cls(words[0], tuple(words[1:]), python)

    @property
    def name(self) -> str:
        return shlex.join([self.file, *redact_arguments(self.arguments)])

    @property
    def command_line(self) -> str:
        if self.python == sys.executable:
            return self.name if self.arguments else self.file
        return f"{shlex.quote(self.python)} {self.name}"


@dataclass(frozen=True)
class RunSettings:
    """What all of a command's runs of scripts share."""

    timeout: float
    environment: dict[str, str]
    shared_input: SharedInput | None = None
    """`None` for a single run, which inherits standard input."""


@dataclass(frozen=True)
class ScriptResult:
    trace: Trace
    warnings: list[str]
    started_at: float
    """By the wall clock."""
    samples: Samples | None


def trace_script(
    script: Script, mode: launch.Mode, log: Path, settings: RunSettings
) -> ScriptResult:
    """Raises `InputError` if the script fails, or trains nothing."""
    result = run_script(script, mode, log, settings)
    if (trace := result.trace).hook_error:
        with log.open("a") as text:
            text.write(trace.hook_error)
        cause = trace.hook_error.partition("\n")[0][:200]
        trace.obstacles.insert(0, (f"broke one of SameFit's hooks: {cause} (see {log})", None))
    if not trace.rates and not trace.obstacles:
        if line := trace.lines.get("backward"):
            trace.obstacles.append(("updates its weights without torch.optim", line))
        else:
            raise InputError(
                f"{script.name} trained nothing: it took no optimizer step in PyTorch or Keras, "
                "and fitted no scikit-learn MLP."
            )
    return result


def run_script(script: Script, mode: launch.Mode, log: Path, settings: RunSettings) -> ScriptResult:
    """Run `script` once, with its output in `log`. Raises `InputError` if it fails."""
    with closing(Reaper()) as reaper:
        trace_file, started_at = reaper.scratch_directory / "trace", time()
        command = [script.python, launch.__file__, mode, str(trace_file), script.file]
        with ExitStack() as stack:
            with translate_write_errors(log):
                output = stack.enter_context(log.open("wb"))
            stack.callback(_redact_log, log, script)
            shared = settings.shared_input
            stdin = stack.enter_context(shared.open_descriptor()) if shared else None
            process = start_process(
                [*command, *script.arguments], stdin, output, settings.environment
            )
            reaper.add_process_group(process.pid)
            samples = None
            if mode == "profile":
                samples = stack.enter_context(sample_stacks(launch.get_pid_file(trace_file)))
            status = wait_for_exit(process, settings.timeout)
            reaper.remove_process_group(process.pid)
        printed = log.read_text(errors="replace")
        if status is None:
            raise InputError(f"{script.name} took over {settings.timeout:g} s. Raise --timeout.")
        if status or not trace_file.exists():
            raise InputError(f"{script.name} failed: {_explain_exit(status, printed)} (see {log})")
        trace = _Unpickler(io.BytesIO(trace_file.read_bytes())).load()
    warnings = [text[:300] for text in dict.fromkeys(_WARNING.findall(printed))]
    return ScriptResult(trace, warnings, started_at, samples)


def _redact_log(log: Path, script: Script) -> None:
    printed = log.read_bytes().decode(errors="surrogateescape")
    if (redacted := redact_log(printed, script.arguments)) != printed:
        log.write_bytes(redacted.encode(errors="surrogateescape"))


def _explain_exit(status: int, printed: str) -> str:
    if status < 0:
        return f"it was ended by a signal: {signal.strsignal(-status)}"
    if status == 0:
        return "it ended without running Python's exit handlers, as after os.exec"
    lines = [line for line in printed.splitlines() if line.strip()]
    errors = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b|\S+: error: ", line)]
    # sys.exit prints its text on a line of its own, and gives the status 1.
    messages = errors or [line for line in lines[-1:] if status == 1 and not line[0].isspace()]
    return messages[-1][:300] if messages else f"it exited with status {status}"


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(module.replace(launch.PACKAGE, launch.__package__), name)
