"""Forced text as token ids, so that a host can skip their forward passes."""

from __future__ import annotations

import codecs
from collections.abc import Callable, Iterable

from ..engine import Matcher
from ..vocabulary import Vocabulary
from ..vocabulary.prefixes import PrefixIndex, index_for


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
    index = index_for(vocabulary)

    walker, remaining, safe = matcher.clone(), memoryview(text.encode()), []
    for token_id in _spell(text, vocabulary, encode):
        length = len(vocabulary.tokens[token_id])
        if _can_overrun(index, walker, remaining, length) or not walker.accept(token_id):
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


def _can_overrun(index: PrefixIndex, matcher: Matcher, forced: memoryview, within: int) -> bool:
    """Whether an allowed token could start in the next `within` forced bytes, and end past the last."""
    if len(forced) - within >= index.longest:
        return False
    probe = matcher.clone()
    for offset in range(within):
        tail = bytes(forced[offset:])
        if any(map(probe.accept, index.extensions_of(tail))):
            return True
        single = index.ids.get(tail[:1])
        if offset + 1 < within and (single is None or not probe.accept(single)):
            return True  # There is no telling, and leaving the token to the model is always safe.
    return False
