"""Number cases: read from keywords, and combined in exact arithmetic."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction

from tabby_grammar.schema.document import Schema
from tabby_grammar.schema.values import Number, exact

from .cases import Cases, Tagger
from .shapes import ANY_NUMBER, NumberCase

_VALUE_COST = 8
_KEYWORDS = ("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "multipleOf")


def read_number(schema: Schema, *, whole: bool) -> NumberCase:
    low, open_low, high, open_high, step = (exact(schema[name]) if name in schema else None for name in _KEYWORDS)
    return NumberCase(
        *_tighter(low, False, open_low, open_low is not None, 1),
        *_tighter(high, False, open_high, open_high is not None, -1),
        _common_step(step, 1) if whole else step,
        whole=whole,
    )


def _tighter(
    left: Number | None, left_open: bool, right: Number | None, right_open: bool, sign: int
) -> tuple[Number | None, bool]:
    """Of two lower bounds (sign 1) or upper bounds (sign -1)."""
    if left is None or (right is not None and (sign * right, right_open) > (sign * left, left_open)):
        return right, right_open
    return left, left_open


def _common_step(left: Number | None, right: Number | None) -> Number | None:
    if left is None or right is None:
        return right if left is None else left
    numerator, denominator = math.lcm(left.numerator, right.numerator), math.gcd(left.denominator, right.denominator)
    return numerator if denominator == 1 else Fraction(numerator, denominator)


def holds(case: NumberCase, value: Number) -> bool:
    if case.values is not None:
        return value in case.values
    return not (
        (case.low is not None and (value <= case.low if case.low_open else value < case.low))
        or (case.high is not None and (value >= case.high if case.high_open else value > case.high))
        or (case.step is not None and value % case.step)
        or value in case.excluded
        or any(value % step == 0 for step in case.avoided_steps)
    )


def multiples_between(case: NumberCase, step: Number) -> tuple[int | None, int | None]:
    """The least and greatest k for which k * step is within the bounds."""
    first = last = None
    if case.low is not None:
        first = case.low // step + 1 if case.low_open else -(-case.low // step)
    if case.high is not None:
        last = -(-case.high // step) - 1 if case.high_open else case.high // step
    return first, last


def is_void(case: NumberCase) -> bool:
    if case.values is not None:
        return not case.values
    if case.step is not None and any(case.step % step == 0 for step in case.avoided_steps):
        return True
    if case.low is None or case.high is None:
        return False
    if case.low >= case.high:
        return not holds(case, case.low)
    if case.step is None:
        return False
    first, last = multiples_between(case, case.step)
    return first is not None and last is not None and first > last


class Numbers(Cases[NumberCase]):
    everything = (ANY_NUMBER,)

    def meet(self, left: NumberCase, right: NumberCase) -> NumberCase | None:
        whole = left.whole or right.whole
        if left.values is None:
            left, right = right, left
        if left.values is not None:
            self.builder.spend(_VALUE_COST * len(left.values))
            case = NumberCase(values=frozenset(value for value in left.values if holds(right, value)), whole=whole)
        else:
            self.builder.spend(80 + len(left.excluded) + len(right.excluded) + _VALUE_COST * len(left.avoided_steps))
            case = NumberCase(
                *_tighter(left.low, left.low_open, right.low, right.low_open, 1),
                *_tighter(left.high, left.high_open, right.high, right.high_open, -1),
                _common_step(left.step, right.step),
                left.avoided_steps | right.avoided_steps,
                left.excluded | right.excluded,
                whole=whole,
            )
            self.builder.spend(case.step.numerator.bit_length() if case.step else 0)
        return None if is_void(case) else case

    def minus(self, left: NumberCase, right: NumberCase) -> Iterable[NumberCase]:
        if left.values is not None:
            self.builder.spend(_VALUE_COST * len(left.values))
            values = frozenset(value for value in left.values if not holds(right, value))
            return [left._replace(values=values)] if values else []
        if self.meet(left, right) is None:
            return [left]
        return [case for violation in _violations(right) if (case := self.meet(left, violation))]

    def join(self, cases: Sequence[NumberCase]) -> tuple[NumberCase, ...]:
        if ANY_NUMBER in cases:
            return self.everything
        joined = list(dict.fromkeys(case for case in cases if case.values is None))
        for whole in (True, False):
            values = [value for case in cases if case.whole is whole for value in case.values or ()]
            self.builder.spend(len(values))
            if values:
                joined.append(NumberCase(values=frozenset(values), whole=whole))
        return tuple(joined)

    def tagger(self, cases: Sequence[NumberCase]) -> Tagger[NumberCase]:
        return lambda case: case.values


def _violations(case: NumberCase) -> Iterator[NumberCase]:
    if case.values is not None:
        yield NumberCase(excluded=case.values)
    if case.low is not None:
        yield NumberCase(high=case.low, high_open=not case.low_open)
    if case.high is not None:
        yield NumberCase(low=case.high, low_open=not case.high_open)
    if case.step is not None:
        yield NumberCase(avoided_steps=frozenset({case.step}))
    for step in case.avoided_steps:
        yield NumberCase(step=step, whole=step == 1)
    if case.excluded:
        yield NumberCase(values=case.excluded)
