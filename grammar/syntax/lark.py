"""Lark's grammar dialect, with the counts and token references that llguidance adds to it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import ClassVar, NamedTuple

from ..errors import UnsupportedFeature
from . import charsets
from .analysis import components, references
from .dialect_reader import COUNT, TOKEN, Lexeme, Reader
from .lark_library import LIBRARY
from .lark_terminals import Pattern, Terminals
from .regex_classes import Fault
from .regex_parser import RegexReader, parse_regex, with_flags
from .source import TOKEN_STEPS, Source, brief
from .tree import Alternatives, Chars, Grammar, Literal, Node, Reference, Token, fold, walk, with_parts

_NAME = r"[A-Za-z_](?:[A-Za-z0-9_]|-(?!>))*"
_COMMENT = r"(?://|#)[^\r\n]*"
_INSTANCE_STEPS = 200


@dataclass(frozen=True, slots=True)
class _Name(Node):
    """A rule, terminal or parameter as it was written; with `parts`, the use of a template."""

    name: str
    offset: int
    parts: tuple[Node, ...] = ()


class _Definition(NamedTuple):
    body: Node
    parameters: tuple[str, ...] = ()


@cache
def _library_terminal(module: str, name: str) -> Pattern:
    return Pattern(parse_regex(LIBRARY[module][name]))


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()


class LarkReader(Reader):
    """Reads the statements, and then resolves terminals, ignored text and templates into plain rules."""

    KINDS: ClassVar[Mapping[str, str]] = {
        "skip": rf"[ \t\f\ufeff]+|{_COMMENT}|\\[ \t]*\r?\n|%llguidance\s*\{{[^{{}}]*\}}",
        "newline": r"[\r\n]\s*",
        "string": r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"i?',
        "call": _NAME + r"[ \t]*\{(?![\s,]*[0-9])",
        "name": _NAME,
        "regex": r"/[^/\\]*(?:\\.[^/\\]*)*/[imslux]*",
        "count": COUNT,
        "number": r"-?[0-9]+",
        "dots": r"\.\.",
        "arrow": "->",
        "directive": "%[a-z]+",
        "token": TOKEN,
    }
    MARKS = "()[]}|*+?!~.,:"
    OPENERS = ("(", "[", "call")
    ENDERS = ("newline", "end")
    HINTS: ClassVar[Mapping[str, str]] = {
        '"': "this string is not closed on its line",
        "/": "this regex is never closed",
        "'": "Lark strings take double quotes",
        ";": "Lark rules do not end in a semicolon",
        ":": "a Lark rule looks like name: ... on a line of its own; is a bracket above left open?",
        "=": "a Lark rule looks like name: ...",
        "number": "brackets mark an option in Lark; a character class is a regex: /[0-9]/",
        "^": "brackets mark an option in Lark; a character class is a regex: /[^a]/",
        "start": "that is where a Lark grammar begins",
    }
    START = "start"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._written: dict[str, _Definition] = {}
        self._ignored: list[Node] = []
        self._terminals = Terminals(source.spend)
        self._in_rule: dict[str | int, Node] = {}
        self._instances: dict[tuple[str | int, ...], str] = {}
        self._pending: list[tuple[str, Node, dict[str, Node]]] = []

    def _split(self) -> list[Lexeme]:
        lexemes: list[Lexeme] = []
        for lexeme in super()._split():
            # A line that starts with a bar goes on with the rule above.
            while lexeme.kind == "|" and lexemes and lexemes[-1].kind == "newline":
                lexemes.pop()
            lexemes.append(lexeme)
        return lexemes

    def read(self) -> Grammar:
        changes = []
        while self.peek().kind != "end":
            if directive := self.take("directive"):
                if directive.text in ("%override", "%extend"):
                    changes.append((directive.text, *self._definition()))
                else:
                    self._directive(directive)
            elif not self.take("newline"):
                self._add(*self._definition())
        for change, name, definition in changes:
            if name.name not in self._written:
                raise self.source.error(name.offset, f"{self.undefined(name.name)}, so {change} cannot change it")
            if change == "%extend":
                definition = definition._replace(body=Alternatives((self._written[name.name].body, definition.body)))
            self._written[name.name] = definition
        return self._resolve()

    # Statements

    def _add(self, name: _Name, definition: _Definition) -> None:
        earlier = self._written.setdefault(name.name, definition)
        if earlier.body is not definition.body:
            raise self.source.error(name.offset, f"{brief(name.name)!r} is defined twice; use %override or %extend")
        self.define(name.name, name.offset)

    def _names(self, closer: str) -> list[Lexeme]:
        names = [self.expect("name", "a name")]
        while self.take(","):
            names.append(self.expect("name", "a name"))
        self.expect(closer, f"a comma or {closer}")
        return names

    def _definition(self) -> tuple[_Name, _Definition]:
        marks = [self.take("!", "?"), self.take("!", "?")]
        head = self.take("call") or self.expect("name", "a rule, as in start: ...")
        name = head.text.rstrip("{ \t")
        parameters = tuple(parameter.text for parameter in self._names("}")) if head.kind == "call" else ()
        if _is_terminal(name) and (any(marks) or parameters):
            raise self.source.error(head.offset, "only a rule, with a lower-case name, takes ?, ! or parameters")
        if len(set(parameters)) < len(parameters):
            raise self.source.error(head.offset, "a parameter is named twice")
        if self.peek().kind == "[":
            raise self.source.error(self.peek().offset, "rule attributes are not supported", UnsupportedFeature)
        if self.take("."):
            self.expect("number", "a priority")
        self.expect(":", "a colon")
        return _Name(name, head.offset), _Definition(self.expression(), parameters)

    def _directive(self, directive: Lexeme) -> None:
        if directive.text == "%ignore":
            self._ignored.append(self.expression())
        elif directive.text == "%import":
            self._import(directive)
        elif directive.text == "%declare":
            message = "%declare is not supported: a declared terminal has no text"
            raise self.source.error(directive.offset, message, UnsupportedFeature)
        else:
            raise self.unexpected(directive, "expected %import, %ignore, %override or %extend")

    def _import(self, directive: Lexeme) -> None:
        module = self.take("name")
        if module is None or module.text not in LIBRARY:
            message = f"only the libraries {' and '.join(LIBRARY)} can be imported; no file is ever read"
            raise self.source.error(directive.offset, message, UnsupportedFeature)
        if self.take("("):
            imports = [(name, name) for name in self._names(")")]
        else:
            self.expect(".", "a dot or a list of names")
            name = self.expect("name", "a terminal")
            imports = [(name, self.expect("name", "a new name") if self.take("arrow") else name)]
        for name, alias in imports:
            if name.text not in LIBRARY[module.text]:
                raise self.source.error(name.offset, f"{module.text} has no terminal {brief(name.text)!r}")
            self._add(_Name(alias.text, alias.offset), _Definition(_library_terminal(module.text, name.text)))

    # Expressions

    def group(self, opener: Lexeme, branches: list[Node]) -> Node:
        if opener.kind == "call":
            return _Name(opener.text.rstrip("{ \t"), opener.offset, tuple(branches))
        return super().group(opener, branches)

    def atom(self, lexeme: Lexeme, items: list[Node]) -> None:
        kind, text, offset = lexeme
        self.source.spend(TOKEN_STEPS)
        if kind == "name":
            items.append(_Name(text, offset))
        elif kind == "string":
            items.append(Pattern(self._range(lexeme) if self.take("dots") else self._string(lexeme)))
        elif kind == "regex":
            items.append(self._regex(text, offset))
        elif kind == "~":
            least = self._count()
            self.repeat(items, lexeme, *self.source.bounds(least, self._count() if self.take("dots") else None, offset))
        elif kind == "arrow":
            self.expect("name", "an alias")
        elif kind == "directive":
            raise self.source.error(offset, f"{brief(text)} is not supported inside a rule", UnsupportedFeature)
        else:
            super().atom(lexeme, items)

    def short_escape(self, escape: str, offset: int) -> str:
        return super().short_escape(escape, offset) if escape[1] in 'nrtf"\\' else escape

    def _count(self) -> str:
        count = self.expect("number", "a count")
        if count.text[0] == "-":
            raise self.source.error(count.offset, "a count cannot be negative")
        return count.text

    def _value(self, string: Lexeme) -> str:
        return self.unescaped(string.text[1 : string.text.rindex('"')], string.offset + 1)

    def _string(self, string: Lexeme) -> Node:
        value = self._value(string)
        if string.text[-1] != "i":
            return Literal(value)
        self.source.spend(2 * TOKEN_STEPS * len(value))
        return charsets.any_case(value)

    def _range(self, first: Lexeme) -> Node:
        low, high = self._value(first), self._value(self.expect("string", "the last character of the range"))
        if len(low) != 1 or len(high) != 1 or low > high:
            raise self.source.error(first.offset, 'a range goes up from one character to another, as in "a".."z"')
        return Chars(charsets.spans(low + high))

    def _regex(self, text: str, offset: int) -> Pattern:
        pattern, _, letters = text[1:].rpartition("/")
        if "\n" in pattern and "x" not in letters:
            raise self.source.error(offset, "this regex is not closed on its line; only the x flag allows that")
        try:
            reader = RegexReader(self.source, with_flags(0, letters), locate=lambda index: offset + 1 + index)
        except Fault as fault:
            raise self.source.error(offset + len(pattern) + 2, fault.message) from None
        return Pattern(reader.read(pattern), reader.is_lazy)

    # Resolution

    def undefined(self, name: str) -> str:
        if name in self._written and self._written[name].parameters:
            return f"the template {brief(name)!r} needs arguments"
        if name in LIBRARY["common"]:
            return f"{name!r} is not defined; add the line: %import common.{name}"
        if name in ("a-z", "A-Z", "a-zA-Z", "A-Za-z"):
            return f"brackets mark an option in Lark; a character class is a regex: /[{name}]/"
        return super().undefined(name)

    def _resolve(self) -> Grammar:
        self._resolve_terminals()
        if self._ignored:
            self._terminals.ignore([self._terminal(body) for body in self._ignored])
        self._pending = [
            (name, body, {})
            for name, (body, parameters) in self._written.items()
            if not parameters and not _is_terminal(name)
        ]
        # The list grows while it is read: each new use of a template adds a rule.
        rules = {name: fold(body, partial(self._rule_part, bound)) for name, body, bound in self._pending}
        templates = {name for name, definition in self._written.items() if definition.parameters}
        if templates:  # One may be the argument of another, but no rule may be left naming it.
            for name in templates.difference(references(Alternatives(tuple(rules.values())))):
                self.uses.pop(name, None)
        grammar = self.finish({**rules, **self._terminals.rules})
        if not self._ignored:
            return grammar
        whole = self._terminals.at_end(Reference(self.START))
        return Grammar({"%start": whole, **grammar.rules}, "%start", grammar.text)

    def _check_defined(self, use: _Name) -> None:
        if use.name not in self._written:
            raise self.source.error(use.offset, self.undefined(use.name))

    def _resolve_terminals(self) -> None:
        uses = {name: self._terminals_in(body) for name, (body, _) in self._written.items() if _is_terminal(name)}
        for name, *others in components(uses, uses.__getitem__):
            if others or name in uses[name]:
                message = f"the terminal {brief(name)!r} refers to itself; only a rule, with a lower-case name, may"
                raise self.source.error(self.definitions[name], message)
            terminal = self._terminal(self._written[name].body)
            self._terminals.add(name, terminal.node, terminal.is_lazy)

    def _terminals_in(self, body: Node) -> list[str]:
        names = []
        for use in walk(body):
            if isinstance(use, Token):
                raise self.source.error(use.offset, "a token reference belongs in a rule, not in a terminal")
            if isinstance(use, _Name):
                self._check_defined(use)
                if use.parts or not _is_terminal(use.name):
                    raise self.source.error(use.offset, f"a terminal cannot use the rule {brief(use.name)!r}")
                names.append(use.name)
        return names

    def _terminal(self, body: Node) -> Pattern:
        """The pieces of a terminal as one pattern."""
        if isinstance(body, Pattern):
            return body
        self._terminals_in(body)
        is_lazy = any(isinstance(piece, Pattern) and piece.is_lazy for piece in walk(body))
        return Pattern(fold(body, _terminal_part), is_lazy)

    def _rule_part(self, bound: dict[str, Node], node: Node, parts: list[Node]) -> Node:
        self.source.spend(TOKEN_STEPS // 2)
        if isinstance(node, Pattern):
            return self._use(id(node), node)
        if not isinstance(node, _Name):
            return with_parts(node, parts)
        if parts:
            template = bound.get(node.name)
            return self._instance(template.name if isinstance(template, Reference) else node.name, parts, node.offset)
        if node.name in bound:
            return bound[node.name]
        if node.name in self._terminals.rules:
            return self._use(node.name, Pattern(Reference(node.name)))
        return self.reference(node.name, node.offset)

    def _use(self, key: str | int, terminal: Pattern) -> Node:
        if key not in self._in_rule:
            self._in_rule[key] = self._terminals.in_rule(terminal)
        return self._in_rule[key]

    def _instance(self, template: str, arguments: list[Node], offset: int) -> Node:
        self._check_defined(_Name(template, offset))
        body, parameters = self._written[template]
        if len(parameters) != len(arguments):
            message = f"{brief(template)!r} takes {len(parameters)} arguments, not {len(arguments)}"
            raise self.source.error(offset, message)
        key = (template, *(part.name if isinstance(part, Reference) else id(part) for part in arguments))
        if key not in self._instances:
            self.source.spend(_INSTANCE_STEPS)
            name = self._instances[key] = f"{brief(template)}{{{len(self._instances) + 1}}}"
            self.define(name, self.definitions[template])
            self._pending.append((name, body, dict(zip(parameters, arguments, strict=True))))
        return Reference(self._instances[key])


def _terminal_part(node: Node, parts: list[Node]) -> Node:
    if isinstance(node, Pattern):
        return node.node
    return Reference(node.name) if isinstance(node, _Name) else with_parts(node, parts)
