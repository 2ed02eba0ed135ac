"""Load a `Table` from a built-in name, a file, a directory or an in-memory object."""

import hashlib
import os
import re
from dataclasses import fields, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from bench.data import limits
from bench.data.read import typed
from bench.data.read.builtin import BUILTIN_DATASETS, get_builtin_dataset_path, read_dataset_caveats
from bench.data.read.charset import convert_to_utf8
from bench.data.read.delimited import read_delimited_text
from bench.data.read.files import is_workbook, read_decompressed_bytes
from bench.data.read.synthetic import generate_synthetic_table
from bench.data.read.workbook import read_workbook
from bench.data.table import ParserConfig, Table, make_column_names
from bench.errors import InputError, make_unknown_name_error
from bench.options.data import ReadOptions

_JSON_LINES_START = re.compile(rb'\s*\{\s*"[^\n]*\}\s*(\n\s*\{|$)')
_SVMLIGHT_START = re.compile(rb"([-+\d.e]+( +\d+:[-+\d.e]+)+\s*+)(\Z|[-+\d.e]+ +\d+:)")


def load_table(source: Any, options: ReadOptions, target: Any = None) -> Table:
    """Load `source`. For an in-memory source, `target` may be an array with one value per row."""
    config = ParserConfig(**vars(options))
    if not isinstance(source, str | os.PathLike):
        typed.check_index_alignment(source, target)
        table = typed.read_in_memory_table(source, config)
        if target is not None:
            table = typed.append_target_column(table, target)
        return _validate_and_hash_table(table, _serialize_cells(table), config)
    name = os.fspath(source)
    if name.partition(":")[0] == "synthetic":
        return generate_synthetic_table(name)
    if name in BUILTIN_DATASETS:
        # The layout options apply only to the user's own files in the same run.
        table = _read_table_file(
            get_builtin_dataset_path(name), ParserConfig(missing=config.missing)
        )
        caveats = read_dataset_caveats(name)
        return replace(table, name=name, target=BUILTIN_DATASETS[name].target, caveats=caveats)
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if path.is_dir() and any(chain(path.glob("*.parquet"), path.glob("*=*/**/*.parquet"))):
        table = typed.read_parquet(path.resolve().name, path, config)
        return _validate_and_hash_table(table, _serialize_cells(table), config)
    if re.fullmatch(r"[\w-]{0,100}", name) and not path.is_file():
        raise make_unknown_name_error("data set", name, BUILTIN_DATASETS)
    return _read_table_file(path, config)


def make_single_row_table(cells: dict[str, str], config: ParserConfig) -> Table:
    """Return a table of one row, given its `cells` by column name."""
    columns = [pa.array([cell], pa.string()) for cell in cells.values()]
    names = make_column_names("the row", list(cells))
    table = Table(name="the row", cells=pa.table(columns, names=names))
    return _validate_and_hash_table(table, _serialize_cells(table), config)


def _read_table_file(path: Path, config: ParserConfig) -> Table:
    """Read `path`, detecting the format from its contents rather than its suffix."""
    data, name = read_decompressed_bytes(path, config.sheet), path.name
    if data.startswith(b"PAR1"):
        table = typed.read_parquet(name, data, config)
    elif data.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        table = typed.read_feather(name, data, config)
    elif is_workbook(data):
        table = read_workbook(name, data, config)
    else:
        data, notes = convert_to_utf8(name, data, config)
        if _JSON_LINES_START.match(data):
            table = typed.read_json_lines(name, data, config)
        elif _SVMLIGHT_START.match(data) and not config.sep:
            table = typed.read_svmlight(name, data, config)
        else:
            table = read_delimited_text(name, data, config)
        table = replace(table, notes=notes + table.notes)
    return _validate_and_hash_table(table, data, config)


def _serialize_cells(table: Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.cells.schema) as writer:
        writer.write_table(table.cells.combine_chunks())
    return sink.getvalue()


def _validate_and_hash_table(
    table: Table, content: bytes | pa.Buffer, config: ParserConfig
) -> Table:
    """Check the size of `table`, and return it with `config` and a digest of `content` set."""
    if not table.row_count:
        raise InputError(" ".join([f"{table.name} has no data rows.", *table.notes]))
    limits.check_table_size(table.name, table.row_count, len(table.column_names))
    # Hash only non-default options, so that adding an option does not change existing digests.
    non_default_options = {
        field.name: value
        for field in fields(ReadOptions)
        if (value := getattr(config, field.name)) != field.default
    }
    digest = hashlib.sha256(content)
    digest.update(repr((non_default_options, sorted(table.categorical_columns))).encode())
    return replace(table, digest=digest.hexdigest()[:16], config=config)
