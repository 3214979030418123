"""A composition as a plain grammar, for the engines that take one."""

from __future__ import annotations

from collections.abc import Callable

from .. import syntax
from ..constraints import Choice, Constraint, Ebnf, JsonSchema, Regex, Whitespace
from ..errors import UnsupportedFeature
from ..limits import Limits
from ..syntax import tree
from ..vocabulary import Vocabulary
from .free_text_regex import character_ranges, free_text_pattern
from .markers import Markers
from .plan import MAX_GAP, WHITESPACE, Chain, Fork, Gap, Labelled, Leaf, Loop, Node, Text, Token
from .planner import make_plan
from .tags.leaves import OneToken, Pattern, Rules
from .tags.schemas import WHITESPACE_RUN
from .tools.arguments import Arguments

_GAP = tree.Repeat(tree.Chars(character_ranges(WHITESPACE)), 0, MAX_GAP)

Embed = Callable[[JsonSchema, str], tree.Node]


def to_grammar(
    constraint: Constraint, limits: Limits, vocabulary: Vocabulary | None = None, embed: Embed | None = None
) -> tree.Grammar:
    """The rules of a composition, or UnsupportedFeature where it holds a thinking budget.

    Markers that are special tokens of `vocabulary` become token nodes. Without one, every marker is text.
    `embed` gives the node that stands for a JSON schema at a place. Without it, a schema is refused.
    """
    writer = _RuleWriter(limits, embed)
    start = writer.node(make_plan(constraint, Markers(vocabulary), limits))
    return tree.Grammar({"start": start, **writer.rules}, "start")


def _in_a_named_layout(schema: JsonSchema, place: str) -> JsonSchema:
    """Each library has its own flexible whitespace, which keeps within a generous count."""
    if not isinstance(schema.whitespace, int):
        return schema
    if 0 < schema.whitespace < WHITESPACE_RUN:
        raise UnsupportedFeature("a plain grammar cannot count the whitespace in a schema", place or None)
    layout: Whitespace = "flexible" if schema.whitespace else "compact"
    return JsonSchema(schema.text, whitespace=layout, key_order=schema.key_order, extra_keys=schema.extra_keys)


class _RuleWriter:
    def __init__(self, limits: Limits, embed: Embed | None) -> None:
        self._limits = limits
        self._embed_schema = embed
        self._written: dict[Node | Constraint, tree.Node] = {}
        self.rules: dict[str, tree.Node] = {}

    def node(self, node: Node) -> tree.Node:
        while isinstance(node, Labelled):
            node = node.part
        key = node.constraint if isinstance(node, Leaf) else node
        if key not in self._written:
            self._written[key] = self._write(node)
        return self._written[key]

    def _write(self, node: str | Gap | Token | Text | Leaf | Chain | Fork | Loop) -> tree.Node:
        match node:
            case str():
                return tree.Literal(node)
            case Gap():
                return _GAP
            case Token():
                assert node.id is not None
                return tree.Token(node.id)
            case Text():
                if node.deadline is not None:
                    raise UnsupportedFeature("a plain grammar cannot count the tokens of a thinking budget")
                suffix = [tree.Literal(node.suffix)] if node.suffix else []
                return self._rule(tree.concat([free_text_pattern(node, self._limits), *suffix]))
            case Leaf():
                return self._leaf(node)
            case Chain():
                return self._rule(tree.concat([self.node(part) for part in node.parts if part != ""]))
            case Fork():
                return self._rule(tree.alternatives([self.node(option) for option in node.options]))
            case Loop():
                return tree.Repeat(self.node(node.part), node.least, node.most)

    def _leaf(self, leaf: Leaf) -> tree.Node:
        match leaf.constraint:
            case Choice(options=options):
                return self._rule(tree.alternatives([tree.Literal(option) for option in options]))
            case Regex(pattern=pattern):
                return self._rule(syntax.parse_regex(pattern, limits=self._limits))
            case Ebnf(text=text, dialect=dialect):
                return self._embed(syntax.parse_grammar(text, dialect, limits=self._limits))
            case Pattern(pattern=pattern):
                return self._rule(pattern)
            case Rules(grammar=grammar):
                return self._embed(grammar)
            case OneToken():
                raise UnsupportedFeature("a plain grammar can name only special tokens, one by one", leaf.place or None)
            case Arguments():
                raise UnsupportedFeature("a plain grammar can hold a schema only as plain JSON", leaf.place or None)
            case JsonSchema() as schema if self._embed_schema is not None:
                return self._rule(self._embed_schema(_in_a_named_layout(schema, leaf.place), leaf.place))
        kind = type(leaf.constraint).__name__
        raise UnsupportedFeature(f"a plain grammar cannot hold a {kind} as one of its parts", leaf.place or None)

    def _rule(self, body: tree.Node) -> tree.Node:
        """A node may have several parents, so it gets a name and is printed once."""
        name = f"part{len(self.rules)}"
        self.rules[name] = body
        return tree.Reference(name)

    def _embed(self, grammar: tree.Grammar) -> tree.Node:
        """Take over a grammar's rules, under names that no other part has."""
        prefix = f"part{len(self.rules)}_"

        def rename(node: tree.Node, parts: list[tree.Node]) -> tree.Node:
            if isinstance(node, tree.Reference):
                return tree.Reference(prefix + node.name)
            return tree.with_parts(node, parts)

        renamed: dict[int, tree.Node] = {}
        self.rules.update({prefix + name: tree.fold(body, rename, renamed) for name, body in grammar.rules.items()})
        return tree.Reference(prefix + grammar.start)
