"""Why nothing satisfies a schema. Asked only after the kernel has found that nothing does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from tabby_grammar.errors import InvalidGrammar, LimitExceeded

from .document import Document, Schema
from .references import References

_OPPOSED = (
    *((f"min{size}", f"max{size}") for size in ("Length", "Items", "Contains", "Properties")),
    *((low, high) for low in ("minimum", "exclusiveMinimum") for high in ("maximum", "exclusiveMaximum")),
)


def why_unsatisfiable(
    document: Document, references: References, is_satisfiable: Callable[[Schema | bool], bool]
) -> InvalidGrammar:
    """Follow what the schema cannot do without, down to the subschema that is at fault."""
    if isinstance(document.root, bool):
        return InvalidGrammar("nothing satisfies the schema `false`", "#")
    schema, seen = document.root, set()
    while id(schema) not in seen:
        seen.add(id(schema))
        for holder, key, needed in _needs(document, references, schema):
            if needed is False:
                return document.invalid("nothing satisfies the schema: this is needed, and is `false`", holder, key)
            try:
                if isinstance(needed, dict) and not is_satisfiable(needed):
                    schema = needed
                    break
            except LimitExceeded:
                return document.invalid("nothing satisfies the schema: this part of it allows no value", schema)
        else:
            return document.invalid(f"nothing satisfies the schema: {_conflict(document, schema)}", schema)
    return document.invalid(
        "nothing satisfies the schema: every value would have to contain itself without end", schema
    )


def _needs(document: Document, references: References, schema: Schema) -> Iterator[tuple[Any, str | int, Any]]:
    """The subschemas that every value must satisfy, each with its place."""
    keywords = document.keywords_of(schema)
    if "$ref" in keywords:
        yield schema, "$ref", references.target(schema)
    for keyword in ("allOf", "anyOf", "oneOf"):
        if keyword in keywords and (keyword == "allOf" or len(schema[keyword]) == 1):
            yield from ((schema[keyword], index, branch) for index, branch in enumerate(schema[keyword]))
    kind = schema.get("type") if "type" in keywords else None
    if kind == "object":
        properties = schema.get("properties", {})
        yield from ((properties, key, properties[key]) for key in document.required(schema) if key in properties)
    if kind == "array" and schema.get("minItems") and "prefixItems" not in schema:
        yield schema, "items", schema.get("items")


def _conflict(document: Document, schema: Schema) -> str:
    keywords = document.keywords_of(schema)
    if schema.get("enum") == []:
        return "enum is empty"
    for low, high in _OPPOSED:
        bounds = schema.get(low), schema.get(high)
        if (
            all(hasattr(bound, "real") and not isinstance(bound, bool) for bound in bounds)
            and schema[low] > schema[high]
        ):
            return f"{low} ({bounds[0]}) is above {high} ({bounds[1]})"
    if (
        schema.get("type") == "object"
        and schema.get("additionalProperties") is False
        and "patternProperties" not in schema
    ):
        for key in document.required(schema):
            if key not in schema.get("properties", {}):
                return f"{key[:80]!r} is required, but it is not in properties and additionalProperties is false"
    if str(schema.get("pattern")).startswith("/^"):
        return "no string matches the pattern; write it without the slashes around it"
    if keywords - {"type"} == {"oneOf"}:
        return "no value matches exactly one branch of oneOf"
    return f"no value meets {', '.join(keyword for keyword in schema if keyword in keywords)}" + (
        " together" if len(keywords) > 1 else ""
    )
