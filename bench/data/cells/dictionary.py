"""Dictionary-encode a column, so that each distinct string is parsed only once."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.table import Table


def encode_column_as_dictionary(table: Table, name: str) -> tuple[pa.Array, Array]:
    """Return the distinct strings of column `name`, and each row's index (-1 if null)."""
    encoded = table.cells[name].dictionary_encode().combine_chunks()
    strings = pc.utf8_trim_whitespace(encoded.dictionary.cast(pa.string()))
    return strings, np.asarray(encoded.indices.fill_null(-1))


def drop_dictionary_entries(
    strings: pa.Array, indices: Array, drop_mask: pa.Array
) -> tuple[pa.Array, Array]:
    """Remove the `strings` in `drop_mask` and renumber `indices`; their rows get -1."""
    keep_mask = ~np.asarray(drop_mask)
    if keep_mask.all():
        return strings, indices
    new_indices = np.append(np.where(keep_mask, keep_mask.cumsum() - 1, -1), -1).astype(np.int32)
    return strings.filter(keep_mask), new_indices[indices]
