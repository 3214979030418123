"""The engine over Formatron, which turns types into KBNF, and kbnf, which runs it."""

from __future__ import annotations

import json
import re
import sys
import threading
import typing
from copy import copy
from itertools import product
from typing import Any, ClassVar

import numpy as np

from tabby_grammar import syntax
from tabby_grammar.constraints import JsonSchema
from tabby_grammar.limits import Work
from tabby_grammar.syntax import charsets, tree
from tabby_grammar.syntax.simplify import simplified
from tabby_grammar.vocabulary import Vocabulary

from .libraries.base import WHITESPACE_RUN, LibraryEngine
from .libraries.compilation import Compilation
from .libraries.matcher import Cursor, LibraryGrammar, Mask, TokenTable
from .libraries.plain_schema import make_plain
from .libraries.repeated_keys import with_unique_keys
from .libraries.sandbox import Sandbox
from .libraries.schema import BASIC_KEYWORDS, read_schema
from .libraries.schema_graph import Document, Node
from .libraries.trees import json_regex, map_leaves, take_pattern

_KEYWORDS = BASIC_KEYWORDS | {"prefixItems"}
# kbnf stops at the first complete match. So every grammar ends with this character, which only the end token spells.
_END = "\0"
_MOST_OPTIONAL_KEYS = 5
_MOST_ITEMS = 50
_SCALARS = {"string": str, "number": float, "integer": int, "boolean": bool, "null": type(None)}
_IMPORT_LOCK = threading.Lock()
_TYPING: Any = typing  # Its forms are subscripted with values here.


def _kbnf_vocabulary(kbnf: Any, texts: list[bytes], end_id: int) -> Any:
    tokens = {i: text for i, text in enumerate(texts) if text and _END.encode() not in text} | {end_id: _END.encode()}
    return kbnf.Vocabulary({i: kbnf.Token(text) for i, text in tokens.items()}, {i: str(i) for i in tokens})


def _kbnf_engine(kbnf: Any, text: str, vocabulary: Any) -> Any:
    config = kbnf.Config()
    options, regexes = config.engine_config, config.regex_config
    options.compaction_enabled = False  # With it, right recursion can hang or lose sentences.
    # Its eager masks cost a vocabulary pass for each regex state: seconds for any schema, with the GIL held.
    regexes.min_tokens_required_for_eager_regex_cache = None
    config.engine_config, config.regex_config = options, regexes
    return kbnf.Engine(text, vocabulary, config)


class _Trial:
    """Runs in the sandbox. An engine cannot be sent back, so this only shows that building it is safe."""

    def __init__(self, texts: list[bytes], end_id: int) -> None:
        sys.modules["torch"] = None  # type: ignore[assignment]  # kbnf would import it for nothing.
        import kbnf

        self._kbnf, self._vocabulary = kbnf, _kbnf_vocabulary(kbnf, texts, end_id)

    def build(self, text: str) -> None:
        _kbnf_engine(self._kbnf, text, self._vocabulary).compute_allowed_token_ids()


class _Table(TokenTable):
    sandbox: Sandbox
    tokens: Any


class _Cursor(Cursor):
    def __init__(self, engine: Any, table: _Table) -> None:
        self._engine, self._table = engine, table
        self._is_computed = False
        # The library takes a pointer without a length, and counts in 64-bit words.
        self._scratch = np.zeros(table.words + 2, np.int32)

    def _computed(self) -> Any:
        if not self._is_computed:
            self._engine.compute_allowed_token_ids()
            self._is_computed = True
        return self._engine

    def fill(self, mask: Mask, /) -> None:
        self._computed().fill_torch_bitmask(self._scratch.ctypes.data)
        mask[:] = self._scratch[: len(mask)]

    def advance(self, token_id: int, /) -> bool:
        if _END.encode() in self._table.texts[token_id]:
            return False
        try:
            self._engine.try_accept_new_token(token_id)
        except ValueError:
            return False
        self._is_computed = False
        return True

    def is_complete(self) -> bool:
        return bool(self._computed().check_if_token_is_allowed(self._table.end_ids[0]))

    def fork(self) -> _Cursor:
        return _Cursor(copy(self._engine), self._table)


