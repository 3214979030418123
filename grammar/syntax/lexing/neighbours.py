"""Which terminals can come first and next. A set of terminals is an int with a bit for each."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping

from ..tree import NOTHING, Alternatives, Node, Reference, Repeat

NO_TEXT = 1
"""In a set of terminals, the bit for the empty text."""


def then(first: int, after: int) -> int:
    """What a sequence may begin with, given that of its first part and of the rest."""
    return first ^ NO_TEXT | after if first & NO_TEXT else first


class Neighbours:
    """The terminals that each rule may begin with, and those that may follow it."""

    def __init__(self, rules: Mapping[str, Node], terminals: Mapping[str, int], spend: Callable[[int], None]) -> None:
        self._spend = spend
        self.firsts = defaultdict(int, terminals)
        self.followers: dict[str, int] = defaultdict(int)
        self.users: dict[str, dict[str, None]] = defaultdict(dict)
        self._tails: dict[str, list[str]] = defaultdict(list)
        is_settled = False
        while not is_settled:
            is_settled = True
            spend(3 * len(rules))
            for name, body in rules.items():
                first = self.first(body)
                # A rule that nothing has asked for yet calls for no further round.
                if self.firsts.setdefault(name, first) != first:
                    self.firsts[name], is_settled = first, False
        for name, body in rules.items():
            self._note(body, NO_TEXT, name)
        pending = list(rules)
        while pending:
            name = pending.pop()
            spend(3 + len(self._tails[name]))
            for tail in self._tails[name]:
                if self.followers[name] & ~self.followers[tail]:
                    self.followers[tail] |= self.followers[name]
                    pending.append(tail)

    def first(self, node: Node) -> int:
        if isinstance(node, Reference):
            return self.firsts[node.name]
        if isinstance(node, Repeat):
            return self.first(node.part) | (not node.least)
        first = 0
        if isinstance(node, Alternatives):
            self._spend(2 * len(node.parts))
            for part in node.parts:
                first |= self.first(part)
            return first
        for part in node.parts:
            first |= self.first(part)
            if not first & NO_TEXT:
                return first
            self._spend(3)
            first ^= NO_TEXT
        return first | (node is not NOTHING)

    def _note(self, node: Node, after: int, rule: str) -> int:
        """Returns what may come from the node on. Here NO_TEXT stands for whatever follows the rule."""
        if isinstance(node, Reference):
            name = node.name
            self.followers[name] |= after & ~NO_TEXT
            self.users[name][rule] = None
            if after & NO_TEXT:
                self._tails[rule].append(name)
            return then(self.firsts[name], after)
        if isinstance(node, Repeat):
            again = 0 if node.most == 1 else self.first(node.part) & ~NO_TEXT
            return self._note(node.part, after | again, rule) | (0 if node.least else after)
        self._spend(5 * len(node.parts))
        if isinstance(node, Alternatives):
            first = 0
            for part in node.parts:
                first |= self._note(part, after, rule)
            return first
        for part in reversed(node.parts):
            after = self._note(part, after, rule)
        return after
