"""What `parse` returns for reasoning and for tool calls, and what a reply reports about its tools."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Reasoned:
    reasoning: str
    """The thinking, without its markers. Empty when the model did not think."""
    answer: Any
    """The parsed answer."""
    answer_text: str
    """The answer as it was written."""


@dataclass(frozen=True)
class ToolCall:
    """The `function` of a tool call in OpenAI's replies."""

    name: str
    arguments: str
    """JSON text: as it was written, or translated from the format's own syntax."""
    id: str | None = None
    """The id that the model wrote, in a format that has one."""
    input: str | None = None
    """The input of a custom tool, which is its one argument."""


@dataclass(frozen=True)
class ToolReply:
    content: str
    """The text before the calls, or the whole reply when there are none."""
    calls: tuple[ToolCall, ...]


@dataclass(frozen=True)
class ChatTurn:
    reasoning: str
    """The thinking, without its markers. Empty when the model did not think."""
    content: str
    """The reply in words, or the words before the calls."""
    calls: tuple[ToolCall, ...]


@dataclass(frozen=True)
class LeftOut:
    """A part of a request's tools that is not enforced."""

    place: str
    """A JSON pointer into the request."""
    reason: str

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"
