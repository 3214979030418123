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
        calls = [{key: value for key, value in each.items() if key != "index"} for each in pieces.pop("tool_calls", ())]
        ticket.exchange.calls[call["task_idx"]] = calls
        return report(chunk, {**pieces, **texts}, "")

    replace(_COLLECTOR, run_choice)


async def _deltas(
    container: Any, exchange: Exchange, call: dict[str, Any]
) -> AsyncGenerator[tuple[dict[str, Any], dict[str, Any]], None]:
    """Each chunk that the container generates, with what it adds to the reply."""
    assert exchange.prepared is not None
    reader = ReplyReader(exchange.prepared.request.reply, stream_calls=call["streaming_mode"])
    shown = _WithoutHeader(getattr(container, "reasoning_suppress_header", None))
    begun_calls = 0
    logprobs: list[Any] = []
    in_content = False
    passed_on = {name: call[name] for name in ("request_id", "prompt", "params", "disconnect_handler", "mm_embeddings")}
    async with aclosing(container.stream_generate(**passed_on)) as chunks:
        async for chunk in chunks:
            last = bool(chunk.get("finish_reason"))
            text = chunk.get("text", "")
            delta = await reader.finish(text) if last else reader.feed(text)
            is_past_thinking = last or "content" in delta or "tool_calls" in delta
            delta["reasoning_content"] = shown.feed(delta.get("reasoning_content", ""), last=is_past_thinking)
            # Logprobs are given for the content alone, and wait for any that the reader holds back.
            if in_content:
                logprobs += chunk.get("logprobs_content", ())
            elif delta.get("content"):
                in_content, logprobs = True, _logprobs_from(delta["content"], chunk)
            if delta.get("content"):
                delta["logprobs"], logprobs = logprobs, []
            begun_calls += sum("id" in each for each in delta.get("tool_calls", ()))
            if begun_calls and chunk.get("finish_reason") == "stop":  # A stop string may have cut a call off.
                chunk = {**chunk, "finish_reason": "tool_calls" if begun_calls == reader.finished_calls else "length"}
            yield chunk, delta
            if last:
                return


def _logprobs_from(content: str, chunk: dict[str, Any]) -> list[Any]:
    """Those of the tokens from `content` on. TabbyAPI merges chunks when it is busy, so thinking may come first."""
    entries = chunk.get("logprobs_content", [])
    start = chunk.get("text", "").rfind(content)
    ends = accumulate(len(entry.token) for entry in entries)
    return [entry for entry, end in zip(entries, ends, strict=True) if end > start]


class _WithoutHeader:
    """Drops the words with which some models open their thinking, as TabbyAPI's `reasoning_suppress_header` asks."""

    def __init__(self, header: str | None) -> None:
        self._header = header or ""
        self._held = ""

    def feed(self, thinking: str, *, last: bool) -> str:
        self._held += thinking
        if self._header.startswith(self._held) and not last:
            return ""
        shown, self._header, self._held = self._held.removeprefix(self._header), "", ""
        return shown
