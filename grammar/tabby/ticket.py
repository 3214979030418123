"""How a compiled constraint travels through TabbyAPI, from the route to the aggregator."""

from __future__ import annotations

import weakref
from dataclasses import dataclass, field
from typing import Any, NoReturn

from ..api import GrammarFields, PreparedRequest, RequestError
from ..hosts.exllama.aggregator import Aggregator
from ..hosts.outcome import GenerationFailed


@dataclass
class Exchange:
    """The state of one HTTP request, shared by its choices."""

    fields: GrammarFields
    prepared: PreparedRequest | None = None
    tokenizer: weakref.ref[Any] | None = None
    """The one that the constraint was compiled for."""
    calls: dict[int, list[dict[str, Any]]] = field(default_factory=dict)
    """Those of each choice of a whole reply. TabbyAPI's own type holds only calls of functions."""
    failure: RequestError | None = None
    """Why a choice ended early. TabbyAPI would only say that the request was aborted."""

    @property
    def has_tools(self) -> bool:
        return bool(self.fields.tools or self.fields.functions)

    @property
    def as_function_call(self) -> bool:
        return self.prepared is not None and self.prepared.request.as_function_call

    def fail(self, reason: RequestError) -> NoReturn:
        """End the request. TabbyAPI logs what is raised, so the reason, which may quote the output, goes around it."""
        self.failure = reason
        raise GenerationFailed(f"tabby-grammar ended the request: {reason.code}")


class Ticket(dict[str, str]):
    """Stands in the request's `json_schema`, the one field that every TabbyAPI hands to its aggregator.

    To TabbyAPI, which logs it and copies it for each choice, it is a small schema.
    """

    def __init__(self, exchange: Exchange) -> None:
        super().__init__({"$comment": "enforced by tabby-grammar"})
        self.exchange = exchange
        self.aggregator: Aggregator[Any] | None = None

    def __deepcopy__(self, memo: object) -> Ticket:
        return Ticket(self.exchange)
