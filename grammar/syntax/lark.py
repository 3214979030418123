"""Lark's grammar dialect, with what llguidance adds to it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from typing import ClassVar, NamedTuple

from ..errors import GrammarError, UnsupportedFeature
from . import charsets, lark_extensions
from .analysis import components, references
from .dialect_reader import COUNT, TOKEN, Lexeme, Reader
from .lark_library import LIBRARY
from .lark_terminals import Assembler, Pattern
from .lexing import Terminals, with_joints
from .regex_classes import Fault
from .regex_parser import RegexReader, parse_regex, with_flags
from .source import TOKEN_STEPS, Source, brief
from .tree import (
    EMPTY,
    Alternatives,
    Chars,
    Complement,
    Concat,
    Grammar,
    Intersection,
    Literal,
    Node,
    Reference,
    Shortest,
    concat,
    fold,
    with_parts,
)

_NAME = r"[A-Za-z_][A-Za-z0-9_]*(?:-(?!>)[A-Za-z0-9_]*)*"
_COMMENT = r"(?://|#)[^\r\n]*"
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*"'
_RANGE = re.compile(rf"({_STRING})[ \t]*\.\.[ \t]*({_STRING})", re.DOTALL)
_INSTANCE_STEPS = 200
_FLAG_LENGTH = len("(?i:)")
# The attributes of a rule, and whether each takes a value. Captures do not change the text.
_ATTRIBUTES = {"capture": None, "stop_capture": True, "lazy": False, "stop": True, "suffix": True}


@dataclass(frozen=True, slots=True)
class _Call(Node):
    """The use of a template."""

    name: str
    offset: int
    parts: tuple[Node, ...] = ()


@dataclass(frozen=True, slots=True)
class _Operator(Node):
    """An & or a prefix ~, until its operands are read."""

    lexeme: Lexeme
    parts: tuple[Node, ...] = ()


class _Definition(NamedTuple):
    body: Node
    is_terminal: bool
    parameters: tuple[str, ...] = ()


@cache
def _library_terminal(module: str, name: str) -> Pattern:
    return Pattern(parse_regex(LIBRARY[module][name]), len(LIBRARY[module][name]))


def _is_terminal(name: str) -> bool:
    return name.lstrip("_")[:1].isupper()


class LarkReader(Reader):
    """In a rule, each string, regex, token and schema is a reference to a terminal that is named after its text."""

    KINDS: ClassVar[Mapping[str, str]] = {
        "name": _NAME + r"(?![A-Za-z0-9_]|-(?!>)|[ \t]*\{(?![\s,]*[0-9]))",
        "string": _STRING + r"i?(?![ \t]*\.\.[ \t]*\")",
        "newline": rf"[\r\n]\s*(?:{_COMMENT}\s*)*",
        "skip": rf"[ \t\f\ufeff]+|{_COMMENT}|\\[ \t]*\r?\n",
        "range": rf"{_STRING}[ \t]*\.\.[ \t]*{_STRING}",
        "call": _NAME + r"[ \t]*\{",
        "regex": r"/[^/\\]*(?:\\.[^/\\]*)*/[imslux]*",
        "count": COUNT,
        "number": r"-?[0-9]+",
        "dots": r"\.\.",
        "arrow": "->",
        "parameter": "::(?!=)",
        "json": lark_extensions.DIRECTIVE,
        "directive": "%[a-z_]+",
        "token": TOKEN,
    }
    MARKS = "()[]}|*+?!~.,:&="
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
        "@": "a grammar cannot refer to another; write a schema in place, with %json",
        "start": "that is where a Lark grammar begins",
    }
    START = "start"

    terminals: Terminals
    """After `read`, the patterns of the terminals, for which `rules` has empty bodies."""

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._written: dict[str, _Definition] = {}
        self._ignored: list[tuple[Node, int]] = []
        self._options: dict[str, bool] = {}
        self._is_llguidance = not {"json", "token", "count"}.isdisjoint(map(itemgetter(0), self.lexemes))
        """Whether the grammar has syntax that only llguidance reads."""
        self._rule_atoms = self.atoms
        self._in_terminal = self._has_operators = self._has_calls = False
        self._parameters: tuple[str, ...] = ()
        self._anonymous: dict[str, tuple[Node, int]] = {}
        self._stops: dict[str, str] = {}
        self._instances: dict[tuple[str, ...], str] = {}
        self._pending: list[tuple[str, Node, dict[str, Node]]] = []

    def end_of_json(self, offset: int) -> int:
        return lark_extensions.json_at(self.source, offset)[1]

    def unexpected(self, lexeme: Lexeme, expectation: str = "") -> GrammarError:
        if lexeme.kind == "parameter":
            return self.source.error(
                lexeme.offset, "llguidance's parametric rules are not supported", UnsupportedFeature
            )
        return super().unexpected(lexeme, expectation)

    def read(self) -> Grammar:
        changes = []
        while (lexeme := self.peek()).kind != "end":
            if lexeme.kind not in ("newline", "directive", "json"):
                self._add(*self._definition())
                continue
            self.position += 1
            if lexeme.text in ("%override", "%extend"):
                changes.append((lexeme.text, *self._definition()))
            elif lexeme.kind != "newline":
                self._directive(lexeme)
        for change, name, offset, definition in changes:
            if name not in self._written:
                raise self.source.error(offset, f"{self.undefined(name)}, so {change} cannot change it")
            if change == "%extend":
                earlier = self._written[name]
                if earlier.is_terminal != definition.is_terminal:
                    raise self.source.error(offset, "a rule with lazy, stop or suffix cannot be extended")
                branches = earlier.body.parts if isinstance(earlier.body, Alternatives) else (earlier.body,)
                definition = definition._replace(body=Alternatives((definition.body, *branches)))
            self._written[name] = definition
        return self._resolve()

    # Statements

    def _add(self, name: str, offset: int, definition: _Definition) -> None:
        earlier = self._written.setdefault(name, definition)
        is_imported_again = isinstance(earlier.body, Pattern) and earlier.body is definition.body
        if earlier is not definition and not is_imported_again:
            raise self.source.error(offset, f"{brief(name)!r} is defined twice; use %override or %extend")
        self.define(name, offset)

    def _names(self, closer: str) -> list[Lexeme]:
        names = [self.expect("name", "a name")]
        while self.take(","):
            names.append(self.expect("name", "a name"))
        self.expect(closer, f"a comma or {closer}")
        return names

    def _definition(self) -> tuple[str, int, _Definition]:
        is_marked = self.take("!", "?") is not None
        if is_marked:
            self.take("!", "?")
        head = self.take("name") or self.expect("call", "a rule, as in start: ...")
        name = head.text.rstrip("{ \t")
        parameters = tuple(parameter.text for parameter in self._names("}")) if head.kind == "call" else ()
        is_terminal = _is_terminal(name)
        if is_terminal and (is_marked or parameters or self.peek().kind == "["):
            message = "only a rule, with a lower-case name, takes ?, !, parameters or attributes"
            raise self.source.error(head.offset, message)
        if parameters and len(set(parameters)) < len(parameters):
            raise self.source.error(head.offset, "a parameter is named twice")
        closer = self._attributes(name) if not parameters and self.take("[") else None
        if self.take("."):
            self.expect("number", "a priority")
        self.expect(":", "a colon")
        self._is_llguidance |= "-" in name
        is_terminal |= closer is not None
        self._enter(is_terminal, parameters)
        body = self.expression()
        if closer is not None:
            body = Shortest(body if closer is EMPTY else Concat((body, closer)))
        return name, head.offset, _Definition(body, is_terminal, parameters)

    def _enter(self, is_terminal: bool, parameters: tuple[str, ...] = ()) -> None:
        self._in_terminal, self._parameters = is_terminal, parameters
        self.atoms = {} if is_terminal or parameters else self._rule_atoms

    def _attributes(self, rule: str) -> Node | None:
        """If they make the rule a terminal that ends at its first match, the text that closes it."""
        self._is_llguidance = True
        self._enter(is_terminal=True)
        given: dict[str, list[Node]] = {}
        while not given or self.take(","):
            _, name, offset = self.expect("name", "an attribute, such as lazy")
            if name not in _ATTRIBUTES:
                message = f"the attribute {brief(name)} is not supported; a rule takes {', '.join(_ATTRIBUTES)}"
                raise self.source.error(offset, message, UnsupportedFeature)
            if name in given or (name in ("stop", "suffix") and given.keys() & {"stop", "suffix"}):
                raise self.source.error(offset, "a rule takes each attribute once, and not both stop and suffix")
            given[name] = []
            if _ATTRIBUTES[name] or (_ATTRIBUTES[name] is None and self.peek().kind == "="):
                self.expect("=", f"a value for {name}")
                self.atom(self.take("regex", "name") or self.expect("string", "a string or a terminal"), given[name])
        self.expect("]", "a comma or ]")
        for closer in given.get("stop") or given.get("suffix") or ():
            text = closer.node.text if isinstance(closer, Pattern) and isinstance(closer.node, Literal) else None
            if text and "stop" in given:
                self._stops[rule] = text
            if text != "":
                return closer
        return EMPTY if "lazy" in given else None

    def _directive(self, directive: Lexeme) -> None:
        if directive.text == "%ignore":
            self._enter(is_terminal=True)
            self._ignored.append((self.expression(), directive.offset))
        elif directive.text.startswith("%llguidance"):
            self._options.update(lark_extensions.options(self.source, directive))
        elif directive.text == "%import":
            self._import(directive)
        elif directive.text == "%declare":
            message = "%declare is not supported: a declared terminal has no text, since an indenter makes it"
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
            self._add(alias.text, alias.offset, _Definition(_library_terminal(module.text, name.text), True))

    # Expressions

    def group(self, opener: Lexeme, branches: list[Node]) -> Node:
        if opener.kind != "call":
            return super().group(opener, branches)
        if self._in_terminal:
            raise self.source.error(opener.offset, "a terminal cannot use a template")
        self._has_calls = True
        return _Call(opener.text.rstrip("{ \t"), opener.offset, tuple(branches))

    def atom(self, lexeme: Lexeme, items: list[Node]) -> None:
        kind, text, offset = lexeme
        self.source.spend(TOKEN_STEPS)
        if kind == "name":
            if self._in_terminal and not _is_terminal(text):
                raise self.source.error(offset, f"a terminal cannot use the rule {brief(text)!r}")
            items.append(Reference(text) if text in self._parameters else self.reference(text, offset))
            self.atoms[text] = items[-1]
        elif kind in ("string", "regex", "range") or text.startswith("%regex"):
            pattern = self._pattern(lexeme)
            items.append(pattern if self._in_terminal else self._terminal_for(lexeme, pattern.node))
            self.atoms[text] = items[-1]
        elif kind == "token" or text.startswith("%json"):
            if self._in_terminal:
                what = "a token reference" if kind == "token" else "%json"
                raise self.source.error(offset, f"{what} belongs in a rule, not in a terminal")
            node = self.token(lexeme) if kind == "token" else lark_extensions.schema(self.source, lexeme)
            items.append(self._terminal_for(lexeme, node))
        elif kind == "~" and self.peek().kind == "number":
            least = self._count()
            self.repeat(items, lexeme, *self.source.bounds(least, self._count() if self.take("dots") else None, offset))
        elif kind in ("~", "&"):
            if not self._in_terminal:
                hint = "; a count looks like ~2 or ~2..5" if kind == "~" else ""
                raise self.source.error(offset, f"{kind} as an operator belongs in a terminal, not in a rule{hint}")
            self._has_operators = self._is_llguidance = True
            items.append(_Operator(lexeme))
        elif kind == "arrow":
            self.expect("name", "an alias")
        elif kind == "directive":
            raise self.source.error(offset, f"{brief(text)} is not supported inside a rule", UnsupportedFeature)
        else:
            raise self.unexpected(lexeme)

    def _terminal_for(self, lexeme: Lexeme, node: Node) -> Node:
        if lexeme.text == '""':
            return EMPTY
        self._anonymous.setdefault(lexeme.text, (node, lexeme.offset))
        return Reference(lexeme.text)

    def repeat(self, items: list[Node], lexeme: Lexeme, least: int, most: int | None) -> None:
        if self._has_operators and items:
            self._negate_last(items)
        super().repeat(items, lexeme, least, most)

    def sequence(self, items: list[Node]) -> Node:
        if not self._has_operators or not items:
            return concat(items)
        resolved: list[Node] = []
        for item in items:
            resolved.append(item)
            if not isinstance(item, _Operator) or item is items[-1]:
                self._negate_last(resolved)
            elif item.lexeme.kind == "&" and (len(resolved) == 1 or isinstance(resolved[-2], _Operator)):
                raise self.source.error(item.lexeme.offset, "this & needs a pattern before it")
        groups = groupby(resolved, lambda item: isinstance(item, _Operator))
        operands = [concat(list(group)) for is_operator, group in groups if not is_operator]
        return operands[0] if len(operands) == 1 else Intersection(tuple(operands))

    def _negate_last(self, items: list[Node]) -> None:
        if isinstance(last := items[-1], _Operator):
            raise self.source.error(last.lexeme.offset, f"this {last.lexeme.text} needs a pattern after it")
        while len(items) > 1 and isinstance(before := items[-2], _Operator) and before.lexeme.kind == "~":
            items[-2:] = [Complement(items[-1])]

    def short_escape(self, escape: str, offset: int) -> str:
        return super().short_escape(escape, offset) if escape[1] in 'nrtf"\\' else escape

    def _count(self) -> str:
        count = self.expect("number", "a count")
        if count.text[0] == "-":
            raise self.source.error(count.offset, "a count cannot be negative")
        return count.text

    def _pattern(self, lexeme: Lexeme) -> Pattern:
        kind, text, offset = lexeme
        if kind == "regex":
            return self._regex(text, offset)
        if kind == "json":
            return Pattern(lark_extensions.structured_regex(self.source, lexeme))
        if kind == "range":
            return self._range(text, offset)
        value = self.unescaped(text[1 : text.rindex('"')], offset + 1)
        length = len(re.escape(value)) if self._in_terminal else 0
        if text[-1] != "i":
            return Pattern(Literal(value), length, len(value))
        self.source.spend(2 * TOKEN_STEPS * len(value))
        return Pattern(charsets.any_case(value), length + _FLAG_LENGTH, len(value))

    def _range(self, text: str, offset: int) -> Pattern:
        ends = _RANGE.fullmatch(text)
        assert ends is not None
        low, high = (self.unescaped(ends[end][1:-1], offset + ends.start(end) + 1) for end in (1, 2))
        if len(low) != 1 or len(high) != 1 or low > high:
            raise self.source.error(offset, 'a range goes up from one character to another, as in "a".."z"')
        return Pattern(Chars(charsets.spans(low + high)), len("[a-z]"))

    def _regex(self, text: str, offset: int) -> Pattern:
        pattern, _, letters = text[1:].rpartition("/")
        if "\n" in pattern and "x" not in letters:
            raise self.source.error(offset, "this regex is not closed on its line; only the x flag allows that")
        try:
            reader = RegexReader(self.source, with_flags(0, letters), locate=lambda index: offset + 1 + index)
        except Fault as fault:
            raise self.source.error(offset + len(pattern) + 2, fault.message) from None
        return Pattern(reader.parse(pattern), len(pattern) + _FLAG_LENGTH * len(letters), len(pattern))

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
        written = self._written
        for name, offset in self.uses.items():
            if name not in written:
                raise self.source.error(offset, self.undefined(name))
        patterns: dict[str, Pattern] = {}
        assembler = Assembler(patterns, self.source.spend)
        uses = {}
        for name, (body, is_terminal, _) in written.items():
            if isinstance(body, Pattern):
                patterns[name] = body
            elif is_terminal:
                uses[name] = references(body)
        for name, *others in components(uses, lambda name: filter(uses.__contains__, uses[name])):
            if others or name in uses[name]:
                message = f"the terminal {brief(name)!r} refers to itself; only a rule, with a lower-case name, may"
                raise self.source.error(self.definitions[name], message)
            patterns[name] = assembler.pattern(written[name].body)
        rules = self._rules()
        named = {name: (pattern.node, self.definitions[name]) for name, pattern in patterns.items()} | self._anonymous
        ignored = [(assembler.pattern(body).node, offset) for body, offset in self._ignored]
        lazy = [name for name in patterns if isinstance(written[name].body, Shortest)]
        terminals = Terminals(named, ignored, self._options.get("ignore_once", False), self._is_llguidance, lazy)
        self.terminals = terminals
        return with_joints(self.finish(dict.fromkeys(named, EMPTY) | rules), terminals, self.source)

    def _rules(self) -> dict[str, Node]:
        written = self._written
        rules = {
            name: body for name, (body, is_terminal, parameters) in written.items() if not (is_terminal or parameters)
        }
        if self._has_calls:
            self._pending = [(name, body, {}) for name, body in rules.items()]
            # The list grows while it is read: each new use of a template adds a rule.
            rules = {name: fold(body, partial(self._rule_part, bound)) for name, body, bound in self._pending}
            # A template may be the argument of another, but no rule may be left naming it.
            named = set(references(Alternatives(tuple(rules.values()))))
            self.uses = {name: offset for name, offset in self.uses.items() if name in named}
        if self._stops:
            rules = {name: fold(body, self._without_repeated_stops) for name, body in rules.items()}
        return rules

    def _rule_part(self, bound: dict[str, Node], node: Node, parts: list[Node]) -> Node:
        self.source.spend(TOKEN_STEPS // 2)
        if isinstance(node, Reference):
            return bound.get(node.name, node)
        if not isinstance(node, _Call):
            return with_parts(node, parts)
        template = bound.get(node.name)
        return self._instance(template.name if isinstance(template, Reference) else node.name, parts, node.offset)

    def _instance(self, template: str, arguments: list[Node], offset: int) -> Node:
        if template not in self._written:
            raise self.source.error(offset, self.undefined(template))
        body, _, parameters = self._written[template]
        if len(parameters) != len(arguments):
            message = f"{brief(template)!r} takes {len(parameters)} arguments, not {len(arguments)}"
            raise self.source.error(offset, message)
        # A rule for each argument keeps a template that uses it twice from doubling the tree.
        names = [part.name if isinstance(part, Reference) else self._rule(template, part, {}) for part in arguments]
        key = (template, *names)
        if key not in self._instances:
            self._instances[key] = self._rule(template, body, dict(zip(parameters, map(Reference, names), strict=True)))
        return Reference(self._instances[key])

    def _rule(self, template: str, body: Node, bound: dict[str, Node]) -> str:
        self.source.spend(_INSTANCE_STEPS)
        name = f"{brief(template)}{{{len(self._pending)}}}"
        self.define(name, self.definitions[template])
        self._pending.append((name, body, bound))
        return name

    def _without_repeated_stops(self, node: Node, parts: list[Node]) -> Node:
        """llguidance hides the text of a stop, so grammars write it again behind the rule. Here it stays, once."""
        self.source.spend(TOKEN_STEPS // 2)
        for index in range(1, len(parts)) if isinstance(node, Concat) else ():
            rule, following = parts[index - 1], parts[index]
            if isinstance(rule, Reference) and rule.name in self._stops and isinstance(following, Reference):
                string, offset = self._anonymous.get(following.name, (None, 0))
                if isinstance(string, Literal) and string.text.startswith(self._stops[rule.name]):
                    rest = string.text.removeprefix(self._stops[rule.name])
                    parts[index] = self._terminal_for(Lexeme("string", f"'{rest}'", offset), Literal(rest))
        return with_parts(node, parts)
