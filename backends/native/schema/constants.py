"""The values of `enum` and `const`: their shape, and equality as JSON has it."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from decimal import Decimal
from typing import Any

from tabby_grammar.schema.text import walk

from .document import Document, Schema
from .shapes import EVERYTHING, ArrayCase, NumberCase, ObjectCase, Shape, StringCase, word_of


def json_key(value: object) -> Hashable:
    """Equal for equal JSON values: 1 is 1.0 and is not true, and the order of keys does not count."""
    tokens: list[Hashable] = []
    stack = [value]
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            keys = sorted(value)
            tokens.append(("{", *keys))
            stack += [value[key] for key in keys]
        elif isinstance(value, list):
            tokens.append(("[", len(value)))
            stack += value
        else:
            tokens.append((word_of(value),) if isinstance(value, bool) else value)
    return tuple(tokens)


def shape_of_values(document: Document, values: Iterable[Any], schema: Schema, keyword: str) -> Shape:
    words, strings, numbers = set(), set(), set()
    arrays: dict[Hashable, Any] = {}
    objects: dict[Hashable, Any] = {}
    for value in values:
        if type(value) is str:
            strings.add(value)
        elif value is None or type(value) is bool:
            words.add(word_of(value))
        elif type(value) in (int, Decimal):
            numbers.add(document.exact(value, schema, keyword))
        else:
            for part, _ in walk(value):
                if isinstance(part, int | Decimal):
                    document.exact(part, schema, keyword)
            (arrays if type(value) is list else objects)[json_key(value)] = value
    return Shape(
        tuple(word for word in EVERYTHING.words if word in words),
        (StringCase(values=frozenset(strings)),) if strings else (),
        (NumberCase(values=frozenset(numbers)),) if numbers else (),
        (ArrayCase(constants=arrays),) if arrays else (),
        (ObjectCase(constants=objects),) if objects else (),
    )
