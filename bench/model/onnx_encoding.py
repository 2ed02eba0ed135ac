"""Build the ONNX graph from named columns to the feature matrix. It parses no number or date."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
import pyarrow as pa

from backends.onnx_graph import Graph, Tensor
from bench.data.cells.categories import compute_category_keys
from bench.data.cells.dates import SECONDS_PER_DAY
from bench.data.cells.missing_values import MISSING_MARKERS as MISSING_MARKERS
from bench.data.cells.missing_values import parse_missing_sentinels
from bench.data.cells.parse import BOOLEAN_VALUES
from bench.data.encoding import Encoding
from bench.data.feature import MISSING_INDEX, MISSING_LEVEL, UNSEEN_INDEX, Feature
from bench.data.scaling import Scalings
from bench.model.patterns import (
    escape_regex_literal,
    join_regex_alternatives,
    make_case_insensitive_pattern,
    make_category_pattern,
)
from bench.model.spellings import (
    Spellings,
    has_string_input,
    make_feature_table,
    map_strings_to_levels,
)

# The total length of the patterns in one regex. Above it, RE2 runs out of memory for its automaton.
MAX_BLOCK_LENGTH = 8000
UNITS = {"date": "seconds since 1970-01-01 UTC", "time": "seconds since midnight"}


def describe_onnx_input(feature: Feature, spellings: Spellings) -> dict[str, object]:
    """Return the type, values or unit, and missing marker of an input, for the ONNX metadata."""
    if has_string_input(feature):
        values = list(spellings.get(feature.name) or feature.levels or BOOLEAN_VALUES)
        return {"type": "text", "values": values, "gap": ""}
    unit = UNITS.get(feature.kind)
    if feature.spelling == "duration":
        unit = "seconds"
    is_fraction = feature.unit == "%" and feature.percent_is_fraction
    unit = unit or ("a fraction: 0.07 for 7 %" if is_fraction else feature.unit)
    return {"type": "number", **({"unit": unit} if unit else {}), "gap": "NaN"}


def build_feature_matrix(graph: Graph, encoding: Encoding, spellings: Spellings) -> Tensor:
    """Add an input of shape `[rows]` for each feature, and return the float64 feature matrix."""
    blocks = {}
    for feature in encoding.features:
        if has_string_input(feature):
            values = _map_strings_to_indices(
                graph.input(feature.name, object), encoding, feature, spellings
            )
        else:
            values = graph.input(feature.name, np.float64).reshape(-1, 1)
            codes = parse_missing_sentinels(make_feature_table(encoding, feature, []))
            for code in codes if feature.kind == "number" else ():
                values = values.replace(values.op("Equal", code, gives=bool), np.nan)
        encode = _encode_categorical if feature.levels else _encode_numeric
        blocks[feature.name] = encode(values, encoding, feature)
    first, *others = (blocks[name] for name in encoding.column_slices)
    return first.op("Concat", *others, axis=1)


def _map_strings_to_indices(
    text: Tensor, encoding: Encoding, feature: Feature, spellings: Spellings
) -> Tensor:
    """Return each cell's level index, or 0 or 1 for a boolean feature, as `[rows, 1]`."""
    custom_markers = encoding.source.missing
    if not feature.levels:
        values = _find_matching_pattern_index(text, [*map(_make_boolean_pattern, (0, 1))])
        is_missing = _add_regex_match_node(text, map(make_case_insensitive_pattern, custom_markers))
        return values.replace(values.op("Less", 0, gives=bool), np.nan).replace(is_missing, np.nan)
    known_cells, cells_by_level = spellings.get(feature.name, ()), defaultdict(list)
    indices = map_strings_to_levels(encoding, feature, known_cells)
    for cell, index in zip(known_cells, indices, strict=True):
        cells_by_level[index].append(cell)
    levels = [level for level in feature.levels if level != MISSING_LEVEL]
    values = _find_matching_pattern_index(
        text,
        [
            make_category_pattern(key, feature.spelling, cells_by_level[i])
            for i, key in enumerate(levels)
        ],
    )
    is_default_marker = _add_regex_match_node(
        text, map(make_case_insensitive_pattern, MISSING_MARKERS)
    )
    is_literal = _add_regex_match_node(text, map(escape_regex_literal, feature.na_like_categories))
    keys = compute_category_keys(pa.array(custom_markers, pa.string())).to_pylist()
    custom_patterns = [
        *map(make_case_insensitive_pattern, custom_markers),
        *(make_category_pattern(key, feature.spelling) for key in keys),
    ]
    return values.replace(
        is_default_marker.op("Xor", is_literal).op(
            "Or", _add_regex_match_node(text, custom_patterns)
        ),
        MISSING_INDEX,
    )