class FormatronEngine(LibraryEngine[_Table]):
    name = "formatron"
    summary = "Formatron on kbnf: an Earley parser in Rust, without its eager regex masks"
    supports: ClassVar = {
        "JsonSchema": "types, enums, lengths, patterns, formats, recursion, disjoint oneOf, "
        f"{_MOST_OPTIONAL_KEYS} optional keys an object; no ranges",
        "Regex": "without lookaround",
        "Choice": "all",
        "Ebnf": "all three dialects",
        "composed": "without special tokens, a schema or a budget inside",
    }
    imports_torch_idly = True

    def __init__(self) -> None:
        import pydantic

        self._kbnf = self.require("kbnf")
        # Formatron takes `typing` from pydantic, which has stopped exporting it.
        with _IMPORT_LOCK:
            own = vars(pydantic).get("typing")
            vars(pydantic)["typing"] = typing
            try:
                self._json = self.require("formatron.formats.json")
                self._schemas = self.require("formatron.schemas")
            finally:
                vars(pydantic).pop("typing")
                vars(pydantic).update({"typing": own} if own else {})

    def prepare(self, vocabulary: Vocabulary, /) -> _Table:
        table = _Table(vocabulary)
        table.tokens = _kbnf_vocabulary(self._kbnf, table.texts, table.end_ids[0])
        table.sandbox = Sandbox(_Trial, table.texts, table.end_ids[0])
        return table

    def compile_schema(self, constraint: JsonSchema, table: _Table, compilation: Compilation) -> LibraryGrammar:
        document = read_schema(constraint, _KEYWORDS, compilation)
        make_plain(document, compilation, extra_keys=constraint.extra_keys)
        types = _Types(self._schemas, document, compilation, compilation.whitespace_of(constraint))
        text = self._json.JsonExtractor("value", None, types.root, json.loads).kbnf_definition
        # An array's first item can get the name of its type's first part, which makes a loop that kbnf never leaves.
        text = re.sub(r"array_begin (\w+)_0 \(comma \1\)\*", r"array_begin \1 (comma \1)*", text)
        text = re.sub(r"(?m)^(\w+)_0 ::= \1;\n", "", text)
        # Whitespace moves into one rule: in front of every regex, a bounded run would multiply the states.
        gap = "gap? " if constraint.whitespace == "flexible" else ""
        text = re.sub(f"(#['\"]){re.escape(self._json.SPACE_NONTERMINAL)}", rf"{gap}\1", text)
        text += f'gap ::= #"[ \\t\\n]{{1,{WHITESPACE_RUN}}}";\n'
        if constraint.whitespace == "spaced":
            text = re.sub(r'(?m)^((?:comma|colon) ::= .*[,:])";', r'\1 ";', text)
        return with_unique_keys(
            self._build(f"{types.fill_in(text)}start ::= value '\\u0000';", table, compilation), document
        )

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, compilation: Compilation) -> LibraryGrammar:
        def without_end(leaf: tree.Node) -> tree.Node:
            if leaf == tree.Chars(charsets.spans(_END)) or (isinstance(leaf, tree.Literal) and _END in leaf.text):
                raise compilation.refusal("the character U+0000")
            return (
                tree.Chars(charsets.without(leaf.ranges, charsets.spans(_END)))
                if isinstance(leaf, tree.Chars)
                else leaf
            )

        plain = simplified(grammar, Work(compilation.limits).spend)
        rules = {name: map_leaves(rule, without_end) for name, rule in plain.rules.items()}
        rules[_END] = tree.Concat((tree.Reference(plain.start), tree.Literal(_END)))  # No rule has that name.
        text = syntax.print_grammar(tree.Grammar(rules, _END, grammar.text), "kbnf", limits=compilation.limits)
        return self._build(text, table, compilation)

    def _build(self, text: str, table: _Table, compilation: Compilation) -> LibraryGrammar:
        try:
            table.sandbox.build(compilation, text)
        except (ValueError, RuntimeError) as error:
            raise compilation.refusal(f"this constraint: {error!s:.300}") from None
        root = _kbnf_engine(self._kbnf, text, table.tokens)
        return LibraryGrammar(self.name, table, lambda: _Cursor(copy(root), table), 1_000_000 + 2000 * len(text))


