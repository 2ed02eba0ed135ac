"""`compare`: compare two stored runs."""

from pathlib import Path

from bench.files import StrPath
from bench.options.declare import parse_option_group
from bench.options.groups import GateOptions
from bench.report.comparison import ComparisonReport
from bench.results.run import StoredRun
from bench.results.run_comparison import compare_runs


def compare(
    old: StrPath | StoredRun, new: StrPath | StoredRun, **gate_options: object
) -> ComparisonReport:
    gate = parse_option_group(GateOptions, gate_options)
    old_run, new_run = (
        run if isinstance(run, StoredRun) else StoredRun(Path(run)) for run in (old, new)
    )
    return ComparisonReport(compare_runs(old_run, new_run, gate))
