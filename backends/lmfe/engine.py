"""lm-format-enforcer as an engine. It works on characters, so tokens that hold part of one are never allowed."""

from __future__ import annotations

import json
import re
import threading
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, ClassVar

import numpy as np

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import GrammarError, LimitExceeded
from tabby_grammar.limits import Work
from tabby_grammar.syntax import charsets, tree
from tabby_grammar.syntax.automata import Automaton
from tabby_grammar.vocabulary import Vocabulary

from ..libraries.base import WHITESPACE_RUN, LibraryEngine
from ..libraries.compilation import Compilation
from ..libraries.matcher import LibraryGrammar, Mask, StackCursor, TokenTable, write_ids
from ..libraries.plain_schema import make_plain, replace
from ..libraries.repeated_keys import with_unique_keys
from ..libraries.sandbox import Sandbox
from ..libraries.schema import BASIC_KEYWORDS, read_schema
from ..libraries.schema_graph import Document, Node
from ..libraries.trees import NEEDS_ESCAPE, as_pattern, map_leaves, needs_escape, plain_pattern, take_pattern
from .parser_checks import CONTROLS, Guard, GuardedParser, JsonPosition, recount_items

_MOST_INLINED_NODES = 10_000
_RECENT_MASKS = 256


class _Trial:
    """Runs in the sandbox, to show that the automata of some regexes can be built."""

    def __init__(self) -> None:
        import interegular

        self._parse = interegular.parse_pattern

    def build(self, regexes: list[str]) -> None:
        for regex in regexes:
            self._parse(regex).to_fsm()


class _Table(TokenTable):
    def __init__(self, vocabulary: Vocabulary, lmfe: Any) -> None:
        super().__init__(vocabulary)
        self.strings: dict[int, str] = {}
        for token_id, text in enumerate(self.texts):
            with suppress(UnicodeDecodeError):
                if text:
                    self.strings[token_id] = text.decode()
        self.alphabet = "".join(sorted(set().union(*self.strings.values())))
        self.whole_characters = frozenset(text for text in self.strings.values() if len(text) == 1)
        tokens = [(token_id, text, False) for token_id, text in self.strings.items()]
        self.data = lmfe.TokenEnforcerTokenizerData(tokens, lambda _: "", [], False, len(self.texts))
        self.sandbox = Sandbox(_Trial)
        # Inside a string the enforcer takes most tokens from a list of its own, which the guard never sees.
        self.with_control = self._mask_of(r'[^"]*[\x00-\x1f]|[^"]*\\')
        self.with_space = self._mask_of(" ")

    def _mask_of(self, prefix: str) -> Mask:
        mask, starts = np.empty(self.words, np.int32), re.compile(prefix).match
        write_ids((token_id for token_id, text in self.strings.items() if starts(text)), mask)
        return mask

    def print_regex(self, pattern: tree.Node, compilation: Compilation) -> str:
        """For interegular, which lists every character of a class: so only those that some token has."""

        def write(node: tree.Node, parts: list[str]) -> str:
            if isinstance(node, tree.Literal):
                self.check_spelling(node.text, compilation)
                return "".join(map(_escaped, node.text))
            if isinstance(node, tree.Chars):
                inside = {char for char in self.alphabet if charsets.contains(node.ranges, char)}
                if not inside & self.whole_characters:
                    raise compilation.refusal("a character that has no token of its own")
                outside = set(self.alphabet) - inside
                negated = len(outside) < len(inside)
                listed = "".join(map(_escaped, sorted(outside if negated else inside)))
                return f"[{'^' * negated}{listed}]" if listed else "(?:.|\n)"
            if isinstance(node, tree.Repeat):
                return f"(?:{parts[0]}){{{node.least},{'' if node.most is None else node.most}}}"
            text = ("" if isinstance(node, tree.Concat) else "|").join(parts)
            if len(text) > compilation.limits.max_size:
                raise LimitExceeded("written out for lmfe, the pattern is longer than max_size")
            return f"(?:{text})"

        return tree.fold(pattern, write)

    def check_spelling(self, text: str, compilation: Compilation, place: str | None = None) -> None:
        if missing := set(text) - self.whole_characters:
            raise compilation.refusal(f"the character {min(missing)!r}, which has no token of its own", place)


def _escaped(char: str) -> str:
    return char if char.isalnum() or not char.isascii() else f"\\x{ord(char):02x}"


