"""Forced text as token ids, so that a host can skip their forward passes."""

from __future__ import annotations

import codecs
from bisect import bisect_right
from collections.abc import Callable, Iterable
from weakref import WeakKeyDictionary

from ..engine import Matcher
from ..vocabulary import Vocabulary


def forced_tokens(matcher: Matcher, vocabulary: Vocabulary, encode: Callable[[str], Iterable[int]]) -> list[int]:
    """The tokens that `encode` gives for the forced text, less those at its end that a longer allowed token could span.

    Forcing `order` would keep the model from the token `orderId`, and so from the spelling that it was trained on.
    The matcher does not move.
    """
    forced = matcher.forced_bytes()
    try:
        text = codecs.getincrementaldecoder("utf-8")().decode(forced)
    except UnicodeDecodeError:
        return []  # The output so far stops inside a character, and an encoder takes whole ones.
    if not text:
        return []
    if vocabulary not in _INDEXES:
        _INDEXES[vocabulary] = _PrefixIndex(vocabulary)
    index = _INDEXES[vocabulary]

    walker, remaining, safe = matcher.clone(), memoryview(text.encode()), []
    for token_id in _spell(text, vocabulary, encode):
        length = len(vocabulary.tokens[token_id])
        if index.can_overrun(walker, remaining, length) or not walker.accept(token_id):
            break
        safe.append(token_id)
        remaining = remaining[length:]
    return safe


def _spell(text: str, vocabulary: Vocabulary, encode: Callable[[str], Iterable[int]]) -> list[int]:
    """Tokens whose bytes are exactly the text, or none.

    Encoders add special tokens, and SentencePiece a leading space. A line break in front takes that space.
    """
    wanted = text.encode()
    for lead in ("", "\n"):
        ids = [token_id for token_id in map(int, encode(lead + text)) if token_id not in vocabulary.special_ids]
        first, length = len(ids), 0
        while first and length < len(wanted):
            first -= 1
            length += len(vocabulary.tokens[ids[first]])
        if b"".join(vocabulary.tokens[token_id] for token_id in ids[first:]) == wanted:
            return ids[first:]
    return []


class _PrefixIndex:
    """A vocabulary's text tokens, in the order of their bytes."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._ids = {
            token: token_id
            for token_id, token in enumerate(vocabulary.tokens)
            if token and token_id not in vocabulary.special_ids
        }
        self._sorted = sorted(self._ids)
        self._longest = max(map(len, self._sorted), default=0)

    def can_overrun(self, matcher: Matcher, forced: memoryview, within: int) -> bool:
        """Whether an allowed token could start in the next `within` forced bytes, and end past the last."""
        if len(forced) - within >= self._longest:
            return False
        probe = matcher.clone()
        for offset in range(within):
            tail = bytes(forced[offset:])
            if self._allows_longer(probe, tail):
                return True
            single = self._ids.get(tail[:1])
            if offset + 1 < within and (single is None or not probe.accept(single)):
                return True  # There is no telling, and leaving the token to the model is always safe.
        return False

    def _allows_longer(self, probe: Matcher, prefix: bytes) -> bool:
        for position in range(bisect_right(self._sorted, prefix), len(self._sorted)):
            token = self._sorted[position]
            if not token.startswith(prefix):
                break
            if probe.accept(self._ids[token]):
                return True
        return False


_INDEXES: WeakKeyDictionary[Vocabulary, _PrefixIndex] = WeakKeyDictionary()
