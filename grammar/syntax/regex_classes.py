"""The parts of a regex that stand for one character: escapes and bracketed classes."""

from __future__ import annotations

import re
import unicodedata
from typing import NamedTuple

from ..errors import GrammarError, InvalidGrammar, UnsupportedFeature
from . import charsets
from .source import Source, brief
from .tree import MAX_CODE_POINT, Chars, Ranges

# Flags are bits of a plain int, since `enum.Flag` would cost more than the rest of the parser.
IGNORE_CASE, MULTILINE, DOT_ALL, VERBOSE, ASCII, UNICODE, ECMA = (1 << bit for bit in range(7))

SURROGATE_PAIR = r"\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}"
ESCAPE = (
    SURROGATE_PAIR + r"|\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|[xu]\{[0-9a-fA-F]{1,8}\}"
    r"|[pPN]\{[^{}]{1,120}\}|[pP][A-Z]|c[A-Za-z]|0[0-7]{0,2}|[1-3][0-7]{2}|.)"
)
_POSIX = r"\[:\^?[a-z]{1,8}:\]"
_MEMBER = re.compile(rf"{ESCAPE}|{_POSIX}|.", re.DOTALL)
_ECMA_MEMBER = re.compile(rf"{ESCAPE}|.", re.DOTALL)

# A leading `]` is a member to Python and the end to JavaScript, whose `[^]` is the fallback.
CLASS = rf"\[(?:\^|(?!\^))(?:\]|(?!\]))[^\]\[\\]*(?:(?:{_POSIX}|(?!{_POSIX})\[|\\.)[^\]\[\\]*)*\]|\[\^\]"
ECMA_CLASS = r"\[[^\]\\]*(?:\\.[^\]\\]*)*\]"

_CONTROLS = {"n": 10, "r": 13, "t": 9, "f": 12, "v": 11, "b": 8}
_PYTHON_CONTROLS = {**_CONTROLS, "a": 7, "e": 27}
_TABLE_STEPS = 150_000
_CACHED_LENGTH = 80
_CACHED_STEPS = 200
_CACHED_CLASSES = 2048

_small_classes: dict[tuple[str, int], Chars] = {}


class Fault(Exception):
    """A mistake at an offset within a piece of a pattern. The parser turns it into a `GrammarError`."""

    def __init__(self, message: str, kind: type[GrammarError] = InvalidGrammar, offset: int = 0) -> None:
        self.message = message
        self.kind = kind
        self.offset = offset


class _Member(NamedTuple):
    value: int | Ranges
    text: str
    offset: int


def escaped_code(escape: str) -> int:
    """The code point of a hexadecimal escape, or of two that spell a surrogate pair."""
    if len(escape) == 12 and escape[6] == "\\":
        return 0x10000 + ((int(escape[2:6], 16) & 0x3FF) << 10) + (int(escape[8:], 16) & 0x3FF)
    code = int(escape[2:].strip("{}"), 16)
    if code > MAX_CODE_POINT:
        raise Fault(f"{escape} is beyond the last Unicode character")
    return code


def shorthand(letter: str, flags: int) -> Ranges:
    """The characters of the escape d, w or s."""
    if flags & UNICODE or not (flags & (ASCII | ECMA) or letter == "d"):
        return charsets.unicode_shorthand(letter)
    return charsets.ECMA_SPACE if letter == "s" and not flags & ASCII else charsets.ASCII_SHORTHANDS[letter]


def read_escape(escape: str, flags: int, source: Source) -> int | Ranges:
    """The character, or the set of them, that a match of ESCAPE stands for."""
    letter = escape[1]
    if letter in "dwsDWS":
        ranges = shorthand(letter.lower(), flags)
        source.spend(5 * len(ranges))
        return ranges if letter.islower() else charsets.inverted(ranges)
    if letter in "01234567":
        return int(escape[1:], 8)
    if len(escape) == 2:
        controls = _CONTROLS if flags & ECMA else _PYTHON_CONTROLS
        if letter in controls:
            return controls[letter]
        if flags & ECMA or not (letter.isascii() and letter.isalnum()):
            return ord(letter)
        if letter in "GKQRXhHV":
            raise Fault(f"the escape {escape} is not supported", UnsupportedFeature)
        raise Fault(f"the escape {escape} is {'incomplete' if letter in 'xuUpPNc' else 'unknown'}")
    if letter in "xuU":
        return escaped_code(escape)
    if letter == "c":
        return ord(escape[2]) % 32
    name = escape[2:].strip("{}")
    if letter == "N":
        try:
            return ord(unicodedata.lookup(name))
        except (KeyError, TypeError, UnicodeError):
            raise Fault(f"no character is named {brief(name)!r}") from None
    return _property(name.removeprefix("^"), (letter == "P") != name.startswith("^"), flags, source)


