"""A grammar times an automaton, which keeps the sentences that the automaton can read."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count

from ._kernel import EMPTY, Builder

STEPS_PER_SYMBOL = 30
FREE = -1
"""The state from which anything may follow. A token or a JSON value leads there."""

Description = tuple[str, list[int], int, int | None]
Split = Callable[[int, int], Iterable[tuple[int, int]]]
"""Given a language and a state, each state that it can lead to, with the strings that lead there."""


class Product:
    """A new symbol stands for an old one between two states. Only those that the root can reach from 0 are made."""

    def __init__(self, builder: Builder, split: Split, describe: Callable[[int], Description]) -> None:
        self._builder = builder
        self._split = split
        self._describe = describe
        self._rules: dict[int, tuple[str, list[int]]] = {}
        self._own_ids = count(-1, -1)
        self._empty = builder.text(EMPTY)
        self._made: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        self._ways: dict[int, list[int]] = defaultdict(list)
        self._waiting: dict[tuple[int, int], list[Callable[[int, int], None]]] = defaultdict(list)
        self._tasks: list[Callable[[], None]] = []

    def of(self, root: int) -> int:
        wholes: list[int] = []
        self._when_read(root, 0, lambda _, symbol: wholes.append(symbol))
        while self._tasks:
            self._builder.spend(STEPS_PER_SYMBOL)
            self._tasks.pop()()
        for forward, ways in self._ways.items():
            self._builder.define(forward, ways[0] if len(ways) == 1 else self._builder.choice(ways))
        self._waiting.clear()
        return self._builder.choice(wholes)

    def _when_read(self, old: int, state: int, then: Callable[[int, int], None]) -> None:
        """Calls `then` with each state that the symbol can lead to, and the new symbol that leads there."""
        if (old, state) not in self._waiting:
            self._tasks.append(partial(self._expand, old, state))
        self._waiting[old, state].append(then)
        self._tasks += [partial(then, *known) for known in self._made[old, state].items()]

    def _add_way(self, old: int, state: int, after: int, way: int) -> None:
        made = self._made[old, state]
        if after not in made:
            made[after] = self._builder.forward()
            self._tasks += [partial(then, after, made[after]) for then in self._waiting[old, state]]
        self._ways[made[after]].append(way)

    def _expand(self, old: int, state: int) -> None:
        if state == FREE and old >= 0:
            return self._add_way(old, FREE, FREE, old)
        kind, parts = self._rules.get(old) or self._rules.setdefault(old, self._binary(old))
        add = partial(self._add_way, old, state)

        def after_first(middle: int, first: int) -> None:
            self._when_read(parts[1], middle, lambda after, last: add(after, self._builder.sequence([first, last])))

        if kind == "other":
            add(FREE, old)
        elif kind == "text":
            for after, language in self._split(parts[0], state):
                add(after, self._builder.text(language))
        elif kind == "pair":
            self._when_read(parts[0], state, after_first)
        else:
            for part in parts:
                self._when_read(part, state, add)

    def _rule(self, kind: str, parts: list[int]) -> int:
        self._builder.spend(STEPS_PER_SYMBOL)
        own = next(self._own_ids)
        self._rules[own] = kind, parts
        return own

    def _binary(self, symbol: int) -> tuple[str, list[int]]:
        """The symbol as a text, or as a choice of pairs."""
        kind, parts, least, most = self._describe(symbol)
        if kind in ("text", "choice", "other"):
            return kind, parts
        if kind == "sequence":
            rest = parts.pop()
            for part in reversed(parts):
                rest = self._rule("pair", [part, rest])
            return "choice", [rest]
        # A loop is unrolled by one round at a time, since the automaton may be free long before its count.
        if most is None and not least:
            return "choice", [self._empty, self._rule("pair", [symbol, parts[0]])]
        rest = self._empty if most == 1 else self._builder.loop(parts[0], max(least - 1, 0), most and most - 1)
        rounds = [] if most == 0 else [self._rule("pair", [parts[0], rest])]
        return "choice", rounds if least else [self._empty, *rounds]
