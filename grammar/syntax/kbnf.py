"""KBNF, the grammar dialect of kbnf and Formatron."""

from __future__ import annotations

from collections.abc import Mapping
from typing import ClassVar

from .dialect_reader import DOUBLE_QUOTED, Lexeme, Reader
from .regex_parser import RegexReader
from .substrings import substrings
from .tree import (
    ANY_CHAR,
    Complement,
    Grammar,
    Intersection,
    Node,
    Repeat,
    Scope,
    Shortest,
    alternatives,
)

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_STRING = DOUBLE_QUOTED + "|" + DOUBLE_QUOTED.replace('"', "'")
_REGEX_MARKS = ".^$*+?()[]{}|-"


class KbnfReader(Reader):
    KINDS: ClassVar[Mapping[str, str]] = {
        "skip": r"[\s\ufeff]+|\(\*.*?\*\)",
        "unclosed": r"\(\*.*",
        "string": _STRING,
        "head": _NAME + r"\s*(?:::)?=",
        "name": _NAME,
        "pattern": rf"#(?:e|ex|substrs)?(?:{_STRING})",
    }
    MARKS = "()[]{}|*+?,;"
    OPENERS = ("(", "[", "{")
    ENDERS = (";", "head", "end")
    HINTS: ClassVar[Mapping[str, str]] = {
        '"': "this string is never closed",
        "'": "this string is never closed",
        "unclosed": "this comment is never closed",
        "#": 'a regex looks like #"...", and a comment like (* ... *)',
        "-": 'brackets mark an option in KBNF, and names hold no hyphen; a character class is a regex: #"[a-z]"',
        "^": 'brackets mark an option in KBNF; a character class is a regex: #"[^a]"',
        "!": 'for text without a match, write #ex"..."',
        "escape": "KBNF reads a regex as a string first, so double the backslash",
        "start": "that is where a KBNF grammar begins (GBNF begins at 'root', and has no semicolons)",
    }
    START = "start"

    def read(self) -> Grammar:
        bodies: dict[str, list[Node]] = {}
        while self.peek().kind != "end":
            head = self.expect("head", "a rule, as in: start ::= ...;")
            name = head.text.rstrip(":=").rstrip()
            self.define(name, head.offset)
            bodies.setdefault(name, []).append(self.expression())
            self.expect(";", "a semicolon to end the rule before it")
        return self.finish({name: alternatives(branches) for name, branches in bodies.items()})

    def atom(self, lexeme: Lexeme, items: list[Node]) -> None:
        kind, text, offset = lexeme
        if kind == "pattern":
            quote = text.index(text[-1])
            items.append(self._pattern(text[:quote], text[quote + 1 : -1], offset + quote + 1))
        elif kind != ",":
            super().atom(lexeme, items)

    def short_escape(self, escape: str, offset: int) -> str:
        # Dropping the backslash of \. would let any character through.
        if escape[1] in _REGEX_MARKS:
            raise self.unknown_escape(escape, offset)
        return super().short_escape(escape, offset)

    def _pattern(self, prefix: str, quoted: str, offset: int) -> Node:
        text = self.unescaped(quoted, offset)
        if prefix == "#substrs":
            return substrings(text, self.source.spend)
        reader = RegexReader(self.source, locate=self.locator(quoted, offset))
        node = reader.read(text, search=prefix == "#ex")
        if reader.needs_scope:
            node = Scope(node)
        if prefix == "#ex":
            return Intersection((Repeat(ANY_CHAR, 1, None), Complement(node)))
        return Shortest(node) if prefix == "#e" else node
