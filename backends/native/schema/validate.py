"""Whether a given value is in a shape. It picks the arrays and objects of an `enum` that the other keywords allow."""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from tabby_grammar.schema.values import exact, json_key

from .._kernel import Builder
from .diagrams import FAILS, HOLDS, Diagrams
from .formulas import Formulas
from .normalize import Normalizer
from .numbers import holds
from .shapes import ArrayCase, ObjectCase, within, word_of
from .terms import TRUE, Term
from .trampoline import Step, run


class Validator:
    def __init__(self, builder: Builder, normalizer: Normalizer) -> None:
        self._builder = builder
        self._normalizer = normalizer

    def allowed_constants(self, case: ArrayCase | ObjectCase) -> list[Any]:
        return [value for value in (case.constants or {}).values() if run(self._fits(case, value))]

    def _satisfies(self, term: Term, value: Any) -> Step[bool]:
        if term is TRUE:
            return True
        shape = self._normalizer.shape(term)
        self._builder.spend(20 + 5 * len(shape.numbers))
        if value is None or isinstance(value, bool):
            return word_of(value) in shape.words
        if isinstance(value, int | Decimal):
            return any(holds(case, exact(value)) for case in shape.numbers)
        if isinstance(value, str):
            matches = self._builder.matches
            return any(
                matches(case.sure, value) if case.values is None else value in case.values for case in shape.strings
            )
        for case in shape.arrays if isinstance(value, list) else shape.objects:
            if (case.constants is None or self._key(value) in case.constants) and (yield self._fits(case, value)):
                return True
        return False

    def _key(self, value: Any) -> Any:
        key = json_key(value)
        self._builder.spend(3 * len(key))
        return key

    def _fits(self, case: ArrayCase | ObjectCase, value: Any) -> Step[bool]:
        self._builder.spend(20 + 5 * len(value))
        if not within(len(value), case.least, case.most):
            return False
        return (
            yield from self._array_fits(case, value) if isinstance(case, ArrayCase) else self._object_fits(case, value)
        )

    def _array_fits(self, case: ArrayCase, items: list[Any]) -> Step[bool]:
        if case.unique is not None and case.unique != (len(set(map(self._key, items))) == len(items)):
            return False
        for index, item in enumerate(items):
            if not (yield self._satisfies(case.item(index), item)):
                return False
        for start, term, least, most in case.counts:
            # A format that is known in part can leave an item in neither the term nor its negation.
            surely = possibly = 0
            for item in items[start:]:
                surely += yield self._satisfies(term, item)
                possibly += most is not None and not (
                    yield self._satisfies(self._normalizer.terms.negation(term), item)
                )
            if surely < least or not within(possibly, 0, most):
                return False
        return True

    def _object_fits(self, case: ObjectCase, members: dict[str, Any]) -> Step[bool]:
        if not case.required <= members.keys():
            return False
        for key, value in members.items():
            if not (yield self._satisfies(self._normalizer.objects.value(case, key), value)):
                return False
        for keys, term in case.witnesses:
            for key, value in members.items():
                if self._builder.matches(keys, key) and (yield self._satisfies(term, value)):
                    break
            else:
                return False
        return not case.conditions or (yield from self._meets(case.conditions, members))

    def _meets(self, conditions: tuple[Term, ...], members: dict[str, Any]) -> Step[bool]:
        normalizer = self._normalizer
        satisfied = {(key, TRUE) for key in members}
        for key, asked in normalizer.conditions.asked(conditions).items():
            for term in asked if key in members else ():
                if (yield self._satisfies(term, members[key])):
                    satisfied.add((key, term))
                elif not (yield self._satisfies(normalizer.terms.negation(term), members[key])):
                    return False  # a format that is known in part

        def has(key: str, term: Term) -> int:
            return HOLDS if (key, term) in satisfied else FAILS

        formulas = Formulas(normalizer.document, normalizer.terms, Diagrams(self._builder, ()), has)
        return all(formulas.holds(term) == HOLDS for term in conditions)
