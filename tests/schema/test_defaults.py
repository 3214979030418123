"""On default options no field is lost, and none is invented."""

import json
import random
from itertools import permutations

import jsonschema
import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

INT = {"type": "integer"}


def having(keys, required="", **more):
    return {"type": "object", "properties": dict.fromkeys(keys, INT), "required": list(required), **more}


def admitted(schema, *key_lists, **options):
    constraint = tg.JsonSchema(schema, **options)
    return [keys for keys in key_lists if admits(constraint, json.dumps(dict.fromkeys(keys, 1)))]


@pytest.mark.parametrize("more", [{}, {"not": {"required": ["no"]}}], ids=["plain", "combined"])
@pytest.mark.parametrize("required", ["", "a", "b", "d", "bc", "abcd"])
def test_a_key_waits_only_for_the_required_keys_before_it(required, more):
    orders = ["".join(keys) for size in range(5) for keys in permutations("abcd", size)]
    expected = [
        keys
        for keys in orders
        if set(required) <= set(keys)
        and all(keys.index(first) < keys.index(key) for key in keys for first in required if first < key)
    ]
    assert admitted(having("abcd", required, **more), *orders) == expected


IF_A = {"if": {"required": ["a"]}, "then": having("t"), "else": having("e")}
CASES = {
    "listed keys": (having("ab"), ["", "ab"], ["az"]),
    "a key that is only required": ({"type": "object", "required": ["a"]}, ["a"], ["az"]),
    "no listed key": ({"type": "object", "properties": {}}, ["yz"], []),
    "only patterns": ({"type": "object", "patternProperties": {"^x": INT}}, ["xz"], []),
    "additionalProperties": (having("a", additionalProperties=True), ["az"], []),
    "additionalProperties in a part": (having("a", allOf=[{"additionalProperties": INT}]), ["az"], []),
    "unevaluatedProperties": (having("a", unevaluatedProperties=True), ["az"], []),
    "patternProperties": (having("a", patternProperties={"^x": INT}), ["ax"], ["az"]),
    "a rule for names": (having("a", propertyNames={"maxLength": 1}), ["a"], ["az"]),
    "a list of names": (having("a", propertyNames={"enum": ["a", "b"]}), ["ab"], ["az"]),
    "allOf": (having("a", allOf=[having("b"), {"required": ["c"]}]), ["abc"], ["cz"]),
    "beside a reference": ({**having("a"), "$ref": "#/$defs/b", "$defs": {"b": having("b")}}, ["ab"], ["az"]),
    "then and else": (having("a", **IF_A), ["at", "e"], ["ae", "t"]),
    "dependentRequired": (having("a", dependentRequired={"b": ["c"]}), ["bc", "ac"], ["b", "az"]),
    "dependentSchemas": (having("a", dependentSchemas={"a": having("b")}), ["ab"], ["b"]),
    "oneOf": ({"oneOf": [having("ax", "a"), having("by", "b")]}, ["ax", "by"], ["ay", "ab"]),
    "anyOf": ({"anyOf": [having("ax", "a"), having("by", "b")]}, ["ax", "axby", "ab"], ["ay", "az"]),
    "anyOf of three": ({"anyOf": [{"required": [key]} for key in "abc"]}, ["abc", "ac"], ["az"]),
    "not": (having("a", **{"not": having("b", "b")}), ["a"], ["az"]),
    "minProperties within reach": (having("ab", minProperties=2), ["ab"], ["az"]),
    "minProperties met by a pattern": (having("a", minProperties=2, patternProperties={"^x": INT}), ["ax"], ["az"]),
    "minProperties out of reach": (having("a", minProperties=2), ["az"], ["a"]),
    "a negation that needs another key": (
        having("a", **{"not": having("a", additionalProperties=False)}),
        ["z"],
        ["a"],
    ),
    "a negation that does not": (having("ab", **{"not": having("a", additionalProperties=False)}), ["b"], ["z"]),
}


@pytest.mark.parametrize("name", CASES)
def test_an_object_gets_the_keys_that_are_listed_for_it(name):
    schema, good, bad = CASES[name]
    assert admitted(schema, *good, *bad) == good


@pytest.mark.parametrize(
    ("inner", "value"),
    [
        (having("a", minProperties=2), {"a": 1, "z": 1}),
        (
            {"uniqueItems": True, "minItems": 3, "items": {"type": "object", "properties": {"a": {"const": 1}}}},
            [{}, {"a": 1}, {"z": 1}],
        ),
    ],
)
def test_only_the_object_that_needs_other_keys_gets_them(inner, value):
    constraint = tg.JsonSchema({"type": "object", "properties": {"v": inner}})
    assert admits(constraint, json.dumps({"v": value}))
    assert not admits(constraint, '{"z": 1}')


def test_a_union_of_recursive_objects_is_not_multiplied_out():
    nodes = [{"properties": {"next": {"$ref": f"#/$defs/{(i * i + 1) % 30}"}, f"k{i}": INT}} for i in range(30)]
    schema = {"anyOf": [{"$ref": f"#/$defs/{i}"} for i in range(30)], "$defs": dict(enumerate(nodes))}
    tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, "native", limits=tg.Limits(max_compile_work=100_000))
    assert admits(tg.JsonSchema(schema), '{"next": {"k1": 1}, "k0": 1}')


def random_object_schema(rng, depth):
    def some():
        return rng.sample("abcd", rng.randint(1, 2))

    schema = {"properties": {key: rng.choice([INT, {"const": 1}, True]) for key in some()}}
    if rng.random() < 0.5:
        schema["required"] = some()[:1]
    if depth and rng.random() < 0.8:
        keyword = rng.choice(["allOf", "anyOf", "oneOf", "if"])
        parts = [random_object_schema(rng, depth - 1) for _ in range(3)]
        schema |= dict(zip(("if", "then", "else"), parts, strict=True)) if keyword == "if" else {keyword: parts[:2]}
    return schema


def listed_keys(schema, value):
    """The keys that the subschemas which apply to a valid value name."""

    def matches(part):
        return jsonschema.Draft202012Validator(part).is_valid(value)

    parts = [part for keyword in ("allOf", "anyOf", "oneOf") for part in schema.get(keyword, ()) if matches(part)]
    if "if" in schema:
        parts += [schema["if"], schema["then"]] if matches(schema["if"]) else [schema["else"]]
    return {*schema["properties"], *schema.get("required", ())}.union(*(listed_keys(part, value) for part in parts))


def test_random_objects_lose_no_listed_key_and_gain_no_unnamed_one():
    judged = 0
    for seed in range(300):
        rng = random.Random(seed)
        schema = {"type": "object", **random_object_schema(rng, 2)}
        constraint, validator = tg.JsonSchema(schema, key_order="any"), jsonschema.Draft202012Validator(schema)
        values = [{key: rng.choice([1, 2, "x"]) for key in rng.sample("abcd", rng.randint(0, 4))} for _ in range(12)]
        for value in filter(validator.is_valid, values):
            if value.keys() <= listed_keys(schema, value):
                assert admits(constraint, json.dumps(value)), (schema, value)
                judged += 1
            assert not admits(constraint, json.dumps(value | {"z": 1})), (schema, value)
    assert judged > 400
