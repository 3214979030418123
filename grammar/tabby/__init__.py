"""The hook for TabbyAPI, which has no plugin system."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from loguru import logger

from ..api import GrammarOptions, Routing
from ..compose import ToolFormat
from ..limits import Limits
from .seams import AfterImport, SeamMoved

__all__ = ["SeamMoved", "install"]

_SERVER = "endpoints.server"
_installed = False


def install(
    *,
    routing: Routing | None = None,
    limits: Limits | None = None,
    max_token_seconds: float | None = None,
    tool_format: str | ToolFormat | None = None,
    grammar_options: GrammarOptions | Mapping[str, Any] | None = None,
    drafts: bool = False,
) -> None:
    """Hook into the TabbyAPI on `sys.path`. Call this once, before TabbyAPI starts its server.

    The work waits until TabbyAPI imports its server, since it must configure CUDA's allocator before torch is
    imported. Where a seam has moved, that import raises SeamMoved, and where no engine can serve,
    EngineUnavailable.
    """
    global _installed
    if _installed:
        raise RuntimeError("the TabbyAPI hook is already installed")
    if find_spec("endpoints") is None or find_spec(_SERVER) is None:
        raise SeamMoved(_SERVER, "is not on sys.path")
    from .admission import Admission
    from .chat_replies import hook_chat_replies
    from .endpoints import hook_endpoints
    from .model_containers import hook_containers, stand_in_for_grammar_modules

    rules = routing or Routing()

    def hook() -> None:
        engine_line = rules.check()  # Not sooner: an engine may import torch.
        admission = Admission(
            tool_format,
            routing=rules,
            limits=limits,
            max_token_seconds=max_token_seconds,
            grammar_options=grammar_options,
        )
        hook_endpoints(admission)
        hook_chat_replies()
        hook_containers(admission.service, drafts=drafts)
        logger.info(engine_line)

    _installed = True
    stand_in_for_grammar_modules()
    if _SERVER in sys.modules:
        hook()
    else:
        sys.meta_path.insert(0, AfterImport(_SERVER, hook))
