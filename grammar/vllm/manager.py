"""The scheduler's side of structured output, where whole requests and whole batches can be seen."""

from __future__ import annotations

import sys
from typing import Any

from vllm.logger import init_logger
from vllm.v1.structured_output import StructuredOutputManager

from ..api import GrammarOptions, RequestError
from ..cli.serving_options import share_the_gil_finely
from ..plugins.options import request_options
from . import Drafts
from .backend import Backend, Grammar
from .seams import NAME

logger = init_logger("vllm.tabby_grammar")  # Only names under vllm reach its handlers.


class Manager(StructuredOutputManager):  # type: ignore[misc]
    def __init__(self, vllm_config: Any) -> None:
        super().__init__(vllm_config)
        speculation = vllm_config.speculative_config
        is_drafting = speculation is not None and speculation.model == f"{Drafts.__module__}.{Drafts.__name__}"
        self._draft_length = speculation.num_speculative_tokens if is_drafting else 0
        if vllm_config.model_config.skip_tokenizer_init:
            return  # vLLM then refuses every constraint.
        self.backend = Backend(vllm_config, self.tokenizer, vllm_config.model_config.get_vocab_size())
        self.backend_name = NAME
        self.fill_bitmask_parallel_threshold = sys.maxsize  # One call is quicker than vLLM's threads.
        share_the_gil_finely()
        logger.info("tabby-grammar: %s", self.backend.compiler.options.routing.check())

    def _create_grammar(self, request: Any) -> Grammar:
        """Runs in a thread, and vLLM answers an exception with a 400."""
        params = request.sampling_params
        extra = params.extra_args or {}
        kind, text = request.structured_output_request.structured_output_key
        grammar: Grammar = self.backend.compile_grammar(
            kind,
            text,
            params.all_stop_token_ids,
            max_tokens=self._budget(request),
            asked=_options(extra.get("grammar_options"), params.structured_outputs),
            engine=str(extra["grammar_engine"]) if "grammar_engine" in extra else None,
        )
        if self._draft_length:
            grammar.sequence.set_prompt(request.prompt_token_ids or ())
        if len(self.backend.compiler.options.routing.split) > 1:
            logger.info("Request %s is on the %s engine", request.request_id, grammar.sequence.grammar.engine)
        return grammar

    def _budget(self, request: Any) -> int | None:
        transfer = request.kv_transfer_params
        if isinstance(transfer, dict) and transfer.get("do_remote_decode"):
            return None  # This server only reads the prompt, for which a proxy sets max_tokens to 1.
        budget: int = min(request.max_tokens, self.vllm_config.model_config.max_model_len - request.num_prompt_tokens)
        return budget

    def grammar_bitmask(
        self, requests: Any, structured_output_request_ids: list[str], scheduled_spec_decode_tokens: Any
    ) -> Any:
        """vLLM decides which rows are constrained and where they go, and we fill them when it is done."""
        self.backend.batch.is_open = True
        try:
            return super().grammar_bitmask(requests, structured_output_request_ids, scheduled_spec_decode_tokens)
        finally:
            self.backend.batch.close()

    def accept_tokens(self, request: Any, new_token_ids: list[int]) -> bool:
        structured = request.structured_output_request
        may_be_thinking = structured is not None and not structured.reasoning_ended
        accepted: bool = super().accept_tokens(request, new_token_ids)
        if accepted and may_be_thinking and structured.reasoning_ended:
            sequence = structured.grammar.sequence
            sequence.shorten_budget(request.num_output_tokens - sequence.position)
        return accepted

    def validate_tokens(self, request: Any, spec_tokens: list[int]) -> list[int]:
        structured = request.structured_output_request
        if self._draft_length and structured is not None and structured.reasoning_ended and not spec_tokens:
            spec_tokens = structured.grammar.sequence.draft(self._draft_length)
        allowed: list[int] = super().validate_tokens(request, spec_tokens)
        return allowed


def _options(ours: object, theirs: Any) -> GrammarOptions:
    """A request's options. `vllm_xargs` cannot hold an object, so ours come as JSON text."""
    if theirs.whitespace_pattern is not None:
        raise RequestError("not supported; use grammar_options.whitespace", field="whitespace_pattern")
    in_their_words = GrammarOptions(
        whitespace="compact" if theirs.disable_any_whitespace else None,
        extra_keys=False if theirs.disable_additional_properties else None,
    )
    return in_their_words.overridden_by(request_options(ours))
