"""What the readers of the three grammar dialects share: lexemes, expressions, escapes and the final checks."""

from __future__ import annotations

import difflib
import re
from bisect import bisect_left
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice
from typing import ClassVar, NamedTuple

from ..errors import GrammarError
from . import charsets
from .analysis import productive_rules, references
from .regex_classes import SURROGATE_PAIR, Fault, escaped_code
from .source import SURROGATE, TOKEN_STEPS, Source, brief
from .tree import NOTHING, Grammar, Literal, Node, Reference, Repeat, Token, alternatives, concat, optional

DOUBLE_QUOTED = r'"[^"\\]*(?:\\.[^"\\]*)*"'
COUNT = r"\{\s*(?:[0-9]+\s*(?:,\s*(?:(?:[0-9]+|-1)\s*)?)?|,\s*[0-9]+\s*)\}"
TOKEN = r"!?<(?:[^\s<>]{1,200}|\[\^?[0-9,-]+\])>"
STRING_ESCAPE = SURROGATE_PAIR + r"|\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|u\{[0-9a-fA-F]{1,6}\}|.)"

_ESCAPES = re.compile(STRING_ESCAPE, re.DOTALL)
_TOKEN_IDS = re.compile(r"<\[(\^?)([0-9]+(?:-[0-9]+)?(?:,[0-9]+(?:-[0-9]+)?)*)\]>")
_CONTROLS = dict(zip("nrtfvabe0", "\n\r\t\f\v\a\b\x1b\0", strict=True))
_POSTFIX = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_CLOSERS = {"(": ")", "=": ")", "[": "]", "{": "}"}
_RULE_STEPS = 100
_LEXEMES_PER_CHARGE = 2000
_new_tuple = tuple.__new__  # Thrice as fast as the constructor of a named tuple.
_SUGGESTION_CANDIDATES = 500


class Lexeme(NamedTuple):
    """`kind` is a key of the dialect's KINDS, "end" after the text, or else the one character that it holds."""

    kind: str
    text: str
    offset: int


@cache
def _lexer(kinds: tuple[tuple[str, str], ...], marks: str) -> re.Pattern[str]:
    """A mark is in no group. The commonest come first, since no dialect begins anything longer with them."""
    named = "".join(f"(?P<{kind}>{pattern})|" for kind, pattern in kinds)
    return re.compile(rf"(?:[|)*+?]|{named}[{re.escape(marks)}]|(?P<stray>.))[ \t]*", re.DOTALL)