def _property(name: str, negated: bool, flags: int, source: Source) -> Ranges:
    if name not in source.tables:
        source.tables.add(name)
        source.spend(_TABLE_STEPS)
    ranges = charsets.unicode_property(name)
    if ranges is None:
        raise Fault(f"there is no Unicode property {brief(name)!r}")
    return _finished(ranges, negated, flags, source)


def _finished(ranges: Ranges, negated: bool, flags: int, source: Source) -> Ranges:
    if flags & IGNORE_CASE:
        ranges = charsets.merged([*ranges, *_other_cases(ranges, flags, source)])
    source.spend(5 * len(ranges))
    return charsets.inverted(ranges) if negated else ranges


def _other_cases(ranges: Ranges, flags: int, source: Source) -> list[tuple[int, int]]:
    added = charsets.other_cases(ranges, ascii_only=bool(flags & ASCII))
    source.spend(5 * len(ranges) + 3 * len(added))
    return added


def read_class(text: str, flags: int, source: Source) -> Chars:
    """A match of CLASS or ECMA_CLASS."""
    source.spend(10 * len(text))
    chars = _small_classes.get((text, flags))
    if chars is None:
        steps_before = source.steps_left
        chars = Chars(_class_ranges(text, flags, source))
        # Only cheap classes are kept, so that earlier requests hardly affect whether a pattern fits its budget.
        if len(text) <= _CACHED_LENGTH and steps_before - source.steps_left <= _CACHED_STEPS:
            if len(_small_classes) >= _CACHED_CLASSES:
                _small_classes.clear()
            _small_classes[text, flags] = chars
    return chars


def _class_ranges(text: str, flags: int, source: Source) -> Ranges:
    negated = text[1] == "^"
    pattern = _ECMA_MEMBER if flags & ECMA else _MEMBER
    members = [_member(found, flags, source) for found in pattern.finditer(text, 1 + negated, len(text) - 1)]
    listed: list[tuple[int, int]] = []
    named: list[tuple[int, int]] = []
    index = 0
    while index < len(members):
        is_range = index + 2 < len(members) and members[index + 1].text == "-"
        group = members[index : index + (3 if is_range else 1)]
        index += len(group)
        low, high = group[0].value, group[-1].value
        if isinstance(low, int) and isinstance(high, int):
            if low > high:
                raise Fault(f"the range {group[0].text}-{group[-1].text} runs backwards", offset=group[0].offset)
            listed.append((low, high))
            continue
        for value, _, _ in group:  # Beside a set, as in [\w-.], a hyphen is itself.
            if isinstance(value, int):
                listed.append((value, value))
            else:
                named += value
    if flags & IGNORE_CASE:
        listed += _other_cases(charsets.merged(listed), flags, source)
    source.spend(2 * len(named))
    ranges = charsets.merged(listed + named)
    return charsets.inverted(ranges) if negated else ranges


def _member(found: re.Match[str], flags: int, source: Source) -> _Member:
    text, offset = found.group(), found.start()
    if len(text) == 1:
        return _Member(ord(text), text, offset)
    if text[0] == "[":
        ranges = charsets.POSIX_CLASSES.get(text.strip("[:^]"))
        if ranges is None:
            raise Fault(f"there is no class {text}", offset=offset)
        return _Member(_finished(ranges, "^" in text, flags, source), text, offset)
    try:
        return _Member(read_escape(text, flags, source), text, offset)
    except Fault as fault:
        raise Fault(fault.message, fault.kind, offset) from None
