"""GBNF, the grammar dialect of llama.cpp, with what XGrammar adds to it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from typing import ClassVar

from . import charsets
from .dialect_reader import COUNT, DOUBLE_QUOTED, STRING_ESCAPE, TOKEN, Lexeme, Reader
from .macros import MACROS, Call, expanded
from .source import brief
from .tree import ANY_CHAR, EMPTY, Chars, Grammar, Node

_NAME = r"[A-Za-z0-9_-]+"
_RANGE = re.compile(rf"({STRING_ESCAPE}|.)(?:-({STRING_ESCAPE}|.))?", re.DOTALL)


class GbnfReader(Reader):
    """A rule runs up to the next `name ::=`, so it may break lines anywhere."""

    KINDS: ClassVar[Mapping[str, str]] = {
        "skip": r"[\s\ufeff]+|#[^\r\n]*",
        "string": DOUBLE_QUOTED,
        "head": _NAME + r"\s*::=",
        "name": _NAME,
        "chars": r"\[[^\]\\]*(?:\\.[^\]\\]*)*\]",
        "hint": r"\(=",
        "count": COUNT,
        "token": TOKEN,
    }
    MARKS = "()|*+?.,="
    OPENERS = ("(", "hint")
    ENDERS = ("head", "end")
    HINTS: ClassVar[Mapping[str, str]] = {
        '"': "this string is never closed",
        "[": "this character class is never closed",
        "'": "GBNF strings take double quotes",
        "“": "GBNF strings take straight quotes",
        "/": "GBNF has no /regex/ terminals, and its comments start with #",
        "{": "a count looks like {2}, {2,} or {2,5}",
        ";": "GBNF rules do not end in a semicolon",
        ",": "GBNF puts no comma between the items of a sequence",
        ":": "a GBNF rule looks like: name ::= ...",
        "=": "a GBNF rule looks like: name ::= ...",
        "\\": "an escape belongs inside quotes or a character class",
        "escape": "GBNF has no shorthand classes: write [0-9] for a digit, and \\\\ for a backslash",
        "start": "that is where a GBNF grammar begins (KBNF begins at 'start', and ends each rule with a semicolon)",
    }
    START = "root"

    def read(self) -> Grammar:
        rules: dict[str, Node] = {}
        spans: dict[str, slice] = {}
        while self.peek().kind != "end":
            head = self.expect("head", "a rule, as in: root ::= ...")
            name, first = head.text[:-3].rstrip(), self.position
            self.define(name, head.offset)
            rules[name] = self.expression()
            span = slice(first, self.position)
            if spans.setdefault(name, span) is not span and self._spelling(spans[name]) != self._spelling(span):
                raise self.source.error(head.offset, f"{brief(name)!r} is defined twice; join the two with |")
        return self.finish(rules)

    def _spelling(self, span: slice) -> list[str]:
        return [lexeme.text for lexeme in self.lexemes[span]]

    def atom(self, lexeme: Lexeme, items: list[Node]) -> None:
        kind, text, offset = lexeme
        if kind == "chars":
            items.append(self.atoms.setdefault(text, self._chars(text, offset)))
        elif kind == ".":
            items.append(ANY_CHAR)
        elif text in MACROS and self.peek().kind == "(" and text not in self._rule_names:
            self.position += 1
            named: dict[str, object] = {}
            items.append(expanded(text, Call(self.source, offset, self._arguments(named), named)))
        else:
            super().atom(lexeme, items)

    def group(self, opener: Lexeme, branches: list[Node]) -> Node:
        # XGrammar's (= ...) says what follows a rule. It speeds that library up, and leaves the language alone.
        return EMPTY

    @cached_property
    def _rule_names(self) -> set[str]:
        return {text[:-3].rstrip() for kind, text, _ in self.lexemes if kind == "head"}

    def _arguments(self, named: dict[str, object] | None) -> list[object]:
        """The values up to a closing bracket: those of a macro, or with `named` None those of a list in it."""
        listed: list[object] = []
        while not self.take(")"):
            name = self.take("name")
            if name and named is not None and self.take("="):
                named[name.text] = self._argument(self.take("name"), in_list=False)
            else:
                listed.append(self._argument(name, in_list=named is None))
            if self.peek().kind != ")":
                self.expect(",", "a closing bracket or another argument")
        return listed

    def _argument(self, name: Lexeme | None, *, in_list: bool) -> object:
        if name is None:
            if not in_list and self.take("("):
                return tuple(self._arguments(None))
            string = self.expect("string", "an argument")
            return self.unescaped(string.text[1:-1], string.offset + 1)
        if name.text in ("true", "false"):
            return name.text == "true"
        if name.text.isdigit():
            return self.source.number(name.text, name.offset)
        return self.reference(name.text, name.offset)

    def _chars(self, text: str, offset: int) -> Chars:
        self.source.spend(12 * len(text))
        negated = text[1] == "^"
        members = []
        for found in _RANGE.finditer(text, 1 + negated, len(text) - 1):
            place = offset + found.start()
            low = self._code(found[1], place)
            high = self._code(found[2], place) if found[2] else low
            if low > high:
                raise self.source.error(place, f"the range {found[0]} runs backwards")
            members.append((low, high))
        ranges = charsets.merged(members)
        return Chars(charsets.inverted(ranges) if negated else ranges)

    def _code(self, member: str, offset: int) -> int:
        return ord(member if len(member) == 1 else self.escaped(member, offset))
