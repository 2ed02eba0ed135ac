"""Headings, lines and tables, rendered for a terminal, as Markdown or as HTML.

Every renderer escapes its text, because names from a user's data may contain markup.
"""

import html
import io
import re
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

WIDTH = 100


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Line:
    text: str
    tone: str = ""
    """`quiet`, `warning`, `command` for text that the user copies, or empty for the default."""


@dataclass(frozen=True)
class TextTable:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """An empty row separates two sections."""
    align: str
    """One character per column: `l` for left or `r` for right."""


Block = Heading | Line | TextTable


class Displayable:
    """A base class that renders `blocks` as text for `print`, and as HTML in a notebook."""

    @property
    def blocks(self) -> Sequence[Block]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return render_text(self.blocks)

    def _repr_html_(self) -> str:
        return render_html(self.blocks)


STYLES = {"": "", "quiet": "dim", "warning": "yellow", "command": "cyan"}


def create_console(stderr: bool = False) -> Console:
    """Return a console for standard output or `stderr`, at most `WIDTH` columns wide."""
    console = Console(stderr=stderr, highlight=False)
    console.width = min(console.width, WIDTH) if console.is_terminal else WIDTH
    return console


def print_blocks(blocks: Iterable[Block], console: Console) -> None:
    for index, block in enumerate(blocks):
        if isinstance(block, Heading):
            if index:
                console.print()
            console.print(Text(replace_control_characters(block.text), "bold"))
        elif isinstance(block, Line):
            text = Text(replace_control_characters(block.text), STYLES[block.tone])
            console.print(text, soft_wrap=block.tone == "command")
        else:
            console.print(build_rich_table(block))


def build_rich_table(table: TextTable) -> RichTable:
    rich_table = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for title, alignment in zip(table.header, table.align, strict=True):
        justify: JustifyMethod = "left" if alignment == "l" else "right"
        rich_table.add_column(
            Text(replace_control_characters(title)), justify=justify, overflow="fold"
        )
    for row in table.rows:
        rich_table.add_row(*(Text(replace_control_characters(cell)) for cell in row))
    return rich_table


def drop_empty_columns(table: TextTable) -> TextTable:
    """Return `table` without the columns that are empty in every row."""
    indices = [
        index for index in range(len(table.header)) if any(row and row[index] for row in table.rows)
    ]
    rows = [[row[index] for index in indices] if row else row for row in table.rows]
    return TextTable(
        [table.header[index] for index in indices],
        rows,
        "".join(table.align[index] for index in indices),
    )


def render_text(blocks: Iterable[Block]) -> str:
    """Render `blocks` as plain text, using only characters that standard output can encode."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    output = io.TextIOWrapper(io.BytesIO(), encoding, "backslashreplace")
    print_blocks(
        blocks,
        Console(file=output, width=WIDTH, highlight=False, force_jupyter=False, color_system=None),
    )
    output.seek(0)
    return re.sub(r" +\n", "\n", output.read())


def render_markdown(blocks: Iterable[Block]) -> str:
    parts = []
    for block in blocks:
        if isinstance(block, Heading):
            parts.append(f"## {_escape_markdown(block.text)}")
        elif isinstance(block, Line) and block.tone == "command":
            parts.append(f"    {replace_control_characters(block.text)}")
        elif isinstance(block, Line):
            parts.append(re.sub(r"^([#+=-])", r"\\\1", _escape_markdown(block.text)))
        else:
            separator = ["---" if alignment == "l" else "--:" for alignment in block.align]
            header, *rows = (
                [*map(_escape_markdown, row)] for row in (block.header, *block.rows) if row
            )
            parts.append("\n".join(f"| {' | '.join(row)} |" for row in (header, separator, *rows)))
    return "\n\n".join(parts) + "\n"


def render_html(blocks: Iterable[Block]) -> str:
    def render_cells(tag: str, row: Sequence[str], align: str) -> str:
        alignments = ("left" if code == "l" else "right" for code in align)
        return "".join(
            f'<{tag} style="text-align:{alignment}">{html.escape(cell)}</{tag}>'
            for cell, alignment in zip(row, alignments, strict=True)
        )

    parts = []
    for block in blocks:
        if isinstance(block, TextTable):
            body = "".join(
                f"<tr>{render_cells('td', row, block.align)}</tr>" for row in block.rows if row
            )
            head = f"<tr>{render_cells('th', block.header, block.align)}</tr>"
            parts.append(f"<table><thead>{head}</thead><tbody>{body}</tbody></table>")
        else:
            tag = "h4" if isinstance(block, Heading) else "p"
            parts.append(f"<{tag}>{html.escape(block.text)}</{tag}>")
    # These classes stop notebooks from typesetting text between dollar signs as LaTeX.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def replace_control_characters(text: str) -> str:
    """Replace control characters with spaces, so that `text` cannot inject terminal escapes."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e]", " ", text)


def _escape_markdown(text: str) -> str:
    return re.sub(
        r"[\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", replace_control_characters(text)
    )
