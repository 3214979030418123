"""The few kinds of node that every composition comes down to, once its markers are resolved.

Compiling, printing and parsing all read the same plan, so they cannot split a text differently.
A node may have several parents: readers remember their results by node.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto

from ..constraints import Constraint

WHITESPACE = " \t\n\r"
MAX_GAP = 16


class Role(Enum):
    """Labels of spans that are not a part of the composition. Every part is the label of its own span."""

    SEPARATOR = auto()
    CALL = auto()
    CALL_ID = auto()
    CALL_INDEX = auto()
    ARGUMENTS = auto()


@dataclass(frozen=True)
class Gap:
    """Up to MAX_GAP characters of WHITESPACE."""


@dataclass(frozen=True)
class Token:
    """A special token. Without a vocabulary, only its id or only its text is known."""

    id: int | None
    text: str | None


@dataclass(frozen=True)
class Text:
    """Free text. It holds none of `stops` or, given `ends`, runs through the first stop, which is one of `ends`."""

    stops: tuple[str, ...] = ()
    ends: tuple[str, ...] = ()
    not_first: tuple[str, ...] = ()
    """What it cannot begin with, even after whitespace."""
    deadline: int | None = None
    """The length of the output, in tokens, from which it must be brought to an end."""
    suffix: str = ""
    """Text after it that the deadline covers too. On its own it could be begun again and again."""


@dataclass(frozen=True, eq=False)
class Leaf:
    """A constraint that is no composition."""

    constraint: Constraint
    place: str = ""


@dataclass(frozen=True, eq=False)
class Chain:
    parts: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Fork:
    """One of the options, the earlier ones preferred."""

    options: tuple[Node, ...]


@dataclass(frozen=True, eq=False)
class Loop:
    part: Node
    least: int
    most: int | None


@dataclass(frozen=True, eq=False)
class Labelled:
    """The part. Parsing reports the span that it took, under the label."""

    label: object
    part: Node


@dataclass(frozen=True, eq=False)
class NotFirst:
    """A label, whose part cannot begin with any of the markers, even after whitespace.

    It is for the answer beside thinking that has a budget, which would otherwise pass for the answer and escape it.
    """

    markers: tuple[str, ...]


Node = str | Gap | Token | Text | Leaf | Chain | Fork | Loop | Labelled


def chain(*parts: Node) -> Node:
    return parts[0] if len(parts) == 1 else Chain(parts)


def fork(*options: Node) -> Node:
    return options[0] if len(options) == 1 else Fork(options)


def not_beginning_with(markers: tuple[str, ...], part: Node) -> Node:
    return Labelled(NotFirst(tuple(marker.lstrip(WHITESPACE) or marker for marker in markers)), part)


def texts_in(node: Node) -> Iterator[Text]:
    """The free text in a small plan: shared nodes are visited once for each parent."""
    match node:
        case Text():
            yield node
        case Labelled(part=part) | Loop(part=part):
            yield from texts_in(part)
        case Chain(parts=parts) | Fork(options=parts):
            for part in parts:
                yield from texts_in(part)
