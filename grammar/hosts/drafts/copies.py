"""Runs of text that repeat the prompt or the output."""

from __future__ import annotations

import re

WINDOW = 1 << 16
"""How many of the latest bytes are searched."""
_NEARBY = 2048

_WORD = re.compile(rb" ?[A-Za-z\x80-\xff]{1,24}|\d{1,3}|\s{1,32}|.")


def word_at(text: bytes | bytearray, start: int) -> bytes:
    """About a token's worth of the text."""
    word = _WORD.match(text, start)
    return bytes(word[0]) if word else b""


def find_source(text: bytearray, start: int) -> tuple[int, int]:
    """Where the latest of the longest earlier matches with the end of the text stops, and its length, or zero.

    The match reaches back no further than `start`.
    """
    size = len(text)
    source, matched = size - 1, 0
    for most in (3, 6, 12, 24):
        length = min(most, size - start)
        if length <= matched:
            break
        # A longer match cannot end after the latest shorter one, so the text is searched only once in all.
        found = text.rfind(text[size - length :], max(size - WINDOW, 0), source)
        if found < 0:
            break
        source, matched = found + length, length
    return source, matched


def is_disputed(text: bytearray, source: int, matched: int) -> bool:
    """Whether the same match shortly before this one went on differently."""
    found = text.rfind(text[source - matched : source], max(source - _NEARBY, 0), source - 1)
    return found >= 0 and text[found + matched] != text[source]


def latest_gap(text: bytearray, following: bytes) -> bytes | None:
    """The whitespace that lately stood between the last byte of the text and the `following` one."""
    start, last = max(len(text) - _NEARBY, 0), text[-1:]
    found, gap = max((text.rfind(last + gap + following, start), gap) for gap in (b"", b" ", b"\n"))
    return gap if found >= 0 else None
