"""Likely mistakes in a regex, and in the character classes that GBNF shares with it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..constraints import Regex
from ..limits import Limits
from ..syntax import parse_regex
from ..syntax.source import brief, place_of
from .mistake import Mistake

_PIECE = r"\\.|\(\?#[^)]*|\[\^?\]?(?:[^\]\\]|\\.)*\]?|(?P<bar>\|(?=\||\Z))"
_VERBOSE = re.compile(r"\(\?[a-z]{0,6}x")
_WORDS_WITH_BARS = re.compile(r"\[([^\W_]{2,}(?: ?\| ?[^\W_]{2,})+)\]")


def pattern_mistakes(regex: Regex, limits: Limits) -> Iterator[Mistake]:
    pattern = regex.pattern
    parse_regex(pattern, limits=limits)
    comment = r"|#[^\n]*" if _VERBOSE.search(pattern) else ""
    for piece in re.finditer(_PIECE + comment, pattern, re.DOTALL):
        if piece["bar"]:
            yield empty_alternative(place_of(pattern, piece.start()), "write (...)? if the rest is optional")
        elif words := words_in_class(piece[0]):
            yield class_for_group(
                place_of(pattern, piece.start()), piece[0], f"({'|'.join(words)})", "one of the words"
            )


def words_in_class(chars: str) -> list[str]:
    """The words of a class such as [yes|no]."""
    found = _WORDS_WITH_BARS.fullmatch(chars)
    return [word.strip() for word in found[1].split("|")] if found else []


def empty_alternative(place: str, other_remedy: str) -> Mistake:
    message = "nothing follows this |, so the empty text is one of the alternatives"
    return Mistake("empty_alternative", place, message, f"remove the |, or {other_remedy}")


def class_for_group(place: str, chars: str, better: str, meaning: str) -> Mistake:
    message = f"{brief(chars)} is a character class, which matches one of its characters"
    return Mistake("class_for_group", place, message, f"for {meaning}, write {brief(better)}")
