"""`extra_keys`: shapes without the keys of which no subschema speaks.

This comes after the normal form, so it only takes values away, and never makes the branches of a oneOf disjoint.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations

from .._kernel import Builder
from .conditions import named_keys
from .exclusions import Exclusions
from .normalize import Normalizer
from .shapes import Keyed, Listing, ObjectCase, Shape
from .terms import FALSE, TRUE, Term

_MOST_JOINT_BRANCHES = 5
_MOST_JOINT_CASES = 26  # every combination of that many
_MOST_TRIES = 200


class Closer:
    def __init__(
        self, builder: Builder, normalizer: Normalizer, extra_keys: bool | None, excludes: Sequence[str]
    ) -> None:
        self._builder = builder
        self._normalizer = normalizer
        self._objects = normalizer.objects
        self._extra_keys = extra_keys
        self._exclusions = Exclusions(builder, normalizer, excludes) if excludes else None
        self._shapes: dict[Term, Shape] = {}

    def shape(self, term: Term) -> Shape:
        if term not in self._shapes:
            shape = self._normalizer.shape(term)
            if shape.objects and self._extra_keys is False and term is not TRUE:
                shape = shape._replace(objects=tuple(part for case in shape.objects for part in self._spoken_of(case)))
            elif shape.objects and self._extra_keys is None:
                shape = shape._replace(objects=self._by_default(shape.objects, term))
            self._shapes[term] = self._narrowed(term, shape)
        return self._shapes[term]

    def reopened(self, term: Term) -> Shape:
        """The shape without the default, for where that leaves too few values."""
        return self._narrowed(term, self._normalizer.shape(term)) if self._extra_keys is None else self.shape(term)

    def _narrowed(self, term: Term, shape: Shape) -> Shape:
        return self._exclusions.narrowed(term, shape) if self._exclusions else shape

    def _spoken_of(self, case: ObjectCase) -> list[ObjectCase]:
        if _decides_other_keys(case):
            return [case]
        spoken = [keys for keys, _ in case.witnesses]
        spoken += [keys for source in case.sources for keys in self._normalizer.key_patterns(source)]
        spoken += [self._normalizer.names(source)[0] for source in case.sources if "propertyNames" in source]
        # With conditions, the keys of a dependency are not among the required ones.
        closed = self._closed(case, self._listed(case) if case.conditions else _declared(case), spoken)
        return [closed, *self._left_open(case, closed)]

    def _by_default(self, cases: tuple[ObjectCase, ...], term: Term | None) -> tuple[ObjectCase, ...]:
        """Given their term, it may take cases with conditions instead."""
        undecided = [(case, self._listed(case)) for case in cases if not _decides_other_keys(case)]
        listing = [(case, keys) for case, keys in undecided if keys or case.conditions]
        joint = list(self._joint(listing))
        if term and len(joint) == _MOST_JOINT_CASES and (shape := self._without_branches(term, listing)):
            return self._by_default(shape.objects, None)
        closing = {id(case) for case, _ in listing}
        kept = [case for case in cases if id(case) not in closing]
        closed = []
        for case, keys in (*listing, *joint):
            patterns = [keys for source in case.sources for keys in self._normalizer.key_patterns(source)]
            narrow = self._closed(case, keys, patterns)
            if self._has_keys_enough(narrow, patterns):
                closed.append(narrow)
                kept += self._left_open(case, narrow)
            elif id(case) in closing:
                kept.append(case)
        # A negation may demand a key that nothing lists. Such keys are allowed only if no object can do without.
        viable = [case for case in closed if all(any(self._objects.witnessing(case, w)) for w in case.witnesses)]
        return (*viable, *kept) or cases

    def _without_branches(self, term: Term, listing: list[tuple[ObjectCase, frozenset[str]]]) -> Shape | None:
        """The shape with conditions, for an anyOf with too many combinations of branches to list."""
        if len(listing) <= _MOST_JOINT_BRANCHES:
            return None
        self._builder.spend(2 * len(listing) * sum(len(case.members) for case, _ in listing))
        is_cheap = all(self._meets_cheaply(left, right) for (left, _), (right, _) in combinations(listing, 2))
        return self._normalizer.with_conditions(term) if is_cheap else None

    def _left_open(self, case: ObjectCase, closed: ObjectCase) -> list[ObjectCase]:
        """The objects for which conditions decide that there is no closing."""
        if closed.listing is None:
            return []
        schemas = self._normalizer.conditions.schemas(case.conditions)
        if closed.listing.is_free_without_keys or any("additionalProperties" in schema for schema in schemas):
            return [case._replace(listing=closed.listing._replace(is_open=True))]
        return []

    def _listed(self, case: ObjectCase) -> frozenset[str]:
        """The keys that the subschemas of the case name."""
        keys = {key for source in case.sources for key in named_keys(source)}
        # A list of allowed names adds to the keys, but alone it closes the object anyway.
        for source in case.sources if keys else ():
            if "propertyNames" in source:
                keys.update(self._normalizer.listed_names(source))
        self._builder.spend(len(keys) + 5 * len(case.sources))
        return frozenset(keys)

    def _joint(self, listing: list[tuple[ObjectCase, frozenset[str]]]) -> Iterator[tuple[ObjectCase, frozenset[str]]]:
        """An object that matches several branches of an anyOf may have the keys of them all."""
        found = [(case, keys, index) for index, (case, keys) in enumerate(listing)]
        tries = 0
        for case, keys, last in found:
            for index in range(last + 1, len(listing)):
                tries += 1
                if tries > _MOST_TRIES or len(found) == len(listing) + _MOST_JOINT_CASES:
                    return
                other, more = listing[index]
                if keys <= more or more <= keys or not self._meets_cheaply(case, other):
                    continue
                if joint := self._objects.meet(case, other):
                    found.append((joint, keys | more, index))
                    yield joint, keys | more

    def _meets_cheaply(self, left: ObjectCase, right: ObjectCase) -> bool:
        """Two different arrays or objects under one key would have to be combined all the way down."""
        for key in left.members.keys() & right.members.keys():
            terms = left.members[key], right.members[key]
            if terms[0] is not terms[1] and TRUE not in terms and FALSE not in terms:
                shapes = map(self._normalizer.shape, terms)
                if all(s.arrays or s.objects for s in shapes) and self._normalizer.terms.both(*terms) is not terms[0]:
                    return False
        return True

    def _closed(self, case: ObjectCase, listed: frozenset[str], patterns: list[int]) -> ObjectCase:
        builder = self._builder
        silent = builder.complement(builder.union(patterns))
        named = listed | case.required
        if case.conditions:
            conditional = self._normalizer.conditions.asked(case.conditions).keys()
            always = named.union(key for key in conditional if not builder.matches(silent, key))
            is_default = self._extra_keys is None
            case = case._replace(listing=Listing(always, is_default, is_default and not listed))
            named = named.union(conditional)
        members = {
            key: FALSE if key not in named and builder.matches(silent, key) else term
            for key, term in case.members.items()
        }
        members |= {key: self._objects.value(case, key) for key in sorted(named - members.keys())}
        return case._replace(members=members, rules=(*case.rules, Keyed(silent, FALSE)))

    def _has_keys_enough(self, case: ObjectCase, patterns: list[int]) -> bool:
        if case.least <= len(case.required) or (case.least == 1 and case.witnesses):
            return True
        builder = self._builder
        usable = [key for key, term in case.members.items() if not self._objects.is_empty(term)]
        unnamed = builder.complement(builder.literals(list(case.members)))
        matching = builder.count(builder.intersect([builder.union(patterns), unnamed]), case.least)
        return len(usable) + matching >= case.least


def _decides_other_keys(case: ObjectCase) -> bool:
    return case.constants is not None or any(
        "additionalProperties" in source or "unevaluatedProperties" in source for source in case.sources
    )


def _declared(case: ObjectCase) -> frozenset[str]:
    return frozenset[str]().union(*(source.get("properties", ()) for source in case.sources))
