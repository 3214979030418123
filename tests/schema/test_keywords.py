"""Each keyword, with values that it must admit and values that it must not."""

import json

import pytest

import tabby_grammar as tg
from support import admits

INT, STR, NULL = {"type": "integer"}, {"type": "string"}, {"type": "null"}
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}


def tagged(kind, **properties):
    return {"type": "object", "properties": {"kind": {"const": kind}, **properties}, "required": ["kind"]}


CASES = {
    "true": (True, [None, 1.5, "a", [[]], {"a": {}}], []),
    "annotations": ({"title": "t", "x-rule": 1, "format": "sku", "default": 3}, [None, "a"], []),
    "type": ({"type": ["boolean", "null"]}, [True, False, None], [0, "", [], {}]),
    "integer": (INT, [0, -7, 10**20], [1.5, "1"]),
    "keywords without a type": ({"minimum": 3, "maxLength": 1}, [3, "a", None, []], [2, "ab"]),
    "nullable": ({**STR, "nullable": True}, ["a", None], [1]),
    "nullable under a draft": ({**DRAFT_7, **STR, "nullable": True}, ["a"], [None]),
    "enum": ({"enum": [1, "1", None, [1], {"a": 2.5}]}, [1, 1.0, "1", None, [1], {"a": 2.5}], [True, 2, [], {}]),
    "enum with a type": ({**INT, "enum": [1, 2.0, 2.5, "a"]}, [1, 2], [2.5, "a"]),
    "enum with siblings": (
        {
            "enum": [[1, 1], [1, 2], {"a": 1}, {"b": 1}, "ab", "a"],
            "uniqueItems": True,
            "required": ["a"],
            "minLength": 2,
        },
        [[1, 2], {"a": 1}, "ab"],
        [[1, 1], {"b": 1}, "a"],
    ),
    "const": ({"const": {"a": [False], "b": 0}}, [{"b": 0, "a": [False]}], [{"a": [0], "b": 0}, {"a": [False]}]),
    "lengths": ({**STR, "minLength": 2, "maxLength": 3}, ["ab", "🦊🦊🦊", '\n"'], ["🦊", "abcd"]),
    "pattern": ({**STR, "pattern": "b+$"}, ["abb", "b"], ["ba", "b\n"]),
    "pattern and lengths": ({**STR, "pattern": "^(ab)+$", "minLength": 3, "maxLength": 5}, ["abab"], ["ab", "ababab"]),
    "bounds": ({"type": "number", "minimum": -1.5, "exclusiveMaximum": 2}, [-1.5, 0, 1.99, 1e-07], [-1.51, 2, 2.0]),
    "draft 4 bounds": ({**DRAFT_4, **INT, "minimum": 1, "exclusiveMinimum": True}, [2], [1]),
    "multipleOf": ({"type": "number", "multipleOf": 0.15}, [0, 0.3, -4.5, 3], [0.1, 1]),
    "large multipleOf": ({**INT, "multipleOf": 3_000_000}, [0, 6_000_000], [1_000_000, 300_000]),
    "listed multipleOf": ({**INT, "multipleOf": 2**20, "minimum": 1, "maximum": 2**30}, [2**21], [0, 2**21 + 1]),
    "items": ({"items": INT, "minItems": 1, "maxItems": 2}, [[1], [1, 2]], [[], [1, 2, 3], ["a"]]),
    "prefixItems": ({"prefixItems": [INT, STR], "items": False}, [[], [1], [1, "a"]], [["a"], [1, "a", 2]]),
    "additionalItems": ({"type": "array", "items": [STR], "additionalItems": INT}, [["a", 1]], [["a", "b"]]),
    "contains": ({"contains": STR}, [[1, "a"], ["a", "b"]], [[], [1]]),
    "contains counts": (
        {"contains": INT, "minContains": 2, "maxContains": 3, "maxItems": 4},
        [[1, "a", 2], [1, 2, 3, None]],
        [[1, "a"], [1, 2, 3, 4], [1, 2, None, None, None]],
    ),
    "uniqueItems": (
        {"type": "array", "uniqueItems": True},
        [[1, True, "1", 1.5], [[1], [2]], [{"a": 1}, {"a": 2}]],
        [[1, 1], [1, 1.0], ["a", "a"], [None, None], [[1], [1.0]], [{"a": 1, "b": 2}, {"b": 2, "a": 1}]],
    ),
    "properties": ({"properties": {"a": INT, "b": False}}, [{}, {"a": 1, "c": None}], [{"a": "x"}, {"b": 1}]),
    "required": ({"type": "object", "required": ["a", "b"]}, [{"b": 1, "a": 2}], [{"a": 1}]),
    "required in the property": ({"type": "object", "properties": {"a": {"required": True}}}, [{"a": 1}], [{}]),
    "additionalProperties": (
        {"type": "object", "properties": {"a": STR}, "required": ["b"], "additionalProperties": INT},
        [{"a": "x", "b": 1, "c": 2}],
        [{"b": "x"}, {"b": 1, "c": "x"}],
    ),
    "patternProperties": (
        {
            "properties": {"ab": {"maximum": 5}},
            "patternProperties": {"^a": INT, "b$": {"minimum": 3}},
            "additionalProperties": NULL,
        },
        [{"ab": 4, "a": 0, "b": "x", "c": None, "axb": 9}],
        [{"ab": 2}, {"ab": 6}, {"axb": 3.5}, {"c": 1}],
    ),
    "propertyNames": ({"propertyNames": {"maxLength": 1}, "properties": {"ab": True}}, [{"a": 1}], [{"ab": 1}]),
    "property counts": ({"minProperties": 1, "maxProperties": 2}, [{"a": 1}], [{}, {"a": 1, "b": 1, "c": 1}]),
    "dependentRequired": ({"dependentRequired": {"a": ["b"]}}, [{}, {"b": 1}, {"a": 1, "b": 1}], [{"a": 1}]),
    "dependentSchemas": ({"dependentSchemas": {"a": {"maxProperties": 1}}}, [{"b": 1, "c": 1}], [{"a": 1, "b": 1}]),
    "dependencies": ({"dependencies": {"a": ["b"], "b": {"required": ["c"]}}}, [{"b": 1, "c": 1}], [{"a": 1, "b": 1}]),
    "allOf": ({"allOf": [{"multipleOf": 4}, {"multipleOf": 6}]}, [12, "a"], [4, 6]),
    "anyOf": ({"anyOf": [INT, {**STR, "maxLength": 1}]}, [1, "a"], ["ab", None]),
    "anyOf of constants": ({"anyOf": [{"const": "a"}, {"enum": ["b", "c"]}, NULL]}, ["a", "c", None], ["d"]),
    "oneOf of constants": ({"oneOf": [{"const": "a"}, {"enum": ["a", "b"]}]}, ["b"], ["a"]),
    "oneOf": ({"oneOf": [INT, {"type": "number", "minimum": 2}]}, [1, 2.5], [3, 3.0, 1.5]),
    "oneOf with a discriminator": (
        {"oneOf": [tagged("a", x=INT), tagged("b", x=STR), tagged("b", y=NULL)]},
        [{"kind": "a", "x": 1}, {"kind": "b", "x": 1}, {"kind": "b", "y": 1}],
        [{"kind": "a", "x": "s"}, {"kind": "b"}],
    ),
    "oneOf of required": ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{"a": 1}], [{}, {"a": 1, "b": 1}, 1]),
    "not": ({"not": {"enum": ["a", 1, [1]]}}, ["b", 2, [1, 1], [2]], ["a", 1, 1.0, [1]]),
    "not items": ({"not": {"items": INT}}, [[1, "a"]], [[], [1], 1]),
    "not additionalProperties": (
        {"not": {"properties": {"a": True}, "additionalProperties": INT}},
        [{"b": 1, "c": "x"}],
        [{}, {"a": "x"}, {"b": 1}],
    ),
    "not propertyNames": ({"not": {"propertyNames": {"not": {"enum": ["a", "b"]}}}}, [{"c": 1, "b": 1}], [{"c": 1}]),
    "one key as two witnesses": (
        {"allOf": [{"not": {"patternProperties": {key: False}}} for key in "ab"], "maxProperties": 1},
        [{"ab": 1}],
        [{"a": 1}, {"a": 1, "b": 1}],
    ),
    "if": (
        {"if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}, "else": {"required": ["c"]}},
        [{"b": 1}, {"a": 1, "b": 1}, {"a": 2, "c": 1}],
        [{"c": 1}, {"a": 2, "b": 1}],
    ),
    "unevaluatedProperties": (
        {"anyOf": [{"properties": {"a": INT}}, {"properties": {"b": INT}}], "unevaluatedProperties": False},
        [{"a": 1}, {"a": 1, "b": 1}],
        [{"a": 1, "b": "x"}, {"c": 1}],
    ),
    "unevaluatedItems": (
        {"allOf": [{"prefixItems": [INT]}], "contains": NULL, "unevaluatedItems": STR},
        [[1, None, "a"]],
        [[1, None, 2]],
    ),
    "$ref": ({"type": "array", "items": {"$ref": "#"}}, [[[], [[]]]], [[1]]),
    "$ref with escapes": ({"$ref": "#/x/a~1b%20c/0", "x": {"a/b c": [INT]}}, [1], ["a"]),
    "$ref with siblings": ({"$ref": "#/$defs/a", "minimum": 2, "$defs": {"a": INT}}, [2], [1, 2.5]),
    "$ref with siblings in draft 7": ({**DRAFT_7, "$ref": "#/$defs/a", "minimum": 2, "$defs": {"a": INT}}, [1], [2.5]),
    "recursion under oneOf": (
        {"oneOf": [INT, {"type": "array", "items": {"$ref": "#"}}, {"type": "array", "maxItems": 1}]},
        [1, [1, 2], ["a"], [[]]],
        [[], [1], ["a", "b"]],
    ),
    "$anchor": ({"$ref": "#a", "$defs": {"x": {"$anchor": "a", **INT}}}, [1], ["a"]),
    "$id": (
        {
            "$id": "https://example.com/root",
            "$ref": "inner",
            "$defs": {"a": STR, "b": {"$id": "inner", "$ref": "#/$defs/a", "$defs": {"a": INT}}},
        },
        [1],
        ["a"],
    ),
    "draft 4 id": ({**DRAFT_4, "items": {"$ref": "#a"}, "definitions": {"x": {"id": "#a", **INT}}}, [[1]], [["a"]]),
    "$dynamicRef": (
        {
            "$ref": "list",
            "$defs": {
                "item": {"$dynamicAnchor": "item", **INT},
                "list": {"$id": "list", "items": {"$dynamicRef": "#item"}, "$defs": {"a": {"$dynamicAnchor": "item"}}},
            },
        },
        [[1]],
        [["a"]],
    ),
    "$recursiveRef": ({"$recursiveAnchor": True, "type": "array", "items": {"$recursiveRef": "#"}}, [[[]]], [[1]]),
}


