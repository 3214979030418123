"""SIGTERM ends the server, whatever it is doing.

Python's signal handlers need the GIL, and an orderly stop waits for every thread. An engine that is stuck defeats both,
so another process keeps the time. It hears of signals through the wakeup descriptor, which C writes to at once.
That process runs this file, which therefore imports only the standard library.
"""

from __future__ import annotations

import os
import select
import signal
import subprocess
import sys
from time import monotonic

_STOPS = {signal.SIGTERM, signal.SIGINT}


def kill_if_still_running(seconds: float) -> None:
    """Have this process killed that long after a signal to stop. The event loop must leave the descriptor alone."""
    if sys.platform == "win32":  # There, terminating a process does not ask it.
        return
    signals, wakeup = os.pipe()
    os.set_blocking(wakeup, False)
    subprocess.Popen([sys.executable, "-I", __file__, str(os.getpid()), str(seconds)], stdin=signals)
    os.close(signals)
    signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)


def _keep_time(server: int, seconds: float) -> None:
    """The pipe closes when the server has ended."""
    for stop in _STOPS:  # A terminal or a service manager signals the whole group.
        signal.signal(stop, signal.SIG_IGN)
    deadline = None
    while select.select([0], [], [], deadline and max(deadline - monotonic(), 0))[0]:
        if not (signals := os.read(0, 64)):
            return
        if deadline is None and _STOPS.intersection(signals):
            deadline = monotonic() + seconds
    if os.getppid() == server:
        os.kill(server, signal.SIGKILL)
        print(f"Killed the server, which was still running {seconds:g} s after it was told to stop", file=sys.stderr)


if __name__ == "__main__":
    _keep_time(int(sys.argv[1]), float(sys.argv[2]))
