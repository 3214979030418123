"""What a matcher can tell of the text ahead, whatever its engine."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from ...engine import Matcher
from ...vocabulary import Vocabulary
from ...vocabulary.prefixes import PrefixIndex, index_for

_ANY_BYTE = bytes(range(256))


class NextKey(NamedTuple):
    """The declared key that a writer who keeps to the declared order would take next."""

    rest: bytes
    choices: int
    """How many declared keys are still possible."""
    is_required: bool
    is_passed: bool
    """Whether a key that is declared later has been written."""


class Outlook(NamedTuple):
    """Forced text, and what may follow it."""

    forced: bytes
    allowed: bytes
    """Every byte that may follow, and perhaps more."""
    key: NextKey | None
    can_end: bool
    marker: int | None
    """A token that is taken whole, such as a special one, if there is just one."""


Look = Callable[[bytes], Outlook | None]
"""The outlook after a trial text, or None if that is not allowed."""


def look_from(matcher: Matcher, vocabulary: Vocabulary) -> Look:
    if ask := getattr(matcher, "outlook", None):
        return partial(_told, ask)
    return _Probe(matcher, index_for(vocabulary))


def _told(ask: Callable[[bytes], Any], text: bytes) -> Outlook | None:
    if (fields := ask(text)) is None:
        return None
    forced, allowed, key, can_end, marker = fields
    return Outlook(forced, allowed, key and NextKey(*key), can_end, marker)


class _Probe:
    """Tries text on clones, for an engine that has only the `Matcher` protocol."""

    def __init__(self, matcher: Matcher, index: PrefixIndex) -> None:
        self._index = index
        self._start = self._latest = b"", matcher

    def __call__(self, text: bytes) -> Outlook | None:
        read, trial = self._latest if text.startswith(self._latest[0]) else self._start
        if rest := text[len(read) :]:
            spelled, trial = self._index.spell(rest), trial.clone()
            if spelled is None or not all(map(trial.accept, spelled)):
                return None
            self._latest = text, trial
        return Outlook(trial.forced_bytes(), _ANY_BYTE, None, False, None)
