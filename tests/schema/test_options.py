"""whitespace, key_order and extra_keys, on the plain path and through the normal form."""

import json

import pytest

import tabby_grammar as tg
from support import admits

PLAIN = {"type": "object", "properties": {"why": {"type": "string"}, "n": {"type": "array"}}, "required": ["why", "n"]}
COMBINED = {**PLAIN, "properties": {"why": {}, "n": {"contains": {"const": 1}}}, "not": {"required": ["no"]}}
VALUE = {"why": "x", "n": [1, {"a": []}]}
LAYOUTS = {
    "compact": json.dumps(VALUE, separators=(",", ":")),
    "spaced": json.dumps(VALUE),
    "indented": json.dumps(VALUE, indent=4),
    "tabs": json.dumps(VALUE, indent="\t").replace("\n", "\r\n"),
}
both_paths = pytest.mark.parametrize("schema", [PLAIN, COMBINED], ids=["plain", "combined"])


@both_paths
@pytest.mark.parametrize("whitespace", ["flexible", "compact", "spaced"])
def test_whitespace(schema, whitespace):
    constraint = tg.JsonSchema(schema, whitespace=whitespace)
    admitted = [name for name, text in LAYOUTS.items() if admits(constraint, text)]
    assert admitted == (list(LAYOUTS) if whitespace == "flexible" else [whitespace])


@pytest.mark.parametrize("text", [" []", "[]\n", "[" + " " * 200 + "]", "[\n\n\n]", "1" * 200, "0." + "1" * 200])
def test_a_model_cannot_stall(text):
    assert not admits(tg.JsonSchema(True), text)


@both_paths
def test_key_order(schema):
    swapped = '{"n": [1], "why": "x"}'
    assert not admits(tg.JsonSchema(schema), swapped)
    assert admits(tg.JsonSchema(schema, key_order="any"), swapped)


def test_key_order_holds_within_each_declaration():
    parts = [{"properties": {"a": {}, "b": {}}}, {"properties": {"c": {}, "d": {}}}]
    schema = tg.JsonSchema({"allOf": parts}, key_order="schema")
    orders = ["abcd", "cadb", "bacd", "abdc"]
    assert [keys for keys in orders if admits(schema, json.dumps(dict.fromkeys(keys)))] == ["abcd", "cadb"]


@both_paths
@pytest.mark.parametrize("key_order", ["flexible", "schema", "any"])
@pytest.mark.parametrize("more", ['"why": "y"', '"z": 1, "z": 2'])
def test_no_key_repeats(schema, key_order, more):
    assert not admits(
        tg.JsonSchema(schema, key_order=key_order, extra_keys=True), '{"why": "x", "n": [1], ' + more + "}"
    )


@both_paths
def test_extra_keys(schema):
    closed, extra = tg.JsonSchema(schema, extra_keys=False), json.dumps({**VALUE, "z": 1})
    assert admits(tg.JsonSchema(schema, extra_keys=True), extra)
    assert not admits(closed, extra)
    assert admits(closed, '{"why": "x", "n": [1]}')


@pytest.mark.parametrize(
    "speaks",
    [
        {"additionalProperties": True},
        {"patternProperties": {"^z": True}},
        {"propertyNames": {"maxLength": 3}},
        {"required": ["z"]},
        {"allOf": [{"properties": {"z": True}}]},
    ],
)
def test_extra_keys_applies_only_where_the_schema_is_silent(speaks):
    assert admits(tg.JsonSchema({"type": "object", **speaks}, extra_keys=False), '{"z": 1}')


def test_closing_objects_does_not_make_overlapping_branches_disjoint():
    schema = {
        "type": "object",
        "oneOf": [{"properties": {"a": {"type": "integer"}}}, {"properties": {"b": {"const": 1}}}],
    }
    assert not admits(tg.JsonSchema(schema, extra_keys=False), '{"a": 1}')
