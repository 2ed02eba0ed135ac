"""The result of `bench.run` and `bench.load`: a stored run that displays as its summary."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

from bench.report import export, summary
from bench.report.document import Block, Displayable, render_markdown
from bench.results.run import StoredRun

if TYPE_CHECKING:
    import pandas as pd


class Run(StoredRun, Displayable):
    def frame(self) -> "pd.DataFrame":
        """Return the rows and columns of `results.csv` as a DataFrame."""
        import pandas as pd

        return pd.DataFrame(export.build_result_rows(self))

    @cached_property
    def blocks(self) -> list[Block]:
        return summary.build_terminal_summary(self)

    def write_tables(self) -> Self:
        """Regenerate `results.csv` and `results.md`."""
        self.directory.write_file("results.csv", export.format_results_csv(self))
        blocks = [*summary.build_full_summary(self), *summary.build_provenance_table(self)]
        self.directory.write_file("results.md", render_markdown(blocks))
        return self

    def write_report(self, figures: str | None = None) -> Path:
        """Regenerate `report.html` and return its path.

        If `figures` is `png`, `svg` or `pdf`, also save each figure as a file in that format.
        """
        from bench.report.page.write import write_html_report

        return write_html_report(self, figures)
