"""Report a user's script in a run: its profile, and the speedup of optimised code."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

from bench.report import units
from bench.report.document import Block, Heading, Line, TextTable
from bench.results.case_result import CaseResult
from bench.results.script import ScriptMeasurement

EXPERT_ADVICE = {
    "torch": (
        "torch-tuned",
        "keep the data in tensors, index each batch from them, "
        "and pass fused=True to the optimizer",
    ),
    "keras": (
        "keras-xla",
        "pass jit_compile=True and steps_per_execution=1024 to compile, "
        "and pass all epochs to fit as one tf.data stream",
    ),
}
VERDICT_SENTENCES = {
    "pass": "That is within the --fail-above limit.",
    "fail": "That is over the --fail-above limit.",
    "unsure": "That may or may not be over the --fail-above limit. Raise --repeats.",
}


def build_script_profile_blocks(
    measurement: ScriptMeasurement, results: list[CaseResult]
) -> Iterator[Block]:
    training_s = median(measurement.times)
    yield Heading(f"Profile of {measurement.name}")
    startup, training = map(units.format_seconds, (measurement.startup_s, training_s))
    yield Line(f"Startup takes {startup}, and training takes {training}.")
    if measurement.includes_tracing:
        yield Line(
            "The training time includes tracing overhead, because the script ended while SameFit "
            "was still tracing it (two epochs plus ten steps). Add --repeats 2 to time a second, "
            "untraced run.",
            "warning",
        )
    if total := sum(measurement.phases.values()):
        rows = [
            [name, units.format_seconds(s), f"{s / total:.0%}"]
            for name, s in measurement.phases.items()
        ]
        yield TextTable(["phase", "time", "fraction"], rows, "lrr")
        rows = [
            [_format_source_location(each), units.format_seconds(each["seconds"]), each["source"]]
            for each in measurement.lines
        ]
        yield TextTable(["slowest lines", "time", ""], rows, "lrl")
    else:
        yield Line(
            "No profile is available: py-spy could not read the process. On macOS it needs sudo.",
            "quiet",
        )
    for each in measurement.causes:
        location, time = _format_source_location(each), units.format_seconds(each["seconds"])
        yield Line(f"{location}, {time}: {each['cause']}", "warning")
    expert, changes = EXPERT_ADVICE.get(measurement.framework, ("", ""))
    for summary in (s for result in results for s in result.summaries if s.backend == expert):
        if summary.has_parity and summary.warm_s:
            speedup = units.format_number(training_s / summary.warm_s)
            yield Line(
                f"In the same framework, {expert} trains this recipe in "
                f"{units.format_warm_time(summary)} per warm fit, "
                f"{speedup}x as fast as the script. To do the same, {changes}."
            )
    if measurement.substitutions:
        yield Line(
            "A recipe cannot express these parts of the script, so the backends use substitutes.",
            "quiet",
        )
        yield TextTable(["part", "the script", "the backends"], measurement.substitutions, "lll")
    if measurement.unsupported:
        yield from (Line(text, "warning") for text in measurement.unsupported)
        yield Line(
            "SameFit could not recover the script's recipe, so it ran no backend.", "warning"
        )
    if ratio := measurement.slowdown:
        verdict = "" if measurement.limit is None else f" {VERDICT_SENTENCES[measurement.verdict]}"
        slowdown = units.format_ratio(ratio)
        yield Line(f"Training takes {slowdown} as long as with {measurement.against}.{verdict}")
    yield from (
        Line(f"{measurement.name} warned: {text}", "warning") for text in measurement.warnings[:5]
    )


def _format_source_location(entry: dict[str, Any]) -> str:
    """Return the file and line number of a profiler entry."""
    return f"{Path(entry['file']).name}, line {entry['line']}" if entry["line"] else "unknown line"
