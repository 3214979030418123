"""Object cases to symbols: members in their order, other keys as disjoint regions, and witnesses."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import combinations
from typing import NamedTuple

from tabby_grammar.errors import UnsupportedFeature

from .._kernel import ANY_TEXT, NEVER
from .context import Context
from .lower_conditions import Presence
from .shapes import Keyed, ObjectCase
from .terms import FALSE, TRUE, Term

MANY_KEYS = 2**20
"""A language this large cannot be used up."""

_MOST_WITNESSES = 16
_MOST_LISTED_KEYS = 256
_REGION_COST = 60


class ObjectSpelling(NamedTuple):
    """How an object is written, in the terms of the builder's `json_object`."""

    style: int
    member: Callable[[str, Term], int]
    regions: Callable[[int, Term], Iterable[tuple[int, int]]]
    """Those of some undeclared keys that can be written, with the symbol for each way to write them."""


def lower_object(context: Context, case: ObjectCase, spelling: ObjectSpelling | None = None) -> list[int]:
    symbol = context.symbol
    spelling = spelling or ObjectSpelling(
        context.style.handle, lambda _, term: symbol(term), lambda keys, term: [(keys, symbol(term))]
    )
    if case.conditions:
        normalizer = context.normalizer
        named = {key: normalizer.objects.value(case, key) for key in normalizer.conditions.asked(case.conditions)}
        case = case._replace(members={**case.members, **named})
    return [_symbol(context, variant, spelling) for variant in _variants(context, case)]


def spare_values(context: Context, case: ObjectCase) -> list[Term]:
    """What is asked of the values of those keys that an object of the case never runs out of."""
    regions = _regions(context, case) if case.most is None else []
    return [term for keys, term in regions if context.builder.count(keys, MANY_KEYS) == MANY_KEYS]


def _regions(context: Context, case: ObjectCase) -> list[Keyed]:
    """The keys that are not forbidden, split by what is asked of their values."""
    builder, both = context.builder, context.normalizer.terms.both
    by_term: dict[Term, list[int]] = {FALSE: []}
    for keys, term in case.rules:
        by_term.setdefault(term, []).append(keys)
    regions = [Keyed(ANY_TEXT, TRUE)]
    for term, languages in by_term.items():
        if not languages:
            continue
        inside = builder.union(languages)
        if inside == ANY_TEXT:
            regions = [Keyed(keys, both(asked, term)) for keys, asked in regions if term is not FALSE]
            continue
        builder.spend(_REGION_COST * len(regions))
        sides = [(builder.complement(inside), TRUE), (inside, term)]
        regions = [
            Keyed(part, joint)
            for keys, asked in regions
            for side, more in sides
            if (joint := both(asked, more)) is not FALSE
            and not builder.is_empty(part := builder.intersect([keys, side]))
        ]
    return regions


def _cells(context: Context, case: ObjectCase) -> list[tuple[Keyed, tuple[int, ...]]]:
    """The regions, split further by the witnesses (as indexes) that their keys could be."""
    builder = context.builder
    cells: list[tuple[Keyed, tuple[int, ...]]] = [(region, ()) for region in _regions(context, case)]
    for index, witness in enumerate(case.witnesses):
        builder.spend(_REGION_COST * len(cells))
        sides = [(builder.complement(witness.keys), ()), (witness.keys, (index,))]
        cells = [
            (Keyed(part, term), indexes + more)
            for (keys, term), indexes in cells
            for side, more in sides
            if not builder.is_empty(part := builder.intersect([keys, side]))
        ]
    return cells


def _variants(context: Context, case: ObjectCase) -> Iterator[ObjectCase]:
    """Cases that together are this one, in which each witness is a key from a large region."""
    if not case.witnesses:
        yield case
        return
    builder, objects = context.builder, context.normalizer.objects
    listed: dict[str, Term] = {}
    for (keys, term), indexes in _cells(context, case):
        if indexes and (count := builder.count(keys, MANY_KEYS)) < MANY_KEYS:
            if count > _MOST_LISTED_KEYS:
                raise UnsupportedFeature(f"one of {count:,} keys must be present, which is too many to list")
            listed.update(dict.fromkeys(builder.examples(keys, count), term))
    variants = (case._replace(members=listed | dict(case.members), witnesses=()),)
    for witness in case.witnesses:
        found = [variant for known in variants for variant in objects.witnessing(known, witness) if variant]
        variants = objects.union(found)  # type: ignore[assignment]
    for variant in variants:
        yield from _sharing_witnesses(context, variant)


