"""The spellings of a number case, as a language. Every run of digits is bounded."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable
from fractions import Fraction

from tabby_grammar.errors import UnsupportedFeature
from tabby_grammar.schema.values import Number

from .._kernel import EMPTY, NOTHING, Builder
from .numbers import holds, is_void, multiples_between
from .shapes import ANY_NUMBER, NumberCase

RUN = 24
"""Digits before or after the point, unless a bound has more. A double needs at most 21."""

_LARGEST_EXPONENT = 307  # beyond it a double overflows
# A mask may have to visit every remainder at every place in the number.
_LARGEST_MODULUS = 4096
_LARGEST_FRACTIONAL_MODULUS = 1000
_LARGEST_JOINT_MODULUS = 30_000
_MOST_LISTED = 4096
_DIGIT_COST = 25


def split_decimal(magnitude: Number) -> tuple[int, str]:
    """The whole part, and the digits after the point without trailing zeros."""
    whole, rest = divmod(magnitude.numerator, magnitude.denominator)
    if not rest:
        return whole, ""
    places = magnitude.denominator.bit_length()
    return whole, str(rest * 10**places // magnitude.denominator).zfill(places).rstrip("0")


class Digits:
    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._point = builder.literals(["."])
        self._minus = builder.literals(["-"])

    def language(self, case: NumberCase, *, canonical: bool = False) -> int:
        """With `canonical`, each value has one spelling: no exponent, no trailing zero, no minus zero."""
        builder = self._builder
        builder.spend(40)
        if is_void(case):
            return NOTHING
        if (values := _listed(case)) is not None:
            builder.spend(_DIGIT_COST * len(values) // (3 if case.whole else 1))
            return self._values(values, padded=not (canonical or case.whole), exponents=not canonical)
        builder.spend(100 if case.step else 400)
        moduli = [_modulus(step)[0] for step in (case.step or 1, *case.avoided_steps)]
        if case.avoided_steps and math.lcm(*moduli) > _LARGEST_JOINT_MODULUS:
            raise UnsupportedFeature("too many multipleOf apply to one number, with some negated; add bounds")
        exact_only = bool(canonical or case.step or case.avoided_steps or case.excluded)
        parts = [self._stepped(case) if case.step else self._range(_distinct_as_doubles(case), not exact_only)]
        parts += [builder.complement(self._multiple(step)) for step in case.avoided_steps]
        if case.excluded:
            builder.spend(_DIGIT_COST * len(case.excluded))
            parts.append(builder.complement(self._values(case.excluded, padded=True, zeros=None)))
        if canonical:
            parts.append(self._canonical())
        if case == ANY_NUMBER and not canonical:
            return builder.union([parts[0], self._any_with_exponent()])
        return parts[0] if len(parts) == 1 else builder.intersect(parts)

    def _digit(self, low: int = 0, high: int = 9) -> int:
        return self._builder.chars([(48 + low, 48 + high)]) if low <= high else NOTHING

    def _run(self, least: int, most: int | None, high: int = 9) -> int:
        return self._builder.repeat(self._digit(0, high), least, most)

    def _optional(self, *parts: int) -> int:
        return self._builder.union([EMPTY, self._builder.concat(parts)])

    def _values(self, values: Iterable[Number], *, padded: bool, exponents: bool = False, zeros: int | None = 6) -> int:
        """Some numbers, with up to `zeros` trailing zeros if padded, and as Python prints them if that is exact."""
        builder = self._builder
        wholes, fractions, printed = [], [], []
        for value in values:
            whole, digits = split_decimal(max(value, -value))
            sign = "-" if value < 0 else ""
            if digits:
                fractions.append(f"{sign}{whole}.{digits}")
            else:
                wholes.append(f"{sign}{whole}")
            if not value and zeros is None:
                wholes.append("-0")
            if padded and exponents and (digits.startswith("0000") or 10**16 <= whole < 10**_LARGEST_EXPONENT):
                printed += [text for text in [repr(float(value))] if Fraction(text) == value]
        if not padded:
            return builder.literals(wholes + fractions)
        return builder.union(
            [
                builder.concat([builder.literals(wholes), self._optional(self._point, self._run(1, zeros, 0))]),
                builder.concat([builder.literals(fractions), self._run(0, zeros, 0)]),
                builder.literals(printed),
            ]
        )

    def _canonical(self) -> int:
        builder = self._builder
        fraction = self._optional(self._point, self._run(0, None), self._digit(1))
        plain = builder.concat([self._optional(self._minus), self._run(1, None), fraction])
        return builder.intersect([plain, builder.complement(builder.literals(["-0"]))])

    def _any_with_exponent(self) -> int:
        builder = self._builder
        mark = builder.literals([e + sign for e in "eE" for sign in ("", "+", "-")])
        return builder.concat([self._range(ANY_NUMBER, False), mark, self._run(1, 2)])

    def _multiple(self, step: Number) -> int:
        modulus, scale = _modulus(step)
        largest = _LARGEST_FRACTIONAL_MODULUS if scale else _LARGEST_MODULUS
        if modulus > largest:
            raise UnsupportedFeature(
                f"this multipleOf is too slow to enforce: its digits, read as an integer, exceed {largest:,}; "
                f"add bounds that leave at most {_MOST_LISTED:,} values"
            )
        return self._builder.multiple(modulus, scale)

    def _stepped(self, case: NumberCase) -> int:
        builder = self._builder
        assert case.step
        if case.step.denominator > 1:
            return builder.intersect([self._range(case, False), self._multiple(case.step)])
        # Trailing zeros of the step are text, not arithmetic.
        zeros = len(str(int(case.step))) - len(str(int(case.step)).rstrip("0"))
        first, last = multiples_between(case, 10**zeros)
        leading = self._signed(first, last)
        if case.step > 10**zeros:
            leading = builder.intersect([leading, self._multiple(case.step // 10**zeros)])
        language = builder.concat([leading, self._run(zeros, zeros, 0)])
        if holds(case, 0):
            language = builder.union([language, self._digit(0, 0)])
        if case.whole:
            return language
        return builder.concat([language, self._optional(self._point, self._run(1, RUN, 0))])

    def _signed(self, low: int | None, high: int | None) -> int:
        """The integers between the bounds, without zero."""
        builder = self._builder
        above = self._naturals(1 if low is None else max(low, 1), high)
        below = self._naturals(1 if high is None else max(-high, 1), None if low is None else -low)
        return builder.union([above, builder.concat([self._minus, below])])

    def _range(self, case: NumberCase, exponents: bool) -> int:
        builder = self._builder
        low, low_open, high, high_open = case[:4]
        parts = [self._magnitudes(low, low_open, high, high_open, exponents)]
        if low is None or low < 0:
            mirrored = (None if high is None else -high, high_open, None if low is None else -low, low_open)
            parts.append(builder.concat([self._minus, self._magnitudes(*mirrored, exponents)]))
        return builder.union(parts)

    def _magnitudes(
        self, low: Number | None, low_open: bool, high: Number | None, high_open: bool, exponents: bool
    ) -> int:
        """The unsigned decimals between the bounds."""
        builder = self._builder
        if low is None or low < 0:
            low, low_open = 0, False
        if is_void(NumberCase(low, low_open, high, high_open)):
            return NOTHING
        first, low_digits = split_decimal(low)
        last, high_digits = (None, "") if high is None else split_decimal(high)
        places = max(RUN, len(low_digits) + 1, len(high_digits) + 1)
        from_low = self._fraction(low_digits, low_open, places, above=True)
        to_high = EMPTY if high is None else self._fraction(high_digits, high_open, places, above=False)
        if first == last:
            parts = [builder.concat([builder.literals([str(first)]), builder.intersect([from_low, to_high])])]
        else:
            between = self._naturals(first + 1, None if last is None else last - 1)
            parts = [
                builder.concat([builder.literals([str(first)]), from_low]),
                builder.concat([between, self._optional(self._point, self._run(1, places))]),
                NOTHING if last is None else builder.concat([builder.literals([str(last)]), to_high]),
            ]
        plain = builder.union(parts)
        return builder.union([plain, self._scientific(plain, low, low_open, high)]) if exponents else plain

    def _scientific(self, plain: int, low: Number, low_open: bool, high: Number | None) -> int:
        """`d.ddde±n`, for each power of ten whose whole decade is in range.

        The mantissa must be in range by itself, or the exponent would be a back door for any digits.
        """
        builder = self._builder
        least = -_LARGEST_EXPONENT
        if low:
            least = _decade(low)
            least += low_open or Fraction(10) ** least < low
        most = _LARGEST_EXPONENT if high is None else _decade(high) - 1 if high else least - 1
        least, most = max(least, -_LARGEST_EXPONENT), min(most, _LARGEST_EXPONENT)
        if least > most:
            return NOTHING
        mantissa = builder.concat([self._digit(1), self._optional(self._point, self._run(1, RUN))])
        if not least <= 0 <= most:
            mantissa = builder.intersect([mantissa, plain])
        up = builder.concat([builder.literals(["", "+", "0", "+0"]), self._naturals(max(least, 0), most)])
        down = builder.concat([builder.literals(["-", "-0"]), self._naturals(max(-most, 1), -least)])
        return builder.concat([mantissa, builder.literals(["e", "E"]), builder.union([up, down])])

    def _fraction(self, digits: str, is_open: bool, places: int, *, above: bool) -> int:
        """What may follow a bound's whole part: nothing, or a point and digits that stay on one side of its own."""
        builder = self._builder
        builder.spend(_DIGIT_COST * len(digits))
        shortest, spare = 0 if digits else 1, places - len(digits)
        tail = self._run(shortest, spare, 9 if above else 0)
        if is_open:
            tail = builder.intersect([tail, builder.complement(self._run(0, None, 0))]) if above else NOTHING
        for index in reversed(range(len(digits))):
            digit = int(digits[index])
            beyond = self._digit(digit + 1, 9) if above else self._digit(0, digit - 1)
            tail = builder.union(
                [
                    builder.concat([self._digit(digit, digit), tail]),
                    builder.concat([beyond, self._run(0, places - index - 1)]),
                    EMPTY if index and not above else NOTHING,
                ]
            )
        may_be_bare = not above if digits else not is_open
        return builder.union([builder.concat([self._point, tail]), EMPTY if may_be_bare else NOTHING])

    def _naturals(self, low: int, high: int | None) -> int:
        builder = self._builder
        if high is not None and high < low:
            return NOTHING
        first = str(low)
        last = "9" * max(RUN, len(first) + 1) if high is None else str(high)
        if len(first) == len(last):
            return self._same_length(first, last)
        parts = [self._same_length(first, "9" * len(first))]
        longest_full = len(last)
        if last.strip("9"):
            longest_full -= 1
            parts.append(self._same_length("1".ljust(len(last), "0"), last))
        if longest_full > len(first):
            parts.append(builder.concat([self._digit(1), self._run(len(first), longest_full - 1)]))
        return builder.union(parts)

    def _same_length(self, first: str, last: str) -> int:
        builder = self._builder
        if first == last:
            return builder.literals([first])
        at = next(index for index, digit in enumerate(first) if digit != last[index])
        low, high, rest = int(first[at]), int(last[at]), len(first) - at - 1
        parts = []
        if first[at + 1 :].strip("0"):
            parts.append(builder.concat([self._digit(low, low), self._one_side(first[at + 1 :], above=True)]))
            low += 1
        if last[at + 1 :].strip("9"):
            parts.append(builder.concat([self._digit(high, high), self._one_side(last[at + 1 :], above=False)]))
            high -= 1
        parts.append(builder.concat([self._digit(low, high), self._run(rest, rest)]))
        return builder.concat([builder.literals([first[:at]]), builder.union(parts)])

    def _one_side(self, digits: str, *, above: bool) -> int:
        """Strings of as many digits that are no less, or no greater."""
        builder = self._builder
        binding = len(digits.rstrip("0" if above else "9"))
        builder.spend(_DIGIT_COST * binding)
        tail = self._run(len(digits) - binding, len(digits) - binding)
        for index in reversed(range(binding)):
            digit, rest = int(digits[index]), len(digits) - index - 1
            beyond = self._digit(digit + 1, 9) if above else self._digit(0, digit - 1)
            same = builder.concat([self._digit(digit, digit), tail])
            tail = builder.union([same, builder.concat([beyond, self._run(rest, rest)])])
        return tail


