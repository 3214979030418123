"""Choosing terminals that a longest-match lexer, such as llguidance's, cannot misread.

That lexer runs all terminals that the parser expects, goes on while any of them can, and never backs up. It loses
a sentence when one terminal is complete and the next character, which the grammar allows after it, also continues a
terminal. Terminals start out as large as possible, and those that can overrun are split until none does.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from ..errors import LimitExceeded
from ..limits import Limits, Work
from . import charsets
from .automata import Automaton, States
from .source import TOKEN_STEPS
from .tree import (
    MAX_CODE_POINT,
    Alternatives,
    Chars,
    Concat,
    Grammar,
    Literal,
    Node,
    Reference,
    Repeat,
    Token,
    fold,
    with_parts,
)

_LARGEST_EXACT_COUNT = 16
# For each length of UTF-8: its first code point, and the bits that lie in the bytes after the first.
_UTF8_LENGTHS = ((0x10000, 0x3FFFF), (0x800, 0xFFF), (0x80, 0x3F), (0, 0))


class Lexed(NamedTuple):
    """Parser rules, and the ids of the nodes in them that are terminals. Those refer to the original rules."""

    rules: dict[str, Node]
    terminals: dict[int, Node]


def is_regular(regular_rules: set[str], node: Node, parts: list[bool]) -> bool:
    return node.name in regular_rules if isinstance(node, Reference) else all(parts) and not isinstance(node, Token)


def choose_terminals(grammar: Grammar, regular_rules: set[str], work: Work) -> Lexed:
    """For a simplified grammar. If checking gets too costly, every terminal is one character, which is always safe."""
    checks = Work(Limits(max_compile_work=work.limits.max_compile_work // 4))
    split: set[int | str] = set()
    try:
        while True:
            lexed = _lexed(grammar, regular_rules, lambda node: _key(node) in split, checks.spend)
            overrunning = _Lexer(grammar, lexed, checks.spend).overrunning()
            if not overrunning:
                return lexed
            split.update(map(_key, overrunning))
    except LimitExceeded:
        return _lexed(grammar, regular_rules, lambda node: True, work.spend)


def _key(node: Node) -> int | str:
    return node.name if isinstance(node, Reference) else id(node)


def _same_first_byte(low: int, high: int) -> tuple[int, int]:
    """The lexer reads bytes, so it cannot tell apart characters whose UTF-8 begins alike."""

    def block(code: int) -> tuple[int, int]:
        first, later_bits = next(length for length in _UTF8_LENGTHS if code >= length[0])
        return max(first, code & ~later_bits), min(code | later_bits, MAX_CODE_POINT)

    return block(low)[0], block(high)[1]


def _lexed(
    grammar: Grammar, regular_rules: set[str], is_split: Callable[[Node], bool], spend: Callable[[int], None]
) -> Lexed:
    terminals: dict[int, Node] = {}
    whole: set[int] = set()

    def rewrite(node: Node, parts: list[Node]) -> Node:
        spend(TOKEN_STEPS)
        if isinstance(node, Chars) or (isinstance(node, Literal) and len(node.text) <= 1):
            whole.add(id(node))
        elif isinstance(node, Literal) and is_split(node):
            spend(TOKEN_STEPS * len(node.text))
            node = Concat(tuple(map(Literal, node.text)))
            whole.update(map(id, node.parts))
        elif is_regular(regular_rules, node, [id(part) in whole for part in parts]) and not is_split(node):
            whole.add(id(node))
        else:
            return with_parts(node, parts)
        return node

    done: dict[int, Node] = {}
    rules: dict[str, Node] = {}
    names = [grammar.start]
    for name in names:
        if name not in rules:
            rules[name] = fold(grammar.rules[name], rewrite, done)
            pending, seen = [rules[name]], set()
            while pending:
                node = pending.pop()
                if id(node) in whole:
                    terminals[id(node)] = node
                elif isinstance(node, Reference):
                    names.append(node.name)
                elif id(node) not in seen:
                    seen.add(id(node))
                    pending += node.parts
    return Lexed(rules, terminals)


class _Lexer:
    """The lexer's states, over-approximated: a rule may return to any of its callers."""

    def __init__(self, grammar: Grammar, lexed: Lexed, spend: Callable[[int], None]) -> None:
        self._spend = spend
        self._automaton = Automaton(spend, grammar.rules, _LARGEST_EXACT_COUNT)
        # A graph of places between terminals. An empty edge joins places with no text between them.
        self._empty_edges: dict[int, list[int]] = defaultdict(list)
        self._terminals_at: dict[int, list[int]] = defaultdict(list)
        self._place_after: dict[int, int] = {}
        self._owners: list[Node] = []
        """The terminal of each state of the automaton."""
        self._places = 2 * len(lexed.rules)
        self._roots = [0]
        self._connect(lexed.rules, lexed.terminals)

    def _place(self) -> int:
        self._places += 1
        return self._places - 1

    def _connect(self, rules: Mapping[str, Node], terminals: Mapping[int, Node]) -> None:
        entries = {name: 2 * index for index, name in enumerate(rules)}
        pending = [(body, entries[name], entries[name] + 1) for name, body in rules.items()]
        while pending:
            self._spend(TOKEN_STEPS)
            node, source, target = pending.pop()
            if id(node) in terminals:
                self._add_terminal(node, source, target)
            elif isinstance(node, Reference):
                self._empty_edges[source].append(entries[node.name])
                self._empty_edges[entries[node.name] + 1].append(target)
            elif isinstance(node, Alternatives):
                pending += [(part, source, target) for part in node.parts]
            elif isinstance(node, Concat):
                joints = [source, *(self._place() for _ in node.parts[1:]), target]
                pending += zip(node.parts, joints, joints[1:], strict=False)
            elif isinstance(node, Repeat):
                before, after = self._place(), self._place()
                self._empty_edges[source] += [before] if node.least else [before, target]
                self._empty_edges[after] += [target] if node.most == 1 else [target, before]
                pending.append((node.part, before, after))
            else:  # A token ends any terminal, and lexing starts afresh behind it.
                self._roots.append(target)

    def _add_terminal(self, node: Node, source: int, target: int) -> None:
        first, last = self._automaton.add(node)
        self._owners += [node] * (len(self._automaton) - len(self._owners))
        self._terminals_at[source].append(first)
        self._place_after[last] = target
        if last in self._automaton.closure([first]):
            self._empty_edges[source].append(target)

    def _expected(self, places: frozenset[int]) -> States:
        reached = list(places)
        seen = set(places)
        for place in reached:
            fresh = set(self._empty_edges[place]) - seen
            seen |= fresh
            reached += fresh
        self._spend(5 * len(reached))
        return self._automaton.closure(first for place in reached for first in self._terminals_at[place])

    def overrunning(self) -> list[Node]:
        automaton = self._automaton
        culprits: dict[int, Node] = {}
        starts = {frozenset(self._roots): automaton.moves(self._expected(frozenset(self._roots)))}
        pending = [targets for moves in starts.values() for targets in moves]
        seen = set()
        while pending:
            targets = pending.pop()
            if targets in seen:
                continue
            seen.add(targets)
            states = automaton.closure(targets)
            moves = automaton.moves(states)
            pending += moves
            places = frozenset(self._place_after[state] for state in states if state in self._place_after)
            if not places:
                continue
            if places not in starts:
                starts[places] = automaton.moves(self._expected(places))
                pending += starts[places]
            following = charsets.merged(
                _same_first_byte(*span) for ranges in starts[places].values() for span in ranges
            )
            for continued, ranges in moves.items():
                self._spend(2 * (len(following) + len(ranges)))
                if charsets.without(ranges, following) != ranges:
                    culprits.update((id(self._owners[state]), self._owners[state]) for state in continued)
        return list(culprits.values())
