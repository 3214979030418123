"""Compositions as symbols of one kernel grammar."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import groupby

from tabby_grammar.compose import FreeText, Reasoning, ToolCalls, ToolFormat
from tabby_grammar.compose.markers import Markers
from tabby_grammar.compose.plan import (
    MAX_GAP,
    WHITESPACE,
    Chain,
    Fork,
    Gap,
    Labelled,
    Leaf,
    Loop,
    Node,
    NotFirst,
    Text,
    Token,
    texts_in,
)
from tabby_grammar.compose.planner import make_plan
from tabby_grammar.compose.tags.leaves import OneToken, Pattern, Rules
from tabby_grammar.compose.tools.calls import located
from tabby_grammar.constraints import Constraint
from tabby_grammar.errors import InvalidGrammar
from tabby_grammar.limits import Limits
from tabby_grammar.vocabulary import Vocabulary

from ._kernel import ANY_TEXT, EMPTY, Builder
from .languages import lower_pattern
from .product import FREE, Product
from .rules import lower_grammar

_STEPS_PER_NODE = 20


def lower_composition(
    builder: Builder,
    constraint: Constraint,
    vocabulary: Vocabulary,
    lower: Callable[[Constraint], int],
    limits: Limits,
) -> int:
    """The symbol of a composition. `lower` gives the symbol of each constraint in it that is none."""
    return _Lowering(builder, vocabulary, lower).symbol(make_plan(constraint, Markers(vocabulary), limits))


def warm_free_text(builder: Builder, vocabulary: Vocabulary) -> None:
    """Make the free text of the usual markers in a vocabulary's base builder, so that its masks are ready.

    Grammars find these terminals by building the same languages. Any other marker is learnt when it is first used.
    """
    tools = [{"name": "tool"}]
    own_calls = ToolCalls(tools, format=ToolFormat.for_vocabulary(vocabulary))
    for constraint in (FreeText(), Reasoning("answer"), ToolCalls(tools), own_calls):
        with suppress(InvalidGrammar):  # A marker may be an end token here.
            for text in texts_in(make_plan(constraint, Markers(vocabulary), Limits())):
                builder.text(_free_text(builder, text))


class _Lowering:
    def __init__(self, builder: Builder, vocabulary: Vocabulary, lower: Callable[[Constraint], int]) -> None:
        self._builder = builder
        self._vocabulary = vocabulary
        self._lower = lower
        self._symbols: dict[Node, int] = {}
        self._leaves: dict[Constraint, int] = {}

    def symbol(self, node: Node) -> int:
        node = _unlabelled(node)
        if node not in self._symbols:
            self._builder.spend(_STEPS_PER_NODE)
            self._symbols[node] = self._make(node)
        return self._symbols[node]

    def _make(self, node: Node) -> int:
        builder = self._builder
        match node:
            case Token(id=int(token_id)):
                return builder.token(token_id)
            case Text(deadline=None):
                return builder.text(_free_text(builder, node))
            case Text(deadline=int(deadline)):
                return builder.timed_text(_free_text(builder, node), deadline)
            case Leaf(constraint=OneToken(ranges=ranges)):
                return builder.tokens(ranges)
            case Leaf(constraint=Pattern(pattern=pattern)):
                return builder.text(lower_pattern(builder, pattern))
            case Leaf(constraint=Rules(grammar=grammar)):
                return lower_grammar(builder, grammar, self._vocabulary)
            case Leaf(constraint=constraint):
                if constraint not in self._leaves:
                    with located(node.place):
                        self._leaves[constraint] = self._lower(constraint)
                return self._leaves[constraint]
            case Labelled(label=NotFirst(markers=markers)):
                split = partial(_split_beginnings, builder, markers)
                return Product(builder, split, builder.describe).of(self.symbol(node.part))
            case Loop():
                return builder.loop(self.symbol(node.part), node.least, node.most)
            case Fork():
                return self._fork(node)
        return self._chain(node)

    def _chain(self, node: Node) -> int:
        """Neighbouring literals and gaps become one terminal, so that tokens spanning them never meet the parser."""
        builder = self._builder
        symbols = []
        for fixed, run in groupby(self._flatten(node), key=lambda part: isinstance(part, str | Gap)):
            if fixed:
                symbols.append(builder.text(builder.concat([self._fixed_text(part) for part in run])))
            else:
                symbols += [self.symbol(part) for part in run]
        if not symbols:
            return builder.text(builder.literals([""]))
        return symbols[0] if len(symbols) == 1 else builder.sequence(symbols)

    def _fork(self, node: Fork) -> int:
        """The literal options become one terminal, however many they are, and so do the tokens."""
        literals, token_ids, symbols = [], [], []
        for option in map(_unlabelled, node.options):
            if isinstance(option, str) and option:
                literals.append(option)
            elif isinstance(option, Token) and option.id is not None:
                token_ids.append(option.id)
            else:
                symbols.append(self.symbol(option))
        if literals:
            symbols.append(self._builder.text(self._builder.literals(literals)))
        if token_ids:
            symbols.append(self._builder.tokens(OneToken(frozenset(token_ids)).ranges))
        return self._builder.choice(symbols)

    def _flatten(self, root: Node) -> Iterator[Node]:
        pending = [root]
        while pending:
            self._builder.spend(_STEPS_PER_NODE)
            node = _unlabelled(pending.pop())
            if isinstance(node, Chain):
                pending += reversed(node.parts)
            elif node != "":
                yield node

    def _fixed_text(self, part: Node) -> int:
        if isinstance(part, str):
            return self._builder.literals([part])
        return self._builder.repeat(_space(self._builder), 0, MAX_GAP)


def _unlabelled(node: Node) -> Node:
    """The node without the labels that only parsing reads."""
    while isinstance(node, Labelled) and not isinstance(node.label, NotFirst):
        node = node.part
    return node


def _split_beginnings(
    builder: Builder, markers: tuple[str, ...], language: int, state: int
) -> Iterator[tuple[int, int]]:
    """The strings that do not finish a marker, by the state that they lead to: what is written of one, or FREE."""
    builder.spend(sum(len(marker) ** 2 for marker in markers))
    states = sorted({marker[:length] for marker in markers for length in range(len(marker))})
    written = states[state]
    spaces = EMPTY if written else builder.repeat(_space(builder), 0, None)

    def up_to(text: str) -> int:
        return builder.concat([spaces, builder.literals([text[len(written) :]])])

    ways = {after: up_to(text) for after, text in enumerate(states) if text.startswith(written)}
    finishing = [builder.concat([up_to(marker), ANY_TEXT]) for marker in markers if marker.startswith(written)]
    allowed = builder.intersect([language, builder.complement(builder.union(finishing))])
    ways[FREE] = builder.complement(builder.union(list(ways.values())))
    for after, way in ways.items():
        if not builder.is_empty(part := builder.intersect([allowed, way])):
            yield after, part


def _space(builder: Builder) -> int:
    return builder.chars([(code, code) for code in sorted(map(ord, WHITESPACE))])


def _free_text(builder: Builder, text: Text) -> int:
    wanted, unwanted = [], []
    if text.ends:
        wanted.append(builder.concat([ANY_TEXT, builder.literals(text.ends)]))
    if text.stops:
        more = [builder.chars([(0, 0x10FFFF)])] if text.ends else []
        unwanted.append(builder.concat([ANY_TEXT, builder.literals(text.stops), *more, ANY_TEXT]))
    if text.not_first:
        spaces = builder.repeat(_space(builder), 0, None)
        unwanted.append(builder.concat([spaces, builder.literals(text.not_first), ANY_TEXT]))
    language = builder.intersect([ANY_TEXT, *wanted, *map(builder.complement, unwanted)])
    return builder.concat([language, builder.literals([text.suffix])]) if text.suffix else language
