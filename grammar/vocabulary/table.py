"""The bytes of every token."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property


@dataclass(frozen=True, eq=False, init=False, repr=False)
class Vocabulary:
    """Token bytes by id. End tokens count as special; special and empty tokens never match text.

    The bytes of a special token are its name. Caches know a vocabulary by identity, so build it once.
    """

    tokens: tuple[bytes, ...]
    eos_ids: tuple[int, ...]
    special_ids: frozenset[int]

    def __init__(self, tokens: Iterable[bytes], eos_ids: Iterable[int], special_ids: Iterable[int] = ()) -> None:
        if isinstance(tokens, Mapping):
            raise TypeError("tokens must be a sequence of bytes in the order of their ids, not a mapping")
        table = tuple(tokens)
        for token_id, token in enumerate(table):
            if not isinstance(token, bytes):
                raise TypeError(
                    f"token {token_id} is {type(token).__name__}, not bytes; vocabulary_for() reads a tokenizer's bytes"
                )
        ends = _checked_ids("eos_ids", eos_ids, len(table))
        if not ends:
            raise ValueError("eos_ids is empty, so no output could end")
        special = frozenset(_checked_ids("special_ids", special_ids, len(table))).union(ends)
        vars(self).update(tokens=table, eos_ids=ends, special_ids=special)

    def __len__(self) -> int:
        return len(self.tokens)

    def __repr__(self) -> str:
        return f"<Vocabulary of {len(self)} tokens, {len(self.special_ids)} special, eos_ids={list(self.eos_ids)}>"

    @property
    def mask_words(self) -> int:
        """The length of the shortest int32 mask."""
        return (len(self.tokens) + 31) // 32

    def special_id(self, name: str) -> int | None:
        """The id of the special token with this name, if there is one."""
        return self._special_ids_by_name.get(name)

    def decode(self, token_ids: Iterable[int], *, special: bool = False) -> str:
        """The text that the tokens add to a prompt. With `special`, special tokens show their names."""
        pieces = (self.tokens[i] for i in map(operator.index, token_ids) if special or i not in self.special_ids)
        return b"".join(pieces).decode(errors="replace")

    @cached_property
    def _special_ids_by_name(self) -> dict[str, int]:
        lowest_last = sorted(self.special_ids, reverse=True)
        return {self.tokens[i].decode(errors="replace"): i for i in lowest_last if self.tokens[i]}


def _checked_ids(name: str, ids: Iterable[int], size: int) -> tuple[int, ...]:
    try:
        distinct = tuple(dict.fromkeys(map(operator.index, ids)))
    except TypeError as error:
        raise TypeError(f"{name} must be a list of integers: {error}") from None
    for token_id in distinct:
        if not 0 <= token_id < size:
            raise ValueError(f"{name} has {token_id}, but the vocabulary has {size} tokens")
    return distinct
