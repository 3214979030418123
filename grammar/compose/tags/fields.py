"""The fields of an object in a tag, checked, with their place in every error."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from typing import Any, TypeVar

from ...errors import InvalidGrammar, UnsupportedFeature
from ...schema.text import has_surrogate
from ..tools.calls import located
from ..values import MAX_COUNT, check_marker_text

T = TypeVar("T")

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "true or false", int: "an integer"}


class Value:
    """A JSON value at a place. A field that is null is absent, as in the dump of a model."""

    def __init__(self, data: Any, place: str) -> None:
        self.data = data
        self.place = place
        self._asked: set[str] = set()

    def __getitem__(self, key: str) -> Value:
        self._asked.add(key)
        return Value(self.of(dict).get(key), f"{self.place}/{key}")

    def __iter__(self) -> Iterator[Value]:
        return (Value(item, f"{self.place}/{index}") for index, item in enumerate(self.of(list)))

    @property
    def given(self) -> bool:
        return self.data is not None

    def otherwise(self, default: object) -> Value:
        return self if self.given else Value(default, self.place)

    def of(self, kind: type[T]) -> T:
        if type(self.data) is not kind:
            raise self.error(f"this must be {_KINDS[kind]}" if self.given else f"{_KINDS[kind]} is needed here")
        return self.data

    def text(self) -> str:
        if has_surrogate(self.of(str)):
            raise self.error("a lone surrogate is not a character")
        return self.of(str)

    def marker(self) -> str:
        """Text that free text is searched for."""
        if not self.text():
            raise self.error("this cannot be empty")
        with located(self.place):
            return check_marker_text(self.data, "a marker")

    def flag(self, default: bool = False) -> bool:
        return self.otherwise(default).of(bool)

    def count(self, smallest: int = 0) -> int:
        if not smallest <= self.of(int) <= MAX_COUNT:
            raise self.error(f"this must be an integer from {smallest} to {MAX_COUNT}")
        return self.of(int)

    def limit(self) -> int | None:
        return self.count() if self.given else None

    def some(self) -> list[Value]:
        if not self.of(list):
            raise self.error("this list cannot be empty")
        return list(self)

    def row_of(self, table: Mapping[str, T]) -> T:
        if (name := self.text()) not in table:
            raise self.error(f"this must be one of {', '.join(table)}")
        return table[name]

    def refuse_other_fields(self) -> None:
        """To ignore a field that no reader asked for might drop a constraint."""
        for key, value in self.of(dict).items():
            if key not in self._asked and value is not None:
                hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(key[:64], self._asked, 1))
                raise UnsupportedFeature(f"the field {key[:64]!r} is unknown here{hint}", self.place)

    def error(self, message: str) -> InvalidGrammar:
        return InvalidGrammar(message, self.place)
