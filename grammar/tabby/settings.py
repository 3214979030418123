"""What TabbyAPI's settings for a model say about its replies."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..compose import ToolFormat, read_template
from ..compose.tools.calls import read_format
from ..compose.tools.families import THINK
from .seams import seam

_CHAT = "endpoints.OAI.utils.chat_completion"
# By the flag on TabbyAPI's container, which it sets from the vocabulary.
_CHANNEL_FORMATS = {"harmony": "harmony", "muse_glimmer": "muse"}
_TOOL_FORMATS = {
    "deepseek-v4": ("deepseek_v4", "dsv4"),
    "gemma-4": ("gemma4",),
    "glm": ("glm4_5", "glm4_6", "glm4_7", "laguna", "poolside_v1"),
    "hy3": ("hy3", "hy_v3"),
    "minimax-m2": ("minimax_m2", "minimax_m2_1", "minimax_m2_5"),
    "mistral": ("mistral_old",),
    "mistral-v13": ("mistral",),
    "qwen-xml": ("qwen3_coder", "qwen3_5", "step3_5", "step3_7"),
}
OUR_FORMATS = {theirs: ours for ours, names in _TOOL_FORMATS.items() for theirs in names}


class ModelSettings:
    def __init__(self, tool_format: str | ToolFormat | None) -> None:
        self._tool_format = tool_format
        self._starts_in_reasoning = _reasoning_test()
        self._budget = getattr(seam(_CHAT), "_resolve_reasoning_budget", None)

    def for_reading(self, container: Any, data: Any, chat_prompt: str | None) -> dict[str, Any]:
        """The options of `read_request`. It may render the template, so use a thread."""
        markers = (container.reasoning_start_token or THINK[0], container.reasoning_end_token or THINK[1])
        if chat_prompt is None:
            named = self._tool_format or OUR_FORMATS.get(container.tool_format)
            return {"tool_format": named, "reasoning_markers": markers}
        options = {**self.for_chats(container), "prompt": chat_prompt}
        if container.reasoning or not data.tools:  # Calls must be told from thinking even where TabbyAPI ignores it.
            options.update(reasoning_markers=markers, in_reasoning=self._starts_in_reasoning(chat_prompt, data))
        return options

    def for_chats(self, container: Any) -> dict[str, Any]:
        """The options that do not depend on the request."""
        template = container.prompt_template and container.prompt_template.raw_template
        configured, found = OUR_FORMATS.get(container.tool_format), template and read_template(template).format
        channels = next((name for flag, name in _CHANNEL_FORMATS.items() if getattr(container, flag, False)), None)
        named = channels or self._tool_format or (None if found else configured)
        # TabbyAPI's setting holds only where TabbyAPI itself would read both thinking and calls.
        in_thinking = getattr(container, "tool_calls_in_reasoning", None)
        if configured and container.reasoning and in_thinking is not None:
            named = _with_calls_in_thinking(read_format(named or found), in_thinking)
        return {"chat_template": template, "tool_format": named}

    def thinking_budget(self, container: Any, data: Any) -> tuple[int | None, str]:
        """The one that TabbyAPI would keep a chat to if it had no constraint, and the message that it would add."""
        thinks = container.reasoning or any(getattr(container, flag, False) for flag in _CHANNEL_FORMATS)
        tokens, message = self._budget(data, container) if self._budget and thinks else (None, "")
        return tokens, "" if tokens is None else message


def _with_calls_in_thinking(form: ToolFormat, allowed: bool) -> ToolFormat:
    is_marked = form.after_text and not form.content_starts
    marker = form.call_in_reasoning or (form.markers[0] if is_marked else "")
    return replace(form, call_in_reasoning=marker if allowed else "")


def _reasoning_test() -> Callable[[str, Any], bool]:
    """TabbyAPI's own judgement of whether a prompt ends inside a thinking block."""
    if hasattr(seam(_CHAT), "_resolve_start_in_reasoning"):
        resolve: Callable[[str, Any], bool] = seam(f"{_CHAT}:_resolve_start_in_reasoning", "prompt", "data")
        return resolve
    models, guess = seam("common.model"), seam(f"{_CHAT}:_start_in_reasoning_mode", "prompt")
    return lambda prompt, _: bool(models.container.reasoning and guess(prompt))
