"""OpenAI's `functions` and `function_call`, which came before tools and allow one call a turn."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..api import RequestError
from .bodies import ChatBody, CompletionBody, Message, NamedFunction, PastCall

_OLDER_NAMES = {"tools": "functions", "tool_choice": "function_call"}


def uses_functions(body: ChatBody | CompletionBody) -> bool:
    """Whether the client expects a `function_call` in the reply, and not `tool_calls`."""
    return isinstance(body, ChatBody) and bool(body.functions) and not body.tools


def in_todays_fields(body: ChatBody) -> ChatBody:
    changes: dict[str, Any] = {"messages": list(_with_call_ids(body.messages))}
    if body.functions:
        changes["tools"] = [*(body.tools or ()), *body.functions]
    if uses_functions(body):
        changes["parallel_tool_calls"] = False
    if body.function_call and body.tool_choice in (None, "auto"):
        wanted = body.function_call
        choice = {"type": "function", "name": wanted.name} if isinstance(wanted, NamedFunction) else wanted
        changes |= {"tool_choice": choice, "function_call": None}
    return body.model_copy(update=changes)


@contextmanager
def blaming_functions(body: ChatBody | CompletionBody) -> Iterator[None]:
    """An error names the field that the client sent."""
    try:
        yield
    except RequestError as error:
        if uses_functions(body) and error.field in _OLDER_NAMES:
            error.field = _OLDER_NAMES[error.field]
        raise


def _with_call_ids(messages: list[Message]) -> Iterator[Message]:
    """A function's result answers the latest call."""
    call_id = ""
    for index, message in enumerate(messages):
        if message.function_call and not message.tool_calls:
            call_id = f"call{index:05}"
            yield message.model_copy(update={"tool_calls": [PastCall(id=call_id, function=message.function_call)]})
        elif message.role == "function":
            yield message.model_copy(update={"role": "tool", "tool_call_id": call_id})
        else:
            yield message
