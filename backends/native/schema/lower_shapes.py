"""Shapes to symbols."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tabby_grammar.errors import UnsupportedFeature

from .context import Context
from .lower_arrays import lower_array
from .lower_constants import lower_constants
from .lower_objects import lower_object
from .shapes import ANY_ARRAY, Shape
from .terms import Term


def lower_term(context: Context, term: Term) -> int:
    shape = context.closer.shape(term)
    with located(context, term):
        symbols = shape_symbols(context, shape)
    return symbols[0] if len(symbols) == 1 else context.builder.choice(symbols)


@contextmanager
def located(context: Context, term: Term) -> Iterator[None]:
    """Gives a refusal that has no place yet that of the term."""
    try:
        yield
    except UnsupportedFeature as error:
        if error.place is not None:
            raise
        raise context.document.unsupported(error.message, term.origin()) from None


def shape_symbols(context: Context, shape: Shape) -> list[int]:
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
    return symbols + lower_constants(context, shape)
