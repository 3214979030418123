"""The engine over Outlines' two libraries: outlines-core for what is regular, and llguidance for grammars.

The `outlines` package's own backends take only its model classes, not a vocabulary, so they are not used.
"""

from __future__ import annotations

import json
import pickle
import re
import threading
from typing import Any, ClassVar

import numpy as np

from tabby_grammar import syntax
from tabby_grammar.constraints import Constraint, Ebnf, JsonSchema, Regex
from tabby_grammar.errors import UnsupportedFeature
from tabby_grammar.syntax import tree
from tabby_grammar.vocabulary import Vocabulary

from .libraries.base import LibraryEngine
from .libraries.compilation import Compilation
from .libraries.matcher import LibraryGrammar, Mask, StackCursor, TokenTable, write_ids
from .libraries.plain_schema import make_plain
from .libraries.repeated_keys import with_unique_keys
from .libraries.sandbox import Sandbox
from .libraries.schema import BASIC_KEYWORDS, read_schema
from .libraries.schema_graph import Node
from .libraries.trees import json_regex, take_pattern
from .llguidance import LLGuidanceEngine

_KEYWORDS = BASIC_KEYWORDS | {"prefixItems"}
_GAP = "\x01"  # Stands for whitespace until the regex is built. JSON text never holds it.


class _Indexer:
    """Runs in the sandbox."""

    def __init__(self, texts: list[bytes], end_id: int) -> None:
        import outlines_core

        ids: dict[bytes, list[int]] = {}
        for token_id, text in enumerate(texts):
            if text:
                ids.setdefault(text, []).append(token_id)
        self._core, self._vocabulary = outlines_core, outlines_core.Vocabulary(end_id, ids)
        self._lead = min(filter(bytes.isalnum, ids), key=len, default=b"")
        self._lead_id = ids.get(self._lead, [end_id])[0]

    def build(self, source: str, whitespace: str | None) -> tuple[bytes, int]:
        """The pickled index of a regex or, given `whitespace`, of a schema; and its first state."""
        if whitespace is not None:
            source = self._core.json_schema.build_regex_from_schema(source, _GAP, 1 << 20)
            if whitespace == "spaced":
                source = re.sub(f"{_GAP}?([,:]){_GAP}|{_GAP}([,:])", r"\1\2 ", source)
            # Every state costs a pass over the vocabulary, which rules out runs of whitespace.
            source = source.replace(_GAP, "[ ]?" if whitespace == "flexible" else "")
        # Without the anchor, the index forgets how a text that matches already could go on. With it, the library
        # refuses a regex that matches the empty text; so one token comes first, and is stepped over.
        index = self._core.Index(f"{self._lead.decode()}(?:{source})$", self._vocabulary)
        start = index.get_initial_state()
        return pickle.dumps(index), index.get_next_state(start, self._lead_id) if self._lead else start


class _Table(TokenTable):
    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__(vocabulary)
        self.sandbox = Sandbox(_Indexer, self.texts, self.end_ids[0])
        self.lock = threading.Lock()
        self.for_llguidance: Any = None


class _Automaton:
    """An index and the masks of its states. Its `Guide` rolls back only so far, and clones by copying the index."""

    def __init__(self, index: Any, table: _Table, cache_bytes: int) -> None:
        self._index, self._table = index, table
        self._masks: dict[int, Mask] = {}
        self._most_masks = cache_bytes // (4 * table.words)

    def mask(self, state: int) -> Mask:
        if (mask := self._masks.get(state)) is None:
            mask = np.empty(self._table.words, np.int32)
            write_ids(self._index.get_allowed_tokens(state) or (), mask)
            mask &= ~self._table.end_mask
            if len(self._masks) >= self._most_masks:
                self._masks.clear()
            self._masks[state] = mask
        return mask

    def after(self, state: int, token_id: int) -> int | None:
        return self._index.get_next_state(state, token_id)  # type: ignore[no-any-return]

    def is_complete(self, state: int) -> bool:
        return bool(self._index.is_final_state(state))


