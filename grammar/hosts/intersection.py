"""Several matchers as one, for constraints that no engine can intersect in the grammar."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..engine import Matcher


class IntersectedMatcher:
    """Allows the tokens that every part allows. Unlike its parts, it can reach a dead end."""

    def __init__(self, parts: Iterable[Matcher]) -> None:
        self._parts = tuple(parts)

    def fill_mask(self, out: NDArray[np.int32], /) -> None:
        self._parts[0].fill_mask(out)
        other = np.empty_like(out)
        for part in self._parts[1:]:
            part.fill_mask(other)
            out &= other

    def accept(self, token_id: int, /) -> bool:
        for index, part in enumerate(self._parts):
            if not part.accept(token_id):
                for earlier in self._parts[:index]:
                    earlier.rollback(1)
                return False
        return True

    def can_end(self) -> bool:
        return all(part.can_end() for part in self._parts)

    def is_finished(self) -> bool:
        return self._parts[0].is_finished()

    def rollback(self, count: int, /) -> None:
        for part in self._parts:
            part.rollback(count)

    def clone(self) -> IntersectedMatcher:
        return IntersectedMatcher(part.clone() for part in self._parts)

    def reset(self) -> None:
        for part in self._parts:
            part.reset()

    def forced_bytes(self) -> bytes:
        return max((part.forced_bytes() for part in self._parts), key=len)

    def was_shaped(self) -> bool:
        return any(part.was_shaped() for part in self._parts)
