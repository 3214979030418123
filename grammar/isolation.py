"""An object that lives in a child process, for work that may hang, abort or take all memory.

The child is a new interpreter: forking is unsafe beside threads and CUDA, and `multiprocessing` would import the
server's main module again.
"""

from __future__ import annotations

import math
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import Any

_START_SECONDS = 600
# Where processor time can be capped, the clock only catches a child that sleeps, and must not blame a busy machine.
_CLOCK_SLACK = 20 if sys.platform != "win32" else 1
_LONGEST_WAIT = 3600
_ONE_THREAD = {"RAYON_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class OutOfTime(Exception):
    """The call used up its time, and the child was ended."""


class Died(Exception):
    """The child ended during the call, as it does when native code runs out of memory."""


class _Watchdog:
    """Kills the child at a deadline.

    One thread serves all calls and sleeps through most. A thread for each call would drive the child from core to
    core, away from its caches, and add to the times that `compare` reports.
    """

    def __init__(self, child: subprocess.Popen[bytes]) -> None:
        self.has_killed = False
        self._child = child
        self._changed = threading.Condition()
        self._deadline = self._wakes_at = math.inf
        self._is_dismissed = False
        self._owner = os.getpid()

    def start(self) -> None:
        threading.Thread(target=self._watch, name="tabby-grammar-watchdog", daemon=True).start()

    def allow(self, seconds: float) -> None:
        with self._changed:
            self._deadline = monotonic() + seconds
            if self._deadline < self._wakes_at:
                self._changed.notify()

    def dismiss(self) -> None:
        if os.getpid() != self._owner:
            return  # A fork has no such thread, and may have copied the lock while it was held.
        with self._changed:
            self._is_dismissed = True
            self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while not self._is_dismissed:
                if (left := self._deadline - monotonic()) <= 0:
                    self.has_killed = True
                    return self._child.kill()
                self._wakes_at = self._deadline
                self._changed.wait(min(left, _LONGEST_WAIT))


class Isolated:
    """`factory(*args)` in a child process. Use it from one thread at a time; what crosses over is pickled."""

    def __init__(self, factory: Callable[..., object], *args: object) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-c", f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as m; m._serve()"]
            + [str(entry) for entry in sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ONE_THREAD,
        )
        self._watchdog = _Watchdog(self._child)
        self.close = weakref.finalize(self, _end, self._child, self._watchdog)
        try:
            self._watchdog.start()
            self._exchange((factory, args), _START_SECONDS)
        except BaseException:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def call(self, method: str, *args: object, seconds: float, memory: int) -> Any:
        """Run a method, which may use `seconds` of processor time and, on Linux, `memory` more bytes."""
        return self._exchange((method, args, seconds, memory), seconds * _CLOCK_SLACK)

    def _exchange(self, request: object, timeout: float) -> Any:
        child = self._child
        assert child.stdin and child.stdout
        message = pickle.dumps(request)
        self._watchdog.allow(timeout)
        try:
            child.stdin.write(message)
            child.stdin.flush()
            failed, result = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            if self._watchdog.has_killed or (sys.platform != "win32" and child.returncode == -signal.SIGPROF):
                raise OutOfTime from None
            raise Died(f"the process ended with status {child.returncode}") from None
        except BaseException:
            self.close()  # Its answer would be taken for that of the next call.
            raise
        finally:
            self._watchdog.allow(math.inf)
        if failed:
            raise result
        return result


def process_memory(field: str) -> int | None:
    """Bytes of a field of this process's status, such as VmHWM. None where there is no /proc."""
    with suppress(OSError):
        for line in Path("/proc/self/status").read_bytes().splitlines():
            if line.startswith(field.encode()):
                return int(line.split()[1]) * 1024
    return None


def _end(child: subprocess.Popen[bytes], watchdog: _Watchdog) -> None:
    watchdog.dismiss()
    child.kill()
    with suppress(OSError), child:
        pass


@contextmanager
def _capped(seconds: float, memory: int) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if size := process_memory("VmSize"):
        with suppress(ValueError, OverflowError):  # The hard limit is tighter already.
            resource.setrlimit(resource.RLIMIT_AS, (size + memory, before[1]))
    # Unhandled, the signal ends the process even inside native code.
    signal.setitimer(signal.ITIMER_PROF, min(seconds, 1e8))
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        resource.setrlimit(resource.RLIMIT_AS, before)


def _portable(error: BaseException) -> Exception:
    """The error, or its text where the parent could not rebuild it (a Rust panic, say)."""
    with suppress(Exception):
        if isinstance(copy := pickle.loads(pickle.dumps(error)), Exception):
            return copy
    return RuntimeError(f"{type(error).__name__}: {error}")


def _serve() -> None:
    requests, answers = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Libraries print.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    target = None
    while requests.peek(1):  # type: ignore[union-attr, attr-defined, unused-ignore]
        try:
            request = pickle.load(requests)
            if target is None:
                factory, args = request
                target, result = factory(*args), None
            else:
                method, args, seconds, memory = request
                with _capped(seconds, memory):
                    result = getattr(target, method)(*args)
            answer = pickle.dumps((False, result))
        except BaseException as error:
            answer = pickle.dumps((True, _portable(error)))
        answers.write(answer)
        answers.flush()
