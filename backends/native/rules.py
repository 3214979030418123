"""Grammars as symbols of the kernel.

The parser is the slow part, so whatever is regular becomes one terminal and is left to the automata.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import GrammarError, InvalidGrammar, LimitExceeded, UnsupportedFeature
from tabby_grammar.syntax import charsets, tree
from tabby_grammar.syntax.recursion import with_loops
from tabby_grammar.syntax.source import error_at
from tabby_grammar.vocabulary.table import Vocabulary

from ._kernel import ANY_TEXT, EMPTY, NEVER, Builder
from .languages import NODE_STEPS, language_of

_DEEPEST_TERMINAL = 150
_LARGEST_INLINED_RULE = 20_000

_Schemas = Callable[[JsonSchema], int]


class _Lowered(NamedTuple):
    """A regular language, a symbol, or the choice between one of each."""

    language: int | None = None
    symbol: int | None = None
    depth: int = 0
    size: int = 0
    """The nodes of the language, were no subtree shared."""
    has_rules: bool = False
    """Whether rules were written into the language."""


def _no_schemas(_: JsonSchema) -> int:
    raise UnsupportedFeature("this part of a constraint cannot hold %json")


def lower_grammar(
    builder: Builder, grammar: tree.Grammar, vocabulary: Vocabulary, schemas: _Schemas = _no_schemas
) -> int:
    """The symbol of the start rule. Refuses a grammar that no text satisfies."""
    lowering = _Lowering(builder, grammar, vocabulary, schemas)
    symbol = lowering.symbol(lowering.start())
    if not builder.is_productive(symbol):
        raise InvalidGrammar("no text satisfies the grammar: every way through it has a terminal that matches nothing")
    return symbol


def regular_language(builder: Builder, grammar: tree.Grammar) -> int | None:
    """The grammar as one language, or None if it has nested recursion or token references."""
    lowered = _Lowering(builder, grammar, None, lambda _: NEVER).start()
    return lowered.language if lowered.symbol is None else None


class _Lowering:
    def __init__(
        self, builder: Builder, grammar: tree.Grammar, vocabulary: Vocabulary | None, schemas: _Schemas
    ) -> None:
        self._schemas = schemas
        self._builder = builder
        self._grammar = grammar if grammar.has_loops else with_loops(grammar, builder.spend)
        self._vocabulary = vocabulary
        self._rules: dict[str, _Lowered] = {}
        self._forwards: dict[str, int] = {}
        self._token_ids: dict[str | int, int] = {}

    def start(self) -> _Lowered:
        done: dict[int, _Lowered] = {}
        for name, body in self._grammar.rules.items():
            self._rules[name] = tree.fold(body, self._lower, done)
        for name, forward in self._forwards.items():
            self._builder.define(forward, self.symbol(self._rules[name]))
        return self._rules[self._grammar.start]

    def symbol(self, lowered: _Lowered) -> int:
        if lowered.language is None:
            assert lowered.symbol is not None
            return lowered.symbol
        text = self._builder.text(lowered.language)
        return text if lowered.symbol is None else self._builder.choice((text, lowered.symbol))

    def _lower(self, node: tree.Node, parts: list[_Lowered]) -> _Lowered:
        if isinstance(node, tree.Reference):
            return self._reference(node.name)
        if isinstance(node, tree.Schema):
            return _Lowered(symbol=self._schema(node))
        if isinstance(node, tree.Token):
            return self._token(node)
        if isinstance(node, tree.Repeat) and isinstance(node.part, tree.Token) and _is_free_text(node, node.part):
            return self._other_tokens(node, node.part)
        if isinstance(node, tree.Alternatives):
            return self._alternatives(parts)
        if isinstance(node, (tree.Concat, tree.Repeat)):
            parts = [self._inlined(part) if part.has_rules else part for part in parts]
        if all(map(_is_regular, parts)):
            return _regular(language_of(self._builder, node, _languages(parts)), parts)
        self._builder.spend(NODE_STEPS + len(parts))
        if isinstance(node, tree.Concat):
            return self._sequence(parts)
        if isinstance(node, tree.Repeat):
            return self._loop(parts[0], node.least, node.most)
        raise LimitExceeded(
            "a terminal with lookaround or a lazy end is too deep or large, whatever max_nesting allows"
        )

    def _reference(self, name: str) -> _Lowered:
        lowered = self._rules.get(name)
        if lowered is None:
            if name not in self._forwards:
                self._forwards[name] = self._builder.forward()
            return _Lowered(symbol=self._forwards[name])
        return self._inlined(lowered._replace(has_rules=True))

    def _inlined(self, lowered: _Lowered) -> _Lowered:
        """Rules that double each other would make one terminal of exponential size."""
        return _Lowered(symbol=self.symbol(lowered)) if lowered.size > _LARGEST_INLINED_RULE else lowered

    def _alternatives(self, parts: list[_Lowered]) -> _Lowered:
        builder = self._builder
        builder.spend(NODE_STEPS + len(parts))
        parts = [part if part.depth < _DEEPEST_TERMINAL else _Lowered(symbol=self.symbol(part)) for part in parts]
        languages = _languages(parts)
        symbols = [part.symbol for part in parts if part.symbol is not None]
        lowered = _regular(builder.union(languages), parts) if languages else _Lowered()
        return lowered._replace(symbol=builder.choice(symbols)) if symbols else lowered

    def _sequence(self, parts: list[_Lowered]) -> _Lowered:
        builder = self._builder
        symbols = []
        for is_regular, group in groupby(parts, _is_regular):
            if is_regular:
                symbols.append(builder.text(builder.concat(_languages(list(group)))))
            else:
                symbols += map(self.symbol, group)
        return _Lowered(symbol=builder.sequence(symbols))

    def _loop(self, part: _Lowered, least: int, most: int | None) -> _Lowered:
        builder = self._builder
        if part.language is None or part.symbol is None or most is not None or least > 1:
            return _Lowered(symbol=builder.loop(self.symbol(part), least, most))
        # In (char | element)*, each run of characters is one terminal.
        run = builder.text(builder.repeat(part.language, 0, None))
        elements = builder.loop(builder.sequence((part.symbol, run)), least, None)
        mixed = builder.sequence((run, elements))
        return _Lowered(builder.repeat(part.language, 1, None) if least else None, mixed, part.depth + 1, part.size)

    def _schema(self, node: tree.Schema) -> int:
        try:
            return self._schemas(JsonSchema(node.text, whitespace="compact" if node.is_compact else "flexible"))
        except GrammarError as error:
            raise error_at(self._grammar.text, node.offset, f"in this schema: {error}", type(error)) from None

    def _token(self, token: tree.Token) -> _Lowered:
        if self._vocabulary is None:
            return _Lowered(symbol=NEVER)
        if token.negated or isinstance(token.name, tuple):
            return _Lowered(symbol=self._builder.tokens(self._token_set(token, self._vocabulary)))
        token_id = self._token_id(token, self._vocabulary)
        if token_id in self._vocabulary.special_ids:
            return _Lowered(symbol=self._builder.token(token_id))
        return _regular(self._text_of(token, self._vocabulary), [])

    def _token_set(self, token: tree.Token, vocabulary: Vocabulary) -> tree.Ranges:
        """Ranges of ids may hold special tokens. As in a repeat, the other tokens than a single one do not."""
        if isinstance(token.name, tuple):
            ids = token.name
            if ids and ids[-1][0] >= len(vocabulary):
                raise self._error(token, f"the vocabulary has no token {ids[-1][0]}", InvalidGrammar)
        else:
            self._builder.spend(3 * len(vocabulary.special_ids))
            ids = charsets.merged((i, i) for i in (self._token_id(token, vocabulary), *vocabulary.special_ids))
        return charsets.inverted(ids) if token.negated else ids

    def _other_tokens(self, repeat: tree.Repeat, token: tree.Token) -> _Lowered:
        """Any number of tokens but one: any text, or text without that token's."""
        builder, vocabulary = self._builder, self._vocabulary
        if vocabulary is None:
            return _Lowered(symbol=NEVER)
        language = ANY_TEXT
        if self._token_id(token, vocabulary) not in vocabulary.special_ids:
            language = builder.complement(builder.concat((ANY_TEXT, self._text_of(token, vocabulary), ANY_TEXT)))
        return _regular(builder.intersect((language, builder.complement(EMPTY))) if repeat.least else language, [])

    def _token_id(self, token: tree.Token, vocabulary: Vocabulary) -> int:
        name = token.name
        assert not isinstance(name, tuple)
        if name not in self._token_ids:
            token_id = name if isinstance(name, int) else vocabulary.special_id(name)
            if token_id is None:
                self._builder.spend(len(vocabulary) // 5)
                spelling = str(name).encode(errors="surrogatepass")
                token_id = vocabulary.tokens.index(spelling) if spelling in vocabulary.tokens else len(vocabulary)
            if token_id >= len(vocabulary):
                raise self._error(token, "the vocabulary has no such token; put text in quotes", InvalidGrammar)
            self._token_ids[name] = token_id
        return self._token_ids[name]

    def _text_of(self, token: tree.Token, vocabulary: Vocabulary) -> int:
        spelling = vocabulary.tokens[self._token_id(token, vocabulary)]
        text = spelling.decode(errors="ignore")
        if not text or text.encode() != spelling:
            raise self._error(token, "this token is neither special nor whole characters", UnsupportedFeature)
        return self._builder.literals((text,))

    def _error(self, token: tree.Token, message: str, kind: type[GrammarError]) -> GrammarError:
        return error_at(self._grammar.text, token.offset, message, kind)


def _is_free_text(repeat: tree.Repeat, token: tree.Token) -> bool:
    return token.negated and not isinstance(token.name, tuple) and repeat.least <= 1 and repeat.most is None


def _is_regular(lowered: _Lowered) -> bool:
    return lowered.symbol is None and lowered.depth < _DEEPEST_TERMINAL


def _languages(parts: list[_Lowered]) -> list[int]:
    return [part.language for part in parts if part.language is not None]


def _regular(language: int, parts: list[_Lowered]) -> _Lowered:
    depth = size = 0
    for part in parts:
        depth = max(depth, part.depth)
        size += part.size
    return _Lowered(language, None, depth + 1, size + 1, any(part.has_rules for part in parts))
