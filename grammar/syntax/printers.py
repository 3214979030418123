"""The tree as text: a portable regex, GBNF, Lark as llguidance reads it, and KBNF. The text is always ASCII."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import ClassVar, NamedTuple

from ..errors import GrammarError, InvalidGrammar, LimitExceeded, UnsupportedFeature
from ..limits import Limits, Work
from . import charsets
from .analysis import cyclic_rule, nullable_nodes, references
from .dialects import Dialect
from .greedy import choose_terminals, is_regular
from .simplify import simplified
from .source import DEFAULT_LIMITS, TOKEN_STEPS, brief, error_at
from .tree import (
    ANY_CHAR,
    Alternatives,
    Chars,
    Concat,
    Grammar,
    Literal,
    Node,
    Ranges,
    Reference,
    Repeat,
    Token,
    fold,
    walk,
)

# How tightly a printed piece binds.
_CHOICE, _SEQUENCE, _REPEATED, _ATOM = range(4)

_POSTFIX = {(0, None): "*", (1, None): "+", (0, 1): "?"}
_CONTROLS = {"\n": "\\n", "\r": "\\r", "\t": "\\t"}
_LONGEST_INLINE = 2000
_DEEPEST_INLINE = 12


class _Piece(NamedTuple):
    text: str
    binding: int = _ATOM
    depth: int = 0


def _escaped(char: str, special: str = "", hidden: str = "") -> str:
    """One character in ASCII. Those in `special` get a backslash, and those in `hidden` are given by number."""
    code = ord(char)
    if char in special:
        return "\\" + char
    if " " <= char <= "~" and char not in hidden:
        return char
    # Never \x, after which XGrammar reads as many hexadecimal digits as follow.
    return _CONTROLS.get(char, f"\\u{code:04x}" if code <= 0xFFFF else f"\\U{code:08x}")


def _quoted(text: str) -> str:
    return '"' + "".join(_escaped(char, '"\\') for char in text) + '"'


def _class(ranges: Ranges, escape: Callable[[str], str]) -> str:
    listed = charsets.without(ranges, charsets.SURROGATES)
    others = charsets.without(charsets.inverted(ranges), charsets.SURROGATES)
    negated = bool(others) and charsets.contains(ranges, "\U0010ffff")
    spans = (
        escape(chr(low)) if low == high else f"{escape(chr(low))}-{escape(chr(high))}"
        for low, high in (others if negated else listed)
    )
    # Escapes go last: in a regex class, XGrammar takes a digit after one for a part of it.
    members = "".join(sorted(spans, key=lambda span: span[0] == "\\"))
    return f"[{'^' * negated}{members}]"


class _Printer:
    """Prints simplified trees. A dialect gives the spelling of the leaves."""

    GROUP: ClassVar[str] = "({})"
    SPACE: ClassVar[str] = " "

    def __init__(self, work: Work) -> None:
        self.work = work

    def leaf(self, node: Node) -> _Piece:
        raise NotImplementedError

    def print(self, node: Node) -> _Piece:
        return fold(node, self.piece)

    def piece(self, node: Node, parts: list[_Piece]) -> _Piece:
        limit = self.work.limits.max_size
        if sum(len(part.text) for part in parts) > limit:
            raise LimitExceeded(f"written out, the pattern or grammar is longer than max_size ({limit})")
        depth = 1 + max((part.depth for part in parts), default=0)
        if isinstance(node, Concat):
            piece = _Piece(self.SPACE.join(self.bound(part, _SEQUENCE) for part in parts), _SEQUENCE, depth)
        elif isinstance(node, Alternatives):
            piece = _Piece(f"{self.SPACE}|{self.SPACE}".join(part.text for part in parts), _CHOICE, depth)
        elif isinstance(node, Repeat):
            piece = self.repeat(self.bound(parts[0], _ATOM), node.least, node.most)._replace(depth=depth)
        else:
            piece = self.leaf(node)
        self.work.spend(TOKEN_STEPS + (len(piece.text) // 50 if parts else 2 * len(piece.text)))
        return piece

    def bound(self, piece: _Piece, binding: int) -> str:
        return piece.text if piece.binding >= binding else self.GROUP.format(piece.text)

    def repeat(self, atom: str, least: int, most: int | None) -> _Piece:
        count = f"{{{least}}}" if least == most else f"{{{least},{most or ''}}}"
        return _Piece(atom + _POSTFIX.get((least, most), count), _REPEATED)


class _RegexPrinter(_Printer):
    GROUP = "(?:{})"
    SPACE = ""

    def leaf(self, node: Node) -> _Piece:
        # A slash would end a Lark regex, and & or ~ may start a set operation in Rust.
        if isinstance(node, Literal):
            text = "".join(_escaped(char, "\\.+*?()|[]{}^$", "/") for char in node.text)
            return _Piece(text, _ATOM if len(node.text) == 1 else _SEQUENCE) if text else _Piece("(?:)")
        if not isinstance(node, Chars):
            raise UnsupportedFeature("a regex cannot refer to a token")
        if node.ranges == ANY_CHAR.ranges:
            return _Piece(r"[\s\S]")
        return _Piece(_class(node.ranges, partial(_escaped, special="\\[]^-", hidden="/&~")))


class _GrammarPrinter(_Printer):
    START: ClassVar[str] = "start"
    RULE: ClassVar[str]
    JOINER: ClassVar[str] = "_"

    def __init__(self, grammar: Grammar, work: Work) -> None:
        super().__init__(work)
        self.grammar = grammar
        self.regex = _RegexPrinter(work)
        self.lines: list[str] = []
        self._names: dict[str, str] = {}
        self._count = 0
        self._pieces: dict[int, _Piece] = {}

    def text(self) -> str:
        """The grammar, under a start rule that nothing refers to."""
        for name, body in self.rules():
            self.define(name, body)
        return "".join([self.RULE.format(self.START, self.name(self.grammar.start)), *reversed(self.lines)])

    def rules(self) -> Iterator[tuple[str, Node]]:
        yield from self.grammar.rules.items()

    def define(self, rule: str, body: Node) -> None:
        self.lines.append(self.RULE.format(self.name(rule), fold(body, self.piece, self._pieces).text))

    def fresh_name(self, hint: str) -> str:
        """A name that is valid in the dialect. Its number keeps it apart from all others."""
        self._count += 1
        words = re.findall("[a-z][a-z0-9]*", hint[:40].lower()) or ["rule"]
        return self.JOINER.join([*words, str(self._count)])

    def name(self, rule: str) -> str:
        if rule not in self._names:
            self._names[rule] = self.fresh_name(rule)
        return self._names[rule]

    def helper(self, body: str) -> str:
        name = self.fresh_name("part")
        self.lines.append(self.RULE.format(name, body))
        return name

    def piece(self, node: Node, parts: list[_Piece]) -> _Piece:
        if isinstance(node, Reference):
            return _Piece(self.name(node.name))
        piece = super().piece(node, parts)
        # A rule of its own keeps a shared subtree from being written many times, and nesting within any parser's reach.
        if parts and (len(piece.text) > _LONGEST_INLINE or piece.depth > _DEEPEST_INLINE):
            return _Piece(self.helper(piece.text))
        return piece

    def token(self, token: Token) -> _Piece:
        if isinstance(token.name, tuple):
            raise self.refusal(token, "a set of tokens needs the native engine")
        return _Piece("!" * token.negated + (f"<[{token.name}]>" if isinstance(token.name, int) else token.name))

    def refusal(self, token: Token, message: str) -> GrammarError:
        return error_at(self.grammar.text, token.offset, message, UnsupportedFeature)


class _GbnfPrinter(_GrammarPrinter):
    START = "root"
    RULE = "{} ::= {}\n"
    JOINER = "-"

    def leaf(self, node: Node) -> _Piece:
        if isinstance(node, Token):
            return self.token(node)
        if isinstance(node, Chars):
            return _Piece(_class(node.ranges, partial(_escaped, special="\\[]", hidden="^-")))
        assert isinstance(node, Literal)
        return _Piece(_quoted(node.text))


class _KbnfPrinter(_GrammarPrinter):
    RULE = "{} ::= {};\n"

    def __init__(self, grammar: Grammar, work: Work) -> None:
        super().__init__(grammar, work)
        self._patterns: dict[int, _Piece] = {}
        self._nullable = nullable_nodes(grammar.rules)
        if name := cyclic_rule(grammar.rules, self._nullable):
            raise UnsupportedFeature(f"the rule {brief(name)!r} can lead to itself without text, which hangs kbnf")

    def piece(self, node: Node, parts: list[_Piece]) -> _Piece:
        """A subtree without references is one regex, unless it may be empty: kbnf can lose such a regex."""
        if isinstance(node, Literal):
            self._patterns[id(node)] = self.regex.piece(node, [])
            return _Piece(_kbnf_string(node.text))
        patterns = [self._patterns[id(part)] for part in node.parts if id(part) in self._patterns]
        if isinstance(node, (Reference, Token)) or len(patterns) < len(parts):
            return super().piece(node, parts)
        pattern = self.regex.piece(node, patterns)
        if parts and (len(pattern.text) > _LONGEST_INLINE or pattern.depth > _DEEPEST_INLINE):
            return super().piece(node, parts)
        self._patterns[id(node)] = pattern
        if id(node) not in self._nullable:
            return _Piece("#" + _kbnf_string(pattern.text))
        if isinstance(node, Repeat) and id(node.part) not in self._nullable:
            pattern = patterns[0] if node.most == 1 else self.regex.piece(Repeat(node.part, 1, node.most), patterns)
            return _Piece(f"#{_kbnf_string(pattern.text)}?", _REPEATED)
        return super().piece(node, parts)

    def leaf(self, node: Node) -> _Piece:
        assert isinstance(node, Token)
        raise self.refusal(node, "KBNF cannot refer to a token")

    def repeat(self, atom: str, least: int, most: int | None) -> _Piece:
        """KBNF has no counts: rules that double each other spell one in few words."""
        if (least, most) in _POSTFIX:
            return super().repeat(atom, least, most)
        doubles = [self.helper(atom)]
        while 2 ** len(doubles) <= max(least, (most or 0) - least):
            doubles.append(self.helper(f"{doubles[-1]} {doubles[-1]}"))
        words = [double for bit, double in enumerate(doubles) if least >> bit & 1]
        if most is None:
            return _Piece(" ".join([*words, doubles[0] + "*"]), _SEQUENCE)
        # Optional runs of 1, 2, 4, ... and of the remainder add up to every count in the span.
        span = most - least
        bits = (span + 1).bit_length() - 1
        words += [double + "?" for double in doubles[:bits]]
        remainder = [double for bit, double in enumerate(doubles) if (span + 1 - 2**bits) >> bit & 1]
        return _Piece(" ".join([*words, f"({' '.join(remainder)})?"] if remainder else words), _SEQUENCE)


def _kbnf_string(text: str) -> str:
    spelled = (f"\\u{{{ord(char):x}}}" if char > "\uffff" else _escaped(char, '"\\') for char in text)
    return '"' + "".join(spelled) + '"'


class _LarkTerminalPrinter(_GrammarPrinter):
    """Prints regular trees as Lark's upper-case terminals, and the rules that they refer to likewise."""

    RULE = "{}: {}\n"

    def fresh_name(self, hint: str) -> str:
        return super().fresh_name(hint).upper()

    def leaf(self, node: Node) -> _Piece:
        if isinstance(node, Literal) and node.text.isascii() and node.text.isprintable():
            return _Piece(_quoted(node.text))
        return _Piece(f"/{self.regex.leaf(node).text}/")

    def terminal(self, node: Node) -> str:
        piece = fold(node, self.piece, self._pieces)
        return self.helper(piece.text) if node.parts else piece.text

    def definitions(self, terminals: list[Node]) -> list[str]:
        names = references(Concat(tuple(terminals)))
        defined = set()
        for name in names:
            if name not in defined:
                defined.add(name)
                body = self.grammar.rules[name]
                names += references(body)
                self.define(name, body)
        return self.lines


