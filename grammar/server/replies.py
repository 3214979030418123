"""Updates from the scheduler as OpenAI's replies, whole or streamed."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import AsyncIterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .. import Vocabulary
from ..api import ReplyReader, RequestError, to_function_call
from .logprobs import for_chat, for_completion
from .runner import TokenLogprobs
from .scheduler import Task, Update

_CALL_KEYS = {"tool_calls", "function_call"}


@dataclass(frozen=True, kw_only=True)
class Reply:
    model: str
    engine: str | None
    vocabulary: Vocabulary
    tasks: Sequence[Task]
    prompt_tokens: int
    readers: Sequence[ReplyReader] | None
    """One for each choice of a chat; None for a completion."""
    as_function_call: bool = False
    """Whether a call goes out in the shape that came before `tool_calls`."""
    headers: Mapping[str, str]

    async def whole(self, updates: AsyncIterator[Update]) -> dict[str, Any]:
        texts: list[list[str]] = [[] for _ in self.tasks]
        logprobs: list[list[TokenLogprobs]] = [[] for _ in self.tasks]
        choices: dict[int, dict[str, Any]] = {}
        async for update in updates:
            texts[update.index].append(update.text)
            logprobs[update.index] += update.logprobs
            if update.finish_reason:
                everything = replace(update, text="".join(texts[update.index]), logprobs=logprobs[update.index])
                choices[update.index] = await self._choice(everything)
        for choice in choices.values():
            if "delta" in choice:
                delta = choice.pop("delta")
                for call in delta.get("tool_calls", ()):
                    del call["index"]
                choice["message"] = {"role": "assistant", "content": None if _CALL_KEYS & delta.keys() else "", **delta}
        return {**self._head(streamed=False), "choices": [choices[i] for i in sorted(choices)], "usage": self.usage()}

    async def events(self, updates: AsyncIterator[Update], *, with_usage: bool) -> AsyncIterator[str]:
        """Server-sent events. A failure after the status line has gone out arrives as an error event."""
        head = self._head(streamed=True)
        for index in range(len(self.readers or ())):
            opening = {"index": index, "delta": {"role": "assistant", "content": ""}, "finish_reason": None}
            yield _event({**head, "choices": [opening]})
        try:
            async for update in updates:
                choice = await self._choice(update)
                if update.finish_reason or update.logprobs or choice.get("delta") or choice.get("text"):
                    yield _event({**head, "choices": [choice]})
        except RequestError as error:
            yield _event(error.body())
        else:
            if with_usage:
                yield _event({**head, "choices": [], "usage": self.usage()})
        yield "data: [DONE]\n\n"

    async def _choice(self, update: Update) -> dict[str, Any]:
        choice: dict[str, Any] = {"index": update.index, "finish_reason": update.finish_reason, "logprobs": None}
        if self.tasks[update.index].job.top_logprobs is not None:
            choice["logprobs"] = (for_completion if self.readers is None else for_chat)(
                update.logprobs, self.vocabulary
            )
        if update.shaped:
            choice["shaped_by_budget"] = True
        if self.readers is None:
            return {**choice, "text": update.text}
        reader = self.readers[update.index]
        delta = await reader.finish(update.text) if update.finish_reason else reader.feed(update.text)
        if update.finish_reason == "stop" and reader.finished_calls:
            choice["finish_reason"] = "tool_calls"
        choice["delta"] = delta
        if self.as_function_call:
            to_function_call(choice)
        return choice

    def _head(self, *, streamed: bool) -> dict[str, Any]:
        chat = "chat.completion.chunk" if streamed else "chat.completion"
        prefix, kind = ("cmpl", "text_completion") if self.readers is None else ("chatcmpl", chat)
        return {
            "id": f"{prefix}-{uuid.uuid4().hex}",
            "object": kind,
            "created": int(time.time()),
            "model": self.model,
            "grammar_engine": self.engine,
        }

    def usage(self) -> dict[str, int]:
        written = sum(task.transcript.token_count for task in self.tasks)
        return {
            "prompt_tokens": self.prompt_tokens,
            "completion_tokens": written,
            "total_tokens": self.prompt_tokens + written,
        }


def _event(payload: dict[str, Any]) -> str:
    return f"data: {json.dumps(payload)}\n\n"
