"""Grammars as symbols of the kernel.

The parser is the slow part, so whatever is regular becomes one terminal and is left to the automata.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import GrammarError, InvalidGrammar, LimitExceeded, UnsupportedFeature
from tabby_grammar.syntax import tree
from tabby_grammar.syntax.lexing import is_free_text, without_respelling
from tabby_grammar.syntax.recursion import with_loops
from tabby_grammar.syntax.source import error_at
from tabby_grammar.vocabulary.table import Vocabulary

from ._kernel import ANY_TEXT, NEVER, Builder
from .languages import NODE_STEPS, language_of
from .token_references import TokenReferences

_DEEPEST_TERMINAL = 150
_MOST_LAST_PARTS = 200
_LARGEST_INLINED_RULE = 20_000

_Schemas = Callable[[JsonSchema], int]


class _Lowered:
    """A regular language, a symbol, or the choice between one of each. It is never changed."""

    __slots__ = ("depth", "has_rules", "language", "size", "symbol")

    def __init__(
        self, language: int | None, symbol: int | None = None, depth: int = 0, size: int = 0, has_rules: bool = False
    ) -> None:
        self.language = language
        self.symbol = symbol
        self.depth = depth
        self.size = size
        """The nodes of the language, were no subtree shared."""
        self.has_rules = has_rules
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
        self._tokens = None if vocabulary is None else TokenReferences(builder, vocabulary, grammar.text)
        if not grammar.has_loops:
            grammar = with_loops(grammar, builder.spend)
        if self._tokens and "!<" in grammar.text:
            grammar = without_respelling(grammar, self._tokens.beginnings, builder.spend)
        self._grammar = grammar
        self._uses: dict[str, _Lowered] = {}
        """What a reference to each rule becomes."""
        self._forwards: dict[str, int] = {}

    def start(self) -> _Lowered:
        done: dict[int, _Lowered] = {}
        rules = {}
        for name, body in self._grammar.rules.items():
            rule = rules[name] = tree.fold(body, self._lower, done)
            use = rule if rule.has_rules else _Lowered(rule.language, rule.symbol, rule.depth, rule.size, True)
            self._uses[name] = self._apart(use) if _is_too_large(use) else use
        self._builder.spend(NODE_STEPS * len(done))
        for name, forward in self._forwards.items():
            self._builder.define(forward, self.symbol(rules[name]))
        return rules[self._grammar.start]

    def symbol(self, lowered: _Lowered) -> int:
        if lowered.language is None:
            assert lowered.symbol is not None
            return lowered.symbol
        text = self._builder.text(lowered.language)
        return text if lowered.symbol is None else self._builder.choice((text, lowered.symbol))

    def _apart(self, lowered: _Lowered) -> _Lowered:
        return _Lowered(None, self.symbol(lowered))

    def _lower(self, node: tree.Node, parts: list[_Lowered]) -> _Lowered:
        builder = self._builder
        if type(node) is tree.Concat and parts:
            return self._sequence(parts)
        if type(node) is tree.Reference:
            return self._uses.get(node.name) or self._forward(node.name)
        if type(node) is tree.Literal:
            return _Lowered(builder.literals((node.text,)), None, 1, 1)
        if type(node) is tree.Chars:
            return _Lowered(builder.chars(node.ranges), None, 1, 1)
        if type(node) is tree.Alternatives:
            return self._alternatives(parts)
        if isinstance(node, tree.Repeat):
            return self._repeat(node, parts[0])
        if isinstance(node, tree.Schema):
            return _Lowered(None, self._schema(node))
        if isinstance(node, tree.Token):
            language, symbol = self._tokens.one(node) if self._tokens else (None, NEVER)
            return _Lowered(language, symbol, 1, 1)
        if any(part.symbol is not None or part.depth >= _DEEPEST_TERMINAL for part in parts):
            message = "a terminal with lookaround or a lazy end is too deep or large, whatever max_nesting allows"
            raise LimitExceeded(message)
        language = language_of(builder, node, [part.language for part in parts if part.language is not None])
        depth = max([part.depth for part in parts], default=0)
        return _Lowered(language, None, depth + 1, sum([part.size for part in parts]) + 1)

    def _forward(self, name: str) -> _Lowered:
        self._forwards[name] = self._builder.forward()
        use = self._uses[name] = _Lowered(None, self._forwards[name])
        return use

    def _alternatives(self, parts: list[_Lowered]) -> _Lowered:
        languages, symbols = [], []
        depth, size, has_rules = 0, 1, False
        for part in parts:
            if part.depth >= _DEEPEST_TERMINAL:
                symbols.append(self.symbol(part))
                continue
            if part.symbol is not None:
                symbols.append(part.symbol)
            if part.language is not None:
                languages.append(part.language)
                size += part.size
                has_rules |= part.has_rules
                if part.depth > depth:
                    depth = part.depth
        symbol = self._builder.choice(symbols) if symbols else None
        if symbols and not languages:
            return _Lowered(None, symbol)
        return _Lowered(self._builder.union(languages), symbol, depth + 1, size, has_rules)

    def _sequence(self, parts: list[_Lowered]) -> _Lowered:
        builder = self._builder
        run: list[int] = []
        symbols = []
        depth, size, has_rules = 0, 1, False
        for part in parts:
            if part.symbol is None and part.language is not None and not _is_too_large(part):
                run.append(part.language)
                size += part.size
                has_rules |= part.has_rules
                if part.depth > depth:
                    depth = part.depth
                continue
            if run:
                symbols.append(builder.text(builder.concat(run)))
                run = []
            symbols.append(self.symbol(part))
        if not symbols:
            return _Lowered(builder.concat(run), None, depth + 1, size, has_rules)
        if run:
            symbols.append(builder.text(builder.concat(run)))
        return _Lowered(None, builder.sequence(symbols))

    def _repeat(self, node: tree.Repeat, part: _Lowered) -> _Lowered:
        builder, least, most = self._builder, node.least, node.most
        if isinstance(node.part, tree.Token) and self._tokens and is_free_text(node):
            return _Lowered(self._tokens.free_text(node.part, may_be_empty=not least), None, 1, 1)
        if part.language is None or _is_too_large(part):
            return _Lowered(None, builder.loop(self.symbol(part), least, most))
        if part.symbol is None:
            language = ANY_TEXT if node is tree.ANY_TEXT else builder.repeat(part.language, least, most)
            return _Lowered(language, None, part.depth + 1, part.size + 1, part.has_rules)
        if most is not None or least > 1 or self._may_end_in_itself(node):
            return _Lowered(None, builder.loop(self.symbol(part), least, most))
        # In (char | element)*, each run of characters is one terminal.
        run = builder.text(builder.repeat(part.language, 0, None))
        elements = builder.loop(builder.sequence((part.symbol, run)), least, None)
        runs = builder.repeat(part.language, 1, None) if least else None
        return _Lowered(runs, builder.sequence((run, elements)), part.depth + 1, part.size, part.has_rules)

    def _may_end_in_itself(self, loop: tree.Repeat) -> bool:
        """The parser takes such a loop and the one inside it for one, provided that nothing follows the inner one."""
        found, seen = [loop.part], set()
        for node in islice(found, _MOST_LAST_PARTS):
            if type(node) is tree.Reference:
                if node.name not in seen:
                    seen.add(node.name)
                    found.append(self._grammar.rules[node.name])
            elif node is loop:
                return True
            else:
                found += node.parts[-1:] if type(node) is tree.Concat else node.parts[:_MOST_LAST_PARTS]
        self._builder.spend(3 * len(found))
        return False

    def _schema(self, node: tree.Schema) -> int:
        try:
            return self._schemas(JsonSchema(node.text, whitespace=node.whitespace))
        except GrammarError as error:
            raise error_at(self._grammar.text, node.offset, f"in this schema: {error}", type(error)) from None


def _is_too_large(lowered: _Lowered) -> bool:
    """Rules that double each other would make one terminal of exponential size."""
    return lowered.depth >= _DEEPEST_TERMINAL or (lowered.has_rules and lowered.size > _LARGEST_INLINED_RULE)
