"""A schema rewritten into the forms that llguidance gets right."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from functools import cache
from typing import Any

from tabby_grammar import syntax
from tabby_grammar.errors import LimitExceeded, UnsupportedFeature
from tabby_grammar.schema.string_formats import FORMATS
from tabby_grammar.syntax import charsets, tree

from ..libraries.closing import close, joined_subschemas, overlaid_subschemas
from ..libraries.compilation import Compilation
from ..libraries.doubles import EXACT_INTEGERS, INWARDS, check_values, fit_bounds
from ..libraries.plain_schema import make_plain
from ..libraries.schema_graph import Document, Node
from ..libraries.trees import format_pattern, map_leaves, take_pattern

# It lacks the other formats, or is lax about leap days and leap seconds.
_OWN_FORMATS = ("duration", "email", "hostname", "ipv4", "ipv6", "uri", "uuid")
_DIGITS_OF_A_DOUBLE = 15
_CONTROLS = charsets.spans("\0\t", "\x0b\x1f")


def adapted(document: Document, extra_keys: bool | None, compilation: Compilation, *, counts_keys: bool) -> Document:
    """`counts_keys` says whether the matcher will keep a key from coming twice."""
    document = _closed(document, extra_keys, compilation)
    for node in list(document.nodes()):
        _adapt_numbers(node, compilation)
        _adapt_patterns(node, compilation)
        if "minProperties" in node and _may_run_out_of_keys(node, counts_keys):
            compilation.waive("minProperties that undeclared keys must make up", f"{node.place}/minProperties")
    return document


def leave_out(node: Node, keyword: str) -> None:
    value = node.pop(keyword)
    if keyword == "oneOf":
        _add_part(node, {"anyOf": value})
    elif keyword == "patternProperties":
        node.pop("additionalProperties", None)


def _add_part(node: Node, keywords: dict[str, Any]) -> None:
    node["allOf"] = [*node.get("allOf", ()), Node.at(node.place, keywords)]


def _closed(document: Document, extra_keys: bool | None, compilation: Compilation) -> Document:
    if extra_keys is False:
        make_plain(document, compilation, extra_keys=False)
    elif extra_keys is None:
        if joined := joined_subschemas(document):
            # llguidance can join more than we can. What only it can join stays open.
            with suppress(UnsupportedFeature, LimitExceeded):
                plain = document.copy()
                make_plain(plain, replace(compilation, lenient=False), extra_keys=None, can_intersect=True)
                return plain
        joined |= overlaid_subschemas(document)
        for node in list(document.nodes()):
            if id(node) not in joined:
                close(node)
    return document


def _adapt_numbers(node: Node, compilation: Compilation) -> None:
    check_values(node, EXACT_INTEGERS, compilation)
    fit_bounds(node, compilation)
    if "number" not in node.get("type", "number"):
        return
    # It admits a whole exclusive bound when the other bound, which may be another subschema's, is less than 1 away.
    for keyword, inclusive, tighter in (("exclusiveMinimum", "minimum", max), ("exclusiveMaximum", "maximum", min)):
        if keyword in node and node[keyword] % 1 == 0:
            bound = Decimal(int(node.pop(keyword)))
            step = Decimal(1).scaleb(min(0, bound.adjusted() + 1 - _DIGITS_OF_A_DOUBLE))
            inside = float(bound + INWARDS[keyword] * step)
            if inside == bound:
                node[keyword] = int(bound)  # No two doubles this large are less than 1 apart.
            else:
                node[inclusive] = tighter(inside, node.get(inclusive, inside))


def _adapt_patterns(node: Node, compilation: Compilation) -> None:
    """It reads a pattern as Rust does, in which `.`, `\\s` and `\\w` are not ECMA's."""

    def rewritten(pattern: str, keyword: str) -> str | None:
        text = take_pattern(Node.at(node.place, {"pattern": pattern}), compilation, _regex, keyword)
        return None if text is None else f"^(?:{text})$"

    if "pattern" in node and (pattern := rewritten(node.pop("pattern"), "pattern")):
        node["pattern"] = pattern
    if patterns := node.get("patternProperties"):
        node["patternProperties"] = {rewritten(text, "patternProperties"): value for text, value in patterns.items()}
        if len(node["patternProperties"]) < len(patterns):
            compilation.waive("two patterns that match the same keys", f"{node.place}/patternProperties")
        if len(node["patternProperties"].keys() - {None}) < len(patterns):
            leave_out(node, "patternProperties")
    if "format" in node and node["format"] not in _OWN_FORMATS:
        _add_part(node, _format_keywords(node.pop("format")))


def _regex(pattern: tree.Node) -> str:
    def mended(leaf: tree.Node) -> tree.Node:
        # A class with every control character, or all but the newline, would admit \" and \\ even if it lacks them.
        if isinstance(leaf, tree.Chars) and not charsets.without(_CONTROLS, leaf.ranges):
            lacks_one = charsets.without(charsets.spans('"', "\\"), leaf.ranges)
            return tree.Chars(charsets.without(leaf.ranges, charsets.spans("\0"))) if lacks_one else leaf
        return leaf

    return syntax.print_regex(map_leaves(pattern, mended))


@cache
def _format_keywords(name: str) -> dict[str, Any]:
    longest = FORMATS[name].longest
    return {"pattern": f"^(?:{_regex(format_pattern(name))})$"} | ({"maxLength": longest} if longest else {})


def _may_run_out_of_keys(node: Node, counts_keys: bool) -> bool:
    """Whether llguidance may count on a key that comes twice."""
    is_open = node.get("additionalProperties") is not False
    may_repeat = not counts_keys if is_open else "patternProperties" in node
    return may_repeat and node["minProperties"] > len(set(node.get("required", ()))) + 1
