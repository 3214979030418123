"""Rules that only ask which keys an object has, and what their values are.

As alternatives they multiply, so where there are many they stay unexpanded, as an object case's `conditions`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from tabby_grammar.schema.document import (
    ARRAY_KEYWORDS,
    NUMBER_KEYWORDS,
    OBJECT_KEYWORDS,
    STRING_KEYWORDS,
    Document,
    Schema,
)

from .objects import Objects
from .terms import FALSE, TRUE, Term

UNEVALUATED = frozenset({"unevaluatedItems", "unevaluatedProperties"})
KNOWN_KEYWORDS = OBJECT_KEYWORDS.union(
    ARRAY_KEYWORDS,
    STRING_KEYWORDS,
    NUMBER_KEYWORDS,
    ("type", "enum", "$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
)
ONLY_WHERE_DECLARED = "only where declared"
"""A keyword of our own, beside `allOf`: each of these keys needs a matching subschema that has it in `properties`."""

_ON_UNNAMED_KEYS = OBJECT_KEYWORDS - {"properties", "required", "dependentRequired", "dependentSchemas"}
_BRANCHING = ("anyOf", "oneOf")
_CONDITIONAL = ("if", "then", "else")


class Variant(NamedTuple):
    """Some values of a key, and which of the terms that conditions ask of it they satisfy."""

    term: Term
    satisfied: frozenset[Term]


class Split(NamedTuple):
    """A term as a conjunction."""

    parts: list[Term]
    """Subschemas in the order of their keys. Each stands for its own keywords, or with unevaluated* for all."""
    rules: list[Term]
    conditions: list[Term]
    """Further rules, which need no expanding."""
    sealed: Schema | None = None
    """The root, if it is among the parts in spite of its `unevaluatedProperties: false`."""


def named_keys(schema: Schema) -> list[str]:
    keys = [*schema.get("properties", ()), *schema.get("required", ()), *schema.get("dependentSchemas", ())]
    return keys + [name for key, others in schema.get("dependentRequired", {}).items() for name in (key, *others)]


class Conditions:
    def __init__(self, document: Document, objects: Objects) -> None:
        self._document = document
        self._objects = objects
        self._builder = objects.builder
        self._terms = objects.terms
        self._variants: dict[tuple[Term, tuple[Term, ...]], list[Variant]] = {}

    def below(self, term: Term) -> list[Term]:
        """The terms that apply directly to the same value."""
        schema = term.schema
        if schema is None:
            return [term.negated] if term.negated else list(term.parts)
        found = [self._document.targets[schema["$ref"]]] if "$ref" in schema else []
        found += [branch for keyword in ("allOf", *_BRANCHING) for branch in schema.get(keyword, ())]
        found += [schema[keyword] for keyword in ("not", *_CONDITIONAL) if keyword in schema]
        return list(map(self._terms.of, [*found, *schema.get("dependentSchemas", {}).values()]))

    def schemas(self, terms: Iterable[Term]) -> Iterator[Schema]:
        """All that apply to the same value, depth first."""
        pending, seen = list(terms)[::-1], set()
        while pending:
            self._builder.spend(15)
            if (term := pending.pop()) not in seen:
                seen.add(term)
                pending += reversed(self.below(term))
                if term.schema is not None:
                    yield term.schema

    def count_rules(self, term: Term) -> int:
        counted = (*_BRANCHING, "dependentRequired", "dependentSchemas")
        return sum(
            ("if" in schema) + sum(len(schema.get(key, ())) for key in counted) for schema in self.schemas([term])
        )

    def asked(self, terms: Iterable[Term]) -> dict[str, tuple[Term, ...]]:
        """Each key that the terms name, with what they may ask of its value."""
        asked: dict[str, dict[Term, None]] = {}
        for schema in self.schemas(terms):
            for key in named_keys(schema):
                self._builder.spend(5)
                asked.setdefault(key, {})[self._terms.at(schema.get("properties", {}), key)] = None
        return {key: tuple(term for term in found if term not in (TRUE, FALSE)) for key, found in asked.items()}

    def variants(self, base: Term, asked: tuple[Term, ...], most: int | None = None) -> list[Variant]:
        """The values of `base`, split so that each term holds for all of a variant or for none. Stops past `most`."""
        if (base, asked) in self._variants:
            return self._variants[base, asked]
        both, negation, objects = self._terms.both, self._terms.negation, self._objects
        variants = [] if base is FALSE else [Variant(base, frozenset())]
        for term in asked:
            split = []
            for whole, satisfied in variants:
                self._builder.spend(5)
                if objects.list_other_values(whole, term) or objects.is_empty(inside := both(whole, term)):
                    split.append(Variant(whole, satisfied))
                elif inside is whole or objects.is_empty(outside := both(whole, negation(term))):
                    split.append(Variant(inside, satisfied | {term}))
                else:
                    split += [Variant(inside, satisfied | {term}), Variant(outside, satisfied)]
            variants = split
            if most is not None and len(variants) > most:
                return variants
        self._variants[base, asked] = variants
        return variants

    def split(self, term: Term) -> Split:
        """A root that forbids unevaluated keys is split only if all its rules can be conditions."""
        schema = term.schema or Schema()
        if UNEVALUATED.isdisjoint(schema):
            return self._split(term)
        if "unevaluatedItems" not in schema and self._terms.at(schema, "unevaluatedProperties") is FALSE:
            parts, rules, conditions, _ = self._split(term)
            is_plain = all(part is term or UNEVALUATED.isdisjoint(part.schema or ()) for part in parts)
            if is_plain and not rules and not any("additionalProperties" in s for s in self.schemas(conditions)):
                return Split(parts, rules, conditions, schema)
        return Split([term], [], [])

    def _split(self, term: Term) -> Split:
        parts, rules = self._conjuncts(term)
        simple = [rule for rule in rules if all(map(self._is_simple, self.schemas([rule])))]
        declared = defaultdict(list)
        for properties in (part.schema.get("properties", {}) for part in parts if part.schema):
            for key in properties:
                declared[key].append(self._terms.at(properties, key))
        # Where overlapping demands on one value would multiply its variants, alternatives may still be few.
        tangled = set()
        for key, asked in self.asked(simple).items():
            most = 8 + 2 * len(asked)
            if len(asked) > 3 and len(self.variants(self._terms.all_of(declared[key]), asked, most)) > most:
                tangled.add(key)
        if tangled:
            simple = [rule for rule in simple if not any(v for key, v in self.asked([rule]).items() if key in tangled)]
        kept = set(simple)
        return Split(parts, [rule for rule in rules if rule not in kept], simple)

    def _conjuncts(self, root: Term) -> tuple[list[Term], list[Term]]:
        parts, rules = [], []
        pending, seen = [(root, False)], {TRUE}
        while pending:
            term, is_opened = pending.pop()
            schema = term.schema
            self._builder.spend(20)
            if is_opened:
                parts.append(term)
            elif term not in seen:
                seen.add(term)
                if schema is None:
                    pending += [(part, False) for part in reversed(term.parts)]
                    rules += [term] if term.negated else []
                elif term is root or UNEVALUATED.isdisjoint(schema):
                    pending += reversed(list(self._opened(term, schema)))
                    rules += map(self._terms.of, _rules_of(schema))
                else:
                    parts.append(term)
        return parts, rules

    def _opened(self, term: Term, schema: Schema) -> Iterator[tuple[Term, bool]]:
        for keyword in schema if "properties" in schema else ("properties", *schema):
            if keyword == "properties":
                yield term, True
            elif keyword == "$ref":
                yield self._terms.of(self._document.targets[schema[keyword]]), False
            elif keyword == "allOf":
                yield from ((self._terms.of(branch), False) for branch in schema[keyword])

    def _is_simple(self, schema: Schema) -> bool:
        """Whether, of an object, it only asks what a diagram over named keys can tell."""
        others = (schema.keys() - KNOWN_KEYWORDS) | _ON_UNNAMED_KEYS.intersection(schema)
        if others and (others != {"additionalProperties"} or self._terms.at(schema, *others) is not TRUE):
            return False
        if any(isinstance(value, dict) for value in schema.get("enum", ())):
            return False
        return not self._asks_for_unique_items(schema.get("properties", {}))

    def _asks_for_unique_items(self, properties: dict[str, Any]) -> bool:
        """That cannot be negated, as a variant would need."""
        pending: list[Any] = [properties]
        seen = set()
        while pending:
            self._builder.spend(3)
            node = pending.pop()
            if isinstance(node, Schema) and id(node) not in seen:
                seen.add(id(node))
                if node.get("uniqueItems"):
                    return True
                pending += [self._document.targets[node["$ref"]]] if "$ref" in node else []
                pending += [value for keyword, value in node.items() if keyword != "enum"]
            elif type(node) in (dict, list, tuple):
                pending += node.values() if isinstance(node, dict) else node
        return False


def _rules_of(schema: Schema) -> Iterator[Schema]:
    """Each on its own."""
    yield from (Schema({keyword: schema[keyword]}) for keyword in (*_BRANCHING, "not") if keyword in schema)
    if "if" in schema:
        yield Schema({keyword: schema[keyword] for keyword in _CONDITIONAL if keyword in schema})
    for keyword in ("dependentRequired", "dependentSchemas"):
        yield from (Schema({keyword: {key: demand}}) for key, demand in schema.get(keyword, {}).items())
