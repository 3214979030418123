"""Running a chat template, which is someone else's program, in Jinja's sandbox and within bounds."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sized
from datetime import datetime
from typing import Any, NoReturn

from jinja2 import TemplateError, nodes
from jinja2.ext import Extension
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from ...errors import InvalidGrammar

_MOST_STEPS = 2_000_000
_LONGEST_TEXT = 1_000_000
# Two renderings must differ only by what was asked for.
_NOW = datetime(2025, 1, 1)


class ChatTemplate:
    """All its renderings share one allowance of work. Both methods raise InvalidGrammar."""

    def __init__(self, source: str) -> None:
        try:
            self._template = _Sandbox().from_string(source)
        except Exception as error:
            raise InvalidGrammar(str(error)) from None

    def render(self, variables: Mapping[str, Any]) -> str:
        # Some templates change the lists that they are given.
        variables = json.loads(json.dumps(variables))
        pieces, length = [], 0
        try:
            for piece in self._template.generate(variables):
                pieces.append(piece)
                if (length := length + len(piece)) > _LONGEST_TEXT:
                    _raise("it writes too much")
        except Exception as error:
            raise InvalidGrammar(str(error)) from None
        return "".join(pieces)


class _Generation(Extension):
    """transformers' tag around what the assistant writes."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Parser) -> list[nodes.Node]:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class _Sandbox(SandboxedEnvironment):
    """The settings, filters and globals that transformers and llama.cpp give a template."""

    intercepted_binops = frozenset({"*", "**", "+"})

    def __init__(self) -> None:
        extensions = (_Generation, "jinja2.ext.loopcontrols", "jinja2.ext.do")
        super().__init__(trim_blocks=True, lstrip_blocks=True, extensions=extensions, optimized=False)
        self.filters.update(tojson=_to_json, from_json=json.loads, fromjson=json.loads)
        self.globals.update(raise_exception=_raise, strftime_now=_NOW.strftime)
        self._steps_left = _MOST_STEPS

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:  # type: ignore[override]
        result = super().call(context, function, *args, **kwargs)
        self._spend(10 + (len(result) if isinstance(result, range) else 0))
        return result

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        sizes = [len(side) if isinstance(side, Sized) else side for side in (left, right)]
        if all(isinstance(size, int) for size in sizes):
            grows = isinstance(left, Sized) or isinstance(right, Sized)
            size = sizes[0] + sizes[1] if operator == "+" else sizes[0] * sizes[1]
            if (grows or operator == "**") and size > _LONGEST_TEXT:
                _raise("it builds too large a value")
        self._spend(1)
        return super().call_binop(context, operator, left, right)

    def _spend(self, steps: int) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            _raise("it takes too many steps")


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, default=list, **options)


def _raise(message: str) -> NoReturn:
    raise TemplateError(message)