@pytest.mark.parametrize(("schema", "valid", "invalid"), CASES.values(), ids=CASES)
def test_keyword(schema, valid, invalid):
    constraint = tg.JsonSchema(schema, key_order="schema", extra_keys=True)
    assert [value for value in valid if not admits(constraint, json.dumps(value))] == []
    assert [value for value in invalid if admits(constraint, json.dumps(value))] == []


FORMATS = {
    "date": (["2024-02-29", "2000-02-29"], ["1900-02-29", "2023-04-31", "0000-01-01"]),
    "time": (["23:59:59Z", "01:02:03.5+05:30"], ["24:00:00Z", "01:02:03"]),
    "date-time": (["2024-01-31T12:00:00Z"], ["2024-01-31", "2024-01-31T12:00:00"]),
    "duration": (["P1Y2M3DT4H", "PT5S", "P2W"], ["P", "PT", "P1W2D"]),
    "email": (["a.b+c@mail.example"], ["a..b@mail.example", "a@-b.example", "a"]),
    "idn-email": (["a@mail.example"], ["a"]),
    "hostname": (["localhost", "a-1.example"], ["-a", "a..b", "a" * 64, "a." * 127 + "a"]),
    "idn-hostname": (["xn--bcher-kva.example"], ["a b"]),
    "ipv4": (["192.0.2.255"], ["192.0.2.256", "01.0.2.1"]),
    "ipv6": (["::", "2001:db8::1", "::ffff:192.0.2.1", "1:2:3:4:5:6:7:8"], ["1::2::3", "1:2:3:4:5:6:7", "12345::"]),
    "uuid": (["123e4567-e89b-12d3-A456-426614174000"], ["123e4567e89b12d3a456426614174000"]),
    "uri": (["https://u@example.com:80/a%20b?q=1#f", "urn:a:b", "x://[::1]/"], ["/a", "a:b c", "a:%zz", "a:é"]),
    "uri-reference": (["", "../a?b", "//example.com", "a:b"], ["1:b", "a\\b"]),
    "iri": (["https://example.com/é"], ["é"]),
    "iri-reference": (["é"], ["a b"]),
    "uri-template": (["/a/{b}{?c,d*}"], ["/a/{b", "{}"]),
    "json-pointer": (["", "/a~0/0"], ["a", "/~2"]),
    "relative-json-pointer": (["0", "1#", "2/a"], ["01", "/a"]),
    "regex": ([r"^(a|[0-9\-_]{2,16})+\.x$", ""], ["(a", "*", "[z-a]", "a{3,2}"]),
}


@pytest.mark.parametrize("name", FORMATS)
def test_format(name):
    constraint, (valid, invalid) = tg.JsonSchema({**STR, "format": name}), FORMATS[name]
    assert [text for text in valid + invalid if admits(constraint, json.dumps(text))] == valid


def test_a_negated_format_excludes_even_what_the_format_does_not_write():
    leap_second = '"23:59:60Z"'
    assert not admits(tg.JsonSchema({"format": "time"}), leap_second)
    assert not admits(tg.JsonSchema({"not": {"format": "time"}}), leap_second)
    assert admits(tg.JsonSchema({"not": {"format": "time"}}), '"noon"')


def test_an_escape_does_not_evade_a_negation():
    assert not admits(tg.JsonSchema({"not": {"const": "é"}}), r'"\u00e9"')
    assert not admits(tg.JsonSchema({"properties": {"é": False}}), r'{"\u00e9": 1}')
