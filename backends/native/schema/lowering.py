"""A schema to a symbol. Plain subschemas, which are nearly all, go straight to the kernel without a normal form."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import UnsupportedFeature
from tabby_grammar.limits import Limits

from .._kernel import ANY_TEXT, NEVER, Builder
from .context import Context
from .document import NUMBER_KEYWORDS, STRING_KEYWORDS, Document, Schema
from .explain import why_unsatisfiable
from .lower_shapes import lower_term
from .normalize import Normalizer
from .numbers import read_number
from .primitives import JsonPrimitives
from .references import References
from .scalars import Scalars
from .shapes import NumberCase
from .strings import StringReader
from .terms import FALSE, TRUE, Term

_PLAIN = frozenset({"type", "properties", "required", "additionalProperties", "items", "minItems", "maxItems"}).union(
    STRING_KEYWORDS, NUMBER_KEYWORDS
)
_BRANCHING = frozenset({"allOf", "anyOf", "oneOf"})
_DEEPEST_CALL = 20
_CONTAINER_COST = 20


def lower_schema(builder: Builder, primitives: JsonPrimitives, constraint: JsonSchema, limits: Limits) -> int:
    """The symbol of the JSON texts that satisfy the constraint. Raises InvalidGrammar when there are none."""
    lowering = _Lowering(builder, primitives, constraint, limits)
    try:
        root = lowering.complete(lowering.document.root)
        if not builder.is_productive(root):
            raise why_unsatisfiable(
                lowering.document, lowering.references, lambda schema: builder.is_productive(lowering.complete(schema))
            )
        return root
    finally:
        # The parts call back into one another; without this the builder would wait for the cycle collector.
        vars(lowering).clear()


class _Lowering:
    def __init__(self, builder: Builder, primitives: JsonPrimitives, constraint: JsonSchema, limits: Limits) -> None:
        self.document = Document(builder, constraint.text, limits)
        self.references = References(builder, self.document)
        self._builder = builder
        self._constraint = constraint
        self._style = style = primitives.styles[constraint.whitespace]
        self._scalars = Scalars(builder, primitives)
        self._strings = StringReader(builder, self.document, primitives.formats, limits)
        self._keywords = self.document.keywords
        self._chain = -1 if constraint.key_order == "any" else 0
        self._other_keys = [(ANY_TEXT, style.any_value, 0)] if constraint.extra_keys is not False else []
        self._bare_types = {**primitives.scalars, "array": style.any_array}
        if constraint.extra_keys is not False:
            self._bare_types["object"] = style.any_object
        self._shared: dict[object, int | None] = {TRUE: style.any_value, FALSE: NEVER}
        self._choices: dict[tuple[int, ...], int] = {}
        self._pending: list[tuple[int, Callable[[Any], int], Any]] = []
        self._depth = 0

    @cached_property
    def _context(self) -> Context:
        normalizer = Normalizer(self._builder, self.document, self.references, self._strings)
        return Context(
            self._builder, self._constraint, self.document, normalizer, self._scalars, self._style, self._term
        )

    def complete(self, schema: Schema | bool) -> int:
        """The symbol of a subschema, with everything below it defined."""
        symbol = self._target(schema)
        while self._pending:
            forward, lower, source = self._pending.pop()
            self._builder.define(forward, lower(source))
        return symbol

    def _nested(self, lower: Callable[[Any], int], source: Any) -> int:
        """Lower something now, or later if the call stack is deep."""
        if self._depth >= _DEEPEST_CALL:
            forward = self._builder.forward()
            self._pending.append((forward, lower, source))
            return forward
        self._depth += 1
        symbol = lower(source)
        self._depth -= 1
        return symbol

    def _once(self, key: object, lower: Callable[[Any], int], source: Any) -> int:
        """Lower what several places may use. Only real recursion costs a forward symbol."""
        shared = self._shared
        if key in shared:
            symbol = shared[key]
            if symbol is None:
                symbol = shared[key] = self._builder.forward()
            return symbol
        shared[key] = None
        symbol = self._nested(lower, source)
        forward, shared[key] = shared[key], symbol
        if forward is not None:
            self._builder.define(forward, symbol)
        return symbol

    def _target(self, schema: Schema | bool) -> int:
        return self._once(id(schema), self._symbol, schema)

    def _term(self, term: Term) -> int:
        return self._once(term, self._combined, term) if term.schema is None else self._target(term.schema)

    def _combined(self, term: Term) -> int:
        return lower_term(self._context, term)

    def _symbol(self, schema: Schema | bool) -> int:
        if isinstance(schema, bool):
            return self._style.any_value if schema else NEVER
        keywords = self._keywords.intersection(schema)
        kind = schema.get("type")
        if len(keywords) == 1 and type(kind) is str and kind in self._bare_types and "nullable" not in schema:
            return self._bare_types[kind]
        if "$ref" in keywords and (len(keywords) == 1 or self.document.draft <= 7):
            return self._target(self.references.target(schema))
        if "type" in keywords and keywords <= _PLAIN:
            return self._nested(self._plain, schema)
        if not keywords:
            return self._style.any_value
        if texts := self._listed(schema, str, "string"):
            return self._scalars.string(self._builder.literals(texts))
        if kind == "integer" and (integers := self._listed(schema, int, "integer")):
            values = frozenset(self.document.exact(value, schema) for value in integers)
            return self._scalars.number(NumberCase(values=values, whole=True))
        if len(keywords) == 1 and keywords <= _BRANCHING and (symbol := self._branches(schema, *keywords)) is not None:
            return symbol
        return self._general(schema)

    def _general(self, schema: Schema) -> int:
        term = self._context.normalizer.terms.of(schema)
        return self._once(term, self._combined, term)

    def _listed(self, schema: Schema | bool, kind: type, name: str) -> list[Any]:
        """The values of a subschema that does nothing but list values of one type; otherwise none."""
        if isinstance(schema, bool) or schema.get("type", name) != name:
            return []
        keywords = self._keywords.intersection(schema) - {"type"}
        values = [schema["const"]] if keywords == {"const"} else schema["enum"] if keywords == {"enum"} else None
        return values if type(values) is list and set(map(type, values)) == {kind} else []

    def _branches(self, schema: Schema, keyword: str) -> int | None:
        """A lone allOf, anyOf or oneOf, unless its branches bear on one another."""
        branches = self.document.subschemas(schema, keyword)
        if len(branches) == 1:
            return self._target(branches[0])
        if keyword == "allOf":
            return None
        # Listed strings become one terminal, so that a thousand titled constants cost no more than an enum.
        texts, others = [], []
        for branch in branches:
            if listed := self._listed(branch, str, "string"):
                texts += listed
            else:
                others.append(branch)
        if keyword == "oneOf" and (others or len(set(texts)) < len(texts)):
            return None
        symbols = list(map(self._target, others))
        return self._choice([*symbols, self._scalars.string(self._builder.literals(texts))] if texts else symbols)

    def _choice(self, symbols: list[int]) -> int:
        if len(symbols) == 1:
            return symbols[0]
        key = tuple(symbols)
        if key not in self._choices:
            self._choices[key] = self._builder.choice(symbols)
        return self._choices[key]

    def _plain(self, schema: Schema) -> int:
        kinds = self.document.types(schema)
        symbols = []
        for kind in kinds if len(kinds) < 3 else dict.fromkeys(kinds):
            if kind == "object":
                symbols.append(self._object(schema))
            elif kind == "array":
                symbols.append(self._array(schema))
            elif kind == "string" and not STRING_KEYWORDS.isdisjoint(schema):
                symbols.append(self._scalars.string(self._strings.read(schema).sure))
            elif kind in ("integer", "number") and not NUMBER_KEYWORDS.isdisjoint(schema):
                symbols.append(self._number(schema, whole=kind == "integer"))
            else:
                symbols.append(self._bare_types[kind])
        return self._choice(symbols)

    def _number(self, schema: Schema, *, whole: bool) -> int:
        case = read_number(self.document, schema, whole=whole)
        try:
            return self._scalars.number(case)
        except UnsupportedFeature as error:
            raise self.document.unsupported(error.message, schema, "multipleOf") from None

    def _array(self, schema: Schema) -> int:
        items = schema.get("items", True)
        if not isinstance(items, dict | bool):
            return self._general(schema)
        least, most = self.document.counts(schema, "minItems", "maxItems")
        if most is not None and most < least:
            return NEVER
        self._builder.spend(_CONTAINER_COST)
        return self._builder.json_array(self._style.handle, (), self._symbol(items), least, most)

    def _object(self, schema: Schema) -> int:
        document, symbol, chain = self.document, self._symbol, self._chain
        required = dict.fromkeys(document.required(schema))
        properties = schema.get("properties", {})
        self._builder.spend(_CONTAINER_COST + 5 * len(properties))
        members = [
            (key, symbol(value if type(value) is dict else document.subschema(properties, key)), key in required, chain)
            for key, value in properties.items()
        ]
        other, regions = self._style.any_value, self._other_keys
        if "additionalProperties" in schema:
            other = symbol(document.subschema(schema, "additionalProperties"))
            regions = [] if other == NEVER else [(ANY_TEXT, other, 0)]
        elif self._constraint.extra_keys is None and (properties or required):
            regions = []
        members += [(key, other, True, -1) for key in required if key not in properties]
        return self._builder.json_object(self._style.handle, members, regions, 0, 0, None)
