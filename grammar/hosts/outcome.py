"""What the caller learns about a constrained sequence."""

from __future__ import annotations

from dataclasses import dataclass

from ..errors import GrammarError


class GenerationFailed(GrammarError):
    """A sequence had to end early: a setting collided with the constraint, or a matcher raised."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a sequence stands. Output that merely hit the host's token limit is incomplete, with no error."""

    complete: bool
    """Whether the text satisfies the constraint."""
    error: GrammarError | None = None
    """Why the sequence ended early. The text can still be complete, as when a minimum length was out of reach."""
    was_shaped: bool = False
    """Whether `max_tokens` took an option away from the model."""
