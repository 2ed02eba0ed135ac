"""The output of `run --dry-run`: the cases and backends that would be measured."""

from dataclasses import dataclass

from bench.cases.case import PendingWork
from bench.cases.network import format_model_option
from bench.formatting import format_count
from bench.report.document import Block, Displayable, Line, TextTable


@dataclass(frozen=True, repr=False)
class CaseList(Displayable):
    work: PendingWork

    @property
    def blocks(self) -> list[Block]:
        header = ["case", "data", "fold", "model", "batch", "epochs", "backends"]
        rows = [
            [
                *(case.title, case.dataset, str(case.fold) if case.options.folds else ""),
                *(
                    format_model_option(case.options),
                    str(case.options.batch_size),
                    str(case.options.epochs),
                ),
                ", ".join(backends),
            ]
            for case, backends in self.work
        ]
        total = format_count(sum(len(backends) for _, backends in self.work), "result")
        return [
            TextTable(header, rows, "llrlrrl"),
            Line(f"{format_count(len(rows), 'case')}, {total} to measure."),
        ]
