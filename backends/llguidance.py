"""The engine over llguidance."""

from __future__ import annotations

import json
import re
from ctypes import addressof, c_char
from functools import cache
from typing import Any, ClassVar

from tabby_grammar import syntax
from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import GrammarError, InvalidGrammar, LimitExceeded
from tabby_grammar.schema_formats import FORMATS
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from .shared.engine import WHITESPACE_RUN, LibraryEngine
from .shared.matcher import Cursor, LibraryGrammar, Mask, TokenTable
from .shared.plain import make_plain
from .shared.request import Request
from .shared.schema import BASIC_KEYWORDS, KEYWORDS_BY_TYPE, Document, Node, read_schema
from .shared.trees import format_pattern, map_leaves, take_pattern

# Where text is forced, llguidance would allow only one tokenizer's spelling of it.
_HEADER = '%llguidance {"no_forcing": true}\n'
_KEYWORDS = BASIC_KEYWORDS.union(
    KEYWORDS_BY_TYPE["number"], ("prefixItems", "patternProperties", "minProperties", "maxProperties")
)
# It lacks the other formats, or is lax about leap days and leap seconds.
_OWN_FORMATS = ("duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid")
_WHITESPACE: dict[str, dict[str, Any]] = {
    "flexible": {"whitespace_pattern": rf"[ \t\n\r]{{1,{WHITESPACE_RUN}}}"},
    "compact": {"whitespace_flexible": False},
    "spaced": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
}
# A phrase of llguidance's errors, and the limit behind it.
_LIMITS = {
    r"row has \d+ items": "max_parser_items",
    "too many states": "max_states",
    "too many items|too many expressions|ParserTooComplex|LexerTooComplex": "max_mask_work",
    "fuel|too (big|large)": "max_compile_work",
    "recursion limit|too (many nested|deep)": "max_nesting",
}
# What it refuses only in some schemas, by a phrase of the error.
_PARTLY_ENFORCED = {
    "oneOf": ("oneOf",),
    "patternProperties": ("patternProperties",),
    "min/maxProperties": ("minProperties", "maxProperties"),
    "regex": ("patternProperties", "pattern"),
    "multipleOf": ("multipleOf",),
}
_first_byte: Any = c_char.from_buffer  # Its address is `mask.ctypes.data`, at a fifth of the cost.


class _Tokens:
    """What `TokenizerWrapper` reads. It must not hold the `LLTokenizer`: that cycle is never collected."""

    bos_token_id = None

    def __init__(self, table: TokenTable) -> None:
        self.tokens = table.texts
        self.eos_token_id = table.end_ids[0]

    def __call__(self, text: bytes) -> list[int]:
        return []  # Only forced text is tokenized, and nothing is forced.


class _Table(TokenTable):
    tokenizer: Any


class _Cursor(Cursor):
    marks_end = reports_dead_ends = True

    def __init__(self, matcher: Any) -> None:
        self._matcher = matcher
        self._compute, self._is_error = matcher.unsafe_compute_mask_ptr, matcher.is_error
        self._consume = matcher.try_consume_tokens

    def fill(self, mask: Mask, /) -> None:
        self._compute(addressof(_first_byte(mask)), mask.nbytes)
        if self._is_error():  # The mask then holds EOS alone.
            raise self._failure()

    def advance(self, token_id: int, /) -> bool:
        # `consume_token` is quicker, but a token that is not allowed ends the matcher for good.
        if self._consume([token_id]):
            return True
        if self._is_error():
            raise self._failure()
        return False

    def is_complete(self) -> bool:
        complete = bool(self._matcher.is_accepting())
        if self._is_error():
            raise self._failure()
        return complete

    def fork(self) -> _Cursor:
        return _Cursor(self._matcher.deep_copy())

    def undo(self, count: int, /) -> bool:
        return bool(self._matcher.rollback(count))

    def forced_bytes(self) -> bytes:
        # On a copy, since asking makes the matcher commit itself to those bytes.
        return bytes(self._matcher.deep_copy().compute_ff_bytes())

    def _failure(self) -> GrammarError:
        problem = _problem(self._matcher)
        return _limit_error(problem) or GrammarError(f"llguidance failed: {problem}")


