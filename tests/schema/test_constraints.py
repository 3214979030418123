"""The constraint values: what they take, and what they refuse before any engine sees it."""

from collections.abc import Callable
from decimal import Decimal
from types import MappingProxyType
from typing import Annotated, Literal

import pydantic
import pytest

import tabby_grammar as tg
from support import admits
from tabby_grammar.constraints import Intersection


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    price: Decimal


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list[Annotated["Cat | Dog", pydantic.Field(discriminator="kind")]]
    tags: set[str] = set()


def test_a_pydantic_model():
    schema = tg.JsonSchema(Dog)
    text = '{"kind": "dog", "friends": [{"kind": "cat", "price": "1.50"}], "tags": ["a", "b"]}'
    assert schema.model is Dog
    assert admits(schema, text)
    assert not admits(schema, text.replace('"b"', '"a"'))
    assert not admits(schema, text.replace("cat", "dog"))


def test_a_type_adapter():
    schema = tg.JsonSchema(pydantic.TypeAdapter(tuple[int, bool]))
    assert admits(schema, "[1, true]")
    assert not admits(schema, "[1]")


def test_the_model_tells_equal_schemas_apart():
    assert tg.JsonSchema(Cat) == tg.JsonSchema(Cat) != tg.JsonSchema(Cat.model_json_schema())


def test_later_changes_to_the_dict_do_not_count():
    data = {"enum": [1]}
    schema = tg.JsonSchema(data)
    data["enum"].append(2)
    schema.schema["enum"].append(3)
    assert {schema} == {tg.JsonSchema({"enum": [1]})}


@pytest.mark.parametrize(
    "source",
    ['\ufeff{\r\n\t"const": "é"}', '{"const": "é"}'.encode("utf-16"), MappingProxyType({"const": "é"})],
)
def test_schemas_as_people_hold_them(source):
    assert tg.JsonSchema(source).schema == {"const": "é"}


def cyclic():
    schema = {"items": {}}
    schema["items"]["not"] = schema
    return schema


@pytest.mark.parametrize(
    ("source", "place", "words"),
    [
        ('{\n  "type": }', "line 2, column 11", "not JSON"),
        ("{'type': 'string'}", "line 1, column 2", "json.dumps"),
        ('{"title": "NaN",\n"const": NaN}', "line 2, column 10", "NaN"),
        ('"{}"', "#", "encoded twice"),
        (r'{"enum": ["\ud83e\udd8a", "\ud83e"]}', "#/enum/1", "surrogate"),
        ({"properties": {"\ud83e": True}}, r"#/properties/\ud83e", "surrogate"),
        ({"enum": [1, float("inf")]}, "#/enum/1", "inf"),
        ({"enum": {1, 2}}, "#/enum", "set"),
        (cyclic(), "#/items/not", "contains itself"),
        ([{"type": "string"}], None, "not list"),
        (None, None, "not NoneType"),
        ('{"const": ' + "9" * 10_000 + "}", None, "too long"),
        (pydantic.TypeAdapter(Callable), None, "pydantic has no JSON Schema"),
    ],
    ids=range(13),
)
def test_what_is_not_a_schema(source, place, words):
    with pytest.raises(tg.InvalidGrammar, match=words) as caught:
        tg.JsonSchema(source)
    assert caught.value.place == place


def test_nesting_beyond_the_interpreter():
    schema = True
    for _ in range(100_000):
        schema = {"not": schema}
    for source in (schema, '{"not":' * 100_000 + "true" + "}" * 100_000):
        with pytest.raises(tg.LimitExceeded, match="max_nesting"):
            tg.JsonSchema(source)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: tg.JsonSchema(True, whitespace="none"), "whitespace is one of"),
        (lambda: tg.JsonSchema(True, key_order=None), "key_order is one of"),
        (lambda: tg.JsonSchema(True, extra_keys="no"), "True, False or None"),
        (lambda: tg.Regex(b"a"), "not bytes"),
        (lambda: tg.Regex("\ud800"), "surrogate"),
        (lambda: tg.Choice("yes"), "list of strings"),
        (lambda: tg.Choice([]), "at least one"),
        (lambda: tg.Choice(["a", 1]), "option 1"),
        (lambda: tg.Ebnf({"type": "object"}), "JSON Schema"),
        (lambda: tg.Ebnf("root ::= x", dialect="abnf"), "dialect is one of"),
        (lambda: Intersection(("a",)), "constraints"),
    ],
)
def test_bad_arguments(build, words):
    with pytest.raises(tg.InvalidGrammar, match=words):
        build()
