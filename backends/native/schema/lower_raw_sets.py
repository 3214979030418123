"""`uniqueItems` outside JSON: the items are the keys of an object, which cannot repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tabby_grammar.errors import UnsupportedFeature

from .._kernel import ANY_TEXT, EMPTY
from .context import Context
from .distinct_items import scalar_languages
from .lower_arrays import item_shape
from .shapes import ArrayCase, Shape
from .spelling import Language, Part, Speller, borders

_MOST_LISTED_ITEMS = 256


class Surround(NamedTuple):
    """What stands around an item of one kind."""

    before: tuple[Part, ...]
    after: tuple[Part, ...]
    marks: Sequence[str]
    """The item comes right after one of these, or after a special token."""
    texts: int = ANY_TEXT
    """The language of what can stand there."""


def lower_raw_set(
    context: Context, speller: Speller, case: ArrayCase, surround: Callable[[str], Surround], first: int, comma: int
) -> int:
    """The items, without brackets. `first` and `comma` are the symbols before the first and each later one."""
    builder = context.builder
    shape = item_shape(context, case)
    if shape.arrays or shape.objects:
        raise UnsupportedFeature("in this syntax, uniqueItems cannot be applied to items that are arrays or objects")
    strings, numbers = scalar_languages(context, Shape(strings=shape.strings, numbers=shape.numbers))
    strings = builder.intersect([strings, surround("string").texts])

    listed = [("null" if word == "null" else "boolean", word) for word in shape.words]
    unlisted = {}
    for kind, language in (("string", strings), ("number", numbers)):
        if (count := builder.count(language, _MOST_LISTED_ITEMS + 1)) <= _MOST_LISTED_ITEMS:
            listed += [(kind, text) for text in builder.examples(language, count)] if count else []
        else:
            unlisted[kind] = builder.intersect([language, builder.complement(EMPTY)])
            listed += [(kind, "")] if builder.matches(language, "") else []
    if len(unlisted) > 1:
        raise UnsupportedFeature("in this syntax, uniqueItems cannot be applied to both many strings and many numbers")

    members = []
    for kind, text in listed:
        before, after, *_ = surround(kind)
        members.append((f"\0{kind}{text}", speller.join(*before, speller.literal(text), *after), False, -1))
    regions: list[tuple[int, int, int]] = []
    marks: Sequence[str] = ()
    for kind, language in unlisted.items():
        before, after, marks, _ = surround(kind)
        for mark in marks if kind == "string" else ():
            free = speller.not_beginning(Language(speller.free_of(mark)), [mark[size:] for size in borders(mark)])
            assert isinstance(free, Language)
            language = builder.intersect([language, free.handle])
        regions.append((language, builder.sequence([speller.join(*before), speller.join(*after)]), 0))
    return builder.json_object(builder.spelled_style(first, comma, marks), members, regions, 0, case.least, case.most)
