"""The shape of the values of an `enum`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Any

from tabby_grammar.schema.values import exact, json_key

from .shapes import EVERYTHING, ArrayCase, NumberCase, ObjectCase, Shape, StringCase, word_of


def shape_of_values(values: Iterable[Any]) -> Shape:
    words, strings, numbers = set(), set(), set()
    arrays: dict[Hashable, Any] = {}
    objects: dict[Hashable, Any] = {}
    for value in values:
        if type(value) is str:
            strings.add(value)
        elif value is None or type(value) is bool:
            words.add(word_of(value))
        elif type(value) in (int, Decimal):
            numbers.add(exact(value))
        else:
            (arrays if type(value) is list else objects)[json_key(value)] = value
    return Shape(
        tuple(word for word in EVERYTHING.words if word in words),
        (StringCase(values=frozenset(strings)),) if strings else (),
        (NumberCase(values=frozenset(numbers)),) if numbers else (),
        (ArrayCase(constants=arrays),) if arrays else (),
        (ObjectCase(constants=objects),) if objects else (),
    )