def _sharing_witnesses(context: Context, case: ObjectCase) -> Iterator[ObjectCase]:
    """The kernel keeps a key free for each witness. Under maxProperties, one key may have to be several of them."""
    builder, both = context.builder, context.normalizer.terms.both
    if case.most is None:
        yield case
        return
    groupings: list[tuple[Keyed, ...]] = [()]
    for witness in case.witnesses:
        builder.spend(_REGION_COST * sum(map(len, groupings)))
        shared = [
            (*groups[:index], Keyed(keys, both(group.term, witness.term)), *groups[index + 1 :])
            for groups in groupings
            for index, group in enumerate(groups)
            if not builder.is_empty(keys := builder.intersect([group.keys, witness.keys]))
        ]
        groupings = shared + [
            (*groups, witness) for groups in groupings if len(groups) < case.most - len(case.required)
        ]
    yield from (case._replace(witnesses=groups) for groups in groupings)


def _chains(context: Context, case: ObjectCase) -> dict[str, int]:
    """The declared keys in order, with a chain for each `properties`. A key declared twice belongs to the first."""
    if context.key_order == "any":
        return {}
    chains: dict[str, int] = {}
    for chain, source in enumerate(case.sources):
        for key in source.get("properties", ()):
            chains.setdefault(key, chain)
    return chains


def _chain_conditional(context: Context, case: ObjectCase, presence: Presence, chains: dict[str, int]) -> list[str]:
    """Adds the keys that conditions declare, and returns those that must come before the others."""
    if context.key_order == "any":
        return []
    leading = presence.leading_keys() if context.key_order == "flexible" else []
    for index, keys in enumerate(presence.declared):
        for key in keys:
            follows_leading = leading and (key in leading or key not in case.required)
            chains.setdefault(key, len(case.sources) + (0 if follows_leading else 1 + index))
    return leading


def _member(context: Context, case: ObjectCase, spelling: ObjectSpelling, key: str, term: Term) -> int:
    try:
        return spelling.member(key, term)
    except UnsupportedFeature as error:
        declaring = [source for source in case.sources if key in source.get("properties", ())]
        if error.place is not None or not declaring:
            raise
        raise context.document.unsupported(error.message, declaring[0], "properties", key) from None


def _symbol(context: Context, case: ObjectCase, spelling: ObjectSpelling) -> int:
    builder, terms = context.builder, context.normalizer.terms
    if len(case.witnesses) > _MOST_WITNESSES:
        raise UnsupportedFeature(f"more than {_MOST_WITNESSES} negated rules apply to the keys of one object")
    builder.spend(50 + 6 * len(case.members) + 3 * len(case.sources))
    chains = _chains(context, case)
    required, variants, table = case.required, {}, []
    if case.conditions:
        presence = Presence(context, case)
        if not presence.can_hold:
            return NEVER
        required = required.union(_chain_conditional(context, case, presence, chains))
        variants, table = presence.variants(), presence.table()

    def member(key: str) -> int:
        if key in variants:
            return builder.choice([_member(context, case, spelling, key, term) for term in variants[key]])
        return _member(context, case, spelling, key, case.members[key])

    members = [(key, member(key), key in required, chains.get(key, -1)) for key in {**chains, **case.members}]
    regions = []
    for (keys, term), indexes in _cells(context, case):
        builder.spend(_REGION_COST << len(indexes))
        for size in range(len(indexes) + 1):
            for met in combinations(indexes, size):
                value = terms.all_of([term, *(case.witnesses[index].term for index in met)])
                for written, symbol in spelling.regions(keys, value):
                    if met and written != keys and builder.count(written, MANY_KEYS) < MANY_KEYS:
                        raise UnsupportedFeature("a key must be present of which too few can be written in this syntax")
                    regions.append((written, symbol, sum(1 << index for index in met)))
    sizes = len(case.witnesses), case.least, case.most
    whole = builder.json_object(spelling.style, members, regions, *sizes, context.key_order == "flexible")
    if not table:
        return whole
    places = {key: index for index, (key, *_) in enumerate(members)}
    return builder.with_condition(whole, [places[key] for key in variants], table)
