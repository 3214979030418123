"""Anchors and lookaround as tree nodes, and the removal of anchors that need no checking."""

from __future__ import annotations

from functools import cache

from ..errors import UnsupportedFeature
from . import charsets
from .regex_classes import ASCII, ECMA, MULTILINE, UNICODE, Fault, shorthand
from .tree import (
    ANY_TEXT,
    EMPTY,
    END,
    START,
    Ahead,
    Alternatives,
    Behind,
    Chars,
    Complement,
    Concat,
    Intersection,
    Literal,
    Node,
    Ranges,
    Repeat,
    concat,
    optional,
)

_FINAL_NEWLINE = optional(Literal("\n"))
_PYTHON_END = Ahead(_FINAL_NEWLINE)
_EDGE_DEPTH = 12


def lookahead(body: Node, negated: bool) -> Node:
    rest = Concat((body, ANY_TEXT))
    return Ahead(Complement(rest) if negated else rest)


def _one_character(node: Node) -> Ranges | None:
    if isinstance(node, Literal) and len(node.text) == 1:
        return charsets.spans(node.text)
    return node.ranges if isinstance(node, Chars) else None


def _branches(node: Node) -> tuple[Node, ...]:
    return node.parts if isinstance(node, Alternatives) else (node,)


def is_short(body: Node) -> bool:
    """Whether `lookbehind` takes it."""
    return all(isinstance(branch, Behind) or _one_character(branch) is not None for branch in _branches(body))


def lookbehind(body: Node, negated: bool) -> Node:
    members: list[tuple[int, int]] = []
    at_start = False
    for branch in _branches(body):
        if isinstance(branch, Behind):
            members += branch.ranges
            at_start |= branch.at_start
        else:
            members += _one_character(branch) or ()
    ranges = charsets.merged(members)
    return Behind(charsets.inverted(ranges), not at_start) if negated else Behind(ranges, at_start)


def ending_in(before: Node, body: Node, negated: bool) -> Node:
    """A lookbehind of any length, as a condition on all the text before it. Neither node has an assertion."""
    ending = Concat((ANY_TEXT, body))
    return Intersection((before, Complement(ending) if negated else ending))


def possessive(node: Node) -> Node:
    """What `node` matches when it takes all that it can and gives nothing back."""
    if not isinstance(node, Repeat) or _one_character(node.part) is None:
        raise Fault("possessive repeats and atomic groups are supported only over one character", UnsupportedFeature)
    stop = lookahead(node.part, negated=True)
    if node.most is None:
        return Concat((node, stop))
    return Alternatives((Repeat(node.part, node.most, node.most), Concat((node, stop))))


def anchor(text: str, flags: int) -> Node:
    """One of ^ $ and the escapes A, Z, z, b and B."""
    if text in "^$":
        if not flags & MULTILINE:
            return START if text == "^" else END if flags & ECMA else _PYTHON_END
        newlines = charsets.ECMA_NEWLINES if flags & ECMA else charsets.NEWLINE
        return Behind(newlines, True) if text == "^" else lookahead(Chars(charsets.inverted(newlines)), negated=True)
    if text[1] in "AZz":
        return START if text[1] == "A" else END
    return _word_boundary(flags & (ASCII | UNICODE | ECMA), text[1] == "b")


@cache
def _word_boundary(flags: int, is_boundary: bool) -> Node:
    word = Chars(shorthand("w", flags))
    after_word = Concat((lookbehind(word, negated=False), lookahead(word, negated=is_boundary)))
    elsewhere = Concat((lookbehind(word, negated=True), lookahead(word, negated=not is_boundary)))
    return Alternatives((after_word, elsewhere))


class Edges:
    """Fits a pattern to the two ends of the text.

    An anchor at an end is dropped, because assertions are slow to match. When searching, any text may stand at an
    end that has no anchor.
    """

    def __init__(self, search: bool) -> None:
        self._padding = ANY_TEXT if search else EMPTY
        self.dropped = 0

    def fit(self, node: Node) -> Node:
        for side in (0, -1):
            node = self._unanchored(node, side, _EDGE_DEPTH) or self._padded(node, side)
        return node

    def _padded(self, node: Node, side: int) -> Node:
        if self._padding is EMPTY:
            return node
        return Concat((node, self._padding) if side else (self._padding, node))

    def _unanchored(self, node: Node, side: int, depth: int) -> Node | None:
        """The node fitted to that side, or None if it has no anchor there."""
        if node is (END if side else START):
            self.dropped += 1
            return EMPTY
        if side and node is _PYTHON_END:
            self.dropped += 1
            return EMPTY if self._padding is EMPTY else _FINAL_NEWLINE
        if not depth:
            return None
        if isinstance(node, Concat):
            edge = self._unanchored(node.parts[side], side, depth - 1)
            if edge is None:
                return None
            kept = () if edge is EMPTY else (edge,)
            return concat(node.parts[:-1] + kept if side else kept + node.parts[1:])
        if isinstance(node, Repeat) and (node.least, node.most) == (0, 1):
            node = Alternatives((node.part, EMPTY))
        if not isinstance(node, Alternatives):
            return None
        fitted = [self._unanchored(branch, side, depth - 1) for branch in node.parts]
        if not any(fitted):
            return None
        return Alternatives(tuple(new or self._padded(old, side) for new, old in zip(fitted, node.parts, strict=True)))
