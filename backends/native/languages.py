"""Regular syntax trees as languages of the kernel."""

from __future__ import annotations

from functools import partial

from tabby_grammar.errors import UnsupportedFeature
from tabby_grammar.syntax import tree

from ._kernel import ANY_TEXT, Builder

NODE_STEPS = 15
"""What handling one node in Python costs in steps of `max_compile_work`."""


def lower_pattern(builder: Builder, node: tree.Node) -> int:
    """The language of a tree without rule references or tokens."""
    language: int = tree.fold(node, partial(language_of, builder))
    return language


def language_of(builder: Builder, node: tree.Node, parts: list[int]) -> int:
    """The language of one node, given those of its children."""
    builder.spend(NODE_STEPS)
    if isinstance(node, tree.Chars):
        return builder.chars(node.ranges)
    if isinstance(node, tree.Literal):
        return builder.literals((node.text,))
    if isinstance(node, tree.Repeat):
        return ANY_TEXT if node is tree.ANY_TEXT else builder.repeat(parts[0], node.least, node.most)
    if isinstance(node, tree.Concat):
        return builder.concat(parts)
    if isinstance(node, tree.Alternatives):
        return builder.union(parts)
    if isinstance(node, tree.Intersection):
        return builder.intersect(parts)
    if isinstance(node, tree.Complement):
        return builder.complement(parts[0])
    if isinstance(node, tree.Shortest):
        overlong = builder.concat((parts[0], builder.chars(tree.ANY_CHAR.ranges), ANY_TEXT))
        return builder.intersect((parts[0], builder.complement(overlong)))
    if isinstance(node, tree.Ahead):
        return builder.ahead(parts[0])
    if isinstance(node, tree.Behind):
        return builder.behind(builder.chars(node.ranges), node.at_start)
    if isinstance(node, tree.Scope):
        return builder.scope(parts[0])
    raise UnsupportedFeature(f"a {type(node).__name__.lower()} cannot be part of a regular pattern")
