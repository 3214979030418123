"""mlx-lm: a logits processor."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar
from ..constraints import Constraint
from ..errors import GrammarError
from ..masks import unpack
from ..vocabulary import vocabulary_for
from .call_stack import mlx_sequence
from .driver import FORCED_END_LOGIT, Driver, log_failure
from .outcome import Outcome
from .preparation import Options, Plan

if TYPE_CHECKING:
    from typing_extensions import Unpack

_FAILURES_KEPT = 1024


@dataclass
class _Row:
    prompt: NDArray[Any]
    driver: Driver
    is_viable: Any = True
    """Whether the latest logits had a token left. Reading it waits for the forward pass, so the next call does."""


class MLXProcessor:
    """Constrains each sequence that it is passed to, in turn or at once: `logits_processors=[processor]`.

    Put it last in the list, so that it can tell when the others have left nothing to sample.
    """

    def __init__(
        self, constraint: Constraint | CompiledGrammar, tokenizer: Any = None, **options: Unpack[Options]
    ) -> None:
        ends = getattr(tokenizer, "eos_token_ids", None)
        if isinstance(ends, set) and ends:  # mlx-lm's wrapper knows the model's end tokens too.
            tokenizer = vocabulary_for(tokenizer, eos_ids=sorted(ends))
        self._start = Driver(Plan.of(constraint, tokenizer, **options), quiet=True)
        self._rows: WeakKeyDictionary[Any, _Row] = WeakKeyDictionary()
        self._failures: OrderedDict[tuple[int, ...], Outcome] = OrderedDict()
        self.reset()

    def reset(self) -> None:
        """Begin a new sequence. Only a hand-written loop needs this, between two generations."""
        self._rows.pop(self, None)
        self._latest: _Row | None = None

    @property
    def error(self) -> GrammarError | None:
        """Why the sequence that was masked last ended early, if it did."""
        if self._latest is None:
            return None
        self._settle(self._latest)
        return self._latest.driver.error

    def outcome(self, token_ids: Iterable[int]) -> Outcome:
        """How a sequence went, given the tokens that the host generated, with or without the end token.

        The host calls a processor for tokens that it then drops, and does not always show it the last one.
        """
        if self._latest:
            self._settle(self._latest)
        driver, tokens = self._start.clone(), list(map(operator.index, token_ids))
        ended = bool(tokens) and tokens[-1] in driver.vocabulary.eos_ids
        if failure := self._failures.get(tuple(tokens[:-1] if ended else tokens)):
            return failure
        for token in tokens:
            driver.accept(token)
        return driver.outcome()

    def __call__(self, tokens: Any, logits: Any) -> Any:
        import mlx.core as mx

        row = self._latest = self._follow(np.array(tokens))
        width = logits.shape[-1]
        masked = mx.where(mx.array(unpack(row.driver.mask(), width)), logits, -np.inf)
        self._note_failure(row.driver)
        row.is_viable = masked.max() > -np.inf
        ends = _only_ends(tuple(row.driver.vocabulary.eos_ids), width)
        return mx.where(row.is_viable, masked, ends.astype(logits.dtype))

    def _follow(self, ids: NDArray[Any]) -> _Row:
        """Move a sequence's driver to these ids. With a draft model they also shrink."""
        sequence = mlx_sequence() or self
        row = self._rows.get(sequence)
        if row is None:
            row = self._rows[sequence] = _Row(ids, self._start.clone())
        self._settle(row)
        driver, generated = row.driver, ids[len(row.prompt) :].tolist()
        shared = min(len(generated), len(driver.tokens))
        if generated[:shared] != driver.tokens[:shared]:
            shared = next(at for at in range(shared) if generated[at] != driver.tokens[at])
        driver.rollback(len(driver.tokens) - shared)
        if not np.array_equal(ids[: len(row.prompt)], row.prompt):
            driver.fail("the prompt changed during a generation, as with num_draft_tokens=0 or without reset()")
        for token in generated[shared:]:
            driver.accept(token)
        return row

    def _settle(self, row: _Row) -> None:
        is_viable, row.is_viable = bool(row.is_viable), True
        if not is_viable and not row.driver.is_over:
            row.driver.fail_for_bans()
            self._note_failure(row.driver)

    def _note_failure(self, driver: Driver) -> None:
        """Keep why the sequence must end here, which its tokens alone cannot tell `outcome`."""
        if not (driver.error or self._failures):
            return
        position = tuple(driver.tokens)
        if not driver.error:
            self._failures.pop(position, None)
        elif position not in self._failures and set(position).isdisjoint(driver.vocabulary.eos_ids):
            log_failure(driver.error)
            self._failures[position] = driver.outcome()
            if len(self._failures) > _FAILURES_KEPT:
                self._failures.popitem(last=False)


@lru_cache(maxsize=8)
def _only_ends(eos_ids: tuple[int, ...], width: int) -> Any:
    import mlx.core as mx

    logits: NDArray[np.float32] = np.full(width, -np.inf, np.float32)
    logits[[token for token in eos_ids if token < width]] = FORCED_END_LOGIT
    return mx.array(logits)
