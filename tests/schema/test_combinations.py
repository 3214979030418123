"""Schemas whose normal form could loop or explode."""

import json

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits

INT = {"type": "integer"}
SMALL = tg.Limits(max_compile_work=300_000)


def admitted(schema, values):
    constraint = tg.JsonSchema(schema, key_order="any", extra_keys=True)
    tg.compile(constraint, BYTE_VOCABULARY, "native", limits=SMALL)
    return [admits(constraint, json.dumps(value)) for value in values]


def test_property_names_may_refer_to_the_schema_that_holds_them():
    schema = {"anyOf": [{"type": "string", "maxLength": 2}, {"type": "object", "propertyNames": {"$ref": "#"}}]}
    assert admitted(schema, [{"ab": 1}, {"abc": 1}, "ab"]) == [True, False, True]
    assert admitted({"type": "object", "propertyNames": {"$ref": "#"}}, [{}, {"a": 1}]) == [True, False]


def test_one_of_with_an_optional_discriminator():
    branches = [
        {"properties": {"kind": {"const": index}, **{f"k{index}_{key}": INT for key in range(5)}}} for index in range(9)
    ]
    bare = [{"properties": {"kind": {"const": name}}} for name in "ab"]
    values = [{"kind": 3, "k3_1": 1}, {"kind": "b"}, {"kind": 3, "k3_1": "x"}, {}]
    assert admitted({"type": "object", "oneOf": [bare[0], *branches, bare[1]]}, values) == [True, True, False, False]


def test_one_of_many_typed_keys():
    schema = {"type": "object", "oneOf": [{"properties": {key: INT}, "required": [key]} for key in "abcdefghijklmnop"]}
    values = [{"a": 1}, {"a": 1, "p": "x"}, {"a": 1, "p": 2}, {"a": "x"}]
    assert admitted(schema, values) == [True, True, False, False]
