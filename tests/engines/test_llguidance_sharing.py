"""Equal subschemas reach llguidance once, and mean what they did."""

import json

import llguidance
import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

BOUNDED = {"type": "integer", "minimum": 17, "maximum": 4242}


def record(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


def admitted(schema, *values, **options):
    constraint = tg.JsonSchema(schema, **options)
    return [admits(constraint, json.dumps(value), "llguidance") for value in values]


@pytest.mark.parametrize("member", [BOUNDED, {"type": "array", "items": BOUNDED}])
def test_a_repeated_subschema_is_written_once(member, monkeypatch):
    grammars, matcher = [], llguidance.LLMatcher

    def watched(tokenizer, grammar, **options):
        grammars.append(grammar)
        return matcher(tokenizer, grammar, **options)

    monkeypatch.setattr(llguidance, "LLMatcher", watched)
    tg.compile(tg.JsonSchema(record(once=member, twice=record(thrice=member))), BYTE_VOCABULARY, "llguidance")
    assert [grammar.count("4242") for grammar in grammars] == [1]


@pytest.mark.parametrize("extra_keys", [True, False])
def test_each_use_is_enforced(extra_keys):
    day = {"type": "array", "items": {"type": "string", "format": "date"}}
    schema = record(a=BOUNDED, b=BOUNDED, c=day, d=day)
    values = {"a": 17, "b": 18, "c": [], "d": ["2024-02-29"]}, {"a": 1}, {"b": 1}, {"c": ["x"]}, {"d": ["2023-02-29"]}
    assert admitted(schema, *values, extra_keys=extra_keys) == [True, False, False, False, False]


def test_an_object_is_closed_though_its_twin_falls_out_of_use():
    anything = {"type": "object"}
    schema = record(used=record(x=anything), unused={"enum": [1], "properties": {"x": anything}})
    assert admitted(schema, {"used": {"x": {}}}, {"used": {"x": {"k": 1}}}, extra_keys=False) == [True, False]


def test_true_is_not_taken_for_one():
    schema = record(a={"enum": [1]}, b={"enum": [True]})
    assert admitted(schema, {"a": 1, "b": True}, {"a": True}, {"b": 1}) == [True, False, False]


def test_optional_properties_that_nothing_satisfies_are_left_out():
    nothing = {"type": "integer", "minimum": 2, "maximum": 1}
    assert admitted(record(a=nothing, b=nothing, c=BOUNDED), {"c": 17}, {"a": 1}, {"b": 2}) == [True, False, False]


@pytest.mark.parametrize("keyword", ["oneOf", "anyOf"])
def test_branches_are_still_told_apart(keyword):
    tags = {"const": "x"}, {"const": "y"}
    branches = [record(kind=tag, also=tag) | {"required": ["kind"]} for tag in tags]
    values = {"kind": "x", "also": "x"}, {"kind": "y"}, {"kind": "y", "also": "x"}
    assert admitted({keyword: branches}, *values) == [True, True, False]


def test_a_shared_subschema_is_intersected_only_where_it_was_written():
    schema = {"allOf": [record(a=BOUNDED, b=BOUNDED), {"properties": {"a": {"maximum": 20}}}]}
    assert admitted(schema, {"a": 20, "b": 21}, {"a": 21}, {"a": 16}) == [True, False, False]


def test_an_error_names_the_use_that_it_is_about():
    broken = {"type": "string", "pattern": "("}
    with pytest.raises(tg.InvalidGrammar) as caught:
        admitted(record(fine=BOUNDED, a=broken, b=broken), {})
    assert caught.value.place in ("#/properties/a/pattern", "#/properties/b/pattern")
