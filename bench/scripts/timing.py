"""A script's training times: from its traced run, and from any further runs that were asked for."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from bench.errors import InputError
from bench.scripts.execute import RunSettings, Script, ScriptResult, run_script


@dataclass(frozen=True)
class ScriptTimer:
    settings: RunSettings
    log_directory: Path
    notify: Callable[[str], None]

    def time_script(self, script: Script, name: str) -> float:
        """Run `script` again without tracing. `name` tells this run from the others."""
        self.notify(f"Running {script.name} again: {name}")
        log = self.log_directory / f"script-{name.replace(' ', '-')}.log"
        result = run_script(script, "time", log, self.settings)
        if error := result.trace.hook_error.partition("\n")[0]:  # only the clock's hooks ran
            raise InputError(f"{script.name} cannot be timed: {error}")
        return get_training_seconds(script, result)


def get_training_seconds(script: Script, result: ScriptResult) -> float:
    if seconds := result.trace.clock.seconds:
        return seconds
    cause = result.trace.hook_error.partition("\n")[0] or "it took too few optimizer steps"
    raise InputError(f"{script.name} cannot be timed: {cause}")