def _modulus(step: Number) -> tuple[int, int]:
    whole, digits = split_decimal(step)
    return int(f"{whole}{digits}"), len(digits)


def _decade(magnitude: Number) -> int:
    whole, digits = split_decimal(magnitude)
    return len(str(whole)) - 1 if whole else len(digits.lstrip("0")) - len(digits) - 1


def _listed(case: NumberCase) -> Collection[Number] | None:
    """The values of a case that is best spelled one by one."""
    if case.values is not None:
        return case.values
    if case.step is None or max(_modulus(step)[0] for step in (case.step, *case.avoided_steps)) == 1:
        return None
    first, last = multiples_between(case, case.step)
    most = _MOST_LISTED if _modulus(case.step)[0] > 100 or case.avoided_steps else 100
    if first is None or last is None or last - first >= most:
        return None
    return [value for k in range(first, last + 1) if holds(case, value := k * case.step)]


def _distinct_as_doubles(case: NumberCase) -> NumberCase:
    """Close each open bound at the next double: most readers would round 0.99999999999999999 up to the bound."""

    def closed(bound: Number | None, is_open: bool, towards: float) -> tuple[Number | None, bool]:
        if is_open and bound and 1e-4 < max(bound, -bound) < 1e15:
            return Fraction(repr(math.nextafter(float(bound), towards))), False
        return bound, is_open

    narrowed = NumberCase(*closed(case.low, case.low_open, math.inf), *closed(case.high, case.high_open, -math.inf))
    return case if is_void(narrowed) else narrowed
