"""The assistant's turn that a request asks for, given what the server knows of its model."""

from __future__ import annotations

import copy
from dataclasses import dataclass
from typing import Any

from ..compose import AnyOf, ChatReply, FreeText, Reasoning, StructuralTag, ToolCalls, ToolFormat
from ..compose.tools.families import THINK
from ..compose.tools.turns import Begun
from ..constraints import Constraint
from ..limits import Limits
from ..vocabulary import vocabulary_for
from .fields import ReasoningOptions
from .routing import Routing

_OPEN = Begun.THINKING


@dataclass(frozen=True, kw_only=True)
class Setting:
    """The model, its prompt and its server. The fields are the options of `read_request`."""

    chat_template: str | dict[str, str] | None
    prompt: str | None
    tokenizer: object
    tool_format: str | ToolFormat | None
    reasoning_markers: tuple[str, str] | None
    in_reasoning: bool | None
    routing: Routing
    limits: Limits | None

    def reply(self, answer: Constraint | None, wanted: bool | ReasoningOptions | None, **calls: Any) -> ChatReply:
        """`calls` is empty, or holds `tools` and the options of ChatReply that go with them."""
        prompt = self.prompt or ""
        is_turn = calls or self.chat_template or self.prompt is not None  # A plain completion has no headers.
        model: dict[str, Any] = {"chat_template": self.chat_template, "format": self.tool_format} if is_turn else {}
        if calls and self.tokenizer is not None and self.tool_format is None:
            model["vocabulary"] = vocabulary_for(self.tokenizer)
        options = wanted if isinstance(wanted, ReasoningOptions) else ReasoningOptions()
        usual = ChatReply(**model, prompt=prompt)
        markers = usual.reasoning or usual.format.reasoning or THINK
        is_open = usual.begun is _OPEN
        if not usual.format.content_starts:  # Where messages have headers, those leave no doubt.
            start, end = self.reasoning_markers or markers
            markers = (options.start or start, options.end or end)
            is_open = ChatReply(**model, prompt=prompt, reasoning=markers).begun is _OPEN
            if self.in_reasoning not in (None, is_open):
                is_open, prompt = not is_open, "" if is_open else markers[0]
        if wanted is None:
            # An answer begins at once, unless it is one of several things that the turn may hold.
            is_whole_turn = answer is None or calls or usual.format.content_starts
            thinks = self.prompt is not None and (usual.reasoning or self.reasoning_markers)
            wanted = is_open or bool(thinks and is_whole_turn)
        thinking: dict[str, Any] = {"reasoning": bool(wanted) and markers, "reasoning_budget": options.budget}
        return ChatReply(**model, **calls, **thinking, prompt=prompt, answer=answer, limits=self.limits)


def constraint_of(reply: ChatReply, *, asked_to_think: bool) -> Constraint | None:
    """The reply, or a plainer constraint with the same texts, which more engines can enforce."""
    answer = reply.answer
    if reply.is_free:
        return None
    may_skip_thinking = reply.reasoning is not None and reply.begun is Begun.UNDECIDED
    if calls_of(reply) is not None or reply.format.content_starts or may_skip_thinking:
        return reply
    thinking = reasoning_of(reply)
    if thinking and thinking.opened and not asked_to_think and isinstance(answer, StructuralTag):
        assert reply.reasoning is not None
        return answer if answer.begins_in_thinking(*reply.reasoning) else thinking
    assert not isinstance(answer, str)
    return thinking or answer


def calls_of(reply: ChatReply) -> ToolCalls | None:
    """The calls alone. Beside a constrained answer they are the other alternative, and so allow no words."""
    calls = reply.calls
    if calls is None or calls.mode == "none":
        return None
    if reply.answer is not None:
        calls = copy.copy(calls)
        vars(calls).update(mode="required")
    return calls


def reasoning_of(reply: ChatReply) -> Reasoning | None:
    """The thinking, around the calls and the answer."""
    if reply.reasoning is None or reply.begun is Begun.THOUGHT:
        return None
    parts = [part for part in (calls_of(reply), reply.answer) if part is not None] or [FreeText()]
    start, end = reply.reasoning
    rest = AnyOf(*parts) if len(parts) > 1 else parts[0]
    return Reasoning(rest, start=start, end=end, opened=reply.begun is _OPEN, budget=reply.budget)
