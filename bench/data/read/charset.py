"""Detect the encoding of a text file, and convert it to UTF-8."""

import codecs
import io
import re
import unicodedata
from contextlib import suppress
from itertools import islice

from bench.data.table import ParserConfig
from bench.errors import InputError

# Unrestricted, chardet detects a file whose only non-ASCII character is ° as Big5.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-32"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp932", "gb18030", "cp949"),
]


def convert_to_utf8(name: str, data: bytes, config: ParserConfig) -> tuple[bytes, tuple[str, ...]]:
    """Return `data` as UTF-8 without a BOM, and a note if a non-Unicode encoding was detected."""
    if data.isascii() and not config.encoding:  # decoding would only copy it
        return data, ()
    encoding = (
        config.encoding
        or _find_encoding_by_known_strings(data, config.known_strings)
        or _detect_encoding(data)
    )
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        if config.encoding:
            raise InputError(f"Cannot decode {name} with --encoding {encoding}: {error}.") from None
        raise InputError(
            f"{name} is not readable text, Parquet or a workbook. If it is a text file, set "
            "--encoding."
        ) from None
    is_guess = not config.encoding and "utf" not in encoding.lower()
    notes = (f"Detected the encoding {encoding}; override with --encoding.",) if is_guess else ()
    return text.removeprefix("\ufeff").encode(), notes


def _detect_encoding(data: bytes) -> str:
    """Return chardet's result for the distinct non-ASCII cells of `data`, or UTF-8 if it has none.

    chardet reads only a prefix, and is trained on prose: digits and repeated cells mislead it.
    """
    import chardet

    lines = islice((line for line in io.BytesIO(data) if not line.isascii()), 2000)
    # After a non-ASCII byte, | may be the second byte of a Shift JIS or GB 18030 character.
    cells = re.split(rb"[,;\t\n]|(?<![\x80-\xff])\|", b"".join(lines))
    sample = b" ".join(dict.fromkeys(cell for cell in cells if not cell.isascii()))
    return chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"] or "utf-8"


def _find_encoding_by_known_strings(data: bytes, known_strings: tuple[str, ...]) -> str | None:
    """Return the encoding in which `data` contains the most `known_strings`, or `None`.

    A prediction file may have a single non-ASCII character, which is too little for chardet.
    """
    if not known_strings:
        return None
    patterns = [_lowercase_and_normalize_unicode(string) for string in known_strings]
    match_counts = {}
    for encoding in _ENCODINGS:
        with suppress(UnicodeError):
            # An incremental decoder accepts a prefix that ends inside a character.
            text = _lowercase_and_normalize_unicode(
                codecs.getincrementaldecoder(encoding)().decode(data[: 2**17])
            )
            match_counts[encoding] = sum(pattern in text for pattern in patterns)
    return max(match_counts, key=match_counts.__getitem__) if any(match_counts.values()) else None


def _lowercase_and_normalize_unicode(text: str) -> str:
    return unicodedata.normalize("NFKC", text.lower())
