"""Constraints made of other constraints. Wherever a part is expected, a plain `str` is a literal."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from ..constraints import Constraint
from ..errors import InvalidGrammar, LimitExceeded

Part = Constraint | str

# Values are hashed, compared and planned before any work is counted against `Limits`.
MAX_DEPTH = 64
MAX_PARTS = 100_000
MAX_MARKERS = 1000
MAX_MARKER_LENGTH = 1000
MAX_COUNT = 2**31 - 1

_PART_HINTS = {dict: "; wrap a schema in JsonSchema", list: "; unpack it with *"}


class Composition(Constraint):
    """The base of every constraint in this package."""

    _depth = 1
    _size = 1
    _captures: tuple[str, ...] = ()

    def _build(self, inner: Iterable[Part], /, **fields: Any) -> None:
        """Check the inner parts, and set the fields of the frozen value."""
        depth, size, captures = 1, 1, list[str]()
        for part in inner:
            if isinstance(part, Composition):
                depth, size = max(depth, part._depth + 1), size + part._size
                captures += part._captures
            elif isinstance(part, Constraint):
                size += 1
            elif isinstance(part, str):
                _check_text(part, "a literal")
                size += 1
            else:
                hint = _PART_HINTS.get(type(part), "")
                raise InvalidGrammar(f"a part of {_kind(self)} is a constraint or a str, not {_kind(part)}{hint}")
        if depth > MAX_DEPTH:
            raise LimitExceeded(f"a composition nests at most {MAX_DEPTH} deep, whatever max_nesting is")
        if size > MAX_PARTS:
            raise LimitExceeded(f"a composition has at most {MAX_PARTS} parts, whatever max_size is")
        vars(self).update({"_depth": depth, "_size": size, "_captures": tuple(dict.fromkeys(captures)), **fields})


@dataclass(frozen=True, init=False)
class Sequence(Composition):
    """The parts, one after another."""

    parts: tuple[Part, ...]

    def __init__(self, *parts: Part) -> None:
        self._build(parts, parts=parts)
        _check_distinct_captures(parts)


@dataclass(frozen=True, init=False)
class AnyOf(Composition):
    """One of the options. Where several fit a text, `parse` takes the first."""

    options: tuple[Part, ...]

    def __init__(self, *options: Part) -> None:
        if not options:
            raise InvalidGrammar("AnyOf needs at least one option")
        self._build(options, options=options)


@dataclass(frozen=True, init=False)
class Maybe(Composition):
    """The part, or nothing."""

    part: Part

    def __init__(self, part: Part) -> None:
        self._build([part], part=part)


@dataclass(frozen=True, init=False)
class Repeat(Composition):
    """The part, from `least` to `most` times, with `separator` between each two."""

    part: Part
    least: int
    most: int | None
    separator: Part

    def __init__(self, part: Part, *, least: int = 0, most: int | None = None, separator: Part = "") -> None:
        check_count(least, "least")
        if most is not None:
            check_count(most, "most", smallest=least)
        if captures_of(separator):
            raise InvalidGrammar("a separator cannot hold a Capture")
        self._build([part, separator], part=part, least=least, most=most, separator=separator)


@dataclass(frozen=True)
class Special(Composition):
    """A special token, by its id or its text. Text that is no special token of the vocabulary is written as text."""

    token: str | int

    def __post_init__(self) -> None:
        if isinstance(self.token, str):
            _check_marker(self.token, "the text of a Special")
        else:
            check_count(self.token, "the id of a Special")


Marker = str | Special


@dataclass(frozen=True, init=False)
class FreeText(Composition):
    """Any text. With `until`, text up to and including the first of those markers.

    With `or_end`, the text may also stop without one.
    """

    until: tuple[Marker, ...]
    or_end: bool

    def __init__(self, until: Marker | Iterable[Marker] | None = None, *, or_end: bool = False) -> None:
        if until is None:
            until = ()
        markers = tuple(until) if isinstance(until, Iterable) and not isinstance(until, str) else (until,)
        if len(markers) > MAX_MARKERS:
            raise LimitExceeded(f"free text has at most {MAX_MARKERS} markers, whatever max_size is")
        for marker in markers:
            _check_marker(marker, "until")
        self._build(markers, until=markers, or_end=or_end)


@dataclass(frozen=True, init=False)
class Capture(Composition):
    """The part, whose value `parse` returns under `name`."""

    name: str
    part: Part

    def __init__(self, name: str, part: Part) -> None:
        if not isinstance(name, str) or not name:
            raise InvalidGrammar("Capture takes a name, then a part")
        self._build([part], name=name, part=part, _captures=(name,))


@dataclass(frozen=True, init=False)
class Reasoning(Composition):
    """Free thinking between two markers, then the answer.

    `opened` says that the prompt already holds `start`. Otherwise the model may write it, or answer at once.
    Once the output has `budget` tokens, the thinking is closed.
    """

    answer: Part
    start: Marker
    end: Marker
    opened: bool
    budget: int | None

    def __init__(
        self,
        answer: Part,
        *,
        start: Marker = "<think>",
        end: Marker = "</think>",
        opened: bool = False,
        budget: int | None = None,
    ) -> None:
        _check_marker(start, "start")
        _check_marker(end, "end")
        if budget is not None:
            check_count(budget, "budget")
        self._build([answer, start, end], answer=answer, start=start, end=end, opened=opened, budget=budget)


def captures_of(part: Part) -> tuple[str, ...]:
    """The names of the outermost captures in a part."""
    return part._captures if isinstance(part, Composition) else ()


def check_marker_text(text: object, what: str) -> str:
    checked = _check_text(text, what)
    if len(checked) > MAX_MARKER_LENGTH:
        raise LimitExceeded(f"{what} has at most {MAX_MARKER_LENGTH} characters, whatever max_size is")
    return checked


def _check_text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise InvalidGrammar(f"{what} is a str, not {_kind(text)}")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise InvalidGrammar(f"{what} holds a lone surrogate, which no output can") from None
    return text


def _check_marker(marker: object, what: str) -> None:
    if isinstance(marker, Special):
        return
    if not check_marker_text(marker, what):
        raise InvalidGrammar(f"{what} cannot be empty")


def check_count(count: object, what: str, smallest: int = 0) -> None:
    if isinstance(count, bool) or not isinstance(count, int) or not smallest <= count <= MAX_COUNT:
        raise InvalidGrammar(f"{what} is an integer from {smallest} to {MAX_COUNT}")


def _check_distinct_captures(parts: Iterable[Part]) -> None:
    seen = set()
    for part in parts:
        for name in captures_of(part):
            if name in seen:
                raise InvalidGrammar(f"two parts of a Sequence capture {name!r}")
            seen.add(name)


def _kind(value: object) -> str:
    return type(value).__name__
