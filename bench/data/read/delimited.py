"""Read delimited text, detecting its separator, header and footer."""

import csv
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from bench.data import limits
from bench.data.read.arff import read_arff
from bench.data.read.layout import (
    Row,
    check_column_count,
    contains_feature_names,
    detect_header_layout,
    get_modal_row_width,
    get_trimmed_row_width,
    is_number_or_date,
)
from bench.data.read.non_data_rows import FOOTER_NOTE, MAX_FOOTER_ROWS, count_footer_rows
from bench.data.read.rows import SAMPLE_BYTES, DelimitedText, NumberedRow, read_data_rows
from bench.data.table import ParserConfig, Table
from bench.errors import InputError

_ARFF_START = re.compile(rb"(?i)(\s*+%[^\n]*\n)*+\s*@relation")
_JSON_OR_MARKUP_START = re.compile(rb'\s*(\{\s*"|\[\s*[\[{]|<[?!]|<(html|table)\b)')
_LEADING_COMMENTS = re.compile(rb"(#[ #\t][^\n]*\n|#\n)*")
_SEPARATOR_DIRECTIVE = re.compile(rb'"?sep=([ -~\t])"?\n')  # Excel's convention
_R_QUOTING = re.compile(rb'"[^\n]*\n"[^"\n]*"[^\n]*[ ,;\t]-?\d')
_MAX_FIRST_LINE_BYTES = 2**24


class _SeparatorScore(NamedTuple):
    consistency: float  # the fraction of rows that have the modal width
    parsed_fraction: float  # the fraction of cells that are numbers or dates

    @property
    def total(self) -> float:
        return self.consistency * (1 + self.parsed_fraction)


def read_delimited_text(name: str, data: bytes, config: ParserConfig) -> Table:
    """Read UTF-8 `data` as delimited text, space-aligned text or ARFF."""
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    data = _drop_last_lines(data, config.skip_footer or 0)
    if config.feature_names and data[-2:].isspace():
        data = data.rstrip(b" \n") + b"\n"
    # Otherwise a huge line would be split into cells before any size limit is checked.
    if len(data) > _MAX_FIRST_LINE_BYTES and b"\n" not in data[:_MAX_FIRST_LINE_BYTES]:
        raise InputError(f"{name} is not a table: its first line is longer than 16 MB.")
    line_count = data.count(b"\n")
    limits.check_table_size(name, line_count - 1, 1)
    text = DelimitedText(name, data, config.skip_rows or 0)
    if _ARFF_START.match(data[:SAMPLE_BYTES]):
        return read_arff(text, config, line_count)
    if _JSON_OR_MARKUP_START.match(data[:100]):
        raise InputError(
            f"{name} contains JSON, XML or HTML. Convert it to CSV, JSON Lines or Parquet."
        )
    if b"\0" in data[:20]:
        raise InputError(f"{name} contains NUL bytes. If it is UTF-16, pass --encoding utf-16-le.")

    text, sample = _detect_dialect(text, config)
    if footer_line_count := _count_footer_lines(text, sample, config):
        text = replace(text, data=_drop_last_lines(data, footer_line_count))
        line_count = text.data.count(b"\n")
        sample = [(line_number, row) for line_number, row in sample if line_number <= line_count]
    rows = [row for _, row in sample]
    layout = detect_header_layout(name, rows, config, has_r_quoting=bool(_R_QUOTING.match(data)))
    if footer_line_count:
        layout = replace(layout, notes=(*layout.notes, FOOTER_NOTE))
    # --columns may omit the empty column after a trailing separator.
    if (
        config.columns
        and text.separator != " "
        and len(config.columns) != max(map(get_trimmed_row_width, rows))
    ):
        check_column_count(name, config.columns, get_modal_row_width(rows))

    start = layout.first_data_index
    data_sample, first_data_line = sample[start:], None
    if start:
        header_line, header = sample[start - 1]
        first_data_line = header_line + 1 + "".join(header).count("\n")
        if len(layout.column_names) == 1:
            # In a single-column table, an empty line is a row with a missing value.
            data_sample.insert(0, (header_line + 1, []))
    table = read_data_rows(text, data_sample, layout, config, line_count)
    if not config.feature_names:
        return replace(table, first_data_line=first_data_line)

    # Prediction returns one value per input row, including empty rows at either end.
    if not first_data_line and text.separator != " ":
        first_data_line = next(
            line_number
            for line_number, line in enumerate(text.iter_lines(), text.skip_lines + 1)
            if len(layout.column_names) == 1 or line.strip(" \n")
        )
    last_data_line = line_count if text.data.endswith(b"\n") else line_count + 1
    return replace(table, first_data_line=first_data_line, last_data_line=last_data_line)


