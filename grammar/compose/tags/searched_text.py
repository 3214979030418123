"""Free text in general: a search runs on through text and special tokens, so each stretch of text has a context."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache, cached_property

from ...limits import Work
from ...syntax import charsets, tree
from ..free_text_regex import pattern_of_paths
from ..plan import Leaf, Loop, Node, Text, Token, chain, fork
from .leaves import Pattern
from .search import Found, Search

States = frozenset[int]

_END = -1


class SearchedText:
    """Text and special tokens in which a search finds nothing. `words` are its patterns, if all are literal."""

    def __init__(self, search: Search, specials: Sequence[Token], work: Work, words: tuple[str, ...] | None) -> None:
        self._search = search
        self._work = work
        self._words = words
        self._text = cache(self._text_between)
        self._stepped = cache(self._step)
        tokens: dict[tuple[int, States], list[Token]] = {}
        for token in specials:
            for target, sources in self._run(token.text or ""):
                if not isinstance(target, Found):
                    tokens.setdefault((target, sources), []).append(token)
        self._jumps = [(sources, fork(*group), target) for (target, sources), group in tokens.items()]

    def leading_to(self, pattern: int, text: str) -> States:
        """The states from which the search finds that pattern just as the text ends."""
        ends = self._run(text)
        return frozenset().union(*(states for end, states in ends if isinstance(end, Found) and end.pattern == pattern))

    def plan(self, exits: Iterable[tuple[States, Node]], *, again: bool) -> Node:
        """Free text, which may end, or go on to an exit from one of its states and, if `again`, start anew."""
        jumps = [*self._jumps, (self._search.waiting, "", _END)]
        jumps += ((sources, node, 0 if again else _END) for sources, node in exits)
        edges: dict[int, dict[int, list[Node]]] = {state: {} for state in {0, *(jump[2] for jump in jumps)} - {_END}}
        for state, leaving in edges.items():
            for sources, node, target in jumps:
                if (text := self._text(state, sources)) is not None:
                    leaving.setdefault(target, []).append(chain(text, node))
        while True:
            state = max(edges)
            leaving = edges.pop(state)
            staying = Loop(fork(*leaving.pop(state)), 0, None) if state in leaving else ""
            ways_on = {target: chain(staying, fork(*ways)) for target, ways in leaving.items()}
            if not edges:
                return ways_on[_END]
            for source in edges.values():
                if entering := source.pop(state, None):
                    self._work.spend(50 * len(ways_on))
                    way_in = fork(*entering)
                    for target, way in ways_on.items():
                        source.setdefault(target, []).append(chain(way_in, way))

    def _run(self, text: str) -> tuple[tuple[int | Found, States], ...]:
        """Where the text leads, and from which states. Searches that end within it are left out."""
        self._work.spend(5 * len(text))
        places = None
        for character in text:
            places = self._stepped(places, self._search.kind_of(character))
        return places or ()

    def _step(
        self, places: tuple[tuple[int | Found, States], ...] | None, kind: int
    ) -> tuple[tuple[int | Found, States], ...]:
        after: dict[int | Found, set[int]] = {}
        self._work.spend(len(self._search.waiting))
        for state, sources in ((state, [state]) for state in self._search.waiting) if places is None else places:
            if not isinstance(state, Found):
                after.setdefault(self._search.moves[state][kind], set()).update(sources)
        return tuple((state, frozenset(sources)) for state, sources in after.items())

    def _paths_from(self, state: int) -> dict[int, tree.Node]:
        ranges: dict[int, list[tuple[int, int]]] = {}
        for kind, target in zip(self._search.kinds, self._search.moves[state], strict=True):
            if not isinstance(target, Found):
                ranges.setdefault(target, []).extend(kind)
        return {target: tree.Chars(charsets.merged(spans)) for target, spans in ranges.items()}

    def _text_between(self, start: int, ends: States) -> Node | None:
        if not ends:
            return None
        if self._words is None:
            paths = {state: self._paths_from(state) for state in self._search.waiting}
            pattern = pattern_of_paths(paths, start, ends, self._work)
        elif start == 0 and ends == self._search.waiting:
            return Text(self._words)
        else:
            pattern = self._without_words(self._words, start, ends)
        return None if pattern is tree.NOTHING else Leaf(Pattern(pattern))

    @cached_property
    def _heads(self) -> dict[str, int]:
        """The unfinished beginnings of the words. The search is in the state of the longest that the text ends with."""
        heads = {"": 0}
        for word in self._words or ():
            state: int | Found = 0
            for length, character in enumerate(word, 1):
                assert not isinstance(state, Found)
                if isinstance(state := self._search.moves[state][self._search.kind_of(character)], Found):
                    break
                heads[word[:length]] = state
        return heads

    def _without_words(self, words: tuple[str, ...], start: int, ends: States) -> tree.Node:
        """Eliminating states would give a pattern of exponential size where words overlap."""
        heads = self._heads
        before = next(head for head, state in heads.items() if state == start)

        def ending_in(texts: Iterable[str]) -> tree.Node:
            options: list[tree.Node] = []
            for text in texts:
                self._work.spend(20 + len(text))
                begun = (cut for cut in range(1, len(text) + 1) if before.endswith(text[:cut]))
                options += [
                    tree.Concat((tree.ANY_TEXT, tree.Literal(text))),
                    *(tree.Literal(text[cut:]) for cut in begun),
                ]
            return tree.alternatives(options)

        # Most states are on the side of the empty head, so only the others are spelled out.
        unlike = [head for head, state in heads.items() if (state in ends) != (0 in ends)]
        exceptions = []
        for head in unlike:
            self._work.spend(len(heads))
            longer = ending_in(other for other in heads if other != head and other.endswith(head))
            exceptions.append(tree.Intersection((ending_in([head]), tree.Complement(longer))))
        odd = tree.alternatives(exceptions)
        clean = tree.Complement(tree.Concat((ending_in(words), tree.ANY_TEXT)))
        return tree.Intersection((clean, tree.Complement(odd) if 0 in ends else odd))
