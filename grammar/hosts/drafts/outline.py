"""Follows the JSON in a text, and notes the habits of its writer.

It needs no grammar. JSON may begin anywhere, as in a tool call, and text that proves not to be JSON is passed over.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Final, NamedTuple

OUTSIDE: Final = "outside"
OPENED: Final = "opened"
IN_KEY: Final = "in a key"
AFTER_KEY: Final = "after a key"
AFTER_COLON: Final = "after a colon"
IN_STRING: Final = "in a string"
IN_SCALAR: Final = "in a scalar"
AFTER_VALUE: Final = "after a value"
AFTER_COMMA: Final = "after a comma"

_OPENING = re.compile(rb"()([{\[])")
_STRING_BODY = re.compile(rb'[^"\\\n]*(?:\\.[^"\\\n]*)*')
_LEXEME = re.compile(rb"(\s*)(true|false|null|[-+.\w]+|\S)")


class Container(NamedTuple):
    """An open object or array. It is never changed, so a guess can go on from it."""

    parent: Container | None
    closer: bytes
    depth: int
    name: bytes
    """The key that it stands under, with a bracket for each array between."""
    key: bytes
    """Of the latest member, with its closing quote. An array's items all have one, made from its name."""
    size: int
    gap: bytes
    """The whitespace after its opening bracket."""


class Place(NamedTuple):
    stage: str
    container: Container | None
    read: int
    """Where reading goes on. What follows is unfinished: whitespace, a scalar or an escape."""
    start: int
    """Of the latest key, after its quote, or of the latest value."""


@dataclass
class Habits:
    """How the writer did each thing the last time."""

    after_colon: bytes | None = None
    after_comma: bytes | None = None
    """Where the comma is not followed by a line break."""
    indent: bytes = b""
    line_break: bytes = b"\n"
    breaks_line: dict[bytes, bool] = field(default_factory=dict)
    """After an opening bracket, by the closing one."""
    padding: dict[bytes, bytes] = field(default_factory=dict)
    """The whitespace there otherwise."""
    next_key: dict[tuple[bytes | None, bytes], bytes] = field(default_factory=dict)
    """By the object's name, or None for any, and the key before. It is empty where the object ended."""
    sizes: dict[bytes, int] = field(default_factory=dict)
    """Of arrays, by name."""
    values: dict[bytes, tuple[bytes, bool]] = field(default_factory=dict)
    """By key: the value, or a container's bracket, and whether it was also the one before."""

    def gap_after_opening(self, container: Container) -> bytes | None:
        breaks = self.breaks_line.get(container.closer, self.breaks_line.get(b"}"))
        if breaks is None:
            return None
        return self.line_break + self.indent * container.depth if breaks else self.padding.get(container.closer, b"")

    def gap_after_comma(self, container: Container) -> bytes:
        if b"\n" in container.gap:
            return container.gap
        return (self.after_colon or b"") if self.after_comma is None else self.after_comma

    def gap_before_closing(self, container: Container) -> bytes:
        return container.gap.removesuffix(self.indent) if b"\n" in container.gap else container.gap

    def note_opening(self, container: Container, gap: bytes) -> None:
        before, line_break, indent = gap.rpartition(b"\n")
        self.breaks_line[container.closer] = bool(line_break)
        if line_break:
            self.line_break, self.indent = before + line_break, indent[: len(indent) // container.depth]
        else:
            self.padding[container.closer] = gap

    def note_key(self, container: Container, key: bytes) -> None:
        self.next_key[container.name, container.key] = self.next_key[None, container.key] = key

    def note_value(self, container: Container, value: bytes) -> None:
        earlier = self.values.get(container.key)
        self.values[container.key] = value, earlier is not None and earlier[0] == value

    def note_closing(self, container: Container) -> None:
        if container.closer == b"}":
            self.note_key(container, b"")
        else:
            self.sizes[container.name] = container.size


def read_on(place: Place, text: bytearray, habits: Habits | None) -> Place:
    """The place at the end of the text. Guessed text is read without `habits`, since it teaches nothing."""
    stage, inside, at, start = place
    end = len(text)
    while at < end:
        if inside and (stage is IN_STRING or stage is IN_KEY):
            at = _STRING_BODY.match(text, at).end()  # type: ignore[union-attr]
            if at == end or text[at : at + 2] == b"\\":
                break
            at += 1
            if text[at - 1] != ord('"'):
                stage, inside = OUTSIDE, None
            elif stage is IN_STRING:
                stage = AFTER_VALUE
                if habits:
                    habits.note_value(inside, bytes(text[start:at]))
            else:
                key = bytes(text[start:at])
                if habits:
                    habits.note_key(inside, key)
                stage, inside = AFTER_KEY, Container(*inside[:4], key, inside.size + 1, inside.gap)
            continue

        found = _LEXEME.match(text, at) if inside else _OPENING.search(text, at)
        if not found:
            at = at if inside else end
            break
        gap, lexeme = found.groups()
        at = found.end()
        if not inside:
            stage, inside = OPENED, _opened(None, lexeme)
        elif lexeme == inside.closer and (stage is AFTER_VALUE or stage is OPENED):
            if habits:
                habits.note_closing(inside)
            inside = inside.parent
            stage = AFTER_VALUE if inside else OUTSIDE
        elif stage is AFTER_VALUE and lexeme == b",":
            stage = AFTER_COMMA
        elif stage is AFTER_KEY and lexeme == b":":
            stage = AFTER_COLON
        elif stage is AFTER_VALUE or stage is AFTER_KEY:
            stage, inside, at = OUTSIDE, None, found.start(2)
        else:
            if habits:
                if stage is OPENED:
                    habits.note_opening(inside, gap)
                elif stage is AFTER_COLON:
                    habits.after_colon = gap
                elif stage is AFTER_COMMA and b"\n" not in gap:
                    habits.after_comma = gap
            if inside.closer == b"]" and stage is not IN_SCALAR:
                inside = Container(*inside[:5], inside.size + 1, gap if stage is OPENED else inside.gap)
            elif stage is OPENED:
                inside = Container(*inside[:6], gap)
            start = found.start(2)
            if inside.closer == b"}" and (stage is OPENED or stage is AFTER_COMMA):
                stage, inside, start = (IN_KEY, inside, at) if lexeme == b'"' else (OUTSIDE, None, at)
            elif lexeme == b'"':
                stage = IN_STRING
            elif lexeme in b"}]:,":
                stage, inside = OUTSIDE, None
            elif at == end and lexeme not in (b"{", b"[", b"true", b"false", b"null"):
                return Place(IN_SCALAR, inside, start, start)
            else:
                if habits:
                    habits.note_value(inside, lexeme)
                stage, inside = (OPENED, _opened(inside, lexeme)) if lexeme in b"{[" else (AFTER_VALUE, inside)
    return Place(stage, inside, at, start)


def _opened(parent: Container | None, bracket: bytes) -> Container:
    name, depth = (parent.key, parent.depth + 1) if parent else (b"", 1)
    if bracket == b"{":
        return Container(parent, b"}", depth, name, b"", 0, b"")
    # Only the end of the name is kept, or deep nesting would make names as long as the text.
    return Container(parent, b"]", depth, name, name[-64:] + b"[", 0, b"")
