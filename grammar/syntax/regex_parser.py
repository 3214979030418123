"""Regular expressions as Python and JavaScript users write them."""

from __future__ import annotations

import re
import typing
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ..errors import UnsupportedFeature
from ..limits import Limits
from . import assertions, charsets
from .regex_classes import (
    ASCII,
    CLASS,
    DOT_ALL,
    ECMA,
    ECMA_CLASS,
    ESCAPE,
    IGNORE_CASE,
    MULTILINE,
    UNICODE,
    VERBOSE,
    Fault,
    read_class,
    read_escape,
)
from .source import DEFAULT_LIMITS, SURROGATE, TOKEN_STEPS, Source
from .tree import (
    ANY_CHAR,
    ANY_TEXT,
    EMPTY,
    NOTHING,
    START,
    Ahead,
    Behind,
    Chars,
    Concat,
    LazyRepeat,
    Literal,
    Node,
    Repeat,
    Scope,
    alternatives,
    concat,
    walk,
)

_FLAGS = {"i": IGNORE_CASE, "m": MULTILINE, "s": DOT_ALL, "x": VERBOSE, "a": ASCII, "u": UNICODE}
_SIMPLE_REPEATS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_DOT = Chars(charsets.inverted(charsets.NEWLINE))
_ECMA_DOT = Chars(charsets.inverted(charsets.ECMA_NEWLINES))
_NEEDLESS_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_JAVASCRIPT_LITERAL = re.compile(r"/\^.*/[dgimsuvy]*")
_LOOKAROUNDS = ("(?=", "(?!", "(?<=", "(?<!")
_STRAYS = {"[": "this character class is never closed", "\\": "the pattern ends in a backslash"}


@cache
def _scanner(flags: int) -> Callable[[str, int], re.Match[str] | None]:
    plain = r"(?:[^\\.\[()|*+?{^$]|\\[^0-9A-Za-z])"
    kinds = {
        "skip": r"\(\?#[^)]*\)" + (r"|[ \t-\r]+|#[^\n]*" if flags & VERBOSE else ""),
        "repeat": r"(?:[*+?]|\{(?:[0-9]+|(?=,))(?:,[0-9]*)?\})[?+]?",
        # A run stops short of a character that a quantifier follows.
        "text": ("" if flags & VERBOSE else rf"{plain}{{1,500}}(?![*+?{{]|\(\?#)|") + rf"{plain}|\{{",
        "chars": ECMA_CLASS if flags & ECMA else CLASS,
        "anchor": r"[$^]|\\[AZzbB]",
        "reference": r"\\(?:(?![1-3][0-7]{2})[1-9]|[kg][<{'])|\(\?(?:P[=>]|[(&R0-9])",
        "escape": ESCAPE,
        "flags": r"\(\?[a-zA-Z]*(?:-[a-zA-Z]+)?[:)]",
        "open": r"\((?!\?)|\(\?(?:[=!>]|<[=!]|P?<[\w$]+>|'\w+')",
        "mark": ".",
    }
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in kinds.items()), re.DOTALL).match


class _Group(NamedTuple):
    """An open group, with the state of the one around it."""

    opener: str
    offset: int
    flags: int
    branches: list[Node]
    items: list[Node]


