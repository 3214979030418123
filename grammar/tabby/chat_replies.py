"""Constrained chat replies, read as their grammar wrote them.

TabbyAPI's own reader takes a marker for one wherever it stands, even inside a JSON string.
"""

from __future__ import annotations

import inspect
from collections import defaultdict
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import wraps
from itertools import accumulate
from typing import Any

from ..api import ReplyReader, RequestError
from .seams import SeamMoved, replace, seam
from .thinking import UntilAnswerChannel, UntilTrigger, WithoutHeader
from .ticket import Exchange, Ticket

_CHAT = "endpoints.OAI.utils.chat_completion"
_COLLECTOR = f"{_CHAT}:_chat_stream_collector"
_PARAMETERS = (
    *("task_idx", "gen_queue", "request_id", "prompt", "params"),
    *("mm_embeddings", "streaming_mode", "disconnect_handler"),
)
# TabbyAPI reads a whole reply's parts under these keys, and a streamed one's with "delta_" in front.
_PARTS = ("reasoning_content", "content", "tool_calls")
_LOGPROBS = "logprob_response"


def hook_chat_replies() -> None:
    """Take the place of the task that runs one choice, for requests that have a constraint."""
    stock = seam(_COLLECTOR, *_PARAMETERS)
    source = inspect.getsource(stock)
    for key in (*_PARTS, *(f"delta_{part}" for part in _PARTS), _LOGPROBS):
        if f'"{key}"' not in source:
            raise SeamMoved(_COLLECTOR, f"does not write {key!r}")
    models, make_logprobs = seam("common.model"), seam(f"{_CHAT}:ChatCompletionLogprobs")

    @wraps(stock)
    async def run_choice(*args: Any, **kwargs: Any) -> Any:
        bound = inspect.signature(stock).bind(*args, **kwargs)
        bound.apply_defaults()
        call = bound.arguments
        if not isinstance(ticket := call["params"].json_schema, Ticket):
            return await stock(*args, **kwargs)

        def report(chunk: dict[str, Any], parts: dict[str, Any], prefix: str) -> dict[str, Any]:
            named = {prefix + part: parts.get(part) for part in _PARTS}
            logprobs = make_logprobs(content=parts["logprobs"]) if parts.get("logprobs") else None
            return {**chunk, **named, "index": call["task_idx"], _LOGPROBS: logprobs}

        pieces: dict[str, list[Any]] = defaultdict(list)
        chunk: dict[str, Any] = {}
        try:
            async with aclosing(_deltas(models.container, ticket.exchange, call)) as deltas:
                async for chunk, delta in deltas:
                    if call["streaming_mode"]:
                        await call["gen_queue"].put(report(chunk, delta, "delta_"))
                        continue
                    for part, value in delta.items():
                        pieces[part] += [value] if isinstance(value, str) else value
        except Exception as error:  # TabbyAPI expects a failure as the result.
            if isinstance(error, RequestError):
                ticket.exchange.failure = error
            return await call["gen_queue"].put(error) if call["streaming_mode"] else error
        texts = {part: "".join(pieces[part]) for part in ("reasoning_content", "content")}
        return report(chunk, {**pieces, **texts}, "")

    replace(_COLLECTOR, run_choice)


async def _deltas(
    container: Any, exchange: Exchange, call: dict[str, Any]
) -> AsyncGenerator[tuple[dict[str, Any], dict[str, Any]], None]:
    """Each chunk that the container generates, with what it adds to the reply."""
    assert exchange.prepared is not None
    request = exchange.prepared.request
    front = UntilAnswerChannel(*exchange.channels) if exchange.channels else UntilTrigger(exchange.trigger)
    reader = ReplyReader(reasoning=request.reasoning, tool_calls=request.tool_calls)
    shown = WithoutHeader(getattr(container, "reasoning_suppress_header", None))
    logprobs: list[Any] = []
    in_content = False
    passed_on = {name: call[name] for name in ("request_id", "prompt", "params", "disconnect_handler", "mm_embeddings")}
    async with aclosing(container.stream_generate(**passed_on, filter_trigger=exchange.trigger)) as chunks:
        async for chunk in chunks:
            last = bool(chunk.get("finish_reason"))
            thinking, text = front.split(chunk.get("text", ""))
            delta = await reader.finish(text) if last else reader.feed(text)
            thinking += delta.get("reasoning_content", "")
            delta["reasoning_content"] = shown.feed(thinking, last=last or bool(delta.get("content")))
            # Logprobs are given for the content alone, and wait for any that the reader holds back.
            if in_content:
                logprobs += chunk.get("logprobs_content", ())
            elif delta.get("content"):
                in_content, logprobs = True, _logprobs_from(delta["content"], chunk)
            if delta.get("content"):
                delta["logprobs"], logprobs = logprobs, []
            if delta.get("tool_calls") and chunk["finish_reason"] == "stop":
                chunk = {**chunk, "finish_reason": "tool_calls"}
            yield chunk, delta
            if last:
                return


def _logprobs_from(content: str, chunk: dict[str, Any]) -> list[Any]:
    """Those of the tokens from `content` on. TabbyAPI merges chunks when it is busy, so thinking may come first."""
    entries = chunk.get("logprobs_content", [])
    start = chunk.get("text", "").rfind(content)
    ends = accumulate(len(entry.token) for entry in entries)
    return [entry for entry, end in zip(entries, ends, strict=True) if end > start]
