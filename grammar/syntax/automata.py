"""Small finite automata over trees, and back. Matching itself is the kernel's job."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise

from . import charsets
from .charmasks import CharMasks
from .recursion import TAIL, solve
from .source import TOKEN_STEPS
from .tree import (
    ANY_TEXT,
    EMPTY,
    NOTHING,
    Alternatives,
    Chars,
    Complement,
    Concat,
    Literal,
    Node,
    Ranges,
    Reference,
    Repeat,
    Shortest,
)

States = frozenset[int]
Rows = dict[int, dict[int, int]]
"""For each state of a deterministic automaton, the mask of the characters that lead to each other one."""


class Automaton:
    """A nondeterministic automaton (Thompson's) that plain trees are added to.

    With `largest_count`, a repeat that counts higher loses its bounds, so the automaton admits more than the tree.
    """

    def __init__(
        self, spend: Callable[[int], None], rules: Mapping[str, Node] | None = None, largest_count: int | None = None
    ) -> None:
        self._spend = spend
        self._rules = rules or {}
        self._largest_count = largest_count
        self._jumps: list[list[int]] = []
        self._steps: list[list[tuple[Ranges, int]]] = []

    def __len__(self) -> int:
        return len(self._jumps)

    def _state(self) -> int:
        self._spend(TOKEN_STEPS // 2)
        self._jumps.append([])
        self._steps.append([])
        return len(self._jumps) - 1

    def add(self, root: Node) -> tuple[int, int]:
        """The first and the last state of the tree."""
        ends = self._state(), self._state()
        pending = [(root, *ends)]
        while pending:
            self._spend(TOKEN_STEPS // 2)
            node, source, target = pending.pop()
            if isinstance(node, Chars):
                self._steps[source].append((node.ranges, target))
            elif isinstance(node, Literal):
                for char in node.text:
                    after = self._state()
                    self._steps[source].append((((ord(char), ord(char)),), after))
                    source = after
                self._jumps[source].append(target)
            elif isinstance(node, Reference):
                pending.append((self._rules[node.name], source, target))
            elif isinstance(node, Alternatives):
                pending += [(part, source, target) for part in node.parts]
            elif isinstance(node, Concat):
                joints = [source, *(self._state() for _ in node.parts[1:]), target]
                pending += zip(node.parts, joints, joints[1:], strict=False)
            else:
                assert isinstance(node, Repeat)
                pending += self._repeat(node, source, target)
        return ends

    def _repeat(self, node: Repeat, source: int, target: int) -> Iterator[tuple[Node, int, int]]:
        least, most = node.least, node.most
        if self._largest_count is not None and max(least, most or 0) > self._largest_count:
            least, most = min(least, 1), None
        for count in range(max(least, 1) if most is None else most):
            if count >= least:
                self._jumps[source].append(target)
            before, after = self._state(), self._state()
            self._jumps[source].append(before)
            yield node.part, before, after
            source = after
        if most is None:
            self._jumps[after].append(before)
        self._jumps[source].append(target)

    def closure(self, states: Iterable[int]) -> States:
        reached = set(states)
        pending = list(reached)
        while pending:
            for state in self._jumps[pending.pop()]:
                if state not in reached:
                    reached.add(state)
                    pending.append(state)
        self._spend(3 * len(reached))
        return frozenset(reached)

    def moves(self, states: Iterable[int]) -> dict[States, Ranges]:
        """The characters that lead from the states to each other set of states, before its closure."""
        changes: dict[int, list[tuple[int, int]]] = defaultdict(list)
        for state in states:
            for ranges, target in self._steps[state]:
                self._spend(5 * len(ranges))
                for low, high in ranges:
                    changes[low].append((target, 1))
                    changes[high + 1].append((target, -1))
        moves: dict[States, list[tuple[int, int]]] = defaultdict(list)
        open_steps: dict[int, int] = {}
        points = sorted(changes)
        for low, end in pairwise(points):
            for target, change in changes[low]:
                open_steps[target] = open_steps.get(target, 0) + change
                if not open_steps[target]:
                    del open_steps[target]
            if open_steps:
                self._spend(5 + len(open_steps))
                moves[frozenset(open_steps)].append((low, end - 1))
        return {targets: charsets.merged(ranges) for targets, ranges in moves.items()}


def spelled_out(operation: Node, parts: list[Node], rules: Mapping[str, Node], spend: Callable[[int], None]) -> Node:
    """An intersection, complement or shortest match of plain parts, as a plain tree."""
    automaton = Automaton(spend, rules)
    is_complement = isinstance(operation, Complement)
    ends = [automaton.add(part) for part in parts]
    # Any text runs beside a complemented part, so that the characters that leave it still lead somewhere.
    companions = [automaton.add(ANY_TEXT)[0]] if is_complement else []
    found = [automaton.closure([*companions, *(first for first, _ in ends)])]
    numbers = {found[0]: 0}
    rows: list[dict[int, Ranges]] = []
    finals = set()
    for number, states in enumerate(found):
        is_match = all(last in states for _, last in ends) != is_complement
        steps: dict[int, Ranges] = {}
        if not (is_match and isinstance(operation, Shortest)):
            for targets, ranges in automaton.moves(states).items():
                following = automaton.closure(targets)
                if numbers.setdefault(following, len(found)) == len(found):
                    found.append(following)
                steps[numbers[following]] = charsets.merged(steps.get(numbers[following], ()) + ranges)
        rows.append(steps)
        if is_match:
            finals.add(number)
    masks = CharMasks([Chars(ranges) for row in rows for ranges in row.values()], spend)
    masked = {state: {target: masks.of(ranges) for target, ranges in row.items()} for state, row in enumerate(rows)}
    return as_tree(*minimal(masked, finals, spend), masks, spend)


def minimal(rows: Rows, finals: set[int], spend: Callable[[int], None]) -> tuple[Rows, set[int]]:
    """Merges equivalent states (Moore). Each one saved shortens the expression manyfold."""
    classes = dict.fromkeys(rows, 0)
    while True:
        merged: Rows = {}
        numbers: dict[tuple[int, bool, frozenset[tuple[int, int]]], int] = {}
        refined = {}
        for state, row in rows.items():
            spend(10 + 5 * len(row))
            steps: dict[int, int] = {}
            for target, mask in row.items():
                steps[classes[target]] = steps.get(classes[target], 0) | mask
            key = (classes[state], state in finals, frozenset(steps.items()))
            refined[state] = numbers.setdefault(key, len(numbers))
            merged[refined[state]] = steps
        if len(numbers) == len(rows):
            return rows, finals
        if refined == classes:
            return merged, {classes[state] for state in finals}
        classes = refined


def as_tree(rows: Rows, finals: set[int], masks: CharMasks, spend: Callable[[int], None]) -> Node:
    """The texts that lead from state 0 to a final one."""
    equations: dict[int, dict[int | None, Node]] = {
        state: {target: masks.node(mask) for target, mask in row.items()} for state, row in rows.items()
    }
    for state in finals:
        equations[state][None] = EMPTY
    return solve(equations, TAIL, spend).get(0, NOTHING)
