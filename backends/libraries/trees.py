"""Rewrites of syntax trees that several libraries need."""

from __future__ import annotations

import json
import math
from collections.abc import Callable
from functools import cache
from graphlib import CycleError, TopologicalSorter

from tabby_grammar import syntax
from tabby_grammar.errors import GrammarError, UnsupportedFeature
from tabby_grammar.limits import Work
from tabby_grammar.schema.string_formats import FORMATS
from tabby_grammar.syntax import charsets, tree
from tabby_grammar.syntax.analysis import references
from tabby_grammar.syntax.simplify import simplified

from .compilation import Compilation
from .schema_graph import Node

NEEDS_ESCAPE = charsets.spans("\0\x1f", '"', "\\")
_SPELLINGS = {char: json.dumps(char)[1:-1] for char in ('"', "\\", *map(chr, range(32)))}


def needs_escape(text: str) -> bool:
    return not _SPELLINGS.keys().isdisjoint(text)


def map_leaves(root: tree.Node, change: Callable[[tree.Node], tree.Node]) -> tree.Node:
    return tree.fold(root, lambda node, parts: tree.with_parts(node, parts) if parts else change(node))


def written_size(root: tree.Node) -> int:
    """Nodes when shared subtrees are written out."""
    return tree.fold(root, lambda _, sizes: 1 + sum(sizes))


def as_pattern(grammar: tree.Grammar, most_nodes: int) -> tree.Node | None:
    """The grammar as one tree, unless it is recursive, names tokens or would be too large."""
    try:
        order = list(TopologicalSorter({name: references(rule) for name, rule in grammar.rules.items()}).static_order())
    except CycleError:
        return None
    inlined: dict[str, tree.Node] = {}
    for name in order:
        rule = grammar.rules[name]
        inlined[name] = map_leaves(rule, lambda leaf: inlined[leaf.name] if isinstance(leaf, tree.Reference) else leaf)
    pattern = inlined[grammar.start]
    has_tokens = any(isinstance(node, tree.Token) for node in tree.walk(pattern))
    return None if has_tokens or written_size(pattern) > most_nodes else pattern


def plain_pattern(pattern: tree.Node, compilation: Compilation) -> tree.Node:
    """The pattern in literals, characters, sequences, alternatives and repeats alone."""
    return simplified(tree.Grammar({"": pattern}, ""), Work(compilation.limits).spend).rules[""]


def length_range(pattern: tree.Node) -> tuple[float, float]:
    """The lengths of a plain pattern's shortest and longest texts."""

    def lengths(node: tree.Node, parts: list[tuple[float, float]]) -> tuple[float, float]:
        if isinstance(node, tree.Repeat):
            return parts[0][0] * node.least, parts[0][1] and parts[0][1] * (node.most or math.inf)
        if isinstance(node, tree.Alternatives):
            return min(low for low, _ in parts), max(high for _, high in parts)
        if isinstance(node, tree.Concat):
            return sum(low for low, _ in parts), sum(high for _, high in parts)
        return (len(node.text),) * 2 if isinstance(node, tree.Literal) else (1, 1)

    return tree.fold(pattern, lengths)


@cache
def format_pattern(name: str) -> tree.Node:
    """The libraries' own formats are few, and admit 31 April."""
    return syntax.parse_regex(FORMATS[name].written)


def take_pattern(
    node: Node, compilation: Compilation, rewrite: Callable[[tree.Node], str], name: str = ""
) -> str | None:
    """Remove a string's `pattern` or `format`, and return it rewritten to match the whole string.

    `name` is the keyword that errors blame, where that is another.
    """
    if "pattern" in node and node.pop("format", None):
        compilation.waive("format beside pattern", f"{node.place}/format")
    if (keyword := next((keyword for keyword in ("pattern", "format") if keyword in node), None)) is None:
        return None
    source, place = node.pop(keyword), f"{node.place}/{name or keyword}"
    try:
        if keyword == "pattern":
            pattern = syntax.parse_regex(source, flavor="ecma", search=True, limits=compilation.limits)
        elif FORMATS[source].longest:
            raise UnsupportedFeature("it limits the length")
        else:
            pattern = format_pattern(source)
        pattern = plain_pattern(pattern, compilation)
        text = rewrite(pattern)
    except UnsupportedFeature as error:
        compilation.waive(f"this {name or keyword} ({error.message})", place)
        return None
    except GrammarError as error:
        raise type(error)(str(error), place) from None
    shortest, longest = length_range(pattern)
    if node.pop("minLength", 0) > shortest:
        compilation.waive(f"minLength beside {keyword}", f"{node.place}/minLength")
    if node.pop("maxLength", math.inf) < longest:
        compilation.waive(f"maxLength beside {keyword}", f"{node.place}/maxLength")
    return text


def json_regex(pattern: tree.Node) -> str:
    """A regex for the pattern's texts as JSON spells them between quotes."""

    def spell(leaf: tree.Node) -> tree.Node:
        if isinstance(leaf, tree.Literal):
            return tree.Literal(json.dumps(leaf.text, ensure_ascii=False)[1:-1])
        if not isinstance(leaf, tree.Chars):
            return leaf
        plain = charsets.without(leaf.ranges, NEEDS_ESCAPE)
        escapes = [text for char, text in _SPELLINGS.items() if charsets.contains(leaf.ranges, char)]
        # Each \u escape would multiply the library's states, for a character that a model hardly writes.
        escapes = [text for text in escapes if len(text) == 2 or not plain]
        return tree.alternatives([tree.Chars(plain)] * bool(plain) + [*map(tree.Literal, escapes)])

    return f"(?:{syntax.print_regex(map_leaves(pattern, spell))})"
