"""Read sources with typed columns: Parquet, Feather, JSON Lines, LIBSVM, data frames and arrays."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from bench.data import limits
from bench.data.read.layout import check_column_count
from bench.data.table import ParserConfig, Table, make_column_names
from bench.errors import InputError
from bench.formatting import format_list

TICKS_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}


def read_parquet(name: str, source: bytes | Path, config: ParserConfig) -> Table:
    """Read a Parquet file's bytes, or a directory of Parquet files."""
    import pyarrow.parquet

    with _translate_read_errors(name, "Parquet"):
        if isinstance(source, Path):
            dataset = pyarrow.parquet.ParquetDataset(source)
            metadata = [fragment.metadata for fragment in dataset.fragments]
        else:
            dataset = pyarrow.parquet.ParquetFile(pa.py_buffer(source))
            metadata = [dataset.metadata]
        limits.check_table_size(name, sum(file.num_rows for file in metadata), len(dataset.schema))
        row_groups = (
            file.row_group(index) for file in metadata for index in range(file.num_row_groups)
        )
        limits.check_file_size(name, sum(group.total_byte_size for group in row_groups))
        return _convert_arrow_table(name, dataset.read(), config)


def read_feather(name: str, data: bytes, config: ParserConfig) -> Table:
    with _translate_read_errors(name, "Feather"):
        open_reader = pa.ipc.open_file if data.startswith(b"ARROW1") else pa.ipc.open_stream
        return _convert_arrow_table(name, open_reader(data).read_all(), config)


def read_json_lines(name: str, data: bytes, config: ParserConfig) -> Table:
    import pyarrow.json

    with _translate_read_errors(name, "JSON Lines"):
        cells = pyarrow.json.read_json(pa.py_buffer(data)).flatten()
        return _convert_arrow_table(name, cells, config)


def read_svmlight(name: str, data: bytes, config: ParserConfig) -> Table:
    from sklearn.datasets import load_svmlight_file

    with _translate_read_errors(name, "LIBSVM"):
        X, y = load_svmlight_file(io.BytesIO(data), zero_based=True)
    limits.check_table_size(name, *X.shape)
    first_index = 0 if X[:, 0].nnz else 1
    header = ["label", *(f"feature {index}" for index in range(first_index, X.shape[1]))]
    columns = [*map(pa.array, [y, *X[:, first_index:].T.toarray()])]
    return replace(_build_table_from_columns(name, header, columns, config), is_sparse=True)


def read_in_memory_table(source: Any, config: ParserConfig) -> Table:
    """Read a pandas object, an object with Arrow's stream interface, or a NumPy array."""
    if hasattr(source, "iloc"):
        frame = source.to_frame() if source.ndim == 1 else source
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        header = [*map(str, levels), *map(str, frame.columns)]
        series = [*map(frame.index.get_level_values, levels), *(each for _, each in frame.items())]
        columns = [_convert_pandas_to_arrow(each) for each in series]
        return _build_table_from_columns("dataframe", header, columns, config)
    if hasattr(source, "__arrow_c_stream__"):
        cells = pa.table(source)
        return _build_table_from_columns("dataframe", cells.column_names, cells.columns, config)
    if not isinstance(source, np.ndarray) or source.ndim != (1 if source.dtype.names else 2):
        actual = f"shape {source.shape}" if isinstance(source, np.ndarray) else type(source)
        raise InputError(
            "data must be a data set name, a path, a data frame or an array of shape "
            f"[rows, columns]; got {actual}."
        )
    if names := source.dtype.names:
        columns = [_convert_numpy_to_arrow(source[name]) for name in names]
        return _build_table_from_columns("array", list(names), columns, config)
    header = [f"column {index}" for index in range(source.shape[1])]
    columns = [_convert_numpy_to_arrow(column) for column in source.T]
    table = _build_table_from_columns("array", header, columns, config)
    return replace(table, has_column_names=bool(config.columns))


def check_index_alignment(data: Any, target: Any) -> None:
    """Raise `InputError` if two pandas objects have the same index labels in different orders.

    Rows are matched by position, so such a `target` would be misaligned.
    """
    if not (hasattr(data, "iloc") and hasattr(target, "iloc")) or data.index.equals(target.index):
        return
    if len(data) == len(target) and {*data.index} == {*target.index}:
        raise InputError(
            "data and target have the same index labels in different orders. Pass "
            "target.loc[data.index] to match rows by label, or target.to_numpy() by position."
        )


