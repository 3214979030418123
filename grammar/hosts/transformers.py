"""transformers: a logits processor for `generate`."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar
from ..constraints import Constraint
from ..errors import GrammarError, UnsupportedFeature
from ..vocabulary.encoders import encoder_of
from .assisted import can_assist, generate_assisted
from .binding import HostSubclass
from .call_stack import transformers_call
from .driver import Driver, log_failure
from .logits import apply_masks, numpy_view
from .outcome import GenerationFailed, Outcome
from .preparation import Options, Plan

if TYPE_CHECKING:
    from typing_extensions import Unpack

Ids = NDArray[np.int64]
RowConstraint = Constraint | CompiledGrammar | None


@dataclass
class _Row:
    ids: Ids
    """What the row has generated, as its driver has seen it."""
    driver: Driver


class GrammarLogitsProcessor(HostSubclass):
    """A transformers `LogitsProcessor`. It can serve one `generate` call after another.

    `constraint` covers the whole batch, or is a list with one entry for each prompt, None leaving that prompt free.
    """

    _host_base = "transformers:LogitsProcessor"

    def __init__(
        self, constraint: RowConstraint | Sequence[RowConstraint], tokenizer: Any = None, **options: Unpack[Options]
    ) -> None:
        constraints = (
            constraint if isinstance(constraint, Sequence) and not isinstance(constraint, str) else [constraint]
        )
        if not constraints:
            raise ValueError("the list of constraints is empty")
        plans = (None if one is None else Plan.of(one, tokenizer, **options) for one in constraints)
        # Only `_notice_failures` can tell a failed sequence from a dead beam or a rejected draft.
        self._starts = [None if plan is None else Driver(plan, quiet=True) for plan in plans]
        self._encode = encoder_of(tokenizer)
        self.reset()

    def generate(self, model: Any, input_ids: Any, **options: Any) -> Any:
        """`model.generate` under this processor, in fewer passes: assisted generation checks the grammar's drafts.

        A call that assisted generation cannot serve, such as one with a batch or beams, runs without drafts.
        """
        start = self._starts[0]
        options["logits_processor"] = [*(options.get("logits_processor") or ()), self]
        if start is None or not can_assist(model, input_ids, options):
            return model.generate(input_ids, **options)
        driver = start.clone()
        driver.encode = self._encode
        return generate_assisted(model, input_ids, driver, options)

    def reset(self) -> None:
        """Forget the sequences so far. Only a hand-written loop needs this, between two generations."""
        self._prompts: Ids | None = None
        self._call: weakref.ref[Any] | None = None
        self._stop_strings: Sequence[str] = ()
        self._explores = False
        self._errors: dict[tuple[int, int], GrammarError] = {}
        self._rows: list[list[_Row]] = [[] for _ in self._starts]

    @property
    def error(self) -> GrammarError | None:
        """Why a sequence of the latest `generate` ended early, if one did. `outcomes` tells which."""
        return next(iter(self._errors.values()), None)

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        ids = input_ids.cpu().numpy()
        self._rows = self._follow(ids[:, self._prompt_length(ids) :], self._rows)
        per_prompt = len(ids) // len(self._starts)
        drivers = {
            prompt * per_prompt + index: row.driver
            for prompt, rows in enumerate(self._rows)
            for index, row in enumerate(rows)
        }
        # The host keeps the raw scores, and hands the same tensor in again when it checks a draft.
        scores = scores.clone()
        if numpy_view(scores) is not None:
            for index, driver in drivers.items():
                driver.apply(scores[index])
        elif drivers:
            apply_masks(scores, np.stack([driver.mask() for driver in drivers.values()]), rows=list(drivers))
            viable = (scores.amax(dim=1) > -np.inf).tolist()
            for index, driver in drivers.items():
                if not viable[index]:
                    driver.force_end(scores[index])
        self._notice_failures()
        return scores

    def outcomes(self, sequences: Any) -> list[Outcome]:
        """The outcome of each row that the latest `generate` returned, prompts included.

        The processor is never shown the last token, nor which beams won.
        """
        if self._prompts is None:
            raise RuntimeError("the processor has not been called yet")
        ids = sequences.cpu().numpy()[:, self._prompts.shape[1] :]
        copies = [[_Row(row.ids, row.driver.clone()) for row in rows] for rows in self._rows]
        free = [Outcome(complete=True)] * (len(ids) // len(self._starts))
        return [
            outcome
            for rows in self._follow(ids, copies)
            for outcome in ([self._outcome(row.driver) for row in rows] or free)
        ]

    def _notice_failures(self) -> None:
        for prompt, rows in enumerate(self._rows):
            failed = [(index, row.driver, error) for index, row in enumerate(rows) if (error := row.driver.error)]
            if self._explores:
                # Dead beams and drafts are forbidden all the time, and a failed beam loses to any live one.
                causes = [(0, driver, error) for _, driver, error in failed if not driver.met_forbidden_token]
                failed = causes if len(failed) == len(rows) else []
            for index, _, error in failed:
                if (prompt, index) not in self._errors:
                    self._errors[prompt, index] = error
                    log_failure(error)

    def _outcome(self, driver: Driver) -> Outcome:
        if self._stop_strings and not driver.is_finished:
            # A row that met a stop string is padded from there on, which the driver took for a forbidden choice.
            text = driver.vocabulary.decode(token for token in driver.tokens if token < len(driver.vocabulary))
            stop = next((stop for stop in self._stop_strings if stop in text), None)
            if stop and not (outcome := driver.outcome()).complete:
                reason = f"the stop string {stop!r} ended the output before it satisfied the constraint"
                return replace(outcome, error=GenerationFailed(reason))
        return driver.outcome()

    def _prompt_length(self, ids: Ids) -> int:
        """Where the prompts end, after starting afresh if these ids belong to a new generation."""
        config, prompts = transformers_call(), self._prompts
        if prompts is not None and config is not None and self._call is not None and self._call() is config:
            if not np.array_equal(ids[:, : prompts.shape[1]], prompts):
                raise UnsupportedFeature("the prompt changed during generate(), as with an assistant's own tokenizer")
        elif config is not None or not self._continues(ids):
            self.reset()
            self._prompts = ids.copy()
            if config is not None:
                self._call = weakref.ref(config)
                self._explores = (config.num_beams or 1) > 1 or bool(config.prompt_lookup_num_tokens)
                stops = config.stop_strings or ()
                self._stop_strings = [stops] if isinstance(stops, str) else stops
        assert self._prompts is not None
        return int(self._prompts.shape[1])

    def _continues(self, ids: Ids) -> bool:
        """Outside `generate`, a row goes on from a known one if it adds at most one token to a prefix of it."""
        if self._prompts is None or not np.array_equal(ids[:, : self._prompts.shape[1]], self._prompts):
            return False
        before_last = ids[:, self._prompts.shape[1] : -1]
        return all(
            any(_common_length(row.ids, new) == len(new) for row in rows)
            for rows, group in zip(self._rows, self._by_prompt(before_last), strict=True)
            if rows
            for new in group
        )

    def _by_prompt(self, ids: Ids) -> Ids:
        """Beams and return sequences of one prompt are adjacent rows."""
        if len(ids) % len(self._starts):
            raise ValueError(f"got {len(self._starts)} constraints for a batch of {len(ids)} rows")
        return ids.reshape(len(self._starts), len(ids) // len(self._starts), ids.shape[1])

    def _follow(self, generated: Ids, known: list[list[_Row]]) -> list[list[_Row]]:
        return [
            [] if start is None else _advance(rows or [_Row(group[0, :0], start.clone())], group)
            for start, rows, group in zip(self._starts, known, self._by_prompt(generated), strict=True)
        ]


def _advance(known: list[_Row], generated: Ids) -> list[_Row]:
    """Move the drivers to the new rows. Beams reorder and fork them, and a rejected draft takes tokens back."""
    rows = []
    moves = []
    claimed = set()
    for index, ids in enumerate(generated):
        parent = min(index, len(known) - 1)
        shared = _common_length(known[parent].ids, ids)
        if shared < len(ids) - 1:
            # Among equals a live row is preferred: a ban that ended another may have been due to its prompt.
            ranked = ((_common_length(row.ids, ids), not row.driver.error, at) for at, row in enumerate(known))
            shared, _, parent = max(ranked)
        # Every fork is taken before any driver moves.
        driver = known[parent].driver.clone() if parent in claimed else known[parent].driver
        claimed.add(parent)
        rows.append(_Row(ids.copy(), driver))
        moves.append(shared)
    for row, shared in zip(rows, moves, strict=True):
        row.driver.rollback(len(row.driver.tokens) - shared)
        for token in row.ids[shared:].tolist():
            row.driver.accept(token)
    return rows


def _common_length(first: Ids, second: Ids) -> int:
    length = min(len(first), len(second))
    differs = first[:length] != second[:length]
    return int(differs.argmax()) if differs.any() else length
