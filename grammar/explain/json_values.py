"""JSON as far as it goes: the values of a text that may be unfinished or malformed, each with its place."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from ..schema.text import pointer
from ..schema.values import kind_of
from .wording import quoted, shown

_BLANKS = re.compile(r"[ \t\r\n]*")
_STRING = re.compile(r'"(?:[^"\\\x00-\x1f]+|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*')
_SCALAR = re.compile(r"true|false|null|-?(?:0|[1-9][0-9]{0,400})(?:\.[0-9]{1,400})?(?:[eE][-+]?[0-9]{1,3})?")
_WORD = re.compile(r"[\w.+-]+|.", re.DOTALL)
_CLOSERS = {"array": "]", "object": "}"}
_SLIPS = (
    (r"```", "remove the Markdown code fence"),
    (r"['“‘]", "JSON takes straight double quotes"),
    (r"//|/\*|#", "JSON has no comments"),
    (r"(?:True|False|None)\b", "JSON writes true, false and null"),
    (r"NaN|-?Infinity", "JSON has no such number"),
)


@dataclass(eq=False)
class Value:
    """`data` is as `json.loads` gives it, with Decimals. An open value has what was read of it."""

    kind: str
    data: Any
    start: int
    end: int | None = None
    """None while it is open."""
    parent: Value | None = None
    step: str | int = ""
    key_start: int = 0
    members: list[Value] = field(default_factory=list)
    """Of kind "" where a key has no value yet."""

    @property
    def path(self) -> str:
        """Its JSON pointer, which is empty for the root."""
        steps, value = [], self
        while value.parent:
            steps.append(value.step)
            value = value.parent
        return pointer(reversed(steps))[1:]

    def at(self, offset: int) -> Value:
        """The innermost value that holds an offset. A key counts as a part of its object."""
        value = self
        while inner := next((member for member in reversed(value.members) if member.start <= offset), None):
            if inner.end is not None and inner.end <= offset:
                break
            value = inner
        return value

    def walk(self) -> Iterator[Value]:
        values = [self]
        for value in values:
            yield value
            values += value.members


class JsonText:
    """Reads up to the first flaw. A text that merely stops early has none."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.root = Value("", None, self._skip(0))
        self.flaw: tuple[int, str] | None = None
        value: Value | None = self.root
        while value:
            value = self._read(value)

    def _skip(self, offset: int) -> int:
        blanks = _BLANKS.match(self.text, offset)
        return blanks.end() if blanks else offset

    def _read(self, value: Value) -> Value | None:
        """Read a scalar or an opening bracket, and what follows it up to the next value, which is returned."""
        text, start = self.text, value.start
        if text.startswith(("[", "{"), start):
            value.kind, value.data = ("array", []) if text[start] == "[" else ("object", {})
        elif text.startswith('"', start):
            value.kind = "string"
            value.data, value.end = self._string(start)
        elif (word := _WORD.match(text, start)) and _SCALAR.fullmatch(word[0]):
            value.data = json.loads(word[0], parse_float=Decimal)
            value.kind, value.end = kind_of(value.data), word.end()
        else:
            return self._unexpected(start, "a value")
        if parent := value.parent:
            if parent.kind == "array":
                parent.data.append(value.data)
            else:
                parent.data[value.step] = value.data
        if value.kind in _CLOSERS:
            return self._next_member(value, start + 1)
        return None if value.end is None else self._next_member(parent, value.end)

    def _next_member(self, holder: Value | None, offset: int) -> Value | None:
        text, offset = self.text, self._skip(offset)
        while holder and text.startswith(_CLOSERS[holder.kind], offset):
            holder.end = offset + 1
            holder, offset = holder.parent, self._skip(offset + 1)
        if holder is None:
            return self._unexpected(offset, "the end of the text")
        if holder.members:
            if not text.startswith(",", offset):
                return self._unexpected(offset, f'"," or "{_CLOSERS[holder.kind]}"')
            comma, offset = offset, self._skip(offset + 1)
            if text.startswith(_CLOSERS[holder.kind], offset):
                self.flaw = comma, f'JSON allows no comma before "{text[offset]}"'
                return None
        if offset == len(text):
            return None
        member = Value("", None, offset, parent=holder, step=len(holder.members), key_start=offset)
        if holder.kind == "object":
            if not text.startswith('"', offset):
                return self._unexpected(offset, "a key in double quotes")
            member.step, end = self._string(offset)
            if end is None:
                return None
            holder.members.append(member)
            member.start = self._skip(end)
            if not text.startswith(":", member.start):
                return self._unexpected(member.start, f'":" after the key {shown(member.step)}')
            member.start = self._skip(member.start + 1)
        else:
            holder.members.append(member)
        return member

    def _string(self, start: int) -> tuple[str, int | None]:
        found = _STRING.match(self.text, start)
        assert found is not None
        data, end = json.loads(found[0] + '"'), found.end()
        if self.text.startswith('"', end):
            return data, end + 1
        if end < len(self.text) and self.text[end] != "\\":
            self.flaw = end, f"a string cannot hold {quoted(self.text[end])} unescaped; is its closing quote missing?"
        elif end < len(self.text):
            self.flaw = end, f"JSON has no escape {self.text[end : end + 2].strip()}; a backslash is written \\\\"
        return data, None

    def _unexpected(self, offset: int, expected: str) -> Value | None:
        if found := _WORD.match(self.text, offset):
            hint = next((f"; {hint}" for start, hint in _SLIPS if re.compile(start).match(self.text, offset)), "")
            self.flaw = offset, f"expected {expected}, but found {quoted(found[0])}{hint}"
        return None
