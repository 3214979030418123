"""A compiled grammar whose matchers keep to an allowance of time, and report to the metrics and to a shadow."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter, thread_time
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar
from ..engine import Matcher
from ..hosts.drafts.outlook import Look, Outlook, look_from
from .allowance import Allowance
from .metrics import SERVING, Metrics
from .refusal import code_of
from .shadow import Follower

T = TypeVar("T")


def observed(
    compiled: CompiledGrammar, metrics: Metrics, allowance: Allowance, new_follower: Callable[[], Follower] | None
) -> CompiledGrammar:
    """The same grammar for one request, so any host can take it as it is."""
    return replace(compiled, _grammar=_ObservedGrammar(compiled, metrics, allowance, new_follower))


@dataclass(frozen=True)
class _ObservedGrammar:
    compiled: CompiledGrammar
    metrics: Metrics
    allowance: Allowance
    new_follower: Callable[[], Follower] | None

    def matcher(self, max_tokens: int | None, /) -> Matcher:
        return _ObservedMatcher(self, self.compiled.matcher(max_tokens))

    def nbytes(self) -> int:
        return self.compiled.nbytes()


def _looked_ahead(look: Look, allowance: Allowance, text: bytes) -> Outlook | None:
    """A draft takes from the allowance too, but it ends before it can fail the request."""
    if not allowance.can_spare_time():
        return None
    started = thread_time()
    try:
        return look(text)
    finally:
        allowance.spend(thread_time() - started)


class _ObservedMatcher:
    """A step is a mask and the token after it. Tokens accepted without a mask are checks, and are not reported."""

    def __init__(self, grammar: _ObservedGrammar, matcher: Matcher, position: int = 0) -> None:
        self._grammar = grammar
        self._matcher = matcher
        self._position = position
        self._mask_seconds: float | None = None
        self._follower = grammar.new_follower() if grammar.new_follower else None
        self._observe = grammar.metrics.token_seconds.labels(grammar.compiled.engine, SERVING).observe

    def fill_mask(self, out: NDArray[np.int32], /) -> None:
        started = perf_counter()
        self._charged(self._matcher.fill_mask, out)
        self._mask_seconds = perf_counter() - started

    def accept(self, token_id: int, /) -> bool:
        started = perf_counter()
        if not self._charged(self._matcher.accept, token_id):
            return False
        if self._mask_seconds is not None:
            self._observe(self._mask_seconds + perf_counter() - started)
            self._mask_seconds = None
            self._grammar.allowance.earn()
            if self._follower is not None:
                self._follower.follow(self._position, token_id)
        self._position += 1
        return True

    def can_end(self) -> bool:
        return self._charged(self._matcher.can_end)  # Some engines work out the whole mask for this.

    def is_finished(self) -> bool:
        return self._matcher.is_finished()

    def rollback(self, count: int, /) -> None:
        self._matcher.rollback(count)
        self._position -= count

    def clone(self) -> Matcher:
        return _ObservedMatcher(self._grammar, self._matcher.clone(), self._position)

    def reset(self) -> None:
        self._matcher.reset()
        self._position = 0

    def forced_bytes(self) -> bytes:
        return self._matcher.forced_bytes()

    @property
    def outlook(self) -> Look:
        grammar = self._grammar
        return partial(_looked_ahead, look_from(self._matcher, grammar.compiled.vocabulary), grammar.allowance)

    def was_shaped(self) -> bool:
        return self._matcher.was_shaped()

    def _charged(self, operation: Callable[..., T], *arguments: object) -> T:
        """Charges the thread's own time, so that a busy machine or a wait for the GIL fails no request."""
        grammar, started = self._grammar, thread_time()
        try:
            grammar.allowance.check()
            return operation(*arguments)
        except Exception as error:
            grammar.metrics.errors.labels(grammar.compiled.engine, SERVING, code_of(error)).inc()
            raise
        finally:
            grammar.allowance.spend(thread_time() - started)
