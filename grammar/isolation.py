"""An object that lives in a child process, for work that may hang, abort or take all memory.

The child is a new interpreter: forking is unsafe beside threads and CUDA, and `multiprocessing` would import the
server's main module again.
"""

from __future__ import annotations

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
from typing import Any

_START_SECONDS = 600
# Where processor time can be capped, the clock only catches a child that sleeps, and must not blame a busy machine.
_CLOCK_SLACK = 20 if sys.platform != "win32" else 1
_ONE_THREAD = {"RAYON_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class OutOfTime(Exception):
    """The call used up its time, and the child was ended."""


class Died(Exception):
    """The child ended during the call, as it does when native code runs out of memory."""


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
        self.close = weakref.finalize(self, _end, self._child)
        try:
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
        child, expired = self._child, threading.Event()
        assert child.stdin and child.stdout

        def expire() -> None:
            expired.set()
            child.kill()

        message = pickle.dumps(request)
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        timer.start()
        try:
            child.stdin.write(message)
            child.stdin.flush()
            failed, result = pickle.load(child.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self.close()
            if expired.is_set() or (sys.platform != "win32" and child.returncode == -signal.SIGPROF):
                raise OutOfTime from None
            raise Died(f"the process ended with status {child.returncode}") from None
        except BaseException:
            self.close()  # Its answer would be taken for that of the next call.
            raise
        finally:
            timer.cancel()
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


def _end(child: subprocess.Popen[bytes]) -> None:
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
