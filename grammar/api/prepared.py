"""What a server gets back for a request whose constraint compiled."""

from __future__ import annotations

import json
from dataclasses import dataclass

from ..compiler import CompiledGrammar
from .request import GrammarRequest

LEFT_OUT_HEADER = "X-Grammar-Left-Out"
# nginx's default leaves 4 kB for all the headers of a reply.
_HEADER_BYTES, _TEXT_CHARACTERS = 2000, 300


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
    def left_out(self) -> list[dict[str, str]]:
        """The `place` in the request and the `reason` for each part of the tools that is not enforced."""
        return [{"place": self.request.as_sent(part.place), "reason": part.reason} for part in self.request.left_out]

    @property
    def headers(self) -> dict[str, str]:
        """Response headers that say which engine served the request, and what it left out."""
        headers = {"X-Grammar-Engine": self.engine, LEFT_OUT_HEADER: _one_short_line(self.left_out)}
        return {name: value for name, value in headers.items() if value}


def _one_short_line(parts: list[dict[str, str]]) -> str:
    """A JSON array in printable ASCII, whatever the request held. Where it is cut, its last item counts the rest."""
    items: list[str] = []
    room = _HEADER_BYTES
    for index, part in enumerate(parts):
        item = json.dumps({key: text[:_TEXT_CHARACTERS] for key, text in part.items()})
        if (room := room - len(item) - 2) < 0:
            items.append(json.dumps({"more": len(parts) - index}))
            break
        items.append(item)
    return f"[{', '.join(items)}]" if items else ""
