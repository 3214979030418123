"""Trees reduced to what every dialect can say."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

from ..errors import InvalidGrammar, UnsupportedFeature
from . import charsets
from .analysis import productive_rules
from .automata import spelled_out
from .recursion import chain, either, with_loops
from .source import TOKEN_STEPS
from .tree import (
    EMPTY,
    NOTHING,
    Ahead,
    Alternatives,
    Behind,
    Chars,
    Concat,
    Grammar,
    Literal,
    Node,
    Reference,
    Repeat,
    Schema,
    Scope,
    Token,
    fold,
)


def simplified(grammar: Grammar, spend: Callable[[int], None]) -> Grammar:
    """The same language out of literals, characters, sequences, alternatives, repeats, references and tokens.

    No part is NOTHING, only a whole rule may be EMPTY, and rules are in the order that `with_loops` gives them.
    """
    grammar = with_loops(grammar, spend)
    dead: dict[str, Node] = {}
    while True:
        rules = dict(dead)
        simplify = partial(_simplify, rules, spend)
        for name, body in grammar.rules.items():
            rules[name] = dead.get(name) or fold(body, simplify)
        productive = productive_rules(rules)
        if grammar.start not in productive:
            raise InvalidGrammar("no text satisfies the pattern or grammar")
        if len(productive) + len(dead) == len(rules):
            return Grammar({name: rules[name] for name in rules if name in productive}, grammar.start, grammar.text)
        dead = {name: NOTHING for name in rules if name not in productive}


def _simplify(rules: Mapping[str, Node], spend: Callable[[int], None], node: Node, parts: list[Node]) -> Node:
    spend(TOKEN_STEPS)
    if isinstance(node, Literal):
        return node if node.text else EMPTY
    if isinstance(node, Chars):
        spend(len(node.ranges))
        return node if charsets.without(node.ranges, charsets.SURROGATES) else NOTHING
    if isinstance(node, Reference):
        body = rules.get(node.name)
        return body if body is NOTHING or body is EMPTY else node
    if isinstance(node, Concat):
        return chain(*parts)
    if isinstance(node, Alternatives):
        return either(*parts)
    if isinstance(node, Repeat):
        return _repeat(parts[0], node.least, node.most)
    if isinstance(node, (Ahead, Behind)):
        raise UnsupportedFeature("lookaround, word boundaries and inner anchors cannot be written in this dialect")
    if isinstance(node, Schema):
        raise UnsupportedFeature("%json cannot be written in this dialect")
    if isinstance(node, Token):
        return node
    if isinstance(node, Scope):
        return parts[0]
    plain: Node = fold(spelled_out(node, parts, rules, spend), partial(_simplify, rules, spend))
    return plain


def _repeat(part: Node, least: int, most: int | None) -> Node:
    if part is EMPTY or most == 0 or (part is NOTHING and not least):
        return EMPTY
    return part if part is NOTHING or least == most == 1 else Repeat(part, least, most)
