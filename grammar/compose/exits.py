"""Free text with the markers that end it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from .plan import Labelled, Node, Text, Token, chain, fork

Pieces = list[str | Token]


def text_then(
    exits: list[tuple[Pieces, Node]],
    *,
    or_end: bool = False,
    not_first: tuple[str, ...] = (),
    deadline: int | None = None,
    label: object = None,
) -> Node:
    """Free text, the first marker in it, and what follows that marker.

    A marker that is a special token cannot be spelled out instead, so the decoded output splits the same way.
    With a `label`, the text has it.
    """

    def labelled(text: Text) -> Node:
        return text if label is None else Labelled(label, text)

    stops = spellings(marker for marker, _ in exits)
    unmarked = Text(stops, (), not_first, deadline)
    options: list[Node] = []
    text_ends: dict[Node, list[str]] = {}
    for marker, rest in exits:
        match marker:
            case [str(end)]:
                text_ends.setdefault(rest, []).append(end)
            case [str(lead), *others]:
                options.append(chain(labelled(replace(unmarked, suffix=lead)), *others, rest))
            case _:
                options.append(chain(labelled(unmarked), *marker, rest))
    for rest, ends in text_ends.items():
        options.append(chain(labelled(Text(stops, tuple(ends), not_first, deadline)), rest))
    return fork(*options, *([labelled(unmarked)] if or_end else []))


def spellings(markers: Iterable[Pieces]) -> tuple[str, ...]:
    texts = ("".join(piece if isinstance(piece, str) else piece.text or "" for piece in marker) for marker in markers)
    return tuple(dict.fromkeys(text for text in texts if text))
