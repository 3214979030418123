"""Free text that is searched for markers. It may hold special tokens, which count as their names.

So a model can write `<|channel|>final` where only `<|channel|>analysis` is a trigger.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ...limits import Work
from ...syntax import tree
from ..plan import Loop, Node, Text, Token, chain, fork
from .search import Search
from .searched_text import SearchedText
from .tokens import Tokens

Sequel = tuple[str, Node]
"""Text that begins with a trigger, and what follows that text."""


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
