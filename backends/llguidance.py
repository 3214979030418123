"""The engine over llguidance."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from tabby_grammar.constraints import Choice, Constraint, Ebnf, JsonSchema, Regex
from tabby_grammar.errors import GrammarError, InvalidGrammar, UnsupportedFeature
from tabby_grammar.limits import Limits
from tabby_grammar.vocabulary import Vocabulary

from .shared.library import require
from .shared.matcher import Cursor, LibraryGrammar, Mask, TokenTable, address_of

# Where text is forced, llguidance would allow only its tokenizer's spelling of it.
_HEADER = '%llguidance {"no_forcing": true}\n'
_WHITESPACE = {
    "flexible": {"whitespace_pattern": r"[ \t\n\r]{1,64}"},
    "compact": {"whitespace_flexible": False},
    "spaced": {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "},
}


class _Tokens:
    """What `TokenizerWrapper` reads. It must not hold the `LLTokenizer`: that cycle is never collected."""

    bos_token_id = None

    def __init__(self, table: TokenTable) -> None:
        self.tokens = table.texts
        self.eos_token_id = table.end_ids[0]

    def __call__(self, text: bytes) -> list[int]:
        return []


@dataclass(frozen=True)
class _Prepared:
    table: TokenTable
    tokenizer: Any


class _Cursor(Cursor):
    marks_end = True

    def __init__(self, matcher: Any) -> None:
        self._matcher = matcher

    def fill(self, mask: Mask, /) -> None:
        self._matcher.unsafe_compute_mask_ptr(address_of(mask), mask.nbytes)
        self._check()

    def advance(self, token_id: int, /) -> bool:
        if self._matcher.try_consume_tokens([token_id]):
            return True
        self._check()
        return False

    def is_complete(self) -> bool:
        complete: bool = self._matcher.is_accepting()
        self._check()
        return complete

    def fork(self) -> _Cursor:
        return _Cursor(self._matcher.deep_copy())

    def undo(self, count: int, /) -> bool:
        return bool(self._matcher.rollback(count))

    def _check(self) -> None:
        if self._matcher.is_error():
            raise GrammarError(f"llguidance failed: {self._matcher.get_error()}")


class LLGuidanceEngine:
    def __init__(self) -> None:
        self._llg = require("llguidance", "llguidance")

    def prepare(self, vocabulary: Vocabulary, /) -> _Prepared:
        table = TokenTable(vocabulary)
        wrapper = self._llg.TokenizerWrapper(_Tokens(table))
        return _Prepared(table, self._llg.LLTokenizer(wrapper, eos_token=list(table.end_ids)))

    def compile(
        self, constraint: Constraint, prepared: _Prepared, /, *, limits: Limits, lenient: bool
    ) -> LibraryGrammar:
        lark = self._lark(constraint, lenient)
        budget = self._llg.LLParserLimits(verbose_errors=False)
        root = self._llg.LLMatcher(prepared.tokenizer, _HEADER + lark, log_level=0, limits=budget)
        if root.is_error():
            problem = root.get_error()
            raise (UnsupportedFeature if "Unimplemented" in problem else InvalidGrammar)(problem)
        return LibraryGrammar("llguidance", prepared.table, lambda: _Cursor(root.deep_copy()), 100_000 + 50 * len(lark))

    def _lark(self, constraint: Constraint, lenient: bool) -> str:
        if isinstance(constraint, JsonSchema):
            schema = constraint.schema
            if schema is False:
                raise InvalidGrammar("nothing satisfies the schema")
            options = {**_WHITESPACE[constraint.whitespace], "lenient": lenient}
            return "start: %json " + json.dumps({**({} if schema is True else schema), "x-guidance": options})
        if isinstance(constraint, Regex):
            return f"start: /{self._llg.regex_to_lark(constraint.pattern, '')}/"
        if isinstance(constraint, Choice):
            return "start: TEXT\nTEXT: " + " | ".join(
                json.dumps(text, ensure_ascii=False) for text in constraint.options
            )
        if isinstance(constraint, Ebnf):
            try:
                return str(require("llguidance.gbnf_to_lark", "llguidance").any_to_lark(constraint.text))
            except Exception as error:
                raise InvalidGrammar(str(error)) from error
        raise UnsupportedFeature(f"llguidance cannot enforce {type(constraint).__name__}; the native engine can")