def _detect_dialect(
    text: DelimitedText, config: ParserConfig
) -> tuple[DelimitedText, list[NumberedRow]]:
    """Return `text` with its separator and leading lines to skip set, and a sample of its rows."""
    # Skip comments, which could bias separator detection.
    comments = _LEADING_COMMENTS.match(text.data)
    comment_count = comments[0].count(b"\n") if comments and config.skip_rows is None else 0
    text = replace(text, skip_lines=text.skip_lines or comment_count)
    if directive := _SEPARATOR_DIRECTIVE.match(text.data):
        separator = config.sep or directive[1].decode()
        text = replace(text, skip_lines=text.skip_lines or 1, separator=separator)
    else:
        # With one cell per line, the file has either wrapped records or a single column.
        fallback = " " if len(config.columns) > 1 else "\t"
        text = replace(text, separator=config.sep or _detect_separator(text, config) or fallback)
    sample = text.sample_rows()
    if comment_count:
        # The last comment is the header if it has one name per column.
        sample_with_comment = replace(text, skip_lines=comment_count - 1).sample_rows()
        _, names = sample_with_comment[0]
        width = get_modal_row_width([row for _, row in sample or sample_with_comment])
        if len(names) - names.count("#") == width:
            sample = sample_with_comment
    return text, sample


def _drop_last_lines(data: bytes, line_count: int) -> bytes:
    end = len(data)
    for _ in range(line_count):
        end = data.rfind(b"\n", 0, max(0, end - 1)) + 1
    return data[:end]


def _count_footer_lines(
    text: DelimitedText, sample: Sequence[NumberedRow], config: ParserConfig
) -> int:
    """Return the number of trailing lines of `text` that are footnotes rather than data."""
    lines = [line.decode(errors="ignore") for line in text.data[-(2**14) :].splitlines()]
    lines = lines[-MAX_FOOTER_ROWS:]
    if text.separator == " " or any(line.count('"') % 2 for line in lines):
        return 0
    last_rows = list(csv.reader(lines, delimiter=text.separator))
    return count_footer_rows(last_rows, [row for _, row in sample], config)


def _detect_separator(text: DelimitedText, config: ParserConfig) -> str | None:
    """Return the separator with the best `_SeparatorScore`, or `None` for one cell per line."""
    if len(config.columns) == 1:
        return None
    scores: dict[str, _SeparatorScore] = {}
    for separator in "\t;|, ":
        try:
            rows = [row for _, row in replace(text, separator=separator).sample_rows()]
        except InputError:
            continue
        header_candidates = rows[:1] if separator == " " else rows
        if any(len(row) > 1 and contains_feature_names(row, config) for row in header_candidates):
            return separator
        if not rows or (width := get_modal_row_width(rows)) == 1:
            continue
        cells = [cell for row in rows[-20:] for cell in row[:50] if cell]
        score = _SeparatorScore(
            consistency=sum(len(row) == width for row in rows) / len(rows),
            parsed_fraction=sum(map(is_number_or_date, cells)) / max(len(cells), 1),
        )
        if separator == " ":
            # Spaces also occur inside cells, so accept them only if no other separator fits.
            has_alternative = score.parsed_fraction < 1 and any(
                other.consistency > 0.9 and other.parsed_fraction > 0 for other in scores.values()
            )
            if has_alternative or (score.consistency <= 0.5 and score.parsed_fraction < 0.9):
                continue
        if not _is_separator_inside_values(separator, rows, width):
            scores[separator] = score
    if contains_feature_names([next(text.iter_lines(), "").strip('"\n')], config):
        return None
    return max(scores, key=lambda separator: scores[separator].total, default=None)


def _is_separator_inside_values(separator: str, rows: list[Row], width: int) -> bool:
    """Return whether `separator` is a tab in space-aligned text, or one column's decimal comma."""
    if separator == "\t":
        return all(re.search(r"\S  +\S", "\t".join(row)) for row in rows if len(row) == width)
    return (
        separator == ","
        and len(rows[0]) == 1
        and all(is_number_or_date(",".join(row)) for row in rows[1:])
    )
