"""Equal subschemas written once. llguidance builds a regex anew for each value, but only once for a target."""

from __future__ import annotations

from ..libraries.plain_schema import replace
from ..libraries.schema_graph import LISTS, MAPS, SINGLES, Document, Node

_NESTING = frozenset((*LISTS, *MAPS, *SINGLES, "$ref"))


def find_repeats(nodes: list[Node]) -> list[list[Node]]:
    """Groups of equal schemas of properties. Only flat ones and arrays of those are compared, to stay linear."""
    groups: dict[str, list[Node]] = {}
    for node in nodes:
        if "oneOf" in node:
            return []  # It does not look behind a reference to tell the branches apart.
        if "properties" in node:
            for member in node["properties"].values():
                if member and (_NESTING.isdisjoint(member) or _is_flat_array(member)):
                    groups.setdefault(repr(member), []).append(member)  # Unlike ==, it tells true from 1.
    return [group for group in groups.values() if len(group) > 1]


def _is_flat_array(node: Node) -> bool:
    return _NESTING.intersection(node) == {"items"} and _NESTING.isdisjoint(node["items"] or ())


class Shared:
    """Within a `with` block, the members of each group are references to one target.

    This does not last, because llguidance fails on a target that nothing satisfies, where it would have left out an
    optional property.
    """

    def __init__(self, document: Document, groups: list[list[Node]]) -> None:
        self._document, self._groups = document, groups

    def __enter__(self) -> None:
        for group in self._groups:
            reference = self._document.refer(Node.at(group[0].place, group[0]))
            for node in group:
                replace(node, reference)

    def __exit__(self, *_: object) -> None:
        for group in self._groups:
            target = self._document.targets.pop(group[0]["$ref"])
            for node in group:
                replace(node, target)