class _Types:
    """A plain schema as the Python types that Formatron reads, avoiding the forms that it gets wrong.

    Its own schema reader loses item types and takes an optional key for a key with an optional value. Texts, which it
    does not escape, go through it as numbered placeholders.
    """

    def __init__(self, schemas: Any, document: Document, compilation: Compilation, whitespace: str) -> None:
        self._schemas, self._document, self._compilation = schemas, document, compilation
        self._separators = (",", ":") if whitespace == "compact" else (", ", ": ")
        self._regexes: list[str] = []
        nodes = list(document.nodes())
        # Formatron knows a type by its identity, and a NewType can be named before it is defined.
        self._names = {id(node): _TYPING.NewType("Value", object) for node in nodes}
        for node in nodes:
            self._names[id(node)].__supertype__ = self._define(node)
        self.root = self._names[id(document.root)]

    def fill_in(self, text: str) -> str:
        def regex(match: re.Match[str]) -> str:
            return self._regexes[int(match[1])].replace("\\", "\\\\").replace("'", "\\'")

        return re.sub(r'"text(\d+)"', regex, text)

    def _placeholder(self, regex: str) -> str:
        self._regexes.append(f"(?:{regex})")
        return f"text{len(self._regexes) - 1}"

    def _one_of(self, values: list[Any]) -> str:
        texts = [json.dumps(value, ensure_ascii=False, separators=self._separators) for value in values]
        return self._placeholder(syntax.print_regex(tree.alternatives([*map(tree.Literal, texts)])))

    def _name(self, node: Node | None) -> Any:
        return Any if node is None else self._names[id(node)]

    def _define(self, node: Node) -> Any:
        if "$ref" in node:
            return self._name(self._document.targets[node["$ref"]])
        if "anyOf" in node:
            return _TYPING.Union[tuple(map(self._name, node["anyOf"]))]
        if "enum" in node:
            return _TYPING.Literal[self._one_of(node["enum"])]
        if (pattern := take_pattern(node, self._compilation, json_regex)) is not None:
            return _TYPING.Literal[self._placeholder(f'"{pattern}"')]
        if node.get("minLength", 0) > 1:  # Formatron would count a surrogate pair as two characters.
            text = json_regex(tree.Repeat(tree.ANY_CHAR, node["minLength"], node.get("maxLength")))
            return _TYPING.Literal[self._placeholder(f'"{text}"')]
        if "minLength" in node or "maxLength" in node:
            lengths = {"min_length": node.get("minLength"), "max_length": node.get("maxLength")}
            return self._schemas.schema.TypeWithMetadata(str, lengths)
        if node.get("type") == "object":
            return self._object(node)
        return self._array(node) if node.get("type") == "array" else _SCALARS.get(node.get("type", ""), Any)

    def _object(self, node: Node) -> Any:
        properties, others = node.get("properties", {}), node.get("additionalProperties")
        if not properties and others is not False:
            return dict[str, self._name(others)]  # type: ignore[misc]
        required = set(node.get("required", ()))
        if len(properties) - len(required) > _MOST_OPTIONAL_KEYS:
            self._compilation.waive(f"more than {_MOST_OPTIONAL_KEYS} optional keys", f"{node.place}/properties")
            required = set(properties)
        field = self._schemas.json_schema.FieldInfo
        choices = [
            [(self._one_of([key]), field(self._name(value), required=True)), *[None] * (key not in required)]
            for key, value in properties.items()
        ]
        return _TYPING.Union[tuple(self._record(dict(filter(None, fields))) for fields in product(*choices))]

    def _record(self, fields: dict[str, Any]) -> type:
        return type("Record", (self._schemas.schema.Schema,), {"fields": classmethod(lambda _: fields)})

    def _array(self, node: Node) -> Any:
        least, most = node.get("minItems", 0), node.get("maxItems")
        prefix = [*map(self._name, node.get("prefixItems", ()))]
        item = Any if node.get("items") is False else self._name(node.get("items"))
        with_metadata = self._schemas.schema.TypeWithMetadata
        if most is not None and most <= _MOST_ITEMS:
            items = prefix + [item] * most
            empty = with_metadata(list, {"max_length": 0})
            return _TYPING.Union[tuple(tuple[tuple(items[:n])] if n else empty for n in range(least, most + 1))]  # type: ignore[misc]
        if most is not None:
            self._compilation.waive(f"maxItems above {_MOST_ITEMS}", f"{node.place}/maxItems")
        if prefix:
            self._compilation.waive("prefixItems in an array without a bound", f"{node.place}/prefixItems")
            item = Any
        if least > 1:
            self._compilation.waive("minItems above 1 without maxItems", f"{node.place}/minItems")
        if least:
            return with_metadata(
                _TYPING.List[item], {"min_length": 1, "prefix_items": (item,), "additional_items": True}
            )
        return _TYPING.List[item]
