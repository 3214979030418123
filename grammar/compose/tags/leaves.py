"""The parts of these plans that no public constraint stands for."""

from __future__ import annotations

from dataclasses import dataclass

from ...constraints import Constraint
from ...syntax import tree
from ..values import Composition


@dataclass(frozen=True, eq=False)
class Rules(Composition):
    """A grammar that has been read already."""

    grammar: tree.Grammar


@dataclass(frozen=True)
class OneToken(Constraint):
    """One of these tokens, special or not. When `negated`, any other but an end token."""

    ids: frozenset[int]
    negated: bool = False
