"""A table of unparsed cells.

A column is parsed only when it is requested. An unused column therefore cannot fail a run, and
prediction can parse new rows with the formats of the training rows.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.errors import InputError, make_unknown_name_error
from bench.options.data import ReadOptions


@dataclass(frozen=True, kw_only=True)
class ParserConfig(ReadOptions):
    """The user's `ReadOptions`, plus settings derived from the problem or from a saved model."""

    feature_names: tuple[str, ...] = ()
    """The model's features; set only for prediction. They identify the header row, and no data row
    below it is dropped."""
    training_separator: str | None = None
    keep_strings: bool = False
    """Whether to keep numeric columns as strings, because they may be used as categories."""
    known_strings: tuple[str, ...] = ()
    """A saved model's non-ASCII column names and categories, which identify a file's encoding."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Table:
    name: str
    cells: pa.Table  # strings, or numbers if the source is typed
    digest: str = ""
    config: ParserConfig = field(default_factory=ParserConfig)
    has_column_names: bool = True  # False if the names were generated from positions
    is_sparse: bool = False  # whether an absent column means all zeros
    line_numbers: Array | None = None  # the 1-based line on which each row starts
    first_data_line: int | None = None  # the line after the header
    last_data_line: int | None = None  # the last non-blank line; set only for prediction
    separator: str | None = None
    decimal_mark: str | None = None  # "point" or "comma", if the file as a whole determines it
    # The types that the source declares:
    categorical_columns: frozenset[str] = frozenset()
    text_columns: frozenset[str] = frozenset()
    duration_columns: frozenset[str] = frozenset()
    target: str | None = None  # a built-in table's default, or the column passed as an array
    caveats: tuple[str, ...] = ()  # from a built-in table's data card
    notes: tuple[str, ...] = ()  # for the user: what the reader dropped or inferred

    @property
    def row_count(self) -> int:
        return self.cells.num_rows

    @property
    def column_names(self) -> list[str]:
        return self.cells.column_names

    def format_row_location(self, row_index: int) -> str:
        """Return the row's location for a message, such as `sales.csv, line 12`."""
        if self.line_numbers is None and self.row_count == 1:
            return self.name
        number = row_index + 1 if self.line_numbers is None else self.line_numbers[row_index]
        return f"{self.name}, {'line' if self.separator else 'row'} {number}"

    def get_cell_text(self, column_name: str, row_index: int) -> str:
        """Return the cell as a string, without surrounding whitespace or a trailing `.0`."""
        return str(self.cells[column_name][row_index]).strip().removesuffix(".0")

    def compute_source_row_indices(self) -> tuple[Array, int]:
        """Return each row's index in the source, and the source's row count.

        Both count every row below the header, including the rows that the reader dropped.
        """
        if (
            self.line_numbers is None or self.separator == " "
        ):  # a space-separated row may span lines
            return np.arange(self.row_count), self.row_count
        lines = (
            np.append(self.line_numbers, self.last_data_line)
            if self.last_data_line
            else self.line_numbers
        )
        indices = lines - (self.first_data_line or lines[0])
        if self.separator and indices[-1] >= self.row_count:  # quoted cells may contain line breaks
            for column in self.cells.columns:
                if pa.types.is_string(column.type):
                    newline_counts = pc.count_substring(column, "\n").fill_null(0).to_numpy()
                    indices[1:] -= newline_counts.cumsum()[: len(indices) - 1]
        return indices[: self.row_count], int(indices[-1]) + 1

    def drop_rows(self, row_indices: Sequence[int], note: str) -> Self:
        """Return a copy without `row_indices`, with `note` appended to `notes` unless empty."""
        if not row_indices:
            return self
        keep_mask = ~np.isin(np.arange(self.row_count), row_indices)
        lines = None if self.line_numbers is None else self.line_numbers[keep_mask]
        notes = (*self.notes, note) if note else self.notes
        return replace(self, cells=self.cells.filter(keep_mask), line_numbers=lines, notes=notes)

    def is_column_empty(self, column_name: str) -> bool:
        return self.cells[column_name].null_count == self.row_count

    def resolve_column_name(self, name_or_index: str) -> str:
        """Return the name of the column that `name_or_index` refers to, or raise `InputError`.

        Try an exact name, then a name that differs in case or whitespace, then a 0-based index.
        """
        names = self.column_names
        if name_or_index in names:
            return name_or_index
        matches = [
            name
            for name in names
            if normalize_column_name(name) == normalize_column_name(name_or_index)
        ]
        if len(matches) == 1:
            return matches[0]
        if name_or_index.removeprefix("-").isdecimal():
            # With trailing separators, -1 must not select the empty last column.
            while len(names) > 1 and self.is_column_empty(names[-1]):
                names.pop()
            if -len(names) <= int(name_or_index) < len(names):
                return names[int(name_or_index)]
        if self.has_column_names:
            error = make_unknown_name_error("column", name_or_index, names)
            if self.line_numbers is None or self.target or "Did you mean" in str(error):
                raise error
            raise InputError(f"{error} If the header is on a later line, set --skip-rows.")
        raise InputError(
            f"Unknown column {name_or_index!r}: no header was detected in {self.name}. Use an "
            f"index from 0 to {len(names) - 1} (-1 is the last column), name the columns with "
            "--columns, or pass --header yes."
        )


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded and with its whitespace collapsed, for comparing column names."""
    return " ".join(name.split()).casefold()


def make_column_names(source_name: str, header: Sequence[str]) -> list[str]:
    """Return the cells of `header` with whitespace collapsed, and `unnamed N` for an empty one.

    Raise `InputError` if a name occurs twice.
    """
    names = [" ".join(cell.split()) or f"unnamed {index}" for index, cell in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{source_name} has {count} columns named {name!r}. Rename one, or name all "
                "columns with --columns. If the first row is data, pass --header no."
            )
    return names
