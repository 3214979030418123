"""The schemas of a structural tag, in each of XGrammar's styles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...constraints import JsonSchema
from ..plan import Leaf, Node
from ..tools.arguments import JSON, XGRAMMAR_STYLES, Arguments
from ..tools.calls import located
from .fields import Value

WHITESPACE_RUN = 100
"""XGrammar sets no limit, and so lets a model that is stuck write blanks until its tokens run out."""


def read_schema(
    schema: Value, options: Mapping[str, Any], style: Value | None = None, excludes: tuple[str, ...] = ()
) -> Node:
    if not schema.given:
        raise schema.error("a schema is needed here")
    syntax = JSON if style is None else style.row_of(XGRAMMAR_STYLES)
    with located(schema.place):
        return Leaf(Arguments(JsonSchema(schema.data, **options), syntax, excludes=excludes).simplest(), schema.place)
