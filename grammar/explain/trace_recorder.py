"""Measures what each mask took from the model."""

from __future__ import annotations

import codecs
import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..constraints import Constraint
from ..vocabulary import Vocabulary
from .trace import Trace
from .trace_steps import Step, Wanted, token_text

_MOST_WANTED = 3
_LEAST_PROBABILITY = 0.001


class Recorder:
    def __init__(self, constraint: Constraint, vocabulary: Vocabulary, prefix: str) -> None:
        self._constraint, self._vocabulary, self._prefix = constraint, vocabulary, prefix
        self._measured: dict[int, Step] = {}
        self._row: tuple[int, NDArray[np.float64], NDArray[np.intp]] | None = None

    def look(self, position: int, logits: Any, allowed: NDArray[np.intp]) -> None:
        """Keep a row of numpy or torch logits from before its mask, until a token is chosen from it."""
        row = logits.astype(np.float64) if isinstance(logits, np.ndarray) else logits.detach().cpu().double().numpy()
        row = np.nan_to_num(row, nan=-np.inf, neginf=-np.inf)
        if (highest := row.max()) == -np.inf:
            self._row = None
            return
        with np.errstate(over="ignore"):
            weights = np.exp(row - highest)
        self._row = position, weights / weights.sum(), allowed[allowed < len(row)]

    def record(self, position: int, token_id: int) -> None:
        row, self._row = self._row, None
        if row is None or row[0] != position:
            return
        _, probabilities, allowed = row
        chosen = float(probabilities[token_id]) if 0 <= token_id < len(probabilities) else 0.0
        probabilities = probabilities.copy()  # A clone may share the row.
        probabilities[allowed] = 0
        likely = np.flatnonzero(probabilities >= _LEAST_PROBABILITY).tolist()
        likely.sort(key=lambda i: -probabilities[i])
        wanted = tuple(
            Wanted(i, token_text(self._vocabulary, i), float(probabilities[i])) for i in likely[:_MOST_WANTED]
        )
        removed = min(float(probabilities.sum()), 1.0)
        self._measured[position] = Step(position, token_id, "", chosen, removed, wanted)

    def forget_from(self, position: int) -> None:
        self._row = None
        self._measured = {at: step for at, step in self._measured.items() if at < position}

    def clone(self) -> Recorder:
        twin = copy.copy(self)
        twin._measured = self._measured.copy()
        return twin

    def trace(self, token_ids: Sequence[int]) -> Trace:
        """The tokens up to the first end token."""
        vocabulary, steps = self._vocabulary, []
        decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
        for position, token_id in enumerate(token_ids):
            is_end = token_id in vocabulary.eos_ids
            data = vocabulary.tokens[token_id] if 0 <= token_id < len(vocabulary) and not is_end else b""
            text = decoder.decode(data, final=is_end or position == len(token_ids) - 1)
            step = self._measured.get(position) or Step(position, token_id, "")
            steps.append(replace(step, text=text, is_end=is_end, token=token_text(vocabulary, token_id)))
            if is_end:
                break
        return Trace.of(self._constraint, steps, self._prefix)
