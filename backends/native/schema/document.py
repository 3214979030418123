"""A schema document: its draft, checked access to keywords, and errors that name a place."""

from __future__ import annotations

import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

from tabby_grammar.errors import InvalidGrammar, UnsupportedFeature
from tabby_grammar.limits import Limits
from tabby_grammar.schema.text import pointer, read_schema, walk

from .._kernel import Builder
from .hints import enveloped_key, type_hint

Schema = dict[str, Any]
Number = int | Fraction

TYPES = ("null", "boolean", "string", "number", "integer", "array", "object")

STRING_KEYWORDS = frozenset({"minLength", "maxLength", "pattern", "format"})
NUMBER_KEYWORDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
ARRAY_KEYWORDS = frozenset(
    {"items", "prefixItems", "additionalItems", "minItems", "maxItems", "contains", "uniqueItems"}
)
OBJECT_KEYWORDS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "required", "propertyNames"}
    | {"minProperties", "maxProperties"}
)
REFERENCE_KEYWORDS = frozenset({"$ref", "$dynamicRef", "$recursiveRef"})
DEPENDENCY_KEYWORDS = ("dependencies", "dependentRequired", "dependentSchemas")
UNEVALUATED_KEYWORDS = frozenset({"unevaluatedItems", "unevaluatedProperties"})
DRAFT_3_KEYWORDS = frozenset({"extends", "disallow", "divisibleBy"})
KEYWORDS = frozenset({"type", "enum", "const", "allOf", "anyOf", "oneOf", "not", "if"}).union(
    STRING_KEYWORDS,
    NUMBER_KEYWORDS,
    ARRAY_KEYWORDS,
    OBJECT_KEYWORDS,
    REFERENCE_KEYWORDS,
    DEPENDENCY_KEYWORDS,
    UNEVALUATED_KEYWORDS,
)

_SMALL = 50_000
_BRACKET_COST = 8  # for parsing a list or an object, and a first look at it
_LATEST_DRAFT = 2020
_DRAFT = re.compile(r"json-schema\.org/draft[-/](\d{1,4})")
_LARGEST_COUNT = 2**31 - 2
_MOST_DIGITS = 400


class Document:
    """Subschemas are the parsed dicts themselves, told apart by identity."""

    def __init__(self, builder: Builder, text: str, limits: Limits) -> None:
        if _SMALL < len(text) <= limits.max_size:
            builder.spend(_BRACKET_COST * (text.count("{") + text.count("[")) + text.count(","))
        self.text = text
        self.root: Schema | bool = read_schema(text, limits)
        if isinstance(self.root, dict) and (key := enveloped_key(self.root)):
            raise InvalidGrammar(f"this wraps a schema, and would allow any value; send what is under {key!r}", "#")
        declared = self.root.get("$schema") if isinstance(self.root, dict) else None
        draft = _DRAFT.search(declared) if isinstance(declared, str) else None
        self.draft = int(draft[1]) if draft else _LATEST_DRAFT
        # `nullable` is OpenAPI 3.0's, whose schemas name no draft.
        self.has_nullable = draft is None
        self.keywords = KEYWORDS | DRAFT_3_KEYWORDS if self.draft <= 3 else KEYWORDS

    def place(self, node: object, *steps: object) -> str:
        """The JSON pointer of a dict or list of the document, and further steps. It searches, so only errors ask."""
        path = next((path for value, path in walk(self.root) if value is node), [])
        return pointer([*path, *steps])

    def invalid(self, message: str, node: object, *steps: object) -> InvalidGrammar:
        return InvalidGrammar(message, self.place(node, *steps))

    def unsupported(self, message: str, node: object, *steps: object) -> UnsupportedFeature:
        return UnsupportedFeature(message, self.place(node, *steps))

    def keywords_of(self, schema: Schema) -> frozenset[str]:
        """The keywords that constrain. Up to draft 7, `$ref` hides its siblings."""
        if "$ref" in schema and self.draft <= 7:
            return frozenset({"$ref"})
        return self.keywords.intersection(schema)

    def subschema(self, holder: Any, key: str | int) -> Schema | bool:
        value = holder[key]
        if isinstance(value, dict | bool):
            return value
        hint = ""
        if key == "required" and isinstance(value, list):
            hint = '; "required" belongs beside "properties", not inside it'
        elif value in TYPES:
            hint = f'; did you mean {{"type": "{value}"}}?'
        raise self.invalid(f"a schema is an object, true or false{hint}", holder, key)

    def subschemas(self, schema: Schema, keyword: str) -> list[Schema | bool]:
        values = self.get(schema, keyword, list, "a list of schemas")
        return [self.subschema(values, index) for index in range(len(values))]

    def get(self, schema: Schema, keyword: str, kind: type, expected: str) -> Any:
        """A keyword's value, or the empty value of its kind."""
        value = schema.get(keyword, kind())
        if not isinstance(value, kind):
            raise self.invalid(f"{keyword} takes {expected}", schema, keyword)
        return value

    def names(self, holder: Schema, key: str) -> list[str]:
        names = holder.get(key, [])
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise self.invalid("expected a list of property names", holder, key)
        return names

    def required(self, schema: Schema) -> list[str]:
        """The required keys, with those that say `"required": true` themselves, as in draft 3."""
        names = [] if isinstance(schema.get("required"), bool) else self.names(schema, "required")
        properties = self.get(schema, "properties", dict, "an object of schemas")
        return names + [
            key for key, value in properties.items() if type(value) is dict and value.get("required") is True
        ]

    def types(self, schema: Schema) -> list[str]:
        declared = schema["type"]
        names = declared if isinstance(declared, list) else [declared]
        for name in names:
            if name not in TYPES:
                shown = repr(name[:40]) if isinstance(name, str) else "this"
                raise self.invalid(f"{shown} is not the name of a type; {type_hint(name, TYPES)}", schema, "type")
        if "nullable" in schema and self.has_nullable and schema["nullable"] is True:
            return [*names, "null"]
        return names

    def number(self, schema: Schema, keyword: str) -> Number:
        value = schema[keyword]
        if type(value) not in (int, Decimal):
            raise self.invalid(f"{keyword} takes a number", schema, keyword)
        return self.exact(value, schema, keyword)

    def exact(self, value: int | Decimal, node: object, *steps: object) -> Number:
        """The value of a number in the document; an int when it is whole."""
        if isinstance(value, int) and value.bit_length() < 3 * _MOST_DIGITS:
            return value
        _, digits, exponent = Decimal(value).as_tuple()
        if not value:
            return 0
        if len(digits) + abs(int(exponent)) > _MOST_DIGITS:
            raise self.unsupported(f"a number may have at most {_MOST_DIGITS} digits when written out", node, *steps)
        fraction = Fraction(value)
        return fraction.numerator if fraction.denominator == 1 else fraction

    def counts(self, schema: Schema, least_keyword: str, most_keyword: str, default: int = 0) -> tuple[int, int | None]:
        """A pair such as minItems and maxItems. A maximum that no output could reach is none."""
        least = self._count(schema, least_keyword) if least_keyword in schema else default
        most = self._count(schema, most_keyword) if most_keyword in schema else None
        if least > _LARGEST_COUNT:
            raise self.unsupported(f"{least_keyword} may be at most {_LARGEST_COUNT:,}", schema, least_keyword)
        return least, None if most is None or most >= _LARGEST_COUNT else most

    def _count(self, schema: Schema, keyword: str) -> int:
        value = self.number(schema, keyword)
        if not isinstance(value, int) or value < 0:
            raise self.invalid(f"{keyword} takes a whole number, 0 or more", schema, keyword)
        return value
