"""Format counts and lists for messages."""

from collections.abc import Iterable


def format_count(count: int, noun: str) -> str:
    """Return `count` with `noun` inflected: `1 row`, `2,000 rows` or `3 classes`."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {noun}{'es' if noun.endswith('s') else 's'}"


def format_list(names: Iterable[str], limit: int = 8) -> str:
    """Return `a, b and c`, or `a, b and 5 more` if there are more than `limit` names."""
    items = list(names)
    if len(items) > limit:
        items[limit:] = [f"{len(items) - limit:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
