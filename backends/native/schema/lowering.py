"""A schema to a symbol. Plain subschemas, which are nearly all, go straight to the kernel without a normal form."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property, partial
from typing import Any

from tabby_grammar.compose.markers import Markers
from tabby_grammar.compose.plan import MAX_GAP
from tabby_grammar.compose.tools.arguments import Arguments
from tabby_grammar.constraints import Constraint, JsonSchema, Whitespace
from tabby_grammar.errors import InvalidGrammar, UnsupportedFeature
from tabby_grammar.limits import Limits
from tabby_grammar.schema.document import NUMBER_KEYWORDS, STRING_KEYWORDS, Document, Schema
from tabby_grammar.schema.patterns import Patterns
from tabby_grammar.schema.reader import read_schema
from tabby_grammar.schema.unsatisfiable import why_unsatisfiable
from tabby_grammar.vocabulary import Vocabulary

from .._kernel import ANY_TEXT, NEVER, Builder
from .closing import Closer
from .context import Context
from .lower_arguments import lower_arguments
from .lower_shapes import lower_term
from .normalize import Normalizer
from .numbers import read_number
from .primitives import JsonPrimitives, Style
from .scalars import Scalars
from .shapes import NumberCase
from .spelling import Speller
from .strings import StringLanguages
from .terms import FALSE, TRUE, Term

_PLAIN = frozenset({"type", "properties", "required", "additionalProperties", "items", "minItems", "maxItems"}).union(
    STRING_KEYWORDS, NUMBER_KEYWORDS
)
_BRANCHING = frozenset({"allOf", "anyOf", "oneOf"})
_DEEPEST_CALL = 20
_CONTAINER_COST = 20

_Spell = Callable[[Context], int]


class SchemaLowering:
    """Lowers the schemas of one compile, which share their patterns, strings and numbers."""

    def __init__(self, builder: Builder, primitives: JsonPrimitives, limits: Limits) -> None:
        self.builder = builder
        self.primitives = primitives
        self.scalars = Scalars(builder, primitives)
        self.strings = StringLanguages(builder, primitives.formats)
        self._limits = limits
        self._patterns = Patterns(limits, builder.spend)
        self._styles: dict[Whitespace | int, Style] = {}
        self._spellers: dict[int, Speller] = {}

    def style(self, whitespace: Whitespace | int) -> Style:
        if whitespace not in self._styles:
            self._styles[whitespace] = self.primitives.style(self.builder, whitespace)
        return self._styles[whitespace]

    def arguments(self, arguments: Arguments, vocabulary: Vocabulary, lower: Callable[[Constraint], int]) -> int:
        """`lower` gives the symbol of a string's Regex or Ebnf."""
        whitespace = arguments.schema.whitespace
        gap = whitespace if isinstance(whitespace, int) else MAX_GAP
        if gap not in self._spellers:
            self._spellers[gap] = Speller(self.builder, Markers(vocabulary), gap)
        spell = partial(lower_arguments, arguments, self._spellers[gap], lower)
        try:
            return self.symbol(arguments.schema, spell, arguments.excludes)
        except UnsupportedFeature:
            self.symbol(arguments.schema)  # A fault of the schema's own comes first.
            raise

    def symbol(self, constraint: JsonSchema, spell: _Spell | None = None, excludes: Sequence[str] = ()) -> int:
        """The texts that satisfy the constraint, by default in JSON. Raises InvalidGrammar when there are none."""
        document = read_schema(constraint.text, self._limits, self.builder.spend, self._patterns, self.strings.overlap)
        try:
            return self._lower(_Lowering(self, document, constraint, constraint.extra_keys, excludes), document, spell)
        except (InvalidGrammar, UnsupportedFeature):
            if constraint.extra_keys is not None:
                raise
        # The default is never the cause of a refusal.
        return self._lower(_Lowering(self, document, constraint, True, excludes), document, spell)

    def inquiry(self, constraint: JsonSchema) -> tuple[Document, Callable[[Schema | bool], bool]]:
        """The document, and a test of whether any value satisfies a subschema. The caller keeps what it tests alive."""
        document = read_schema(constraint.text, self._limits, self.builder.spend, self._patterns, self.strings.overlap)
        lowering = _Lowering(self, document, constraint, True, ())
        return document, lambda schema: self.builder.is_productive(lowering.complete(schema))

    def _lower(self, lowering: _Lowering, document: Document, spell: _Spell | None) -> int:
        is_productive = self.builder.is_productive
        try:
            if spell is not None:
                root = lowering.finished(spell(lowering.context))
                if not is_productive(root):
                    raise document.unsupported("no valid arguments can be written in this syntax", document.root)
                return root
            root = lowering.complete(document.root)
            if not is_productive(root):
                raise why_unsatisfiable(document, lambda schema: is_productive(lowering.complete(schema)))
            return root
        finally:
            # The parts call back into one another; without this the builder would wait for the cycle collector.
            vars(lowering).clear()


