"""Set operations on unions of cases, from what each JSON type says about two single cases."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from typing import Generic, TypeVar

from .._kernel import Builder

Case = TypeVar("Case")
Tagger = Callable[[Case], Collection[Hashable] | None]

PAIR_COST = 40
"""Steps of `max_compile_work` for combining two small cases."""


class Cases(ABC, Generic[Case]):
    """The algebra of one JSON type."""

    everything: tuple[Case, ...]

    def __init__(self, builder: Builder) -> None:
        self.builder = builder

    @abstractmethod
    def meet(self, left: Case, right: Case) -> Case | None:
        """The intersection, or None when it is plainly empty."""

    @abstractmethod
    def minus(self, left: Case, right: Case) -> Iterable[Case]:
        """Cases that together are the difference."""

    @abstractmethod
    def join(self, cases: Sequence[Case]) -> tuple[Case, ...]:
        """The union of several cases, with fewer where that is cheap."""

    def tagger(self, cases: Sequence[Case]) -> Tagger[Case]:
        """Gives each of these cases marks, such that two without one in common are disjoint. None overlaps all."""
        return lambda case: None

    def weight(self, case: Case) -> float:
        """Roughly how many cases subtracting this one leaves. Infinite where it is unlikely to take much away."""
        return math.inf

    def union(self, cases: Sequence[Case]) -> tuple[Case, ...]:
        if len(cases) < 2:
            return tuple(cases)
        self.builder.spend(5 * len(cases))
        return self.join(cases)

    def intersection(self, lefts: tuple[Case, ...], rights: tuple[Case, ...]) -> tuple[Case, ...]:
        if not lefts or rights == self.everything:
            return lefts
        if not rights or lefts == self.everything:
            return rights
        self.builder.spend(PAIR_COST * len(lefts) * len(rights))
        return self.union([case for left in lefts for right in rights if (case := self.meet(left, right))])

    def difference(self, lefts: tuple[Case, ...], rights: tuple[Case, ...]) -> tuple[Case, ...]:
        if rights == self.everything:
            return ()
        for right in rights:
            if not lefts:
                break
            self.builder.spend(PAIR_COST * len(lefts))
            lefts = self.union([case for left in lefts for case in self.minus(left, right)])
        return lefts

    def exactly_one(self, base: tuple[Case, ...], branches: Sequence[tuple[Case, ...]]) -> tuple[Case, ...]:
        """What lies in `base` and in one branch only. Tags spare comparing every pair of a discriminated union."""
        if not base:
            return ()
        live = {index: cases for index, branch in enumerate(branches) if (cases := self.intersection(base, branch))}
        if len(live) < 2:
            return next(iter(live.values()), ())
        tagger = self.tagger([case for cases in live.values() for case in cases])
        tags_of: dict[int, set[Hashable]] = {}
        holders: dict[Hashable, list[int]] = defaultdict(list)
        for index, cases in live.items():
            tags_of[index] = {tag for some in map(tagger, cases) for tag in ([None] if some is None else some)}
            for tag in tags_of[index]:
                holders[tag].append(index)
        # The least demanding rival takes most away, and so goes first: the others then split what little is left.
        ranks = {index: (sum(map(self.weight, branches[index])), index) for index in live}
        result: list[Case] = []
        for index, cases in live.items():
            own = tags_of[index]
            rivals = list(live) if None in own else [rival for tag in (None, *own) for rival in holders[tag]]
            self.builder.spend(len(rivals))
            for rival in sorted(set(rivals) - {index}, key=ranks.__getitem__):
                cases = self.difference(cases, branches[rival])
                if not cases:
                    break
            result += cases
        return self.union(result)


class Words(Cases[str]):
    """null, true and false."""

    everything = ("null", "true", "false")

    def meet(self, left: str, right: str) -> str | None:
        return left if left == right else None

    def minus(self, left: str, right: str) -> Iterable[str]:
        return () if left == right else (left,)

    def join(self, cases: Sequence[str]) -> tuple[str, ...]:
        return tuple(word for word in self.everything if word in cases)
