"""TabbyAPI's replies, with the tool calls that we enforced and the reason for a failure."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from ..api import ReplyReader, RequestError
from .ticket import Exchange


async def amend_response(response: Any, exchange: Exchange) -> Any:
    tool_calls = exchange.tool_calls
    if tool_calls is None:
        return response
    body = response.model_dump()
    for choice in body["choices"]:
        if "message" in choice:
            await _sort(choice, choice["message"], ReplyReader(tool_calls=tool_calls))
    return body


async def amend_events(events: AsyncGenerator[str, None], exchange: Exchange) -> AsyncIterator[str]:
    tool_calls = exchange.tool_calls
    readers: dict[int, ReplyReader] = defaultdict(lambda: ReplyReader(tool_calls=tool_calls))
    async with aclosing(events):
        async for event in events:
            if event == "[DONE]" or not (tool_calls or exchange.failure):
                yield event
                continue
            chunk = json.loads(event)
            if "error" in chunk and exchange.failure is not None:
                chunk = exchange.failure.body()
            for choice in chunk.get("choices", ()):
                if "delta" in choice:
                    # Older versions leave this out, and the openai client then collects no calls.
                    chunk.setdefault("object", "chat.completion.chunk")
                    try:
                        await _sort(choice, choice["delta"], readers[choice["index"]])
                    except RequestError as error:
                        chunk = error.body()
            yield json.dumps(chunk)


async def _sort(choice: dict[str, Any], message: dict[str, Any], reader: ReplyReader) -> None:
    """Move calls from the content of a message, or of a delta, to its `tool_calls`."""
    text = message.pop("content", None) or ""
    message.update(await reader.finish(text) if choice.get("finish_reason") else reader.feed(text))
    if message.get("tool_calls") and choice["finish_reason"] == "stop":
        choice["finish_reason"] = "tool_calls"
