"""Generated text, sorted as it streams into thinking, content and tool calls."""

from __future__ import annotations

import asyncio
import secrets
import string
from collections.abc import Iterable
from typing import Any, Literal

from ..compose import Reasoning, ToolCalls, parse
from ..compose.parsing import CutOff
from .refusal import blaming
from .thinking_gap import ThinkingGap

# Mistral's chat templates take back only ids of this shape, and the others take any.
_ID_CHARACTERS, _ID_LENGTH = string.ascii_letters + string.digits, 9


class ReplyReader:
    """Turns the text of one sequence into the deltas of an OpenAI chat reply.

    Special tokens must appear in the text as they are spelled, the end token aside.
    """

    def __init__(self, *, reasoning: Reasoning | None = None, tool_calls: ToolCalls | None = None) -> None:
        self._tool_calls = tool_calls
        self._start, self._end = (str(reasoning.start), str(reasoning.end)) if reasoning else ("", "")
        self._phase: Literal["undecided", "thinking", "gap", "answer", "content", "calls"] = "answer"
        if reasoning is not None:
            self._phase = "thinking" if reasoning.opened else "undecided"
        self._gap = reasoning and ThinkingGap(reasoning.answer)
        self._held = ""

    def feed(self, text: str) -> dict[str, Any]:
        """The delta that `text` makes certain: `reasoning_content`, `content`, both or neither."""
        return self._read(text, last=False)

    async def finish(self, text: str = "") -> dict[str, Any]:
        """The last delta, with what was held back and any `tool_calls`. They are parsed off the event loop."""
        if self._tool_calls or (self._gap and self._gap.may_matter):
            return await asyncio.to_thread(self._read, text, last=True)
        return self._read(text, last=True)

    def _read(self, text: str, *, last: bool) -> dict[str, Any]:
        self._held += text
        delta: dict[str, Any] = {"reasoning_content": self._take_thinking(last)}
        if self._phase in ("answer", "content"):
            delta["content"] = self._take_content(last)
        if self._phase == "calls" and last:
            delta["tool_calls"] = self._take_calls()
            delta["content"] = delta.get("content", "") + self._take(len(self._held))
        return {key: value for key, value in delta.items() if value}

    def _take_thinking(self, last: bool) -> str:
        thinking = ""
        if self._phase == "undecided":
            opening = self._held.lstrip()
            if opening.startswith(self._start):
                self._held, self._phase = opening[len(self._start) :], "thinking"
            elif last or not self._start.startswith(opening):
                self._phase = "answer"
        if self._phase == "thinking":
            thinking, found = self._take_until([self._end], last)
            if found:
                self._held, self._phase = self._held[len(self._end) :], "gap"
        if self._phase == "gap" and self._gap:
            answer = self._gap.answer_in(self._held) if last else self._gap.answer_begun_in(self._held)
            if answer is not None:
                self._held, self._phase = answer, "answer"
        return thinking

    def _take_content(self, last: bool) -> str:
        calls = self._tool_calls
        if calls is None or self._phase == "content":
            return self._take(len(self._held))
        if calls.mode == "auto" and calls.format.after_text:
            content, found = self._take_until(calls.format.markers, last)
            if found:
                self._phase = "calls"
            return content
        # Calls can only open the reply, so its first characters decide.
        opening = self._held.lstrip()
        if opening.startswith(calls.format.markers):
            self._phase = "calls"
        elif last or not any(marker.startswith(opening) for marker in calls.format.markers):
            self._phase = "content"
            return self._take(len(self._held))
        return ""

    def _take_calls(self) -> list[dict[str, Any]]:
        assert self._tool_calls is not None
        try:
            with blaming("tools", tools=True):
                # The token limit may have split a character.
                reply = parse(self._tool_calls, self._held.rstrip("\N{REPLACEMENT CHARACTER}"))
            calls, rest = reply.calls, reply.content.strip()
        except CutOff as cut:
            calls, rest = cut.calls, ""
        except ValueError:  # An answer that only begins like a call.
            return []
        if calls:
            self._held = rest
        ids: list[str] = []
        for call in calls:  # A client tells the results apart by id, so one that the model repeats is replaced.
            ids.append(call.id if call.id and call.id not in ids else _new_id())
        return [
            {
                "index": index,
                "id": ids[index],
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments},
            }
            for index, call in enumerate(calls)
        ]

    def _take_until(self, markers: Iterable[str], last: bool) -> tuple[str, bool]:
        """The text before the first marker, and whether one has come. A tail that may become one is kept."""
        markers = list(markers)
        places = [place for marker in markers if (place := self._held.find(marker)) >= 0]
        if places:
            return self._take(min(places)), True
        tails = (n for marker in markers for n in range(1, len(marker)) if self._held.endswith(marker[:n]))
        return self._take(len(self._held) - (0 if last else max(tails, default=0))), False

    def _take(self, count: int) -> str:
        taken, self._held = self._held[:count], self._held[count:]
        return taken


def _new_id() -> str:
    return "".join(secrets.choice(_ID_CHARACTERS) for _ in range(_ID_LENGTH))
