"""Finishing a text with nothing to go by but a matcher, for where no suggestion is allowed."""

from __future__ import annotations

from random import Random

from .bytewise import Bytewise

_SLACKS = (0, 2, 5)


def finished(grammar: Bytewise, begun: bytes, random: Random) -> bytes:
    """A short text of the constraint that begins so. A token budget makes sure that the walk ends."""
    cursor = grammar.nearly_done(begun, random.choice(_SLACKS))
    while (allowed := cursor.allowed()) and not (cursor.can_end() and (cursor.text != begun or random.random() < 0.5)):
        cursor.take(random.choices(allowed, list(map(_appeal, allowed)))[0])
    return bytes(cursor.text)


def _appeal(piece: bytes) -> float:
    if piece.islower() or piece.isdigit():
        return 1
    if piece in (b"\\", b"\t", b"\r") or not piece.isascii():
        return 1e-5
    return 0.05 if piece.decode().isprintable() else 1e-3 if piece == b"\n" else 1e-7
