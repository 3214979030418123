"""The sentences of a grammar that begin with a trigger: the product of the grammar and a search."""

from __future__ import annotations

from collections.abc import Callable

from ...errors import UnsupportedFeature
from ...limits import Work
from ...syntax import charsets, tree
from .search import Found, Search

_FOUND = -1
_STEPS_PER_VISIT = 15

_Ways = dict[int, list[tree.Node]]
"""Parts of a node's language, by the state that the search is in after them."""


class Replay:
    """Narrows a grammar to the sentences that a search, marked where they begin, replays in full."""

    def __init__(self, grammar: tree.Grammar, search: Search, spell: Callable[[tree.Token], str], work: Work) -> None:
        self._grammar = grammar
        self._search = search
        self._spell = spell
        self._work = work
        marked = {state: search.marked(state) for state in search.waiting}
        classes = self._classes()
        self._moves = {
            classes[state]: [classes.get(target) for target in moves]
            for state, moves in enumerate(search.moves)
            if state in classes
        }
        self._starts: dict[int, set[int]] = {}
        for state, start in marked.items():
            if start in classes:
                self._starts.setdefault(classes[start], set()).add(state)
        # Rules and repeats may recur, so what is known of them grows until it holds still.
        self._known: dict[tuple[tree.Node, int], _Ways] = {}
        self._numbers: dict[tuple[tree.Node, int], int] = {}
        self._visited: set[tuple[tree.Node, int]] = set()
        self._grew = True

    def grammars(self) -> list[tuple[frozenset[int], tree.Grammar]]:
        """States of the unmarked search, with the sentences that can begin in them."""
        root = tree.Reference(self._grammar.start)
        found: dict[int, _Ways] = {}
        while self._grew:
            self._grew = False
            self._visited.clear()
            found = {start: self._ways(root, start) for start in self._starts}
        rules = dict(self._grammar.rules)
        for key, ways in self._known.items():
            rules.update({self._name(key, end): tree.alternatives(options) for end, options in ways.items()})
        return [
            (frozenset(self._starts[start]), self._reached(rules, ways[_FOUND][0]))
            for start, ways in found.items()
            if _FOUND in ways
        ]

    def _classes(self) -> dict[int | Found, int]:
        """The states that can still find a match at the mark, numbered alike where no text tells them apart."""
        moves = self._search.moves
        classes: dict[int | Found, int] = {
            target: _FOUND for row in moves for target in row if isinstance(target, Found) and target.at_mark
        }
        ends, count = dict(classes), 0
        while True:
            self._work.spend(len(moves) * len(self._search.kinds))
            numbers: dict[tuple[int | None, ...], int] = {}
            rows = [tuple(map(classes.get, row)) for row in moves]
            live = {state: row for state, row in enumerate(rows) if row.count(None) < len(row)}
            finer = {state: numbers.setdefault(row, len(numbers)) for state, row in live.items()}
            if len(numbers) == count and len(finer) + len(ends) == len(classes):
                return classes
            classes, count = {**ends}, len(numbers)
            classes.update(finer.items())

    def _ways(self, node: tree.Node, state: int) -> _Ways:
        self._work.spend(_STEPS_PER_VISIT)
        if state == _FOUND:
            return {_FOUND: [node]}
        match node:
            case tree.Literal():
                return self._reading(node, node.text, state)
            case tree.Token(negated=False):
                return self._reading(node, self._spell(node), state)
            case tree.Chars():
                return self._characters(node, state)
            case tree.Alternatives():
                ways: _Ways = {}
                for part in node.parts:
                    for end, options in self._ways(part, state).items():
                        ways.setdefault(end, []).extend(options)
                return ways
            case tree.Concat():
                return self._concat(node, state)
            case tree.Reference():
                return self._recurring(node, self._grammar.rules[node.name], state)
            case tree.Repeat(most=0):
                return {state: [tree.EMPTY]}
            case tree.Repeat():
                least, most = max(node.least - 1, 0), node.most and node.most - 1
                name = tree.Reference(f"{id(node.part)} {node.least} {node.most}")
                some = tree.Concat((node.part, tree.Repeat(node.part, least, most)))
                return self._recurring(name, some if node.least else tree.Alternatives((some, tree.EMPTY)), state)
        raise UnsupportedFeature("where it matches a trigger, the grammar can hold only literals, classes and tokens")

    def _reading(self, node: tree.Node, text: str, state: int) -> _Ways:
        for character in text:
            self._work.spend(2)
            if (after := self._moves[state][self._search.kind_of(character)]) is None:
                return {}
            if (state := after) == _FOUND:
                break
        return {state: [node]}

    def _characters(self, node: tree.Chars, state: int) -> _Ways:
        ways: _Ways = {}
        moves = self._moves[state]
        for end in dict.fromkeys(moves):
            if end is not None:
                self._work.spend(_STEPS_PER_VISIT * (len(moves) + len(node.ranges)))
                others = (
                    span for kind, to in zip(self._search.kinds, moves, strict=True) if to != end for span in kind
                )
                if ranges := charsets.without(node.ranges, charsets.merged(others)):
                    ways[end] = [tree.Chars(ranges)]
        return ways

    def _concat(self, node: tree.Concat, state: int) -> _Ways:
        ways: _Ways = {state: [tree.EMPTY]}
        for part in node.parts:
            before, ways = ways, {}
            for middle, heads in before.items():
                head = tree.alternatives(heads)
                for end, tails in self._ways(part, middle).items():
                    ways.setdefault(end, []).append(tree.Concat((head, tree.alternatives(tails))))
        return ways

    def _recurring(self, name: tree.Node, body: tree.Node, state: int) -> _Ways:
        key = name, state
        if key not in self._visited:
            self._visited.add(key)
            count = len(self._known.setdefault(key, {}))
            self._known[key] = self._ways(body, state)
            self._grew |= len(self._known[key]) > count
        return {end: [tree.Reference(self._name(key, end))] for end in self._known[key]}

    def _name(self, key: tuple[tree.Node, int], end: int) -> str:
        return f"{self._numbers.setdefault(key, len(self._numbers))} to {end}"  # No dialect has a space in a name.

    def _reached(self, rules: dict[str, tree.Node], root: tree.Node) -> tree.Grammar:
        assert isinstance(root, tree.Reference)
        names = [root.name]
        seen = set(names)
        for name in names:
            for node in tree.walk(rules[name]):
                self._work.spend(2)
                if isinstance(node, tree.Reference) and node.name not in seen:
                    seen.add(node.name)
                    names.append(node.name)
        return tree.Grammar({name: rules[name] for name in reversed(names)}, root.name, self._grammar.text)
