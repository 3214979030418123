"""Keeps lm-format-enforcer's parsers honest, from outside.

Its JSON parser admits trailing commas, raw control characters and fractions among integers, and does not count a
string's leading spaces, and it miscounts items. Its enforcer answers any exception but its own with a mask of EOS
alone.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

CONTROLS = frozenset(map(chr, range(32)))
_MISCOUNTED = {'"': CONTROLS | {" "}, "\\": CONTROLS | {"u"}}
_WHITESPACE = frozenset(" \t\n\r")
_DIGITS = frozenset("0123456789")
_NUMBER = _DIGITS | frozenset("+-.eE")


class JsonPosition(NamedTuple):
    """As much of JSON's lexical state as is needed to bar the characters above."""

    counts_characters: bool
    """Whether the schema has a length or a pattern that a leading space or a surrogate pair could break."""
    in_string: bool = False
    last: str = ""
    """In a string, the opening quote or an unfinished escape if either came last. Outside, a comma or a number."""

    def after(self, char: str) -> JsonPosition:
        counts, in_string, last = self
        if in_string and last == "\\":
            return JsonPosition(counts, True)
        if char == '"':
            return JsonPosition(counts, not in_string, "" if in_string else char)
        if in_string:
            return JsonPosition(counts, True, char if char == "\\" else "")
        if char in _WHITESPACE:
            return self
        return JsonPosition(counts, False, last.lstrip(",") + char if char in _NUMBER else char if char == "," else "")

    def barred(self) -> frozenset[str]:
        if self.in_string:
            return _MISCOUNTED.get(self.last, CONTROLS) if self.counts_characters else CONTROLS
        if self.last == ",":
            return frozenset("]},")
        if self.last.endswith("."):
            return frozenset("eE")
        return frozenset("-" if self.last[-1:] in ("e", "E") and "." not in self.last else "")


@dataclass(frozen=True)
class Guard:
    """What all positions in one grammar share."""

    failure: type[Exception]
    as_set: Callable[[str, frozenset[str]], frozenset[str]]
    """The characters of a string less the barred ones, cached: wide alphabets are most of the library's time."""
    recount: Callable[[Any], None] | None
    """What puts a new parser's counts of items right, if it is one of JSON."""


def recount_items(lmfe: Any, parser: Any) -> None:
    """The library counts some items twice and some not at all, so each open array's count is taken from its commas."""
    if isinstance(parser, lmfe.UnionParser):
        for option in parser.parsers:
            recount_items(lmfe, option)
        return
    stack = parser.object_stack
    for depth, array in enumerate(stack, 1):
        if isinstance(array, lmfe.jsonschemaparser.ListParsingState) and array.seen_list_opener:
            if array.max_items == 0:
                del stack[depth:]  # It always offers a first item.
            # It adds the item that is still on the stack.
            count = array.parsed_string.count(",") + (depth == len(stack))
            if array.num_items_seen != count:
                stack[depth - 1] = array = array._clone()
                array.num_items_seen = count


class GuardedParser:
    """Stands between the enforcer and a parser, with the interface of a `CharacterLevelParser`."""

    __slots__ = ("_guard", "_parser", "config", "position")

    def __init__(self, guard: Guard, parser: Any, position: JsonPosition | None) -> None:
        self._guard, self._parser, self.position = guard, parser, position

    def _call(self, method: str, *args: str) -> Any:
        try:
            return getattr(self._parser, method)(*args)
        except Exception as error:
            raise self._guard.failure(f"{type(error).__name__}: {error}") from error

    def add_character(self, char: str) -> GuardedParser:
        parser = self._call("add_character", char)
        if self._guard.recount:
            self._guard.recount(parser)
        return GuardedParser(self._guard, parser, self.position and self.position.after(char))

    def get_allowed_characters(self) -> frozenset[str]:
        barred = self.position.barred() if self.position else frozenset()
        allowed = self._guard.as_set(self._call("get_allowed_characters"), barred)
        # An integer that begins "-0" could go on with a fraction.
        if self.position and self.position.last == "-" and allowed >= _DIGITS:
            return allowed if "." in self.add_character("1").get_allowed_characters() else allowed - {"0"}
        return allowed

    def can_end(self) -> bool:
        return bool(self._call("can_end"))

    def shortcut_key(self) -> Any:
        return self._call("shortcut_key")

    def cache_key(self) -> Any:
        return self._call("cache_key")
