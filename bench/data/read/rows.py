"""Split delimited text into cells, given its separator and layout.

Arrow reads a file in which every line is a row of the same width. Other files fall back to the
`csv` module, which either handles the irregularity or reports its line number.
"""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.csv

from backends.protocol import Array
from bench.data import limits
from bench.data.cells.numbers import find_valid_decimal_marks, infer_decimal_mark
from bench.data.read.layout import (
    SAMPLE_ROWS,
    Layout,
    Row,
    get_trimmed_row_width,
    is_number_or_date,
)
from bench.data.read.non_data_rows import drop_non_data_rows_and_columns
from bench.data.table import ParserConfig, Table
from bench.errors import InputError
from bench.formatting import format_count, format_list

NumberedRow = tuple[int, Row]  # the 1-based line on which a row starts, and its cells
SAMPLE_BYTES = 2**18
csv.field_size_limit(limits.MAX_FILE_BYTES)  # the default limit rejects cells over 128 KiB
_FLOAT_OR_EMPTY = re.compile(r"(-?\d+(\.\d+)?([eE][+-]?\d+)?)?")
_ARFF_COMMENT = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|\s*%.*""")


@dataclass(frozen=True)
class DelimitedText:
    name: str
    data: bytes  # UTF-8, with \n line endings
    skip_lines: int = 0
    separator: str = ","
    quote: str = '"'
    is_arff: bool = False

    def iter_lines(self) -> Iterator[str]:
        """Yield the lines after `skip_lines`, without ARFF comments or space-alignment padding."""
        lines = (line.decode() for line in islice(io.BytesIO(self.data), self.skip_lines, None))
        if self.is_arff:
            return (_ARFF_COMMENT.sub(r"\1", line) if "%" in line else line for line in lines)
        if self.separator == " ":
            return (line.replace("\t", " ").strip() + "\n" for line in lines)
        return lines

    def iter_rows(self) -> Iterator[NumberedRow]:
        """Yield each non-blank row with its line number."""
        reader = csv.reader(
            self.iter_lines(),
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar="\\" if self.is_arff else None,
            skipinitialspace=True,
        )
        line_number = self.skip_lines + 1
        try:
            for row in reader:
                if any(map(str.strip, row)):
                    yield line_number, row
                line_number = self.skip_lines + reader.line_num + 1
        except csv.Error:
            raise _make_unclosed_quote_error(self.name, line_number) from None

    def sample_rows(self) -> list[NumberedRow]:
        """Return the first non-blank rows, up to `SAMPLE_ROWS` or about `SAMPLE_BYTES`."""
        sample, size = [], 0
        for line_number, row in islice(self.iter_rows(), SAMPLE_ROWS):
            sample.append((line_number, row))
            size += sum(map(len, row)) + len(row)
            if size > SAMPLE_BYTES and len(sample) > 5:
                break
        return sample


def read_data_rows(
    text: DelimitedText,
    sample: Sequence[NumberedRow],
    layout: Layout,
    config: ParserConfig,
    line_count: int,
) -> Table:
    """Read `text` into a table, starting at the first row of `sample`."""
    if not any(row for _, row in sample):
        raise InputError(f"{text.name} has no data rows.")
    names = layout.column_names
    limits.check_table_size(text.name, line_count, len(names))
    text = replace(text, skip_lines=sample[0][0] - 1)
    skipped_lines: list[int] = []
    float_columns = _find_float_columns(names, sample, config)
    parsed = _read_with_arrow(text, names, float_columns, line_count)
    if parsed is None and float_columns:  # a cell beyond the sample may not be a float
        parsed = _read_with_arrow(text, names, set(), line_count)
    if parsed is None:
        rows = _iter_validated_rows(text, len(names), config, skipped_lines)
        parsed = _convert_rows_to_arrow(rows, names)
    cells, line_numbers = parsed
    notes = layout.notes
    if skipped_lines:
        notes += (
            f"Dropped {format_count(len(skipped_lines), 'row')} with the wrong number of cells, "
            f"at line {format_list(map(str, skipped_lines))}.",
        )
    table = Table(
        name=text.name,
        cells=cells,
        has_column_names=layout.has_column_names,
        line_numbers=line_numbers,
        separator=text.separator,
        decimal_mark=infer_decimal_mark(row for _, row in sample),
        text_columns=_find_quoted_code_columns(text, names, sample),
        notes=notes,
        config=config,
    )
    return drop_non_data_rows_and_columns(table)


def _find_quoted_code_columns(
    text: DelimitedText, names: list[str], sample: Sequence[NumberedRow]
) -> frozenset[str]:
    """Return the columns with a zero-padded cell such as `"007"`, whose quotes mark it as text."""
    head = text.data[:SAMPLE_BYTES]
    codes = {code.decode() for code in re.findall(rb'"(0\d+)"', head)}
    if not codes:
        return frozenset()
    unquoted = re.sub(rb'"[^"]*"', b"", head)
    if not re.search(rb"\n.*\d.*\n", unquoted):  # every number is quoted, so quotes imply no type
        return frozenset()
    return frozenset(
        name for _, row in sample for name, cell in zip(names, row, strict=False) if cell in codes
    )


def _find_float_columns(
    names: list[str], sample: Sequence[NumberedRow], config: ParserConfig
) -> set[str]:
    """Return the columns whose sampled cells are unambiguous floats with a decimal point.

    Reading these as float64 takes half the memory of strings.
    """
    if config.decimal == "comma" or config.keep_strings:
        return set()
    return {
        name
        for name, *cells in zip(names, *(row for _, row in sample), strict=False)
        if all(map(_FLOAT_OR_EMPTY.fullmatch, cells))
        and any(find_valid_decimal_marks(cell) == {"point"} for cell in cells)
    }


def _read_with_arrow(
    text: DelimitedText, names: list[str], float_columns: set[str], line_count: int
) -> tuple[pa.Table, Array] | None:
    """Return the cells and line numbers, or `None` unless each line is one row of valid cells."""
    # Arrow does not recognise a quote that follows a space.
    has_padded_quotes = b'"' in text.data and (text.separator + ' "').encode() in text.data
    if text.separator == " " or text.is_arff or has_padded_quotes:
        return None
    types = {name: pa.float64() if name in float_columns else pa.string() for name in names}
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(text.data),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=text.skip_lines, block_size=2**22
            ),
            pyarrow.csv.ParseOptions(delimiter=text.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )
    except pa.ArrowInvalid:
        return None
    last_line = line_count if text.data.endswith(b"\n") else line_count + 1
    line_numbers = np.arange(text.skip_lines + 1, last_line + 1, dtype=np.int32)
    return (cells, line_numbers) if cells.num_rows == len(line_numbers) else None


def _iter_validated_rows(
    text: DelimitedText, width: int, config: ParserConfig, skipped_lines: list[int]
) -> Iterator[NumberedRow]:
    """Yield rows of exactly `width` cells.

    For any other row, raise `InputError`, or with `--bad-rows skip` append to `skipped_lines`.
    """
    rows = text.iter_rows()
    for line_number, row in rows:
        if text.separator == " " and config.columns:
            # StatLib and Fortran files wrap a long record over several lines.
            while len(row) < width and (continuation := next(rows, None)):
                row += continuation[1]
        if "\n" in "".join(row) and any(
            _is_multiline_cell_tabular(cell, text.separator, width) for cell in row
        ):
            raise _make_unclosed_quote_error(text.name, line_number)
        if len(row) == width or get_trimmed_row_width(row) <= width < len(row):
            yield line_number, row[:width]
        elif config.bad_rows == "skip":
            skipped_lines.append(line_number)
        else:
            message = (
                f"{text.name}, line {line_number}: expected {format_count(width, 'cell')}, found "
                f"{len(row)} in {text.separator.join(row)[:60]!r}. Correct the line, drop such "
                "rows with --bad-rows skip, or drop the last lines with --skip-footer."
            )
            if text.separator == " ":
                message += " If records span several lines, set --skip-rows and --columns."
            raise InputError(message)


def _is_multiline_cell_tabular(cell: str, separator: str, width: int) -> bool:
    """Return whether the continuation lines of a quoted `cell` are table rows rather than prose."""
    rows = [line.split(separator) for line in cell.splitlines()[1:]]
    data_row_count = sum(len(row) == width and any(map(is_number_or_date, row)) for row in rows)
    return data_row_count > 0 and data_row_count >= len(rows) / 2


def _convert_rows_to_arrow(rows: Iterator[NumberedRow], names: list[str]) -> tuple[pa.Table, Array]:
    """Return the cells and line numbers of `rows`."""
    schema = pa.schema(dict.fromkeys(names, pa.string()))
    batches, line_numbers = [], [np.empty(0, np.int32)]
    # Convert in batches, because Python strings take ten times the memory.
    while batch := list(islice(rows, 1 + 500_000 // len(names))):
        line_numbers.append(np.array([line_number for line_number, _ in batch], dtype=np.int32))
        cells = pa.array(
            [cell or None for cell in chain.from_iterable(row for _, row in batch)], pa.string()
        )
        columns = [cells[index :: len(names)] for index in range(len(names))]
        batches.append(pa.record_batch(columns, schema=schema))
    return pa.Table.from_batches(batches, schema), np.concatenate(line_numbers)


def _make_unclosed_quote_error(name: str, line_number: int) -> InputError:
    return InputError(
        f"{name}, line {line_number}: unclosed quote. Close or remove the quote, or remove the "
        "line breaks in its cell."
    )
