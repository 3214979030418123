"""Pydantic models, where their own JSON Schema says less than their validation."""

import enum
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from pydantic import BaseModel, Field

import tabby_grammar as tg
from support import admits


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Cat(BaseModel, frozen=True, extra="forbid"):
    kind: Literal["cat"] = "cat"
    lives: int


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        (Decimal, ["1.5", '"-1.50"'], ['""', '"abc"']),
        (Annotated[Decimal, Field(gt=0)], ["0.1"], ["0", '"-1"']),
        (Annotated[Decimal, Field(max_digits=4, decimal_places=2)], ["12.25", '"-1.2"'], ["1.125", "100", '"100"']),
        (Annotated[Decimal, Field(max_digits=3)], ["123", "1.25", '"12.5"'], ["12.25", '"1234"']),
        (pydantic.NaiveDatetime, ['"2024-02-29T10:00:00"'], ['"2024-02-29T10:00:00Z"']),
        (pydantic.UUID4, ['"9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d"'], ['""', '"9b1deb4d-3b7d-1bad-9bdd-2b0d7b3dcb6d"']),
        (pydantic.HttpUrl, ['"https://a.example:8080/b?c"', '"http://10.0.0.1"'], ['"a:b"', '"http://a:99999"']),
        (dict[int, str], ['{"-12": "a"}'], ['{"a": "a"}', '{"1": 1}']),
        (dict[Level, int], ['{"2": 0}'], ['{"3": 0}']),
        (dict[Annotated[str, Field(pattern="^a+$")], int], ['{"aa": 0}'], ['{"b": 0}']),
        (Annotated[Cat | Dog, Field(discriminator="kind")], ['{"kind": "dog"}'], ["{}"]),
    ],
)
def test_output_is_what_the_model_validates(kind, good, bad):
    adapter = pydantic.TypeAdapter(kind)
    constraint = tg.JsonSchema(adapter)
    assert [text for text in good + bad if admits(constraint, text)] == good
    for text in good:
        assert tg.parse(constraint, text) == adapter.validate_json(text)
    for text in bad:
        with pytest.raises(pydantic.ValidationError):
            adapter.validate_json(text)


def test_a_set_has_no_repeats():
    assert not admits(tg.JsonSchema(pydantic.TypeAdapter(set[int])), "[1, 1]")
    assert not admits(tg.JsonSchema(pydantic.TypeAdapter(set[Dog])), "[{}, {}]")
    cats = tg.JsonSchema(pydantic.TypeAdapter(set[Cat]))
    assert admits(cats, '[{"lives": 1}, {"lives": 2}]')
    assert not admits(cats, '[{"lives": 1}, {"lives": 1}]')


def test_a_model_may_give_its_own_schema():
    class Own(BaseModel):
        @classmethod
        def model_json_schema(cls):
            return {"const": {}}

    assert tg.JsonSchema(Own).schema == {"const": {}}
