"""The command line's output, safe in any encoding and free of terminal control characters."""

import io
import os
import re
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import click

from bench.errors import InputError

if TYPE_CHECKING:
    from bench.report.document import Block
    from bench.report.run import Run


def print_notice(text: str) -> None:
    """Print `text` to standard error."""
    from bench.report.document import replace_control_characters

    click.echo(replace_control_characters(text), err=True)


def print_blocks(blocks: "Iterable[Block]", output_format: str = "table") -> None:
    from bench.report import document

    if output_format == "md":
        write_stdout(document.render_markdown(blocks).encode(errors="replace"))
    elif sys.stdout.isatty():
        document.print_blocks(blocks, document.create_console())
    else:
        write_stdout(document.render_text(blocks))


def print_run_results(run: "Run", output_format: str) -> None:
    from bench.report import document, export

    serializers = {"csv": export.format_results_csv, "json": export.format_results_json}
    if serialize := serializers.get(output_format):
        write_stdout(serialize(run).encode(errors="replace"))
        if not run.ok:  # the rows alone do not explain a gate's or a script's exit status
            for line in document.render_text(run.blocks).splitlines():
                print_notice(line)
    else:
        print_blocks(run.blocks, output_format)


def write_stdout(content: str | bytes) -> None:
    """Write text in the locale's encoding, and UTF-8 bytes unchanged unless to a terminal."""
    if isinstance(content, bytes) and not sys.stdout.isatty():
        data = content
    else:
        text = content if isinstance(content, str) else content.decode()
        text = re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", text)
        data = text.encode(sys.stdout.encoding, "backslashreplace")
    try:
        sys.stdout.buffer.write(data)
        sys.stdout.flush()
    except BrokenPipeError:
        raise  # Click exits silently on a broken pipe
    except OSError as error:
        # Discard the buffer, or the flush at exit would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        raise InputError(f"Cannot write to standard output: {error.strerror}.") from None


def escape_unencodable_stdout() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
