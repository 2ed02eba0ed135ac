"""`report`: regenerate a run's tables and HTML report from its directory."""

from pathlib import Path

from bench.files import StrPath
from bench.report.run import Run


def report(run_directory: StrPath, figures: str | None) -> Run:
    run = Run(Path(run_directory)).write_tables()
    run.write_report(figures)
    return run
