"""What array and object cases have in common: sizes, constants, and members that are terms."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from tabby_grammar.schema.document import Schema

from .._kernel import Builder
from .cases import Cases
from .shapes import ArrayCase, Constants, ObjectCase, Shape, lesser, within
from .terms import FALSE, TRUE, Term, Terms

Container = TypeVar("Container", ArrayCase, ObjectCase)

Peek = Callable[[Term], Shape | None]
"""The shape of a term, if it can be had now. Only shortcuts depend on it, never the meaning."""


class Containers(Cases[Container]):
    def __init__(self, builder: Builder, terms: Terms, peek: Peek) -> None:
        super().__init__(builder)
        self.terms = terms
        self.peek = peek
        self.has_subtracted = False

    @abstractmethod
    def disjoint(self, left: Container, right: Container) -> bool:
        """True only if the contents of the two cannot agree."""

    @abstractmethod
    def merge(self, left: Container, right: Container) -> Container:
        """`left` with the demands of both on its contents."""

    @abstractmethod
    def violations(self, left: Container, right: Container) -> Iterable[Container | None]:
        """`left`, once for each way in which its contents can fail `right`."""

    @abstractmethod
    def of_constant(self, value: Any) -> Container:
        """The case of just this value, without `constants`."""

    @abstractmethod
    def sized(self, case: Container, least: int, most: int | None) -> Container | None:
        """The case within further bounds on its size."""

    @abstractmethod
    def identity(self, case: Container) -> Hashable:
        """Equal for cases that ask the same of their contents."""

    def is_empty(self, term: Term) -> bool:
        """True only if nothing satisfies the term."""
        if term is TRUE or term is FALSE:
            return term is FALSE
        shape = self.peek(term)
        return shape is not None and not any(shape)

    def meet(self, left: Container, right: Container) -> Container | None:
        constants = self._common_constants(left.constants, right.constants)
        if (constants is not None and not constants) or self._apart(left, right):
            return None
        self.builder.spend(len(left.sources) + 2 * len(right.sources))
        merged = self.merge(left, right)._replace(constants=constants, sources=_joined(left.sources, right.sources))
        return self.sized(merged, right.least, right.most)

    def minus(self, left: Container, right: Container) -> Iterable[Container]:
        self.has_subtracted = True
        if self._apart(left, right):
            return [left]
        if right.constants is None:
            return self._failing(left, right)
        common: Constants = self._common_constants(left.constants, right.constants) or {}
        failing: list[Container] = self._failing(left._replace(constants=common), right) if common else []
        if left.constants is not None:
            others = {key: value for key, value in left.constants.items() if key not in common}
            if others:
                failing.append(left._replace(constants=others))
        else:
            failing.extend(self.difference((left,), tuple(map(self.of_constant, common.values()))))
        return failing

    def join(self, cases: Sequence[Container]) -> tuple[Container, ...]:
        return tuple(dict(zip(map(self._key, cases), cases, strict=True)).values())

    def _key(self, case: Container) -> Hashable:
        self.builder.spend(len(case.sources) // 2)
        return self.identity(case), case.least, case.most, id(case.constants), *map(id, case.sources)

    def _apart(self, left: Container, right: Container) -> bool:
        return not within(max(left.least, right.least), 0, lesser(left.most, right.most)) or self.disjoint(left, right)

    def _failing(self, left: Container, right: Container) -> list[Container]:
        cases = []
        for case in self._each_failure(left, right):
            if case is left:
                return [left]
            if case is not None:
                cases.append(case)
        return cases

    def _each_failure(self, left: Container, right: Container) -> Iterator[Container | None]:
        if right.least:
            yield self.sized(left, 0, right.least - 1)
        if right.most is not None:
            yield self.sized(left, right.most + 1, None)
        yield from self.violations(left, right)

    def _common_constants(self, left: Constants | None, right: Constants | None) -> Constants | None:
        if left is None or right is None:
            return right if left is None else left
        self.builder.spend(2 * len(left))
        return {key: value for key, value in left.items() if key in right}


def _joined(left: tuple[Schema, ...], right: tuple[Schema, ...]) -> tuple[Schema, ...]:
    known = set(map(id, left))
    return left + tuple(source for source in right if id(source) not in known)
