"""One sequence in another server's batch, and the masks of that batch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from time import thread_time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..api.allowance import Allowance
from ..compiler import CompiledGrammar
from ..errors import GrammarError
from ..hosts.driver import Driver
from ..hosts.outcome import GenerationFailed
from ..hosts.preparation import Plan
from ..vocabulary.encoders import Encoder


class HostedSequence:
    """A Guide's driver, with a request's stop tokens and its allowance of time. Use it from one thread at a time.

    Filling a mask never raises. A sequence that cannot go on allows only end tokens, and the next `advance` raises.
    A stop token is one more end token, so it is allowed exactly where the text is complete.
    """

    def __init__(
        self,
        grammar: CompiledGrammar,
        *,
        max_tokens: int | None = None,
        stop_ids: Iterable[int] = (),
        max_token_seconds: float | None = None,
        encode: Encoder | None = None,
    ) -> None:
        vocabulary = grammar.vocabulary
        self.grammar = grammar
        self.max_tokens = max_tokens
        self._stops = frozenset(token for token in stop_ids if 0 <= token < len(vocabulary)) - set(vocabulary.eos_ids)
        self.ends = self._stops.union(vocabulary.eos_ids)
        """The tokens that end the request."""
        self._stop_mask = _mask_of(self._stops, vocabulary.mask_words) if self._stops else None
        self._max_token_seconds = max_token_seconds
        self._allowance = Allowance(max_token_seconds, grammar.engine)
        self._encode = encode
        self.restart(max_tokens)

    def restart(self, max_tokens: int | None) -> None:
        """Go back to the start, with this budget. One that is too small raises, and changes nothing."""
        self._driver = Driver(Plan((self.grammar,), max_tokens), quiet=True)
        self._driver.encode = self._encode
        self._failures: list[tuple[list[int], GrammarError]] = []
        self._note_state()

    def shorten_budget(self, spent: int) -> None:
        """Take from `max_tokens` what the model spent on thinking. If too little is left to finish, nothing changes."""
        if self.max_tokens is None or spent <= 0:
            return
        try:
            driver = Driver(Plan((self.grammar,), max(self.max_tokens - spent, 0)), quiet=True)
        except GrammarError:
            return
        driver.encode = self._encode
        for token in self._driver.tokens:
            driver.accept(token)
        if not driver.error:
            self._driver = driver
            self._note_state()

    def fresh(self) -> HostedSequence:
        """An independent sequence at the start."""
        return HostedSequence(
            self.grammar,
            max_tokens=self.max_tokens,
            stop_ids=self._stops,
            max_token_seconds=self._max_token_seconds,
            encode=self._encode,
        )

    @property
    def position(self) -> int:
        return len(self._driver.tokens)

    def advance(self, token: int) -> None:
        """Take a token, or raise a GrammarError and stay. After the end token, any token is taken."""
        error = self._try(token)
        self._note_state()
        if error:
            raise error
        self._allowance.earn()

    def allowed_prefix(self, tokens: Sequence[int]) -> list[int]:
        """As many of these drafted tokens as are allowed, up to an end token. The sequence does not move."""
        allowed: list[int] = []
        for token in tokens:
            if self._driver.is_over or self._try(token):
                break
            allowed.append(token)
        self.rollback(len(allowed))
        return allowed

    def rollback(self, count: int) -> None:
        if error := self._driver.error:  # The host may yet sample from the mask that failed, and must then be told.
            self._failures.append((self._driver.tokens.copy(), error))
        self._driver.rollback(count)
        self._note_state()

    def set_prompt(self, prompt: Sequence[int]) -> None:
        """Let drafts copy from the prompt."""
        self._driver.set_prompt(prompt)

    def draft(self, count: int) -> list[int]:
        """As `Guide.draft`, while the allowance can spare the time."""
        if not self._allowance.can_spare_time():
            return []
        started = thread_time()
        tokens = self._driver.draft(count)
        self._allowance.spend(thread_time() - started)
        return tokens

    def fill(self, row: NDArray[np.int32]) -> None:
        """Write the next token's mask. The row is as wide as the model's logits, which the vocabulary need not be."""
        started = thread_time()
        mask = self._driver.mask()[: len(row)]
        row[: len(mask)], row[len(mask) :] = mask, 0
        self._allowance.spend(thread_time() - started)
        self._note_state()
        if self._stop_mask is not None:
            self._place_stops(row, self._stop_mask)

    def _try(self, token: int) -> GrammarError | None:
        driver, started = self._driver, thread_time()
        if driver.is_over:
            if not driver.error:
                driver.accept(token)
            return driver.error
        for tokens, failure in self._failures:
            if tokens == driver.tokens:
                return failure
        try:
            self._allowance.check()
        except GrammarError as spent:
            return spent
        if token in self._stops:
            if not driver.can_end():
                return GenerationFailed(f"stop token {token} came before the output satisfied the constraint")
            token = driver.vocabulary.eos_ids[0]
        driver.accept(token)
        if error := driver.error:
            driver.rollback(1)
        self._allowance.spend(thread_time() - started)
        return error

    def _note_state(self) -> None:
        """Keeps as plain attributes what a batch reads of every sequence at every step."""
        driver = self._driver
        self.is_finished = driver.is_over and not driver.error
        """Whether an end token has completed the text."""
        matcher = driver.matcher
        self._batched: Any = matcher if not driver.is_over and hasattr(matcher, "fill_rows") else None

    def _place_stops(self, row: NDArray[np.int32], stops: NDArray[np.int32]) -> None:
        words = min(len(row), len(stops))
        if self._driver.can_end():
            row[:words] |= stops[:words]
            return
        row[:words] &= ~stops[:words]
        if not row.any():
            self._driver.fail("the constraint allows only stop tokens here, and the output is not complete")
            self._note_state()
            row[:words] = self._driver.mask()[:words]


def fill_rows(sequences: Sequence[HostedSequence], rows: Sequence[int], out: NDArray[np.int32]) -> None:
    """Write the mask of `sequences[i]` to `out[rows[i]]`, and never raise for a sequence.

    Those on the native engine are filled in one call without the GIL.
    """
    matchers = [sequence._batched for sequence in sequences]
    unfilled: Iterable[int] = range(len(sequences))
    if native := next(filter(None, matchers), None):
        started = thread_time()
        unfilled, slow = native.fill_rows(matchers, rows, out)
        for index, seconds in slow:  # These are by the clock, and a busy machine must fail no request.
            sequences[index]._allowance.spend(min(seconds, thread_time() - started))
    for index in unfilled:
        sequences[index].fill(out[rows[index]])
    for sequence, row in zip(sequences, rows, strict=True):
        if sequence._stop_mask is not None:
            sequence._place_stops(out[row], sequence._stop_mask)


def _mask_of(tokens: Iterable[int], words: int) -> NDArray[np.int32]:
    bits = np.zeros(32 * words, dtype=bool)
    bits[list(tokens)] = True
    return np.packbits(bits, bitorder="little").view(np.int32)
