"""TabbyAPI's streamed events, with the reason for a failure."""

from __future__ import annotations

import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from .ticket import Exchange


async def amend_events(events: AsyncGenerator[Any, None], exchange: Exchange) -> AsyncIterator[Any]:
    async with aclosing(events):
        async for event in events:
            # Kobold's tokens come as objects, and everything else as text.
            if not (exchange.tool_calls or exchange.failure) or not isinstance(event, str) or event == "[DONE]":
                yield event
                continue
            chunk = json.loads(event)
            if "error" in chunk and exchange.failure is not None:
                chunk = exchange.failure.body()
            if any("delta" in choice for choice in chunk.get("choices", ())):
                # Older versions leave this out, and the openai client then collects no calls.
                chunk.setdefault("object", "chat.completion.chunk")
            yield json.dumps(chunk)
