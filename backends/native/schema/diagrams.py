"""Decision diagrams. Each level asks about one key: outcome 0 is its absence, and the others are kinds of value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce

from .._kernel import Builder
from .trampoline import Step, run

FAILS, HOLDS = 0, 1


class Diagrams:
    """Nodes are numbers, and equal functions are the same node."""

    def __init__(self, builder: Builder, outcomes: Sequence[int]) -> None:
        self._builder = builder
        self._outcomes = outcomes
        self._nodes: list[tuple[int, tuple[int, ...]]] = [(len(outcomes), ())] * 2
        self._numbers: dict[tuple[int, tuple[int, ...]], int] = {}
        self._chosen: dict[tuple[int, int, int], int] = {}

    def node(self, level: int, children: tuple[int, ...]) -> int:
        if len(set(children)) == 1:
            return children[0]
        number = self._numbers.setdefault((level, children), len(self._nodes))
        if number == len(self._nodes):
            self._nodes.append((level, children))
        return number

    def choose(self, test: int, then: int, otherwise: int) -> int:
        known = self._known(test, then, otherwise)
        return run(self._choose(test, then, otherwise)) if known is None else known

    def both(self, left: int, right: int) -> int:
        return self.choose(left, right, FAILS)

    def negation(self, node: int) -> int:
        return self.choose(node, FAILS, HOLDS)

    def all_of(self, nodes: Iterable[int]) -> int:
        return reduce(self.both, self._deepest_first(nodes), HOLDS)

    def any_of(self, nodes: Iterable[int]) -> int:
        return reduce(lambda rest, node: self.choose(node, HOLDS, rest), self._deepest_first(nodes), FAILS)

    def one_of(self, nodes: Iterable[int]) -> int:
        none, one = HOLDS, FAILS
        for node in self._deepest_first(nodes):
            none, one = self.choose(node, FAILS, none), self.choose(node, none, one)
        return one

    def table(self, root: int) -> list[list[int]]:
        """The nodes as the builder's `with_condition` takes them: no path skips a level."""
        rows = [{root: None}]
        for level, outcomes in enumerate(self._outcomes):
            self._builder.spend((6 + outcomes) * len(rows[-1]))
            rows.append({child: None for node in rows[-1] for child in self._children(node, level) if child != FAILS})
        table: list[list[int]] = []
        below = {HOLDS: HOLDS}
        for level in reversed(range(len(self._outcomes))):
            numbers = {node: len(table) + 2 + index for index, node in enumerate(rows[level])}
            table += [[below.get(child, FAILS) for child in self._children(node, level)] for node in rows[level]]
            below = numbers
        return table

    def used_outcomes(self, root: int) -> list[set[int]]:
        """For each level, the outcomes with which the diagram can hold."""
        used, nodes = [], {root} - {FAILS}
        for level in range(len(self._outcomes)):
            ways = [way for node in nodes for way in enumerate(self._children(node, level)) if way[1] != FAILS]
            self._builder.spend(5 + len(ways))
            used.append({outcome for outcome, _ in ways})
            nodes = {child for _, child in ways}
        return used

    def _deepest_first(self, nodes: Iterable[int]) -> list[int]:
        """What is put above a diagram leaves its nodes as they are."""
        return sorted(nodes, key=lambda node: -self._nodes[node][0])

    def _children(self, node: int, level: int) -> tuple[int, ...]:
        own_level, children = self._nodes[node]
        return children if own_level == level else (node,) * self._outcomes[level]

    def _known(self, test: int, then: int, otherwise: int) -> int | None:
        if test == FAILS:
            return otherwise
        if test == HOLDS or then == otherwise:
            return then
        return test if (then, otherwise) == (HOLDS, FAILS) else self._chosen.get((test, then, otherwise))

    def _choose(self, *operands: int) -> Step[int]:
        level = min(self._nodes[node][0] for node in operands)
        self._builder.spend(20 + 3 * self._outcomes[level])
        children = []
        for below in zip(*(self._children(node, level) for node in operands), strict=True):
            known = self._known(*below)
            children.append((yield self._choose(*below)) if known is None else known)
        test, then, otherwise = operands
        node = self._chosen[test, then, otherwise] = self.node(level, tuple(children))
        return node
