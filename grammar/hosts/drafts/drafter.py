"""The draft of one sequence."""

from __future__ import annotations

from collections.abc import Sequence

from ...compose.forcing import forced_tokens
from ...engine import Matcher
from ...vocabulary import Vocabulary
from ...vocabulary.encoders import Encoder
from ...vocabulary.prefixes import index_for


class Drafter:
    def __init__(self, vocabulary: Vocabulary, encode: Encoder | None, prompt: str | Sequence[int]) -> None:
        self._vocabulary = vocabulary
        self._encode = encode or (lambda text: index_for(vocabulary).spell(text.encode()) or [])

    def draft(self, matcher: Matcher, tokens: Sequence[int], count: int) -> list[int]:
        return forced_tokens(matcher, self._vocabulary, self._encode)[:count]
