"""Terms to shapes: the keywords that combine subschemas at one level of the instance."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from tabby_grammar.schema.document import (
    ARRAY_KEYWORDS,
    NUMBER_KEYWORDS,
    OBJECT_KEYWORDS,
    STRING_KEYWORDS,
    TYPES,
    Document,
    Schema,
)

from .._kernel import ANY_TEXT, NOTHING, Builder
from .arrays import Arrays
from .cases import Cases, Words
from .conditions import KNOWN_KEYWORDS, ONLY_WHERE_DECLARED, UNEVALUATED, Conditions, Split
from .constants import shape_of_values
from .numbers import Numbers, is_void, read_number
from .objects import Objects
from .shapes import ANY_INTEGER, ANY_OBJECT, EVERYTHING, NO_VALUE, ObjectCase, Shape, StringCase
from .strings import StringLanguages, Strings
from .terms import FALSE, TRUE, Term, Terms
from .trampoline import Retreat, Step, run

_DEEPEST_PEEK = 10
_SCHEMA_COST = 100
_FEW_CASES = 32
_DEPENDENCIES = ("dependentRequired", "dependentSchemas")
_SUBTRACTING = frozenset({"oneOf", "not", "if", *_DEPENDENCIES})
# Reading these anew for each use would lose their key order, their annotations, or the sharing of their branches.
_SELF_CONTAINED = UNEVALUATED | {"allOf", "properties"}
_ON_CONTAINERS = ARRAY_KEYWORDS | OBJECT_KEYWORDS
_OWN_OF_ARRAYS = ARRAY_KEYWORDS - UNEVALUATED
_OWN_OF_OBJECTS = OBJECT_KEYWORDS - UNEVALUATED
_FIXED = ((TRUE, EVERYTHING), (FALSE, NO_VALUE))


class _NotReady(Exception):
    """A peek needs a shape that is still being made."""


class _Multiplying(Retreat):
    def __init__(self, split: Split) -> None:
        self.split = split


class _Watch:
    """Stops the expansion of a subschema whose object cases outgrow its rules, if conditions can stand for some."""

    def __init__(self, conditions: Conditions, term: Term) -> None:
        self._conditions = conditions
        self._term = term
        self._most: float | None = None

    def __call__(self, cases: int) -> None:
        if cases <= _FEW_CASES:
            return
        self._most = self._most or _FEW_CASES + 2 * self._conditions.count_rules(self._term)
        if cases > self._most:
            self._most = math.inf
            if (split := self._conditions.split(self._term)).conditions:
                raise _Multiplying(split)


class Normalizer:
    def __init__(
        self,
        builder: Builder,
        document: Document,
        languages: StringLanguages,
        skipped: frozenset[str] = frozenset(),
    ) -> None:
        self._skipped = skipped
        self._builder = builder
        self.document = document
        self._languages = languages
        self.terms = Terms(builder, document)
        self.strings = Strings(builder)
        self.arrays = Arrays(builder, self.terms, self._peek)
        self.objects = Objects(builder, self.terms, self._peek)
        self.conditions = Conditions(document, self.objects)
        self._kinds: tuple[Cases[Any], ...] = (
            Words(builder),
            self.strings,
            Numbers(builder),
            self.arrays,
            self.objects,
        )
        self._shapes = {(term, mode): shape for term, shape in _FIXED for mode in (False, True)}
        self._open: set[tuple[Term, bool]] = set()
        self._peeks = 0

    def shape(self, term: Term) -> Shape:
        return self._shapes.get((term, False)) or run(self._expand(term, False))

    def with_conditions(self, term: Term) -> Shape | None:
        """The same values as `shape`, with conditions for as many rules as can be. None if that is no rule."""
        split = self.conditions.split(term)
        return run(self._split(split)) if split.conditions else None

    def key_patterns(self, schema: Schema) -> list[int]:
        return [rule.keys for rule in self.objects.patterns(self.document, self._languages, schema)]

    @cached_property
    def _of_strings(self) -> Normalizer:
        """Its shapes are right for strings alone, so a propertyNames may refer to the schema that holds it."""
        return Normalizer(self._builder, self.document, self._languages, _ON_CONTAINERS)

    def names(self, schema: Schema) -> tuple[int, int]:
        """The keys that surely, and that possibly, satisfy propertyNames."""
        if "propertyNames" not in schema:
            return ANY_TEXT, ANY_TEXT
        allowed = self._name_cases(schema)
        return self.strings.languages(allowed[0]) if allowed else (NOTHING, NOTHING)

    def listed_names(self, schema: Schema) -> list[str]:
        """The keys that propertyNames names one by one."""
        return [name for case in self._name_cases(schema) for name in case.values or ()]

    def _name_cases(self, schema: Schema) -> tuple[StringCase, ...]:
        return self._of_strings.shape(self._of_strings.terms.at(schema, "propertyNames")).strings

    def _peek(self, term: Term) -> Shape | None:
        if self._peeks >= _DEEPEST_PEEK:
            return self._shapes.get((term, False))
        self._peeks += 1
        try:
            return self.shape(term)
        except _NotReady:
            return None
        finally:
            self._peeks -= 1

    def _expand(self, term: Term, annotated: bool, known: Shape = EVERYTHING) -> Step[Shape]:
        """The shape of a term, within what is `known` of the value.

        When `annotated`, each set of subschemas that can hold together has a case, for unevaluated* to read.
        """
        key = term, annotated
        if key in self._shapes:
            return self._intersection(known, self._shapes[key])
        if key in self._open:
            raise _NotReady
        self._open.add(key)
        outer_watch = self.objects.watch
        if known is EVERYTHING:
            self.objects.watch = None if annotated or term.schema is None else _Watch(self.conditions, term)
        try:
            self._builder.spend(_SCHEMA_COST)
            if term.schema is not None:
                shape: Shape = yield from self._read(term.schema, annotated, known)
            else:
                shape = self._intersection(known, (yield from self._conjunction(term)))
        except _Multiplying as stopped:
            if known is not EVERYTHING:
                raise
            self.objects.watch = None
            shape = yield from self._split(stopped.split)
        finally:
            self._open.remove(key)
            self.objects.watch = outer_watch
        if self.objects.narrowed and self.objects.has_subtracted:
            message = "this format is known only in part, so it cannot be combined with negated objects"
            raise self.document.unsupported(message, self.objects.narrowed, "propertyNames")
        if known is EVERYTHING:
            self._shapes[key] = shape
        return shape

    def _split(self, split: Split) -> Step[Shape]:
        shape = EVERYTHING
        for part in split.parts:
            assert part.schema is not None
            if part.schema is split.sealed or UNEVALUATED.isdisjoint(part.schema):
                shape = self._own_within(shape, part.schema, part.schema.keys() - self._skipped)
            else:
                shape = self._intersection(shape, (yield self._expand(part, False)))
        for rule in split.rules:
            shape = yield self._expand(rule, False, shape)
        objects = tuple(case._replace(conditions=(*case.conditions, *split.conditions)) for case in shape.objects)
        if split.sealed:
            objects = tuple(filter(None, (self._sealed(case, split.sealed) for case in objects)))
        shape = shape._replace(objects=())
        for rule in split.conditions:
            if any(shape):
                shape = yield self._expand(rule, False, shape)
        return shape._replace(objects=objects)

    def _sealed(self, case: ObjectCase, schema: Schema) -> ObjectCase | None:
        """`unevaluatedProperties: false`, with a further condition for the keys that only conditions declare."""
        if any("additionalProperties" in source for source in case.sources):
            return case
        declared = [key for below in self.conditions.schemas(case.conditions) for key in below.get("properties", ())]
        stand_in = Schema(properties=dict.fromkeys(declared, True))
        sealed = self.objects.with_unevaluated(
            self.document, self._languages, case._replace(sources=(*case.sources, stand_in)), schema
        )
        if sealed is None:
            return None
        matching = self._builder.union([keys for source in case.sources for keys in self.key_patterns(source)])
        own = {key for source in case.sources for key in source.get("properties", ())}
        doubtful = [key for key in declared if key not in own and not self._builder.matches(matching, key)]
        rule = Schema({"allOf": [term.schema or False for term in case.conditions], ONLY_WHERE_DECLARED: doubtful})
        sources = tuple(source for source in sealed.sources if source is not stand_in)
        return sealed._replace(sources=sources, conditions=(self.terms.of(rule),))

    def _conjunction(self, term: Term) -> Step[Shape]:
        shape, parts = EVERYTHING, term.factors()
        if term.head and (term.head, False) in self._shapes:
            shape, parts = self._shapes[term.head, False], parts[len(term.head.factors()) :]
        for part in parts:
            if not part.negated:
                shape = self._intersection(shape, (yield self._expand(part, False)))
        for part in parts:
            if part.negated and any(shape):
                shape = yield from self._without(shape, part.negated)
        return shape

    def _without(self, shape: Shape, term: Term) -> Step[Shape]:
        """Subtract a term. Negation goes inward where it can, since subtracting a difference multiplies cases."""
        self._builder.spend(_SCHEMA_COST)
        if term.schema is not None and term.schema.keys() == {"not"}:
            kept = yield self._expand(self.terms.at(term.schema, "not"), False)
            return self._intersection(shape, _unannotated(kept))
        return self._difference(shape, (yield self._expand(term, False)))

    def _read(self, schema: Schema, annotated: bool, known: Shape) -> Step[Shape]:
        document, terms = self.document, self.terms
        keywords = schema.keys() - self._skipped
        annotated = annotated or not keywords.isdisjoint(UNEVALUATED)
        shape = self._own_within(known, schema, keywords)

        if "$ref" in keywords:
            target = terms.of(document.targets[schema["$ref"]])
            shape = self._beside(schema, "$ref", shape, (yield self._expand(target, annotated)))
        if "allOf" in keywords:
            shape = yield from self._all_of(shape, schema, annotated)
        if "anyOf" in keywords:
            branches = yield from self._branches(schema, "anyOf", annotated)
            shape = self._beside(
                schema, "anyOf", shape, self._union(self._subsets(branches) if annotated else branches)
            )
        if "oneOf" in keywords:
            branches = yield from self._branches(schema, "oneOf", annotated)
            columns = zip(self._kinds, shape, *branches, strict=True)
            shape = Shape(*(kind.exactly_one(base, cases) for kind, base, *cases in columns))
        if "not" in keywords:
            shape = yield from self._without(shape, terms.at(schema, "not"))
        if "if" in keywords and (annotated or "then" in schema or "else" in schema):
            shape = yield from self._conditional(shape, schema, annotated)
        for keyword in _DEPENDENCIES:
            if keyword in keywords:
                shape = yield from self._dependent(shape, schema, keyword, annotated)

        if "unevaluatedItems" in keywords:
            arrays = (self.arrays.with_unevaluated(document, case, schema) for case in shape.arrays)
            shape = shape._replace(arrays=tuple(filter(None, arrays)))
        if "unevaluatedProperties" in keywords:
            objects = (self.objects.with_unevaluated(document, self._languages, case, schema) for case in shape.objects)
            shape = shape._replace(objects=tuple(filter(None, objects)))
        return shape

    def _own_within(self, known: Shape, schema: Schema, keywords: set[str]) -> Shape:
        for keyword in keywords - KNOWN_KEYWORDS:
            raise self.document.unsupported(f"native cannot enforce {keyword}", schema, keyword)
        shape = self._intersection(known, self._own(schema, keywords))
        if "enum" in keywords:
            self._builder.spend(5 * len(schema["enum"]))
            shape = self._intersection(shape, shape_of_values(schema["enum"]))
        return shape

    def _own(self, schema: Schema, keywords: set[str]) -> Shape:
        """`type`, and the keywords that each concern one type."""
        document = self.document
        types = schema.get("type", TYPES)
        words, strings, numbers, arrays, objects = EVERYTHING
        words = words[:1] * ("null" in types) + words[1:] * ("boolean" in types)
        if "string" not in types:
            strings = ()
        elif keywords & STRING_KEYWORDS:
            text = self._languages.of(document, schema)
            strings = () if text.possible == NOTHING else (text,)
        if "number" not in types:
            numbers = (ANY_INTEGER,) if "integer" in types else ()
        if numbers and keywords & NUMBER_KEYWORDS:
            number = read_number(schema, whole="number" not in types)
            numbers = () if is_void(number) else (number,)
        if "array" not in types:
            arrays = ()
        elif keywords & _OWN_OF_ARRAYS:
            arrays = tuple(filter(None, [self.arrays.read(schema)]))
        if "object" not in types:
            objects = ()
        elif keywords & _OWN_OF_OBJECTS:
            objects = tuple(filter(None, [self.objects.read(document, self._languages, schema, self.names(schema))]))
        return Shape(words, strings, numbers, arrays, objects)

    def _all_of(self, shape: Shape, schema: Schema, annotated: bool) -> Step[Shape]:
        """Branches that subtract come last: with a discriminator known to be required, they have far fewer cases."""
        every, subtracting = EVERYTHING, []
        for term in map(self.terms.of, schema["allOf"]):
            keywords = set(term.schema or ())
            if not annotated and keywords & _SUBTRACTING and keywords.isdisjoint(_SELF_CONTAINED):
                subtracting.append(term)
            else:
                every = self._intersection(every, (yield self._expand(term, annotated)))
        shape = self._beside(schema, "allOf", shape, every)
        for term in subtracting:
            shape = yield self._expand(term, False, shape)
        return shape

    def _branches(self, schema: Schema, keyword: str, annotated: bool) -> Step[list[Shape]]:
        branches = []
        for branch in schema[keyword]:
            branches.append((yield self._expand(self.terms.of(branch), annotated)))
        return branches

    def _beside(self, schema: Schema, keyword: str, own: Shape, other: Shape) -> Shape:
        """The intersection, with keys declared in the order of the document."""
        order = list(schema) if "properties" in schema else None
        if order and order.index(keyword) < order.index("properties"):
            return self._intersection(other, own)
        return self._intersection(own, other)

    def _subsets(self, branches: Sequence[Shape]) -> list[Shape]:
        subsets: list[Shape] = []
        for branch in branches:
            containers = Shape(arrays=branch.arrays, objects=branch.objects)
            self._builder.spend(_SCHEMA_COST * len(subsets))
            subsets += [*filter(any, [self._intersection(subset, containers) for subset in subsets]), branch]
        return subsets

    def _conditional(self, shape: Shape, schema: Schema, annotated: bool) -> Step[Shape]:
        condition, then, otherwise = (self.terms.at(schema, keyword) for keyword in ("if", "then", "else"))
        met = self._intersection(shape, (yield self._expand(condition, annotated)))
        if any(met):
            met = self._intersection(met, (yield self._expand(then, annotated)))
        unmet = yield from self._without(shape, condition)
        if any(unmet):
            unmet = self._intersection(unmet, (yield self._expand(otherwise, annotated)))
        return self._union([met, unmet])

    def _dependent(self, shape: Shape, schema: Schema, keyword: str, annotated: bool) -> Step[Shape]:
        objects, cases = self.objects, shape.objects
        for key, dependency in schema[keyword].items():
            if keyword == "dependentRequired":
                demands: tuple[ObjectCase, ...] = (objects.requiring(ANY_OBJECT, dependency),)
            else:
                demands = (yield self._expand(self.terms.of(dependency), annotated)).objects
            if demands != objects.everything:
                cases = objects.union(
                    [new for case in cases for new in objects.depending(case, key, demands, annotated)]
                )
        return shape._replace(objects=cases)

    def _intersection(self, left: Shape, right: Shape) -> Shape:
        if left is EVERYTHING or right is EVERYTHING:
            return right if left is EVERYTHING else left
        return Shape(*(kind.intersection(a, b) for kind, a, b in zip(self._kinds, left, right, strict=True)))

    def _difference(self, left: Shape, right: Shape) -> Shape:
        return Shape(*(kind.difference(a, b) for kind, a, b in zip(self._kinds, left, right, strict=True)))

    def _union(self, shapes: Sequence[Shape]) -> Shape:
        return Shape(
            *(kind.union([case for shape in shapes for case in shape[i]]) for i, kind in enumerate(self._kinds))
        )


def _unannotated(shape: Shape) -> Shape:
    """What holds under `not` declares nothing and evaluates nothing."""
    return shape._replace(
        arrays=tuple(case._replace(sources=()) for case in shape.arrays),
        objects=tuple(
            case._replace(sources=(), conditions=(Term(parts=case.conditions),) if case.conditions else ())
            for case in shape.objects
        ),
    )
