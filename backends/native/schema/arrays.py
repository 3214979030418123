"""Array cases: read from keywords, and combined."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any

from tabby_grammar.schema.document import Document, Schema

from .containers import Containers
from .shapes import ANY_ARRAY, ArrayCase, Count, lesser, within
from .terms import FALSE, TRUE, Term


class Arrays(Containers[ArrayCase]):
    everything = (ANY_ARRAY,)

    def read(self, schema: Schema) -> ArrayCase | None:
        prefix = tuple(map(self.terms.of, schema.get("prefixItems", ())))
        counts: tuple[Count, ...] = ()
        if "contains" in schema:
            least, most = schema.get("minContains", 1), schema.get("maxContains")
            if not within(least, 0, most):
                return None
            if least or most is not None:
                counts = (Count(0, self.terms.at(schema, "contains"), least, most),)
        case = ArrayCase(prefix, self.terms.at(schema, "items"), counts, schema.get("uniqueItems"), sources=(schema,))
        return self.sized(case, schema.get("minItems", 0), schema.get("maxItems"))

    def with_unevaluated(self, document: Document, case: ArrayCase, schema: Schema) -> ArrayCase | None:
        """Apply unevaluatedItems to the items that no source of the case has looked at."""
        evaluated, options = 0, [self.terms.at(schema, "unevaluatedItems")]
        for source in case.sources:
            if "items" in source or ("unevaluatedItems" in source and source is not schema):
                return case
            evaluated = max(evaluated, len(source.get("prefixItems", ())))
            if "contains" in source and (document.draft or 2020) >= 2020:
                options.append(self.terms.at(source, "contains"))
        return self.meet(case, ArrayCase((TRUE,) * evaluated, self.terms.any_of(options), sources=(schema,)))

    def disjoint(self, left: ArrayCase, right: ArrayCase) -> bool:
        if {left.unique, right.unique} == {True, False}:
            return True
        present = min(max(left.least, right.least), max(len(left.prefix), len(right.prefix)) + 1)
        self.builder.spend(5 * present)
        if any(self.is_empty(self.terms.both(left.item(index), right.item(index))) for index in range(present)):
            return True
        return any(count.least and self._never_counts(count, left, right) for count in (*left.counts, *right.counts))

    def _never_counts(self, count: Count, left: ArrayCase, right: ArrayCase) -> bool:
        end = max(len(left.prefix), len(right.prefix), count.start) + 1
        self.builder.spend(10 * (end - count.start))
        items = (self.terms.all_of((left.item(i), right.item(i), count.term)) for i in range(count.start, end))
        return all(map(self.is_empty, items))

    def merge(self, left: ArrayCase, right: ArrayCase) -> ArrayCase:
        both, length = self.terms.both, max(len(left.prefix), len(right.prefix))
        self.builder.spend(30 + 5 * length + 5 * len(left.counts))
        return left._replace(
            prefix=tuple(both(left.item(index), right.item(index)) for index in range(length)),
            rest=both(left.rest, right.rest),
            counts=tuple(dict.fromkeys(left.counts + right.counts)),
            unique=right.unique if left.unique is None else left.unique,
        )

    def violations(self, left: ArrayCase, right: ArrayCase) -> Iterator[ArrayCase | None]:
        negation = self.terms.negation
        for index, term in enumerate(right.prefix):
            if term is not TRUE:
                yield self.meet(left, ArrayCase((TRUE,) * index + (negation(term),), least=index + 1))
        if right.rest is not TRUE:
            yield self._counting(left, len(right.prefix), negation(right.rest), 1, None)
        for start, term, least, most in right.counts:
            if least:
                yield self._counting(left, start, term, 0, least - 1)
            if most is not None:
                yield self._counting(left, start, term, most + 1, None)
        if right.unique is not None:
            yield self.meet(left, ArrayCase(unique=not right.unique, least=2 if right.unique else 0))

    def _counting(self, case: ArrayCase, start: int, term: Term, least: int, most: int | None) -> ArrayCase | None:
        """The case with one more count, said without one where it can be."""
        if Count(start, term, least, most) in case.counts:
            return case
        if most == 0:
            return self.meet(case, ArrayCase((TRUE,) * start, self.terms.negation(term)))
        shortest = start + least if least else 0
        if term is TRUE:
            return self.sized(case, shortest, None if most is None else start + most)
        return self.meet(case, ArrayCase(counts=(Count(start, term, least, most),), least=shortest))

    def of_constant(self, value: Any) -> ArrayCase:
        return ArrayCase(tuple(map(self.terms.constant, value)), least=len(value), most=len(value))

    def sized(self, case: ArrayCase, least: int, most: int | None) -> ArrayCase | None:
        least, most = max(case.least, least), lesser(case.most, most)
        if case.rest is FALSE:
            most = lesser(most, len(case.prefix))
        if not within(least, 0, most):
            return None
        return case if (least, most) == (case.least, case.most) else case._replace(least=least, most=most)

    def identity(self, case: ArrayCase) -> Hashable:
        self.builder.spend(10 + len(case.prefix))
        return case.prefix, case.rest, frozenset(case.counts), case.unique
