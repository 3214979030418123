"""Free text as a regex without intersection or complement, which most engines lack.

The automaton that looks for the markers is built, then its states are eliminated, the deepest first.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from ..limits import Limits, Work
from ..syntax import charsets, tree
from .plan import WHITESPACE, Text

_START, _END = -1, -2
_OTHER = "\ud800"  # stands for every character that no marker has, since none holds a surrogate
_STEPS_PER_EDGE = 20


class _State(NamedTuple):
    stops: frozenset[str]
    """What remains of each stop that the text so far ends inside."""
    ends: frozenset[str]
    """The same for the stops that end the text."""
    banned: frozenset[str]
    """The same for the banned beginnings."""
    blank: bool
    """Whether a banned beginning may still start."""


class _Edge(NamedTuple):
    pattern: tree.Node
    size: int


_FREE = _Edge(tree.EMPTY, 0)


def character_ranges(characters: Iterable[str]) -> tree.Ranges:
    return charsets.merged((ord(character), ord(character)) for character in characters)


def free_text_pattern(text: Text, limits: Limits) -> tree.Node:
    work = Work(limits, "writing these markers as a plain grammar")
    return _solved(_automaton(text, work), work)


def pattern_of_paths(
    moves: Mapping[int, Mapping[int, tree.Node]], start: int, ends: Collection[int], work: Work
) -> tree.Node:
    """The texts that lead an automaton from one state to any of some others. Deeper states have higher numbers."""
    edges = {_START: {start: _FREE}}
    for state, targets in moves.items():
        work.spend(len(moves))
        edges[state] = {target: _Edge(pattern, 1) for target, pattern in targets.items()}
        if state in ends:
            edges[state][_END] = _FREE
    return _solved(edges, work)


def _solved(edges: dict[int, dict[int, _Edge]], work: Work) -> tree.Node:
    for state in sorted(edges, reverse=True)[:-1]:
        _eliminate(edges, state, work)
    return edges[_START][_END].pattern if _END in edges[_START] else tree.NOTHING


def _automaton(text: Text, work: Work) -> dict[int, dict[int, _Edge]]:
    alphabet = set("".join(text.stops + text.not_first)) | set(WHITESPACE if text.not_first else "")
    states = [_State(frozenset(), frozenset(), frozenset(), bool(text.not_first))]
    numbers = {states[0]: 0}
    edges = {_START: {0: _FREE}}
    for number, state in enumerate(states):
        remainders = (*text.stops, *text.not_first, *state.stops, *state.banned)
        work.spend((len(alphabet) + 1) * sum(_STEPS_PER_EDGE + len(remainder) // 8 for remainder in remainders))
        work.spend(number)  # Eliminating a state visits every other one.
        targets: dict[int, set[str]] = {}
        for character in [*sorted(alphabet), _OTHER]:
            after = _step(text, state, character)
            if isinstance(after, _State) and after not in numbers:
                numbers[after] = len(states)
                states.append(after)
            if after is not None:
                targets.setdefault(numbers[after] if isinstance(after, _State) else after, set()).add(character)
        edges[number] = {target: _Edge(_class_of(found, alphabet), 1) for target, found in targets.items()}
        if not text.ends:
            edges[number][_END] = _FREE
    return edges


def _step(text: Text, state: _State, character: str) -> _State | int | None:
    """The next state, or _END, or None where the character is not allowed."""
    banned = _advance([*state.banned, *(text.not_first if state.blank else ())], character)
    stops = _advance([*state.stops, *text.stops], character)
    ends = _advance([*state.ends, *text.ends], character)
    if "" in banned:
        return None
    if "" in stops:
        return _END if "" in ends else None
    return _State(stops, ends, banned, state.blank and character in WHITESPACE)


def _advance(remainders: Iterable[str], character: str) -> frozenset[str]:
    return frozenset(remainder[1:] for remainder in remainders if remainder[0] == character)


def _class_of(characters: set[str], alphabet: set[str]) -> tree.Node:
    if _OTHER in characters:
        return tree.Chars(charsets.inverted(character_ranges(alphabet - characters)))
    return tree.Chars(character_ranges(characters))


def _eliminate(edges: dict[int, dict[int, _Edge]], state: int, work: Work) -> None:
    leaving = edges.pop(state)
    loop = leaving.pop(state, None)
    staying = _Edge(tree.Repeat(loop.pattern, 0, None), loop.size) if loop else _FREE
    for source in edges.values():
        entering = source.pop(state, None)
        if entering is None:
            continue
        ways_on = {target: _joined(entering, staying, edge) for target, edge in leaving.items()}
        for target, way in ways_on.items():
            work.spend(way.size * _STEPS_PER_EDGE)  # Its parts are shared here, but each is written out later.
            if old := source.get(target):
                way = _Edge(tree.Alternatives((old.pattern, way.pattern)), old.size + way.size)
            source[target] = way


def _joined(*edges: _Edge) -> _Edge:
    return _Edge(tree.concat([edge.pattern for edge in edges if edge is not _FREE]), sum(edge.size for edge in edges))
