"""Generated text, sorted as it streams into thinking, content and tool calls."""

from __future__ import annotations

import asyncio
import json
import re
import secrets
import string
from typing import Any

from ..compose import TOOL_FORMATS, ChatReply, FreeText, Reasoning, Special, ToolCalls
from ..compose.tools.calls import Tool
from ..compose.tools.reading import ArgumentText, CallBegun, CallEnded, Event, TurnReader, Words
from ..compose.tools.turns import Begun, Turn
from .refusal import blaming
from .thinking_gap import ThinkingGap

# Mistral's chat templates take back only ids of this shape, and the others take any.
_ID_CHARACTERS, _ID_LENGTH = string.ascii_letters + string.digits, 9
_BEFORE_INPUT = re.compile(r'[^:]*:\s*"')
_WHOLE_CHARACTERS = re.compile(
    r'(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB])[0-9a-fA-F]{4}|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4})*'
)


class ReplyReader:
    """Turns the text of one sequence into the deltas of an OpenAI chat reply.

    It reads a `ChatReply`, or else `reasoning` around `tool_calls` or an answer. With `stream_calls`, a call's
    arguments come as they are written; without, whole calls come last. Special tokens must appear in the text as they
    are spelled, the end token aside.
    """

    def __init__(
        self,
        reply: ChatReply | None = None,
        *,
        reasoning: Reasoning | None = None,
        tool_calls: ToolCalls | None = None,
        stream_calls: bool = False,
    ) -> None:
        if reply is not None and (reasoning or tool_calls):
            raise TypeError("a ChatReply has its own reasoning and tool calls")
        turn = reply or _turn_of(reasoning, tool_calls)
        self._reader = TurnReader(turn, hold_calls=not stream_calls)
        self._streams_calls = stream_calls
        self._gap = None if turn.answer is None else ThinkingGap(turn.answer)
        self._after_thinking = ""
        self._may_compile = bool(self._gap and (self._gap.may_matter or turn.calls))
        self._ids: list[str] = []
        self._tool: Tool | None = None
        self._input = _InputReader()
        self.finished_calls = 0
        """How many calls were written to their end."""

    def feed(self, text: str) -> dict[str, Any]:
        """The delta that `text` makes certain: any of `reasoning_content`, `content` and streamed `tool_calls`."""
        return self._delta(self._reader.feed(text), last=False)

    async def finish(self, text: str = "") -> dict[str, Any]:
        """The last delta, with what was held back. What takes a grammar to decide is done off the event loop."""
        return await asyncio.to_thread(self._finish, text) if self._may_compile else self._finish(text)

    def _finish(self, text: str) -> dict[str, Any]:
        with blaming("tools", tools=True):
            return self._delta(self._reader.finish(text), last=True)

    def _delta(self, events: list[Event], *, last: bool) -> dict[str, Any]:
        texts = {"reasoning": "", "content": "", "answer": ""}
        calls: list[dict[str, Any]] = []
        for event in events:
            match event:
                case Words():
                    texts[event.kind] += event.text
                case CallBegun():
                    self._tool, self._input = event.tool, _InputReader()
                    if self._streams_calls:
                        calls.append(self._begin_call(event.id))
                case ArgumentText() if self._streams_calls:
                    self._add_arguments(calls, event.json)
                case CallEnded(call=call):
                    self.finished_calls += 1
                    if not self._streams_calls:
                        calls.append(self._begin_call(call.id))
                        self._add_arguments(calls, call.arguments)
        content = texts["content"] + self._answer(texts["answer"], last=last)
        delta = {"reasoning_content": texts["reasoning"], "content": content, "tool_calls": calls}
        return {key: value for key, value in delta.items() if value}

    def _answer(self, text: str, *, last: bool) -> str:
        """The next text of an answer, once it is known where the whitespace after the thinking ends."""
        if self._gap is None:
            return text
        self._after_thinking += text
        answer = self._gap.answer_in(self._after_thinking) if last else self._gap.answer_begun_in(self._after_thinking)
        if answer is not None:
            self._gap = None
        return answer or ""

    def _begin_call(self, call_id: str | None) -> dict[str, Any]:
        assert self._tool is not None
        # A client tells the results apart by id, so one that the model repeats is replaced.
        self._ids.append(call_id if call_id and call_id not in self._ids else _new_id())
        kind, field = _wire_names(self._tool)
        call = {"name": self._tool.name, field: ""}
        return {"index": len(self._ids) - 1, "id": self._ids[-1], "type": kind, kind: call}

    def _add_arguments(self, calls: list[dict[str, Any]], text: str) -> None:
        assert self._tool is not None
        kind, field = _wire_names(self._tool)
        text = self._input.feed(text) if self._tool.is_custom else text
        if calls:
            calls[-1][kind][field] += text
        elif text:
            calls.append({"index": len(self._ids) - 1, kind: {field: text}})


class _InputReader:
    """Decodes the one string in a custom tool's arguments, piece by piece."""

    def __init__(self) -> None:
        self._held = ""
        self._is_inside = False

    def feed(self, text: str) -> str:
        self._held += text
        if not self._is_inside:
            if not (before := _BEFORE_INPUT.match(self._held)):
                return ""
            self._held, self._is_inside = self._held[before.end() :], True
        whole = _WHOLE_CHARACTERS.match(self._held)
        assert whole is not None
        self._held = self._held[whole.end() :]
        decoded: str = json.loads(f'"{whole[0]}"', strict=False)
        return decoded


def _turn_of(reasoning: Reasoning | None, calls: ToolCalls | None) -> Turn:
    """Required calls may be one of two alternatives, so words are expected in their place too."""
    answer = None
    if calls is None or calls.mode == "required":
        answer = reasoning.answer if reasoning else calls and FreeText()
    form = calls.format if calls else TOOL_FORMATS["hermes"]
    if reasoning is None:
        return Turn(form, calls, answer)
    start, end = (str(each.token if isinstance(each, Special) else each) for each in (reasoning.start, reasoning.end))
    return Turn(form, calls, answer, (start, end), begun=Begun.THINKING if reasoning.opened else Begun.HEADER)


def _wire_names(tool: Tool) -> tuple[str, str]:
    return ("custom", "input") if tool.is_custom else ("function", "arguments")


def _new_id() -> str:
    return "".join(secrets.choice(_ID_CHARACTERS) for _ in range(_ID_LENGTH))
