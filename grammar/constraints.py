"""Constraint values: immutable, hashable, and free of any engine or vocabulary."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from .errors import InvalidGrammar
from .schema.text import has_surrogate, write_schema

Whitespace = Literal["flexible", "compact", "spaced"]
KeyOrder = Literal["flexible", "schema", "any"]


class Constraint:
    """A set of texts that the model may write."""


@dataclass(frozen=True, init=False)
class JsonSchema(Constraint):
    """JSON that satisfies a schema, given as a dict, a bool, JSON text, a pydantic model or a TypeAdapter."""

    text: str
    whitespace: Whitespace | int
    """A number allows any run of up to that many whitespace characters."""
    key_order: KeyOrder
    extra_keys: bool | None
    """None keeps undeclared keys out of the objects that list keys, unless their schema asks for more."""
    model: Any = field(repr=False)

    def __init__(
        self,
        schema: Any,
        *,
        whitespace: Whitespace | int = "flexible",
        key_order: KeyOrder = "flexible",
        extra_keys: bool | None = None,
    ) -> None:
        if type(whitespace) is not int or not 0 <= whitespace < 2**31:
            _check_option("whitespace", whitespace, get_args(Whitespace))
        _check_option("key_order", key_order, get_args(KeyOrder))
        if not isinstance(extra_keys, bool | None):
            raise InvalidGrammar(f"extra_keys is True, False or None, not {extra_keys!r}")
        model = None
        if hasattr(schema, "model_json_schema") or hasattr(schema, "validate_json"):
            from .schema.pydantic_models import schema_of

            model = schema if isinstance(schema, type) or hasattr(schema, "validate_json") else type(schema)
            schema = schema_of(model)
        text = write_schema(schema)
        vars(self).update(text=text, whitespace=whitespace, key_order=key_order, extra_keys=extra_keys, model=model)

    @property
    def schema(self) -> Any:
        """A fresh copy of the schema as plain data."""
        return json.loads(self.text)


@dataclass(frozen=True)
class Regex(Constraint):
    """Text that matches the pattern as a whole."""

    pattern: str

    def __post_init__(self) -> None:
        _check_text("a pattern", self.pattern)


@dataclass(frozen=True, init=False)
class Choice(Constraint):
    """One of some literal texts."""

    options: tuple[str, ...]

    def __init__(self, options: Iterable[str]) -> None:
        if isinstance(options, str | bytes | Mapping) or not isinstance(options, Iterable):
            raise InvalidGrammar(f"a choice takes a list of strings, not {type(options).__name__}")
        vars(self).update(options=tuple(options))
        if not self.options:
            raise InvalidGrammar("a choice needs at least one option")
        for index, option in enumerate(self.options):
            _check_text(f"option {index} of the choice", option)


@dataclass(frozen=True)
class Ebnf(Constraint):
    """A sentence of a context-free grammar. The dialect is detected when not given."""

    text: str
    dialect: Literal["gbnf", "lark", "kbnf"] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.text, Mapping):
            raise InvalidGrammar("a grammar is a str; this looks like a JSON Schema, so send it as one")
        _check_text("a grammar", self.text)
        _check_option("dialect", self.dialect, ("gbnf", "lark", "kbnf", None))


@dataclass(frozen=True)
class Intersection(Constraint):
    """Text that satisfies all parts. Engines refuse it unless every part is regular."""

    parts: tuple[Constraint, ...]

    def __post_init__(self) -> None:
        parts = tuple(self.parts) if isinstance(self.parts, Iterable) else ()
        if not parts or not all(isinstance(part, Constraint) for part in parts):
            raise InvalidGrammar("an intersection takes a list of one or more constraints")
        vars(self).update(parts=parts)


def _check_option(name: str, value: object, allowed: tuple[str | None, ...]) -> None:
    if value not in allowed:
        raise InvalidGrammar(f"{name} is one of {', '.join(map(repr, allowed))}, not {value!r}")


def _check_text(what: str, text: object) -> None:
    if not isinstance(text, str):
        raise InvalidGrammar(f"{what} is a str, not {type(text).__name__}")
    if has_surrogate(text):
        raise InvalidGrammar(f"{what} holds a lone surrogate, which is not a character")
