"""Array cases to symbols: plain lists, sets, and an automaton where items are counted."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tabby_grammar.errors import UnsupportedFeature

from .._kernel import NEVER
from .context import Context
from .distinct_items import DistinctItems, scalar_languages
from .lower_constants import lower_constants
from .lower_objects import MANY_KEYS, lower_object
from .shapes import ArrayCase, Shape, within
from .terms import FALSE, Term

_EDGE_COST = 60

_State = tuple[int, ...]
"""The items so far, then each count. A number stops rising once it no longer matters."""


class ArrayMarks(NamedTuple):
    """The symbols of an array's punctuation."""

    opening: int
    comma: int
    closing: int
    closing_if_empty: int


def lower_array(context: Context, case: ArrayCase) -> int:
    if case.unique and not within(2, 0, case.most):
        case = case._replace(unique=None)
    if case.unique is not None:
        return _set(context, case)
    if case.counts:
        return lower_counted(context, case, context.symbol, _brackets(context))
    context.builder.spend(30 + 5 * len(case.prefix))
    prefix = [context.symbol(term) for term in case.prefix[: case.most]]
    return context.builder.json_array(context.style.handle, prefix, context.symbol(case.rest), case.least, case.most)


def item_shape(context: Context, case: ArrayCase) -> Shape:
    """The shape of every item of a set."""
    if case.unique is False:
        raise UnsupportedFeature("uniqueItems cannot be negated: that would demand a repeated item")
    normalizer = context.normalizer
    items = {case.item(index) for index in range(len(case.prefix) + 1) if within(index + 1, 0, case.most)}
    shape = normalizer.shape(case.item(0))
    if case.counts or any(normalizer.shape(item) != shape for item in items):
        raise UnsupportedFeature("uniqueItems cannot be combined with contains, or with items that differ by position")
    if any(array.counts and array.constants is None for array in shape.arrays):
        raise UnsupportedFeature("uniqueItems cannot be applied to items that are arrays with contains")
    return context.closer.shape(case.item(0))


def _set(context: Context, case: ArrayCase) -> int:
    builder, shape = context.builder, item_shape(context, case)
    distinct = _distinct_items(context, shape, case.least)
    if 0 < distinct < case.least:
        shape = context.closer.reopened(case.item(0))
        distinct = _distinct_items(context, shape, case.least)
    if 0 < distinct < case.least:
        raise UnsupportedFeature(f"minItems is {case.least}, but that many different items are not known to exist")
    containers = [lower_array(context, array) for array in shape.arrays if array.constants is None]
    containers += [s for object_ in shape.objects if object_.constants is None for s in lower_object(context, object_)]
    containers += lower_constants(context, shape)
    strings, scalars = scalar_languages(context, shape)
    choice = builder.choice(containers) if containers else NEVER
    return builder.json_set(context.style.handle, strings, scalars, choice, case.least, case.most, distinct)


def _distinct_items(context: Context, shape: Shape, least: int) -> int:
    """How many different items are known to exist, and at least 1; or 0 where they can never run out."""
    counter = DistinctItems(context, max(MANY_KEYS, least))
    return 0 if counter.can_always_differ(shape) else max(1, counter.of_shape(shape))


def _moves(context: Context, case: ArrayCase, state: _State, horizon: int) -> Iterator[tuple[Term, _State]]:
    """What the next item may be, and the state after it."""
    terms, index = context.normalizer.terms, state[0]
    if not within(index + 1, 0, case.most):
        return
    moves: list[tuple[Term, _State]] = [(case.item(index), (min(index + 1, horizon),))]
    for (start, term, least, most), seen in zip(case.counts, state[1:], strict=True):
        if index < start or (most is None and seen >= least):
            options = [(case.item(index), seen)]
        else:
            # Without a maximum, an item that goes uncounted need not fail the term.
            options = [(case.item(index) if most is None else terms.negation(term), seen)]
            options += [(term, seen + 1)] if within(seen + 1, 0, most) else []
        context.builder.spend(_EDGE_COST * len(moves))
        moves = [(terms.both(item, more), (*after, count)) for item, after in moves for more, count in options]
    yield from ((item, after) for item, after in moves if item is not FALSE)


def _brackets(context: Context) -> ArrayMarks:
    builder, style = context.builder, context.style
    opening, closing = builder.literals(["["]), builder.literals(["]"])
    marks = builder.concat([opening, style.inside]), style.comma, builder.concat([style.inside, closing]), closing
    return ArrayMarks(*map(builder.text, marks))


def lower_counted(context: Context, case: ArrayCase, symbol_of: Callable[[Term], int], marks: ArrayMarks) -> int:
    """One symbol per state, for the items that lead there. Recursion is on the left, so parsing is linear."""
    builder, (opening, comma, closing, bare_closing) = context.builder, marks
    horizon = max(1, len(case.prefix), case.least, case.most or 0, *(count.start for count in case.counts))
    start = (0,) * (1 + len(case.counts))
    symbols: dict[_State, int] = {start: opening}
    ways: dict[_State, list[int]] = defaultdict(list)
    pending = [start]
    while pending:
        state = pending.pop()
        before = [opening] if state == start else [symbols[state], comma]
        for item, after in _moves(context, case, state, horizon):
            if after not in symbols:
                symbols[after] = builder.forward()
                pending.append(after)
            ways[after].append(builder.sequence([*before, symbol_of(item)]))
    for state, sequences in ways.items():
        builder.define(symbols[state], builder.choice(sequences))
    return builder.choice(
        [
            builder.sequence([symbol, bare_closing if state == start else closing])
            for state, symbol in symbols.items()
            if state[0] >= case.least and all(seen >= c.least for c, seen in zip(case.counts, state[1:], strict=True))
        ]
    )
