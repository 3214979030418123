"""The parts of these plans that no public constraint stands for."""

from __future__ import annotations

from dataclasses import dataclass

from ...constraints import Constraint
from ...syntax import charsets, tree
from ..values import MAX_COUNT, Composition


@dataclass(frozen=True, eq=False)
class Rules(Composition):
    """A grammar that has been read already."""

    grammar: tree.Grammar


@dataclass(frozen=True, eq=False)
class Pattern(Composition):
    """A regular tree, which may have no text at all."""

    pattern: tree.Node


@dataclass(frozen=True)
class OneToken(Constraint):
    """One of these tokens, special or not. When `negated`, any other but an end token."""

    ids: frozenset[int]
    negated: bool = False

    @property
    def ranges(self) -> tree.Ranges:
        listed = charsets.merged((token_id, token_id) for token_id in self.ids)
        if not self.negated:
            return listed
        lows, highs = [0, *(high + 1 for _, high in listed)], [*(low - 1 for low, _ in listed), MAX_COUNT]
        return tuple((low, high) for low, high in zip(lows, highs, strict=True) if low <= high)
