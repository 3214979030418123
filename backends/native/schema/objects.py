"""Object cases: read from keywords, and combined."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from functools import partial
from typing import Any

from tabby_grammar.schema.document import Document, Schema

from .._kernel import ANY_TEXT, Builder
from .cases import Tagger
from .containers import Containers, Peek
from .shapes import ANY_OBJECT, Keyed, ObjectCase, Shape, lesser, within
from .strings import StringLanguages
from .terms import FALSE, TRUE, Term, Terms


def _lists_values(term: Term) -> bool:
    return any(part.schema and "enum" in part.schema for part in term.factors())


def _is_simple(case: ObjectCase) -> bool:
    """Whether it only asks for keys to be present, absent or constant."""
    if case.rules or case.witnesses or case.constants or case.conditions:
        return False
    return all(term is TRUE or term is FALSE or _lists_values(term) for term in case.members.values())


class Objects(Containers[ObjectCase]):
    everything = (ANY_OBJECT,)
    narrowed: Schema | None = None
    """A schema whose propertyNames is a format known in part. Fewer keys are safe, until something is negated."""
    watch: Callable[[int], None] | None = None
    """Is told how many cases each union has."""

    def __init__(self, builder: Builder, terms: Terms, peek: Peek) -> None:
        super().__init__(builder, terms, peek)
        self._lists: dict[Term, set[Hashable] | None] = {}

    def read(
        self, document: Document, strings: StringLanguages, schema: Schema, names: tuple[int, int]
    ) -> ObjectCase | None:
        """`names` are the keys that surely, and that possibly, satisfy propertyNames."""
        builder, terms = self.builder, self.terms
        properties = schema.get("properties", {})
        builder.spend(50 + 25 * len(properties))
        members = {key: terms.at(properties, key) for key in properties}
        case = ObjectCase(members, sources=(schema,))
        patterns = self.patterns(document, strings, schema)
        for rule in patterns:
            case = self._everywhere(case, rule)
        if (additional := terms.at(schema, "additionalProperties")) is not TRUE:
            others = builder.complement(builder.union([rule.keys for rule in patterns])) if patterns else ANY_TEXT
            case = case._replace(rules=(*case.rules, Keyed(others, additional)))
        if names[0] != ANY_TEXT:
            case = self._everywhere(case, Keyed(builder.complement(names[0]), FALSE))
        if names[0] != names[1]:
            self.narrowed = schema
        case = self.requiring(case, schema.get("required", ()))
        return self.sized(case, schema.get("minProperties", 0), schema.get("maxProperties"))

    def patterns(self, document: Document, strings: StringLanguages, schema: Schema) -> list[Keyed]:
        return [
            Keyed(strings.pattern(document, pattern, schema, "patternProperties", pattern), self.terms.of(values))
            for pattern, values in schema.get("patternProperties", {}).items()
        ]

    def with_unevaluated(
        self, document: Document, strings: StringLanguages, case: ObjectCase, schema: Schema
    ) -> ObjectCase | None:
        """Apply unevaluatedProperties to the keys that no source of the case has looked at."""
        builder = self.builder
        evaluated: dict[str, Term] = {}
        patterns: list[int] = []
        for source in case.sources:
            if "additionalProperties" in source or ("unevaluatedProperties" in source and source is not schema):
                return case
            evaluated.update(dict.fromkeys(source.get("properties", ()), TRUE))
            patterns += [rule.keys for rule in self.patterns(document, strings, source)]
        rule = Keyed(builder.complement(builder.union(patterns)), self.terms.at(schema, "unevaluatedProperties"))
        return self.meet(case, ObjectCase(evaluated, rules=(rule,), sources=(schema,)))

    def value(self, case: ObjectCase, key: str) -> Term:
        """What the case asks of a key's value."""
        term = case.members.get(key)
        if term is None:
            term = TRUE
            for keys, asked in case.rules:
                if keys == ANY_TEXT or self.builder.matches(keys, key):
                    term = self.terms.both(term, asked)
        return term

    def requiring(self, case: ObjectCase, keys: Collection[str]) -> ObjectCase:
        if not keys:
            return case
        self.builder.spend(len(case.members) + len(keys) * (2 + len(case.rules)))
        members = {**case.members, **{key: self.value(case, key) for key in keys}}
        return case._replace(members=members, required=case.required.union(keys))

    def depending(
        self, case: ObjectCase, key: str, demands: tuple[ObjectCase, ...], annotated: bool
    ) -> tuple[ObjectCase, ...]:
        """The objects of the case that lack the key or meet the demands."""
        absent = self._with_member(case, key, FALSE, present=False)
        if absent is case:
            return (case,)
        lacking = () if absent is None else (absent,)
        if not annotated and len(demands) == 1 and _is_simple(demands[0]):
            # Splitting on the demands instead of the key lets keys with the same demands share their cases.
            unmet = self.difference(lacking, demands)
            if len(unmet) <= 1:
                return self.intersection((case,), demands) + unmet
        return self.intersection((self.requiring(case, [key]),), demands) + lacking

    def disjoint(self, left: ObjectCase, right: ObjectCase) -> bool:
        self.builder.spend((len(left.required) + len(right.required)) * (5 + len(left.rules) + len(right.rules)))
        changed = []
        for key in sorted(left.required | right.required):
            ours, theirs = self.value(left, key), self.value(right, key)
            if ours is theirs or ours is TRUE or theirs is TRUE:
                if FALSE in (ours, theirs):
                    return True
                continue
            if self.list_other_values(ours, theirs):
                return True
            term = self.terms.both(ours, theirs)
            if term is FALSE:
                return True
            if term is not ours and term is not theirs:
                changed.append(term)
        # A discriminator settles it at once, where other members might need a deep look.
        return any(map(self.is_empty, sorted(changed, key=_lists_values, reverse=True)))

    def list_other_values(self, left: Term, right: Term) -> bool:
        """Whether both terms are lists of scalars, with none in common."""
        listed, others = self._listed(left), self._listed(right)
        return listed is not None and others is not None and listed.isdisjoint(others)

    def join(self, cases: Sequence[ObjectCase]) -> tuple[ObjectCase, ...]:
        joined = super().join(cases)
        if self.watch:
            self.watch(len(joined))
        return joined

    def merge(self, left: ObjectCase, right: ObjectCase) -> ObjectCase:
        both, value = self.terms.both, self.value
        members = dict(left.members)
        self.builder.spend(60 + len(members) // 2 + len(left.required) + (4 + 2 * len(left.rules)) * len(right.members))
        for key, term in right.members.items():
            members[key] = both(value(left, key), term)
        if right.rules:
            self.builder.spend(len(members) * (2 + 2 * len(right.rules)))
            for key, term in left.members.items():
                if key not in right.members:
                    members[key] = both(term, value(right, key))
        return left._replace(
            members=members,
            required=left.required | right.required,
            rules=tuple(dict.fromkeys(left.rules + right.rules)),
            witnesses=tuple(dict.fromkeys(left.witnesses + right.witnesses)),
            conditions=tuple(dict.fromkeys(left.conditions + right.conditions)),
        )

    def violations(self, left: ObjectCase, right: ObjectCase) -> Iterator[ObjectCase | None]:
        builder, negation = self.builder, self.terms.negation
        builder.spend(len(right.members) * (5 + len(left.rules)))
        # Each cheap test is taken as passed in the cases after it. Those then miss the other branches of a
        # union, so that subtracting one branch after another adds cases instead of multiplying them.
        listed = {key: term for key, term in right.members.items() if _lists_values(term)}
        tested = dict.fromkeys((*listed, *sorted(right.required)))
        for key in tested:
            # A required key fails by being absent or by its value, and an optional member says both in one case.
            needed = key in right.required
            failed = self._with_member(left, key, negation(right.members[key]), present=not needed)
            yield failed
            passed = self._with_member(left, key, listed.get(key, TRUE) if failed else TRUE, present=needed)
            if passed is None:
                return
            left = passed
        for key, term in right.members.items():
            if term is not TRUE and key not in tested:
                yield self._with_member(left, key, negation(term), present=True)
        for keys, term in right.rules:
            yield from self.witnessing(left, Keyed(self._without(keys, right.members), negation(term)))
        for keys, term in right.witnesses:
            case = self._everywhere(left, Keyed(keys, negation(term)))
            yield None if any(self.is_empty(case.members[key]) for key in case.required) else case
        if right.conditions:
            yield left._replace(conditions=(*left.conditions, Term(negated=Term(parts=right.conditions))))

    def witnessing(self, case: ObjectCase, witness: Keyed) -> Iterator[ObjectCase | None]:
        """The case with a witness: once for each member that could be it, and once for all other keys."""
        builder = self.builder
        builder.spend(100 + 5 * len(case.members))
        for key in case.members:
            if builder.matches(witness.keys, key):
                yield self._with_member(case, key, witness.term, present=True)
        closed = [keys for keys, term in case.rules if self.is_empty(self.terms.both(term, witness.term))]
        if ANY_TEXT in closed or self.is_empty(witness.term):
            return
        others = Keyed(self._without(witness.keys, case.members), witness.term)
        if others in case.witnesses:
            yield case
        elif not builder.is_empty(builder.intersect([others.keys, *map(builder.complement, closed)])):
            yield self.sized(case._replace(witnesses=(*case.witnesses, others)), 1, None)

    def _without(self, keys: int, names: Collection[str]) -> int:
        builder = self.builder
        return builder.intersect([keys, builder.complement(builder.literals(list(names)))]) if names else keys

    def _with_member(self, case: ObjectCase, key: str, term: Term, *, present: bool) -> ObjectCase | None:
        before = self.value(case, key)
        after = self.terms.both(before, term)
        if after is before and (not present or key in case.required):
            return case
        if (present or key in case.required) and self.is_empty(after):
            return None
        self.builder.spend(70 + (len(case.members) + 3 * len(case.required)) // 2)
        required = case.required | {key} if present else case.required
        return self.sized(case._replace(members={**case.members, key: after}, required=required), 0, None)

    def _everywhere(self, case: ObjectCase, rule: Keyed) -> ObjectCase:
        """The case with a rule that holds for members too."""
        if rule.term is TRUE:
            return case
        both, matches = self.terms.both, self.builder.matches
        self.builder.spend(30 + 4 * len(case.members) + len(case.rules))
        members = {
            key: both(term, rule.term) if matches(rule.keys, key) else term for key, term in case.members.items()
        }
        return case._replace(members=members, rules=(*case.rules, rule))

    def of_constant(self, value: Any) -> ObjectCase:
        members = {key: self.terms.constant(member) for key, member in value.items()}
        return ObjectCase(members, frozenset(value), most=len(value))

    def sized(self, case: ObjectCase, least: int, most: int | None) -> ObjectCase | None:
        least, most = max(case.least, least), lesser(case.most, most)
        if not within(max(least, len(case.required)), 0, most):
            return None
        return case if (least, most) == (case.least, case.most) else case._replace(least=least, most=most)

    def identity(self, case: ObjectCase) -> Hashable:
        self.builder.spend(20 + len(case.members))
        demands = frozenset(case.members.items()), case.required, frozenset(case.rules), frozenset(case.witnesses)
        return demands, case.conditions, case.listing

    def weight(self, case: ObjectCase) -> float:
        return super().weight(case) if case.required or case.rules else len(case.members)

    def tagger(self, cases: Sequence[ObjectCase]) -> Tagger[ObjectCase]:
        """Tags are the values of a discriminator: a required key with listed values that differ between cases."""
        first, last = cases[0], cases[-1]
        for key in sorted(first.required & last.required):
            ours, theirs = self._values(first, key), self._values(last, key)
            if ours and theirs and ours.isdisjoint(theirs):
                return partial(self._values, key=key)
        return super().tagger(cases)

    def _values(self, case: ObjectCase, key: str) -> set[Hashable] | None:
        return self._listed(case.members[key]) if key in case.required else None

    def _listed(self, term: Term) -> set[Hashable] | None:
        """The values of a term that allows only a list of scalars."""
        if term not in self._lists:
            shape = self.peek(term) if _lists_values(term) else None
            self._lists[term] = None if shape is None else self._scalars(shape)
        return self._lists[term]

    def _scalars(self, shape: Shape) -> set[Hashable] | None:
        listed = [text.values for text in shape.strings] + [number.values for number in shape.numbers]
        if shape.arrays or shape.objects or None in listed:
            return None
        scalars: set[Hashable] = {(word,) for word in shape.words}
        scalars.update(*filter(None, listed))
        self.builder.spend(len(scalars))
        return scalars
