"""The operator's options for a server whose command line is not ours."""

from __future__ import annotations

import argparse
import os
import shlex
from dataclasses import dataclass
from typing import Any, NoReturn

from pydantic import ValidationError

from ..api import GrammarOptions, RequestError, Routing
from ..api.refusal import invalid_field
from ..cli.serving_options import add_serving_arguments, service_options_from
from ..errors import GrammarError
from ..limits import Limits

VARIABLE = "TABBY_GRAMMAR_OPTIONS"
# The server has its own gate for reasoning, tags for tool calls and metrics, which are all that a shadow reports to.
_NOT_OFFERED = ("shadow", "tool_format", "reasoning", "reasoning_start", "reasoning_end", "reasoning_budget")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


@dataclass(frozen=True, kw_only=True)
class PluginOptions:
    routing: Routing
    limits: Limits
    grammar_options: GrammarOptions
    max_token_seconds: float | None

    @classmethod
    def read(cls, flags: str | None = None) -> PluginOptions:
        """From the flags of `tabby-grammar serve`, by default those in the environment. Errors have one line."""
        parser = _Parser(add_help=False)
        add_serving_arguments(parser)
        try:
            args = parser.parse_args(shlex.split(os.environ.get(VARIABLE, "") if flags is None else flags))
            for name in _NOT_OFFERED:
                if getattr(args, name) is not None:
                    raise ValueError(f"--{name.replace('_', '-')} does not apply inside this server")
            if args.max_token_seconds is not None and not args.max_token_seconds > 0:
                raise ValueError("--max-token-seconds must be above 0")
            options = cls(**service_options_from(args))
            options.routing.check()
        except (ValueError, GrammarError) as error:
            raise GrammarError(f"{VARIABLE}: {error}") from None
        return options


def request_options(given: Any) -> GrammarOptions:
    """A request's `grammar_options`: an object, JSON text of one, or None."""
    try:
        if isinstance(given, str):
            options = GrammarOptions.model_validate_json(given)
        else:
            options = GrammarOptions.model_validate({} if given is None else given)
    except ValidationError as error:
        located = [{**problem, "loc": ("grammar_options", *problem["loc"])} for problem in error.errors()]
        raise invalid_field(located) from None
    if options.reasoning is not None:
        raise RequestError("the server's reasoning parser decides this", field="grammar_options.reasoning")
    return options
