"""The output of `describe`: a table's inferred column types and statistics."""

from dataclasses import dataclass

from bench.data.profile import ColumnProfile, Profile
from bench.report.document import Block, Displayable, Heading, Line, TextTable
from bench.report.units import format_number


@dataclass(frozen=True, repr=False)
class Description(Displayable):
    profile: Profile

    @property
    def blocks(self) -> list[Block]:
        header = ["column", "kind", "missing", "mean ±sd", "min, median, max", "corr.", "use"]
        return [
            Heading(self.profile.name),
            *map(Line, self.profile.summary),
            TextTable(
                header, [_format_column_row(column) for column in self.profile.columns], "llrllrl"
            ),
            *(Line(warning, "warning") for warning in self.profile.warnings + self.profile.caveats),
        ]


def _format_column_row(column: ColumnProfile) -> list[str]:
    if column.distinct is None:
        return [column.name, column.kind, "", "", "", "", column.usage]
    if column.mean is None:
        mean_text, range_text = f"{column.distinct:,} distinct", column.mode or ""
    else:
        mean_text = f"{format_number(column.mean)} ±{format_number(column.std or 0)}"
        range_text = ", ".join(
            f"{value or 0:.4g}" for value in (column.min, column.median, column.max)
        )
    correlation = "" if column.correlation is None else f"{column.correlation:z.2f}"
    return [
        column.name,
        column.kind,
        f"{column.missing:,}",
        mean_text,
        range_text,
        correlation,
        column.usage,
    ]
