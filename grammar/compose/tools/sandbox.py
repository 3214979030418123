"""The script that `rendering` runs. Each line in is a template and its variables, and each line out a text or an error.

It imports nothing of this package, so that it starts quickly.
"""

from __future__ import annotations

import faulthandler
import json
import sys
from datetime import datetime
from functools import cache
from typing import Any, NoReturn

from jinja2 import Template, TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.sandbox import SandboxedEnvironment

_MOST_MEMORY = 512 << 20
_LONGEST_TEXT = 100_000
_LONGEST_ERROR = 200
# Two renderings must differ only by what was asked for.
_NOW = datetime(2025, 1, 1)


class _Generation(Extension):
    """transformers' tag around what the assistant writes."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


@cache
def _template(source: str) -> Template:
    """With the settings, filters and globals that transformers and llama.cpp give it."""
    extensions = (_Generation, "jinja2.ext.loopcontrols", "jinja2.ext.do")
    environment = SandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=extensions)
    environment.filters.update(tojson=_to_json, from_json=json.loads, fromjson=json.loads)
    environment.globals.update(raise_exception=_raise, strftime_now=_NOW.strftime)
    return environment.from_string(source)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, default=list, **options)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)


def _reply(source: str, variables: dict[str, Any]) -> tuple[str, str | None]:
    try:
        text = _template(source).render(variables)
        text.encode()  # A lone surrogate is in no vocabulary.
    except MemoryError:
        raise
    except Exception as error:
        return "", str(error)[:_LONGEST_ERROR].encode(errors="replace").decode()
    return (text, None) if len(text) <= _LONGEST_TEXT else ("", "it writes too much")


def main() -> None:
    # This watchdog needs no GIL, so it also ends one long call into C.
    faulthandler.dump_traceback_later(float(sys.argv[1]), exit=True)
    if sys.platform == "linux":
        import resource

        inherited, _ = resource.getrlimit(resource.RLIMIT_AS)
        most = _MOST_MEMORY if inherited == resource.RLIM_INFINITY else min(inherited, _MOST_MEMORY)
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    for line in sys.stdin:
        sys.stdout.write(json.dumps(_reply(*json.loads(line))) + "\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
