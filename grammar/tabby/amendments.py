"""TabbyAPI's replies, amended with what its own types cannot say."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from fastapi.encoders import jsonable_encoder

from ..api import to_function_call
from .ticket import Exchange


def amend_reply(reply: Any, exchange: Exchange) -> dict[str, Any]:
    """A whole reply to a request with tools, with custom calls, or in the shape that came before `tool_calls`."""
    amended: dict[str, Any] = jsonable_encoder(reply)
    for choice in amended.get("choices", ()):
        if calls := exchange.calls.get(choice["index"]):
            choice["message"]["tool_calls"] = calls
        if exchange.as_function_call:
            to_function_call(choice)
    return amended


async def amend_events(events: AsyncGenerator[Any, None], exchange: Exchange) -> AsyncIterator[Any]:
    """Streamed events, with the reason for a failure, and with what clients need to put calls together."""
    begun: set[int] = set()
    async with aclosing(events):
        async for event in events:
            # Kobold's tokens come as objects, and everything else as text.
            if not (exchange.has_tools or exchange.failure) or not isinstance(event, str) or event == "[DONE]":
                yield event
                continue
            chunk = json.loads(event)
            if "error" in chunk and exchange.failure is not None:
                chunk = exchange.failure.body()
            for choice in (choice for choice in chunk.get("choices", ()) if "delta" in choice):
                # Older versions leave this out, and the openai client then collects no calls.
                chunk.setdefault("object", "chat.completion.chunk")
                if choice["index"] not in begun:  # A client sends the message back as it has collected it.
                    begun.add(choice["index"])
                    choice["delta"].setdefault("role", "assistant")
                if exchange.as_function_call:
                    to_function_call(choice)
            yield json.dumps(chunk)
