"""Size limits for tables. Each is checked before the memory is allocated."""

from bench.errors import InputError

MAX_FILE_BYTES = 2**31 - 1
MAX_ROWS = 50_000_000
MAX_COLUMNS = 20_000
MAX_CELLS = 1_000_000_000
MAX_CLASSES = 1_000
MAX_CATEGORIES = 1_000


def check_table_size(
    source_name: str, row_count: int, column_count: int, advice: str = "Use a subset of the data."
) -> None:
    """Raise `InputError`, ending with `advice`, if there are too many rows, columns or cells."""
    for count, limit, unit in (
        (row_count, MAX_ROWS, "rows"),
        (column_count, MAX_COLUMNS, "columns"),
        (row_count * column_count, MAX_CELLS, "cells"),
    ):
        if count > limit:
            raise InputError(
                f"{source_name} has {count:,} {unit}; the limit is {limit:,}. {advice}"
            )


def check_file_size(source_name: str, byte_count: int) -> None:
    """Raise `InputError` if the uncompressed `byte_count` exceeds `MAX_FILE_BYTES`."""
    if byte_count > MAX_FILE_BYTES:
        raise InputError(
            f"{source_name} exceeds the limit of 2 GiB, uncompressed. Use a subset of the data."
        )
