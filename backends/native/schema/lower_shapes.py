"""Shapes to symbols."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from tabby_grammar.errors import UnsupportedFeature

from .._kernel import NEVER
from .context import Context
from .lower_arrays import lower_array
from .lower_objects import lower_object
from .shapes import ANY_ARRAY, ArrayCase, ObjectCase, Shape
from .terms import Term
from .validate import Validator


def lower_term(context: Context, term: Term) -> int:
    shape = context.normalizer.shape(term)
    try:
        symbols = _symbols(context, shape)
    except UnsupportedFeature as error:
        if error.place is not None:
            raise
        raise context.document.unsupported(error.message, term.origin()) from None
    return symbols[0] if len(symbols) == 1 else context.builder.choice(symbols)


def _symbols(context: Context, shape: Shape) -> list[int]:
    scalars = context.scalars
    symbols = scalars.words(shape.words)
    symbols += [scalars.string(context.normalizer.strings.languages(case)[0]) for case in shape.strings]
    symbols += map(scalars.number, shape.numbers)
    for array in shape.arrays:
        if array.constants is None:
            symbols.append(context.style.any_array if array is ANY_ARRAY else lower_array(context, array))
    for object_ in shape.objects:
        if object_.constants is None:
            symbols += lower_object(context, object_)
    return symbols + [_constant(context, value) for value in _constants(context, (*shape.arrays, *shape.objects))]


def _constants(context: Context, cases: Iterable[ArrayCase | ObjectCase]) -> Iterable[Any]:
    validator = Validator(context.builder, context.normalizer)
    return {
        id(value): value for case in cases if case.constants for value in validator.allowed_constants(case)
    }.values()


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
