"""What is refused, and how the refusal reads."""

import json

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

INT = {"type": "integer"}


def refusal(schema, kind, **options):
    with pytest.raises(kind) as caught:
        tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, "native", **options)
    return caught.value


def holding(schema):
    return {"type": "object", "properties": {"a/b": schema}, "required": ["a/b"]}


@pytest.mark.parametrize(
    ("schema", "place", "words"),
    [
        ({"type": "str"}, "/type", 'did you mean "string"'),
        ({"type": {"type": "string"}}, "/type", 'belongs under "properties"'),
        ({"type": "date"}, "/type", '"format": "date"'),
        ({"type": "string", "pattern": "/^a$/"}, "", "without the slashes"),
        ({"type": "object", "properties": {"required": ["a"]}}, "/properties/required", "belongs beside"),
        ({"type": "object", "properties": {"a": "string"}}, "/properties/a", '{"type": "string"}'),
        ({"type": "object", "properties": ["a"]}, "/properties", "an object of schemas"),
        ({"type": None}, "/type", 'did you mean "null"'),
        ({"type": "object", "required": "a"}, "/required", "list of property names"),
        ({"type": "array", "items": 3}, "/items", "a schema is an object"),
        ({"anyOf": [INT, None]}, "/anyOf/1", "a schema is an object"),
        ({"enum": "ab"}, "/enum", "a list"),
        ({"minLength": -1}, "/minLength", "whole number"),
        ({"minimum": "1"}, "/minimum", "takes a number"),
        ({"multipleOf": 0}, "/multipleOf", "above 0"),
        ({"pattern": "(a"}, "/pattern", "in the pattern"),
        ({"patternProperties": {"[": True}}, "/patternProperties/[", "in the pattern"),
        ({"$ref": "#/$defs/gone"}, "/$ref", "points to nothing"),
        ({"not": {"$ref": "#/properties/a~1b"}}, "", "applies itself"),
        (False, "", "`false`"),
        ({"enum": []}, "", "enum is empty"),
        ({**INT, "minimum": 5, "maximum": 3}, "", "minimum (5) is above maximum (3)"),
        ({**INT, "enum": ["a"]}, "", "no value of enum has the type integer"),
        ({"type": "array", "minItems": 1, "items": {"oneOf": [INT, INT]}}, "/items", "exactly one branch"),
        ({"type": "object", "required": ["x"], "additionalProperties": False}, "", "'x' is required"),
    ],
)
def test_invalid(schema, place, words):
    error = refusal(holding(schema), tg.InvalidGrammar)
    assert error.place == "#/properties/a~1b" + place
    assert words in error.message


@pytest.mark.parametrize(
    ("schema", "place", "words"),
    [
        ({"$ref": "https://example.com/other.json"}, "/$ref", "nothing is fetched"),
        ({"$ref": "other.json#/a"}, "/$ref", "nothing is fetched"),
        ({"pattern": r"(a)\1"}, "/pattern", "in the pattern"),
        ({**INT, "multipleOf": 1234567}, "/multipleOf", "too slow"),
        ({"oneOf": [{"multipleOf": step} for step in range(2, 30)]}, "", "too many multipleOf"),
        ({"minimum": 10**500}, "/minimum", "400 digits"),
        ({"minItems": 2**40}, "/minItems", "at most"),
        ({"not": {"uniqueItems": True}}, "", "cannot be negated"),
        ({"uniqueItems": True, "contains": INT}, "", "cannot be combined"),
        ({"uniqueItems": True, "items": {"type": "array", "contains": INT}}, "", "arrays with contains"),
        ({"not": {"propertyNames": {"format": "email"}}}, "/not/propertyNames", "known only in part"),
    ],
)
def test_unsupported(schema, place, words):
    error = refusal(holding(schema), tg.UnsupportedFeature)
    assert error.place == "#/properties/a~1b" + place
    assert words in error.message


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"name": "city", "strict": True, "schema": INT}, "under 'schema'"),
        ({"name": "city", "description": "", "parameters": INT}, "under 'parameters'"),
        ({"type": "json_schema", "json_schema": {"schema": INT}}, "response_format"),
        ('root ::= "a"', "this is a grammar"),
        ("```json\n{}\n```", "code fence"),
        ('{"type": "string",}', "comma too many"),
        ("city.json", "name of a file"),
        (list[int], "TypeAdapter"),
    ],
)
def test_what_is_sent_in_place_of_a_schema(schema, words):
    assert words in refusal(schema, tg.InvalidGrammar).message


