"""Symbols for strings and numbers: the vocabulary's warm ones where they fit, and each made only once."""

from __future__ import annotations

from .._kernel import NEVER, NOTHING, Builder
from .digits import Digits
from .primitives import JsonPrimitives
from .shapes import NumberCase


class Scalars:
    def __init__(self, builder: Builder, primitives: JsonPrimitives) -> None:
        self._builder = builder
        self._primitives = primitives
        self._strings = {NOTHING: NEVER}
        self._numbers: dict[NumberCase, int] = {}

    def string(self, language: int) -> int:
        symbol = self._primitives.strings.get(language, self._strings.get(language))
        if symbol is None:
            symbol = self._strings[language] = self._builder.json_string(language)
        return symbol

    def number(self, case: NumberCase) -> int:
        symbol = self._primitives.numbers.get(case, self._numbers.get(case))
        if symbol is None:
            symbol = self._numbers[case] = self._builder.text(Digits(self._builder).language(case))
        return symbol

    def words(self, words: tuple[str, ...]) -> list[int]:
        if "true" in words and "false" in words:
            return [self._primitives.scalars[name] for name in ("boolean", "null")[: len(words) - 1]]
        return [self._primitives.words[word] for word in words]
