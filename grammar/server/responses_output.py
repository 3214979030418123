"""A reply as the output items and events of OpenAI's Responses API."""

from __future__ import annotations

import json
import time
import uuid
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from ..api import RequestError
from .replies import Reply
from .responses_body import ResponsesBody
from .scheduler import Update

Event = dict[str, Any]


@dataclass(frozen=True)
class _Kind:
    """A type of output item."""

    type: str
    id_prefix: str
    stream: str
    """The name of the events that carry its text."""
    key: str = "text"
    """Where that text goes, in the item or in its one part."""
    part: dict[str, Any] | None = None
    fixed: dict[str, Any] = field(default_factory=dict)


# By the key in a chat's delta, or in one of its tool calls.
_WORDS = {
    "reasoning_content": _Kind("reasoning", "rs", "reasoning_text", part={}, fixed={"summary": []}),
    "content": _Kind("message", "msg", "output_text", part={"annotations": []}, fixed={"role": "assistant"}),
}
_CALLS = {
    "function": _Kind("function_call", "fc", "function_call_arguments", "arguments"),
    "custom": _Kind("custom_tool_call", "ctc", "custom_tool_call_input", "input"),
}


class _OpenItem:
    """The item that is being written."""

    def __init__(self, kind: _Kind, output_index: int, call_index: int | None, **fields: str) -> None:
        self.kind = kind
        self.call_index = call_index
        self._head = {"id": f"{kind.id_prefix}_{uuid.uuid4().hex}", "type": kind.type, **kind.fixed, **fields}
        self._place = {"output_index": output_index, "item_id": self._head["id"]}
        if kind.part is not None:
            self._place["content_index"] = 0
        self._about_text: Event = {"logprobs": []} if kind.type == "message" else {}
        self._pieces: list[str] = []

    def begin(self) -> Iterator[Event]:
        empty: Event = {self.kind.key: ""} if self.kind.part is None else {"content": []}
        yield self._item_event("added", {**self._head, "status": "in_progress", **empty})
        if self.kind.part is not None:
            yield self._event("content_part.added", part=self._part())

    def add(self, text: str) -> Event:
        self._pieces.append(text)
        return self._event(f"{self.kind.stream}.delta", delta=text, **self._about_text)

    def end(self, status: str) -> Iterator[Event]:
        yield self._event(f"{self.kind.stream}.done", **self._text(), **self._about_text)
        if self.kind.part is not None:
            yield self._event("content_part.done", part=self._part())
        yield self._item_event("done", self.item(status))

    def item(self, status: str) -> Event:
        return {
            **self._head,
            "status": status,
            **(self._text() if self.kind.part is None else {"content": [self._part()]}),
        }

    def _text(self) -> Event:
        return {self.kind.key: "".join(self._pieces)}

    def _part(self) -> Event:
        return {"type": self.kind.stream, **(self.kind.part or {}), **self._text()}

    def _event(self, name: str, **fields: Any) -> Event:
        return {"type": f"response.{name}", **self._place, **fields}

    def _item_event(self, name: str, item: Event) -> Event:
        return {"type": f"response.output_item.{name}", "output_index": self._place["output_index"], "item": item}


class ResponsesOutput:
    def __init__(self, body: ResponsesBody, reply: Reply, count_tokens: Callable[[str], int]) -> None:
        assert reply.readers is not None
        self._reply = reply
        self._reader = reply.readers[0]
        self._count_tokens = count_tokens
        self._items: list[Event] = []
        self._open: _OpenItem | None = None
        self._head = {
            "id": f"resp_{uuid.uuid4().hex}",
            "object": "response",
            "created_at": int(time.time()),
            "model": reply.model,
            "grammar_engine": reply.engine,
            "store": False,
            "error": None,
            "incomplete_details": None,
            "tools": body.tools or [],
            "tool_choice": body.tool_choice or "auto",
            "parallel_tool_calls": body.parallel_tool_calls is not False,
            **body.model_dump(include={"instructions", "max_output_tokens", "metadata", "temperature", "top_p"}),
        }

    async def whole(self, updates: AsyncIterator[Update]) -> Event:
        every = [update async for update in updates]
        delta = await self._reader.finish("".join(update.text for update in every))
        *_, last = *self._add(delta), *self._finish(every[-1])
        response: Event = last["response"]
        return response

    async def events(self, updates: AsyncIterator[Update]) -> AsyncIterator[str]:
        """Server-sent events. A failure after the status line has gone out arrives as an error event."""
        number = 0
        async for event in self._events(updates):
            yield f"event: {event['type']}\ndata: {json.dumps({**event, 'sequence_number': number})}\n\n"
            number += 1

    async def _events(self, updates: AsyncIterator[Update]) -> AsyncIterator[Event]:
        for name in ("created", "in_progress"):
            yield self._response_event(name, status="in_progress")
        try:
            async for update in updates:
                if update.finish_reason:
                    events = [*self._add(await self._reader.finish(update.text)), *self._finish(update)]
                else:
                    events = list(self._add(self._reader.feed(update.text)))
                for event in events:
                    yield event
        except RequestError as error:
            # The API has the details at the top, but the openai client raises only for those under "error".
            details = error.body()["error"]
            yield {**details, "type": "error", "error": details}
            yield self._response_event("failed", error={"code": "server_error", "message": details["message"]})

    def _add(self, delta: dict[str, Any]) -> Iterator[Event]:
        for key, kind in _WORDS.items():
            if delta.get(key):
                yield from self._write(kind, delta[key])
        for call in delta.get("tool_calls", ()):
            key = next(key for key in _CALLS if key in call)
            names = {"call_id": call.get("id", ""), "name": call[key].get("name", "")}
            yield from self._write(_CALLS[key], call[key].get(_CALLS[key].key, ""), call["index"], **names)

    def _write(self, kind: _Kind, text: str, call_index: int | None = None, **fields: str) -> Iterator[Event]:
        if self._open is None or (self._open.kind, self._open.call_index) != (kind, call_index):
            yield from self._close("completed")
            self._open = _OpenItem(kind, len(self._items), call_index, **fields)
            yield from self._open.begin()
        if text:
            yield self._open.add(text)

    def _close(self, status: str) -> Iterator[Event]:
        if self._open is not None:
            yield from self._open.end(status)
            self._items.append(self._open.item(status))
            self._open = None

    def _finish(self, last: Update) -> Iterator[Event]:
        if self._open is None:  # Clients look for a message, be it empty.
            yield from self._write(_WORDS["content"], "")
        status = "incomplete" if last.finish_reason == "length" else "completed"
        last_call = self._open.call_index if self._open else None
        yield from self._close(
            "completed" if last_call is not None and last_call < self._reader.finished_calls else status
        )
        fields: Event = {"usage": self._usage()}
        if status == "incomplete":
            fields["incomplete_details"] = {"reason": "max_output_tokens"}
        if last.shaped:
            fields["shaped_by_budget"] = True
        yield self._response_event(status, **fields)

    def _response_event(self, name: str, **fields: Any) -> Event:
        response = {**self._head, "status": name, "output": list(self._items), **fields}
        return {"type": f"response.{name}", "response": response}

    def _usage(self) -> Event:
        usage = self._reply.usage()
        thinking = "".join(item["content"][0]["text"] for item in self._items if item["type"] == "reasoning")
        return {
            "input_tokens": usage["prompt_tokens"],
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": usage["completion_tokens"],
            "output_tokens_details": {
                "reasoning_tokens": min(self._count_tokens(thinking), usage["completion_tokens"])
            },
            "total_tokens": usage["total_tokens"],
        }