def append_target_column(table: Table, values: Any) -> Table:
    """Return `table` with `values`, one per row, as its last column and its target."""
    series_name = getattr(values, "name", None)
    name = series_name if isinstance(series_name, str) and series_name else "target"
    if hasattr(values, "iloc") and values.ndim == 2:
        values = values.squeeze(axis=1)
    if np.shape(values) not in [(table.row_count,), (table.row_count, 1)]:
        raise InputError(
            f"target has shape {np.shape(values)}, but data has {table.row_count:,} rows."
        )
    if name in table.column_names:
        raise InputError(f"data already has a column {name!r}. Drop it, or pass target={name!r}.")
    if hasattr(values, "iloc"):
        cells = _convert_pandas_to_arrow(values)
    else:
        cells = _convert_numpy_to_arrow(np.ravel(values))
    target_table = _build_table_from_columns(table.name, [name], [cells], ParserConfig())
    return replace(
        table,
        cells=table.cells.append_column(name, target_table.cells[name]),
        categorical_columns=table.categorical_columns | target_table.categorical_columns,
        text_columns=table.text_columns | target_table.text_columns,
        target=name,
    )


@contextmanager
def _translate_read_errors(name: str, format_name: str) -> Iterator[None]:
    """Re-raise a parser's exception as an `InputError` that names the file and its format."""
    try:
        yield
    except InputError:
        raise
    except (pa.ArrowException, OSError, ValueError) as error:
        raise InputError(f"Cannot read {name} as {format_name}: {error}") from None


def _convert_arrow_table(name: str, cells: pa.Table, config: ParserConfig) -> Table:
    # pandas stores an unnamed index as a column.
    index_columns = [column for column in cells.column_names if column.startswith("__index_level_")]
    cells = cells.drop_columns(index_columns)
    return _build_table_from_columns(name, cells.column_names, cells.columns, config)


def _convert_pandas_to_arrow(series: Any) -> pa.Array:
    if series.dtype.name.startswith("period"):
        series = getattr(series, "dt", series).to_timestamp()
    elif series.dtype.name == "category" and series.dtype.categories.dtype.kind == "O":
        series = series.astype("string").astype("category")  # such as the bins of pd.cut
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # mixed types
        return pa.array(series.astype("string"), from_pandas=True)


def _convert_numpy_to_arrow(values: np.ndarray) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):
        return pa.array(values.astype(str), mask=np.equal(values, np.array(None)))


def _build_table_from_columns(
    name: str, header: list[str], columns: Sequence[Any], config: ParserConfig
) -> Table:
    """Return a table of numeric and string columns, recording the types that `columns` declare."""
    column_names = make_column_names(name, config.columns or header)
    check_column_count(name, column_names, len(columns))
    cells, dropped_columns = {}, []
    categorical_columns, text_columns, duration_columns = set(), set(), set()
    for column_name, column in zip(column_names, columns, strict=True):
        if pa.types.is_dictionary(column.type):
            categorical_columns.add(column_name)
            is_text = "string" in str(column.type.value_type)
            value_type = pa.string() if is_text else column.type.value_type
            column = column.cast(pa.dictionary(column.type.index_type, value_type)).cast(value_type)
        if "string" in str(column.type):
            text_columns.add(column_name)
        if pa.types.is_duration(column.type):
            ticks = column.cast(pa.int64()).to_numpy(zero_copy_only=False)
            column = pa.array(ticks / TICKS_PER_SECOND[column.type.unit], from_pandas=True)
            duration_columns.add(column_name)
        is_numeric = pa.types.is_integer(column.type) or pa.types.is_float64(column.type)
        try:
            # Via a string, float32 0.1 parses as float64 0.1, as it would from a CSV file.
            cells[column_name] = column if is_numeric else column.cast(pa.string())
        except pa.ArrowException:
            dropped_columns.append(column_name)
    note = f"Dropped (nested or binary type): {format_list(dropped_columns)}."
    return Table(
        name=name,
        cells=pa.table(cells),
        categorical_columns=frozenset(categorical_columns),
        text_columns=frozenset(text_columns),
        duration_columns=frozenset(duration_columns),
        notes=(note,) if dropped_columns else (),
    )
