"""The search of a growing text for the first match of some patterns, as a deterministic automaton.

A state lists the attempts that are under way, in the order that a backtracking matcher prefers them.
Each remembers whether its replay, which is its first group with any text or else all of it, begins at a mark.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from ...errors import InvalidGrammar
from ...limits import Work
from ...syntax import charsets, tree
from .patterns import Group, LazyRepeat

_NO_GROUP = 2**31
_STEPS_PER_ATTEMPT = 8


class Found(NamedTuple):
    """The search is over."""

    pattern: int
    at_mark: bool


class _Replay(Enum):
    """Where the replay of an attempt begins."""

    HERE = auto()
    AT_MARK = auto()
    ELSEWHERE = auto()


class _Do(Enum):
    READ = auto()
    BRANCH = auto()
    BEGIN = auto()
    OPEN = auto()
    CLOSE = auto()
    AT_START = auto()
    AT_END = auto()
    MATCH = auto()


class _Step(NamedTuple):
    do: _Do
    then: tuple[int, ...] = ()
    number: int = 0
    ranges: tree.Ranges = ()


_Attempt = tuple[int, int, _Replay]  # a step that reads, the group to replay from, and where that began


class Search:
    """State 0 is the start. `moves[state][kind]` follows a character whose ranges are `kinds[kind]`."""

    def __init__(self, patterns: Sequence[tree.Node], work: Work) -> None:
        self._work = work
        self._steps: list[_Step] = []
        self._closures: dict[int, list[tuple[int, bool, int]]] = {}
        self._states: list[tuple[_Attempt, ...]] = []
        self._numbers: dict[tuple[_Attempt, ...], int] = {}
        self.moves: list[list[int | Found]] = []
        firsts = [self._searching(pattern, number) for number, pattern in enumerate(patterns)]
        self._sort_characters()
        start = self._state([(self._add(_Do.BRANCH, *firsts), _NO_GROUP, _Replay.ELSEWHERE)], at_start=True)
        if isinstance(start, Found):
            raise InvalidGrammar("a trigger cannot match the empty text")
        self._explore()
        self.waiting = frozenset(range(len(self.moves)))
        """The states of a search without a mark."""

    def kind_of(self, character: str) -> int:
        return self._kind_from[bisect_right(self._bounds, ord(character)) - 1]

    def marked(self, state: int) -> int:
        """The state, with the mark set at the present position."""
        attempts = self._states[state]
        number = self._number(tuple((*a[:2], _Replay.AT_MARK) if a[2] is _Replay.HERE else a for a in attempts))
        self._explore()
        return number

    def _add(self, do: _Do, *then: int, number: int = 0, ranges: tree.Ranges = ()) -> int:
        self._work.spend(20)
        self._steps.append(_Step(do, then, number, ranges))
        return len(self._steps) - 1

    def _searching(self, pattern: tree.Node, number: int) -> int:
        begin = self._add(_Do.BEGIN, self._before(pattern, self._add(_Do.MATCH, number=number)))
        return self._before(LazyRepeat(tree.ANY_CHAR, 0, None), begin)

    def _before(self, node: tree.Node, then: int) -> int:
        """The first step of a node, which goes on to `then`."""
        self._work.spend(5)
        match node:
            case tree.Chars():
                return self._add(_Do.READ, then, ranges=node.ranges)
            case tree.Literal():
                for character in reversed(node.text):
                    then = self._add(_Do.READ, then, ranges=charsets.spans(character))
                return then
            case tree.Concat():
                for part in reversed(node.parts):
                    then = self._before(part, then)
                return then
            case tree.Alternatives():
                return self._add(_Do.BRANCH, *(self._before(part, then) for part in node.parts))
            case Group():
                return self._add(_Do.OPEN, self._before(node.part, self._add(_Do.CLOSE, then)), number=node.number)
            case tree.Repeat():
                return self._before_repeat(node, then)
        return self._add(_Do.AT_START if node == tree.START else _Do.AT_END, then)

    def _before_repeat(self, node: tree.Repeat, then: int) -> int:
        first = then
        for _ in range(1 if node.most is None else node.most - node.least):
            branch = self._add(_Do.BRANCH)
            again = self._before(node.part, branch if node.most is None else first)
            self._steps[branch] = _Step(_Do.BRANCH, (then, again) if isinstance(node, LazyRepeat) else (again, then))
            first = branch
        for _ in range(node.least):
            first = self._before(node.part, first)
        return first

    def _sort_characters(self) -> None:
        """Characters that no step tells apart are of one kind."""
        sets = list({step.ranges: None for step in self._steps})
        edges = {edge for ranges in sets for low, high in ranges for edge in (low, high + 1)}
        self._bounds = sorted({0, tree.MAX_CODE_POINT + 1, *edges})
        self._work.spend(5 * len(sets) * len(self._bounds))
        numbers: dict[frozenset[tree.Ranges], int] = {}
        self._kind_from = []
        self.kinds: list[list[tuple[int, int]]] = []
        for low, end in pairwise(self._bounds):
            kind = numbers.setdefault(
                frozenset(ranges for ranges in sets if charsets.contains(ranges, chr(low))), len(numbers)
            )
            if kind == len(self.kinds):
                self.kinds.append([])
            self.kinds[kind].append((low, end - 1))
            self._kind_from.append(kind)
        read = {ranges: [kind for holders, kind in numbers.items() if ranges in holders] for ranges in sets}
        self._kinds_read = [read[step.ranges] for step in self._steps]

    def _explore(self) -> None:
        while len(self.moves) < len(self._states):
            moved: list[list[_Attempt]] = [[] for _ in self.kinds]
            for step, group, replay in self._states[len(self.moves)]:
                attempt = self._steps[step].then[0], group, _Replay.ELSEWHERE if replay is _Replay.HERE else replay
                for kind in self._kinds_read[step]:
                    moved[kind].append(attempt)
            self._work.spend(len(moved) + sum(map(len, moved)))
            keys = list(map(tuple, moved))
            targets = {key: self._state(key) for key in dict.fromkeys(keys)}
            self.moves.append([targets[key] for key in keys])

    def _state(self, moved: Sequence[_Attempt], at_start: bool = False) -> int | Found:
        attempts: dict[int, _Attempt] = {}
        for after, old_group, old_replay in moved:
            closure = self._closure(after, at_start)
            self._work.spend(_STEPS_PER_ATTEMPT * len(closure))
            for step, begun, opened in closure:
                group, replay = (_NO_GROUP, _Replay.HERE) if begun else (old_group, old_replay)
                if self._steps[step].do is _Do.MATCH:
                    return Found(self._steps[step].number, replay is _Replay.AT_MARK)
                if opened != _NO_GROUP and opened <= group:
                    group, replay = opened, _Replay.HERE
                attempts.setdefault(step, (step, group, replay))
        return self._number(tuple(attempts.values()))

    def _number(self, attempts: tuple[_Attempt, ...]) -> int:
        if attempts not in self._numbers:
            self._numbers[attempts] = len(self._states)
            self._states.append(attempts)
        return self._numbers[attempts]

    def _closure(self, first: int, at_start: bool) -> list[tuple[int, bool, int]]:
        """The next steps that read or match, with whether a match begins on the way and the first group that does."""
        if first not in self._closures:
            found, seen = self._closures.setdefault(first, []), set()
            pending: list[tuple[int, bool, tuple[int, ...], bool]] = [(first, False, (), False)]
            while pending:
                self._work.spend(_STEPS_PER_ATTEMPT)
                index, begun, opened, ended = pending.pop()
                step = self._steps[index]
                if (index, ended) in seen or (step.do is _Do.AT_START and not at_start):
                    continue
                seen.add((index, ended))
                if step.do is _Do.MATCH or (step.do is _Do.READ and not ended):
                    found.append((index, begun, min(opened, default=_NO_GROUP)))
                elif step.do is not _Do.READ:
                    opened = (*opened, step.number) if step.do is _Do.OPEN else opened
                    opened = opened[:-1] if step.do is _Do.CLOSE else opened
                    begun, ended = begun or step.do is _Do.BEGIN, ended or step.do is _Do.AT_END
                    pending += ((then, begun, opened, ended) for then in reversed(step.then))
        return self._closures[first]
