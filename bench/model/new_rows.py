"""Parse prediction input with a model's stored schema. No row below the header is dropped."""

from collections.abc import Callable
from functools import reduce

import numpy as np

from bench.data.cells.categories import EXACT_MATCH
from bench.data.cells.column import Column
from bench.data.cells.new_rows import read_column_with_schema
from bench.data.encoding import Encoding
from bench.data.feature import UNSEEN_INDEX, Feature
from bench.data.parallel import map_in_threads
from bench.data.table import ParserConfig, Table
from bench.formatting import format_count, format_list
from bench.options.data import ReadOptions


def make_parser_config(encoding: Encoding, options: ReadOptions) -> ParserConfig:
    features = encoding.features
    strings = (*encoding.source.names, *(level for each in features for level in each.levels))
    return ParserConfig(
        **vars(options),
        feature_names=tuple(feature.name for feature in features),
        keep_strings=any(feature.spelling == EXACT_MATCH for feature in features),
        known_strings=tuple(text for text in strings if not text.isascii())[:1000],
    )


def read_feature_columns(
    table: Table, encoding: Encoding, notify: Callable[[str], None]
) -> list[Column]:
    """Return a column for each feature. Call `notify` about values unlike the training data."""
    table = encoding.source.align_columns(
        table, [f.name for f in encoding.features], encoding.target
    )
    columns = map_in_threads(
        lambda f: read_column_with_schema(table, f), encoding.features, table.row_count
    )
    for feature, column in zip(encoding.features, columns, strict=True):
        notice = describe_unseen_categories(encoding, feature, column)
        if notice := notice or _describe_outliers(table, feature, column):
            notify(notice)
    is_empty = ~reduce(np.logical_or, (column.present_mask for column in columns))
    if table.line_numbers is not None and is_empty.any():  # such as a row of units under the header
        location = table.format_row_location(int(is_empty.argmax()))
        notify(f"{location} has no value for any feature, so all are imputed.")
    return columns


def get_plausible_range(feature: Feature) -> tuple[float, float]:
    """Return the feature's training range, extended on each side by its own width."""
    low, high = feature.value_range or (0.0, 0.0)
    return (2 * low - high, 2 * high - low) if low < high else (-np.inf, np.inf)


def describe_unseen_categories(encoding: Encoding, feature: Feature, column: Column) -> str | None:
    if (
        not feature.level_frequencies
        or not (unseen := np.flatnonzero(feature.map_level_indices(column) == UNSEEN_INDEX)).size
    ):
        return None
    categories = format_list([repr(word) for word in column.levels.take(unseen).to_pylist()], 3)
    if encoding.should_keep_nan(feature):
        treatment = "treated as missing values"
    elif encoding.options.native:
        treatment = "replaced by the most frequent category"
    else:
        treatment = "encoded as the mean of the known categories"
    return (
        f"{feature.name} has categories not seen in training: {categories}. They are {treatment}."
    )


def _describe_outliers(table: Table, feature: Feature, column: Column) -> str | None:
    low, high = get_plausible_range(feature)
    if not (outlier_rows := np.flatnonzero((column.values < low) | (column.values > high))).size:
        return None
    location, cell = (
        table.format_row_location(outlier_rows[0]),
        table.get_cell_text(feature.name, outlier_rows[0]),
    )
    others = format_count(len(outlier_rows) - 1, "other row")
    return (
        f"{location}: {cell} in {feature.name} is far outside the training range"
        + (f", as are values in {others}" if len(outlier_rows) > 1 else "")
        + ". If it marks a missing value, add it to --missing."
    )
