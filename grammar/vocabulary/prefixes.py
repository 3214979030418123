"""A vocabulary's text tokens, looked up by their bytes."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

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
        self._sorted = tuple(sorted(self.ids))  # The garbage collector would go through a list every time.
        self.longest = max(map(len, self._sorted), default=0)

    def prefixes_of(self, text: bytes) -> list[int]:
        """The tokens that spell the start of the text, or all of it."""
        ids, lengths = self.ids, range(1, min(len(text), self.longest) + 1)
        starts = [start for length in lengths if (start := text[:length]) in ids]
        return [ids[start] for start in starts] + [i for start in starts for i in self._duplicates.get(start, ())]

    def extensions_of(self, text: bytes) -> Iterator[int]:
        """The tokens that spell the text and more."""
        for position in range(bisect_right(self._sorted, text), len(self._sorted)):
            longer = self._sorted[position]
            if not longer.startswith(text):
                break
            yield self.ids[longer]
            yield from self._duplicates.get(longer, ())
