"""The schemas of a structural tag, in each of XGrammar's styles."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ...constraints import JsonSchema
from ...errors import UnsupportedFeature
from ..plan import Leaf, Node
from ..tools.calls import located
from .fields import Value

WHITESPACE_RUN = 100
"""XGrammar sets no limit, and so lets a model that is stuck write blanks until its tokens run out."""


def read_schema(
    schema: Value, options: Mapping[str, Any], style: Value | None = None, excludes: tuple[str, ...] = ()
) -> Node:
    if not schema.given:
        raise schema.error("a schema is needed here")
    if excludes or (style is not None and style.text() != "json"):
        raise UnsupportedFeature("only the style 'json' is supported, without excludes", schema.place)
    with located(schema.place):
        return Leaf(JsonSchema(schema.data, **options), schema.place)
