"""Which rules a text is in, character by character: a small Earley parser over a grammar as it was written.

The kernel cannot say, because it fuses rules into automata. This parser only supplies names. It ignores lookaround and
where Lark ends a terminal, so it admits too much, and callers check what it expects against a real matcher.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from ..limits import Work
from ..syntax import charsets, tree
from .written import Written

IGNORED = "%ignore"

_JSON = json.JSONDecoder()
_SOME_TEXT = tree.Repeat(tree.ANY_CHAR, 1, None)


@dataclass(frozen=True, eq=False)
class Named(tree.Node):
    """The body of a rule or terminal, without the ignored text before it."""

    name: str
    parts: tuple[tree.Node, ...] = ()


class Attempt:
    """A node that is being matched from a position."""

    __slots__ = ("callers", "is_empty", "node", "start")

    def __init__(self, node: tree.Node, start: int) -> None:
        self.node = node
        self.start = start
        self.is_empty = False
        self.callers: list[tuple[Attempt, int]] = []
        """Each with the number of its parts that are done."""

    def chain(self) -> Iterator[Attempt]:
        """This attempt and those around it, by the first way that led to each."""
        attempt = self
        yield attempt
        while attempt.callers:
            attempt = attempt.callers[0][0]
            yield attempt

    def rules(self) -> Iterator[tuple[str, Attempt]]:
        """The rules and terminals of the chain, innermost first."""
        return ((attempt.node.name, attempt) for attempt in self.chain() if isinstance(attempt.node, Named))


_Item = tuple[Attempt, int]


class Chart:
    def __init__(self, written: Written, text: str, work: Work) -> None:
        self._written = written
        self._text = text
        self._work = work
        self._gap = (
            tree.Repeat(Named(IGNORED, (tree.alternatives(written.ignored),)), 0, None)
            if written.ignored
            else tree.EMPTY
        )
        self._bodies: dict[str, tree.Node] = {}
        self._json_lengths: dict[int, int] = {}
        self.position = 0
        self.waiting: list[Attempt] = []
        """The leaves that want the next character."""
        self.full: list[Attempt] = []
        """The counted repeats that have just reached their most."""
        whole = tree.Concat((tree.Reference(written.start), self._gap))
        self._close([(Attempt(whole, 0), 0)])

    def advance(self) -> list[Attempt]:
        """Read one character, and return the leaves that took it."""
        char, position = self._text[self.position], self.position
        takers = [leaf for leaf in self.waiting if self._takes(leaf, char)]
        self.position += 1
        self.waiting, self.full = [], []
        items: list[_Item] = []
        for leaf in takers:
            if self._length(leaf) == position + 1 - leaf.start:
                items.append((leaf, 1))
            else:
                self.waiting.append(leaf)
        self._close(items)
        return takers

    def _takes(self, leaf: Attempt, char: str) -> bool:
        node = leaf.node
        if isinstance(node, tree.Chars):
            return charsets.contains(node.ranges, char)
        if isinstance(node, tree.Schema):
            return self.position > leaf.start or not char.isspace()
        return spelling(node)[self.position - leaf.start :][:1] == char

    def _length(self, leaf: Attempt) -> int | None:
        if isinstance(leaf.node, tree.Chars):
            return 1
        if not isinstance(leaf.node, tree.Schema):
            return len(spelling(leaf.node))
        if self.position == leaf.start + 1:
            with suppress(ValueError, RecursionError):
                self._json_lengths[leaf.start] = _JSON.raw_decode(self._text, leaf.start)[1] - leaf.start
        return self._json_lengths.get(leaf.start)

    def _close(self, items: list[_Item]) -> None:
        seen: set[_Item] = set()
        begun: dict[int, Attempt] = {}
        while items:
            attempt, done = item = items.pop()
            if item in seen:
                continue
            seen.add(item)
            is_complete, parts = self._next(attempt, done)
            for part in reversed(parts):
                key = id(part)
                if key not in begun:
                    begun[key] = Attempt(part, self.position)
                    items.append((begun[key], 0))
                begun[key].callers.append(item)
                if begun[key].is_empty:
                    items.append(_after(item, is_empty=True))
            if is_complete:
                is_empty = attempt.start == self.position
                attempt.is_empty |= is_empty
                items += [_after(caller, is_empty=is_empty) for caller in attempt.callers]
                self._work.spend(len(attempt.callers))
        self._work.spend(len(seen) + len(self.waiting))

    def _next(self, attempt: Attempt, done: int) -> tuple[bool, tuple[tree.Node, ...]]:
        """Whether the attempt can end here, and the parts that it may go on with."""
        node = attempt.node
        if isinstance(node, tree.Concat):
            return done == len(node.parts), node.parts[done : done + 1]
        if isinstance(node, tree.Repeat):
            if done == node.most and (done > 1 or node.least):
                self.full.append(attempt)
            return done >= node.least, () if done == node.most else node.parts
        if done or isinstance(node, tree.Ahead | tree.Behind) or node == tree.EMPTY:
            return True, ()
        if isinstance(node, tree.Reference):
            return False, (self._body(node.name),)
        if isinstance(node, tree.Complement):
            return False, (tree.ANY_TEXT,)
        if isinstance(node, tree.Token) and not spelling(node):
            return False, (_SOME_TEXT,)
        if not node.parts and not isinstance(node, tree.Alternatives):
            self.waiting.append(attempt)
        return False, node.parts[:1] if isinstance(node, tree.Intersection) else node.parts

    def _body(self, name: str) -> tree.Node:
        written = self._written
        if name not in self._bodies:
            body = Named(name, (written.rules[name],))
            self._bodies[name] = (
                tree.Concat((self._gap, body)) if written.ignored and name in written.terminals else body
            )
        return self._bodies[name]


def spelling(node: tree.Node) -> str:
    """The one text of a literal or of a named token."""
    if isinstance(node, tree.Token):
        return node.name if isinstance(node.name, str) and not node.negated else ""
    return node.text if isinstance(node, tree.Literal) else ""


def _after(item: _Item, *, is_empty: bool) -> _Item:
    attempt, done = item
    node = attempt.node
    if not isinstance(node, tree.Repeat):
        return attempt, done + 1
    if is_empty:  # It could be so in every round that is still needed.
        return attempt, max(done, node.least)
    return attempt, min(done + 1, node.least) if node.most is None else done + 1
