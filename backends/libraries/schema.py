"""The reader's document as a graph that can be rewritten, with nothing but keywords that an engine enforces.

The libraries never see the caller's own text, so annotations cannot set their options (`x-guidance`) and no
reference can lead outside the schema.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Any

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import InvalidGrammar, UnsupportedFeature
from tabby_grammar.limits import Work
from tabby_grammar.schema import reader
from tabby_grammar.schema.document import NUMBER_KEYWORDS, STRING_KEYWORDS
from tabby_grammar.schema.document import Schema as ReadSchema
from tabby_grammar.schema.patterns import Patterns
from tabby_grammar.syntax import tree
from tabby_grammar.syntax.automata import Automaton

from .compilation import Compilation
from .schema_graph import LISTS, MAPS, SINGLES, Document, Node, Schema
from .trees import format_pattern, plain_pattern

BASIC_KEYWORDS = STRING_KEYWORDS.union(
    ("type", "enum", "$ref", "allOf", "anyOf", "oneOf"),
    ("properties", "required", "additionalProperties", "items", "minItems", "maxItems"),
)
"""What every engine enforces, at least in simple schemas."""

_IDLE_WHEN_EMPTY = frozenset(
    {"items", "prefixItems", "patternProperties", "propertyNames", "unevaluatedItems", "unevaluatedProperties"}
)
_PART_OF_ANOTHER = frozenset({"then", "else", "minContains", "maxContains"})
_CHARACTERS_PER_STEP = 8
_LARGEST_EXACT_COUNT = 64


def read_schema(constraint: JsonSchema, keywords: Collection[str], compilation: Compilation) -> Document:
    """Keep `keywords`, and waive every other keyword that says something."""
    document = _Copier(constraint, keywords, compilation).copy()
    if document.targets:
        graph = {str(id(node)): [str(id(child)) for child in document.children(node)] for node in document.nodes()}
        compilation.check_depth(str(id(document.root)), lambda name: graph.get(name, ()))
        if not document.has_finite_value():
            raise InvalidGrammar("nothing satisfies the schema: every value would have to contain itself without end")
    return document


class _Copier:
    def __init__(self, constraint: JsonSchema, keywords: Collection[str], compilation: Compilation) -> None:
        self._keywords, self._compilation = keywords, compilation
        limits = compilation.limits
        self._spend = spend = Work(limits, "reading the schema").spend
        self._read = reader.read_schema(constraint.text, limits, spend, Patterns(limits, spend), self._overlap)
        self._pending: list[tuple[Node, ReadSchema]] = []
        self._references: dict[int, str] = {}
        self._document = Document(self._node(self._read.root, "#"), {})

    def copy(self) -> Document:
        for node, schema in self._pending:
            for keyword, value in schema.items():
                self._take(node, schema, keyword, value)
            # These apply to what their neighbour leaves over, which would be too much without the neighbour.
            for neighbour, rest in (("patternProperties", "additionalProperties"), ("prefixItems", "items")):
                if neighbour not in node and schema.get(neighbour):
                    node.pop(rest, None)
        return self._document

    def _node(self, schema: ReadSchema | bool, near: str) -> Node:
        if isinstance(schema, bool):
            return Node.at(near, {} if schema else {"enum": []})
        node = Node.at(self._read.place(schema))
        # A place repeats its parent's, so together they can take the square of the schema's size.
        self._spend(20 + len(node.place) // _CHARACTERS_PER_STEP)
        self._pending.append((node, schema))
        return node

    def _child(self, schema: ReadSchema | bool, near: str) -> Schema:
        return False if schema is False else self._node(schema, near)

    def _take(self, node: Node, schema: ReadSchema, keyword: str, value: Any) -> None:
        name = schema.spelling(keyword)
        place = f"{node.place}/{name}"
        if keyword in _PART_OF_ANOTHER:
            return
        if keyword in _IDLE_WHEN_EMPTY and value in (True, {}, []):
            if keyword == "unevaluatedProperties":  # It still opens the object.
                node.setdefault("additionalProperties", Node.at(place))
        elif keyword not in self._keywords:
            self._compilation.waive(name, place)
        elif keyword in MAPS:
            node[keyword] = {key: self._child(child, place) for key, child in value.items()}
        elif keyword in LISTS:
            node[keyword] = [self._child(child, place) for child in value]
        elif keyword in SINGLES:
            node[keyword] = self._child(value, place)
        elif keyword == "$ref":
            if value not in self._references:
                self._references[value] = self._document.refer(self._node(self._read.targets[value], place))["$ref"]
            node[keyword] = self._references[value]
        elif keyword == "enum" or keyword in NUMBER_KEYWORDS:
            node[keyword] = self._with_floats(value, place)
        else:
            node[keyword] = list(value) if keyword in ("type", "required") else value

    def _with_floats(self, value: Any, place: str) -> Any:
        def as_float(number: Decimal) -> float:
            if Decimal(repr(float(number))) != number:
                raise self._compilation.refusal(f"the number {number:.40}, which is not a double", place)
            return float(number)

        return json.loads(json.dumps(value, default=as_float))

    def _overlap(self, name: str, patterns: Sequence[tree.Node]) -> bool:
        try:
            plain = [plain_pattern(pattern, self._compilation) for pattern in (format_pattern(name), *patterns)]
        except UnsupportedFeature:
            return True  # The engine will refuse the pattern, with its place.
        automaton = Automaton(self._spend, largest_count=_LARGEST_EXACT_COUNT)
        ends = [automaton.add(pattern) for pattern in plain]
        # Each tree has a run of states of its own, and a text goes on only while every run has one.
        runs = [range(*pair) for pair in pairwise([*(first for first, _ in ends), len(automaton)])]
        pending = [automaton.closure(first for first, _ in ends)]
        seen = set(pending)
        while pending:
            states = pending.pop(0)
            if all(last in states for _, last in ends):
                return True
            alive = [after for after in automaton.moves(states) if all(any(s in run for s in after) for run in runs)]
            new = set(map(automaton.closure, alive)) - seen
            seen |= new
            pending += new
        return False
