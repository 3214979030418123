"""Reads the examples of a page of the manual, and runs them in order as a reader would.

| Block | What happens to it |
|---|---|
| Any, after a sentence that ends in "as `NAME`:" | It is saved under that name. |
| `python` | It runs, in one namespace for the page. A `text` block right after it is what it must print. |
| `console` | Each `$` command runs in bash, and must print the lines below it. |
| `sh`, after `<!-- server -->` | It runs until the page ends, on a free port that later blocks get in place of 8000. |
| Any, after `<!-- not run -->` | Nothing |

In expected output, `...` stands for any text.
"""

from __future__ import annotations

import doctest
import io
import os
import re
import shlex
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from contextlib import ExitStack, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from unittest import mock

from server.serving import running

_BLOCK = re.compile(
    r"(?:<!-- (?P<mark>not run|server) -->\s*?\n|\bas\s`(?P<file>[\w-]+\.\w+)`:\n\n)?"
    r"^ *```(?P<language>\w+)\n(?P<code>.*?)^ *```$"
    r"(?:\n\n```text\n(?P<output>.*?)^```$)?",
    re.MULTILINE | re.DOTALL,
)
_COMMAND = re.compile(r"^\$ (?P<command>(?:.*\\\n)*.*)\n(?P<output>(?:(?!\$ ).*\n)*)", re.MULTILINE)
_ADDRESS = re.compile(r"http://127\.0\.0\.1:[58]000")


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    language: str
    code: str
    mark: str | None
    file: str | None
    output: str | None

    def compiled(self, code: str, flags: int = 0):
        """With the page's own line numbers."""
        return compile("\n" * self.line + code, str(self.page), "exec", flags, dont_inherit=True)


def blocks(page: Path) -> Iterator[Block]:
    text = page.read_text(encoding="utf-8")
    for found in _BLOCK.finditer(text):
        line = text.count("\n", 0, found.start("code"))
        yield Block(page, line, **found.groupdict() | {"code": textwrap.dedent(found["code"])})


def run(page: Path, url: str | None = None) -> None:
    """In the current folder. `url` is that of a server that the page expects to be running."""
    module = ModuleType("docs_page")  # dataclasses and pydantic look their class's module up
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict(os.environ, PATH=path, COLUMNS="120", HF_HUB_DISABLE_PROGRESS_BARS="1"))
        sys.modules[module.__name__] = module
        stack.callback(sys.modules.pop, module.__name__)
        for block in blocks(page):
            if block.mark == "not run":
                continue
            code = _ADDRESS.sub(url, block.code) if url else block.code
            if block.file:
                Path(block.file).write_text(code, encoding="utf-8")
            elif block.mark == "server":
                url = stack.enter_context(running(shlex.split(code, comments=True), Path("server.log")))
            elif block.language == "python":
                with redirect_stdout(io.StringIO()) as printed:
                    exec(block.compiled(code), vars(module))
                if block.output is not None:
                    _expect(block, block.output, printed.getvalue())
            elif block.language == "console":
                for command, output in _COMMAND.findall(code):
                    _expect(block, output, _shell(command))


def _shell(command: str) -> str:
    result = subprocess.run(["bash", "-c", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8")
    return result.stdout


def _expect(block: Block, shown: str, printed: str) -> None:
    shown, printed = ("\n".join(map(str.rstrip, text.strip().splitlines())) for text in (shown, printed))
    is_same = doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS)
    assert is_same, f"{block.page}:{block.line} shows\n{shown}\n\nbut the example prints\n{printed}"
