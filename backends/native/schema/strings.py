"""String cases: read from keywords, and combined as languages of decoded characters."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence

from tabby_grammar.errors import GrammarError
from tabby_grammar.limits import Limits
from tabby_grammar.schema.string_formats import FORMATS
from tabby_grammar.syntax import parse_regex

from .._kernel import ANY_TEXT, NOTHING, Builder
from ..languages import lower_pattern
from .cases import Cases, Tagger
from .document import Document, Schema
from .format_languages import format_case
from .shapes import ANY_STRING, StringCase

_PATTERN_COST = 25  # steps per character parsed
_PROPERTY_COST = 100_000  # each new Unicode property is a scan of all characters
_PROPERTY = re.compile(r"\\[pP]\{[^}]{0,80}")


class StringReader:
    def __init__(self, builder: Builder, document: Document, formats: Mapping[str, StringCase], limits: Limits) -> None:
        self._builder = builder
        self._document = document
        self._formats = dict(formats)
        self._limits = limits
        self._patterns: dict[str, int] = {}
        self._properties: set[str] = set()

    def read(self, schema: Schema) -> StringCase:
        builder, document = self._builder, self._document
        name = schema.get("format")
        sure = possible = ANY_TEXT
        if isinstance(name, str) and name in FORMATS:
            if name not in self._formats:
                self._formats[name] = format_case(builder, name)
            sure, possible, _ = self._formats[name]
        pattern = None
        if "pattern" in schema:
            pattern = self.pattern(document.get(schema, "pattern", str, "a string"), schema, "pattern")
        least, most = document.counts(schema, "minLength", "maxLength")
        if most is not None and most < least:
            return StringCase(NOTHING, NOTHING)

        def narrowed(language: int) -> int:
            if pattern is not None:
                language = pattern if language == ANY_TEXT else builder.intersect([language, pattern])
            return builder.sized(language, least, most) if least or most is not None else language

        narrow = narrowed(sure)
        return StringCase(narrow, narrow if possible == sure else narrowed(possible))

    def pattern(self, pattern: str, holder: Schema, key: str) -> int:
        """The strings in which an ECMA-262 pattern finds a match."""
        language = self._patterns.get(pattern)
        if language is None:
            properties = set(_PROPERTY.findall(pattern)) - self._properties
            self._properties |= properties
            self._builder.spend(100 + _PATTERN_COST * len(pattern) + _PROPERTY_COST * len(properties))
            try:
                tree = parse_regex(pattern, flavor="ecma", search=True, limits=self._limits)
                language = self._patterns[pattern] = lower_pattern(self._builder, tree)
            except GrammarError as error:
                raise type(error)(f"in the pattern, {error}", self._document.place(holder, key)) from None
        return language


class Strings(Cases[StringCase]):
    everything = (ANY_STRING,)

    def languages(self, case: StringCase) -> tuple[int, int]:
        if case.values is None:
            return case.sure, case.possible
        language = self.builder.literals(list(case.values))
        return language, language

    def meet(self, left: StringCase, right: StringCase) -> StringCase | None:
        if left.values is None:
            left, right = right, left
        if left.values is not None and (inside := self._inside(left.values, right)) is not None:
            return StringCase(values=inside) if inside else None
        return self._intersect(self.languages(left), self.languages(right))

    def minus(self, left: StringCase, right: StringCase) -> Iterable[StringCase]:
        if left.values is not None and (inside := self._inside(left.values, right)) is not None:
            return [StringCase(values=left.values - inside)] if len(inside) < len(left.values) else []
        sure, possible = self.languages(right)
        outside = self.builder.complement(possible), self.builder.complement(sure)
        case = self._intersect(self.languages(left), outside)
        return [case] if case else []

    def join(self, cases: Sequence[StringCase]) -> tuple[StringCase, ...]:
        if ANY_STRING in cases:
            return self.everything
        finite = [case.values for case in cases if case.values is not None]
        self.builder.spend(sum(map(len, finite)))
        joined = StringCase(values=frozenset().union(*finite))
        if len(finite) == len(cases):
            return (joined,)
        languages = [self.languages(case) for case in cases if case.values is None] + [self.languages(joined)]
        return (StringCase(*(self.builder.union(side) for side in zip(*languages, strict=True))),)  # type: ignore[arg-type]

    def tagger(self, cases: Sequence[StringCase]) -> Tagger[StringCase]:
        return lambda case: case.values

    def _inside(self, values: frozenset[str], case: StringCase) -> frozenset[str] | None:
        """The values that are in the case, or None when a format leaves one in doubt."""
        self.builder.spend(2 * len(values))
        if case.values is not None:
            return values & case.values
        matches = self.builder.matches
        inside = frozenset(value for value in values if matches(case.sure, value))
        if case.sure != case.possible and any(matches(case.possible, value) for value in values - inside):
            return None
        return inside

    def _intersect(self, left: tuple[int, int], right: tuple[int, int]) -> StringCase | None:
        sure, possible = (self.builder.intersect(pair) for pair in zip(left, right, strict=True))
        return None if self.builder.is_empty(possible) else StringCase(sure, possible)
