"""Feeding text, rather than tokens, to a matcher."""

from __future__ import annotations

from weakref import WeakKeyDictionary

from ..engine import Matcher
from ..vocabulary import Vocabulary


class Speller:
    """Finds the text tokens of one vocabulary by their bytes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        special = vocabulary.special_ids
        self.ids = {token: i for i, token in enumerate(vocabulary.tokens) if token and i not in special}
        self._longest = max(map(len, self.ids), default=0)

    def feed(self, matcher: Matcher, text: bytes) -> list[int] | None:
        """Advance over the text, longest tokens first, and return them. None when the text is not allowed."""
        spelled = []
        start = 0
        while start < len(text):
            for end in range(min(len(text), start + self._longest), start, -1):
                token = self.ids.get(text[start:end])
                if token is not None and matcher.accept(token):
                    break
            else:
                return None
            spelled.append(token)
            start = end
        return spelled


_spellers: WeakKeyDictionary[Vocabulary, Speller] = WeakKeyDictionary()


def speller_for(vocabulary: Vocabulary) -> Speller:
    speller = _spellers.get(vocabulary)
    if speller is None:
        speller = _spellers[vocabulary] = Speller(vocabulary)
    return speller
