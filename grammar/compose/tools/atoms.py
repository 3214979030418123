"""Comparing rendered texts without cutting a marker or a word in two."""

from __future__ import annotations

import re
from collections.abc import Sequence

_MARKER = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")
_ATOM = re.compile(rf"{_MARKER.pattern}|</?[^<>\s$=]*|\$[a-z]+|[0-9]+|[^\W0-9]+|.", re.DOTALL)


def atoms(text: str) -> list[str]:
    return _ATOM.findall(text)


def markers_in(text: str) -> list[str]:
    """What is shaped like a special token."""
    return _MARKER.findall(text)


def shared_length(first: Sequence[str], *others: Sequence[str]) -> int:
    """How many atoms all begin with. Numbers count as the same, since one may be a counter."""
    for index, column in enumerate(zip(first, *others, strict=False)):
        if len(set(column)) > 1 and not all(map(str.isdigit, column)):
            return index
    return min(map(len, (first, *others)))


def shared_start(first: str, *others: str) -> str:
    cut = atoms(first)
    return "".join(cut[: shared_length(cut, *map(atoms, others))])


def shared_end(first: str, *others: str) -> str:
    cut = atoms(first)
    return "".join(cut[len(cut) - shared_length(cut[::-1], *(atoms(other)[::-1] for other in others)) :])
