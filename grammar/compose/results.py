"""What `parse` returns for reasoning and for tool calls."""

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
    """JSON text, as it was written."""
    id: str | None = None
    """The id that the model wrote, in a format that has one."""


@dataclass(frozen=True)
class ToolReply:
    content: str
    """The text before the calls, or the whole reply when there are none."""
    calls: tuple[ToolCall, ...]
