"""The default for `extra_keys`: an object that lists its keys gets no others, unless its schema asks for them."""

from __future__ import annotations

from .schema_graph import Document, Node

_ALTERNATIVES = frozenset(("$ref", "anyOf"))
_ABOUT_PARTS = frozenset(
    ("properties", "patternProperties", "additionalProperties", "required", "minProperties", "prefixItems", "items")
)


def close(node: Node) -> None:
    """Close `node` if it lists keys. It must be the only schema that applies to its object."""
    if "additionalProperties" in node:
        return
    listed = node.get("properties", {})
    listed = listed | {key: Node.at(node.place) for key in node.get("required", ()) if key not in listed}
    if sum(value is not False for value in listed.values()) >= max(node.get("minProperties", 0), 1):
        node.update(properties=listed, additionalProperties=False)


def joined_subschemas(document: Document) -> set[int]:
    """The ids of the subschemas that may apply to a value together with another, whose keys then count too."""
    pending, joined = [node for node in document.nodes() if _joins(node)], set()
    while pending:
        node = pending.pop()
        if isinstance(node, Node) and id(node) not in joined:
            joined.add(id(node))
            pending += document.children(node)
    return joined


def _joins(node: Node) -> bool:
    # Closing the branches of a oneOf could make them look disjoint when they are not.
    if "allOf" in node or "oneOf" in node:
        return True
    return len(_ALTERNATIVES.intersection(node)) + (not _ABOUT_PARTS.isdisjoint(node)) > 1
