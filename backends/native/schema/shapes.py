"""The normal form: for each JSON type, a union of cases. Every kind of case is closed under negation."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from tabby_grammar.schema.document import Schema
from tabby_grammar.schema.values import Number

from .._kernel import ANY_TEXT
from .terms import TRUE, Term

Constants = Mapping[Hashable, Any]
"""Arrays or objects from `enum` and `const`, under keys that are equal when the JSON values are."""


class StringCase(NamedTuple):
    """The `values`, or else a set between two languages.

    The languages differ only for a format that is known in part. Output comes from `sure`; negation
    swaps the two, so it stays on the safe side.
    """

    sure: int = ANY_TEXT
    possible: int = ANY_TEXT
    values: frozenset[str] | None = None


class NumberCase(NamedTuple):
    low: Number | None = None
    low_open: bool = False
    high: Number | None = None
    high_open: bool = False
    step: Number | None = None
    """The number is a multiple of this."""
    avoided_steps: frozenset[Number] = frozenset()
    excluded: frozenset[Number] = frozenset()
    values: frozenset[Number] | None = None
    """When given, it is the whole case."""
    whole: bool = False
    """Written without a point. It concerns spelling alone; `step` or `values` makes the number an integer."""


class Count(NamedTuple):
    """How many items, from index `start` on, satisfy a term."""

    start: int
    term: Term
    least: int
    most: int | None


class ArrayCase(NamedTuple):
    prefix: tuple[Term, ...] = ()
    rest: Term = TRUE
    counts: tuple[Count, ...] = ()
    unique: bool | None = None
    """False demands a repeat."""
    least: int = 0
    most: int | None = None
    constants: Constants | None = None
    sources: tuple[Schema, ...] = ()
    """The subschemas that hold in this case, in document order."""

    def item(self, index: int) -> Term:
        return self.prefix[index] if index < len(self.prefix) else self.rest


class Keyed(NamedTuple):
    """A language of keys, and a term for their values."""

    keys: int
    term: Term


class Listing(NamedTuple):
    """How `extra_keys` bears on a case with conditions, where which subschemas match depends on the object."""

    always: frozenset[str]
    """The keys that are allowed whatever matches."""
    is_default: bool
    is_free_without_keys: bool
    is_open: bool = False
    """The case has just the objects that the matching subschemas leave open. Otherwise it has the rest."""


class ObjectCase(NamedTuple):
    members: Mapping[str, Term] = MappingProxyType({})
    """All that is asked of the value of each named key. FALSE forbids the key."""
    required: frozenset[str] = frozenset()
    """A subset of the members."""
    rules: tuple[Keyed, ...] = ()
    """Each holds for every key that is not a member."""
    witnesses: tuple[Keyed, ...] = ()
    """Each holds for some key, member or not."""
    least: int = 0
    most: int | None = None
    constants: Constants | None = None
    sources: tuple[Schema, ...] = ()
    conditions: tuple[Term, ...] = ()
    """Further terms that the object satisfies, left unexpanded: see conditions.py."""
    listing: Listing | None = None


class Shape(NamedTuple):
    words: tuple[str, ...] = ()
    """Of null, true and false."""
    strings: tuple[StringCase, ...] = ()
    numbers: tuple[NumberCase, ...] = ()
    arrays: tuple[ArrayCase, ...] = ()
    objects: tuple[ObjectCase, ...] = ()


ANY_STRING = StringCase()
ANY_NUMBER = NumberCase()
ANY_INTEGER = NumberCase(step=1, whole=True)
ANY_ARRAY = ArrayCase()
ANY_OBJECT = ObjectCase()
EVERYTHING = Shape(("null", "true", "false"), (ANY_STRING,), (ANY_NUMBER,), (ANY_ARRAY,), (ANY_OBJECT,))
NO_VALUE = Shape()


def word_of(value: bool | None) -> str:
    return "null" if value is None else "true" if value else "false"


def lesser(left: int | None, right: int | None) -> int | None:
    """The tighter of two upper bounds."""
    return right if left is None else left if right is None else min(left, right)


def within(count: int, least: int, most: int | None) -> bool:
    return least <= count and (most is None or count <= most)
