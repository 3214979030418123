"""What an engine provides. Hosts and servers know these protocols and no engine."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from .constraints import Constraint
    from .limits import Limits
    from .vocabulary import Vocabulary


class Matcher(Protocol):
    """The position of one sequence in a grammar. Use it from one thread at a time."""

    def fill_mask(self, out: NDArray[np.int32], /) -> None:
        """Write the allowed tokens: bit `i & 31` of word `i >> 5` allows token `i`.

        `out` is contiguous, writable and at least `vocabulary.mask_words` long; the excess is cleared.
        A finished matcher allows only the end tokens.
        """

    def accept(self, token_id: int, /) -> bool:
        """Advance by one token. False, with the state unchanged, when the token is not allowed.

        An id that is negative or beyond the vocabulary raises ValueError.
        """

    def can_end(self) -> bool:
        """Whether the text so far is complete."""

    def is_finished(self) -> bool:
        """Whether an end token has been accepted."""

    def rollback(self, count: int, /) -> None:
        """Take back the last `count` accepted tokens. More than were accepted raises ValueError."""

    def clone(self) -> Matcher:
        """An independent matcher at the same position."""

    def reset(self) -> None:
        """Go back to the start."""

    def forced_bytes(self) -> bytes:
        """Bytes that every continuation begins with. An engine that cannot tell returns none."""

    def was_shaped(self) -> bool:
        """Whether a token budget has taken an option away from the sequence so far."""


class EngineGrammar(Protocol):
    """A constraint as one engine compiled it. Shareable between threads."""

    def matcher(self, max_tokens: int | None, /) -> Matcher:
        """A matcher at the start. An engine without budgets refuses `max_tokens`."""

    def nbytes(self) -> int:
        """Memory held now, or an estimate of it."""


class Engine(Protocol):
    """Built without arguments from its entry point. Raises EngineUnavailable when its library is missing."""

    def prepare(self, vocabulary: Vocabulary, /) -> Any:
        """Build the engine's data for a vocabulary. The registry keeps it."""

    def compile(self, constraint: Constraint, prepared: Any, /, *, limits: Limits, lenient: bool) -> EngineGrammar:
        """Compile exactly, or raise a GrammarError."""
