"""Shadow mode: a second engine repeats a sequence in the background, and differences are counted."""

from __future__ import annotations

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from time import perf_counter

import numpy as np
from loguru import logger

from ..compiler import CompiledGrammar
from ..engine import Matcher
from .metrics import SHADOW, Metrics
from .refusal import code_of

MAX_BACKLOG = 10_000
"""Tokens that may wait for the shadow. Past that it gives sequences up, so that it never slows or grows a server."""


class Shadow:
    """The background thread and its backlog."""

    def __init__(self, engine: str, metrics: Metrics) -> None:
        self.engine = engine
        self.metrics = metrics
        self.epoch = 0
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="grammar-shadow")
        self._room = threading.Semaphore(MAX_BACKLOG)

    def post(self, work: Callable[[], None]) -> bool:
        """Queue some work without waiting. False when the backlog is full."""
        if not self._room.acquire(blocking=False):
            return False
        self._thread.submit(work).add_done_callback(lambda _: self._room.release())
        return True

    def abandon(self) -> None:
        """Give up every sequence so far: their compiles would fill the cache again after a flush."""
        self.epoch += 1


class Follower:
    """Repeats one sequence on both engines. The serving matcher is never touched from here."""

    def __init__(self, shadow: Shadow, served: CompiledGrammar, compile_rival: Callable[[], CompiledGrammar]) -> None:
        self._shadow = shadow
        self._epoch = shadow.epoch
        self._served = served
        self._compile_rival = compile_rival
        self._matchers: tuple[Matcher, Matcher] | None = None
        self._position = 0
        self._stopped = False

    def follow(self, position: int, token_id: int) -> None:
        """Note that the sequence took `token_id` after `position` tokens. Returns at once."""
        if not self._stopped and not self._shadow.post(lambda: self._step(position, token_id)):
            self._stopped = True
            self._shadow.metrics.shadow_dropped.inc()

    def _step(self, position: int, token_id: int) -> None:
        if self._stopped or self._epoch != self._shadow.epoch:
            return
        try:
            self._stopped |= not self._compare(position, token_id)
        except Exception as error:  # Whatever the shadow does wrong is a figure, never a failure.
            self._stopped = True
            self._shadow.metrics.errors.labels(self._shadow.engine, SHADOW, code_of(error)).inc()
            logger.debug("Shadow engine {} failed: {}", self._shadow.engine, code_of(error))

    def _compare(self, position: int, token_id: int) -> bool:
        """Take one step on both engines. False when the shadow can follow no further."""
        if position > self._position:  # Tokens were accepted without a mask, as for a prefix.
            return False
        if self._matchers is None:
            # Without a token budget, so that the engines are compared on the constraint alone.
            self._matchers = self._served.matcher(), self._compile_rival().matcher()
        served, rival = self._matchers
        if position < self._position:
            for matcher in self._matchers:
                matcher.rollback(self._position - position)
        self._position = position + 1

        expected, found = np.zeros((2, self._served.vocabulary.mask_words), dtype=np.int32)
        served.fill_mask(expected)
        served.accept(token_id)
        started = perf_counter()
        rival.fill_mask(found)
        allowed = rival.accept(token_id)
        seconds = perf_counter() - started

        metrics, engines = self._shadow.metrics, (self._served.engine, self._shadow.engine)
        if not allowed or not np.array_equal(expected, found):
            metrics.disagreements.labels(*engines, "mask" if allowed else "token").inc()
        metrics.token_seconds.labels(self._shadow.engine, SHADOW).observe(seconds)
        return allowed
