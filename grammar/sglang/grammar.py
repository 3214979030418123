"""One request's place in its constraint, as SGLang's scheduler sees it."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable
from functools import cached_property
from http import HTTPStatus
from typing import Any

from sglang.srt.constrained.base_grammar_backend import BaseGrammarObject
from sglang.srt.managers.schedule_batch import FINISH_ABORT, FINISH_MATCHED_TOKEN

from ..errors import GrammarError
from ..hosts.driver import log_failure
from ..plugins.compiler import Kind
from ..plugins.sequence import HostedSequence, fill_rows
from .masks import allocate_masks, apply_masks_or_end, move_masks


class Grammar(BaseGrammarObject):  # type: ignore[misc]
    """Neither raises nor aborts. A failed sequence allows only end tokens, and the stop is then renamed to an error.

    An exception in a walk over drafts would end the server. And each parallel rank has its own copy of this object,
    which may fail alone, so only the tokens, which the ranks share, may decide when a request leaves the batch.
    """

    allocate_vocab_mask = staticmethod(allocate_masks)
    move_vocab_mask = staticmethod(move_masks)

    def __init__(self, start: Callable[[], HostedSequence], source: tuple[Kind, str], request: Any = None) -> None:
        super().__init__()
        self.source = source
        self._start = start
        self._request = None if request is None else weakref.ref(request)
        self._taken = 0
        self._ended_at: int | None = None
        self._error: GrammarError | None = None
        """Why the sequence is behind the tokens that were taken."""

    @cached_property
    def sequence(self) -> HostedSequence:
        return self._start()

    def copy(self) -> Grammar:
        """A new sequence, which starts when it is first used: SGLang makes a copy of each for its cache."""
        return Grammar(self.sequence.fresh, self.source)

    def accept_token(self, token: int) -> None:
        sequence = self.sequence
        if self._error is None:
            try:
                sequence.advance(token)
            except GrammarError as error:
                if self._request is None:  # Nobody else could be told.
                    raise ValueError(str(error)) from error
                self._error = error
        self.current_token = token
        self._taken += 1
        if self._ended_at is None and token in sequence.ends:
            self._ended_at = self._taken

    def rollback(self, k: int) -> None:
        self._taken -= k
        if self._ended_at is not None and self._taken < self._ended_at:
            self._ended_at = None
        if self._taken <= self.sequence.position:
            self._error = None
            self.sequence.rollback(self.sequence.position - self._taken)

    def is_terminated(self) -> bool:
        return self._ended_at is not None

    @property
    def finished(self) -> bool:
        return self._finished

    @finished.setter
    def finished(self, finished: bool) -> None:
        """SGLang sets this after each step, once it has judged the request's tokens and before it sends them."""
        self._finished: bool = finished
        request = None if self._request is None else self._request()
        if request is None or request.sampling_params.max_new_tokens == 0:  # Such a request's token is a dummy.
            return
        if finished and self._error and not isinstance(request.finished_reason, FINISH_ABORT):
            request.finished_reason = _abort(self._error)
        elif not finished and self.is_terminated() and request.to_finish is None:
            # With ignore_eos, SGLang samples one more token, unmasked, and drops it only from a stop.
            # A decode server judges the token that it was handed only after this, and does not come back.
            request.to_finish = _abort(self._error) if self._error else FINISH_MATCHED_TOKEN(matched=self.current_token)

    def fill_vocab_mask(self, vocab_mask: Any, idx: int) -> None:
        row = vocab_mask.numpy()[idx]
        if self._error is None:
            self.sequence.fill(row)
            return
        row[:] = 0
        for token in self.sequence.grammar.vocabulary.eos_ids:
            row.view("uint32")[token >> 5] |= 1 << (token & 31)

    @staticmethod
    def fill_vocab_mask_batched(entries: Iterable[tuple[int, Any]], vocab_mask: Any) -> None:
        sequences, rows = [], []
        for row, entry in entries:
            grammar = entry if type(entry) is Grammar else entry.past_the_gate()
            if grammar is None or grammar._error:
                entry.fill_vocab_mask(vocab_mask, row)
            else:
                sequences.append(grammar.sequence)
                rows.append(row)
        fill_rows(sequences, rows, vocab_mask.numpy())

    def apply_vocab_mask(self, logits: Any, vocab_mask: Any) -> None:
        apply_masks_or_end(logits, vocab_mask, self.sequence.grammar.vocabulary.eos_ids[0])


def _abort(error: GrammarError) -> Any:
    log_failure(error)
    message = f"The output could not be kept inside the constraint: {error}"
    return FINISH_ABORT(message, HTTPStatus.INTERNAL_SERVER_ERROR, "InternalServerError")
