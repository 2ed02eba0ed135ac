"""Category normalisation as regular expressions, for ONNX's `RegexFullMatch`.

ONNX cannot trim strings, and can lowercase them only where a locale is installed. So each category
becomes a pattern for the cells that `compute_category_keys` maps to it. The character classes are
derived by inverting that function, so they cannot diverge from it.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import pyarrow as pa

from bench.data.cells.categories import (
    EXACT_MATCH,
    compute_category_keys,
    is_numeric_key,
    normalize_case_and_unicode,
    normalize_whitespace,
)
from bench.data.cells.numbers import DECIMAL_MARKS, THOUSANDS_SEPARATORS

PADDING = r"[\t-\r\x1c-\x1f\x85\pZ]*"
NEVER_MATCHES = r"[^\s\S]"


def join_regex_alternatives(patterns: Iterable[str]) -> str:
    """Return a pattern for a whole cell that matches any of `patterns`, with any padding."""
    return f"{PADDING}(?:{'|'.join(patterns) or NEVER_MATCHES}){PADDING}"


def make_case_insensitive_pattern(text: str) -> str:
    """Return a pattern for `text` in any letter case."""
    return f"(?i:{escape_regex_literal(text)})"


def make_category_pattern(key: str, spelling: str | None, cells: Sequence[str] = ()) -> str:
    """Return a pattern for all cells that normalise to `key`. `cells` are known examples."""
    if spelling == EXACT_MATCH:
        return escape_regex_literal(key)
    variants = pa.array([key, *(unicodedata.normalize("NFC", cell.strip()) for cell in cells)])
    keys = compute_category_keys(variants, spelling).to_pylist()
    collapsed = normalize_whitespace(variants).to_pylist()
    texts = (text for text, text_key in zip(collapsed, keys, strict=True) if text_key == key)
    patterns = dict.fromkeys("".join(map(_make_character_pattern, text)) for text in texts)
    if is_numeric_key(key) and float(key) < 2**53:
        patterns = {_make_number_pattern(key, spelling or "point"): None} | patterns
    full_stop = (
        ""
        if key.endswith(".")
        else f"(?:{_make_character_class(' ')}?{_make_character_class('.')})?"
    )
    return f"(?:{'|'.join(patterns) or NEVER_MATCHES}){full_stop}"


def escape_regex_literal(text: str) -> str:
    return "".join(each if each.isalnum() else f"\\x{{{ord(each):x}}}" for each in text)


def _make_number_pattern(key: str, decimal: str) -> str:
    integer, _, fraction = key.removeprefix("-").partition(".")
    sign = "-" if key.startswith("-") else "[-+]?" if key == "0" else r"\+?"
    mark, grouped = (
        re.escape(DECIMAL_MARKS[decimal]),
        f"{int(integer):_}".replace("_", THOUSANDS_SEPARATORS[decimal]),
    )
    digits = f"(?:0*{integer}|{grouped if int(integer) else ''})"
    if key == "0":
        return f"{sign}(?:0+|0+{mark}0*|{mark}0+)"
    return sign + digits + (f"{mark}{fraction}0*" if fraction else f"(?:{mark}0*)?")


@cache
def _make_character_pattern(character: str) -> str:
    folded = normalize_case_and_unicode(pa.array([character]))[0].as_py()
    if folded == " ":
        space = _make_character_class(" ")
        return f"(?:{space}|(?:{space}|[\\t\\n\\f\\r]){{2,}})"
    parts = unicodedata.normalize("NFD", folded)  # as macOS encodes é
    composed = (
        _make_character_class(folded)
        if folded in _invert_case_folding_map()
        else escape_regex_literal(character)
    )
    is_decomposable = parts != folded and all(part in _invert_case_folding_map() for part in parts)
    return (
        f"(?:{composed}|{''.join(map(_make_character_class, parts))})"
        if is_decomposable
        else composed
    )


def _make_character_class(folded: str) -> str:
    return f"[{escape_regex_literal(_invert_case_folding_map()[folded])}]"


@cache
def _invert_case_folding_map() -> dict[str, str]:
    """Map each folded string to the Basic Multilingual Plane characters that fold to it."""
    characters = [chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000]
    sources: dict[str, str] = defaultdict(str)
    for each, folded in zip(
        characters, normalize_case_and_unicode(pa.array(characters)).to_pylist(), strict=True
    ):
        sources[folded] += each
    return dict(sources)
