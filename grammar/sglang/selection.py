"""What happens once `--grammar-backend` has named us, in each process that has a scheduler."""

from __future__ import annotations

import logging
from dataclasses import replace
from functools import cache, wraps
from typing import Any

from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from ..api import GrammarOptions
from ..cli.serving_options import share_the_gil_finely
from ..plugins.compiler import PluginCompiler
from ..plugins.options import PluginOptions
from .admission import REQUEST
from .backend import Backend
from .reasoning import GatedBackend
from .seams import ADMISSION, SEAMS

logger = logging.getLogger(__name__)


def create_backend(tokenizer: Any, model_ends: set[int]) -> Backend | GatedBackend:
    serving, options = get_serving(), PluginOptions.read()
    if serving.constrained_json_disable_any_whitespace:
        compact = GrammarOptions(whitespace="compact")
        options = replace(options, grammar_options=compact.overridden_by(options.grammar_options))
    # SGLang ends a request at each of these.
    ends = {*model_ends, tokenizer.eos_token_id, *(getattr(tokenizer, "additional_stop_token_ids", None) or ())}
    backend = Backend(PluginCompiler(tokenizer, sorted(ends - {None}), options))
    _show_requests()
    share_the_gil_finely()
    logger.info("tabby-grammar: %s", options.routing.check())

    # SGLang puts its gate for reasoning only around its own backends.
    if serving.reasoning_parser:
        parser = ReasoningParser(model_type=serving.reasoning_parser, stream_reasoning=False, tokenizer=tokenizer)
        if parser.detector.get_think_end_token_ids(tokenizer):
            return GatedBackend(backend, parser, tokenizer, enable_strict_thinking=serving.enable_strict_thinking)
    return backend


@cache
def _show_requests() -> None:
    theirs = SEAMS.find(ADMISSION)

    @wraps(theirs)
    def admit(manager: Any, req: Any) -> Any:
        previous = REQUEST.set(req)
        try:
            return theirs(manager, req)
        finally:
            REQUEST.reset(previous)

    SEAMS.replace(ADMISSION, admit)
