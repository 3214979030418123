"""Conditions as decision diagrams."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from tabby_grammar.schema.document import Document, Schema

from .conditions import ONLY_WHERE_DECLARED
from .diagrams import FAILS, HOLDS, Diagrams
from .terms import FALSE, TRUE, Term, Terms
from .trampoline import Step, run


class Formulas:
    """`has` gives the node for a key being present with a value that satisfies a term."""

    def __init__(self, document: Document, terms: Terms, diagrams: Diagrams, has: Callable[[str, Term], int]) -> None:
        self._document = document
        self._terms = terms
        self._diagrams = diagrams
        self._has = has
        self._nodes = {TRUE: HOLDS, FALSE: FAILS}

    def holds(self, term: Term) -> int:
        return self._nodes[term] if term in self._nodes else run(self._formula(term))

    def applied(self, terms: Iterable[Term]) -> Iterator[tuple[Schema, int]]:
        """The subschemas that can declare keys, each with where it applies and matches, given that the terms hold."""
        both, of = self._diagrams.both, self._terms.of
        pending = [(term, HOLDS) for term in terms][::-1]
        seen = set()
        while pending:
            term, where = entry = pending.pop()
            if (schema := term.schema) is None or where == FAILS or entry in seen:
                continue
            seen.add(entry)
            yield schema, where
            below = [(self._document.targets[schema["$ref"]], HOLDS)] if "$ref" in schema else []
            below += [(branch, HOLDS) for branch in schema.get("allOf", ())]
            branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
            below += [(branch, self.holds(of(branch))) for branch in branches]
            if "if" in schema:
                met = self.holds(of(schema["if"]))
                below += [(schema["if"], met), (schema.get("then", True), met)]
                below.append((schema.get("else", True), self._diagrams.negation(met)))
            below += [(demand, self._has(key, TRUE)) for key, demand in schema.get("dependentSchemas", {}).items()]
            pending += [(of(child), both(where, node)) for child, node in reversed(below)]

    def _formula(self, term: Term) -> Step[int]:
        if term not in self._nodes:
            if term.schema is not None:
                self._nodes[term] = self._diagrams.all_of((yield from self._demands(term.schema)))
            elif term.negated:
                self._nodes[term] = self._diagrams.negation((yield self._formula(term.negated)))
            else:
                self._nodes[term] = self._diagrams.all_of((yield from self._each(term.parts)))
        return self._nodes[term]

    def _each(self, terms: Iterable[Term]) -> Step[list[int]]:
        nodes = []
        for term in terms:
            nodes.append((yield self._formula(term)))
        return nodes

    def _demands(self, schema: Schema) -> Step[list[int]]:
        diagrams, terms, has = self._diagrams, self._terms, self._has
        if "enum" in schema or "object" not in schema.get("type", ("object",)):
            return [FAILS]
        nodes = [has(key, TRUE) for key in schema.get("required", ())]
        where_present = {key: [has(key, terms.of(value))] for key, value in schema.get("properties", {}).items()}
        for key, others in schema.get("dependentRequired", {}).items():
            where_present.setdefault(key, []).extend(has(other, TRUE) for other in others)
        for key, demand in schema.get("dependentSchemas", {}).items():
            where_present.setdefault(key, []).append((yield self._formula(terms.of(demand))))
        nodes += [diagrams.choose(has(key, TRUE), diagrams.all_of(some), HOLDS) for key, some in where_present.items()]

        if "$ref" in schema:
            nodes.append((yield self._formula(terms.of(self._document.targets[schema["$ref"]]))))
        for keyword, combine in (("allOf", diagrams.all_of), ("anyOf", diagrams.any_of), ("oneOf", diagrams.one_of)):
            if keyword in schema:
                nodes.append(combine((yield from self._each(map(terms.of, schema[keyword])))))
        if "not" in schema:
            nodes.append(diagrams.negation((yield self._formula(terms.at(schema, "not")))))
        if "if" in schema:
            parts = yield from self._each(terms.at(schema, keyword) for keyword in ("if", "then", "else"))
            nodes.append(diagrams.choose(*parts))
        if ONLY_WHERE_DECLARED in schema:
            declaring: dict[str, list[int]] = {key: [] for key in schema[ONLY_WHERE_DECLARED]}
            for applied, where in self.applied(map(terms.of, schema["allOf"])):
                for key in filter(declaring.__contains__, applied.get("properties", ())):
                    declaring[key].append(where)
            nodes += [diagrams.choose(has(key, TRUE), diagrams.any_of(at), HOLDS) for key, at in declaring.items()]
        return nodes
