"""Sets of code points as ranges, and the Unicode tables behind them. Tables are built on first use."""

from __future__ import annotations

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any

from .tree import MAX_CODE_POINT, Chars, Literal, Node, Ranges, concat

SURROGATES: Ranges = ((0xD800, 0xDFFF),)


def merged(ranges: Iterable[tuple[int, int]]) -> Ranges:
    result: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if not result or low > result[-1][1] + 1:
            result.append((low, high))
        elif high > result[-1][1]:
            result[-1] = (result[-1][0], high)
    return tuple(result)


def inverted(ranges: Ranges) -> Ranges:
    gaps = []
    start = 0
    for low, high in ranges:
        if low > start:
            gaps.append((start, low - 1))
        start = high + 1
    if start <= MAX_CODE_POINT:
        gaps.append((start, MAX_CODE_POINT))
    return tuple(gaps)


def without(ranges: Ranges, removed: Ranges) -> Ranges:
    return inverted(merged(inverted(ranges) + removed))


def contains(ranges: Ranges, char: str) -> bool:
    index = bisect_right(ranges, (ord(char), MAX_CODE_POINT))
    return index > 0 and ranges[index - 1][1] >= ord(char)


def spans(*pairs: str) -> Ranges:
    """Ranges from strings that hold their first and last character."""
    return merged((ord(pair[0]), ord(pair[-1])) for pair in pairs)


NEWLINE = spans("\n")
ECMA_NEWLINES = spans("\n", "\r", "\u2028\u2029")
ECMA_SPACE = merged(
    ECMA_NEWLINES + spans("\t\r", " ", "\xa0", "\u1680", "\u2000\u200a", "\u202f", "\u205f", "\u3000", "\ufeff")
)
ASCII_SHORTHANDS = {"d": spans("09"), "w": spans("09", "AZ", "_", "az"), "s": spans("\t\r", " ")}
POSIX_CLASSES = {
    "alnum": spans("09", "AZ", "az"),
    "alpha": spans("AZ", "az"),
    "ascii": spans("\0\x7f"),
    "blank": spans(" ", "\t"),
    "cntrl": spans("\0\x1f", "\x7f"),
    "digit": ASCII_SHORTHANDS["d"],
    "graph": spans("!~"),
    "lower": spans("az"),
    "print": spans(" ~"),
    "punct": spans("!/", ":@", "[`", "{~"),
    "space": ASCII_SHORTHANDS["s"],
    "upper": spans("AZ"),
    "word": ASCII_SHORTHANDS["w"],
    "xdigit": spans("09", "AF", "af"),
}


@cache
def every_character() -> str:
    return array("I", range(MAX_CODE_POINT + 1)).tobytes().decode(f"utf-32-{sys.byteorder[0]}e", "surrogatepass")


def _scan(run_pattern: Any) -> Ranges:
    return tuple((run.start(), run.end() - 1) for run in run_pattern.finditer(every_character()))


@cache
def unicode_shorthand(letter: str) -> Ranges:
    """What `re` means by the escape d, w or s."""
    return _scan(re.compile(rf"\{letter}+"))


@lru_cache(maxsize=256)
def unicode_property(name: str) -> Ranges | None:
    """A general category, script, block or binary property; None if there is none of that name."""
    import regex

    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_ .&-]{0,60}([=:][A-Za-z0-9_ .&-]{1,60})?", name):
        return None
    try:
        return _scan(regex.compile(rf"\p{{{'LC' if name == 'L&' else name}}}+", cache_pattern=False))
    except (regex.error, OverflowError):  # It reads a value such as "inf" as a number.
        return None


@cache
def _case_table() -> tuple[list[int], list[Ranges]]:
    """Each non-ASCII character that has another case, and all its cases."""
    groups: dict[str, set[int]] = {}
    for char in every_character()[0x80:0x1F000]:
        upper = char.upper()
        key = (upper if len(upper) == 1 else char).lower()
        if key != char and len(key) == 1 and not key.isascii():
            groups.setdefault(key, {ord(key)}).add(ord(char))
    cases = {code: tuple((other, other) for other in group) for group in groups.values() for code in group}
    codes = sorted(cases)
    return codes, [cases[code] for code in codes]


def other_cases(ranges: Ranges, *, ascii_only: bool = False) -> list[tuple[int, int]]:
    """What ignoring case adds. ASCII letters pair only with each other, so that `s` never admits a long s."""
    added = []
    for low, high in ranges:
        for first, last, shift in ((65, 90, 32), (97, 122, -32)):
            if low <= last and high >= first:
                added.append((max(low, first) + shift, min(high, last) + shift))
        if high > 0x7F and not ascii_only:
            codes, cases = _case_table()
            for group in cases[bisect_left(codes, low) : bisect_right(codes, high)]:
                added += group
    return added


@lru_cache(maxsize=1024)
def _any_case_char(char: str, ascii_only: bool) -> Node:
    own = spans(char)
    others = other_cases(own, ascii_only=ascii_only)
    return Chars(merged([*own, *others])) if others else Literal(char)


def any_case(text: str, *, ascii_only: bool = False) -> Node:
    return concat([_any_case_char(char, ascii_only) for char in text])
