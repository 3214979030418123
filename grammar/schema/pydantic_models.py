"""The JSON Schema of a pydantic model, fitted to what the model validates.

Pydantic's own schema says less than its validation asks for. To it a Decimal is any string, the keys of a
`dict[int, str]` are any text and a discriminator is optional, so output that satisfies it can still fail to parse.
"""

from __future__ import annotations

import inspect
import json
import math
from collections.abc import Hashable, Mapping
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

from pydantic import ByteSize, EncodedStr, PydanticUndefinedAnnotation, PydanticUserError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import SchemaValidator, ValidationError, core_schema

from ..errors import InvalidGrammar, UnsupportedFeature
from . import pydantic_ranges as ranges
from . import pydantic_strings as strings
from .pydantic_patterns import as_ecma, literal
from .pydantic_ranges import either, with_pattern
from .pydantic_strings import text_schema
from .string_formats import HEX

_DECIMAL_DIGITS = 24
_BOUNDS = {"gt", "ge", "lt", "le", "multiple_of"}
_NUMBERS = ("int", "float", "decimal", "fraction")
_WRAPPERS = ("function-after", "function-before", "function-wrap", "nullable")
_HASHABLE = ("string", "number", "boolean", "null")
_TRIMMED = r"^(?:[^\s\u0085](?:[\s\S]*[^\s\u0085])?)?$"
_LAST_BY_UTF8_SIZE = {1: r"\u007f", 2: r"\u07ff", 3: r"\uffff", 4: "\U0010ffff"}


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


def _decimal_shapes(digits: int | None, places: int | None) -> list[tuple[int, int]]:
    """The ways to share the digits out, before and after the point."""
    if digits is None:
        return [(_DECIMAL_DIGITS, _DECIMAL_DIGITS if places is None else places)]
    choices = range(min(digits, _DECIMAL_DIGITS)) if places is None else [places]
    return [(min(max(digits - after, 0), _DECIMAL_DIGITS), after) for after in choices]


def _as_double(number: JsonSchemaValue) -> JsonSchemaValue:
    """The schema with its exclusive bounds moved so that rounding to a double cannot reach them.

    The engines already see to this for zero and for bounds of ordinary size.
    """
    for exclusive, inclusive, sign, tighter in (
        ("exclusiveMinimum", "minimum", 1, max),
        ("exclusiveMaximum", "maximum", -1, min),
    ):
        if number.get(exclusive) and not 1e-4 <= abs(number[exclusive]) < 1e15:
            inside = math.nextafter(number.pop(exclusive), sign * math.inf)
            number[inclusive] = tighter(inside, number.get(inclusive, inside))
    return number


def _bounded(schema: Any, bounds: Mapping[str, Any]) -> Any:
    """A core schema with the bounds on the values inside it. Pydantic checks those on a union or a validator apart."""
    kind = schema["type"]
    if kind in _WRAPPERS:
        return {**schema, "schema": _bounded(schema["schema"], bounds)}
    if kind == "union":
        choices = (choice[0] if isinstance(choice, tuple) else choice for choice in schema["choices"])
        return {**schema, "choices": [_bounded(choice, bounds) for choice in choices]}
    # A validator may have made a value of another type, for which the bounds are meant.
    fits = all(
        kind in _NUMBERS if isinstance(bound, Real | Decimal) else kind == type(bound).__name__
        for bound in bounds.values()
    )
    return {**schema, **bounds} if fits else schema


def _at_path(path: list[str | int], value: JsonSchemaValue) -> JsonSchemaValue:
    for step in reversed(path):
        if isinstance(step, str):
            value = {"type": "object", "properties": {step: value}, "required": [step]}
        elif step >= 0:
            value = {"type": "array", "prefixItems": [*({} for _ in range(step)), value], "minItems": step + 1}
        else:
            raise UnsupportedFeature(f"an AliasPath cannot count from the end of an array, as {step} does")
    return value


def _follow_alias_paths(described: JsonSchemaValue, fields: Mapping[str, Any]) -> JsonSchemaValue:
    """Move each field that is read only through an `AliasPath` to that place."""
    for name, field in fields.items():
        alias = field.get("validation_alias")
        if not isinstance(alias, list) or name not in described["properties"]:
            continue
        paths = alias if isinstance(alias[0], list) else [alias]
        if [name] in paths:
            continue
        key, *rest = paths[0]
        value = _at_path(rest, described["properties"].pop(name))
        other = described["properties"].get(key)
        described["properties"][key] = value if other is None else {"allOf": [other, value]}
        if name in described.get("required", ()):
            described["required"] = list(dict.fromkeys(key if each == name else each for each in described["required"]))
    return described


def _parseable(described: JsonSchemaValue, schema: Any, values: list[Any]) -> JsonSchemaValue:
    """Without the constants that pydantic writes as JSON but does not read back, such as bytes and dates."""
    if all(type(value) in (str, int, float, bool, type(None)) for value in values):
        return described
    validator, kept = SchemaValidator(schema), []
    for value in described.get("enum") or [described["const"]]:
        try:
            validator.validate_json(json.dumps(value))
        except ValidationError:
            continue
        kept.append(value)
    return described | {"enum": kept} if kept else {"not": {}}


