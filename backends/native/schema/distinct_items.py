"""How much room the items of a `uniqueItems` array have to differ."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .._kernel import NOTHING
from .containers import Container, Containers
from .context import Context
from .digits import Digits
from .lower_constants import allowed_constants
from .lower_objects import MANY_KEYS, spare_values
from .shapes import ArrayCase, ObjectCase, Shape, within
from .terms import Term

_DEEPEST = 16
_MORE_ITEMS = 64
"""How far beyond its prefix an array's lengths are counted."""


def scalar_languages(context: Context, shape: Shape) -> tuple[int, int]:
    """The strings, and the other scalars with one spelling each."""
    builder = context.builder
    strings = context.normalizer.strings.languages(shape.strings[0])[0] if shape.strings else NOTHING
    numbers = [Digits(builder).language(number, canonical=True) for number in shape.numbers]
    return strings, builder.union([builder.literals(shape.words), *numbers])


@dataclass
class DistinctItems:
    """Counts different values, up to `enough`. Where that is hard it counts too few, never too many."""

    context: Context
    enough: int
    _known: dict[Term, int] = field(default_factory=dict)
    _depth: int = 0

    def can_always_differ(self, shape: Shape) -> bool:
        """Whether a container that equals an earlier item can still go on, so that comparing at its close is enough."""
        return all(map(self._array_can_grow, shape.arrays)) and all(map(self._object_can_grow, shape.objects))

    def of_shape(self, shape: Shape) -> int:
        builder, normalizer = self.context.builder, self.context.normalizer
        total = sum(builder.count(side, self.enough) for side in scalar_languages(self.context, shape))
        total += self._of_union(normalizer.arrays, shape.arrays, self._of_array)
        total += self._of_union(normalizer.objects, shape.objects, self._of_object)
        return min(total, self.enough)

    def _array_can_grow(self, case: ArrayCase) -> bool:
        if case.constants is not None or case.most is not None:
            return False
        if case.unique:
            sides = scalar_languages(self.context, self.context.closer.shape(case.rest))
            return any(self.context.builder.count(side, MANY_KEYS) == MANY_KEYS for side in sides)
        return all(map(self._of_term, (*case.prefix, case.rest)))

    def _object_can_grow(self, case: ObjectCase) -> bool:
        return case.constants is None and any(map(self._of_term, spare_values(self.context, case)))

    def _of_term(self, term: Term) -> int:
        if term not in self._known and self._depth < _DEEPEST:
            self.context.builder.spend(50)
            self._known[term] = 0  # for its own members, if it is recursive
            self._depth += 1
            self._known[term] = self.of_shape(self.context.closer.shape(term))
            self._depth -= 1
        return self._known.get(term, 0)

    def _of_union(
        self, kind: Containers[Container], cases: Sequence[Container], count: Callable[[Container], int]
    ) -> int:
        total = 0
        counted: list[Container] = []
        for case in cases:
            self.context.builder.spend(10 * len(counted))
            if total < self.enough and all(kind.meet(case, other) is None for other in counted):
                total += count(case) if case.constants is None else len(allowed_constants(self.context, [case]))
                counted.append(case)
        return total

    def _of_array(self, case: ArrayCase) -> int:
        total, ways = 0, 0 if case.counts else 1
        self.context.builder.spend(3 * (len(case.prefix) + _MORE_ITEMS))
        for length in range(len(case.prefix) + _MORE_ITEMS):
            total += ways if length >= case.least else 0
            if not ways or not within(length + 1, 0, case.most):
                break
            ways = min(self.enough, ways * max(0, self._of_term(case.item(length)) - (length if case.unique else 0)))
        return total

    def _of_object(self, case: ObjectCase) -> int:
        self.context.builder.spend(5 * len(case.members))
        ways, present, possible = 0 if case.witnesses or case.conditions else 1, len(case.required), len(case.required)
        for key in case.required:
            ways = min(self.enough, ways * self._of_term(case.members[key]))
        if ways and self._object_can_grow(case):
            return self.enough
        for key, term in case.members.items():
            if present >= case.least and ways in (0, self.enough):
                break
            if key not in case.required and within(possible + 1, 0, case.most) and (values := self._of_term(term)):
                is_needed = present < case.least
                ways = min(self.enough, ways * (values if is_needed else values + 1))
                present, possible = present + is_needed, possible + 1
        return ways if present >= case.least else 0
