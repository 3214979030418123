"""What a matcher can tell of the text ahead, whatever its engine."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from ...engine import Matcher
from ...vocabulary import Vocabulary
from ...vocabulary.prefixes import PrefixIndex, index_for

NextKey = tuple[bytes, int, bool, bool]
"""The rest of the next declared key, how many keys are possible, and whether it is required and was passed over."""

Outlook = tuple[bytes, bytes, NextKey | None]
"""Forced text, the bytes that may follow it, and the next declared key there."""

Look = Callable[[bytes], Outlook | None]
"""The outlook after a trial text, or None if that is not allowed."""

_ANY_BYTE = bytes(range(256))


def look_from(matcher: Matcher, vocabulary: Vocabulary) -> Look:
    return getattr(matcher, "outlook", None) or partial(_probe, matcher, index_for(vocabulary))


def _probe(matcher: Matcher, index: PrefixIndex, text: bytes) -> Outlook | None:
    spelled = index.spell(text)
    if spelled is None:
        return None
    trial = matcher.clone()
    return (trial.forced_bytes(), _ANY_BYTE, None) if all(map(trial.accept, spelled)) else None
