"""Generate tables of any size, with a non-linear target that an MLP can learn."""

import re

import numpy as np
import pyarrow as pa

from bench.data import limits
from bench.data.table import Table
from bench.errors import InputError


def generate_synthetic_table(name: str) -> Table:
    """Return the seeded table that `name`, `synthetic:ROWSxCOLUMNS[:CLASSES]`, specifies."""
    match = re.fullmatch(r"synthetic:([1-9]\d{0,17})x([1-9]\d{0,17})(?::(\d{1,17}))?", name)
    if not match:
        raise InputError(
            f"Invalid data set name {name!r}. Expected synthetic:ROWSxCOLUMNS, such as "
            "synthetic:10000x20, or synthetic:10000x20:3 for three classes."
        )
    row_count, column_count = int(match[1]), int(match[2])
    limits.check_table_size(name, row_count, column_count, "Request a smaller table.")

    rng = np.random.default_rng(0)
    X = rng.standard_normal((column_count, row_count))
    # Project onto two unit vectors, so that the signal's variance is the same for any shape.
    directions = rng.standard_normal((2, column_count))
    u, v = (directions / np.linalg.norm(directions, axis=1, keepdims=True)) @ X
    y = u + np.sin(2 * u) + 1.5 * np.abs(v) + 0.1 * rng.standard_normal(row_count)
    y -= np.median(y)
    if match[3]:
        class_count, max_class_count = int(match[3]), min(row_count, limits.MAX_CLASSES)
        if not 2 <= class_count <= max_class_count:
            raise InputError(f"{name}: the class count must be from 2 to {max_class_count:,}.")
        y = y.argsort().argsort() * class_count // row_count

    columns = {f"x{index}": values for index, values in enumerate(X)} | {"y": y}
    categorical_columns = frozenset({"y"} if match[3] else ())
    return Table(
        name=name,
        digest=name,
        cells=pa.table(columns),
        target="y",
        categorical_columns=categorical_columns,
    )
