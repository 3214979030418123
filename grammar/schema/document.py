"""A schema as engines get it: checked, resolved, and in the keywords of draft 2020-12 alone."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..errors import InvalidGrammar, UnsupportedFeature
from .text import pointer

if TYPE_CHECKING:
    from ..syntax import tree

TYPES = ("null", "boolean", "string", "number", "integer", "array", "object")

STRING_KEYWORDS = frozenset({"minLength", "maxLength", "pattern", "format"})
NUMBER_KEYWORDS = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
ARRAY_KEYWORDS = frozenset(
    {"items", "prefixItems", "unevaluatedItems", "minItems", "maxItems", "uniqueItems"}
    | {"contains", "minContains", "maxContains"}
)
OBJECT_KEYWORDS = frozenset(
    {"properties", "patternProperties", "additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"required", "minProperties", "maxProperties", "dependentRequired", "dependentSchemas"}
)
KEYWORDS_BY_TYPE: dict[str, frozenset[str]] = {
    **dict.fromkeys(TYPES, frozenset()),
    **dict.fromkeys(("number", "integer"), NUMBER_KEYWORDS),
    "string": STRING_KEYWORDS,
    "array": ARRAY_KEYWORDS,
    "object": OBJECT_KEYWORDS,
}
RESPELLED = {
    "const": "enum",
    "additionalItems": "items",
    "divisibleBy": "multipleOf",
    "dependencies": "dependentSchemas",
    "$dynamicRef": "$ref",
    "$recursiveRef": "$ref",
}
"""Keywords that no `Schema` has, and the one that each becomes."""


class Schema(dict[str, Any]):
    """The keywords of one subschema that constrain its types, in the author's order.

    `type` is a tuple of names, and `$ref` an index into the document's targets. Counts are ints, and other numbers ints
    or Decimals. Subschemas are Schemas or bools.
    """

    __slots__ = ("source",)
    source: dict[str, Any]
    """What the author wrote."""

    def spelling(self, keyword: str) -> str:
        """The author's name for a keyword."""
        if isinstance(self.source.get("items"), list):
            keyword = {"prefixItems": "items", "items": "additionalItems"}.get(keyword, keyword)
        if keyword in self.source:
            return keyword
        newer = "dependentSchemas" if keyword == "dependentRequired" else keyword
        return next((old for old, new in RESPELLED.items() if new == newer and old in self.source), keyword)


class Document:
    root: Schema | bool

    def __init__(self, source: Any, draft: int | None) -> None:
        self.source = source
        self.draft = draft
        self.targets: list[Schema | bool] = []
        self.patterns: dict[str, tree.Node] = {}
        """For each `pattern` and each key of `patternProperties`, the strings in which it finds a match."""

    def place(self, node: object, *steps: object) -> str:
        """The JSON pointer of a Schema, or of a dict or list of the source, and further steps."""
        path, link = [], self._parents.get(id(getattr(node, "source", node)))
        while link:
            parent, step = link
            path.append(step)
            link = self._parents.get(id(parent))
        return pointer([*reversed(path), *steps])

    def invalid(self, message: str, node: object, *steps: object) -> InvalidGrammar:
        return InvalidGrammar(message, self.place(node, *steps))

    def unsupported(self, message: str, node: object, *steps: object) -> UnsupportedFeature:
        return UnsupportedFeature(message, self.place(node, *steps))

    @cached_property
    def _parents(self) -> dict[int, tuple[object, object]]:
        parents: dict[int, tuple[object, object]] = {}
        containers: list[Any] = [self.source] if isinstance(self.source, dict) else []
        for parent in containers:
            for step, value in parent.items() if isinstance(parent, dict) else enumerate(parent):
                if isinstance(value, dict | list):
                    parents[id(value)] = parent, step
                    containers.append(value)
        return parents
