"""SIGTERM, while an engine is stuck."""

from __future__ import annotations

import signal
import subprocess
import sys

import httpx
import pytest

# The real command, with no model: only its vocabulary and the engine's compile are stood in for.
SERVER = """
import ctypes, sys
import tabby_grammar as tg
from tabby_grammar.api import dispatch
from tabby_grammar.cli import main, serve
from tabby_grammar.server.app import Server

def stuck(*_, **__):
    print("stuck", file=sys.stderr, flush=True)
    library = getattr(ctypes, sys.argv[1])(None)
    library.pthread_sigmask(0, b"\\xff" * 128, None)
    library.sleep(600)

serve._SECONDS_TO_UNLOAD = int(sys.argv[2])
Server._vocabulary = lambda _: tg.Vocabulary([b"a", b""], eos_ids=[1])
dispatch.compile_with_status = stuck
sys.exit(main(["serve", "--model", "", "--port", "0", "--shutdown-seconds", "1"]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="calls the C library")
@pytest.mark.parametrize(
    ("library", "ending"),
    [("PyDLL", signal.SIGKILL), ("CDLL", signal.SIGTERM)],
    ids=["holding the GIL", "without the GIL"],
)
def test_sigterm_ends_a_server_whose_engine_is_stuck(library, ending):
    command = [sys.executable, "-c", SERVER, library, "0" if ending == signal.SIGKILL else "50"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(word for line in server.stderr for word in line.split() if word.startswith("http://"))
            with pytest.raises(httpx.ReadTimeout):
                httpx.post(f"{url}/v1/grammar/validate", json={"regex": "a"}, timeout=httpx.Timeout(60, read=0.2))
            assert "stuck\n" in server.stderr
            server.terminate()
            assert server.wait(60) == -ending
            assert ("Killed the server" in server.stderr.read()) == (ending == signal.SIGKILL)
        finally:
            server.kill()
