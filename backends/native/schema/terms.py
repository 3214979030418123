"""Boolean combinations of subschemas. They are interned and not expanded here, so recursive schemas end."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from tabby_grammar.schema.document import Document, Schema

from .._kernel import Builder


@dataclass(eq=False, slots=True)
class Term:
    """A subschema, or the negation of a term, or the conjunction of `parts` (none of which is a conjunction)."""

    schema: Schema | None = None
    negated: Term | None = None
    parts: tuple[Term, ...] = ()
    head: Term | None = None
    """The term of the first parts, from which the conjunction grew."""

    def factors(self) -> tuple[Term, ...]:
        return self.parts or (self,)

    def origin(self) -> Schema | None:
        """The first subschema in the term, for an error to point at."""
        term = self
        while term.negated or term.parts:
            term = term.negated or term.parts[0]
        return term.schema


TRUE = Term()
FALSE = Term(negated=TRUE)


class Terms:
    def __init__(self, builder: Builder, document: Document) -> None:
        self._builder = builder
        self._document = document
        self._by_schema: dict[int, Term] = {}
        self._constants: dict[object, Term] = {}
        self._negations = {TRUE: FALSE}
        self._pairs: dict[tuple[Term, Term], Term] = {}
        self._conjunctions: dict[frozenset[Term], Term] = {}

    def of(self, schema: Schema | bool) -> Term:
        """The term of a subschema. A bare `$ref` has the term of its target."""
        chain = []
        while True:
            if isinstance(schema, bool):
                term = TRUE if schema else FALSE
                break
            if known := self._by_schema.get(id(schema)):
                term = known
                break
            chain.append(id(schema))
            if len(schema) != 1 or "$ref" not in schema:
                term = Term(schema) if schema else TRUE
                break
            schema = self._document.targets[schema["$ref"]]
        for link in chain:
            self._by_schema[link] = term
        return term

    def at(self, holder: Any, key: str) -> Term:
        """The term of the subschema under a key, or TRUE when there is none."""
        return self.of(holder.get(key, True))

    def constant(self, value: object) -> Term:
        key = value if type(value) in (str, int) else (id(value),)
        if key not in self._constants:
            self._constants[key] = self.of(Schema(enum=[value]))
        return self._constants[key]

    def negation(self, term: Term) -> Term:
        if term.negated:
            return term.negated
        if term not in self._negations:
            self._negations[term] = Term(negated=term)
        return self._negations[term]

    def both(self, left: Term, right: Term) -> Term:
        if left is TRUE or left is right or right is FALSE:
            return right
        if right is TRUE or left is FALSE:
            return left
        term = self._pairs.get((left, right))
        if term is None:
            term = self._pairs[left, right] = self._conjoin(left, right)
        return term

    def all_of(self, terms: Iterable[Term]) -> Term:
        result = TRUE
        for term in terms:
            result = self.both(result, term)
        return result

    def any_of(self, terms: Iterable[Term]) -> Term:
        return self.negation(self.all_of(map(self.negation, terms)))

    def _conjoin(self, left: Term, right: Term) -> Term:
        self._builder.spend(20 + 4 * len(left.factors()) * len(right.factors()))
        added = [new for new in right.factors() if not any(self._same(new, old) for old in left.factors())]
        if not added:
            return left
        parts = (*left.factors(), *added)
        asserted = [part for part in parts if not part.negated]
        for part in parts:
            if part.negated:
                self._builder.spend(2 + 2 * len(asserted) * len(part.negated.factors()))
                if all(any(self._same(denied, other) for other in asserted) for denied in part.negated.factors()):
                    return FALSE
        return self._conjunctions.setdefault(frozenset(parts), Term(parts=parts, head=left))

    def _same(self, left: Term, right: Term) -> bool:
        """Branches often repeat a subschema word for word, and seeing that spares subtracting it from itself."""
        if left is right:
            return True
        if left.schema is None or left.schema != right.schema:
            return False
        text = repr(left.schema)  # Python holds that true equals 1
        self._builder.spend(len(text) // 4)
        return text == repr(right.schema)
