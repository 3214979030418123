"""What the operator decides."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .bodies import RunnerName


@dataclass(frozen=True, kw_only=True)
class Settings:
    model: str | None = None
    runner: RunnerName = "auto"
    device: str = "cpu"
    context_length: int = 4096
    cache_tokens: int | None = None
    drafts: bool | None = None
    """None leaves it to the runner."""
    tool_format: str | None = None
    api_key: str | None = field(default=None, repr=False)
    allow_model_loading: bool = False
    slots: int = 16
    queue_size: int = 64
    max_body_bytes: int = 4 << 20
    service_options: Mapping[str, Any] = field(default_factory=dict)
    """For `GrammarService`."""