def test_endless_recursion_is_unsatisfiable():
    assert "without end" in refusal(holding({"$ref": "#"}), tg.InvalidGrammar).message


def test_an_optional_key_that_nothing_satisfies_is_only_left_out():
    schema = tg.JsonSchema({"type": "object", "properties": {"a": {**INT, "minimum": 5, "maximum": 3}}})
    assert admits(schema, "{}")
    assert not admits(schema, '{"a": 4}')


@pytest.mark.parametrize("number", ["1e999999999", "1e-999999999"])
def test_huge_exponents_are_not_expanded(number):
    for text in (f'{{"maximum": {number}}}', f'{{"enum": [[{number}]]}}', f'{{"maxItems": {number}}}'):
        assert "400 digits" in refusal(text, tg.UnsupportedFeature).message


def nested(wrap, levels):
    schema = INT
    for _ in range(levels):
        schema = wrap(schema)
    return schema


@pytest.mark.parametrize(
    ("wrap", "levels", "text"),
    [
        (lambda inner: {"type": "array", "items": inner}, 254, "[" * 254 + "1" + "]" * 254),
        (lambda inner: {"contains": inner}, 254, "[[1]]"),
        (lambda inner: {"not": inner}, 254, "1"),
        (lambda inner: {"oneOf": [inner, False]}, 127, "1"),
        (lambda inner: {"anyOf": [inner, {"type": "null"}]}, 127, "1"),
    ],
    ids=["items", "contains", "not", "oneOf", "anyOf"],
)
def test_nesting_up_to_the_limit(wrap, levels, text):
    assert admits(tg.JsonSchema(nested(wrap, levels)), text)
    assert "max_nesting" in refusal(nested(wrap, levels + 2), tg.LimitExceeded).message


def test_a_deep_constant():
    value = nested(lambda inner: [inner], 250)
    assert admits(tg.JsonSchema({"const": value, "items": {"not": {"const": value}}}), json.dumps(value))


def test_brackets_in_strings_are_not_nesting():
    assert admits(tg.JsonSchema({"description": '\\"' + "[" * 2000, **INT}), "1")


@pytest.mark.parametrize("siblings", [{}, {"minimum": 0}])
def test_a_long_chain_of_references(siblings):
    links = {str(index): {"$ref": f"#/$defs/{index + 1}", **siblings} for index in range(3000)}
    assert admits(tg.JsonSchema({"$ref": "#/$defs/0", "$defs": {**links, "3000": INT}}), "1")


def test_a_doubling_chain_is_shared():
    links = {str(index): {"allOf": [{"$ref": f"#/$defs/{index + 1}"}] * 2} for index in range(100)}
    assert admits(tg.JsonSchema({"$ref": "#/$defs/0", "$defs": {**links, "100": INT}}), "1")


@pytest.mark.parametrize(
    "schema",
    [
        {"allOf": [{"if": {"properties": {"k": {"const": i}}}, "then": {"required": [f"x{i}"]}} for i in range(60)]},
        {"dependentSchemas": {f"x{i}": {"properties": {"k": {"const": i % 5}}} for i in range(60)}},
        {"oneOf": [{"properties": {"k": {"const": i}}, "required": ["k"]} for i in range(1000)]},
        {"allOf": [{"oneOf": [{"properties": {"k": {"const": i}, f"x{i}": INT, f"y{i}": INT}} for i in range(40)]}]},
    ],
    ids=["if", "dependentSchemas", "oneOf", "oneOf under allOf"],
)
def test_many_branches_on_one_discriminator_stay_within_the_limits(schema):
    constraint = tg.JsonSchema({"required": ["k"], **schema}, key_order="any", extra_keys=True)
    assert admits(constraint, '{"k": 3, "x3": 1}')


def test_an_exponential_schema_meets_the_work_limit():
    choices = [{"anyOf": [{"patternProperties": {f"^{c}{index}$": INT}} for c in "ab"]} for index in range(40)]
    error = refusal({"allOf": choices}, tg.LimitExceeded, limits=tg.Limits(max_compile_work=200_000))
    assert "max_compile_work" in error.message


def test_size_limit():
    assert "max_size" in refusal(holding(INT), tg.LimitExceeded, limits=tg.Limits(max_size=20)).message
