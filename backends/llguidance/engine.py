"""Constraints as llguidance's grammars."""

from __future__ import annotations

import json
import re
from functools import partial
from importlib.metadata import version
from typing import Any, ClassVar

from tabby_grammar import syntax
from tabby_grammar.constraints import Constraint, JsonSchema
from tabby_grammar.errors import GrammarError, InvalidGrammar
from tabby_grammar.limits import Limits
from tabby_grammar.schema.document import KEYWORDS_BY_TYPE
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from ..libraries.base import WHITESPACE_RUN, LibraryEngine
from ..libraries.compilation import Compilation
from ..libraries.embedding import EmbeddedSchemas, StandIn
from ..libraries.matcher import LibraryGrammar, TokenTable
from ..libraries.repeated_keys import with_unique_keys
from ..libraries.schema import BASIC_KEYWORDS, read_schema
from ..libraries.schema_graph import Document, Node
from ..libraries.trees import map_leaves
from .cursor import MatcherCursor
from .error_mapping import limit_error, problem_of
from .schemas import adapted, leave_out

# Where text is forced, llguidance would allow only one tokenizer's spelling of it.
_HEADER = '%llguidance {"no_forcing": true}\n'
_KEYWORDS = BASIC_KEYWORDS.union(
    KEYWORDS_BY_TYPE["number"], ("prefixItems", "patternProperties", "minProperties", "maxProperties")
)
_SPACES = rf"[ \t\n\r]{{1,{WHITESPACE_RUN}}}"
_WHITESPACE: dict[str, dict[str, Any]] = {
    "flexible": {"whitespace_pattern": _SPACES},
    "compact": {"whitespace_flexible": False},
    "spaced": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
}
# In a composition, `whitespace_pattern` can also let whitespace in before the value. The separators cannot.
_EMBEDDED_WHITESPACE = _WHITESPACE | {
    "flexible": {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
}
# It compares keys as they are spelled, so "\u0061" would evade the schema of the key "a".
_NO_UNICODE_ESCAPES = {"json_allowed_escapes": 'bfnrt"\\'}
# What it refuses only in some schemas, by a phrase of the error.
_PARTLY_ENFORCED = {
    "oneOf": ("oneOf",),
    "patternProperties": ("patternProperties",),
    "min/maxProperties": ("minProperties", "maxProperties"),
    "regex": ("patternProperties", "pattern"),
    "multipleOf": ("multipleOf",),
}


class _Tokens:
    """What `TokenizerWrapper` reads. It must not hold the `LLTokenizer`: that cycle is never collected."""

    bos_token_id = None

    def __init__(self, table: _Table) -> None:
        self.tokens = table.texts
        self.eos_token_id = table.end_ids[0]

    def __call__(self, text: bytes) -> list[int]:
        return []  # Only forced text is tokenized, and forcing is off.


class _Table(TokenTable):
    def __init__(self, vocabulary: Vocabulary, llg: Any) -> None:
        super().__init__(vocabulary)
        self.tokenizer = llg.LLTokenizer(
            llg.TokenizerWrapper(_Tokens(self)),
            eos_token=list(self.end_ids),
            # A slice of the vocabulary is allowed whole if the grammar takes all that its pattern does.
            slices=[_SPACES, *(pattern for pattern in llg.LLTokenizer.general_slices() if not re.match(pattern, "\n"))],
        )


class LLGuidanceEngine(LibraryEngine[_Table]):
    name = "llguidance"
    caveat = "inside a composition, an object can repeat an undeclared key"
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
        # vLLM pins 1.7, which lacks this option, and so has \u escapes only for control characters.
        self._escapes = {} if version("llguidance").startswith("1.7.") else {"json_allow_general_unicode_escapes": True}

    def prepare(self, vocabulary: Vocabulary, /) -> _Table:
        return _Table(vocabulary, self._llg)

    def compile_schema(self, constraint: JsonSchema, table: _Table, compilation: Compilation) -> LibraryGrammar:
        document = read_schema(constraint, _KEYWORDS, compilation)
        document = adapted(document, constraint.extra_keys, compilation, counts_keys=True)
        options = _WHITESPACE[compilation.whitespace_of(constraint)] | self._escapes_for(document)
        return with_unique_keys(
            self._grammar(*self._start_schema(document, options, table, compilation), table), document
        )

    def _escapes_for(self, document: Document) -> dict[str, Any]:
        return _NO_UNICODE_ESCAPES if any(map(_tells_keys_apart, document.nodes())) else self._escapes

    def _start_schema(
        self, document: Document, options: dict[str, Any], table: _Table, compilation: Compilation
    ) -> tuple[Any, str]:
        """The library's matcher at the start, and the `%json` expression that it was made from."""

        def expression(node: Node) -> str:
            return "%json " + _write(document, node, options)

        while True:
            text = expression(document.root)
            root = self._matcher(f"{_HEADER}start: {text}", table, compilation)
            if not root.is_error():
                return root, text
            problem = problem_of(root)
            if "Unsatisfiable" in problem:
                raise InvalidGrammar(f"nothing satisfies the schema: {problem.partition(': ')[2]}")
            suspects = _suspects(document, problem)
            if not suspects:
                raise limit_error(problem) or compilation.refusal(f"this schema: {problem}")
            # It names no place, so the innermost subschema that fails alone is blamed.
            find_fault = self._llg.LLMatcher.validate_grammar
            alone = (pair for pair in suspects[:20] if find_fault(f"start: {expression(pair[0])}"))
            node, keyword = next(alone, suspects[0])
            compilation.waive(f"this {keyword}: {problem}", f"{node.place}/{keyword}")
            for node, keyword in suspects:
                leave_out(node, keyword)

    def compile_composition(self, constraint: Constraint, table: _Table, compilation: Compilation) -> LibraryGrammar:
        from tabby_grammar.compose import to_grammar

        def expression(schema: JsonSchema, place: str | None) -> str:
            try:
                self.check_key_order(schema, compilation)
                document = read_schema(schema, _KEYWORDS, compilation)
                if not document.is_bracketed(document.root):
                    raise compilation.refusal("a schema in a composition unless its type is object or array")
                document = adapted(document, schema.extra_keys, compilation, counts_keys=False)
                options = _EMBEDDED_WHITESPACE[compilation.whitespace_of(schema)] | self._escapes_for(document)
                return self._start_schema(document, options, table, compilation)[1]
            except GrammarError as error:
                inner = (error.place or "").removeprefix("#")
                raise type(error)(error.message, place + inner if place else error.place) from None

        schemas = EmbeddedSchemas(len(table.texts))
        grammar = compilation.shallow(to_grammar(constraint, compilation.limits, table.vocabulary, schemas.stand_in))
        if schemas.places:
            schemas.check_rivals(grammar, compilation)
        text, named = self._print(grammar, table, compilation)
        return self._compile_lark(schemas.put_in(text, expression), named, table, compilation)

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, compilation: Compilation) -> LibraryGrammar:
        return self._compile_lark(*self._print(grammar, table, compilation), table, compilation)

    def _print(self, grammar: tree.Grammar, table: _Table, compilation: Compilation) -> tuple[str, frozenset[int]]:
        """The grammar in Lark, and the special tokens that it names."""
        named: set[int] = set()

        def by_id(leaf: tree.Node) -> tree.Node:
            if not isinstance(leaf, tree.Token) or isinstance(leaf, StandIn):
                return leaf
            if isinstance(leaf.name, tuple):
                raise compilation.refusal("a set of tokens")
            token_id = leaf.name if isinstance(leaf.name, int) else table.vocabulary.special_id(leaf.name)
            if token_id not in table.vocabulary.special_ids or token_id in table.end_ids:
                raise compilation.refusal(f"the token {leaf.name}, which ends the output or is not a special token")
            named.add(token_id)
            return tree.Token(token_id, leaf.negated, leaf.offset)

        rules = {name: map_leaves(rule, by_id) for name, rule in grammar.rules.items()}
        text = syntax.print_grammar(tree.Grammar(rules, grammar.start, grammar.text), "lark", limits=compilation.limits)
        return text, frozenset(named)

    def _compile_lark(
        self, text: str, named: frozenset[int], table: _Table, compilation: Compilation
    ) -> LibraryGrammar:
        root = self._matcher(_HEADER + text, table, compilation)
        if root.is_error():
            problem = problem_of(root)
            raise limit_error(problem) or compilation.refusal(f"this constraint: {problem}")
        return self._grammar(root, text, table, named)

    def _matcher(self, grammar: str, table: _Table, compilation: Compilation) -> Any:
        return self._llg.LLMatcher(table.tokenizer, grammar, log_level=0, limits=_budget(self._llg, compilation.limits))

    def _grammar(self, root: Any, text: str, table: _Table, named: frozenset[int] = frozenset()) -> LibraryGrammar:
        return LibraryGrammar(self.name, table, partial(MatcherCursor, root), 100_000 + 50 * len(text), named)


def _budget(llg: Any, limits: Limits) -> Any:
    # The divisors make our defaults llguidance's own, or more where split terminals need it.
    return llg.LLParserLimits(
        max_items_in_row=limits.max_parser_items,
        max_lexer_states=limits.max_states // 4,
        initial_lexer_fuel=limits.max_compile_work // 5,
        max_grammar_size=limits.max_compile_work // 10,
        step_lexer_fuel=limits.max_mask_work // 5,
        step_max_items=limits.max_mask_work,
        verbose_errors=False,
    )


def _write(document: Document, node: Node, options: dict[str, Any]) -> str:
    return json.dumps({**document.data(node), "x-guidance": options})


def _tells_keys_apart(node: Node) -> bool:
    """Whether a key's text picks its value's schema, in an object that takes any key."""
    return ("properties" in node or "patternProperties" in node) and node.get("additionalProperties") is not False


def _suspects(document: Document, problem: str) -> list[tuple[Node, str]]:
    """The uses of the keywords that an error is about, children first."""
    keywords = next((keywords for phrase, keywords in _PARTLY_ENFORCED.items() if phrase in problem), ())
    return [(node, keyword) for node in document.nodes() for keyword in keywords if keyword in node][::-1]
