"""The matcher contract, written once: end tokens, special ids, padding, argument checks and history."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from operator import index
from typing import Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tabby_grammar.errors import GrammarError, UnsupportedFeature
from tabby_grammar.vocabulary import Vocabulary

Mask = NDArray[np.int32]
State = TypeVar("State")
_ARRAY, _INT32 = np.ndarray, np.dtype(np.int32)


def write_ids(ids: Iterable[int], mask: Mask) -> None:
    """Make `mask` allow exactly `ids`."""
    allowed = np.zeros(32 * len(mask), np.bool_)
    allowed[np.fromiter(ids, np.intp)] = True
    mask[:] = np.packbits(allowed, bitorder="little").view("<i4")


class TokenTable:
    """A vocabulary as the libraries get it: every token that is not text is empty."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        special = vocabulary.special_ids
        self.vocabulary = vocabulary
        self.texts = [b"" if i in special else token for i, token in enumerate(vocabulary.tokens)]
        self.end_ids = vocabulary.eos_ids
        self.words = vocabulary.mask_words
        self.end_mask = np.zeros(self.words, np.int32)
        write_ids(self.end_ids, self.end_mask)
        self.empty_mask = bytes(4 * self.words)
        self.shape = (self.words,)

    def fit(self, out: Mask) -> Mask:
        """The part of a caller's mask that the vocabulary needs. The rest is cleared."""
        if not isinstance(out, np.ndarray):
            raise TypeError(f"the mask must be a NumPy array, not {type(out).__name__}")
        if out.dtype != _INT32:
            raise TypeError(f"the mask must be int32, not {out.dtype}")
        if not (out.ndim == 1 and out.flags.carray):
            raise ValueError("the mask must be a writable, contiguous, one-dimensional array")
        if len(out) < self.words:
            raise ValueError(f"the mask has {len(out)} words, but the vocabulary needs {self.words}")
        out[self.words :] = 0
        return out[: self.words]


class Cursor(ABC):
    """One library's position in a grammar. It is never fed an end token, and raises when the library fails."""

    marks_end = False
    """Whether `fill` sets the end tokens' bits when the text is complete. Otherwise they are added here."""
    is_checked = False
    """Whether `fill` also raises rather than allow nothing, so that its mask is final."""

    @abstractmethod
    def fill(self, mask: Mask, /) -> None:
        """Overwrite `mask`, which is exactly as long as the vocabulary needs."""

    @abstractmethod
    def advance(self, token_id: int, /) -> bool:
        """Take a token, or return False and stay."""

    @abstractmethod
    def is_complete(self) -> bool: ...

    @abstractmethod
    def fork(self) -> Cursor: ...

    def recover(self, history: list[int], token_id: int, /) -> None:  # noqa: B027
        """Called when `advance` has refused a token, for a library that loses its place by that."""

    def undo(self, count: int, /) -> bool:
        """Step back, or return False to have the remaining tokens replayed on a new cursor."""
        return False

    def forced_bytes(self) -> bytes:
        return b""


class Automaton(Protocol[State]):
    """A grammar whose states are values that never change."""

    def mask(self, state: State, /) -> Mask: ...

    def after(self, state: State, token_id: int, /) -> State | None: ...

    def is_complete(self, state: State, /) -> bool: ...


class StackCursor(Cursor, Generic[State]):
    def __init__(self, automaton: Automaton[State], states: list[State]) -> None:
        self._automaton, self._states = automaton, states

    def fill(self, mask: Mask, /) -> None:
        mask[:] = self._automaton.mask(self._states[-1])

    def advance(self, token_id: int, /) -> bool:
        if (state := self._automaton.after(self._states[-1], token_id)) is not None:
            self._states.append(state)
        return state is not None

    def is_complete(self) -> bool:
        return self._automaton.is_complete(self._states[-1])

    def fork(self) -> StackCursor[State]:
        return StackCursor(self._automaton, self._states.copy())

    def undo(self, count: int, /) -> bool:
        del self._states[-count:]
        return True


