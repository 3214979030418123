"""Finding the span that each node of a plan takes in a finished output.

A depth-first search in order of preference: earlier options, more repeats, longer leaves and shorter free text.
A state is a position and what remains to be matched; none is tried twice.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache

from ..engine import Matcher
from ..limits import Limits, Work
from .plan import MAX_GAP, WHITESPACE, Chain, Fork, Gap, Labelled, Leaf, Loop, Node, NotFirst, Text, Token

TOKEN_MARK = b"\xff"
"""No UTF-8 holds this byte, so it can set a special token apart from its spelling."""

_SPACES = WHITESPACE.encode()
_SPACE_RUN = re.compile(b"[%s]*" % _SPACES)
_CHARACTER_STARTS = frozenset(range(0x80)) | frozenset(range(0xC2, 0xF5))
_STEPS_PER_STATE = 10
_STEPS_PER_BYTE = 1000


@dataclass
class Span:
    label: object
    start: int
    end: int | None
    """None where the output was cut off inside the span."""
    children: list[Span] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Task:
    """What remains to be matched: a node (or None, to close a span), then the rest."""

    node: Node | None
    done: int
    """The parts of a chain, or the rounds of a loop, that are matched already."""
    rest: _Task | None
    starts: frozenset[int]
    """The bytes that all this may begin with."""


# Openings (a label and a position) and closings (None and a position), latest first.
_Trail = tuple[object, int, "_Trail"] | None
_State = tuple[_Task | None, int, _Trail]


class Splitter:
    """Splits one output. `matcher` follows a leaf byte by byte; `spell` tells how a token appears in `data`."""

    def __init__(
        self, data: bytes, matcher: Callable[[Leaf], Matcher], spell: Callable[[Token], bytes], limits: Limits
    ) -> None:
        self._data = data
        self._matcher = matcher
        self._spell = spell
        self._work = Work(limits, "parsing an output that can be split in so many ways")
        self._work.steps_left += _STEPS_PER_BYTE * len(data)
        self._tasks: dict[tuple[Node | None, int, _Task | None], _Task] = {}
        self._openings: dict[Node, tuple[frozenset[int], bool]] = {}
        self._tried: set[tuple[_Task, int]] = set()
        self._fewest_rounds: dict[tuple[Loop, _Task | None, int], int] = {}
        self._leaf_ends: dict[tuple[Leaf, int], list[int]] = {}
        self._found: dict[bytes, tuple[int, int]] = {}
        self.reached = 0
        """How many bytes the best attempt has matched."""
        self._furthest: tuple[int, _Trail] = (0, None)

    def split(self, plan: Node) -> Span | None:
        """The span of the plan's outermost label, or None when the plan does not admit the output."""
        pending: list[Iterator[_State]] = [iter([(self._task(plan, None), 0, None)])]
        while pending:
            state = next(pending[-1], None)
            if state is None:
                pending.pop()
                continue
            self._work.spend(_STEPS_PER_STATE)
            task, position, trail = state
            self.reached = max(self.reached, position)
            if position >= self._furthest[0] and trail is not None and trail[0] is None:
                self._furthest = position, trail
            if task is None:
                if position == len(self._data):
                    return _span_tree(trail)
            elif self._may_start(task, position) and (task, position) not in self._tried:
                self._tried.add((task, position))
                pending.append(self._next_states(task, position, trail))
        return None

    def beginning(self) -> Span | None:
        """After a `split` that failed: the spans of the attempt that closed one furthest into the output."""
        return None if self._furthest[1] is None else _span_tree(self._furthest[1])

    def _next_states(self, task: _Task, position: int, trail: _Trail) -> Iterator[_State]:
        node, rest = task.node, task.rest
        match node:
            case None:
                yield rest, position, (None, position, trail)
            case Labelled(label=NotFirst(markers=markers)):
                if not self._data[position:].lstrip(_SPACES).startswith(tuple(map(str.encode, markers))):
                    yield self._task(node.part, rest), position, trail
            case Labelled():
                yield self._task(node.part, self._task(None, rest)), position, (node.label, position, trail)
            case Chain(parts=parts):
                after = self._task(node, rest, task.done + 1) if task.done + 1 < len(parts) else rest
                yield self._task(parts[task.done], after) if parts else rest, position, trail
            case Fork():
                for option in node.options:
                    yield self._task(option, rest), position, trail
            case Loop():
                for step in self._loop_steps(node, task, position):
                    yield step, position, trail
            case Text():
                for body_end, end in self._text_ends(node, position, rest):
                    yield rest, end, (None, body_end, (node, position, trail))
            case _:
                for end in self._ends(node, position):
                    yield rest, end, trail

    def _loop_steps(self, loop: Loop, task: _Task, position: int) -> Iterator[_Task | None]:
        rounds = task.done
        if rounds >= loop.least:
            # Having been here with no more rounds spent covers this state, and stops rounds that match nothing.
            key = (loop, task.rest, position)
            if self._fewest_rounds.get(key, rounds + 1) <= rounds:
                return
            self._fewest_rounds[key] = rounds
        if loop.most is None or rounds < loop.most:
            counted = rounds + 1 if loop.most is not None else min(rounds + 1, loop.least)
            yield self._task(loop.part, self._task(loop, task.rest, counted))
        if rounds >= loop.least:
            yield task.rest

    def _ends(self, node: str | Token | Gap | Leaf, start: int) -> Iterable[int]:
        if isinstance(node, Gap):
            window = self._data[start : start + MAX_GAP]
            return range(start + len(window) - len(window.lstrip(_SPACES)), start - 1, -1)
        if isinstance(node, Leaf):
            if (node, start) not in self._leaf_ends:
                self._leaf_ends[node, start] = self._run_leaf(node, start)
            return reversed(self._leaf_ends[node, start])
        literal = self._literal(node)
        if len(self._data) - start < len(literal) and literal.startswith(self._data[start:]):
            self.reached = len(self._data)
        return [start + len(literal)] if self._data.startswith(literal, start) else []

    def _run_leaf(self, leaf: Leaf, start: int) -> list[int]:
        matcher, position = self._matcher(leaf), start
        ends = [start] if matcher.can_end() else []
        for byte in memoryview(self._data)[start:]:
            if not matcher.accept(byte):
                break
            position += 1
            if matcher.can_end():
                ends.append(position)
        self._work.spend(2 * (position - start))
        self.reached = max(self.reached, position)
        return ends

    def _text_ends(self, text: Text, start: int, rest: _Task | None) -> Iterator[tuple[int, int]]:
        """Where the text may end, nearest first: without its marker, and with it."""
        data = self._data
        last = self._find(TOKEN_MARK, start)
        if text.not_first and (spaces := _SPACE_RUN.match(data, start)):
            for banned in map(str.encode, text.not_first):
                at = data.find(banned, start, spaces.end() + len(banned))
                if at >= 0:
                    last = min(last, at + len(banned) - 1)
        stops = [stop.encode() for stop in text.stops]
        self._work.spend(len(stops))
        first_stop_end = min((self._find(stop, start) + len(stop) for stop in stops), default=len(data) + 1)
        if text.ends:
            ends = [end for end in map(str.encode, text.ends) if data.endswith(end, start, first_stop_end)]
            if ends and first_stop_end <= last:
                yield first_stop_end - max(map(len, ends)), first_stop_end
            self.reached = max(self.reached, min(last, first_stop_end))
            return
        last = min(last, first_stop_end - 1)
        if suffix := text.suffix.encode():
            while (at := data.find(suffix, start, last + len(suffix))) >= 0:
                yield at, at + len(suffix)
                start = at + 1
            return
        if rest is not None and rest.starts:
            for found in _any_byte_of(rest.starts).finditer(data, start, last + 1):
                yield found.start(), found.start()
        if last == len(data):
            yield last, last

    def _find(self, needle: bytes, start: int) -> int:
        """Where the needle next occurs, or the end. Remembered, so that a rare one is not sought again and again."""
        since, at = self._found.get(needle, (0, -1))
        if not since <= start <= at:
            at = self._data.find(needle, start)
            at = at if at >= 0 else len(self._data)
            self._found[needle] = (start, at)
        return at

    def _task(self, node: Node | None, rest: _Task | None, done: int = 0) -> _Task:
        key = (node, done, rest)
        if key not in self._tasks:
            starts, may_be_empty = self._opening_after(node, done)
            if may_be_empty and rest is not None:
                starts = starts | rest.starts if starts else rest.starts
            self._tasks[key] = _Task(node, done, rest, starts)
        return self._tasks[key]

    def _may_start(self, task: _Task, position: int) -> bool:
        return position == len(self._data) or self._data[position] in task.starts

    def _opening_after(self, node: Node | None, done: int) -> tuple[frozenset[int], bool]:
        """The bytes that the unmatched part of a node may begin with, and whether it may be empty."""
        if node is None:
            return frozenset(), True
        if isinstance(node, Loop):
            starts, may_be_empty = self._opening(node.part)
            return starts, may_be_empty or done >= node.least
        if not isinstance(node, Chain):
            return self._opening(node)
        starts = frozenset()
        for index in range(done, len(node.parts)):
            self._work.spend(1)
            more, may_be_empty = self._opening(node.parts[index])
            starts |= more
            if not may_be_empty:
                return starts, False
        return starts, True

    def _opening(self, node: Node) -> tuple[frozenset[int], bool]:
        while isinstance(node, Labelled):
            node = node.part
        if node in self._openings:
            return self._openings[node]
        match node:
            case Chain() | Loop():
                opening = self._opening_after(node, 0)
            case Fork():
                options = list(map(self._opening, node.options))
                opening = frozenset().union(*(starts for starts, _ in options)), any(empty for _, empty in options)
            case Gap():
                opening = frozenset(_SPACES), True
            case Text():
                opening = _CHARACTER_STARTS, True
            case Leaf():
                opening = _leaf_opening(self._matcher(node))
            case _:
                literal = self._literal(node)
                opening = frozenset(literal[:1]), not literal
        self._openings[node] = opening
        return opening

    def _literal(self, node: str | Token) -> bytes:
        return node.encode() if isinstance(node, str) else self._spell(node)


def _leaf_opening(matcher: Matcher) -> tuple[frozenset[int], bool]:
    starts = []
    for byte in _CHARACTER_STARTS:
        if matcher.accept(byte):
            starts.append(byte)
            matcher.rollback(1)
    return frozenset(starts), matcher.can_end()


@lru_cache(maxsize=64)
def _any_byte_of(values: frozenset[int]) -> re.Pattern[bytes]:
    return re.compile(b"[%s]" % re.escape(bytes(sorted(values))))


def _span_tree(trail: _Trail) -> Span:
    events = []
    while trail is not None:
        label, position, trail = trail
        events.append((label, position))
    open_spans = [Span(None, 0, 0)]
    for label, position in reversed(events):
        if label is None:
            open_spans.pop().end = position
        else:
            span = Span(label, position, None)
            open_spans[-1].children.append(span)
            open_spans.append(span)
    return open_spans[0].children[0]
