"""SGLang's interface for compiling constraints."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from typing import Any

from sglang.srt.constrained.base_grammar_backend import InvalidGrammarObject
from sglang.srt.constrained.torch_ops.token_filter_torch_ops import set_token_filter_torch

from ..errors import GrammarError
from ..plugins.compiler import Kind, PluginCompiler
from ..plugins.options import request_options
from ..plugins.sequence import HostedSequence
from .admission import REQUEST, UncachedBackend
from .grammar import Grammar
from .masks import allocate_masks, apply_masks_or_end, move_masks

logger = logging.getLogger(__name__)

_JSON_OBJECT = '{"type": "object"}'
_ANY_JSON = "$$ANY$$"
_LOWEST_BIAS = -1e30  # It stays finite at the lowest temperature.


class Backend(UncachedBackend):
    allocate_vocab_mask = staticmethod(allocate_masks)
    move_vocab_mask = staticmethod(move_masks)
    is_support_token_filter = True
    set_token_filter = staticmethod(set_token_filter_torch)

    def __init__(self, compiler: PluginCompiler) -> None:
        super().__init__()
        self.compiler = compiler

    def apply_vocab_mask(self, logits: Any, vocab_mask: Any) -> None:
        apply_masks_or_end(logits, vocab_mask, self.compiler.vocabulary.eos_ids[0])

    def dispatch_json(self, key_string: str) -> Any:
        schema = "{}" if key_string == _ANY_JSON else key_string
        return self._compile("json_object" if schema == _JSON_OBJECT else "json", schema)

    def dispatch_regex(self, key_string: str) -> Any:
        return self._compile("regex", key_string)

    def dispatch_ebnf(self, key_string: str) -> Any:
        return self._compile("grammar", key_string)

    def dispatch_structural_tag(self, key_string: str) -> Any:
        return self._compile("structural_tag", key_string)

    def compile_framed_grammar(self, grammar: Grammar, frame: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
        """For a model that wraps its answer in a message of special tokens."""
        content: dict[str, Any]
        match grammar.source:
            case ("json_object", _):
                content = {"type": "json_schema", "json_schema": {"type": "object", "additionalProperties": True}}
            case ("json", schema):
                content = {"type": "json_schema", "json_schema": json.loads(schema)}
            case ("regex", pattern):
                content = {"type": "regex", "pattern": pattern}
            case (_, text):
                content = {"type": "grammar", "grammar": text}
        return self._compile("structural_tag", json.dumps(frame(content)))

    def _compile(self, kind: Kind, text: str) -> Any:
        request = REQUEST.get()
        try:
            sequence = self.compiler.start(kind, text) if request is None else self._start_for(request, kind, text)
        except GrammarError as error:
            return InvalidGrammarObject(str(error))
        return Grammar(lambda: sequence, (kind, text), request)

    def _start_for(self, request: Any, kind: Kind, text: str) -> HostedSequence:
        params = request.sampling_params
        if params.logit_bias:  # SGLang adds it after the mask, and a row of nothing but -inf ends the server.
            params.logit_bias = {token: max(bias, _LOWEST_BIAS) for token, bias in params.logit_bias.items()}
        custom = params.custom_params if isinstance(params.custom_params, dict) else {}
        engine = custom.get("grammar_engine")
        sequence = self.compiler.start(
            kind,
            text,
            max_tokens=params.max_new_tokens or None,  # With n above 1, a request for no tokens comes first.
            stop_ids=() if params.ignore_eos else params.stop_token_ids or (),
            asked=request_options(custom.get("grammar_options")),
            engine=None if engine is None else str(engine),
            key=request.rid,  # Parallel ranks must draw the same engine.
        )
        if len(self.compiler.options.routing.split) > 1:
            logger.info("Request %s is on the %s engine", request.rid, sequence.grammar.engine)
        return sequence
