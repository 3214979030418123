"""OpenAI's `functions` and `function_call`, which came before tools and allow one call a turn."""

from __future__ import annotations

from typing import Any

from .fields import GrammarFields, NamedFunction
from .refusal import RequestError


def uses_functions(fields: GrammarFields) -> bool:
    """Whether the client expects a `function_call` in the reply, and not `tool_calls`."""
    return bool(fields.functions) and not fields.tools


def in_todays_fields(fields: GrammarFields) -> GrammarFields:
    changes: dict[str, Any] = {"functions": None, "function_call": None}
    if fields.functions:
        changes["tools"] = [*(fields.tools or ()), *fields.functions]
    if uses_functions(fields):
        changes["parallel_tool_calls"] = False
    wanted = fields.function_call
    if wanted and fields.tool_choice in (None, "auto"):
        changes["tool_choice"] = (
            {"type": "function", "name": wanted.name} if isinstance(wanted, NamedFunction) else wanted
        )
    elif isinstance(wanted, NamedFunction):
        message = "conflicts with tool_choice; send only one of them"
        raise RequestError(message, field="function_call", code="conflicting_fields")
    return fields.model_copy(update=changes)


def to_function_call(choice: dict[str, Any]) -> None:
    """Rewrite a choice of a chat reply, whole or streamed, for a client that sent `functions`."""
    message = choice.get("message") or choice.get("delta") or {}
    for call in message.pop("tool_calls", None) or ():
        if not call.get("index"):
            message.setdefault("function_call", call["function"])
    if choice.get("finish_reason") == "tool_calls":
        choice["finish_reason"] = "function_call"