class OutlinesEngine(LibraryEngine[_Table]):
    name = "outlines"
    summary = "outlines-core: a token automaton built ahead in Rust. Grammars run on llguidance, as in Outlines"
    supports: ClassVar = {
        "JsonSchema": "types, enums, lengths, patterns, formats, disjoint oneOf; no ranges or recursion",
        "Regex": "without lookaround",
        "Choice": "all",
        "Ebnf": "all three dialects, on llguidance",
        "composed": "with special tokens, on llguidance; without a schema or a budget inside",
    }

    def __init__(self) -> None:
        self.require("outlines_core")

    @staticmethod
    def as_constraint(value: Any) -> Constraint | None:
        """One of Outlines' terms as a constraint."""
        if not any(kind.__module__ == "outlines.types.dsl" for kind in type(value).__mro__):
            return None
        from outlines.types import dsl

        if isinstance(value, dsl.CFG):
            return Ebnf(value.definition)
        if not isinstance(value, dsl.JsonSchema):
            return Regex(dsl.to_regex(value))
        if value.whitespace_pattern not in (None, ""):
            raise UnsupportedFeature("whitespace_pattern is not taken; use JsonSchema(schema, whitespace=...)")
        return JsonSchema(value.schema, whitespace="flexible" if value.whitespace_pattern is None else "compact")

    def prepare(self, vocabulary: Vocabulary, /) -> _Table:
        return _Table(vocabulary)

    def compile_schema(self, constraint: JsonSchema, table: _Table, compilation: Compilation) -> LibraryGrammar:
        document = read_schema(constraint, _KEYWORDS, compilation)
        make_plain(document, compilation, extra_keys=constraint.extra_keys)
        for node in document.nodes():
            _adapt(node, compilation)
        if place := document.find_loop():  # The library unrolls a few levels, then leaves out even required keys.
            raise compilation.refusal("a recursive schema", place)
        whitespace = compilation.whitespace_of(constraint)
        return with_unique_keys(self._build(json.dumps(document.data()), whitespace, table, compilation), document)

    def compile_pattern(self, pattern: tree.Node, table: _Table, compilation: Compilation) -> LibraryGrammar:
        return self._build(syntax.print_regex(pattern, limits=compilation.limits), None, table, compilation)

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, compilation: Compilation) -> LibraryGrammar:
        self.require("llguidance")
        engine = LLGuidanceEngine()
        with table.lock:
            table.for_llguidance = table.for_llguidance or engine.prepare(table.vocabulary)
        return engine.compile_grammar(grammar, table.for_llguidance, compilation)

    def _build(self, source: str, whitespace: str | None, table: _Table, compilation: Compilation) -> LibraryGrammar:
        try:
            pickled, initial = table.sandbox.build(compilation, source, whitespace)
        except (ValueError, TypeError, RuntimeError) as error:
            raise compilation.refusal(f"this constraint: {error!s:.300}") from None
        index = pickle.loads(pickled)
        automaton = _Automaton(index, table, compilation.limits.max_cache_bytes)
        return LibraryGrammar(self.name, table, lambda: StackCursor(automaton, [initial]), 3 * len(pickled))


def _adapt(node: Node, compilation: Compilation) -> None:
    if (pattern := take_pattern(node, compilation, json_regex)) is not None:
        node["pattern"] = pattern
    elif "prefixItems" in node:
        # The library takes them for the whole array.
        node["prefixItems"] = node["prefixItems"][: node.get("maxItems")]
        if node.get("minItems", 0) > len(node["prefixItems"]):
            compilation.waive("minItems beyond prefixItems", f"{node.place}/minItems")
    elif node.get("items") is False:
        del node["items"]
    elif node.get("properties") or node.get("additionalProperties") is False:
        # Keys are escaped for the regex, but not for JSON.
        spell = {key: json.dumps(key, ensure_ascii=False)[1:-1] for key in node.get("properties", ())}
        node["properties"] = {text: node["properties"][key] for key, text in spell.items()}
        node["required"] = [spell[key] for key in node.get("required", ())]
    else:
        node.pop("properties", None)