class Reader:
    """Reads one grammar. A dialect gives the kinds of its lexemes, its statements and its atoms."""

    KINDS: ClassVar[Mapping[str, str]]
    """Patterns by kind. What is of kind "skip" is dropped."""
    MARKS: ClassVar[str]
    """The characters that may stand alone. At any other, reading stops."""
    OPENERS: ClassVar[tuple[str, ...]]
    ENDERS: ClassVar[tuple[str, ...]]
    """The kinds that end an expression, outside brackets."""
    HINTS: ClassVar[Mapping[str, str]]
    """What a misplaced character probably means."""
    START: ClassVar[str]

    def __init__(self, source: Source) -> None:
        self.source = source
        self.lexemes = self._split()
        self.position = 0
        self.definitions: dict[str, int] = {}
        """Where each rule is defined."""
        self.uses: dict[str, int] = {}
        """Where each rule is first referred to."""
        self.atoms: dict[str, Node] = {}
        """The nodes for the texts of lexemes that mean the same each time."""
        self.rules: Mapping[str, Node] = {}
        """After `read`, the rules as they were written, those that cannot finish included."""

    def read(self) -> Grammar:
        raise NotImplementedError

    def atom(self, lexeme: Lexeme, items: list[Node]) -> None:
        """Add what the lexeme begins to the items of the current alternative."""
        kind, text, offset = lexeme
        if kind == "string":
            items.append(self.atoms.setdefault(text, Literal(self.unescaped(text[1:-1], offset + 1))))
        elif kind == "name":
            items.append(self.atoms.setdefault(text, self.reference(text, offset)))
        elif kind == "token":
            items.append(self.token(lexeme))
        else:
            raise self.unexpected(lexeme)

    def _split(self) -> list[Lexeme]:
        source = self.source
        scan = _lexer(tuple(self.KINDS.items()), self.MARKS).finditer
        lexemes: list[Lexeme] = []
        start: int | None = 0
        while start is not None:
            matches, start, count = scan(source.text, start), None, len(lexemes)
            for found in islice(matches, _LEXEMES_PER_CHARGE):
                kind, offset = found.lastgroup, found.start()
                if kind is None:
                    mark = source.text[offset]
                    lexemes.append(_new_tuple(Lexeme, (mark, mark, offset)))
                elif kind == "json":
                    start = self.end_of_json(offset)
                    lexemes.append(Lexeme(kind, source.text[offset:start], offset))
                    break
                elif kind == "stray":
                    lexemes.append(Lexeme(found[kind], found[kind], offset))
                    break
                elif kind != "skip":
                    lexemes.append(_new_tuple(Lexeme, (kind, found[kind], offset)))
            else:
                start = following.start() if (following := next(matches, None)) else None
            source.spend(TOKEN_STEPS * (len(lexemes) - count))
        lexemes.append(Lexeme("end", "", len(source.text.rstrip())))
        return lexemes

    def end_of_json(self, offset: int) -> int:
        """Where a lexeme of the kind "json" ends, which no pattern can tell."""
        raise NotImplementedError

    def peek(self) -> Lexeme:
        return self.lexemes[self.position]

    def take(self, *kinds: str) -> Lexeme | None:
        """The next lexeme, if it is of one of these kinds."""
        lexeme = self.lexemes[self.position]
        if lexeme.kind not in kinds:
            return None
        self.position += 1
        return lexeme

    def expect(self, kind: str, what: str) -> Lexeme:
        lexeme = self.take(kind)
        if lexeme is None:
            raise self.unexpected(self.peek(), f"expected {what}")
        return lexeme

    def unexpected(self, lexeme: Lexeme, expectation: str = "") -> GrammarError:
        found = "end of the grammar" if lexeme.kind == "end" else repr(brief(lexeme.text))
        remarks = filter(None, (f"unexpected {found}", expectation, self.HINTS.get(lexeme.kind)))
        return self.source.error(lexeme.offset, "; ".join(remarks))

    def expression(self) -> Node:
        """Alternatives, up to one of ENDERS. Brackets nest on a list, not on Python's stack."""
        groups: list[tuple[Lexeme, list[Node], list[Node]]] = []
        branches: list[Node] = []
        items: list[Node] = []
        lexemes, atoms, position = self.lexemes, self.atoms, self.position
        while True:
            kind, text, offset = lexeme = lexemes[position]
            position += 1
            if text in atoms:
                items.append(atoms[text])
            elif kind == "|" or (kind == "," and groups and groups[-1][0].kind == "call"):
                branches.append(self.sequence(items))
                items = []
            elif kind in self.OPENERS:
                groups.append((lexeme, branches, items))
                self.source.check_nesting(len(groups), offset)
                branches, items = [], []
            elif groups and kind == _CLOSERS[groups[-1][0].text[-1]]:
                branches.append(self.sequence(items))
                inside = branches
                opener, branches, items = groups.pop()
                items.append(alternatives(inside) if opener.kind == "(" else self.group(opener, inside))
            elif kind in _POSTFIX:
                self.repeat(items, lexeme, *_POSTFIX[kind])
            elif kind == "newline" and (groups or lexemes[position].kind == "|"):
                continue  # A line that starts with a bar goes on with the rule above.
            elif kind in self.ENDERS:
                self.position = position - 1
                if groups:
                    raise self.source.error(groups[-1][0].offset, f"this {groups[-1][0].text[-1]} is never closed")
                return alternatives([*branches, self.sequence(items)])
            elif kind == "count":
                least, comma, most = "".join(text[1:-1].split()).removesuffix("-1").partition(",")
                self.repeat(items, lexeme, *self.source.bounds(least, most if comma else None, offset))
            else:
                self.position = position
                self.atom(lexeme, items)
                position = self.position

    def sequence(self, items: list[Node]) -> Node:
        return concat(items)

    def group(self, opener: Lexeme, branches: list[Node]) -> Node:
        """What is in brackets other than plain round ones."""
        body = alternatives(branches)
        return optional(body) if opener.kind == "[" else Repeat(body, 0, None)

    def repeat(self, items: list[Node], lexeme: Lexeme, least: int, most: int | None) -> None:
        if not items:
            raise self.source.error(lexeme.offset, f"there is nothing for {lexeme.text[0]} to repeat")
        items[-1] = Repeat(items[-1], least, most)

    def define(self, name: str, offset: int) -> None:
        self.source.spend(_RULE_STEPS)
        self.definitions.setdefault(name, offset)

    def reference(self, name: str, offset: int) -> Reference:
        self.uses.setdefault(name, offset)
        return Reference(name)

    def token(self, lexeme: Lexeme) -> Token:
        name = lexeme.text.removeprefix("!")
        negated = name != lexeme.text
        if not name.startswith("<["):
            return Token(name, negated, lexeme.offset)
        if name == "<[*]>":
            return Token((), not negated, lexeme.offset)
        listed = _TOKEN_IDS.fullmatch(name)
        if listed is None:
            raise self.source.error(lexeme.offset, "token ids look like <[7]>, <[7-9,12]>, <[^7]> or <[*]>")
        if listed[2].isdigit() and not listed[1]:
            return Token(self.source.number(listed[2], lexeme.offset), negated, lexeme.offset)
        spans = []
        for span in listed[2].split(","):
            first, _, last = span.partition("-")
            low, high = (self.source.number(digits, lexeme.offset) for digits in (first, last or first))
            if low > high:
                raise self.source.error(lexeme.offset, f"the range {span} runs backwards")
            spans.append((low, high))
        return Token(charsets.merged(spans), negated != bool(listed[1]), lexeme.offset)

    def escaped(self, escape: str, offset: int) -> str:
        """The text that a match of STRING_ESCAPE stands for."""
        if len(escape) > 2:
            try:
                return chr(escaped_code(escape))
            except Fault as fault:
                raise self.source.error(offset, fault.message) from None
        if escape[1] in "xuU":
            raise self.source.error(offset, f"the escape {escape} is incomplete")
        return self.short_escape(escape, offset)

    def short_escape(self, escape: str, offset: int) -> str:
        letter = escape[1]
        if letter.isalnum() and letter not in _CONTROLS:
            raise self.unknown_escape(escape, offset)
        return _CONTROLS.get(letter, letter)

    def unknown_escape(self, escape: str, offset: int) -> GrammarError:
        return self.source.error(offset, f"the escape {escape} is unknown; {self.HINTS['escape']}")

    def unescaped(self, text: str, offset: int) -> str:
        """The value of the text between a string's quotes, which starts at `offset`."""
        if "\\" in text:
            text = _ESCAPES.sub(lambda escape: self.escaped(escape[0], offset + escape.start()), text)
        if not text.isascii() and SURROGATE.search(text):
            raise self.source.error(offset, "a lone surrogate is not a character")
        return text

    def locator(self, text: str, offset: int) -> Callable[[int], int]:
        """Maps an index in the value of a string back to the source."""
        indices, shifts = [], [offset]
        for escape in _ESCAPES.finditer(text):
            indices.append(offset + escape.start() - shifts[-1])
            shifts.append(shifts[-1] + len(escape[0]) - 1)
        return lambda index: index + shifts[bisect_left(indices, index)]

    def undefined(self, name: str) -> str:
        known = [other for other in islice(self.definitions, _SUGGESTION_CANDIDATES) if other == brief(other)]
        similar = difflib.get_close_matches(brief(name), known, n=1)
        return f"{brief(name)!r} is not defined" + (f"; did you mean {similar[0]!r}?" if similar else "")

    def finish(self, rules: dict[str, Node]) -> Grammar:
        """Check that the rules are complete and produce some text."""
        if self.START not in rules:
            first = min(self.definitions.values(), default=0)
            raise self.source.error(first, f"there is no rule named {self.START!r}; {self.HINTS['start']}")
        for name, offset in self.uses.items():
            if name not in rules:
                raise self.source.error(offset, self.undefined(name))
        self.rules = rules
        productive = productive_rules(rules)
        if self.START not in productive:
            raise self._unproductive(rules, productive)
        kept = {name: body if name in productive else NOTHING for name, body in rules.items()}
        return Grammar(kept, self.START, self.source.text)

    def _unproductive(self, rules: dict[str, Node], productive: set[str]) -> GrammarError:
        """Follows the blame from the start rule to a rule that loops or is empty."""
        name, seen = self.START, set()
        reason = "refers to itself in every alternative, directly or not; add one that ends the recursion"
        while name not in seen:
            seen.add(name)
            culprit = next((other for other in references(rules[name]) if other not in productive), None)
            if culprit is None:
                reason = "needs a character out of an empty set"
            name = culprit or name
        message = f"no text satisfies the grammar: {brief(name)!r} {reason}"
        return self.source.error(self.definitions.get(name, 0), message)
