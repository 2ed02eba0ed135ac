"""Parse categorical columns, and normalise each category to the key that identifies it."""

import unicodedata
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from backends.protocol import Array
from bench.data.cells.column import Column
from bench.data.cells.dictionary import drop_dictionary_entries
from bench.data.cells.missing_values import MISSING_MARKERS, compute_missing_mask
from bench.data.cells.numbers import parse_numbers, resolve_decimal_mark
from bench.data.table import Table
from bench.formatting import format_list

EXACT_MATCH = "exact"
"""The `spelling` of a column whose categories are matched verbatim, with no normalisation."""
YES_NO_STRINGS = {"no", "yes", "n", "y"}


def normalize_case_and_unicode(strings: pa.Array) -> pa.Array:
    """Return `strings` in lower case and in Unicode normal form NFKC."""
    lower = pc.utf8_lower(strings)
    is_ascii = pc.all(pc.string_is_ascii(lower), min_count=0).as_py()
    return lower if is_ascii else pc.utf8_normalize(lower, "NFKC")


def normalize_whitespace(strings: pa.Array) -> pa.Array:
    """Return `strings` with single spaces, and without padding or a final full stop."""
    return pc.utf8_trim_whitespace(pc.replace_substring_regex(strings, r"\s\s+|([^.])\.$", r"\1 "))


def compute_category_keys(strings: pa.Array, decimal: str | None = None) -> pa.Array:
    """Return a key per string that ignores case, whitespace and number formatting."""
    if decimal == EXACT_MATCH:
        return strings
    keys = normalize_whitespace(normalize_case_and_unicode(strings))
    values = parse_numbers(keys, decimal or "point")
    # A float would merge long identifiers that differ in their last digits.
    is_exact = np.abs(values) < 2**53
    return pc.replace_with_mask(
        keys, pa.array(is_exact), _format_numbers_as_strings(values[is_exact])
    )


def find_ambiguous_spellings(strings: pa.Array, encoded_keys: pa.DictionaryArray) -> list[str]:
    """Return the first group of `strings` that share a key but may be distinct categories.

    Examples are `Aa` and `aa`, or `3.1` and `3.10`. The list is empty if every merge is safe.
    """
    indices, spellings_by_key = np.asarray(encoded_keys.indices), defaultdict(set)
    has_shared_key = np.bincount(indices)[indices] > 1
    for key, string in zip(
        *(array.filter(has_shared_key).to_pylist() for array in (encoded_keys, strings)),
        strict=True,
    ):
        spellings_by_key[key].add(
            " ".join(unicodedata.normalize("NFKC", string).split()).rstrip(". ")
        )
    is_yes_or_no = (
        len(encoded_keys.dictionary) < 5
        and {*encoded_keys.dictionary.to_pylist()} <= YES_NO_STRINGS
    )
    for key, spellings in spellings_by_key.items():
        if is_numeric_key(key):
            is_ambiguous = (
                len({spelling.replace(",", ".").removesuffix(".0") for spelling in spellings}) > 1
            )
        else:  # lower, upper and title case of a longer string are one category
            mixed_case = spellings - {key, key.upper(), key.title(), key.capitalize()}
            is_short = sum(map(str.isalpha, key)) <= 2 and key != "no" and not is_yes_or_no
            is_ambiguous = len(spellings) > 1 if is_short else len(mixed_case) > 1
        if is_ambiguous:
            return sorted(spellings)
    return []


def find_na_like_categories(strings: pa.Array) -> tuple[str, ...]:
    """Return the missing-value markers in `strings` that are probably real categories.

    Such a marker has the shape of the other values: `Na` among `Ca`, or `NA` among `DE`.
    """
    markers = strings.filter(pc.is_in(strings, pa.array(["NA", "Na", "Nan", "Nat"]))).to_pylist()
    if not markers:
        return ()
    others = [string for string in strings[:1000].to_pylist() if string not in markers]
    booleans = {*YES_NO_STRINGS, "true", "false"}
    short_strings = [s for s in others if s.isalpha() and len(s) <= 5 and s.lower() not in booleans]
    return tuple(
        marker
        for marker in markers
        if sum(
            string.isupper() and len(string) > 1 if marker.isupper() else string.istitle()
            for string in short_strings
        )
        > len(others) / 3
    )


def is_numeric_key(key: str) -> bool:
    return key.removeprefix("-").replace(".", "", 1).isdecimal()


def get_natural_sort_key(key: str) -> tuple[float, str]:
    """Return a sort key that orders numbers by value, before all other strings."""
    return (float(key) if is_numeric_key(key) else np.inf), key


def _format_numbers_as_strings(values: Array) -> pa.Array:
    is_integer = values == np.round(values)
    integers = pa.array(values.astype(np.int64)).cast(pa.string())
    return pc.if_else(pa.array(is_integer), integers, pa.array(values).cast(pa.string()))


def read_categorical_column(
    table: Table,
    name: str,
    strings: pa.Array,
    indices: Array,
    spelling: str | None,
    na_like_categories: tuple[str, ...] | None = None,
) -> Column:
    """Return the categorical column whose rows are `strings[indices]`.

    For new rows, pass the training column's `na_like_categories`; `None` infers them.
    """
    is_new_data = na_like_categories is not None
    if na_like_categories is None:
        na_like_categories = find_na_like_categories(strings)
    strings, indices = drop_dictionary_entries(
        strings, indices, compute_missing_mask(table, strings, MISSING_MARKERS, na_like_categories)
    )
    is_text = pa.types.is_string(table.cells[name].type)
    decimal = (
        EXACT_MATCH
        if spelling == EXACT_MATCH
        else resolve_decimal_mark(table, spelling)
        if is_text
        else None
    )
    keys = compute_category_keys(strings, decimal)
    if table.config.missing:
        is_missing = pc.is_in(keys, compute_category_keys(pa.array(table.config.missing)))
        keys, indices = drop_dictionary_entries(keys, indices, is_missing)
        strings = strings.filter(pc.invert(is_missing))
    encoded, ambiguity = keys.dictionary_encode(), None
    may_merge = (
        not is_new_data
        and len(encoded.dictionary) < len(strings)
        and table.config.spellings != "merge"
    )
    if may_merge and (spellings := find_ambiguous_spellings(strings, encoded)):
        if table.config.spellings == "keep":
            encoded, decimal = strings.dictionary_encode(), EXACT_MATCH
        else:
            ambiguity = (
                f"{table.name}: column {name!r} contains {format_list(map(repr, spellings))}, "
                "which may or may not be one category. Pass --spellings merge or --spellings keep."
            )
    level_indices = np.append(np.asarray(encoded.indices), -1).astype(np.int32)
    row_levels, levels = level_indices[indices], encoded.dictionary
    return Column(
        name,
        "category",
        row_levels,
        levels,
        ambiguity=ambiguity,
        spelling=decimal,
        na_like_categories=na_like_categories,
    )
