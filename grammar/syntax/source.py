"""Text from a user: decoding it, pointing into it, and bounding the work of reading it."""

from __future__ import annotations

import json
import re

from ..errors import GrammarError, InvalidGrammar, LimitExceeded
from ..limits import Limits, Work

DEFAULT_LIMITS = Limits()
SURROGATE = re.compile("[\ud800-\udfff]")

TOKEN_STEPS = 25
"""What reading one token, and later handling its node, costs in steps of `max_compile_work`."""

_MAX_COUNT = 2**31 - 1
_EXCERPT_REACH = 60
_VERBOSE = re.compile(r"\(\?[a-z]*x")


def decode_source(data: bytes) -> str:
    """The text of a grammar or schema file in UTF-8, UTF-16 or UTF-32, without its BOM and with plain newlines."""
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding, "replace")
        message = f"the file is not valid {error.encoding.upper()}; save it as UTF-8"
        raise InvalidGrammar(message, place_of(before, len(before))) from None


def pattern_in_file(text: str) -> str:
    """The pattern in the text of a file, without the blank lines around it."""
    filled = [line for line in re.finditer(".+", text) if line[0].strip()]
    if not filled:
        raise InvalidGrammar("the file holds no pattern")
    start, end = filled[0].start(), filled[-1].end()
    kept = len(text[:end].rstrip())
    if kept < end and not _VERBOSE.match(text, start):
        raise error_at(text, kept, "the pattern ends in a blank; remove it, or write [ ] if it is meant")
    return text[start:end]


def place_of(text: str, offset: int) -> str:
    line = text.count("\n", 0, offset) + 1
    column = offset - text.rfind("\n", 0, offset)
    return f"line {line}, column {column}"


def error_at(text: str, offset: int, message: str, kind: type[GrammarError] = InvalidGrammar) -> GrammarError:
    """An error that shows the offending line with a caret under the offset."""
    before = text[max(0, offset - _EXCERPT_REACH) : offset].rpartition("\n")[2]
    after = text[offset : offset + _EXCERPT_REACH].partition("\n")[0]
    line = "".join(char if char.isprintable() else " " if char.isspace() else "?" for char in before + after)
    # A message may quote the text, and must survive being encoded for a log or a response.
    message = message.encode(errors="backslashreplace").decode()
    return kind(f"{message}\n    {line}\n    {' ' * len(before)}^", place_of(text, offset))


def brief(name: str) -> str:
    """A user's word, cut to a length that suits a message."""
    return name if len(name) <= _EXCERPT_REACH else name[:_EXCERPT_REACH] + "..."


class Source(Work):
    """One pattern or grammar being read."""

    __slots__ = ("tables", "text")

    def __init__(self, text: str, limits: Limits) -> None:
        if not isinstance(text, str):
            raise InvalidGrammar(f"a pattern or grammar must be a string, not {type(text).__name__}")
        if len(text) > limits.max_size:
            raise LimitExceeded(f"the text has {len(text)} characters, over max_size ({limits.max_size})")
        super().__init__(limits, "the pattern or grammar")
        self.text = text
        self.tables: set[str] = set()
        """The Unicode tables that were charged for."""
        # Scanning keeps a backtracking point for each escape and bracket, so they are paid for beforehand.
        self.spend(2 * len(text) + 10 * (text.count("\\") + text.count("[")))

    def error(self, offset: int, message: str, kind: type[GrammarError] = InvalidGrammar) -> GrammarError:
        return error_at(self.text, offset, message, kind)

    def check_nesting(self, depth: int, offset: int) -> None:
        if depth > self.limits.max_nesting:
            raise self.error(offset, f"nested deeper than max_nesting ({self.limits.max_nesting})", LimitExceeded)

    def bounds(self, least: str, most: str | None, offset: int) -> tuple[int, int | None]:
        """The counts of a repeat, from their digits. `most` is None for an exact count and empty for no bound."""
        low = self.number(least, offset)
        high = low if most is None else self.number(most, offset) if most else None
        if high is not None and high < low:
            raise self.error(offset, f"the least count, {low}, is above the greatest, {high}")
        return low, high

    def number(self, digits: str, offset: int) -> int:
        value = int(digits.lstrip("0")[:11] or 0)
        if value > _MAX_COUNT:
            raise self.error(offset, f"a number above {_MAX_COUNT} is beyond any max_states", LimitExceeded)
        return value