class _Automaton:
    """Its states are parsers. They never change, but share one scratch context, so a lock guards them all."""

    def __init__(self, lmfe: Any, table: _Table, parser: Any, position: JsonPosition | None) -> None:
        as_set = lru_cache(64)(lambda text, barred: frozenset(text) - barred)
        guard = Guard(lmfe.LMFormatEnforcerException, as_set, partial(recount_items, lmfe) if position else None)
        self.initial = GuardedParser(guard, parser, position)
        self._table, self._failure = table, guard.failure
        self._enforcer = lmfe.TokenEnforcer(table.data, self.initial)
        self._lock = threading.Lock()
        self._masks: dict[Any, Mask] = {}

    def mask(self, state: GuardedParser) -> Mask:
        with self._lock:
            key = state if state.position else state.cache_key()
            if (mask := self._masks.get(key)) is None:
                if len(self._masks) >= _RECENT_MASKS:
                    self._masks.clear()
                try:
                    mask = self._masks[key] = self._compute(state)
                except self._failure as error:
                    raise GrammarError(f"lmfe failed: {error}") from error
            return mask

    def _compute(self, state: GuardedParser) -> Mask:
        enforcer, table = self._enforcer, self._table
        # Asked about the empty prefix of a new root each time, the enforcer keeps no history.
        enforcer.root_parser, enforcer.prefix_states, enforcer.allowed_token_cache = state, {}, {}
        mask = np.empty(table.words, np.int32)
        write_ids(enforcer.get_allowed_tokens([]).allowed_tokens, mask)
        if state.position and state.shortcut_key():
            doubtful = (
                table.with_control if state.position.barred() == CONTROLS else table.with_control | table.with_space
            )
            ids = np.flatnonzero(np.unpackbits((mask & doubtful).view(np.uint8), bitorder="little"))
            for token_id in ids.tolist():
                if self._step(state, table.strings[token_id]) is None:
                    mask.view(np.uint32)[token_id >> 5] ^= 1 << (token_id & 31)
        return mask

    @staticmethod
    def _step(state: GuardedParser, text: str) -> GuardedParser | None:
        for char in text:
            if char not in state.get_allowed_characters():
                return None
            state = state.add_character(char)
        return state

    def after(self, state: GuardedParser, token_id: int) -> GuardedParser | None:
        if token_id not in self._table.strings:
            return None
        with self._lock:
            try:
                return self._step(state, self._table.strings[token_id])
            except self._failure as error:
                raise GrammarError(f"lmfe failed: {error}") from error

    def is_complete(self, state: GuardedParser) -> bool:
        with self._lock:
            return state.can_end()


class LMFEEngine(LibraryEngine[_Table]):
    name = "lmfe"
    summary = "lm-format-enforcer: character-level parsers in pure Python"
    supports: ClassVar = {
        "JsonSchema": "types, scalar enums, lengths, patterns, formats, recursion, disjoint oneOf, any key order; "
        "no ranges",
        "Regex": "without lookaround",
        "Choice": "texts whose characters each have a token",
        "Ebnf": "only grammars without recursion",
        "composed": "without special tokens, a schema or a budget inside",
    }
    has_any_key_order = imports_torch_idly = True

    def __init__(self) -> None:
        self._lmfe = self.require("lmformatenforcer")

    def prepare(self, vocabulary: Vocabulary, /) -> _Table:
        return _Table(vocabulary, self._lmfe)

    def _config(self, table: _Table) -> Any:
        # Every field is given, since the defaults come from the environment and cut arrays off at 20 items.
        return self._lmfe.CharacterLevelParserConfig(
            alphabet=table.alphabet,
            max_consecutive_whitespaces=WHITESPACE_RUN,
            force_json_field_order=False,
            max_json_array_length=0,
        )

    def compile_schema(self, constraint: JsonSchema, table: _Table, compilation: Compilation) -> LibraryGrammar:
        if compilation.whitespace_of(constraint) != "flexible":
            compilation.waive(f'whitespace="{constraint.whitespace}"')
        document = read_schema(constraint, BASIC_KEYWORDS, compilation)
        make_plain(document, compilation, extra_keys=constraint.extra_keys)
        nodes = list(document.nodes())
        for node in nodes:
            _check_branches(node, document, compilation)
        for node in nodes:
            _adapt(node, table, compilation)
        if regexes := [node["pattern"] for node in nodes if "pattern" in node]:
            table.sandbox.build(compilation, regexes)
        text = json.dumps(document.data())
        try:
            parser = self._lmfe.JsonSchemaParser(json.loads(text), self._config(table), existing_stack=[])
            # The class's own cache is global: it would grow for ever, and mix the alphabets of vocabularies.
            parser.context.regex_parser_cache = {}
            parser.object_stack = [self._lmfe.jsonschemaparser.get_parser(parser, parser.context.model_class)]
        except Exception as error:
            raise compilation.refusal(f"this schema: {error!s:.300}") from None
        position = JsonPosition(
            any("pattern" in node or "maxLength" in node or node.get("minLength", 0) > 1 for node in nodes)
        )
        return with_unique_keys(self._grammar(table, parser, position, len(text)), document)

    def compile_pattern(self, pattern: tree.Node, table: _Table, compilation: Compilation) -> LibraryGrammar:
        regex = table.print_regex(plain_pattern(pattern, compilation), compilation)
        table.sandbox.build(compilation, [regex])
        parser = self._lmfe.RegexParser(regex, self._config(table))
        return self._grammar(table, parser, None, len(regex))

    def compile_grammar(self, grammar: tree.Grammar, table: _Table, compilation: Compilation) -> LibraryGrammar:
        if (pattern := as_pattern(grammar, _MOST_INLINED_NODES)) is None:
            raise compilation.refusal("a grammar that is recursive, very large or names tokens")
        return self.compile_pattern(pattern, table, compilation)

    def _grammar(self, table: _Table, parser: Any, position: JsonPosition | None, length: int) -> LibraryGrammar:
        automaton = _Automaton(self._lmfe, table, parser, position)
        size = 4 * table.words * _RECENT_MASKS + 100 * length
        return LibraryGrammar(self.name, table, lambda: StackCursor(automaton, [automaton.initial]), size)


