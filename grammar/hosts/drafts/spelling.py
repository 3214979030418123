"""Guessed text as the tokens that the model is used to seeing for it."""

from __future__ import annotations

import codecs
import re
from collections.abc import Sequence

from ...vocabulary import Vocabulary
from ...vocabulary.encoders import Encoder
from ...vocabulary.prefixes import index_for

CONTEXT_TOKENS = 2
# Most tokenizers give the last space of a run to what follows it.
_BEFORE_LAST_SPACE = re.compile(rb"(?<=\s)(?= \S)")


class Speller:
    """Without an encoder it takes the longest token each time, which is usually the same."""

    def __init__(self, vocabulary: Vocabulary, encode: Encoder | None) -> None:
        self._vocabulary = vocabulary
        self._encode = encode

    def after(self, tokens: Sequence[int], text: bytes) -> list[int] | None:
        """The text's tokens. None if the tokenizer would not have ended a token where the text begins."""
        context = b""
        for token in reversed(tokens[-CONTEXT_TOKENS:]):
            if token in self._vocabulary.special_ids:
                break
            context = self._vocabulary.tokens[token] + context
        return self._spell(context, text) if context else self.alone(text)

    def alone(self, text: bytes) -> list[int]:
        """The text's tokens, whatever came before."""
        # SentencePiece adds a space in front, which the line break takes.
        return self._spell(b"", text) or self._spell(b"\n", text) or self._longest_first(text)

    def _spell(self, context: bytes, text: bytes) -> list[int] | None:
        if self._encode is None:
            spelled: Sequence[int] = self._longest_first(context + text)
        else:
            try:
                text = text[: codecs.utf_8_decode(text)[1]]
            except UnicodeDecodeError:
                return None  # The output stops inside a character, and an encoder takes whole ones.
            spelled = self._encode((context + text).decode(errors="ignore"))
        pieces, first, left = self._vocabulary.tokens, len(spelled), len(text)
        while left > 0 and first:
            first -= 1
            piece = pieces[spelled[first]] if spelled[first] < len(pieces) else b""
            if not piece or not text.endswith(piece, 0, left):
                return None
            left -= len(piece)
        return None if left else list(spelled[first:])

    def _longest_first(self, text: bytes) -> list[int]:
        spell, spelled = index_for(self._vocabulary).spell, list[int]()
        for part in _BEFORE_LAST_SPACE.split(text):
            if (tokens := spell(part)) is None:
                break
            spelled += tokens
        return spelled
