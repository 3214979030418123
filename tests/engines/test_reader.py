"""Every engine gets a schema from the one reader, so each means the same by it and refuses it in the same words."""

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

INT = {"type": "integer"}
CLOCK = {"type": "string", "pattern": "^(?:2[0-3]|[01][0-9]):[0-5][0-9]$"}
SPELLINGS = {
    "draft 3's required": ({"type": "object", "properties": {"a": {**INT, "required": True}}}, '{"a":1}', "{}"),
    "nullable": ({**INT, "nullable": True}, "null", "true"),
    "nullable beside a draft": (
        {"$schema": "http://json-schema.org/draft-07/schema#", **INT, "nullable": True},
        "1",
        "null",
    ),
    "Go's null": ({"type": "object", "properties": {"a": {**INT, "enum": None}}, "required": None}, '{"a":1}', "1"),
    "Java's null": ({"type": None, "$ref": None, "anyOf": [INT], "items": None, "minimum": None}, "1", "null"),
    "a null constant": ({"const": None, "default": None}, "null", "1"),
    "PHP's empty object": ({"type": "object", "properties": [], "additionalProperties": False}, "{}", '{"a":1}'),
    "Lua's empty list": ({"type": "object", "properties": {"a": INT}, "required": {}}, '{"a":1}', "1"),
    "Gemini's types": ({"type": "ARRAY", "items": {"type": "BOOLEAN"}}, "[true]", "[1]"),
    "a format that the pattern rules out": ({**CLOCK, "format": "time"}, '"09:30"', '"09:30:00Z"'),
    "Gemini's counts": ({"type": "ARRAY", "items": INT, "minItems": "1"}, "[1]", "[]"),
    "Gemini's enum": ({"type": "INTEGER", "format": "enum", "enum": ["101", "201"]}, "101", '"101"'),
    "PHP's empty definition": ({**INT, "$ref": "#/$defs/a", "$defs": {"a": []}}, "1", "[]"),
    "a format that the enum rules out": ({"type": "string", "format": "time", "enum": ["09:00"]}, '"09:00"', '""'),
    "a format under a reference": ({**CLOCK, "$ref": "#/$defs/t", "$defs": {"t": {"format": "time"}}}, '"09:30"', '""'),
    "a format in another part": ({"allOf": [{"format": "time"}, CLOCK]}, '"09:30"', '"24:00"'),
    "the same under allOf": ({"format": "time", "allOf": [CLOCK]}, '"09:30"', '"24:00"'),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_spelling_means_the_same_everywhere(engine, name):
    schema, good, bad = SPELLINGS[name]
    assert admits(tg.JsonSchema(schema), good, engine) and not admits(tg.JsonSchema(schema), bad, engine)


def test_a_format_holds_beside_a_pattern_that_leaves_some_of_it():
    schema = tg.JsonSchema({"type": "string", "format": "date", "pattern": "^20"})
    assert admits(schema, '"2024-02-29"') and not admits(schema, '"2023-02-29"')
    with pytest.raises(tg.UnsupportedFeature, match="format beside pattern"):
        tg.compile(schema, BYTE_VOCABULARY, "outlines")


def test_a_refusal_names_the_keyword_that_was_written():
    schema = tg.JsonSchema({**INT, "divisibleBy": 5})
    assert admits(schema, "10") and not admits(schema, "7")
    with pytest.raises(tg.UnsupportedFeature, match="#/divisibleBy: lmfe cannot enforce divisibleBy"):
        tg.compile(schema, BYTE_VOCABULARY, "lmfe")


@pytest.mark.parametrize(
    "schema",
    [
        {"name": "n", "schema": INT},
        {"type": "str"},
        {"items": [{"maxLength": "3"}]},
        {"properties": {"a": "string"}},
        {"pattern": "("},
        {"pattern": r"(a)\1"},
        {"$ref": "other.json"},
        {"$ref": "#/$defs/gone"},
        {"anyOf": [{"$ref": "#"}, INT]},
        {"disallow": "string"},
        {"minimum": 10**500},
        {"type": "object", "properties": {"a": {"type": "string", "minLength": 5, "maxLength": 1}}, "required": ["a"]},
        False,
    ],
    ids=lambda schema: str(schema)[:40],
)
def test_errors_are_those_of_the_native_engine(library, schema):
    errors = []
    for engine in ("native", library):
        with pytest.raises(tg.GrammarError) as caught:
            tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, engine)
        errors.append((type(caught.value), str(caught.value)))
    assert errors[0] == errors[1]


def test_schemas_in_one_compile_pay_once_for_a_unicode_property():
    schemas = [tg.JsonSchema({"type": "string", "pattern": rf"^[\p{{L}}\p{{N}} _-]+{i}$"}) for i in range(500)]
    assert admits(tg.AnyOf(*map(tg.Sequence, (f"{i}=" for i in range(500)), schemas)), '7="é7"')
