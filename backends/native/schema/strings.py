"""String cases: read from keywords, and combined as languages of decoded characters."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from tabby_grammar.errors import GrammarError
from tabby_grammar.schema.document import Document, Schema
from tabby_grammar.syntax import tree

from .._kernel import ANY_TEXT, NOTHING, Builder
from ..languages import lower_pattern
from .cases import Cases, Tagger
from .format_languages import format_case
from .shapes import ANY_STRING, StringCase


class StringLanguages:
    """The languages of patterns and formats, made once for all the schemas of a compile."""

    def __init__(self, builder: Builder, formats: Mapping[str, StringCase]) -> None:
        self._builder = builder
        self._formats = dict(formats)
        self._patterns: dict[int, tuple[tree.Node, int]] = {}

    def of(self, document: Document, schema: Schema) -> StringCase:
        builder = self._builder
        sure, possible, _ = self._format(schema["format"]) if "format" in schema else ANY_STRING
        pattern = self.pattern(document, schema["pattern"], schema, "pattern") if "pattern" in schema else None
        least, most = schema.get("minLength", 0), schema.get("maxLength")
        if most is not None and most < least:
            return StringCase(NOTHING, NOTHING)

        def narrowed(language: int) -> int:
            if pattern is not None:
                language = pattern if language == ANY_TEXT else builder.intersect([language, pattern])
            return builder.sized(language, least, most) if least or most is not None else language

        narrow = narrowed(sure)
        return StringCase(narrow, narrow if possible == sure else narrowed(possible))

    def pattern(self, document: Document, pattern: str, schema: Schema, *steps: str) -> int:
        try:
            return self._tree(document.patterns[pattern])
        except GrammarError as error:
            raise type(error)(f"in the pattern, {error}", document.place(schema, *steps)) from None

    def overlap(self, name: str, patterns: Sequence[tree.Node]) -> bool:
        languages = [self._format(name).sure, *map(self._tree, patterns)]
        return not self._builder.is_empty(self._builder.intersect(languages))

    def _tree(self, pattern: tree.Node) -> int:
        if id(pattern) not in self._patterns:
            self._patterns[id(pattern)] = pattern, lower_pattern(self._builder, pattern)  # Kept, or its id could recur.
        return self._patterns[id(pattern)][1]

    def _format(self, name: str) -> StringCase:
        if name not in self._formats:
            self._formats[name] = format_case(self._builder, name)
        return self._formats[name]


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
