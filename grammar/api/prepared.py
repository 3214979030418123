"""What a server gets back for a request whose constraint compiled."""

from __future__ import annotations

from dataclasses import dataclass

from ..compiler import CompiledGrammar
from .request import GrammarRequest


@dataclass(frozen=True)
class PreparedRequest:
    request: GrammarRequest
    grammar: CompiledGrammar | None = None
    """Hand this to a host adapter. None when the request has no constraint."""
    budget: int | None = None
    """The adapter's `max_tokens`: set when the request wants its output complete within the limit."""

    @property
    def engine(self) -> str | None:
        return self.grammar.engine if self.grammar else None

    @property
    def headers(self) -> dict[str, str]:
        """Response headers that say which engine served the request."""
        return {"X-Grammar-Engine": self.engine} if self.engine else {}
