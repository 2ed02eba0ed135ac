"""What a user asked for, by flags or by keywords, before any default is resolved."""

import os
import shlex
from collections.abc import Mapping, Sized
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np

from bench.cases.table_cache import FRAME_PREFIX, Frames
from bench.errors import InputError
from bench.options.declare import (
    format_flag,
    format_option_value,
    parse_option_group,
    parse_option_values,
)
from bench.options.groups import Options, RunOptions
from bench.redaction import redact_arguments, redact_options, redact_text
from bench.scripts.execute import Script
from bench.workers import objects


@dataclass(frozen=True)
class Request:
    suite: str | None
    case_options: dict[str, Any]
    """The unparsed options of the cases. They override the suite's."""
    run_options: RunOptions
    frames: Frames
    """The in-memory tables, under the placeholder names that `case_options` has for them."""

    @classmethod
    def from_options(cls, suite: Any, options: Mapping[str, Any]) -> Self:
        """Build a request from flags or keywords. An option that is `None` was not given."""
        given = {key: value for key, value in options.items() if value is not None}
        run_values = {f.name: given.pop(f.name) for f in fields(RunOptions) if f.name in given}
        if "backends" in given:
            given["backends"] = objects.replace_objects_with_targets(given["backends"])
        run_options = parse_option_group(RunOptions, run_values)
        case_options, frames = replace_frames_with_placeholders(given)
        return cls(None if suite is None else str(suite), case_options, run_options, frames)

    def format_command(self) -> str:
        """Return the shell command that repeats the run, with secrets redacted."""
        arguments = ["python", "-m", "bench", "run", *filter(None, [self.suite])]
        run_options, given = self.run_options, dict(self.case_options)
        data, grid = given.pop("data", []), given.pop("grid", {})
        for source in data if isinstance(data, list) else [data]:
            arguments += ["--data", str(source)]
        for axis, values in grid.items():
            assignment = f"{axis}={';'.join(map(format_option_value, values))}"
            arguments += ["--grid", *redact_arguments([assignment])]
        options = given | redact_options(parse_option_values(Options, given))
        options |= {
            "script": run_options.script and Script.of(run_options.script).command_line,
            "only": run_options.only or None,
            "against": run_options.against,
            "scheduler": run_options.scheduler,
        }
        for key, value in options.items():
            if value is True:
                arguments.append(format_flag(key))
            elif value is not None and value is not False:
                arguments += [format_flag(key), format_option_value(value)]
        return shlex.join(map(redact_text, arguments))


def replace_frames_with_placeholders(options: Mapping[str, Any]) -> tuple[dict[str, Any], Frames]:
    """Return `options` with a placeholder name for each in-memory table, and those tables."""
    frames: Frames = {}
    options = dict(options)
    # A column is named by a string, a position, or a tuple for a two-level header.
    target = options.get("target")
    has_target_array = isinstance(target, Sized) and not isinstance(target, str | tuple)
    target_array = options.pop("target") if has_target_array else None

    def replace_frame_with_placeholder_name(source: Any, y: Any = None) -> Any:
        if isinstance(source, list | tuple) and not has_target_array:
            return [replace_frame_with_placeholder_name(item) for item in source]
        if source is None or isinstance(source, str | os.PathLike):
            if y is not None:
                raise InputError("If data is a file, target must name one of its columns.")
            return source
        name = f"{FRAME_PREFIX} {len(frames) + 1}>"
        frames[name] = np.asarray(source) if isinstance(source, list | tuple) else source, y
        return name

    if "data" in options:
        options["data"] = replace_frame_with_placeholder_name(options["data"], target_array)
    if (test_data := options.get("test_data")) is not None:
        is_pair = has_target_array and isinstance(test_data, tuple)
        options["test_data"] = replace_frame_with_placeholder_name(
            *(test_data if is_pair else [test_data])
        )
    return options, frames
