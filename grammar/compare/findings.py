"""What a comparison finds. Times are nanoseconds."""

from __future__ import annotations

from dataclasses import dataclass, field

OUTCOMES = ("passed", "refused", "blocked valid", "let invalid through", "timed out", "crashed")
CAUSES = ("whitespace", "key order", "undeclared keys")


@dataclass
class Result:
    """One engine on one case."""

    outcome: str = "passed"
    detail: str = ""
    first: int | None = None
    """From the constraint to the first mask. None if it did not compile."""
    cold: list[int] = field(default_factory=list)
    """Mask and accept for each token of the first valid text, on a grammar just compiled."""
    warm: list[int] = field(default_factory=list)
    """The same text again, with a new matcher."""
    blocked: list[str] = field(default_factory=list)
    """Each valid text that cannot be generated, up to the token that is missing from the mask."""
    let_through: list[str] = field(default_factory=list)
    causes: list[list[str]] = field(default_factory=list)
    """For each blocked text, those of `CAUSES` that explain it."""


@dataclass(frozen=True)
class Difference:
    """The first position at which two engines allow different tokens, the whitespace between JSON's tokens aside."""

    engines: tuple[str, str]
    position: int
    text_so_far: str
    counts: tuple[int, int]
    """How many tokens only the one allows, and only the other."""
    examples: tuple[list[str], list[str]]


@dataclass
class Generation:
    seed: int
    text: str = ""
    tokens: int = 0
    seconds: float = 0
    finished: bool = False
    valid: bool | None = False
    error: str = ""


@dataclass
class CaseReport:
    id: str
    valid_texts: int = 0
    invalid_texts: int = 0
    results: dict[str, Result] = field(default_factory=dict)
    differences: list[Difference] = field(default_factory=list)
    whitespace_only: list[tuple[str, str]] = field(default_factory=list)
    """The pairs of engines whose masks differ, but in whitespace alone."""
    generations: dict[str, list[Generation]] = field(default_factory=dict)
