"""A grammar as the text of a string: with escapes, or kept from holding what would close a raw string."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

from tabby_grammar.errors import UnsupportedFeature

from .._kernel import ANY_TEXT, EMPTY, Builder

_STEPS_PER_SYMBOL = 30


def _describe(builder: Builder, symbol: int) -> tuple[str, list[int], int, int | None]:
    builder.spend(_STEPS_PER_SYMBOL)
    description = builder.describe(symbol)
    if description[0] == "other":
        raise UnsupportedFeature("a grammar for a string's text cannot hold tokens or a JSON schema")
    return description


def with_escapes(builder: Builder, root: int, spellings: Sequence[tuple[int, int]]) -> int:
    """A copy of the grammar in which some characters have other spellings."""
    copies = {root: builder.forward()}
    pending = [root]
    while pending:
        symbol = pending.pop()
        kind, parts, least, most = _describe(builder, symbol)
        if kind == "text":
            builder.define(copies[symbol], builder.text(builder.escaped(parts[0], spellings)))
            continue
        for part in parts:
            if part not in copies:
                copies[part] = builder.forward()
                pending.append(part)
        parts = [copies[part] for part in parts]
        if kind == "loop":
            copy = builder.loop(parts[0], least, most)
        else:
            copy = builder.choice(parts) if kind == "choice" else builder.sequence(parts)
        builder.define(copies[symbol], copy)
    return copies[root]


def without_text(builder: Builder, root: int, text: str) -> int:
    """The sentences that do not hold `text`, or where its first character comes again, the part of it before that."""
    return _Product(builder, text[0] + text[1:].partition(text[0])[0]).of(root)


class _Product:
    """The grammar times an automaton whose state is how much of the stop the text ends with.

    A new symbol stands for an old one between two states. Only those that the root can reach are made.
    """

    def __init__(self, builder: Builder, stop: str) -> None:
        self._builder = builder
        self._stop = stop
        self._rules: dict[int, tuple[str, list[int]]] = {}
        self._own_ids = count(-1, -1)
        self._empty = self._rule("text", [EMPTY])
        self._made: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        self._ways: dict[int, list[int]] = defaultdict(list)
        self._waiting: dict[tuple[int, int], list[Callable[[int, int], None]]] = defaultdict(list)
        self._tasks: list[Callable[[], None]] = []

    def of(self, root: int) -> int:
        wholes: list[int] = []
        self._when_read(root, 0, lambda _, symbol: wholes.append(symbol))
        while self._tasks:
            self._builder.spend(_STEPS_PER_SYMBOL)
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
        kind, parts = self._rules.get(old) or self._rules.setdefault(old, self._binary(old))
        add = partial(self._add_way, old, state)

        def after_first(middle: int, first: int) -> None:
            self._when_read(parts[1], middle, lambda after, last: add(after, self._builder.sequence([first, last])))

        if kind == "text":
            for after, language in self._split(parts[0], state):
                add(after, self._builder.text(language))
        elif kind == "pair":
            self._when_read(parts[0], state, after_first)
        else:
            for part in parts:
                self._when_read(part, state, add)

    def _rule(self, kind: str, parts: list[int]) -> int:
        self._builder.spend(_STEPS_PER_SYMBOL)
        own = next(self._own_ids)
        self._rules[own] = kind, parts
        return own

    def _binary(self, symbol: int) -> tuple[str, list[int]]:
        """The symbol as a text, or as a choice of pairs."""
        kind, parts, least, most = _describe(self._builder, symbol)
        if kind in ("text", "choice"):
            return kind, parts
        if kind == "sequence":
            rest = parts.pop()
        elif most is None:
            rest = self._rule("choice", [self._empty])
            self._rules[rest][1].append(self._rule("pair", [rest, parts[0]]))
        else:
            rest = self._empty
            for _ in range(most - least):
                rest = self._rule("choice", [self._empty, self._rule("pair", [parts[0], rest])])
        for part in reversed(parts) if kind == "sequence" else (parts[0] for _ in range(least)):
            rest = self._rule("pair", [part, rest])
        return "choice", [rest]

    def _split(self, language: int, state: int) -> Iterator[tuple[int, int]]:
        """The strings that do not finish the stop, by the state that they lead to."""
        builder, stop = self._builder, self._stop
        finishing = [builder.concat([ANY_TEXT, builder.literals([stop]), ANY_TEXT])]
        finishing += [builder.concat([builder.literals([stop[state:]]), ANY_TEXT])] if state else []
        endings = {}
        for after in range(1, len(stop)):
            going_on = [builder.literals([stop[state:after]])] if 0 < state <= after else []
            endings[after] = builder.union([builder.concat([ANY_TEXT, builder.literals([stop[:after]])]), *going_on])
        unusual = builder.union([*finishing, *endings.values()])
        if builder.is_empty(builder.intersect([language, unusual])):
            yield 0, language
            return
        endings[0] = builder.complement(unusual)
        allowed = builder.intersect([language, builder.complement(builder.union(finishing))])
        for after, ending in endings.items():
            if not builder.is_empty(part := builder.intersect([allowed, ending])):
                yield after, part
