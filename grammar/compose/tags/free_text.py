"""Free text that is searched for markers. It may hold special tokens, which count as their names.

So a model can write `<|channel|>final` where only `<|channel|>analysis` is a trigger.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from ...limits import Work
from ...syntax import charsets, tree
from ..free_text_regex import pattern_of_paths
from ..plan import Leaf, Loop, Node, Text, Token, chain, fork
from .leaves import Rules
from .search import Found, Search
from .tokens import Tokens

Sequel = tuple[str, Node]
"""Text that begins with a trigger, and what follows that text."""
States = frozenset[int]

_END = -1


class FreeTexts:
    """Makes the free text of one tag."""

    def __init__(self, tokens: Tokens, work: Work) -> None:
        self._tokens = tokens
        self._work = work
        self._searched: dict[tuple[str, ...], SearchedText | list[Token]] = {}

    def until(self, sequels: Mapping[str, Sequence[Sequel]], banned: Iterable[str], *, again: bool) -> Node:
        """Text without the banned strings. A trigger in it leads to a sequel, and then, if `again`, to more text."""
        stops = tuple(dict.fromkeys([*sequels, *banned]))
        if stops not in self._searched:
            self._searched[stops] = self._search(stops)
        searched = self._searched[stops]
        if isinstance(searched, SearchedText):
            exits = [
                (searched.leading_to(stops.index(trigger), trigger), self._one_of(options))
                for trigger, options in sequels.items()
                if options
            ]
            return searched.plan(exits, again=again)
        text = Text(stops)
        ways = []
        for trigger, options in sequels.items():
            # As one terminal with the text, the trigger keeps the parser out of every token before it.
            if options and all(self._begins_as_text(lead, trigger) for lead, _ in options):
                rests = self._one_of((lead[len(trigger) :], rest) for lead, rest in options)
                ways.append(chain(Text(stops, (trigger,)), rests))
            elif options and not any(stop in trigger[:-1] for stop in stops):
                ways.append(chain(text, self._one_of(options)))
        rounds = [*([chain(text, fork(*searched))] if searched else []), *(ways if again else [])]
        last = text if again else fork(*ways, text)
        return chain(Loop(fork(*rounds), 0, None), last) if rounds else last

    def _one_of(self, sequels: Iterable[Sequel]) -> Node:
        return fork(*(chain(self._tokens.literal(lead), rest) for lead, rest in sequels))

    def _begins_as_text(self, lead: str, trigger: str) -> bool:
        first = self._tokens.pieces(lead)[0]
        return isinstance(first, str) and first.startswith(trigger)

    def _search(self, stops: tuple[str, ...]) -> SearchedText | list[Token]:
        """Usually no stop spans the edge of a special token. Then all to know is which tokens hold no stop."""
        specials = self._tokens.specials
        if not specials:
            return []
        self._work.spend(sum(len(stop) * (len(stop) + len(specials)) // 16 + len(specials) for stop in stops))
        heads = tuple({stop[:cut] for stop in stops for cut in range(1, len(stop))})
        tails = tuple({stop[cut:] for stop in stops for cut in range(1, len(stop))})
        joined = "\0".join(stops)
        names = [token.text or "" for token in specials]
        if any(
            name.startswith(tails)
            or name.endswith(heads)
            or (name in joined and any(name in stop[1:] for stop in stops))
            for name in names
        ):
            return SearchedText(Search([tree.Literal(stop) for stop in stops], self._work), specials, self._work, stops)
        return [token for token, name in zip(specials, names, strict=True) if not any(map(name.__contains__, stops))]


class SearchedText:
    """Text and special tokens in which a search finds nothing. `words` are its patterns, if all are literal."""

    def __init__(self, search: Search, specials: Sequence[Token], work: Work, words: tuple[str, ...] | None) -> None:
        self._search = search
        self._work = work
        self._words = words
        self._text = cache(self._text_between)
        self._stepped = cache(self._step)
        self._paths = {state: self._paths_from(state) for state in search.waiting}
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
        self._work.spend(len(self._paths))
        for state, sources in ((state, [state]) for state in self._paths) if places is None else places:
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
        if self._words is not None and start == 0 and ends == self._search.waiting:
            return Text(self._words)
        pattern = pattern_of_paths(self._paths, start, ends, self._work)
        return None if pattern is tree.NOTHING else Leaf(Rules(tree.Grammar({"start": pattern}, "start")))
