"""Match the columns of new rows with those of the training table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.table import Table, normalize_column_name
from bench.errors import InputError
from bench.formatting import format_list


@dataclass(frozen=True)
class SourceColumns:
    """The training file's column names and read options, for reading other files consistently."""

    names: tuple[str, ...]
    missing: tuple[str, ...]
    first_year: int | None
    separator: str | None
    truncates_durations: bool = False  # to whole seconds, as in `samefit-model` 1

    def align_columns(self, table: Table, required_names: Sequence[str], target: str) -> Table:
        """Return the `required_names` columns of `table`, under their training names."""
        for name in {*required_names} - {*table.column_names} if table.is_sparse else ():
            if name.startswith("feature "):
                table = replace(
                    table, cells=table.cells.append_column(name, [np.zeros(table.row_count)])
                )
        names = (
            table.column_names
            if table.has_column_names
            else self._match_names_by_position(table, target)
        )
        index_by_name = {normalize_column_name(name): i for i, name in enumerate(names)}
        index_by_name |= {name: i for i, name in enumerate(names)}
        index_by_name |= {f"column {name}": i for i, name in enumerate(names) if name.isdecimal()}
        indices: dict[str, Any] = {
            name: index_by_name.get(name, index_by_name.get(normalize_column_name(name)))
            for name in required_names
        }
        if absent := [repr(name) for name, index in indices.items() if index is None]:
            may_lack_header = self.names[0] == "column 0" and table.line_numbers is not None
            noun = "columns" if len(absent) > 1 else "column"
            hint = (
                "If it has no header, pass --header no."
                if may_lack_header
                else f"It has: {format_list(names, 20)}."
            )
            raise InputError(f"{table.name} lacks the {noun} {format_list(absent)}. {hint}")
        columns = {name: table.cells[index] for name, index in indices.items()}
        for name, index in indices.items() if self.truncates_durations else ():
            if table.column_names[index] in table.duration_columns:
                columns[name] = pc.trunc(columns[name])
        missing, first_year = (*self.missing, *table.config.missing), table.config.first_year
        config = replace(table.config, missing=missing, first_year=first_year or self.first_year)
        config = replace(config, training_separator=self.separator)
        return replace(table, cells=pa.table(columns), config=config)

    def _match_names_by_position(self, table: Table, target: str) -> Sequence[str]:
        """Return the training names for a headerless `table`, which may omit `target`."""
        width = len(table.column_names)
        # An empty last column may be a trailing separator, and then the target may be absent.
        is_ambiguous = table.is_column_empty(table.column_names[-1]) and target != self.names[-1]
        if width == len(self.names) - 1:
            return [name for name in self.names if name != target]
        if width == len(self.names) and not is_ambiguous:
            return self.names
        raise InputError(
            f"{table.name} has no header, and its {width} columns cannot be matched with the "
            f"{len(self.names)} of the training file. Name them with --columns."
        )
