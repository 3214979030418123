"""Any run of consecutive chunks out of a list, as a tree of linear size and logarithmic depth."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

from .source import TOKEN_STEPS
from .tree import EMPTY, Alternatives, Concat, Literal, Node, optional


class _Runs(NamedTuple):
    """Some chunks, and their runs of at least one."""

    whole: Node
    prefixes: Node
    suffixes: Node
    inner: Node


def substrings(chunks: Sequence[str], spend: Callable[[int], None]) -> Node:
    """The empty run is included."""

    @cache
    def runs(chunks: tuple[str, ...]) -> _Runs:
        spend(12 * TOKEN_STEPS)
        whole = Literal("".join(chunks))
        if len(chunks) == 1:
            return _Runs(whole, whole, whole, whole)
        left, right = runs(chunks[: len(chunks) // 2]), runs(chunks[len(chunks) // 2 :])
        return _Runs(
            whole,
            Alternatives((left.prefixes, Concat((left.whole, right.prefixes)))),
            Alternatives((right.suffixes, Concat((left.suffixes, right.whole)))),
            Alternatives((left.inner, right.inner, Concat((left.suffixes, right.prefixes)))),
        )

    return optional(runs(tuple(chunks)).inner) if chunks else EMPTY
