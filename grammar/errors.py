"""The errors that this package raises about a constraint."""

from __future__ import annotations


class GrammarError(Exception):
    """Root of our errors. `place` is a JSON pointer, or a line and column, where one is known."""

    def __init__(self, message: str, place: str | None = None) -> None:
        super().__init__(message, place)
        self.message = message
        self.place = place

    def __str__(self) -> str:
        return f"{self.place}: {self.message}" if self.place else self.message


class InvalidGrammar(GrammarError):
    """The constraint is malformed, or nothing satisfies it."""


class UnsupportedFeature(GrammarError):
    """The constraint is well formed, but the engine cannot enforce it exactly."""


class LimitExceeded(GrammarError):
    """The constraint costs more than `Limits` allows. The message names the limit."""


class EngineUnavailable(GrammarError):
    """The engine is unknown, not installed or not built."""
