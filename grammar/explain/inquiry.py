"""A schema's document, and the questions about its parts that take an engine to answer."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ..compiler import prepared_for_bytes
from ..constraints import JsonSchema
from ..errors import LimitExceeded, UnsupportedFeature
from ..limits import Limits, Work
from ..lookup import default_engine, load_engine
from ..schema.document import Document, Schema
from ..schema.patterns import Patterns
from ..schema.reader import read_schema

Subschema = Schema | bool

_SINGLES = (
    *("items", "contains", "unevaluatedItems", "additionalProperties", "unevaluatedProperties", "propertyNames"),
    *("not", "if", "then", "else"),
)
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties", "dependentSchemas")


class Inquiry:
    """Where the engine cannot tell, or has run out of work, the answer is yes: nothing is blamed without proof."""

    document: Document

    def __init__(self, schema: JsonSchema, limits: Limits) -> None:
        self.has_run_out = False
        self._asked: list[Schema] = []  # The engine remembers them by id.
        self._test: Callable[[Subschema], bool] | None = None
        name = default_engine()
        if inquiry := getattr(load_engine(name), "inquiry", None):
            self.document, self._test = inquiry(schema, prepared_for_bytes(name), limits)
        else:
            spend = Work(limits).spend
            self.document = read_schema(schema.text, limits, spend, Patterns(limits, spend), lambda *_: True)

    def is_satisfiable(self, schema: Subschema) -> bool:
        try:
            return self._test(schema) if self._test else True
        except (LimitExceeded, UnsupportedFeature) as error:
            self.has_run_out = isinstance(error, LimitExceeded)
            self._test = None  # It has stopped halfway, so its later answers would be wrong.
            return True

    def can_meet(self, near: Schema, **keywords: Any) -> bool:
        """Whether any value satisfies these keywords."""
        schema = Schema(keywords)
        schema.source = near.source
        self._asked.append(schema)
        return self.is_satisfiable(schema)

    def string_meets(self, text: str, near: Schema, **keywords: Any) -> bool:
        if any("\ud800" <= char <= "\udfff" for char in text):  # The engine cannot be asked about a lone surrogate.
            return True
        return self.can_meet(near, type=("string",), enum=[text], **keywords)

    def for_key(self, schema: Schema, key: str) -> list[Subschema]:
        """The subschemas that the value of a key must satisfy, by this schema's own keywords."""
        parts = [schema["properties"][key]] if key in schema.get("properties", ()) else []
        patterns = schema.get("patternProperties", {})
        parts += (part for pattern, part in patterns.items() if self.string_meets(key, schema, pattern=pattern))
        return parts or ([schema["additionalProperties"]] if "additionalProperties" in schema else [])

    def included(self, schemas: Iterable[Subschema], also: Callable[[Schema], list[Any]] | None = None) -> list[Schema]:
        """The schemas, and all that they apply to the same value through $ref, allOf and what `also` picks."""
        found: dict[int, Schema] = {}
        pending = list(schemas)
        for schema in pending:
            if isinstance(schema, Schema) and id(schema) not in found:
                found[id(schema)] = schema
                pending += [self.document.targets[schema["$ref"]]] if "$ref" in schema else []
                pending += [*schema.get("allOf", ()), *(also(schema) if also else ())]
        return list(found.values())

    def subschemas(self) -> Iterator[Schema]:
        """Each that the root leads to, once."""
        seen = set()
        pending = [*reversed(self.document.targets), self.document.root]
        while pending:
            schema = pending.pop()
            if isinstance(schema, Schema) and id(schema) not in seen:
                seen.add(id(schema))
                yield schema
                parts = [part for keyword in _MAPS for part in schema.get(keyword, {}).values()]
                parts += [part for keyword in _LISTS for part in schema.get(keyword, ())]
                pending += reversed([*parts, *(schema[keyword] for keyword in _SINGLES if keyword in schema)])


def branches(schema: Schema) -> list[Any]:
    """The subschemas that apply to some values of a schema, and not to others."""
    conditional = (schema.get("then"), schema.get("else"), *schema.get("dependentSchemas", {}).values())
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *conditional]


def for_item(schema: Schema, index: int) -> list[Subschema]:
    if index < len(schema.get("prefixItems", ())):
        return [schema["prefixItems"][index]]
    return [schema["items"]] if "items" in schema else []


def named_keys(schemas: Iterable[Schema]) -> list[str]:
    """The keys that the schemas list, in their order."""
    keys: list[str] = []
    for schema in schemas:
        keys += [*schema.get("properties", ()), *schema.get("required", ())]
        keys += (name for key, needed in schema.get("dependentRequired", {}).items() for name in (key, *needed))
    return list(dict.fromkeys(keys))