@dataclass(eq=False, slots=True)
class LibraryGrammar:
    """A constraint as a library compiled it."""

    engine: str
    table: TokenTable
    start: Callable[[], Cursor]
    size: int
    special_ids: frozenset[int] = frozenset()
    """The special tokens that the grammar names."""

    def matcher(self, max_tokens: int | None = None, /) -> LibraryMatcher:
        if max_tokens is not None:
            raise UnsupportedFeature(f"{self.engine} cannot finish within max_tokens; the native engine can")
        return LibraryMatcher(self, self.start(), [], finished=False)

    def nbytes(self) -> int:
        return self.size


class LibraryMatcher:
    """The `Matcher` protocol over a cursor."""

    __slots__ = ("_cursor", "_finished", "_grammar", "_history", "_table", "_texts")

    def __init__(self, grammar: LibraryGrammar, cursor: Cursor, history: list[int], *, finished: bool) -> None:
        self._grammar = grammar
        self._table = grammar.table
        self._cursor = cursor
        self._history = history
        self._finished = finished
        self._texts = grammar.table.texts

    def fill_mask(self, out: Mask, /) -> None:
        table, cursor = self._table, self._cursor
        # The libraries write through a raw pointer, so these checks are all that guards foreign memory.
        if not (type(out) is _ARRAY and out.dtype is _INT32 and out.shape == table.shape and out.flags.carray):
            out = table.fit(out)
        if self._finished:
            out[:] = table.end_mask
            return
        cursor.fill(out)
        if cursor.is_checked:
            return
        if not cursor.marks_end and cursor.is_complete():
            out |= table.end_mask
        # A memcmp that stops at the first allowed token; `out.any()` would cost more than all the rest.
        elif table.empty_mask.startswith(out):  # type: ignore[arg-type, unused-ignore]
            raise GrammarError(f"{self._grammar.engine} reached a dead end after {len(self._history)} tokens")

    def accept(self, token_id: int, /) -> bool:
        token_id, texts = index(token_id), self._texts
        if not 0 <= token_id < len(texts):
            raise ValueError(f"token {token_id} is outside the vocabulary of {len(texts)}")
        if texts[token_id] or token_id in self._grammar.special_ids:
            if self._finished:
                return False
            if not self._cursor.advance(token_id):
                self._cursor.recover(self._history, token_id)
                return False
        elif token_id in self._table.end_ids and self.can_end():
            self._finished = True
        else:
            return False
        self._history.append(token_id)
        return True

    def can_end(self) -> bool:
        return self._finished or self._cursor.is_complete()

    def is_finished(self) -> bool:
        return self._finished

    def rollback(self, count: int, /) -> None:
        history, end_ids = self._history, self._table.end_ids
        if not 0 <= count <= len(history):
            raise ValueError(f"cannot take back {count} of {len(history)} tokens")
        kept = len(history) - count
        steps = sum(token_id not in end_ids for token_id in history[kept:])
        del history[kept:]
        self._finished = bool(history) and history[-1] in end_ids
        if steps and not self._cursor.undo(steps):
            self._cursor = self._grammar.start()
            if not all(map(self._cursor.advance, history)):
                raise GrammarError(f"{self._grammar.engine} refused a token that it had accepted")

    def clone(self) -> LibraryMatcher:
        return LibraryMatcher(self._grammar, self._cursor.fork(), self._history.copy(), finished=self._finished)

    def reset(self) -> None:
        self._cursor, self._history = self._grammar.start(), []
        self._finished = False

    def forced_bytes(self) -> bytes:
        forced = self._cursor.forced_bytes()  # First, since `can_end` costs some libraries a whole mask.
        return b"" if forced and self.can_end() else forced

    def was_shaped(self) -> bool:
        return False
