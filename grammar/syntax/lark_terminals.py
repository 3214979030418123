"""Lark's terminals: what a lazy quantifier means in one, and where ignored text may stand."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from . import charsets
from .source import TOKEN_STEPS
from .tree import (
    ANY_TEXT,
    Ahead,
    Alternatives,
    Behind,
    Chars,
    Complement,
    Concat,
    Intersection,
    Literal,
    Node,
    Reference,
    Repeat,
    Scope,
    Shortest,
    alternatives,
    fold,
    optional,
)

_LINE_BREAKS = charsets.spans("\n", "\r")
_WITHIN_LINE = (charsets.inverted(charsets.NEWLINE), charsets.inverted(_LINE_BREAKS))
_ON_NEW_LINE = Concat((Chars(_LINE_BREAKS), ANY_TEXT))
_IGNORED = Reference("%ignore")


@dataclass(frozen=True, slots=True)
class Pattern(Node):
    """A string, range or regex as it was written: a terminal by itself, or a piece of a named one."""

    node: Node
    is_lazy: bool = False
    parts: tuple[Node, ...] = ()


class _Traits(NamedTuple):
    may_be_empty: bool = False
    may_start_line: bool = False
    ends_in_text: bool = False
    is_lazy: bool = False
    asserts: bool = False


class Terminals:
    """Turns terminals into the nodes that stand for them in rules. Named ones are added in dependency order."""

    def __init__(self, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self.rules: dict[str, Node] = {}
        self._named: dict[str, _Traits] = {}
        self._ignores = False
        self._comment: Node | None = None

    def add(self, name: str, body: Node, is_lazy: bool) -> None:
        self.rules[name] = body
        self._named[name] = self._traits(body, is_lazy)

    def ignore(self, patterns: Sequence[Pattern]) -> None:
        """Allow any run of these before each terminal and at the end.

        A comment that takes the rest of its line must be followed by a line break, or by the end of the text.
        Otherwise the text that the grammar asks for could hide inside it.
        """
        comments, others = [], []
        for pattern in patterns:
            body = self._behind_references(pattern.node)
            is_lazy = self._traits(pattern.node, pattern.is_lazy).is_lazy
            for branch in body.parts if isinstance(body, Alternatives) else (body,):
                traits = self._traits(branch, is_lazy)
                node = _bounded(branch, traits)
                if node is branch and self._takes_rest_of_line(branch):
                    comments.append(node)
                else:
                    others.append((node, traits))
        self._comment = alternatives(comments) if comments else None
        pieces = [self._after_comment(_single(node), traits) for node, traits in others]
        self.rules[_IGNORED.name] = Repeat(alternatives(pieces), 0, None)
        self._ignores = True

    def in_rule(self, pattern: Pattern) -> Node:
        traits = self._traits(pattern.node, pattern.is_lazy)
        node = _bounded(pattern.node, traits)
        if not self._ignores:
            return node
        return Concat((_IGNORED, self._after_comment(node, traits)))

    def at_end(self, start: Node) -> Node:
        return Concat((start, _IGNORED, optional(self._comment)) if self._comment else (start, _IGNORED))

    def _after_comment(self, node: Node, traits: _Traits) -> Node:
        if self._comment is None or not traits.may_start_line:
            return node
        if isinstance(node, Chars):
            self._spend(5 * len(node.ranges))
            breaks = Chars(charsets.without(node.ranges, charsets.inverted(_LINE_BREAKS)))
            return Alternatives((node, Concat((self._comment, breaks))))
        return Alternatives((node, Concat((self._comment, Intersection((node, _ON_NEW_LINE))))))

    def _behind_references(self, node: Node) -> Node:
        while isinstance(node, Reference):
            self._spend(1)
            node = self.rules[node.name]
        return node

    def _takes_rest_of_line(self, node: Node) -> bool:
        while isinstance(node := self._behind_references(node), Concat):
            self._spend(3)
            node = node.parts[-1]
        if not isinstance(node, Repeat) or node.most is not None:
            return False
        chars = self._behind_references(node.part)
        return isinstance(chars, Chars) and chars.ranges in _WITHIN_LINE

    def _traits(self, node: Node, is_lazy: bool) -> _Traits:
        traits = fold(node, self._combine)
        return traits._replace(is_lazy=True) if is_lazy else traits

    def _combine(self, node: Node, parts: list[_Traits]) -> _Traits:
        self._spend(TOKEN_STEPS)
        if isinstance(node, Literal):
            return _Traits(not node.text, node.text.startswith(("\n", "\r")), bool(node.text))
        if isinstance(node, Chars):
            return _Traits(False, charsets.contains(node.ranges, "\n") or charsets.contains(node.ranges, "\r"))
        if isinstance(node, Reference):
            return self._named[node.name]
        if isinstance(node, (Ahead, Behind)):
            return _Traits(may_be_empty=True, asserts=True)
        empty, starts_line, ends_in_text, lazy, asserts = zip(*parts, strict=True)
        if isinstance(node, Concat):
            reach = empty.index(False) + 1 if False in empty else len(parts)
            shape = (all(empty), any(starts_line[:reach]), ends_in_text[-1])
        elif isinstance(node, Repeat):
            shape = (empty[0] or not node.least, starts_line[0], ends_in_text[0] and node.least == node.most)
        elif isinstance(node, Complement):
            shape = (True, True, False)
        else:
            shape = (any(empty), any(starts_line), all(ends_in_text))
        return _Traits(*shape, any(lazy), any(asserts))


def _single(node: Node) -> Node:
    """One round of an open repeat, which is all that a run of ignored texts needs."""
    return node.part if isinstance(node, Repeat) and node.least <= 1 and node.most is None else node


def _bounded(node: Node, traits: _Traits) -> Node:
    """Lookaround sees its own terminal, and a lazy terminal such as /".*?"/ stops at its first closing text."""
    if traits.asserts:
        node = Scope(node)
    if not (traits.is_lazy and traits.ends_in_text):
        return node
    if isinstance(node, Alternatives):
        return Alternatives(tuple(map(Shortest, node.parts)))
    return Shortest(node)
