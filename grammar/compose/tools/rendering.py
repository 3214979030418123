"""Running a chat template, which is someone else's program, in a process of its own.

Jinja's sandbox keeps a template from Python's objects, but not from endless loops or from filling the memory.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from ...errors import InvalidGrammar, LimitExceeded

Render = Callable[[Mapping[str, Any]], str]

_SCRIPT = Path(__file__).with_name("sandbox.py")
_MOST_SECONDS = 30


@contextmanager
def renderer(source: str) -> Iterator[Render]:
    """A function from variables to text. It raises InvalidGrammar where the template fails on them.

    All its calls share one allowance of time and memory. Beyond that, it raises LimitExceeded.
    """
    command = [sys.executable, str(_SCRIPT), str(_MOST_SECONDS)]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=nowhere, env=environment)

    def render(variables: Mapping[str, Any]) -> str:
        assert child.stdin is not None and child.stdout is not None
        with suppress(OSError):  # A child that is gone gives no reply.
            child.stdin.write(json.dumps([source, variables]).encode() + b"\n")
            child.stdin.flush()
        if not (reply := child.stdout.readline()).endswith(b"\n"):
            raise LimitExceeded("it takes too much time or memory")
        text, failure = json.loads(reply)
        if failure is not None:
            raise InvalidGrammar(failure)
        return str(text)

    try:
        yield render
    finally:
        child.kill()
        child.communicate()