class LLGuidanceEngine(LibraryEngine[_Table]):
    name = "llguidance"
    summary = "llguidance: a lazy lexer and an Earley parser in Rust"
    supports: ClassVar = {
        "JsonSchema": "all but not, if, contains, uniqueItems, propertyNames, dependencies, unevaluated* "
        "and overlapping oneOf",
        "Regex": "without lookaround",
        "Choice": "all",
        "Ebnf": "all three dialects, with special tokens",
        "composed": "with special tokens; without a schema or a budget inside",
    }

    def __init__(self) -> None:
        self._llg = self.require("llguidance")

    def prepare(self, vocabulary: Vocabulary, /) -> _Table:
        table = _Table(vocabulary)
        wrapper = self._llg.TokenizerWrapper(_Tokens(table))
        table.tokenizer = self._llg.LLTokenizer(wrapper, eos_token=list(table.end_ids))
        return table

    def compile_schema(self, constraint: JsonSchema, table: _Table, request: Request) -> LibraryGrammar:
        document = read_schema(constraint, _KEYWORDS, request)
        if not constraint.extra_keys:
            make_plain(document, request, extra_keys=False)
        for node in document.nodes() if '"format"' in constraint.text else ():
            if "format" in node and node["format"] not in _OWN_FORMATS:
                node["allOf"] = [*node.get("allOf", ()), Node.at(node.place, _format_keywords(node.pop("format")))]
        options = {
            **_WHITESPACE[constraint.whitespace],
            "json_allow_general_unicode_escapes": True,
        }

        def lark(schema: dict[str, Any]) -> str:
            return "start: %json " + json.dumps({**schema, "x-guidance": options})

        are_patterns_rewritten = False
        while True:
            text = lark(document.data())
            root = self._start(text, table, request)
            if not root.is_error():
                return self._grammar(root, text, table)
            problem = _problem(root)
            if "Unsatisfiable" in problem:
                raise InvalidGrammar(f"nothing satisfies the schema: {problem.partition(': ')[2]}")
            if "regex" in problem and not are_patterns_rewritten:
                # Rust reads less than ECMA-262 does. Our parser takes the rest, and says what is wrong with a typo.
                for node in document.nodes():
                    _rewrite_pattern(node, request)
                are_patterns_rewritten = True
                continue
            suspects = _suspects(document, problem)
            if not suspects:
                raise _limit_error(problem) or request.refusal(f"this schema: {problem}")
            # It names no place, so the innermost subschema that fails alone is blamed.
            alone = (
                pair for pair in suspects[:20] if self._llg.LLMatcher.validate_grammar(lark(document.data(pair[0])))
            )
            node, keyword = next(alone, suspects[0])
            request.waive(f"this {keyword}: {problem}", f"{node.place}/{keyword}")
            for node, keyword in suspects:
                _leave_out(node, keyword)

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, request: Request) -> LibraryGrammar:
        named: set[int] = set()

        def by_id(leaf: tree.Node) -> tree.Node:
            if not isinstance(leaf, tree.Token):
                return leaf
            token_id = leaf.name if isinstance(leaf.name, int) else table.vocabulary.special_id(leaf.name)
            if token_id not in table.vocabulary.special_ids or token_id in table.end_ids:
                raise request.refusal(f"the token {leaf.name}, which ends the output or is not a special token")
            named.add(token_id)
            return tree.Token(token_id, leaf.negated, leaf.offset)

        rules = {name: map_leaves(rule, by_id) for name, rule in grammar.rules.items()}
        text = syntax.print_grammar(tree.Grammar(rules, grammar.start, grammar.text), "lark", limits=request.limits)
        root = self._start(text, table, request)
        if root.is_error():
            problem = _problem(root)
            raise _limit_error(problem) or request.refusal(f"this constraint: {problem}")
        return self._grammar(root, text, table, frozenset(named))

    def _start(self, lark: str, table: _Table, request: Request) -> Any:
        limits = request.limits
        # The divisors make our defaults llguidance's own, or more where split terminals need it.
        budget = self._llg.LLParserLimits(
            max_items_in_row=limits.max_parser_items,
            max_lexer_states=limits.max_states // 4,
            initial_lexer_fuel=limits.max_compile_work // 5,
            max_grammar_size=limits.max_compile_work // 10,
            step_lexer_fuel=limits.max_mask_work // 5,
            step_max_items=limits.max_mask_work,
            verbose_errors=False,
        )
        return self._llg.LLMatcher(table.tokenizer, _HEADER + lark, log_level=0, limits=budget)

    def _grammar(self, root: Any, text: str, table: _Table, named: frozenset[int] = frozenset()) -> LibraryGrammar:
        return LibraryGrammar(self.name, table, lambda: _Cursor(root.deep_copy()), 100_000 + 50 * len(text), named)


@cache
def _format_keywords(name: str) -> dict[str, Any]:
    longest = FORMATS[name].longest
    return {"pattern": f"^(?:{syntax.print_regex(format_pattern(name))})$"} | (
        {"maxLength": longest} if longest else {}
    )


def _rewrite_pattern(node: Node, request: Request) -> None:
    if "pattern" in node:
        alone = Node.at(node.place, {"pattern": node.pop("pattern")})
        if (pattern := take_pattern(alone, request, syntax.print_regex)) is not None:
            node["pattern"] = f"^(?:{pattern})$"


def _problem(matcher: Any) -> str:
    """The error without its place in, and excerpt of, the text that we printed."""
    text = re.split(r"\n +\d+ \| |\n<non-verbose", matcher.get_error())[0]
    return " ".join(re.sub(r"^at \d+\(\d+\): (failed to compile JSON schema: )?", "", text).split())[:300]


def _limit_error(problem: str) -> LimitExceeded | None:
    limit = next((limit for phrase, limit in _LIMITS.items() if re.search(phrase, problem, re.IGNORECASE)), None)
    return LimitExceeded(f"llguidance needs more than {limit} allows: {problem}") if limit else None


def _suspects(document: Document, problem: str) -> list[tuple[Node, str]]:
    """The uses of the keywords that an error is about, children first."""
    keywords = next((keywords for phrase, keywords in _PARTLY_ENFORCED.items() if phrase in problem), ())
    return [(node, keyword) for node in document.nodes() for keyword in keywords if keyword in node][::-1]


def _leave_out(node: Node, keyword: str) -> None:
    value = node.pop(keyword)
    if keyword == "oneOf":
        node["allOf"] = [*node.get("allOf", ()), Node.at(node.place, {"anyOf": value})]
    elif keyword == "patternProperties":
        node.pop("additionalProperties", None)
