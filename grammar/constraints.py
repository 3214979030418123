"""Constraint values: immutable, hashable, and free of any engine or vocabulary."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from .errors import InvalidGrammar


class Constraint:
    """A set of texts that the model may write."""


@dataclass(frozen=True, init=False)
class JsonSchema(Constraint):
    """JSON that satisfies a schema, given as a dict, a bool, JSON text or a pydantic model."""

    text: str
    whitespace: Literal["flexible", "compact", "spaced"]
    key_order: Literal["schema", "any"]
    extra_keys: bool
    model: Any = field(compare=False, repr=False)

    def __init__(
        self,
        schema: Any,
        *,
        whitespace: Literal["flexible", "compact", "spaced"] = "flexible",
        key_order: Literal["schema", "any"] = "schema",
        extra_keys: bool = True,
    ) -> None:
        model = schema if hasattr(schema, "model_json_schema") else None
        if model is not None:
            schema = model.model_json_schema()
        text = schema if isinstance(schema, str) else json.dumps(schema)
        vars(self).update(text=text, whitespace=whitespace, key_order=key_order, extra_keys=extra_keys, model=model)

    @property
    def schema(self) -> Any:
        """A fresh copy of the schema as plain data."""
        return json.loads(self.text)


@dataclass(frozen=True)
class Regex(Constraint):
    """Text that matches the pattern as a whole."""

    pattern: str


@dataclass(frozen=True, init=False)
class Choice(Constraint):
    """One of some literal texts."""

    options: tuple[str, ...]

    def __init__(self, options: Iterable[str]) -> None:
        vars(self).update(options=tuple(options))
        if not self.options:
            raise InvalidGrammar("a choice needs at least one option")


@dataclass(frozen=True)
class Ebnf(Constraint):
    """A sentence of a context-free grammar. The dialect is detected when not given."""

    text: str
    dialect: Literal["gbnf", "lark", "kbnf"] | None = None


@dataclass(frozen=True)
class Intersection(Constraint):
    """Text that satisfies all parts. Engines refuse it unless every part is regular."""

    parts: tuple[Constraint, ...]
