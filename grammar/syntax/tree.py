"""The tree that every regex and grammar dialect is read into. It describes strings of code points.

Trees come from strangers and may be deep or share subtrees: walk them with `fold` or `walk`, never by recursion.
Nodes are shared and never changed. They are not frozen only because that doubles the cost of making one.
"""

from __future__ import annotations

import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING, TypeVar

Ranges = tuple[tuple[int, int], ...]
"""Sorted, disjoint, inclusive ranges of code points. Surrogates among them never match."""

MAX_CODE_POINT = 0x10FFFF

T = TypeVar("T")


class Node:
    """A set of texts. `parts` holds the children of any node."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def parts(self) -> tuple[Node, ...]: ...


class _Leaf(Node):
    __slots__ = ()
    parts: tuple[Node, ...] = ()


@dataclass(slots=True, unsafe_hash=True)
class _Unary(Node):
    part: Node

    @property
    def parts(self) -> tuple[Node, ...]:
        return (self.part,)


@dataclass(slots=True, unsafe_hash=True)
class Literal(_Leaf):
    text: str


@dataclass(slots=True, unsafe_hash=True)
class Chars(_Leaf):
    """One character out of the ranges."""

    ranges: Ranges


@dataclass(slots=True, unsafe_hash=True)
class Concat(Node):
    parts: tuple[Node, ...] = ()


@dataclass(slots=True, unsafe_hash=True)
class Alternatives(Node):
    parts: tuple[Node, ...] = ()


@dataclass(slots=True, unsafe_hash=True)
class Repeat(_Unary):
    """`most` is None when unbounded. Other bounds are below 2**31."""

    least: int
    most: int | None


class LazyRepeat(Repeat):
    """The same texts as a `Repeat`. It differs only inside a Lark terminal, where it prefers fewer rounds."""

    __slots__ = ()


@dataclass(slots=True, unsafe_hash=True)
class Reference(_Leaf):
    """A rule of the grammar."""

    name: str


@dataclass(slots=True, unsafe_hash=True)
class Intersection(Node):
    """The texts in all parts, which are regular."""

    parts: tuple[Node, ...] = ()


@dataclass(slots=True, unsafe_hash=True)
class Complement(_Unary):
    """The texts outside a regular part."""


@dataclass(slots=True, unsafe_hash=True)
class Shortest(_Unary):
    """The texts of a regular part that have no shorter prefix in it."""


@dataclass(slots=True, unsafe_hash=True)
class Ahead(_Unary):
    """Matches no text; holds where all that remains of the scope is in `part`."""


@dataclass(slots=True, unsafe_hash=True)
class Behind(_Leaf):
    """Matches no text; holds after a character out of the ranges and, if asked, at the start of the scope."""

    ranges: Ranges
    at_start: bool


@dataclass(slots=True, unsafe_hash=True)
class Scope(_Unary):
    """The regular stretch of text that the `Ahead` and `Behind` nodes below can see. Each of them has one."""


@dataclass(slots=True, unsafe_hash=True)
class Token(_Leaf):
    """A token of the vocabulary, by text, by id, or out of ranges of ids; when `negated`, any other token."""

    name: str | int | Ranges
    negated: bool = False
    offset: int = field(default=0, compare=False)


@dataclass(slots=True, unsafe_hash=True)
class Schema(_Leaf):
    """JSON that satisfies the schema in `text`."""

    text: str
    is_compact: bool = False
    offset: int = field(default=0, compare=False)

    @property
    def whitespace(self) -> typing.Literal["compact", "flexible"]:
        return "compact" if self.is_compact else "flexible"


@dataclass(frozen=True, slots=True)
class Grammar:
    """Rules by name, with plain context-free meaning. `text` is what they were read from, for error messages."""

    rules: Mapping[str, Node]
    start: str
    text: str = field(default="", compare=False, repr=False)
    has_loops: bool = field(default=False, compare=False, repr=False)
    """Whether `with_loops` has nothing left to do."""


EMPTY = Literal("")
NOTHING = Chars(())
ANY_CHAR = Chars(((0, MAX_CODE_POINT),))
ANY_TEXT = Repeat(ANY_CHAR, 0, None)
START = Behind((), True)
END = Ahead(EMPTY)


def concat(parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    return Concat(tuple(parts)) if parts else EMPTY


def alternatives(parts: Sequence[Node]) -> Node:
    if len(parts) == 1:
        return parts[0]
    return Alternatives(tuple(parts)) if parts else NOTHING


def optional(part: Node) -> Node:
    return Repeat(part, 0, 1)


def with_parts(node: Node, parts: Sequence[Node]) -> Node:
    """A node like this one, with other children."""
    if isinstance(node, Repeat):
        return type(node)(parts[0], node.least, node.most)
    if isinstance(node, _Unary):
        return type(node)(parts[0])
    if isinstance(node, (Concat, Alternatives, Intersection)):
        return type(node)(tuple(parts))
    return node


def fold(root: Node, combine: Callable[[Node, list[T]], T], done: dict[int, T] | None = None) -> T:
    """Call `combine` once per node, children first, with the results for its children.

    `done` holds results by `id(node)` across calls; its owner keeps those nodes alive.
    """
    if done is None:
        done = {}
    if id(root) in done:
        return done[id(root)]
    above: list[tuple[Node, Iterator[Node], list[T]]] = []
    node, pending = root, iter(root.parts)
    results: list[T] = []
    while True:
        for part in pending:
            if (key := id(part)) in done:
                results.append(done[key])
            elif parts := part.parts:
                above.append((node, pending, results))
                node, pending, results = part, iter(parts), []
                break
            else:
                result = done[key] = combine(part, [])
                results.append(result)
        else:
            result = done[id(node)] = combine(node, results)
            if not above:
                return result
            node, pending, results = above.pop()
            results.append(result)


def walk(root: Node, children: Callable[[Node], tuple[Node, ...]] = attrgetter("parts")) -> Iterator[Node]:
    """Each node once, parents first."""
    seen = set()
    stack = [root]
    while stack:
        node = stack.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            if parts := children(node):
                stack += parts[::-1]
