"""The state of one constrained sequence, shared by every adapter."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from threading import RLock
from time import perf_counter
from typing import Any

import numpy as np
from loguru import logger
from numpy.typing import NDArray

from ..engine import Matcher
from ..errors import GrammarError
from ..vocabulary.encoders import Encoder
from ..vocabulary.prefixes import index_for
from .drafts import Drafter
from .logits import apply_masks, apply_to_row, numpy_view
from .outcome import GenerationFailed, Outcome
from .preparation import Plan

# Low enough that a failed beam loses to every live one, high enough to survive a low temperature.
FORCED_END_LOGIT = -1e3
# Roughly what it costs to hand a mask to a host's thread pool and get it back.
HANDOFF_SECONDS = 100e-6


@dataclass(frozen=True)
class _Ending:
    position: int
    complete: bool
    error: GrammarError | None
    by_forbidden_token: bool = False


class Driver:
    """Follows one sequence through a plan.

    Only the constructor raises. Hosts lose a whole batch, or the constraint, to an exception or an empty mask, so a
    sequence that cannot go on records why and from then on allows only the end tokens.
    """

    def __init__(self, plan: Plan, *, quiet: bool = False) -> None:
        """A failure is also logged, since hosts report it as an ordinary stop, unless the driver is `quiet`."""
        self._quiet = quiet
        self.vocabulary = plan.vocabulary
        self.tokens: list[int] = []
        self.is_slow = False
        """Whether the latest mask would have been worth a worker thread."""
        self.encode: Encoder | None = None
        """The tokenizer's own encoder, which spells drafts."""
        self._prompt: str | Sequence[int] = ""
        self._drafter: Drafter | None = None
        self._plan = plan
        self._matcher = plan.matcher()
        self._kernel = getattr(type(self._matcher), "apply_mask", None)
        self._accepted = 0
        self._ending: _Ending | None = None
        self._mask = np.zeros(self.vocabulary.mask_words, dtype=np.int32)
        self._mask_is_current = False
        # A host's worker thread may fill a mask for a job that has ended, while the caller reads its outcome.
        self._lock = RLock()

    @property
    def matcher(self) -> Matcher:
        """For filling many sequences' masks in one call. Only the driver may move it."""
        return self._matcher

    @property
    def is_over(self) -> bool:
        """Whether the sequence has ended, well or badly."""
        return self._ending is not None

    @property
    def is_finished(self) -> bool:
        """Whether the constraint has accepted an end token."""
        return self._accepted > 0 and self.tokens[self._accepted - 1] in self.vocabulary.eos_ids

    @property
    def error(self) -> GrammarError | None:
        return self._ending.error if self._ending else None

    @property
    def met_forbidden_token(self) -> bool:
        """Whether the sequence failed on a token that its mask did not allow."""
        return self._ending is not None and self._ending.by_forbidden_token

    def outcome(self) -> Outcome:
        with self._lock:
            complete = self._ending.complete if self._ending else self.can_end()
            try:
                was_shaped = self._matcher.was_shaped()
            except Exception as error:
                return Outcome(complete=False, error=self.error or _as_grammar_error(error))
            return Outcome(complete=complete, error=self.error, was_shaped=was_shaped)

    def restart(self, plan: Plan) -> None:
        """Begin a new sequence, over the same vocabulary."""
        with self._lock:
            self._prompt, self._drafter = "", None
            if plan is self._plan and not self.tokens and not self._ending:
                return
            self._plan, self.tokens, self._accepted = plan, [], 0
            self._ending, self._mask_is_current = None, False
            try:
                self._matcher = plan.matcher()
            except Exception as error:
                self.fail(error)

    def clone(self) -> Driver:
        with self._lock:
            twin = copy.copy(self)
            twin.tokens, twin._mask, twin._lock = self.tokens.copy(), self._mask.copy(), RLock()
            twin._drafter = None
            try:
                twin._matcher = self._matcher.clone()
            except Exception as error:
                twin._accepted = 0  # It still shares the original's matcher, which it must never move.
                twin._ending = _Ending(0, False, _as_grammar_error(error))
                twin._mask_is_current = False
            return twin

    def mask(self) -> NDArray[np.int32]:
        """The tokens allowed next; never none. Every call returns the same buffer."""
        with self._lock:
            if self._mask_is_current:
                return self._mask
            if not self._ending:
                start = perf_counter()
                try:
                    self._matcher.fill_mask(self._mask)
                except Exception as error:
                    self.fail(error)
                else:
                    self.is_slow = perf_counter() - start > HANDOFF_SECONDS
                    if not np.count_nonzero(self._mask):
                        self.fail("the constraints together allow no token here")
            if self._ending:
                self._mask.fill(0)
                for token in self.vocabulary.eos_ids:
                    self._mask.view(np.uint32)[token >> 5] |= 1 << (token & 31)
            self._mask_is_current = True
            return self._mask

    def set_prompt(self, prompt: str | Sequence[int]) -> None:
        """Let drafts copy from the prompt."""
        with self._lock:
            self._prompt, self._drafter = prompt, None

    def draft(self, count: int) -> list[int]:
        """Up to `count` likely next tokens, all allowed, and never an end token."""
        with self._lock:
            if self._ending or count <= 0:
                return []
            try:
                if self._drafter is None:
                    self._drafter = Drafter(self.vocabulary, self.encode, self._prompt, self._plan.prefix)
                return self._drafter.draft(self._matcher, self.tokens, count)
            except GrammarError:
                return []  # A guess that breaks a limit says nothing about the text that the model will write.
            except Exception as error:
                logger.warning("A draft was dropped after {}", type(error).__name__)
                return []

    def can_end(self) -> bool:
        try:
            return self._matcher.can_end()
        except Exception as error:
            self.fail(error)
            return False

    def must_end(self) -> bool:
        """Whether only end tokens are allowed next."""
        if self._ending:
            return True
        if not self.can_end():
            return False
        mask, ends = self.mask(), self.vocabulary.eos_ids
        if np.count_nonzero(mask) > len(ends):
            return False
        return sum(word.bit_count() for word in mask[mask != 0].view(np.uint32).tolist()) <= len(ends)

    def apply(self, logits: Any) -> None:
        """Mask one row of numpy or torch logits in place, leaving at least one token to sample."""
        mask = self.mask()
        array = numpy_view(logits)
        if array is None:
            apply_masks(logits, mask)
            viable = bool(logits.max() > -np.inf)
        elif self._kernel and array.dtype == np.float32 and array.flags.c_contiguous:
            viable = self._kernel(array, mask)
        else:
            apply_to_row(array, mask)
            viable = array.max() > -np.inf
        if not viable:
            self.force_end(logits)

    def force_end(self, logits: Any) -> None:
        """Make the end tokens viable in a masked row that has nothing else left."""
        if not self._ending:
            self.fail_for_bans()
        logits[:] = -np.inf
        logits[[token for token in self.vocabulary.eos_ids if token < len(logits)]] = FORCED_END_LOGIT

    def fail_for_bans(self) -> None:
        self.fail("every token that the constraint allows is banned by other settings", complete=self.can_end())

    def accept(self, token: int) -> None:
        """Advance by the token that the host sampled. After the end, tokens are only counted."""
        with self._lock:
            self.tokens.append(token)
            if self._ending:
                return
            self._mask_is_current = False
            try:
                allowed = 0 <= token < len(self.vocabulary) and self._matcher.accept(token)
            except Exception as error:
                self.fail(error)
                return
            if not allowed:
                self.fail(self._why_forbidden(token), by_forbidden_token=True)
                return
            self._accepted += 1
            if token in self.vocabulary.eos_ids:
                self._ending = _Ending(len(self.tokens), True, None)

    def accept_text(self, text: bytes) -> bool:
        """Advance over text that reached the output unmasked. False, and no move, when it is not allowed."""
        if self.error:
            return False
        try:
            spelled = index_for(self.vocabulary).spell(text, self._matcher.clone().accept)
        except Exception as error:
            self.fail(error)
            return False
        for token in spelled or ():
            self.accept(token)
        return spelled is not None

    def rollback(self, count: int) -> None:
        """Take back tokens, and with them any ending that they led to."""
        if not count:
            return
        with self._lock:
            del self.tokens[-count:]
            if self._drafter and self._drafter.tokens_read > len(self.tokens):
                self._drafter = None
            self._mask_is_current = False
            if self._ending and len(self.tokens) < self._ending.position:
                self._ending = None
            excess, self._accepted = self._accepted - len(self.tokens), min(self._accepted, len(self.tokens))
            if excess > 0:
                try:
                    self._matcher.rollback(excess)
                except Exception as error:
                    self._ending = _Ending(0, False, _as_grammar_error(error))

    def fail(self, reason: Exception | str, *, complete: bool = False, by_forbidden_token: bool = False) -> None:
        """End the sequence. The first reason is the one that is kept."""
        if not self.error:
            error = GenerationFailed(reason) if isinstance(reason, str) else _as_grammar_error(reason)
            self._ending = _Ending(len(self.tokens), complete, error, by_forbidden_token)
            self._mask_is_current = False
            if not self._quiet:
                log_failure(error)

    def cut(self, cause: str, kept_tokens: int, kept_text: bytes = b"") -> None:
        """Note that the host ends the output after some of the tokens and a part of the next."""
        if self.error:
            return
        try:
            complete = self._plan.admits(kept_text, after=self.tokens[:kept_tokens])
        except Exception as error:
            self.fail(error)
            return
        if complete:
            self._ending, self._mask_is_current = _Ending(len(self.tokens), True, None), False
        else:
            self.fail(f"{cause} ended the output before it satisfied the constraint")

    def _why_forbidden(self, token: int) -> str:
        name = f" {self.vocabulary.tokens[token]!r}" if 0 <= token < len(self.vocabulary) else ""
        return (
            f"the host chose token {token}{name}, which the constraint forbids there: "
            "a ban, a minimum length or another filter left it nothing else"
        )


def log_failure(error: GrammarError) -> None:
    """Log it by its type alone, since the message may quote the output."""
    logger.warning("A constrained sequence ended early with {}", type(error).__name__)


def _as_grammar_error(error: Exception) -> GrammarError:
    if isinstance(error, GrammarError):
        return error
    failure = GenerationFailed(f"the matcher raised {type(error).__name__}: {error}")
    failure.__cause__ = error
    return failure
