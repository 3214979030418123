"""Shapes whose keys and plain strings hold none of some texts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._kernel import ANY_TEXT, Builder
from .containers import Container
from .normalize import Normalizer
from .shapes import Keyed, ObjectCase, Shape, StringCase
from .terms import FALSE, Term


class Exclusions:
    def __init__(self, builder: Builder, normalizer: Normalizer, texts: Sequence[str]) -> None:
        self._normalizer = normalizer
        self._texts = texts
        holding = builder.concat([ANY_TEXT, builder.literals(texts), ANY_TEXT])
        free = builder.complement(holding)
        self._strings = StringCase(free, free)
        self._objects = ObjectCase(rules=(Keyed(holding, FALSE),))

    def narrowed(self, term: Term, shape: Shape) -> Shape:
        normalizer = self._normalizer
        if not any(part.schema and {"pattern", "format"} & part.schema.keys() for part in term.factors()):
            shape = shape._replace(strings=normalizer.strings.intersection(shape.strings, (self._strings,)))
        objects = normalizer.objects.intersection(shape.objects, (self._objects,))
        return shape._replace(arrays=tuple(map(self._sifted, shape.arrays)), objects=tuple(map(self._sifted, objects)))

    def _sifted(self, case: Container) -> Container:
        """Always a new case, so that it is not taken for the ready symbol of any array."""
        kept = case.constants and {key: value for key, value in case.constants.items() if self._is_free(value)}
        return case._replace(constants=kept)

    def _is_free(self, value: Any) -> bool:
        if isinstance(value, str):
            return not any(text in value for text in self._texts)
        parts = [*value, *value.values()] if isinstance(value, dict) else value if isinstance(value, list) else ()
        return all(map(self._is_free, parts))
