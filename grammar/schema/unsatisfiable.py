"""Why nothing satisfies a schema. Asked only after an engine has found that nothing does."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from ..errors import InvalidGrammar, LimitExceeded
from .document import Document, Schema
from .values import has_type

_OPPOSED = (
    *((f"min{size}", f"max{size}") for size in ("Length", "Items", "Contains", "Properties")),
    *((low, high) for low in ("minimum", "exclusiveMinimum") for high in ("maximum", "exclusiveMaximum")),
)


def why_unsatisfiable(
    document: Document, is_satisfiable: Callable[[Schema | bool], bool], part: Schema | None = None
) -> InvalidGrammar:
    """Follow what the schema, or a part of it, cannot do without, down to the subschema that is at fault."""
    root = document.root if part is None else part
    if isinstance(root, bool):
        return InvalidGrammar("nothing satisfies the schema `false`", "#")
    schema, seen = root, set()
    while id(schema) not in seen:
        seen.add(id(schema))
        for steps, needed in _needs(document, schema):
            if needed is False:
                return document.invalid("nothing satisfies the schema: this is needed, and is `false`", schema, *steps)
            try:
                if isinstance(needed, Schema) and not is_satisfiable(needed):
                    schema = needed
                    break
            except LimitExceeded:
                return document.invalid("nothing satisfies the schema: this part of it allows no value", schema)
        else:
            return document.invalid(f"nothing satisfies the schema: {_conflict(schema)}", schema)
    return document.invalid(
        "nothing satisfies the schema: every value would have to contain itself without end", schema
    )


def _needs(document: Document, schema: Schema) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """The subschemas that every value must satisfy, each with its place."""
    if "$ref" in schema:
        yield ("$ref",), document.targets[schema["$ref"]]
    for keyword in ("allOf", "anyOf", "oneOf"):
        if keyword in schema and (keyword == "allOf" or len(schema[keyword]) == 1):
            yield from (((keyword, index), branch) for index, branch in enumerate(schema[keyword]))
    if schema.get("type") == ("object",):
        properties = schema.get("properties", {})
        yield from ((("properties", key), properties[key]) for key in schema.get("required", ()) if key in properties)
    if schema.get("type") == ("array",) and "minItems" in schema and "prefixItems" not in schema:
        yield ("items",), schema.get("items")


def _conflict(schema: Schema) -> str:
    if schema.get("enum") == []:
        return "enum is empty"
    if "enum" in schema and "type" in schema and not any(has_type(value, schema["type"]) for value in schema["enum"]):
        return f"no value of {schema.spelling('enum')} has the type {' or '.join(schema['type'])}"
    for low, high in _OPPOSED:
        if low in schema and high in schema and schema[low] > schema[high]:
            return f"{low} ({schema[low]}) is above {high} ({schema[high]})"
    if (
        schema.get("type") == ("object",)
        and schema.get("additionalProperties") is False
        and "patternProperties" not in schema
    ):
        for key in schema.get("required", ()):
            if key not in schema.get("properties", {}):
                return f"{key[:80]!r} is required, but it is not in properties and additionalProperties is false"
    if str(schema.get("pattern")).startswith("/^"):
        return "no string matches the pattern; write it without the slashes around it"
    if schema.keys() - {"type"} == {"oneOf"}:
        return "no value matches exactly one branch of oneOf"
    return f"no value meets {', '.join(map(schema.spelling, schema))}" + (" together" if len(schema) > 1 else "")
