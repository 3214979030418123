"""What the parts of one compile share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tabby_grammar.constraints import JsonSchema

from .._kernel import Builder
from .document import Document
from .normalize import Normalizer
from .primitives import Style
from .scalars import Scalars
from .terms import Term


@dataclass(frozen=True, slots=True)
class Context:
    builder: Builder
    constraint: JsonSchema
    document: Document
    normalizer: Normalizer
    scalars: Scalars
    style: Style
    symbol: Callable[[Term], int]
    """Lowers the term of a member or an item."""
