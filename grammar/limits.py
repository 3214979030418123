"""What one constraint may cost, and the counter of that work."""

from __future__ import annotations

from dataclasses import dataclass

from .errors import LimitExceeded


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on a constraint from a stranger. Past one, `LimitExceeded` names it."""

    max_size: int = 8_000_000
    """Characters of schema, pattern or grammar text."""
    max_nesting: int = 256
    """Levels of nesting in a schema, pattern or grammar."""
    max_states: int = 1_000_000
    """Automaton states and expressions that one grammar or one sequence may need."""
    max_parser_items: int = 50_000
    """Parser items at one position of the output."""
    max_compile_work: int = 5_000_000
    """Steps of one compile. A step is roughly 0.2 microseconds."""
    max_mask_work: int = 5_000_000
    """Steps of one mask or one accepted token."""
    max_cache_bytes: int = 256 << 20
    """Memory for what one grammar learns while it runs. When full, it is dropped and learnt again."""


class Work:
    """What is left of `max_compile_work` for a task in Python. `task` is the subject of the error's sentence."""

    __slots__ = ("limits", "steps_left", "task")

    def __init__(self, limits: Limits, task: str = "the constraint") -> None:
        self.limits = limits
        self.task = task
        self.steps_left = limits.max_compile_work

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise LimitExceeded(f"{self.task} takes more than max_compile_work ({self.limits.max_compile_work:,})")
