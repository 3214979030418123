"""Users' text and lists of things, as messages show them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from decimal import Decimal
from unicodedata import combining

from ..syntax.source import brief

_MOST_LISTED = 12


def quoted(text: str) -> str:
    """Combining marks are escaped too, or the two spellings of an accented letter would look alike."""
    if '"' in text and "'" not in text:
        return f"'{visible(brief(text))}'"
    return visible(json.dumps(brief(text), ensure_ascii=False))


def visible(text: str) -> str:
    """One line that a terminal shows as it is."""
    return "".join(char if char.isprintable() and not combining(char) else ascii(char)[1:-1] for char in text)


def shown(value: object) -> str:
    """A JSON value, cut short."""
    if isinstance(value, str):
        return visible(json.dumps(brief(value), ensure_ascii=False))
    return visible(brief(str(value) if isinstance(value, Decimal) else json.dumps(value, default=float)))


def listed(items: Iterable[str], last: str = "or") -> str:
    """`a, b or c`, without repeats."""
    items = list(dict.fromkeys(items))
    if len(items) > _MOST_LISTED:
        items[_MOST_LISTED - 2 :] = [f"{len(items) - _MOST_LISTED + 2} more"]
    return joined(items, last)


def joined(items: Sequence[str], last: str = "and") -> str:
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
