"""Compiles that can hang or abort the process, done where that harms nobody."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

from tabby_grammar.errors import LimitExceeded
from tabby_grammar.isolation import Died, Isolated, OutOfTime

from .compilation import Compilation

# With the default limits: 1.5 s and 400 MB.
_SECONDS_PER_STEP = 0.3e-6
_BYTES_PER_STATE = 400
_MOST_PROCESSES = 4


class Sandbox:
    """Runs `factory(*args).build` in child processes. One is kept between compiles, and ends with this object."""

    def __init__(self, factory: Callable[..., object], *args: object) -> None:
        self._factory, self._args = factory, args
        self._idle: list[Isolated] = []
        self._lock = threading.Lock()
        self._places = threading.BoundedSemaphore(_MOST_PROCESSES)

    def build(self, compilation: Compilation, *args: object) -> Any:
        seconds = max(compilation.limits.max_compile_work * _SECONDS_PER_STEP, 1e-3)
        memory = compilation.limits.max_states * _BYTES_PER_STATE
        with self._places:
            process = self._take()
            try:
                return process.call("build", *args, seconds=seconds, memory=memory)
            except OutOfTime:
                cost = f"the {seconds:.2g} s that max_compile_work allows"
            except (Died, MemoryError):
                cost = f"the {memory // 10**6} MB that max_states allows, or crashed"
            finally:
                self._give_back(process)
        raise LimitExceeded(f"{compilation.engine} needs more than {cost}")

    def _take(self) -> Isolated:
        with self._lock:
            process = self._idle.pop() if self._idle else None
        return process if process and process.alive else Isolated(self._factory, *self._args)

    def _give_back(self, process: Isolated) -> None:
        with self._lock:
            if process.alive and not self._idle:
                self._idle.append(process)
                return
        process.close()
