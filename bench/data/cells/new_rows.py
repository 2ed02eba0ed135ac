"""Parse the columns of new rows with the conventions of the training table."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bench.data.cells.categories import read_categorical_column
from bench.data.cells.column import Column, ColumnSchema
from bench.data.cells.dictionary import encode_column_as_dictionary
from bench.data.cells.numbers import CURRENCY
from bench.data.cells.parse import read_column
from bench.data.table import Table
from bench.errors import InputError


def read_column_with_schema(table: Table, schema: ColumnSchema) -> Column:
    """Parse a column with the training `schema`. Raise `InputError` if its unit differs."""
    name, unit, spelling = schema.name, schema.unit, schema.spelling
    if schema.kind == "category":
        dictionary = encode_column_as_dictionary(table, name)
        return read_categorical_column(
            table, name, *dictionary, spelling, schema.na_like_categories
        )
    is_fraction = unit == "%" and schema.percent_is_fraction
    suffix = "" if is_fraction else re.sub(f"^{CURRENCY}", "", unit)
    if suffix and pa.types.is_string(table.cells[name].type):  # the suffix is optional
        cells = pc.utf8_normalize(table.cells[name], "NFKC")
        cells = pc.replace_substring_regex(cells, rf"(?i)(\d[.,]?) ?\Q{suffix}\E\s*$", r"\1")
        table = replace(table, cells=pa.table({name: cells}))
    column = read_column(table, name, schema.kind, spelling)
    if schema.percent_is_fraction and {column.unit, unit} == {"%", ""}:
        # 35% in text is 0.35 in a workbook, but a bare 35 may also mean 35%.
        magnitudes = column.magnitude, schema.magnitude
        bare_magnitude, percent_magnitude = magnitudes if unit else magnitudes[::-1]
        if all(magnitudes) and bare_magnitude > 10 * percent_magnitude:
            example = f"{schema.magnitude:.0%}" if unit else f"{schema.magnitude:g}"
            raise InputError(
                f"{table.name}: column {name!r} has a % sign in one table and not in the other. "
                f"Use the format of the training data, such as {example}."
            )
    elif column.unit not in ("", unit.removesuffix(suffix)):
        training_unit = f"in {unit!r}" if unit else "without a unit"
        raise InputError(
            f"{table.name}: column {name!r} is in {column.unit!r}, but was {training_unit} "
            "in training."
        )
    if (
        spelling == "boolean"
        and (is_invalid := column.present_mask & ~np.isin(column.values, (0, 1))).any()
    ):
        row = int(is_invalid.argmax())
        raise InputError(
            f"{table.format_row_location(row)}: column {name!r} is boolean, but contains "
            f"{table.get_cell_text(name, row)!r}. Use yes or no."
        )
    return column
