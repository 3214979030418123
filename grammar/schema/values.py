"""JSON values as JSON has them: exact numbers, and an equality in which true is not 1."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from decimal import Decimal
from fractions import Fraction
from typing import Any

Number = int | Fraction


def exact(value: int | Decimal) -> Number:
    """The value of a number in a schema; an int when it is whole."""
    if isinstance(value, int):
        return value
    fraction = Fraction(value or 0)  # zero may have any exponent
    return fraction.numerator if fraction.denominator == 1 else fraction


def json_key(value: object) -> tuple[Hashable, ...]:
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
            tokens.append((value,) if isinstance(value, bool) else value)
    return tuple(tokens)


def kind_of(data: object) -> str:
    """The JSON type of a value, in which an integer is a number."""
    kinds: dict[type, str] = {type(None): "null", bool: "boolean", str: "string", list: "array", dict: "object"}
    return kinds.get(type(data), "number")


def has_type(data: Any, types: Collection[str]) -> bool:
    kind = kind_of(data)
    return kind in types or (kind == "number" and "integer" in types and data == int(data))
