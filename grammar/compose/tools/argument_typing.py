"""What the schema lets a value be, where a tag does not say."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property, lru_cache

from ...compiler import BYTES, compile
from ...constraints import JsonSchema
from ...engine import Matcher
from ...errors import GrammarError
from .arguments import Arguments

_TYING_KEYWORDS = frozenset(
    {"$ref", "$dynamicRef", "$recursiveRef", "allOf", "anyOf", "oneOf", "not", "if", "enum", "const"}
    | {"dependentSchemas", "dependencies"}
)


class TypeGuide:
    """Follows the JSON text of arguments with a matcher, so that it means by the schema what the engine does.

    Once it has given up, or where the syntax states the types, it allows everything.
    """

    def __init__(self, arguments: Arguments) -> None:
        self._arguments = arguments
        self._matcher: Matcher | None = None
        self._length = 0
        if arguments.syntax.tag is not None and not arguments.syntax.types:
            with suppress(GrammarError):
                self._matcher = compile(_as_read(arguments.schema), BYTES, "native").matcher()

    @cached_property
    def has_independent_values(self) -> bool:
        """Whether one value's type has no bearing on what another may be."""
        if self._matcher is None:
            return True
        schema = self._arguments.schema.schema
        return self._arguments.syntax.item is None and (schema is True or _TYING_KEYWORDS.isdisjoint(schema))

    def follow(self, text: str) -> bool:
        """False if no valid arguments go on with the text."""
        if self._matcher is not None:
            accept = self._matcher.accept
            for byte in text.encode():
                if not accept(byte):
                    return False
                self._length += 1
        return True

    def allows(self, text: str) -> bool:
        mark = self.mark()
        fits = self.follow(text)
        self.back_to(mark)
        return fits

    def mark(self) -> int:
        return self._length

    def back_to(self, mark: int) -> None:
        if self._matcher is not None:
            self._matcher.rollback(self._length - mark)
            self._length = mark

    def give_up(self) -> None:
        self._matcher = None


@lru_cache(maxsize=64)
def _as_read(schema: JsonSchema) -> JsonSchema:
    return JsonSchema(schema.text, whitespace="spaced", key_order="any", extra_keys=schema.extra_keys)
