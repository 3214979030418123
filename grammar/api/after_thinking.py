"""Open thinking in front of a library engine's grammar. Few of them can hold free text and a schema together."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiler import CompiledGrammar
from ..compose import Reasoning
from ..compose.plan import MAX_GAP, WHITESPACE
from ..constraints import Constraint
from ..engine import Matcher

_BLANK = WHITESPACE.encode()


def left_to_engine(constraint: Constraint, engine: str) -> Constraint:
    """The constraint itself or, where `after_thinking` must be put around it, its answer."""
    match constraint:
        case Reasoning(answer=Constraint() as answer, end=str(), opened=True, budget=None) if engine != "native":
            return answer
    return constraint


def after_thinking(reasoning: Constraint, answer: CompiledGrammar) -> CompiledGrammar:
    """The text is free until it holds the end marker, be that one token or spelled in several."""
    assert isinstance(reasoning, Reasoning) and isinstance(reasoning.end, str)
    return replace(answer, constraint=reasoning, _grammar=_Grammar(answer, reasoning.end.encode()))


class _Place(NamedTuple):
    """A position before the answer."""

    marker: bytes = b""
    """The longest beginning of the marker that the thinking ends in."""
    gap: int | None = None
    """Once the marker is whole, the whitespace since."""


class _Grammar:
    def __init__(self, answer: CompiledGrammar, end: bytes) -> None:
        self.answer = answer
        self._end = end
        self._vocabulary = vocabulary = answer.vocabulary
        self._closers = [token for token, piece in enumerate(vocabulary.tokens) if end[-1] in piece]
        self._blanks = [token for token, piece in enumerate(vocabulary.tokens) if piece.isspace()]
        self._masks: dict[_Place, NDArray[np.int32]] = {}
        self._is_written = np.fromiter(map(bool, vocabulary.tokens), dtype=bool)

    def matcher(self, max_tokens: int | None, /) -> Matcher:
        return _Matcher(self, self.answer.matcher(max_tokens))

    def nbytes(self) -> int:
        return self.answer.nbytes()

    def step(self, place: _Place, token: int) -> _Place | None:
        """Where a token leads that is not the answer's. One that closes the thinking may only go on with whitespace."""
        if not 0 <= token < len(self._vocabulary):
            raise ValueError(f"token {token} is not in the vocabulary")
        if token in self._vocabulary.eos_ids or not (text := self._vocabulary.tokens[token]):
            return None
        if place.gap is None:
            thinking, closed, text = (place.marker + text).partition(self._end)
            if not closed:
                beginnings = (self._end[:length] for length in reversed(range(len(self._end))))
                return _Place(next(filter(thinking.endswith, beginnings)))
        gap = (place.gap or 0) + len(text)
        return None if text.strip(_BLANK) or gap > MAX_GAP else _Place(gap=gap)

    def mask(self, place: _Place) -> NDArray[np.int32]:
        """The tokens that `step` takes."""
        if place not in self._masks:
            vocabulary = self._vocabulary
            allowed = np.zeros(32 * vocabulary.mask_words, dtype=bool)
            doubtful: Iterable[int] = self._blanks
            if place.gap is None:
                allowed[: len(vocabulary)] = self._is_written
                doubtful = (*self._closers, *vocabulary.eos_ids)
            for token in doubtful:
                allowed[token] = self.step(place, token) is not None
            self._masks[place] = np.packbits(allowed, bitorder="little").view(np.int32)
        return self._masks[place]


class _Matcher:
    def __init__(self, grammar: _Grammar, answer: Matcher) -> None:
        self._grammar = grammar
        self._answer = answer
        self._places = [_Place()]
        self._answer_tokens = 0

    @property
    def _is_thinking(self) -> bool:
        return self._places[-1].gap is None

    def fill_mask(self, out: NDArray[np.int32], /) -> None:
        if self._is_thinking:
            out.fill(0)
        else:
            self._answer.fill_mask(out)
        if not self._answer_tokens:
            mask = self._grammar.mask(self._places[-1])
            out[: len(mask)] |= mask

    def accept(self, token_id: int, /) -> bool:
        if not self._is_thinking and self._answer.accept(token_id):
            self._answer_tokens += 1
            return True
        place = None if self._answer_tokens else self._grammar.step(self._places[-1], token_id)
        if place is not None:
            self._places.append(place)
        return place is not None

    def can_end(self) -> bool:
        return not self._is_thinking and self._answer.can_end()

    def is_finished(self) -> bool:
        return self._answer.is_finished()

    def rollback(self, count: int, /) -> None:
        if not 0 <= count < self._answer_tokens + len(self._places):
            raise ValueError(f"cannot take back {count} tokens")
        from_answer = min(count, self._answer_tokens)
        self._answer.rollback(from_answer)
        self._answer_tokens -= from_answer
        del self._places[len(self._places) - (count - from_answer) :]

    def clone(self) -> Matcher:
        twin = copy.copy(self)
        twin._answer, twin._places = self._answer.clone(), self._places.copy()
        return twin

    def reset(self) -> None:
        self.rollback(self._answer_tokens + len(self._places) - 1)

    def forced_bytes(self) -> bytes:
        return self._answer.forced_bytes() if self._answer_tokens else b""

    def was_shaped(self) -> bool:
        return self._answer.was_shaped()
