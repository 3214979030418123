"""An object case's conditions, as the diagram over its keys that the kernel follows."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile

from tabby_grammar.schema.document import Schema

from .conditions import named_keys
from .context import Context
from .diagrams import FAILS, HOLDS, Diagrams
from .formulas import Formulas
from .shapes import Listing, ObjectCase
from .terms import FALSE, TRUE, Term


class Presence:
    """Every key that the conditions name must be a member of the case."""

    def __init__(self, context: Context, case: ObjectCase) -> None:
        normalizer = context.normalizer
        self._context = context
        self._case = case
        asked = normalizer.conditions.asked(case.conditions)
        self._levels = {key: level for level, key in enumerate(_ordered(context, list(self._groups())))}
        self._variants = [normalizer.conditions.variants(case.members[key], asked[key]) for key in self._levels]
        self._diagrams = diagrams = Diagrams(context.builder, [1 + len(some) for some in self._variants])
        self._formulas = Formulas(context.document, normalizer.terms, diagrams, self._has)
        required = [self._has(key, TRUE) for key in self._levels if key in case.required]
        root = diagrams.all_of([*map(self._formulas.holds, case.conditions), *required])
        self._root = self._within(case.listing, root) if case.listing else root
        self._used = dict(zip(self._levels, diagrams.used_outcomes(self._root), strict=True))

    @property
    def can_hold(self) -> bool:
        return self._root != FAILS

    def table(self) -> list[list[int]]:
        return self._diagrams.table(self._root)

    def variants(self) -> dict[str, list[Term]]:
        """For each level's key in turn. A variant that the conditions rule out is FALSE, and so is never lowered."""
        return {
            key: [variant.term if outcome in self._used[key] else FALSE for outcome, variant in enumerate(some, 1)]
            for key, some in zip(self._levels, self._variants, strict=True)
        }

    @cached_property
    def declared(self) -> list[list[str]]:
        """The keys of each `properties` that may apply."""
        return [list(schema["properties"]) for schema, _ in self._applied if schema.get("properties")]

    def leading_keys(self) -> list[str]:
        """Those that are always present, and that every `properties` begins with."""
        columns = map(set, zip(*self.declared, strict=False))
        common = [key for (key,) in takewhile(lambda keys: len(keys) == 1, columns)]
        return [key for key in common if 0 not in self._used[key]]

    @cached_property
    def _applied(self) -> list[tuple[Schema, int]]:
        return list(self._formulas.applied(self._case.conditions))

    def _has(self, key: str, term: Term) -> int:
        variants = self._variants[self._levels[key]]
        self._context.builder.spend(10 + len(variants))
        children = (HOLDS if term is TRUE or term in variant.satisfied else FAILS for variant in variants)
        return self._diagrams.node(self._levels[key], (FAILS, *children))

    def _within(self, listing: Listing, root: int) -> int:
        """A subschema's keys count only where it matches, and so does its additionalProperties."""
        diagrams = self._diagrams
        naming = defaultdict(list)
        for schema, where in self._applied:
            for key in named_keys(schema):
                naming[key].append(where)
        is_open = diagrams.any_of(where for schema, where in self._applied if "additionalProperties" in schema)
        if listing.is_free_without_keys:
            lists_keys = diagrams.any_of({where for places in naming.values() for where in places})
            is_open = diagrams.choose(lists_keys, is_open, HOLDS)
        opened = diagrams.both(root, is_open)
        if listing.is_open:
            return opened
        listed = [
            diagrams.choose(self._has(key, TRUE), diagrams.any_of(naming[key]), HOLDS)
            for key in self._levels
            if key not in listing.always
        ]
        closed = diagrams.both(diagrams.choose(is_open, FAILS, root), diagrams.all_of(listed))
        return root if listing.is_default and closed == opened == FAILS else closed

    def _groups(self) -> Iterator[list[str]]:
        """Keys that bear on one another directly: those of one rule, or of one branch."""
        conditions = self._context.normalizer.conditions
        pending, seen = list(self._case.conditions)[::-1], set()
        while pending:
            if (term := pending.pop()) in seen:
                continue
            seen.add(term)
            schema = term.schema or Schema()
            yield from ([key, *others] for key, others in schema.get("dependentRequired", {}).items())
            below = conditions.below(term)
            keys = [*schema.get("dependentSchemas", ()), *schema.get("required", ()), *schema.get("properties", ())]
            if "if" in schema or "dependentSchemas" in schema:
                keys += [key for part in below if part.schema for key in named_keys(part.schema)]
            yield list(dict.fromkeys(keys))
            pending += reversed(below)


def _ordered(context: Context, groups: list[list[str]]) -> list[str]:
    """A diagram stays narrow if groups that have begun end soon. So the next is always a begun one that lacks least."""
    holders = defaultdict(list)
    for index, group in enumerate(groups):
        context.builder.spend(10 + 15 * len(group))
        for key in group:
            holders[key].append(index)
    lacking = list(map(len, groups))
    order: dict[str, None] = {}
    for first in range(len(groups)):
        begun = [(0, first)]
        while begun:
            group = groups[heapq.heappop(begun)[1]]
            for key in sorted((key for key in group if key not in order), key=lambda key: -len(holders[key])):
                order[key] = None
                for index in holders[key]:
                    lacking[index] -= 1
                    heapq.heappush(begun, (lacking[index], index))
    return list(order)
