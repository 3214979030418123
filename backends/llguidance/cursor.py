"""A position in one of llguidance's grammars."""

from __future__ import annotations

from copy import copy
from ctypes import addressof, c_char
from functools import partial
from typing import Any

from tabby_grammar.errors import GrammarError

from ..libraries.matcher import Cursor, Mask
from .error_mapping import limit_error, problem_of

_first_byte: Any = c_char.from_buffer  # Its address is `mask.ctypes.data`, at a fifth of the cost.


def _try_token(matcher: Any, token_id: int) -> bool:
    return bool(matcher.try_consume_tokens([token_id]))


class MatcherCursor(Cursor):
    """It begins with the quicker `consume_token`, with which a refused token ends the matcher for good.

    At the first refusal it replays the history, and from then on tries each token before taking it.
    """

    marks_end = is_checked = True
    advance: Any = None  # The library's own method, which spares each token a call of ours.

    def __init__(self, root: Any) -> None:
        self._root = root
        self._hold(root.deep_copy(), is_wary=False)

    def _hold(self, matcher: Any, is_wary: bool) -> None:
        self._matcher, self._is_wary = matcher, is_wary
        self._compute, self._is_error = matcher.unsafe_compute_mask_ptr, matcher.is_error
        self.advance = partial(_try_token, matcher) if is_wary else matcher.consume_token

    def fill(self, mask: Mask, /) -> None:
        self._compute(addressof(_first_byte(mask)), mask.nbytes)
        if self._is_error():  # The mask then holds EOS alone.
            raise self._failure()

    def recover(self, history: list[int], token_id: int, /) -> None:
        if not self._is_wary:
            again = self._root.deep_copy()
            if not again.consume_tokens(history) or _try_token(again, token_id):
                raise self._failure()  # The token was not to blame.
            probe = again.deep_copy()
            probe.compute_bitmask()  # A lexer that has hit a limit refuses every token, and only a mask says why.
            if limit_error(problem_of(probe)):
                self._hold(probe, is_wary=True)
                raise self._failure()
            self._hold(again, is_wary=True)
        if self._is_error():
            raise self._failure()

    def is_complete(self) -> bool:
        complete = bool(self._matcher.is_accepting())
        if self._is_error():
            raise self._failure()
        return complete

    def fork(self) -> MatcherCursor:
        twin = copy(self)
        twin._hold(self._matcher.deep_copy(), is_wary=True)  # Forks try tokens, and a replay costs the whole history.
        return twin

    def undo(self, count: int, /) -> bool:
        is_done = bool(self._matcher.rollback(count))
        # It keeps its last mask by depth and lexer state, and would reuse it there after other tokens.
        self._matcher.compute_bitmask()
        return is_done

    def forced_bytes(self) -> bytes:
        # On a copy, since asking makes the matcher commit itself to those bytes.
        return bytes(self._matcher.deep_copy().compute_ff_bytes())

    def _failure(self) -> GrammarError:
        self._is_wary = True  # No replay may hide it.
        problem = problem_of(self._matcher)
        return limit_error(problem) or GrammarError(f"llguidance failed: {problem}")
