"""What the parts of one compile share."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

from tabby_grammar.constraints import KeyOrder
from tabby_grammar.schema.document import Document

from .._kernel import Builder
from .closing import Closer
from .normalize import Normalizer
from .primitives import Style
from .scalars import Scalars
from .terms import Term


@dataclass(frozen=True, slots=True)
class Context:
    builder: Builder
    key_order: KeyOrder
    document: Document
    normalizer: Normalizer
    closer: Closer
    scalars: Scalars
    style: Style
    symbol: Callable[[Term], int]
    """Lowers the term of a member or an item."""
    once: Callable[[Hashable, Callable[[Any], int], Any], int]
    """Calls a function on its source once for each key, with a forward symbol where it recurs or nests deeply."""