class _Generator(GenerateJsonSchema):
    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Fits what has no method of its own, or gets its format only after that method."""
        described = super().generate_inner(schema)
        target = self._resolved(described)
        if isinstance(name := target.get("format"), str) and (fitted := strings.format_schema(name)):
            del target["format"]
            longest = min(target.get("maxLength", math.inf), fitted.get("maxLength", math.inf))
            target |= {"allOf": [*target.get("allOf", ()), dict(fitted)]} if "pattern" in target else fitted
            target |= {"maxLength": longest} if longest < math.inf else {}
        if "keys_schema" in schema and target.get("type") == "object":
            self._fit_keys(target, self.generate_inner(schema["keys_schema"]))
        if schema["type"] in ("set", "frozenset") and target.get("items") == {}:
            target["items"] = {"type": list(_HASHABLE)}
        return described

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        # Not every pydantic puts the lengths from the model's config into the schema.
        lengths = {"minLength": self._config.str_min_length or None, "maxLength": self._config.str_max_length}
        described = super().str_schema(schema)
        described |= {name: size for name, size in lengths.items() if size is not None and name not in described}
        if (pattern := schema.get("pattern")) is not None:
            is_python = schema.get("regex_engine", self._config.regex_engine) == "python-re"
            described["pattern"] = as_ecma(pattern, is_python=is_python)
        strips = schema.get("strip_whitespace", self._config.str_strip_whitespace)
        if strips and (pattern or described.get("minLength")):
            described = with_pattern(described, _TRIMMED)
        return with_pattern(described, r"^[\u0000-\u007f]*$") if schema.get("ascii_only") else described

    def bytes_schema(self, schema: core_schema.BytesSchema) -> JsonSchemaValue:
        least, most = schema.get("min_length", 0), schema.get("max_length")
        encoding = self._config.config_dict.get("val_json_bytes", "utf8")
        if encoding == "base64":
            return {"type": "string", "pattern": strings.base64_pattern(least, most, is_url_safe=True)}
        if encoding == "hex":
            return text_schema(f"(?:{HEX}{{2}}){{{least},{'' if most is None else most}}}")
        if most is None:
            return super().bytes_schema(schema) | {"format": "binary"}
        # The lengths count bytes, so wider characters leave room for fewer.
        sizes = (size for size in _LAST_BY_UTF8_SIZE if least <= most // size)
        return text_schema(either([rf"[\u0000-{_LAST_BY_UTF8_SIZE[n]}]{{{least},{most // n}}}" for n in sizes]))

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return _as_double(super().float_schema(schema))

    def decimal_schema(self, schema: core_schema.DecimalSchema) -> JsonSchemaValue:
        number = super().decimal_schema(schema)["anyOf"][0]
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        shapes = _decimal_shapes(digits, places)
        spellings = (
            (f"(?:0|[1-9][0-9]{{0,{before - 1}}})" if before else "0")
            + (rf"(?:\.[0-9]{{1,{after}}})?" if after else "")
            for before, after in shapes
        )
        # Bounds cannot be put on a string, so a Decimal that has them is written as a number.
        texts = [text_schema(f"-?(?:{'|'.join(spellings)})")] if number.keys() == {"type"} else []
        if digits is not None or places is not None:
            number["anyOf"] = [
                _as_double({"exclusiveMinimum": -(10**before), "exclusiveMaximum": 10**before})
                | {"multipleOf": float(f"1e-{after}")}
                for before, after in shapes
            ]
        return {"anyOf": [number, *texts]}

    def complex_schema(self, schema: Any) -> JsonSchemaValue:
        return text_schema(strings.COMPLEX)

    def fraction_schema(self, schema: Any) -> JsonSchemaValue:
        bounds: dict[str, Any] = {name: float(bound) for name, bound in schema.items() if name in _BOUNDS}
        number = self.float_schema(core_schema.float_schema(**bounds))
        return number if bounds else {"anyOf": [number, strings.format_schema("fraction")]}

    def date_schema(self, schema: core_schema.DateSchema) -> JsonSchemaValue:
        return ranges.date_schema(schema)

    def time_schema(self, schema: core_schema.TimeSchema) -> JsonSchemaValue:
        return ranges.time_schema(schema)

    def datetime_schema(self, schema: core_schema.DatetimeSchema) -> JsonSchemaValue:
        return ranges.datetime_schema(schema)

    def timedelta_schema(self, schema: core_schema.TimedeltaSchema) -> JsonSchemaValue:
        return ranges.timedelta_schema(schema)

    def uuid_schema(self, schema: core_schema.UuidSchema) -> JsonSchemaValue:
        described = super().uuid_schema(schema)
        if version := schema.get("version"):
            described |= text_schema(f"{HEX}{{8}}-{HEX}{{4}}-{version}{HEX}{{3}}-[89ABab]{HEX}{{3}}-{HEX}{{12}}")
        return described

    def url_schema(self, schema: core_schema.UrlSchema) -> JsonSchemaValue:
        return super().url_schema(schema) | {"pattern": strings.url_pattern(schema)}

    def multi_host_url_schema(self, schema: core_schema.MultiHostUrlSchema) -> JsonSchemaValue:
        return super().multi_host_url_schema(schema) | {"pattern": strings.url_pattern(schema)}

    def json_schema(self, schema: core_schema.JsonSchema) -> JsonSchemaValue:
        described = super().json_schema(schema)
        return described | text_schema(strings.json_pattern(described["contentSchema"], self._resolved))

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        return _parseable(super().literal_schema(schema), schema, schema["expected"])

    def enum_schema(self, schema: core_schema.EnumSchema) -> JsonSchemaValue:
        return _parseable(super().enum_schema(schema), schema, [member.value for member in schema["members"]])

    def is_subclass_schema(self, schema: core_schema.IsSubclassSchema) -> JsonSchemaValue:
        return {"not": {}}

    def chain_schema(self, schema: core_schema.ChainSchema) -> JsonSchemaValue:
        described = super().chain_schema(schema)
        for step in schema["steps"][1:]:
            check = step.get("schema", step)
            if check.get("cls") is Hashable and not described:
                described = {"type": list(_HASHABLE)}
            elif check["type"] == "str" and "pattern" in check:
                described = with_pattern(described, self.str_schema(check)["pattern"])
        return described

    def function_after_schema(self, schema: core_schema.AfterValidatorFunctionSchema) -> JsonSchemaValue:
        function = schema["function"]["function"]
        is_pydantics = isinstance(function, partial) and function.func.__module__.startswith("pydantic.")
        if isinstance(function, partial) and is_pydantics and function.keywords.keys() <= _BOUNDS:
            return self.generate_inner(_bounded(schema["schema"], function.keywords))
        described = super().function_after_schema(schema)
        owner: Any = getattr(function, "__self__", None)
        if isinstance(owner, type) and issubclass(owner, ByteSize):
            number = described["anyOf"][1]
            units = as_ecma(f"(?i:{'|'.join(map(literal, owner.byte_sizes))})", is_python=True)
            text = text_schema(rf"[0-9]{{1,18}}(?:\.[0-9]{{1,18}})?(?: ?{units})?")
            return {"anyOf": [text, number]} if number == {"type": "integer", "minimum": 0} else number
        encoding = getattr(getattr(owner, "encoder", None), "get_json_format", str)()
        if encoding in ("base64", "base64url"):
            is_text = isinstance(owner, EncodedStr)
            pattern = strings.base64_pattern(0, None, is_url_safe=encoding == "base64url", is_text=is_text)
            return with_pattern(described, pattern)
        return described

    def model_fields_schema(self, schema: core_schema.ModelFieldsSchema) -> JsonSchemaValue:
        return _follow_alias_paths(super().model_fields_schema(schema), schema["fields"])

    def typed_dict_schema(self, schema: core_schema.TypedDictSchema) -> JsonSchemaValue:
        return _follow_alias_paths(super().typed_dict_schema(schema), schema["fields"])

    def dataclass_args_schema(self, schema: core_schema.DataclassArgsSchema) -> JsonSchemaValue:
        fields = {field["name"]: field for field in schema["fields"]}
        return _follow_alias_paths(super().dataclass_args_schema(schema), fields)

    def tagged_union_schema(self, schema: core_schema.TaggedUnionSchema) -> JsonSchemaValue:
        described = super().tagged_union_schema(schema)
        if "discriminator" in described:
            described["required"] = [described["discriminator"]["propertyName"]]
        return described

    def _resolved(self, described: JsonSchemaValue) -> JsonSchemaValue:
        if "$ref" not in described:
            return described
        # A recursive definition is still being made, and a model's own reference has none.
        name = self.json_to_defs_refs.get(described["$ref"])
        return self.definitions.get(name, described) if name else described

    def _fit_keys(self, described: JsonSchemaValue, keys: JsonSchemaValue) -> None:
        keys = self._as_key(keys)
        if keys.keys() <= {"type"}:
            return
        values = described.pop("additionalProperties", True)
        values = next(iter(described.pop("patternProperties", {}).values()), values)
        described.pop("propertyNames", None)
        if keys.keys() == {"type", "pattern"}:  # More engines take this than `propertyNames`.
            described |= {"patternProperties": {keys["pattern"]: values}, "additionalProperties": False}
        else:
            described |= {"propertyNames": keys, "additionalProperties": values}

    def _as_key(self, described: JsonSchemaValue) -> JsonSchemaValue:
        """The strings that pydantic reads as a key of this schema."""
        described = self._resolved(described)
        kind = described.get("type")
        if "anyOf" in described:
            return {"anyOf": [self._as_key(branch) for branch in described["anyOf"]]}
        if "enum" in described:
            return {"enum": [str(value) for value in described["enum"] if isinstance(value, str) or kind == "integer"]}
        if kind in ("integer", "number"):
            return text_schema(strings.number_pattern(described))
        if kind == "boolean":
            return text_schema("(?:true|false)")
        if kind in ("string", None):
            return {keyword: value for keyword, value in described.items() if keyword not in ("title", "description")}
        return {"not": {}}
