"""A schema as a graph of subschemas that can be rewritten in place."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

Key = TypeVar("Key")
LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
MAPS = ("properties", "patternProperties")
SINGLES = ("additionalProperties", "items")
_DEFS = "#/$defs/"


class Node(dict[str, Any]):
    """A subschema that knows where the caller wrote it. `type` is a list; `const` has become `enum`."""

    __slots__ = ("place",)
    place: str

    @classmethod
    def at(cls, place: str, keywords: Any = ()) -> Node:
        node = cls(keywords)
        node.place = place
        return node


Schema = Node | bool  # Of the booleans, only False occurs.


@dataclass(frozen=True)
class Document:
    root: Node
    targets: dict[str, Node]
    """What each `$ref` stands for."""

    def nodes(self) -> Iterator[Node]:
        """Every subschema in use, parents first. The caller may rewrite each as it comes."""
        pending, seen = [self.root], {id(self.root)}
        while pending:
            node = pending.pop()
            yield node
            for child in self.children(node):
                if child is not False and id(child) not in seen:
                    seen.add(id(child))
                    pending.append(child)

    def copy(self) -> Document:
        """The subschemas in use, to be rewritten apart from these."""
        twins: dict[int, Schema] = {id(False): False}
        copies = {id(node): Node.at(node.place, node) for node in self.nodes()}
        twins.update(copies)
        for node in copies.values():
            for keyword, value in node.items():
                if keyword in MAPS:
                    node[keyword] = {name: twins[id(child)] for name, child in value.items()}
                elif keyword in LISTS:
                    node[keyword] = [twins[id(child)] for child in value]
                elif keyword in SINGLES:
                    node[keyword] = twins[id(value)]
        return Document(
            copies[id(self.root)], {name: copies.get(id(node), node) for name, node in self.targets.items()}
        )

    def children(self, node: dict[str, Any]) -> Iterator[Any]:
        for keyword, value in node.items():
            if keyword == "$ref":
                yield self.targets[value]
            elif keyword in MAPS:
                yield from value.values()
            elif keyword in LISTS:
                yield from value
            elif keyword in SINGLES:
                yield value

    def find_loop(self) -> str | None:
        """The place of a reference that leads back to itself."""
        nodes = {id(node): node for node in self.nodes()}
        edges = {key: [*map(id, self.children(node))] for key, node in nodes.items()}
        cycle = find_cycle(edges)
        return max((nodes[key].place for key in cycle if "$ref" in nodes[key]), key=len) if cycle else None

    def has_finite_value(self) -> bool:
        """False if references force endless nesting, which the libraries notice only while generating, or never."""
        # A group of subschemas is met once one of them can end, and a subschema can end once its groups are met.
        unmet: dict[int, set[int]] = {}
        member_of: dict[int, list[tuple[int, int]]] = {}
        pending, finite = [self.root], []
        while pending:
            node = pending.pop()
            if id(node) not in unmet:
                groups = [[part] for part in _needed_parts(node)] + self._choices(node)
                unmet[id(node)] = set(range(len(groups)))
                if not groups:
                    finite.append(id(node))
                for number, group in enumerate(groups):
                    for member in group:
                        if isinstance(member, Node):
                            member_of.setdefault(id(member), []).append((id(node), number))
                            pending.append(member)
        while finite:
            for owner, number in member_of.get(finite.pop(), ()):
                if number in unmet[owner]:
                    unmet[owner].remove(number)
                    if not unmet[owner]:
                        finite.append(owner)
        return not unmet[id(self.root)]

    def is_bracketed(self, node: Schema) -> bool:
        """Whether every value is plainly an object or an array."""
        if not isinstance(node, Node):
            return True
        if "type" in node and {*node["type"]} <= {"object", "array"}:
            return True
        return any(all(map(self.is_bracketed, choice)) for choice in self._choices(node))

    def _choices(self, node: Node) -> list[list[Schema]]:
        """Groups of subschemas. A value of `node` satisfies at least one of each group."""
        parts = [*node.get("allOf", ()), *([self.targets[node["$ref"]]] if "$ref" in node else ())]
        return [[part] for part in parts] + [node[key] for key in ("anyOf", "oneOf") if key in node]

    def refer(self, node: Node) -> Node:
        """A reference to `node`, so that it is written out once however often it is used."""
        name = f"{_DEFS}d{len(self.targets)}"
        self.targets[name] = node
        return Node.at(node.place, {"$ref": name})

    def data(self, root: Node | None = None) -> dict[str, Any]:
        """The schema, or one subschema, as the libraries read it."""
        root = self.root if root is None else root
        nodes = Document(root, self.targets).nodes() if self.targets else ()
        used = {node["$ref"] for node in nodes if "$ref" in node}
        definitions = {name.removeprefix(_DEFS): node for name, node in self.targets.items() if name in used}
        return {**root, "$defs": definitions} if definitions else dict(root)


def _needed_parts(node: Node) -> list[Schema]:
    """The subschemas of the members or items that every value has."""
    if node.get("type") == ["object"] and "properties" in node:
        return [node["properties"][key] for key in node.get("required", ()) if key in node["properties"]]
    if node.get("type") == ["array"] and "minItems" in node and "items" in node and "prefixItems" not in node:
        return [node["items"]]
    return []


def find_cycle(successors: Mapping[Key, Iterable[Key]]) -> list[Key] | None:
    try:
        TopologicalSorter(successors).prepare()
    except CycleError as error:
        return list(error.args[1])
    return None
