"""`diff`: find the differences between two training scripts, and measure their effects."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from bench.files import StrPath
from bench.options.declare import parse_option_group
from bench.options.groups import Options
from bench.report.script_diff import ComparedScript, ScriptDiff
from bench.results.store import RunDirectory
from bench.scripts.compare.difference import Pair
from bench.scripts.compare.effects import measure_effects
from bench.scripts.compare.fast_fit import FastFit
from bench.scripts.compare.topics import differences
from bench.scripts.execute import RunSettings, Script, trace_script
from bench.scripts.process import SharedInput
from bench.scripts.recover.recovery import recover
from bench.workers.pool import WorkerPool

ScriptCommand = StrPath | Sequence[StrPath]


def diff(
    a: ScriptCommand,
    b: ScriptCommand,
    out: StrPath | None,
    raw_options: Mapping[str, Any],
    notify: Callable[[str], None] = lambda _: None,
) -> ScriptDiff:
    scripts, options = (Script.of(a), Script.of(b)), parse_option_group(Options, raw_options)
    directory = RunDirectory.create_for_run(None if out is None else str(out), "diff")
    directory.check_is_empty(advice="")
    settings, traced_scripts = RunSettings(options.timeout, {}, SharedInput()), []
    for letter, script in zip("ab", scripts, strict=True):
        notify(f"Tracing {script.name}")
        run = trace_script(script, "diff", directory.path / f"{letter}.log", settings)
        traced_scripts.append(ComparedScript(script.name, recover(run.trace), run.warnings))

    original, port = traced_scripts
    pair, effects = Pair(original.recovery, port.recovery), None
    script_differences = differences(pair)
    if not any(side.recovery.obstacles for side in traced_scripts):
        notify("Measuring each difference's effect on the score")
        with WorkerPool() as pool:
            effects = measure_effects(*pair.trainings, script_differences, FastFit(pool, options))
    result = ScriptDiff(original, port, script_differences, effects, directory.path)
    directory.write_file("diff.json", result.to_json())
    directory.write_file("report.html", result.render_html_page())
    return result
