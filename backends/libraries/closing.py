"""The default for `extra_keys`: an object that lists its keys gets no others, unless its schema asks for them."""

from __future__ import annotations

from .schema_graph import Document, Node

_ALTERNATIVES = frozenset(("$ref", "anyOf", "enum"))
_ABOUT_PARTS = frozenset(
    ("properties", "patternProperties", "additionalProperties", "required", "minProperties", "prefixItems", "items")
)
_MAY_NAME_KEYS = _ABOUT_PARTS | _ALTERNATIVES | {"allOf", "oneOf"}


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
    return _within(document, [node for node in document.nodes() if _joins(node)])


def overlaid_subschemas(document: Document) -> set[int]:
    """The same for members whose key may also match a pattern with a schema that speaks of their parts."""
    members: list[Node] = []
    for node in document.nodes():
        patterns = [*node.get("patternProperties", {}).values()]
        values = [*node.get("properties", {}).values(), *patterns]
        if len(values) > 1 and any(value and not _MAY_NAME_KEYS.isdisjoint(value) for value in patterns):
            members += values
    return _within(document, members)


def _within(document: Document, pending: list[Node]) -> set[int]:
    joined: set[int] = set()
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