class RegexReader:
    """Reads one pattern. `locate` maps an offset in the pattern to one in the source.

    `lead` is all that can stand before a match, where that is known.
    """

    def __init__(
        self, source: Source, flags: int = 0, locate: Callable[[int], int] = int, lead: Node | None = None
    ) -> None:
        self._lead = lead
        self._source = source
        self._flags = flags
        self._locate = locate
        self._assertions = 0
        self._is_lazy = False

    @property
    def needs_scope(self) -> bool:
        return self._assertions > 0

    def read(self, pattern: str, *, search: bool = False) -> Node:
        """The pattern's tree. The caller puts it in a `Scope` if it `needs_scope`."""
        node = self.parse(pattern)
        if search or self._assertions:
            edges = assertions.Edges(search)
            node = edges.fit(node)
            self._assertions -= edges.dropped
        return node

    def parse(self, pattern: str) -> Node:
        """The tree with all its anchors, for a pattern that has other text around it."""
        source, flags = self._source, self._flags
        scan = _scanner(flags & (ECMA | VERBOSE))
        groups: list[_Group] = []
        branches: list[Node] = []
        items: list[Node] = []
        repeatable = False
        offset = 0
        try:
            while token := scan(pattern, offset):
                source.spend(TOKEN_STEPS)
                kind, text, end = token.lastgroup, token.group(), token.end()
                if kind == "chars":
                    items.append(read_class(text, flags, source))
                elif kind == "repeat":
                    if not repeatable:
                        raise Fault(f"there is nothing for {text[0]} to repeat; write \\{text[0]} for the character")
                    items[-1] = self._repeat(items[-1], text, offset)
                elif kind == "text":
                    items.append(self._text(_NEEDLESS_ESCAPE.sub(_escaped, text) if "\\" in text else text, flags))
                elif kind == "anchor":
                    self._assertions += 1
                    items.append(assertions.anchor(text, flags))
                elif kind == "escape":
                    value = read_escape(text, flags, source)
                    items.append(self._text(chr(value), flags) if isinstance(value, int) else Chars(value))
                elif kind == "open" or kind == "flags":
                    if text[-1] != ")":
                        groups.append(_Group(text, offset, flags, branches, items))
                        source.check_nesting(len(groups), self._locate(offset))
                        branches, items = [], []
                    if kind == "flags" and text != "(?:":
                        flags = with_flags(flags, text[2:-1])
                        scan = _scanner(flags & (ECMA | VERBOSE))
                elif text == "|":
                    branches.append(concat(items))
                    items = []
                elif text == ")" and groups:
                    body = alternatives([*branches, concat(items)])
                    opener, offset, flags, branches, items = groups.pop()
                    scan = _scanner(flags & (ECMA | VERBOSE))
                    if opener in _LOOKAROUNDS[2:] and not assertions.is_short(body):
                        items = self._looked_back(items, body, negated=opener[-1] == "!", is_outermost=not groups)
                        kind = "lookbehind"
                    else:
                        items.append(body if opener == "(" else self._group(opener, body))
                elif text == ".":
                    items.append(ANY_CHAR if flags & DOT_ALL else _ECMA_DOT if flags & ECMA else _DOT)
                elif kind != "skip":
                    raise _stray(kind, text)
                if kind != "skip":
                    repeatable = bool(items) and kind not in ("repeat", "flags", "lookbehind")
                offset = end
            if groups:
                offset = groups[-1].offset
                raise Fault("this group is never closed")
        except Fault as fault:
            raise source.error(self._locate(offset + fault.offset), fault.message, fault.kind) from None
        return alternatives([*branches, concat(items)])

    def _text(self, text: str, flags: int) -> Node:
        if not text.isascii() and SURROGATE.search(text):
            if flags & ECMA:
                return NOTHING
            raise Fault("a lone surrogate is not a character")
        if flags & IGNORE_CASE:
            self._source.spend(TOKEN_STEPS * len(text))
            return charsets.any_case(text, ascii_only=bool(flags & ASCII))
        return Literal(text)

    def _repeat(self, part: Node, text: str, offset: int) -> Node:
        if text[0] == "{":
            least, comma, most = text.rstrip("?+")[1:-1].partition(",")
            node = Repeat(part, *self._source.bounds(least, most if comma else None, self._locate(offset)))
        else:
            node = Repeat(part, *_SIMPLE_REPEATS[text[0]])
        if len(text) > 1 and text[-1] == "+":
            self._assertions += 1
            return assertions.possessive(node)
        if len(text) > 1 and text[-1] == "?":
            self._is_lazy = True
            return LazyRepeat(part, node.least, node.most)
        return node

    def _looked_back(self, items: list[Node], body: Node, *, negated: bool, is_outermost: bool) -> list[Node]:
        """The items of a branch, once a lookbehind of several characters has followed them."""
        is_anchored = bool(items) and items[0] is START
        before = concat(items[is_anchored:])
        nodes = list(walk(Concat((before, body))))
        self._source.spend(5 * len(nodes))
        if self._lead is None or not is_outermost or any(isinstance(node, Ahead | Behind) for node in nodes):
            message = "a lookbehind of more than one character cannot be in a group or a grammar, or follow lookaround"
            raise Fault(message, UnsupportedFeature)
        self._assertions += not is_anchored
        return [START, assertions.ending_in(before if is_anchored else Concat((self._lead, before)), body, negated)]

    def _group(self, opener: str, body: Node) -> Node:
        if opener in _LOOKAROUNDS:
            self._assertions += 1
            if "<" not in opener:
                return assertions.lookahead(body, negated=opener[-1] == "!")
            self._source.spend(sum(2 * len(part.ranges) for part in (body, *body.parts) if hasattr(part, "ranges")))
            return assertions.lookbehind(body, negated=opener[-1] == "!")
        if opener == "(?>" and body.parts:
            if self._is_lazy:
                raise Fault("an atomic group is not supported after a lazy quantifier", UnsupportedFeature)
            self._assertions += 1
            return assertions.possessive(body)
        return body


def _escaped(escape: re.Match[str]) -> str:
    return escape[1]


def _stray(kind: str | None, text: str) -> Fault:
    if kind == "reference":
        return Fault("back-references, conditionals and recursion are not regular", UnsupportedFeature)
    if text == ")":
        return Fault("this ) closes no group; write \\) for the character")
    return Fault(_STRAYS.get(text, "this kind of group is unknown"))


def with_flags(flags: int, letters: str) -> int:
    """Flags after switches such as "i" or "s-m"."""
    on, _, off = letters.partition("-")
    for letter in on + off:
        if letter not in _FLAGS:
            raise Fault(f"the flag {letter!r} is unknown; the flags are {', '.join(_FLAGS)}")
    for letter in on:
        flags = (flags & ~(ASCII | UNICODE) if letter in "au" else flags) | _FLAGS[letter]
    for letter in off:
        flags = flags & ~_FLAGS[letter] | (ASCII if letter == "u" else 0)
    return flags


def parse_regex(
    pattern: str,
    *,
    flavor: typing.Literal["python", "ecma"] = "python",
    search: bool = False,
    limits: Limits = DEFAULT_LIMITS,
) -> Node:
    """The texts that match the pattern as a whole or, with `search`, that contain a match."""
    source = Source(pattern, limits)
    if flavor == "python" and _JAVASCRIPT_LITERAL.fullmatch(pattern):
        raise source.error(0, "write the pattern without the slashes around it, and flags at its start, as in (?i)")
    reader = RegexReader(source, ECMA if flavor == "ecma" else 0, lead=ANY_TEXT if search else EMPTY)
    node = reader.read(pattern, search=search)
    return Scope(node) if reader.needs_scope else node