class _LarkPrinter(_GrammarPrinter):
    RULE = "{}: {}\n"

    def __init__(self, grammar: Grammar, work: Work) -> None:
        super().__init__(grammar, work)
        regular: set[str] = set()
        for name, body in self.grammar.rules.items():
            if fold(body, partial(is_regular, regular)):
                regular.add(name)
        self._lexed = choose_terminals(self.grammar, regular, work)
        self._terminals = _LarkTerminalPrinter(self.grammar, work)

    def text(self) -> str:
        for node in self._lexed.terminals.values():
            self._pieces[id(node)] = _Piece(self._terminals.terminal(node))
        rules = super().text() + "".join(self._terminals.definitions(list(self._lexed.terminals.values())))
        return "%llguidance {}\n" + rules  # Lark itself would prefer a terminal's earlier alternatives.

    def rules(self) -> Iterator[tuple[str, Node]]:
        yield from reversed(self._lexed.rules.items())

    def leaf(self, node: Node) -> _Piece:
        assert isinstance(node, Token)
        if node.negated:
            raise self.refusal(node, "Lark cannot negate a token")
        return self.token(node)


_PRINTERS: dict[str, type[_GrammarPrinter]] = {"gbnf": _GbnfPrinter, "lark": _LarkPrinter, "kbnf": _KbnfPrinter}


def print_regex(node: Node, *, limits: Limits = DEFAULT_LIMITS) -> str:
    """A pattern for the whole text, which Python, Rust and XGrammar read alike. Refuses lookaround."""
    if any(isinstance(part, Reference) for part in walk(node)):
        raise UnsupportedFeature("a regex cannot refer to a rule")
    work = Work(limits, "the pattern or grammar")
    return _RegexPrinter(work).print(simplified(Grammar({"": node}, ""), work.spend).rules[""]).text


def print_grammar(grammar: Grammar, dialect: Dialect, *, limits: Limits = DEFAULT_LIMITS) -> str:
    """A grammar of the same language in the dialect.

    Refuses lookaround, tokens where the dialect has none, and in KBNF rules that loop without text.
    """
    if dialect not in _PRINTERS:
        raise InvalidGrammar(f"the dialect {dialect!r} is unknown; the dialects are {', '.join(_PRINTERS)}")
    work = Work(limits, "the pattern or grammar")
    return _PRINTERS[dialect](simplified(grammar, work.spend), work).text()