def _check_branches(node: Node, document: Document, compilation: Compilation) -> None:
    """Branches share one stack, so two that can both begin an array, or an escape, would corrupt it."""
    kinds: list[str] = []
    pending, seen = list(node.get("anyOf", ())), set()
    while pending:
        branch = pending.pop()
        if "$ref" in branch or "anyOf" in branch:
            if id(branch) in seen:  # The library would expand it each time, which can double at every level.
                raise compilation.refusal("a choice that holds another choice twice", node.place)
            seen.add(id(branch))
            pending += document.children(branch)
        elif "pattern" not in branch and "format" not in branch:
            kinds += [branch.get("type", "")] if branch else ["array", "string"]
    for kind in ("array", "string"):
        if kinds.count(kind) > 1:
            raise compilation.refusal(f"a choice between two kinds of {kind}", node.place)


def _adapt(node: Node, table: _Table, compilation: Compilation) -> None:
    """The library reads a schema only as it generates, so all that it would stumble on is dealt with here."""

    def unescaped(leaf: tree.Node) -> tree.Node:
        if isinstance(leaf, tree.Literal) and needs_escape(leaf.text):
            raise compilation.refusal("a character that JSON escapes")
        return tree.Chars(charsets.without(leaf.ranges, NEEDS_ESCAPE)) if isinstance(leaf, tree.Chars) else leaf

    def check(text: str, place: str) -> None:
        if needs_escape(text) or text.startswith(" "):
            raise compilation.refusal(f"the text {text!r:.60}, for its escapes or its leading space", place)
        table.check_spelling(text, compilation, place)

    def rewrite(pattern: tree.Node) -> str:
        pattern = map_leaves(pattern, unescaped)
        automaton = Automaton(Work(compilation.limits).spend, largest_count=1)
        first, last = automaton.add(pattern)
        states = automaton.closure([first])
        if last not in states and {*automaton.moves(states).values()} == {charsets.spans(" ")}:
            raise compilation.refusal("a string's leading space")
        return table.print_regex(pattern, compilation)

    pattern = take_pattern(node, compilation, rewrite)
    if pattern is not None:
        node["pattern"] = f"(?:{pattern})"
    elif not node:
        node["anyOf"] = [{"type": name} for name in ("object", "array", "string", "number", "boolean", "null")]
    elif "enum" in node:
        if any(isinstance(value, dict | list) for value in node["enum"]):
            raise compilation.refusal("an object or array in enum or const", node.place)
        strings = [value for value in node["enum"] if isinstance(value, str)]
        for text in strings:
            check(text, node.place)
        # It takes only lists that are all strings or all numbers.
        others: list[dict[str, Any]] = [{"enum": [value]} for value in node["enum"] if type(value) in (int, float)]
        if None in node["enum"]:
            others.append({"type": "null"})
        if truths := {value for value in node["enum"] if isinstance(value, bool)}:
            if len(truths) == 1:
                raise compilation.refusal("true or false alone in enum or const", node.place)
            others.append({"type": "boolean"})
        replace(node, {"anyOf": [{"type": "string", "enum": strings}, *others] if strings else others})
    elif node.get("type") == "object":
        for key in node.get("properties", ()):
            check(key, f"{node.place}/properties")
        if node.get("additionalProperties") is False:
            node.setdefault("properties", {})
        elif not node.get("properties"):
            node.pop("properties", None)
    elif node.get("maxItems") == 0:
        node["items"] = {"type": "null"}
    elif node.get("maxLength") == 0:  # It would take that for no bound.
        replace(node, {"type": "string", "enum": [""]})