class _Lowering:
    def __init__(
        self,
        shared: SchemaLowering,
        document: Document,
        constraint: JsonSchema,
        extra_keys: bool | None,
        excludes: Sequence[str],
    ) -> None:
        primitives = shared.primitives
        self._builder, self._scalars, self._strings = shared.builder, shared.scalars, shared.strings
        self._document = document
        self._key_order = constraint.key_order
        self._extra_keys = extra_keys
        self._style = style = shared.style(constraint.whitespace)
        self._bare_types = {**primitives.scalars, "array": style.any_array}
        if extra_keys is not False:
            self._bare_types["object"] = style.any_object
        self._shared: dict[object, int | None] = {FALSE: NEVER} if excludes else {TRUE: style.any_value, FALSE: NEVER}
        self._excludes = excludes
        self._choices: dict[tuple[int, ...], int] = {}
        self._pending: list[tuple[int, Callable[[Any], int], Any]] = []
        self._depth = 0

    @cached_property
    def context(self) -> Context:
        builder, document = self._builder, self._document
        normalizer = Normalizer(builder, document, self._strings)
        closer = Closer(builder, normalizer, self._extra_keys, self._excludes)
        return Context(
            builder, self._key_order, document, normalizer, closer, self._scalars, self._style, self._term, self._once
        )

    def complete(self, schema: Schema | bool) -> int:
        """The symbol of a subschema, with everything below it defined."""
        return self.finished(self._target(schema))

    def finished(self, symbol: int) -> int:
        """The symbol, once everything below it is defined."""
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

    def _once(self, key: Hashable, lower: Callable[[Any], int], source: Any) -> int:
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
        if term.schema is None or self._excludes:
            return self._once(term, self._combined, term)
        return self._target(term.schema)

    def _combined(self, term: Term) -> int:
        return lower_term(self.context, term)

    def _symbol(self, schema: Schema | bool) -> int:
        if isinstance(schema, bool):
            return self._style.any_value if schema else NEVER
        if len(schema) == 1:
            if "type" in schema:
                types = schema["type"]
                if len(types) == 1 and types[0] in self._bare_types:
                    return self._bare_types[types[0]]
            elif "$ref" in schema:
                return self._target(self._document.targets[schema["$ref"]])
            elif schema.keys() <= _BRANCHING and (symbol := self._branches(schema)) is not None:
                return symbol
        if "type" in schema and schema.keys() <= _PLAIN:
            return self._nested(self._plain, schema)
        if not schema:
            return self._style.any_value
        if texts := _listed(schema, str, "string"):
            return self._scalars.string(self._builder.literals(texts))
        if "type" in schema and (integers := _listed(schema, int, "integer")):
            return self._scalars.number(NumberCase(values=frozenset(integers), whole=True))
        return self._general(schema)

    def _general(self, schema: Schema) -> int:
        term = self.context.normalizer.terms.of(schema)
        return self._once(term, self._combined, term)

    def _branches(self, schema: Schema) -> int | None:
        """A lone allOf, anyOf or oneOf, unless its branches bear on one another."""
        [(keyword, branches)] = schema.items()
        if len(branches) == 1:
            return self._target(branches[0])
        if keyword == "allOf":
            return None
        # Listed strings become one terminal, so that a thousand titled constants cost no more than an enum.
        texts, others = [], []
        for branch in branches:
            if listed := _listed(branch, str, "string"):
                texts += listed
            else:
                others.append(branch)
        if keyword == "oneOf" and (others or len(set(texts)) < len(texts)):
            return None
        if self._extra_keys is None and sum(map(self._may_take_keys, others)) > 1:
            return None
        symbols = list(map(self._target, others))
        return self._choice([*symbols, self._scalars.string(self._builder.literals(texts))] if texts else symbols)

    def _may_take_keys(self, branch: Schema | bool) -> bool:
        """Whether an object of this branch of an anyOf may have keys that another branch lists."""
        if isinstance(branch, Schema) and len(branch) == 1 and "$ref" in branch:
            branch = self._document.targets[branch["$ref"]]
        if isinstance(branch, bool) or "enum" in branch or "additionalProperties" in branch:
            return False
        return "type" not in branch or "object" in branch["type"]

    def _choice(self, symbols: list[int]) -> int:
        if len(symbols) == 1:
            return symbols[0]
        key = tuple(symbols)
        if key not in self._choices:
            self._choices[key] = self._builder.choice(symbols)
        return self._choices[key]

    def _plain(self, schema: Schema) -> int:
        symbols = []
        for kind in schema["type"]:
            if kind == "object":
                symbols.append(self._object(schema))
            elif kind == "array":
                symbols.append(self._array(schema))
            elif kind == "string" and not STRING_KEYWORDS.isdisjoint(schema):
                symbols.append(self._scalars.string(self._strings.of(self._document, schema).sure))
            elif kind in ("integer", "number") and not NUMBER_KEYWORDS.isdisjoint(schema):
                symbols.append(self._number(schema, whole=kind == "integer"))
            else:
                symbols.append(self._bare_types[kind])
        return self._choice(symbols)

    def _number(self, schema: Schema, *, whole: bool) -> int:
        case = read_number(schema, whole=whole)
        try:
            return self._scalars.number(case)
        except UnsupportedFeature as error:
            raise self._document.unsupported(error.message, schema, schema.spelling("multipleOf")) from None

    def _array(self, schema: Schema) -> int:
        items, least, most = schema.get("items", True), schema.get("minItems", 0), schema.get("maxItems")
        if most is not None and most < least:
            return NEVER
        self._builder.spend(_CONTAINER_COST)
        return self._builder.json_array(self._style.handle, (), self._symbol(items), least, most)

    def _object(self, schema: Schema) -> int:
        symbol, chain = self._symbol, -1 if self._key_order == "any" else 0
        properties, required = schema.get("properties", {}), dict.fromkeys(schema.get("required", ()))
        self._builder.spend(_CONTAINER_COST + 5 * len(properties))
        members = [(key, symbol(value), key in required, chain) for key, value in properties.items()]
        other = symbol(schema.get("additionalProperties", True))
        members += [(key, other, True, -1) for key in required if key not in properties]
        is_closed = self._extra_keys is False or (self._extra_keys is None and bool(members))
        is_open = other != NEVER if "additionalProperties" in schema else not is_closed
        regions = [(ANY_TEXT, other, 0)] if is_open else []
        return self._builder.json_object(
            self._style.handle, members, regions, 0, 0, None, self._key_order == "flexible"
        )


def _listed(schema: Schema | bool, kind: type, name: str) -> list[Any]:
    """The values of a subschema that does nothing but list values of one type; otherwise none."""
    if isinstance(schema, bool) or "enum" not in schema or len(schema) != 1 + (schema.get("type") == (name,)):
        return []
    return schema["enum"] if set(map(type, schema["enum"])) == {kind} else []
