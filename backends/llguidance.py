"""The engine over llguidance."""

from __future__ import annotations

import json
import re
from ctypes import addressof, c_char
from functools import cache, partial
from typing import Any, ClassVar

from tabby_grammar import syntax
from tabby_grammar.constraints import Constraint, JsonSchema
from tabby_grammar.errors import GrammarError, InvalidGrammar, LimitExceeded
from tabby_grammar.schema_formats import FORMATS
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from .shared.document import Document, Node
from .shared.embedding import EmbeddedSchemas, StandIn
from .shared.engine import WHITESPACE_RUN, LibraryEngine
from .shared.matcher import Cursor, LibraryGrammar, Mask, TokenTable
from .shared.plain import make_plain
from .shared.request import Request
from .shared.schema import BASIC_KEYWORDS, KEYWORDS_BY_TYPE, read_schema
from .shared.trees import format_pattern, map_leaves, take_pattern

# Where text is forced, llguidance would allow only one tokenizer's spelling of it. Only Lark can say otherwise.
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
# In a composition, `whitespace_pattern` can also let whitespace in before the value. The separators cannot.
_EMBEDDED_WHITESPACE = _WHITESPACE | {
    "flexible": {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
}
# By whether \u must go. It compares keys as they are spelled, so "\u0061" would evade the schema of the key "a".
_ESCAPES: dict[bool, dict[str, Any]] = {
    False: {"json_allow_general_unicode_escapes": True},
    True: {"json_allowed_escapes": 'bfnrt"\\'},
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


def _try_token(matcher: Any, token_id: int) -> bool:
    return bool(matcher.try_consume_tokens([token_id]))


class _Cursor(Cursor):
    """It begins with the quicker `consume_token`, with which a refused token ends the matcher for good.

    At the first refusal it replays the history, and from then on tries each token before taking it.
    """

    marks_end = is_checked = True
    advance: Any = None  # The library's own method, which spares each token a call of ours.

    def __init__(self, root: Any, matcher: Any, *, is_wary: bool = False) -> None:
        self._root = root
        self._hold(matcher, is_wary)

    def _hold(self, matcher: Any, is_wary: bool) -> None:
        self._matcher, self._is_wary = matcher, is_wary
        self._compute, self._is_error = matcher.unsafe_compute_mask_ptr, matcher.is_error
        self.advance = partial(_try_token, matcher) if is_wary else matcher.consume_token

    def fill(self, mask: Mask, /) -> None:
        self._compute(addressof(_first_byte(mask)), mask.nbytes)
        if self._is_error():  # The mask then holds EOS alone.
            raise self._failure()

    def recover(self, history: list[int], token_id: int, /) -> None:
        if not self._is_wary:
            again = self._root.deep_copy()
            if not again.consume_tokens(history) or _try_token(again, token_id):
                raise self._failure()  # The token was not to blame.
            self._hold(again, is_wary=True)
        if self._is_error():
            raise self._failure()

    def is_complete(self) -> bool:
        complete = bool(self._matcher.is_accepting())
        if self._is_error():
            raise self._failure()
        return complete

    def fork(self) -> _Cursor:
        return _Cursor(self._root, self._matcher.deep_copy(), is_wary=self._is_wary)

    def undo(self, count: int, /) -> bool:
        is_done = bool(self._matcher.rollback(count))
        # It keeps its last mask by depth and lexer state, and would reuse it there after other tokens.
        self._matcher.compute_bitmask()
        return is_done

    def forced_bytes(self) -> bytes:
        # On a copy, since asking makes the matcher commit itself to those bytes.
        return bytes(self._matcher.deep_copy().compute_ff_bytes())

    def _failure(self) -> GrammarError:
        self._is_wary = True  # No replay may hide it.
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
        "composed": "with special tokens, and object or array schemas such as tool calls; no thinking budget",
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
        return self._grammar(*self._start_schema(constraint, document, _WHITESPACE, table, request), table)

    def _start_schema(
        self, constraint: JsonSchema, document: Document, spacings: dict[str, Any], table: _Table, request: Request
    ) -> tuple[Any, str]:
        """The library's matcher at the start, and the `%json` expression that it was made from."""
        nodes = document.as_read
        if not constraint.extra_keys:
            make_plain(document, request, extra_keys=False)
            nodes = list(document.nodes())
        for node in nodes:
            _adapt(node, request)
        options = spacings[constraint.whitespace] | _ESCAPES[any(map(_tells_keys_apart, nodes))]

        def expression(node: Node) -> str:
            return "%json " + json.dumps({**document.data(node, prune=False), "x-guidance": options})

        are_patterns_rewritten = False
        while True:
            text = expression(document.root)
            root = self._start(f"start: {text}", table, request)
            if not root.is_error():
                return root, text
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
            find_fault = self._llg.LLMatcher.validate_grammar
            alone = (pair for pair in suspects[:20] if find_fault(f"start: {expression(pair[0])}"))
            node, keyword = next(alone, suspects[0])
            request.waive(f"this {keyword}: {problem}", f"{node.place}/{keyword}")
            for node, keyword in suspects:
                _leave_out(node, keyword)

    def compile_composition(self, constraint: Constraint, table: _Table, request: Request) -> LibraryGrammar:
        from tabby_grammar.compose import to_grammar

        def expression(schema: JsonSchema, place: str | None) -> str:
            try:
                self.check_key_order(schema, request)
                document = read_schema(schema, _KEYWORDS, request)
                if not document.is_bracketed(document.root):
                    raise request.refusal("a schema in a composition unless its type is object or array")
                return self._start_schema(schema, document, _EMBEDDED_WHITESPACE, table, request)[1]
            except GrammarError as error:
                inner = (error.place or "").removeprefix("#")
                raise type(error)(error.message, place + inner if place else error.place) from None

        schemas = EmbeddedSchemas(len(table.texts))
        grammar = request.shallow(to_grammar(constraint, request.limits, table.vocabulary, schemas.stand_in))
        if schemas.places:
            schemas.check_rivals(grammar, request)
        text, named = self._print(grammar, table, request)
        return self._compile_lark(schemas.put_in(text, expression), named, table, request)

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, request: Request) -> LibraryGrammar:
        return self._compile_lark(*self._print(grammar, table, request), table, request)

    def _print(self, grammar: tree.Grammar, table: _Table, request: Request) -> tuple[str, frozenset[int]]:
        """The grammar in Lark, and the special tokens that it names."""
        named: set[int] = set()

        def by_id(leaf: tree.Node) -> tree.Node:
            if not isinstance(leaf, tree.Token) or isinstance(leaf, StandIn):
                return leaf
            token_id = leaf.name if isinstance(leaf.name, int) else table.vocabulary.special_id(leaf.name)
            if token_id not in table.vocabulary.special_ids or token_id in table.end_ids:
                raise request.refusal(f"the token {leaf.name}, which ends the output or is not a special token")
            named.add(token_id)
            return tree.Token(token_id, leaf.negated, leaf.offset)

        rules = {name: map_leaves(rule, by_id) for name, rule in grammar.rules.items()}
        text = syntax.print_grammar(tree.Grammar(rules, grammar.start, grammar.text), "lark", limits=request.limits)
        return text, frozenset(named)

    def _compile_lark(self, text: str, named: frozenset[int], table: _Table, request: Request) -> LibraryGrammar:
        root = self._start(text, table, request)
        if root.is_error():
            problem = _problem(root)
            raise _limit_error(problem) or request.refusal(f"this constraint: {problem}")
        return self._grammar(root, text, table, named)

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
        return LibraryGrammar(
            self.name, table, lambda: _Cursor(root, root.deep_copy()), 100_000 + 50 * len(text), named
        )


def _adapt(node: Node, request: Request) -> None:
    if "format" in node and node["format"] not in _OWN_FORMATS:
        node["allOf"] = [*node.get("allOf", ()), Node.at(node.place, _format_keywords(node.pop("format")))]
    if "minProperties" in node and _may_count_a_key_twice(node):
        request.waive("minProperties that undeclared keys must make up", f"{node.place}/minProperties")


def _may_count_a_key_twice(node: Node) -> bool:
    is_open = node.get("additionalProperties") is not False or "patternProperties" in node
    return is_open and node["minProperties"] > len(set(node.get("required", ()))) + 1


def _tells_keys_apart(node: Node) -> bool:
    """Whether a key's text picks its value's schema, in an object that takes any key."""
    return ("properties" in node or "patternProperties" in node) and node.get("additionalProperties") is not False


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
