"""What happens once `--grammar-backend` has named us, in each process that has a scheduler."""

from __future__ import annotations

import logging
from functools import cache, wraps
from typing import Any

from sglang.srt.parser.reasoning_parser import ReasoningParser
from sglang.srt.runtime_context import get_serving

from ..cli.serving_options import share_the_gil_finely
from ..plugins.compiler import CACHED_GRAMMARS, PluginCompiler
from ..vocabulary import configure_cache
from .admission import REQUEST
from .backend import Backend
from .options import read_options
from .reasoning import GatedBackend
from .seams import ADMISSION, SEAMS

logger = logging.getLogger(__name__)


def create_backend(tokenizer: Any, width: int, model_ends: set[int]) -> Backend | GatedBackend:
    serving = get_serving()
    options = read_options(serving)
    # SGLang ends a request at each of these.
    ends = {*model_ends, tokenizer.eos_token_id, *(getattr(tokenizer, "additional_stop_token_ids", None) or ())}
    backend = Backend(PluginCompiler(tokenizer, sorted(ends - {None}), options, width))
    configure_cache(max_grammars=CACHED_GRAMMARS)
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
