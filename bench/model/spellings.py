"""The raw strings of a table's text columns, and the level that a model maps each one to."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from bench.data.cells.missing_values import MISSING_MARKERS
from bench.data.cells.new_rows import read_column_with_schema
from bench.data.cells.parse import BOOLEAN_VALUES
from bench.data.encoding import Encoding
from bench.data.feature import UNSEEN_INDEX, Feature
from bench.data.table import ParserConfig, Table

UNSEEN_CATEGORY = "a category that training never saw"

Spellings = Mapping[str, Sequence[str]]
"""For each text column, its distinct cells as the training table wrote them."""


def has_string_input(feature: Feature) -> bool:
    return bool(feature.levels) or feature.spelling == "boolean"


def collect_category_spellings(table: Table, encoding: Encoding) -> dict[str, list[str]]:
    """Return each text column's distinct cells, except categories that only test rows have."""
    spellings = {}
    for feature in filter(has_string_input, encoding.features):
        strings = table.cells[feature.name].unique().drop_null().cast(pa.string()).to_pylist()
        indices = map_strings_to_levels(encoding, feature, strings)
        spellings[feature.name] = [
            text for text, index in zip(strings, indices, strict=True) if index != UNSEEN_INDEX
        ]
    return spellings


def generate_spelling_variants(
    encoding: Encoding, feature: Feature, spellings: Spellings
) -> list[str]:
    """Return cells that `predict` accepts for `feature`, as a client might spell them."""
    known = [*spellings.get(feature.name, feature.levels), *encoding.source.missing]
    strings = [*known, *MISSING_MARKERS, *([UNSEEN_CATEGORY] if feature.levels else BOOLEAN_VALUES)]
    variants = [
        variant
        for text in strings
        for variant in (text, text.upper(), text.lower(), text.title(), f" {text}\t")
    ]
    if feature.levels:
        variants += [
            variant for text in known for variant in (f"{text.strip()}.", text.replace(" ", "  "))
        ]
    return variants


def make_feature_table(encoding: Encoding, feature: Feature, strings: Sequence[str]) -> Table:
    """Return a one-column table of `strings`, with the parser settings of the training table."""
    cells = pa.table({feature.name: pa.array(strings, pa.string())})
    table = Table(name="the training table", cells=cells, config=ParserConfig())
    return encoding.source.align_columns(table, [feature.name], encoding.target)


def map_strings_to_levels(
    encoding: Encoding, feature: Feature, strings: Sequence[str]
) -> list[float]:
    """Return each string's level index, or 0 or 1 for a boolean feature, as the parser does."""
    column = read_column_with_schema(make_feature_table(encoding, feature, strings), feature)
    if not feature.levels:
        return column.values.tolist()
    return feature.map_level_indices(column)[column.values].tolist()
