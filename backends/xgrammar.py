"""The engine over XGrammar."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar

import numpy as np

from tabby_grammar import syntax
from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import InvalidGrammar
from tabby_grammar.limits import Work
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from .libraries.base import WHITESPACE_RUN, LibraryEngine
from .libraries.compilation import Compilation
from .libraries.doubles import INWARDS, check_values, fit_bounds
from .libraries.matcher import Cursor, LibraryGrammar, Mask, TokenTable, write_ids
from .libraries.plain_schema import make_plain
from .libraries.repeated_keys import with_unique_keys
from .libraries.schema import BASIC_KEYWORDS, read_schema
from .libraries.trees import json_regex, needs_escape, take_pattern

_KEYWORDS = BASIC_KEYWORDS.union(INWARDS, ("prefixItems",))
_WHITESPACE: dict[str, dict[str, Any]] = {
    "flexible": {"max_whitespace_cnt": WHITESPACE_RUN},
    "compact": {"any_whitespace": False, "separators": (",", ":")},
    "spaced": {"any_whitespace": False, "separators": (", ", ": ")},
}
_BY_ESCAPE = r' | ("\\" basic_escape basic_string_sub)'
_REGEX_PIECE = re.compile(r"\\U.{8}|\\.|\[(?:\\.|[^\\\]])*\]|\(\?|\?")
_CACHE_BYTES = 64 << 20  # By default the compiler keeps every grammar for ever.
# Its negated classes admit surrogates, which UTF-8 forbids: this byte followed by one of those.
_SURROGATE_LEAD, _SURROGATE_REST = b"\xed", rb"[\xa0-\xbf]"


class _Table(TokenTable):
    compiler: Any

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        whole, rest = re.compile(_SURROGATE_LEAD + _SURROGATE_REST).search, re.compile(_SURROGATE_REST).match
        self.texts = [b"" if whole(text) else text for text in self.texts]
        self.leads = frozenset(i for i, text in enumerate(self.texts) if text.endswith(_SURROGATE_LEAD))
        self.rests = frozenset(i for i, text in enumerate(self.texts) if rest(text))
        self.rest_mask = np.empty(self.words, np.int32)
        write_ids(self.rests, self.rest_mask)


class _Cursor(Cursor):
    marks_end = True

    def __init__(self, matcher: Any, table: _Table, after_lead: list[bool]) -> None:
        self._matcher, self._table, self._after_lead = matcher, table, after_lead

    def fill(self, mask: Mask, /) -> None:
        self._matcher.fill_next_token_bitmask(mask)
        if self._after_lead[-1]:
            mask &= ~self._table.rest_mask

    def advance(self, token_id: int, /) -> bool:
        if (self._after_lead[-1] and token_id in self._table.rests) or not self._matcher.accept_token(token_id):
            return False
        self._after_lead.append(token_id in self._table.leads)
        return True

    def is_complete(self) -> bool:
        return bool(self._matcher.is_completed())

    def fork(self) -> _Cursor:
        return _Cursor(self._matcher.fork(), self._table, self._after_lead.copy())

    def undo(self, count: int, /) -> bool:
        self._matcher.rollback(count)
        del self._after_lead[-count:]
        return True


class XGrammarEngine(LibraryEngine[_Table]):
    name = "xgrammar"
    summary = "XGrammar: an Earley parser in C++ with cached masks; imports torch"
    supports: ClassVar = {
        "JsonSchema": "types, enums, ranges, lengths, patterns, formats, recursion, disjoint oneOf",
        "Regex": "without lookaround",
        "Choice": "all",
        "Ebnf": "all three dialects",
        "composed": "without special tokens, a schema or a budget inside",
    }

    def __init__(self) -> None:
        self._xgr = self.require("xgrammar")

    def prepare(self, vocabulary: Vocabulary, /) -> _Table:
        table = _Table(vocabulary)
        # Padded to whole words, or it would set the last word's bits beyond the vocabulary.
        padding = [b""] * (32 * table.words - len(table.texts))
        tokens = self._xgr.TokenizerInfo(table.texts + padding, stop_token_ids=list(table.end_ids))
        # Dynamic: masks are worked out when first needed, since working out all of them can take minutes.
        table.compiler = self._xgr.GrammarCompiler(
            tokens, max_threads=1, cache_limit_bytes=_CACHE_BYTES, enable_dynamic_compilation=True
        )
        return table

    def compile_schema(self, constraint: JsonSchema, table: _Table, compilation: Compilation) -> LibraryGrammar:
        document = read_schema(constraint, _KEYWORDS, compilation)
        make_plain(document, compilation, extra_keys=constraint.extra_keys)
        work, needs_mending = Work(compilation.limits, "giving xgrammar so many keys or such counts"), False
        for node in document.nodes():
            work.spend(_square(len(node.get("properties", ()))))
            fit_bounds(node, compilation)
            check_values(node, 2**63 - 1, compilation)
            if (pattern := take_pattern(node, compilation, partial(_regex, work))) is not None:
                node["pattern"] = f"^{pattern}$"
            if any(needs_escape(key) or not key.isascii() for key in node.get("properties", ())):
                node["additionalProperties"] = False  # It would take such a key for an undeclared one as well.
            is_open = node.get("properties") and node.get("additionalProperties") is not False
            needs_mending = needs_mending or bool(is_open) or "minLength" in node or "maxLength" in node
        text = json.dumps(document.data(), ensure_ascii=False)
        options = _WHITESPACE[compilation.whitespace_of(constraint)]

        def compile_() -> Any:
            if not needs_mending:
                return table.compiler.compile_json_schema(text, strict_mode=False, **options)
            grammar = self._xgr.Grammar.from_json_schema(text, strict_mode=False, **options)
            return table.compiler.compile_grammar(_mended(str(grammar)))

        return with_unique_keys(self._build(table, compilation, compile_), document)

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, compilation: Compilation) -> LibraryGrammar:
        if any(isinstance(node, tree.Token) for rule in grammar.rules.values() for node in tree.walk(rule)):
            raise compilation.refusal("a grammar that names tokens")
        text = syntax.print_grammar(grammar, "gbnf", limits=compilation.limits)
        return self._build(table, compilation, lambda: table.compiler.compile_grammar(text))

    def _build(self, table: _Table, compilation: Compilation, compile_: Callable[[], Any]) -> LibraryGrammar:
        try:
            compiled = compile_()
        except RuntimeError as error:
            problem = re.sub(r"^.*?\.cc:\d+: ", "", str(error).strip())[:300]
            if re.search("greater than|Invalid range", problem):
                raise InvalidGrammar(f"nothing satisfies the schema: {problem}") from None
            raise compilation.refusal(f"this constraint: {problem}") from None
        start = self._xgr.GrammarMatcher
        return LibraryGrammar(
            self.name, table, lambda: _Cursor(start(compiled), table, [False]), compiled.memory_size_bytes
        )


def _square(size: int) -> int:
    """XGrammar's time grows with the square of an object's keys, and of a pattern with its counts unrolled."""
    return 5 * size**2


def _regex(work: Work, pattern: tree.Node) -> str:
    def span(node: tree.Node, parts: list[int]) -> int:
        if isinstance(node, tree.Repeat):
            return parts[0] * (node.most or node.least + 1)
        return max(parts) if isinstance(node, tree.Alternatives) else sum(parts) or 1

    work.spend(_square(tree.fold(pattern, span)))
    return _REGEX_PIECE.sub(_respelled, json_regex(tree.fold(pattern, _without_empty_branch)))


def _without_empty_branch(node: tree.Node, parts: list[tree.Node]) -> tree.Node:
    others = [part for part in parts if part != tree.EMPTY]
    if isinstance(node, tree.Alternatives) and 0 < len(others) < len(parts):
        return tree.optional(tree.alternatives(others))
    return tree.with_parts(node, parts) if parts else node


def _respelled(piece: re.Match[str]) -> str:
    if piece[0] == "?":
        return "{0,1}"  # In a schema, (ab+)? and (ab+|) would admit "b", and \U would be the letter U.
    return re.sub(r"\\(?:U(.{8})|.)", lambda escape: chr(int(escape[1], 16)) if escape[1] else escape[0], piece[0])


def _mended(grammar: str) -> str:
    """XGrammar's rules for a schema, less the invalid texts that they admit."""
    # An undeclared key may leave the declared ones by an escape, so "\u0061" would evade the schema of the key "a".
    grammar = re.sub(r"(?m)^(?!basic_string_sub ).*", lambda rule: rule[0].replace(_BY_ESCAPE, ""), grammar)
    # A string of bounded length admits raw control characters.
    grammar = grammar.replace(r"[^\"\\\r\n]", r"[^\0-\x1f\"\\]")
    # It prints two digits after \x, but would read as many as follow.
    return re.sub(r"\\(.)", lambda escape: r"\u00" if escape[1] == "x" else escape[0], grammar)
