"""vLLM's two interfaces for structured output: a backend, and a grammar for each request."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from vllm.v1.structured_output.backend_types import StructuredOutputBackend, StructuredOutputGrammar

from ..errors import GrammarError
from ..hosts.driver import log_failure
from ..plugins.compiler import CACHED_GRAMMARS, PluginCompiler
from ..plugins.options import PluginOptions
from ..plugins.sequence import HostedSequence, fill_rows
from ..vocabulary import clear_grammar_func_cache, configure_cache


class Batch:
    """While it is open, it notes which row each sequence's mask goes in, to fill them all at once."""

    def __init__(self) -> None:
        self.is_open = False
        self.rows: dict[HostedSequence, int] = {}
        self.masks: NDArray[np.int32] = np.empty((0, 0), np.int32)

    def fill_now(self, sequence: HostedSequence) -> None:
        """For a sequence that is about to move, as it does between the masks of its drafts."""
        if sequence in self.rows:
            fill_rows((sequence,), (self.rows.pop(sequence),), self.masks)

    def close(self) -> None:
        rows, self.rows, self.is_open = self.rows, {}, False
        fill_rows(list(rows), list(rows.values()), self.masks)


class Backend(StructuredOutputBackend):  # type: ignore[misc]
    def __init__(self, vllm_config: Any, tokenizer: Any, vocab_size: int) -> None:
        super().__init__(vllm_config, tokenizer, vocab_size)
        options = PluginOptions.read()
        # Under torchrun each rank has a scheduler, and all must decide alike: not by a clock, and not at random.
        self._is_replicated = vllm_config.parallel_config.distributed_executor_backend == "external_launcher"
        if self._is_replicated:
            options = replace(options, max_token_seconds=math.inf)
        self.compiler = PluginCompiler(tokenizer, _end_tokens(vllm_config.model_config, tokenizer), options, vocab_size)
        self.batch = Batch()
        configure_cache(max_grammars=CACHED_GRAMMARS)

    def compile_grammar(
        self, request_type: Any, grammar_spec: str, stop_token_ids: Iterable[int] | None = None, **of_request: Any
    ) -> Grammar:
        key = grammar_spec if self._is_replicated else None
        kind = request_type.name.lower()
        sequence = self.compiler.start(kind, grammar_spec, stop_ids=stop_token_ids or (), key=key, **of_request)
        return Grammar(sequence, self.batch)

    def allocate_token_bitmask(self, max_num_seqs: int) -> torch.Tensor:
        self.batch.masks = np.full((max_num_seqs, (self.vocab_size + 31) // 32), -1, np.int32)
        return torch.from_numpy(self.batch.masks)

    def destroy(self) -> None:
        clear_grammar_func_cache(self.compiler.vocabulary)


def _end_tokens(model_config: Any, tokenizer: Any) -> list[int]:
    """Those at which vLLM stops every request."""
    listed = model_config.try_get_generation_config().get("eos_token_id")
    ends = [tokenizer.eos_token_id, *(listed if isinstance(listed, list) else [listed])]
    return [token for token in ends if token is not None]


class Grammar(StructuredOutputGrammar):  # type: ignore[misc]
    """An exception from any of these methods would end the server."""

    def __init__(self, sequence: HostedSequence, batch: Batch) -> None:
        self.sequence = sequence
        self._batch = batch

    def accept_tokens(self, request_id: str, tokens: list[int]) -> bool:
        """False has vLLM end the request with an error."""
        self._batch.fill_now(self.sequence)
        try:
            for token in tokens:
                self.sequence.advance(token)
        except GrammarError as error:
            log_failure(error)
            return False
        return True

    def validate_tokens(self, tokens: list[int]) -> list[int]:
        return self.sequence.allowed_prefix(tokens)

    def rollback(self, num_tokens: int) -> None:
        self._batch.fill_now(self.sequence)
        self.sequence.rollback(num_tokens)

    def fill_bitmask(self, bitmask: torch.Tensor, batch_index: int) -> None:
        batch = self._batch
        if batch.is_open and self.sequence not in batch.rows:
            batch.rows[self.sequence] = batch_index
        else:
            fill_rows((self.sequence,), (batch_index,), bitmask.numpy())

    def is_terminated(self) -> bool:
        return self.sequence.is_finished

    def reset(self) -> None:
        self.sequence = self.sequence.fresh()
