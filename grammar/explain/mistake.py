"""What the lint reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Mistake:
    """Something in a constraint that compiles, but probably does not do what its author meant."""

    code: str
    """Its kind, such as "unused_rule"."""
    place: str
    """A JSON pointer, or a line and column."""
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.place}: {self.message}; {self.remedy}"
