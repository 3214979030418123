"""A vocabulary's text tokens, looked up by their bytes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from functools import cached_property
from weakref import WeakKeyDictionary

from .table import Vocabulary


class PrefixIndex:
    """It does not refer to the vocabulary, so a cache that is keyed weakly on that can hold it."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.ids: dict[bytes, int] = {}
        """For each text, the last token that spells it."""
        self._duplicates: dict[bytes, list[int]] = {}
        special = vocabulary.special_ids
        for token_id, text in enumerate(vocabulary.tokens):
            if text and token_id not in special:
                if text in self.ids:
                    self._duplicates.setdefault(text, []).append(self.ids[text])
                self.ids[text] = token_id
        self.longest = max(map(len, self.ids), default=0)

    def spell(self, text: bytes, accept: Callable[[int], bool] = lambda _: True) -> list[int] | None:
        """The text as tokens, each the longest that `accept` takes. None if it takes none at some point."""
        spelled = []
        start = 0
        while start < len(text):
            for end in range(min(len(text), start + self.longest), start, -1):
                token = self.ids.get(text[start:end])
                if token is not None and accept(token):
                    break
            else:
                return None
            spelled.append(token)
            start = end
        return spelled

    def extensions_of(self, text: bytes) -> Iterator[int]:
        """The tokens that spell the text and more."""
        for position in range(bisect_right(self._sorted, text), len(self._sorted)):
            longer = self._sorted[position]
            if not longer.startswith(text):
                break
            yield self.ids[longer]
            yield from self._duplicates.get(longer, ())

    @cached_property
    def _sorted(self) -> tuple[bytes, ...]:
        return tuple(sorted(self.ids))  # The garbage collector would go through a list every time.


_INDEXES: WeakKeyDictionary[Vocabulary, PrefixIndex] = WeakKeyDictionary()


def index_for(vocabulary: Vocabulary) -> PrefixIndex:
    """The vocabulary's index, built on first use."""
    if vocabulary not in _INDEXES:
        _INDEXES[vocabulary] = PrefixIndex(vocabulary)
    return _INDEXES[vocabulary]
