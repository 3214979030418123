"""The bytes of every token."""

from __future__ import annotations

from collections.abc import Iterable


class Vocabulary:
    """Token bytes by id. End tokens count as special; special and empty tokens never match text."""

    def __init__(self, tokens: Iterable[bytes], eos_ids: Iterable[int], special_ids: Iterable[int] = ()) -> None:
        self.tokens = tuple(tokens)
        self.eos_ids = tuple(dict.fromkeys(eos_ids))
        self.special_ids = frozenset(special_ids).union(self.eos_ids)

    def __len__(self) -> int:
        return len(self.tokens)

    @property
    def mask_words(self) -> int:
        """The length of the shortest int32 mask."""
        return (len(self.tokens) + 31) // 32
