"""One compile: who does it, what it may cost, and what happens to a part that cannot be enforced."""

from __future__ import annotations

from dataclasses import dataclass

from tabby_grammar.errors import UnsupportedFeature
from tabby_grammar.limits import Limits


@dataclass(frozen=True)
class Request:
    engine: str
    limits: Limits
    lenient: bool

    def refusal(self, what: str, place: str | None = None) -> UnsupportedFeature:
        return UnsupportedFeature(f"{self.engine} cannot enforce {what}", place)

    def waive(self, what: str, place: str | None = None) -> None:
        """Refuse a part of the constraint or, when lenient, warn that the caller goes on without it."""
        error = self.refusal(what, place)
        if not self.lenient:
            raise error
        from loguru import logger

        logger.warning("Left out because of lenient=True: {}", error)