def _make_boolean_pattern(value: int) -> str:
    tokens = (token for token in BOOLEAN_VALUES if BOOLEAN_VALUES[token] == value)
    return "|".join([f"{value}(?:\\.0*)?", *map(make_case_insensitive_pattern, tokens)])


def _add_regex_match_node(text: Tensor, patterns: Iterable[str]) -> Tensor:
    return text.op("RegexFullMatch", gives=bool, pattern=join_regex_alternatives(patterns)).reshape(
        -1, 1
    )


def _find_matching_pattern_index(text: Tensor, patterns: Sequence[str]) -> Tensor:
    """Return the index of the pattern that each cell matches, or -1.

    One regex computes each bit of the index within a block, so 60 categories need 6, not 60.
    """
    index = text.graph.tensor(-1.0, np.float64)
    block_indices = np.cumsum([len(pattern) for pattern in patterns]) // MAX_BLOCK_LENGTH
    starts = np.unique(block_indices, return_index=True)[1].tolist()
    for start, end in pairwise([*starts, len(patterns)]):
        block = patterns[start:end]
        bits = (1 << bit for bit in range(len(block).bit_length()))
        groups = {bit: [each for n, each in enumerate(block, 1) if n & bit] for bit in bits}
        terms = (_add_regex_match_node(text, groups[bit]).cast(np.float64) * bit for bit in groups)
        position_in_block = reduce(add, terms)
        index = index + position_in_block + position_in_block.op("Min", 1) * start
    return index


def _encode_categorical(indices: Tensor, encoding: Encoding, feature: Feature) -> Tensor:
    """Return the level `indices` as codes or as one-hot columns, as `encoding` specifies."""
    if encoding.is_ordinal_encoded(feature):
        codes = encoding.convert_levels_to_codes(
            feature, np.arange(MISSING_INDEX, len(feature.levels))
        ).astype(float)
        return indices.graph.tensor(codes, np.float64).op(
            "Gather", (indices - MISSING_INDEX).cast(np.int64)
        )
    indices = indices.replace(
        indices.op("Less", UNSEEN_INDEX, gives=bool),
        float(feature.map_missing_values_to_level(np.array(MISSING_INDEX))),
    )
    one_hot = indices.op("Equal", np.arange(len(feature.levels), dtype=float), gives=bool)
    return one_hot.cast(np.float64).replace(
        indices.op("Less", 0, gives=bool), feature.level_frequencies or 0
    )


def _encode_numeric(values: Tensor, encoding: Encoding, feature: Feature) -> Tensor:
    """Return the imputed and scaled columns of a numeric, date or time feature."""
    blocks = []
    for part, scalings in feature.scalings_by_part.items():
        numbers = _extract_date_part(values, part) if part else values
        is_missing = numbers.op("IsNaN", gives=bool)
        block = _apply_scalings(scalings, numbers.replace(is_missing, scalings.fill[0]))
        blocks.append(
            block.replace(is_missing, np.nan) if encoding.should_keep_nan(feature) else block
        )
    return blocks[0].op("Concat", *blocks[1:], axis=1)


def _apply_scalings(scalings: Scalings, numbers: Tensor) -> Tensor:
    """Apply `scalings` to one column. Only the first can be a quantile curve; the rest are bins."""
    scaled = (numbers - scalings.offset) / scalings.scale
    if scalings.has_bounds:
        scaled = scaled.op("Max", scalings.low).op("Min", scalings.high)
    if not scalings.curves:
        return scaled
    knots, scores = scalings.curves[0]
    # A sum of ramps, one per quantile interval. A flat last ramp keeps the sum non-empty.
    ramps = ((numbers - knots) / np.append(np.diff(knots), 1)).op("Max", 0).op("Min", 1)
    curved = ramps @ np.append(np.diff(scores), 0)[:, None] + scores[0]
    return scaled.replace(scaled.graph.tensor(np.arange(len(scalings.fill)) == 0, bool), curved)


def _extract_date_part(seconds: Tensor, part: str) -> Tensor:
    """Return `part` (days, hour, weekday or month) of timestamps in Unix `seconds`."""
    if part == "days":
        return seconds / SECONDS_PER_DAY
    if part == "hour":
        return seconds % SECONDS_PER_DAY / 3600
    if part == "weekday":
        return (seconds // SECONDS_PER_DAY + 3) % 7
    # The calendar repeats every 400 years. Counted from 1 March, a leap day ends its year.
    day_of_era = (seconds // SECONDS_PER_DAY + 719_468) % 146_097
    year_of_era = (
        day_of_era - day_of_era // 1460 + day_of_era // 36_524 - day_of_era // 146_096
    ) // 365
    day_of_year = day_of_era - year_of_era * 365 - year_of_era // 4 + year_of_era // 100
    return ((day_of_year * 5 + 2) // 153 + 2) % 12 + 1
