"""A schema as a graph of subschemas that can be rewritten in place."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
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
    as_read: list[Node] = field(default_factory=list)
    """The subschemas before any rewriting, which spares a walk."""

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

    def find_loop(self, keywords: Collection[str] | None = None) -> str | None:
        """The place of a reference that leads back to itself, through `keywords` alone if they are given."""
        nodes = {id(node): node for node in self.nodes()}
        edges = {
            key: [id(child) for child in self.children({k: node[k] for k in keywords or node if k in node})]
            for key, node in nodes.items()
        }
        cycle = find_cycle({key: ends for key, ends in edges.items() if ends})
        return max((nodes[key].place for key in cycle if "$ref" in nodes[key]), key=len) if cycle else None

    def has_finite_value(self) -> bool:
        """False if references force endless nesting, which the libraries notice only while generating, or never."""
        finite: set[int] = set()

        def can_end(node: Node) -> bool:
            needed = []
            if node.get("type") == ["object"]:
                needed += [
                    node["properties"][key] for key in node.get("required", ()) if key in node.get("properties", ())
                ]
            if node.get("type") == ["array"] and "minItems" in node and "items" in node and "prefixItems" not in node:
                needed.append(node["items"])
            choices = [[child] for child in needed] + self._choices(node)
            return all(any(id(child) in finite for child in choice) for choice in choices)

        nodes = list(self.nodes())
        parents: dict[int, list[Node]] = {}
        for node in nodes:
            for child in self.children(node):
                parents.setdefault(id(child), []).append(node)
        waiting = {id(node): node for node in nodes}
        while waiting:
            key, node = waiting.popitem()
            if key not in finite and can_end(node):
                finite.add(key)
                for parent in parents.get(key, ()):
                    waiting.setdefault(id(parent), parent)
        return id(self.root) in finite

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

    def data(self, root: Node | None = None, *, prune: bool = True) -> dict[str, Any]:
        """The schema, or one subschema, as the libraries read it. `prune` leaves out the targets not in use."""
        root = self.root if root is None else root
        nodes = Document(root, self.targets).nodes() if self.targets and prune else ()
        used = {node["$ref"] for node in nodes if "$ref" in node} if prune else self.targets
        definitions = {name.removeprefix(_DEFS): node for name, node in self.targets.items() if name in used}
        return {**root, "$defs": definitions} if definitions else dict(root)


def find_cycle(successors: Mapping[Key, Iterable[Key]]) -> list[Key] | None:
    try:
        TopologicalSorter(successors).prepare()
    except CycleError as error:
        return list(error.args[1])
    return None


def same_value(left: Any, right: Any) -> bool:
    """JSON equality: unlike Python's, it tells true from 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_value, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)
