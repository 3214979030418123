"""One constrained sequence, for a server that has its own sampling loop."""

from __future__ import annotations

import copy
import operator
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar
from ..constraints import Constraint
from ..masks import allowed_ids
from ..vocabulary.encoders import encoder_of
from .driver import Driver
from .outcome import Outcome
from .preparation import Options, Plan

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ..explain.trace import Trace
    from ..explain.trace_recorder import Recorder


class Guide:
    """Follows one sequence, with the containment that the adapters have.

    A bad constraint raises here. Later, a sequence that cannot go on allows only end tokens, and `outcome` says why.
    With `trace`, the guide records what each `apply` took from the model.
    """

    def __init__(
        self,
        constraint: Constraint | CompiledGrammar,
        tokenizer: Any = None,
        *,
        trace: bool = False,
        **options: Unpack[Options],
    ) -> None:
        plan = Plan.of(constraint, tokenizer, **options)
        self._driver = Driver(plan)
        self._driver.encode = encoder_of(tokenizer)
        self._recorder: Recorder | None = None
        if trace:
            from ..explain import trace_recorder

            self._recorder = trace_recorder.Recorder(plan.grammars[0].constraint, plan.vocabulary, plan.prefix)

    def apply(self, logits: Any) -> None:
        """Mask one row of numpy or torch logits in place, leaving at least one token to sample."""
        if logits.ndim != 1:
            raise ValueError(f"expected one row of logits, not {logits.ndim} dimensions")
        if self._recorder:
            self._recorder.look(len(self._driver.tokens), logits, allowed_ids(self._driver.mask()))
        self._driver.apply(logits)

    def mask(self) -> NDArray[np.int32]:
        """The packed mask of the next token, for `apply_masks`. It is never empty, and the buffer is reused."""
        return self._driver.mask()

    def accept(self, token_id: int, /) -> None:
        """Advance by the token that was sampled. A forbidden one fails the sequence."""
        token_id = operator.index(token_id)
        if self._recorder:
            self._recorder.record(len(self._driver.tokens), token_id)
        self._driver.accept(token_id)

    def accept_text(self, text: bytes, /) -> bool:
        """Advance over UTF-8 that was not sampled under the mask. False, and no move, when it is not allowed."""
        if not isinstance(text, bytes):
            raise TypeError(f"expected bytes, not {type(text).__name__}")
        return self._driver.accept_text(text)

    def draft(self, count: int, /) -> list[int]:
        """Up to `count` likely next tokens, each allowed after those before it. The guide does not move.

        The draft stops where it is unsure, so it is often empty. It never has an end token.
        """
        if operator.index(count) < 0:
            raise ValueError(f"cannot draft {count} tokens")
        return self._driver.draft(count)

    def set_prompt(self, prompt: str | Iterable[int], /) -> None:
        """Let drafts copy from the prompt, given as text or token ids. Masks do not depend on it."""
        self._driver.set_prompt(prompt if isinstance(prompt, str) else list(map(operator.index, prompt)))

    def rollback(self, count: int, /) -> None:
        """Take back the last tokens, and any ending that they led to."""
        if not 0 <= count <= len(self._driver.tokens):
            raise ValueError(f"cannot take back {count} of {len(self._driver.tokens)} tokens")
        self._driver.rollback(count)
        if self._recorder and count:
            self._recorder.forget_from(len(self._driver.tokens))

    def outcome(self) -> Outcome:
        """How the sequence stands."""
        return self._driver.outcome()

    def trace(self) -> Trace:
        """Where the masks have overridden the model so far."""
        if self._recorder is None:
            raise ValueError("only a guide that was made with trace=True has a trace")
        return self._recorder.trace(self._driver.tokens)

    def clone(self) -> Self:
        """An independent guide at the same position."""
        return copy.copy(self)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin._driver = self._driver.clone()
        twin._recorder = self._recorder and self._recorder.clone()
        return twin
