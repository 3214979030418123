"""What TabbyAPI's settings for a model say about its replies."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ..compose import ToolFormat, read_template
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
        configured = OUR_FORMATS.get(container.tool_format)
        markers = (container.reasoning_start_token or THINK[0], container.reasoning_end_token or THINK[1])
        if chat_prompt is None:
            return {"tool_format": self._tool_format or configured, "reasoning_markers": markers}
        template = container.prompt_template.raw_template
        channels = next((name for flag, name in _CHANNEL_FORMATS.items() if getattr(container, flag, False)), None)
        named = channels or self._tool_format or (None if read_template(template).format else configured)
        options = {"chat_template": template, "prompt": chat_prompt, "tool_format": named}
        if container.reasoning or not data.tools:  # Calls must be told from thinking even where TabbyAPI ignores it.
            options.update(reasoning_markers=markers, in_reasoning=self._starts_in_reasoning(chat_prompt, data))
        return options

    def thinking_budget(self, container: Any, data: Any) -> int | None:
        """The one that TabbyAPI would keep a chat to, if it had no constraint."""
        thinks = container.reasoning or any(getattr(container, flag, False) for flag in _CHANNEL_FORMATS)
        budget: int | None = self._budget(data, container)[0] if self._budget and thinks else None
        return budget


def _reasoning_test() -> Callable[[str, Any], bool]:
    """TabbyAPI's own judgement of whether a prompt ends inside a thinking block."""
    if hasattr(seam(_CHAT), "_resolve_start_in_reasoning"):
        resolve: Callable[[str, Any], bool] = seam(f"{_CHAT}:_resolve_start_in_reasoning", "prompt", "data")
        return resolve
    models, guess = seam("common.model"), seam(f"{_CHAT}:_start_in_reasoning_mode", "prompt")
    return lambda prompt, _: bool(models.container.reasoning and guess(prompt))
