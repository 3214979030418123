"""How a request reaches the thread that compiles its constraint. SGLang hands a backend only the constraint's text."""

from __future__ import annotations

from contextvars import ContextVar, copy_context
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarBackend

REQUEST: ContextVar[Any] = ContextVar("request", default=None)
"""The scheduler's request that is being admitted."""


class UncachedBackend(BaseGrammarBackend):  # type: ignore[misc]
    """Keeps out of SGLang's cache, which has no bound, keeps failures and knows no options. Our registry caches.

    Every request waits in SGLang's queue for grammars, even after a hit. So parallel ranks admit it in the same step,
    whatever their registries hold.
    """

    def get_cached_or_future_value(self, key: tuple[str, str], require_reasoning: bool) -> tuple[Any, bool]:
        return self.executor.submit(copy_context().run, self._init_value_dispatch, key, require_reasoning), False

    def set_cache(self, key: tuple[str, str], value: Any) -> None:
        pass
