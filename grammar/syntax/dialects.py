"""Telling the grammar dialects apart, and reading any of them."""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Literal

from ..errors import GrammarError, InvalidGrammar
from ..limits import Limits
from .dialect_reader import Reader
from .gbnf import GbnfReader
from .kbnf import KbnfReader
from .lark import LarkReader
from .source import DEFAULT_LIMITS, Source
from .tree import Grammar

Dialect = Literal["gbnf", "lark", "kbnf"]

_READERS: dict[str, type[Reader]] = {"gbnf": GbnfReader, "lark": LarkReader, "kbnf": KbnfReader}
_PREAMBLE = re.compile(r"(?:[\s\ufeff]+|(?:#|//)[^\r\n]*|\(\*.*?\*\)){0,200000}", re.DOTALL)
_BNF_HEAD = re.compile(r"[\w-]+\s*::=")
_LARK_HEAD = re.compile(r"%[a-z]|[!?]{0,2}[\w-]+[ \t]*(?:\{[\w\s,]*\}[ \t]*|\[[^\]]*\])?(?:\.-?[0-9]+[ \t]*)?:(?!=)")
_ROOT_RULE = re.compile(r"(?<![\w-])root\s*::=")
_KBNF_SIGNS = re.compile(r"""(?m);[ \t\r]*$|\(\*|#(?:e|ex|substrs)?["']""")
_SLIPS = (
    (r"""[{\[]\s*["'{}]""", "this is JSON, not a grammar; send it as a JSON schema"),
    (r"```", "remove the Markdown code fence around the grammar"),
    (r"<[\w -]+>\s*::=", "write rule names without angle brackets, and begin at: root ::= ..."),
    (r"[\w-]+\s*(?::?=|->|<-)", "a rule is defined with ::= in GBNF and KBNF, and with : in Lark"),
    (r"\S+\.(?:gbnf|lark|kbnf|ebnf)\s*\Z", "this is the name of a file; send the text in it"),
    (r"\Z", "the grammar is empty"),
    (r"", "expected a rule, such as root ::= ... (GBNF) or start: ... (Lark); if this is a regex, send it as one"),
)


def detect_dialect(text: str, *, limits: Limits = DEFAULT_LIMITS) -> Dialect:
    """The dialect that a grammar is written in. Raises InvalidGrammar, with a hint, if it is in none."""
    source = Source(text, limits)
    preamble = _PREAMBLE.match(text)
    first = preamble.end() if preamble else 0
    if _LARK_HEAD.match(text, first) and not _BNF_HEAD.match(text, first):
        return "lark"
    if text.rstrip().endswith((";", "*)")) and _is_kbnf(source):
        return "kbnf"
    if not _BNF_HEAD.match(text, first):
        raise _slip(source, first)
    # The text may be a broken grammar of either dialect: choose the one whose errors will make sense.
    return "kbnf" if _KBNF_SIGNS.search(text) and not _ROOT_RULE.search(text) else "gbnf"


def _is_kbnf(source: Source) -> bool:
    """Whether it is KBNF lexemes, and semicolons end its rules. GBNF has none but in strings, classes and comments."""
    kinds = [lexeme.kind for lexeme in KbnfReader(source).lexemes]
    after_semicolons = {following for kind, following in pairwise(kinds) if kind == ";"}
    return kinds[0] == "head" and "end" in after_semicolons and after_semicolons <= {"head", "end"}


def _slip(source: Source, first: int) -> GrammarError:
    return source.error(first, next(hint for start, hint in _SLIPS if re.compile(start).match(source.text, first)))


def parse_grammar(text: str, dialect: Dialect | None = None, *, limits: Limits = DEFAULT_LIMITS) -> Grammar:
    """Read a grammar. Every rule that it refers to exists, and its start rule can finish."""
    return reader_for(text, dialect, limits).read()


def reader_for(text: str, dialect: Dialect | None, limits: Limits) -> Reader:
    source = Source(text, limits)
    if dialect is not None and dialect not in _READERS:
        raise InvalidGrammar(f"the dialect {dialect!r} is unknown; the dialects are {', '.join(_READERS)}")
    return _READERS[dialect or detect_dialect(text, limits=limits)](source)
