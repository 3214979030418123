"""The JSON Schema of a pydantic model, fitted to what the model validates.

Pydantic's own schema says less than its validation asks for. To it a Decimal is any string, the keys of a
`dict[int, str]` are any text and a discriminator is optional, so output that satisfies it can still fail to parse.
"""

from __future__ import annotations

import inspect
import re
from typing import TYPE_CHECKING, Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from ..errors import InvalidGrammar
from .string_formats import DATE, HEX, IPV4, LOCAL_TIME

if TYPE_CHECKING:
    from pydantic_core import core_schema

_KEY_PATTERNS = {
    "integer": "^-?(?:0|[1-9][0-9]{0,17})$",
    "number": r"^-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]{1,18})?$",
    "boolean": "^(?:true|false)$",
}
_WEB_SCHEMES = {"http", "https", "ws", "wss", "ftp"}
_LABEL_REST = "[A-Za-z0-9]*(?:-+[A-Za-z0-9]+)*"
_WEB_HOST = rf"(?:(?:[A-Za-z0-9]{_LABEL_REST}\.)*[A-Za-z]{_LABEL_REST}|{IPV4}|\[[0-9A-Fa-f:.]+\])"
_PORT = "(?:[0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_DECIMAL_DIGITS = 24


def schema_of(model: Any) -> Any:
    """The schema of what a pydantic model or TypeAdapter accepts."""
    make = model.model_json_schema if hasattr(model, "model_json_schema") else model.json_schema
    parameters = inspect.signature(make).parameters.values()
    # A model may override the method with one that takes no generator.
    takes_generator = any(each.name == "schema_generator" or each.kind is each.VAR_KEYWORD for each in parameters)
    try:
        return make(schema_generator=_Generator) if takes_generator else make()
    except (PydanticUserError, PydanticUndefinedAnnotation) as error:
        raise InvalidGrammar(f"pydantic has no JSON Schema for this model: {error.message}") from error


def _text(pattern: str) -> JsonSchemaValue:
    return {"type": "string", "pattern": f"^{pattern}$"}


def _decimal_shapes(digits: int | None, places: int | None) -> list[tuple[int, int]]:
    """The ways to share the digits out, before and after the point."""
    if digits is None:
        return [(_DECIMAL_DIGITS, _DECIMAL_DIGITS if places is None else places)]
    choices = range(min(digits, _DECIMAL_DIGITS)) if places is None else [places]
    return [(min(max(digits - after, 0), _DECIMAL_DIGITS), after) for after in choices]


class _Generator(GenerateJsonSchema):
    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        described = super().decimal_schema(schema)
        if "anyOf" not in described:
            return described
        number = described["anyOf"][0]
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        shapes = _decimal_shapes(digits, places)
        spellings = (
            (f"(?:0|[1-9][0-9]{{0,{before - 1}}})" if before else "0")
            + (rf"(?:\.[0-9]{{1,{after}}})?" if after else "")
            for before, after in shapes
        )
        # Bounds cannot be put on a string, so a Decimal that has them is written as a number.
        texts = [_text(f"-?(?:{'|'.join(spellings)})")] if number.keys() == {"type"} else []
        if digits is not None or places is not None:
            number["anyOf"] = [
                {"exclusiveMinimum": -(10**before), "exclusiveMaximum": 10**before, "multipleOf": float(f"1e-{after}")}
                for before, after in shapes
            ]
        return {"anyOf": [number, *texts]}

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        is_naive = schema.get("tz_constraint") == "naive"
        return _text(f"{DATE}T{LOCAL_TIME}") if is_naive else super().datetime_schema(schema)

    def uuid_schema(self, schema: core_schema.UuidSchema) -> JsonSchemaValue:
        described = super().uuid_schema(schema)
        if version := schema.get("version"):
            described |= _text(f"{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-[89ABab]{HEX}{{3}}-{HEX}{{12}}")
        return described

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        described = super().url_schema(schema)
        if schemes := schema.get("allowed_schemes"):
            described["pattern"] = f"^(?:{'|'.join(map(re.escape, schemes))})://"
            if _WEB_SCHEMES.issuperset(schemes):
                described["pattern"] += f"(?:[^/?#@]+@)?{_WEB_HOST}(?::{_PORT})?(?:[/?#].*)?$"
        return described

    def dict_schema(self, schema: core_schema.DictSchema) -> JsonSchemaValue:
        described = super().dict_schema(schema)
        keys = self._resolved(self.generate_inner(schema["keys_schema"])) if "keys_schema" in schema else {}
        kind = keys.get("type")
        if "patternProperties" in described:
            described["additionalProperties"] = False
        elif kind == "integer" and "enum" in keys:
            described["propertyNames"] = {"enum": list(map(str, keys["enum"]))}
        elif isinstance(kind, str) and kind in _KEY_PATTERNS:
            values = described.get("additionalProperties", True)
            described |= {"patternProperties": {_KEY_PATTERNS[kind]: values}, "additionalProperties": False}
        return described

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        described = super().tagged_union_schema(schema)
        if "discriminator" in described:
            described["required"] = [described["discriminator"]["propertyName"]]
        return described

    def _resolved(self, described: JsonSchemaValue) -> JsonSchemaValue:
        if "$ref" not in described:
            return described
        # A definition that is still being made is a recursive one, and so an object.
        return self.definitions.get(self.json_to_defs_refs[described["$ref"]], {"type": "object"})
