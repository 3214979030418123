"""Arrays and objects from an `enum` to symbols."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from .._kernel import NEVER
from .context import Context
from .shapes import ArrayCase, ObjectCase, Shape
from .validate import Validator


def lower_constants(context: Context, shape: Shape) -> list[int]:
    return [_constant(context, value) for value in allowed_constants(context, (*shape.arrays, *shape.objects))]


def allowed_constants(context: Context, cases: Iterable[ArrayCase | ObjectCase]) -> Collection[Any]:
    validator = Validator(context.builder, context.normalizer)
    return {
        id(value): value for case in cases if case.constants for value in validator.allowed_constants(case)
    }.values()


def without_constants(context: Context, shape: Shape) -> Shape:
    """The same values, with an ordinary case for each array and object of an `enum`."""
    arrays, objects = context.normalizer.arrays, context.normalizer.objects
    return shape._replace(
        arrays=(
            *(case for case in shape.arrays if case.constants is None),
            *map(arrays.of_constant, allowed_constants(context, shape.arrays)),
        ),
        objects=(
            *(case for case in shape.objects if case.constants is None),
            *map(objects.of_constant, allowed_constants(context, shape.objects)),
        ),
    )


def _constant(context: Context, value: list[Any] | dict[str, Any]) -> int:
    builder, style = context.builder, context.style.handle

    def symbol(part: Any) -> int:
        if type(part) is str:
            return context.scalars.string(builder.literals([part]))
        return context.symbol(context.normalizer.terms.constant(part))

    builder.spend(20 + 10 * len(value))
    if isinstance(value, list):
        return builder.json_array(style, list(map(symbol, value)), NEVER, len(value), len(value))
    return builder.json_object(style, [(key, symbol(part), True, -1) for key, part in value.items()], [], 0, 0, None)
