"""Plain schemas, the only kind that most converters get right.

A plain node is one of: `{}`, a lone `$ref`, a lone `anyOf`, a lone `enum`, or one `type` with its own keywords. Its
required keys are all declared, and `False` occurs only as `additionalProperties` or `items`.
"""

from __future__ import annotations

from collections import Counter
from itertools import combinations
from typing import Any

from tabby_grammar.errors import InvalidGrammar, LimitExceeded
from tabby_grammar.limits import Work
from tabby_grammar.schema.document import KEYWORDS_BY_TYPE, TYPES
from tabby_grammar.schema.values import json_key

from .closing import close, overlaid_subschemas
from .compilation import Compilation
from .schema_graph import LISTS, MAPS, SINGLES, Document, Node

_BOUNDS = (("minLength", "maxLength"), ("minItems", "maxItems"), ("minProperties", "maxProperties"))
_MEMBERS = frozenset(("properties", "patternProperties", "additionalProperties"))
_ITEMS = frozenset(("prefixItems", "items"))
_NESTING = frozenset((*LISTS, *MAPS, *SINGLES))
_ALSO = "also"  # Until the rewriting is done, the parts of an allOf that are left to the library.
_STEPS_PER_REWRITE = 100


def make_plain(
    document: Document, compilation: Compilation, *, extra_keys: bool | None, can_intersect: bool = False
) -> None:
    """Rewrite in place, waiving what has no plain form.

    With `can_intersect`, a property's schema may be `False`, and a string or number may keep an `allOf`.
    """
    planer = _Planer(document, compilation, can_intersect)
    # Before anything is rewritten, since closing an object could make branches look disjoint that are not.
    for node in document.nodes():
        planer.check_one_of(node)
    for node in document.nodes():
        planer.flatten(node)
    for node in document.nodes():
        if node.get("type") == ["object"] and extra_keys is False:
            node.setdefault("additionalProperties", False)
    _prune(document, compilation, can_intersect)
    overlaid = overlaid_subschemas(document)
    for node in document.nodes():
        if node.get("type") == ["object"] and extra_keys is None and id(node) not in overlaid:
            close(node)
        if _ALSO in node:
            node["allOf"] = node.pop(_ALSO)
        if isinstance(node.get("type"), list):
            (node["type"],) = node["type"]
    _refer_to_shared(document)


def _refer_to_shared(document: Document) -> None:
    """Rewriting shares subschemas. Written out, they could take exponential room, or never end."""
    nodes = list(document.nodes())
    uses = Counter(id(child) for node in nodes if "$ref" not in node for child in document.children(node))
    uses.update([id(document.root), *map(id, document.targets.values())])
    for node in nodes:
        if uses[id(node)] > 1 and "$ref" not in node:
            replace(node, document.refer(Node.at(node.place, node)))


def replace(node: Node, keywords: Any) -> None:
    keywords = dict(keywords)
    node.clear()
    node.update(keywords)


def type_of(value: Any) -> str:
    if isinstance(value, float):
        return "integer" if value.is_integer() else "number"
    return {dict: "object", list: "array", str: "string", int: "integer", bool: "boolean"}.get(type(value), "null")


def _common_types(left: list[str], right: list[str]) -> list[str]:
    def admits(names: list[str], name: str) -> bool:
        return name in names or (name == "integer" and "number" in names)

    return [name for name in dict.fromkeys(left + right) if admits(left, name) and admits(right, name)]


class _Planer:
    def __init__(self, document: Document, compilation: Compilation, can_intersect: bool) -> None:
        self._document, self._compilation, self._can_intersect = document, compilation, can_intersect
        self._spend = Work(compilation.limits, "simplifying the schema").spend
        self._joined: dict[frozenset[int], tuple[Node, ...]] = {}  # With the two parts, so that their ids stay theirs.
        self._sources: dict[int, frozenset[int]] = {}

    def check_one_of(self, node: Node) -> None:
        branches = [branch for branch in node.get("oneOf", ()) if branch is not False]
        if not all(self._disjoint(left, right, node.get("type")) for left, right in combinations(branches, 2)):
            self._compilation.waive("oneOf with branches that may overlap", f"{node.place}/oneOf")

    def _resolve(self, node: Node) -> Node:
        while "$ref" in node:
            self._spend(_STEPS_PER_REWRITE)
            node = self._document.targets[node["$ref"]]
        return node

    def _disjoint(self, left: Node, right: Node, outer: list[str] | None, *, deep: bool = True) -> bool:
        """Whether types, listed values or a required discriminator keep the two apart."""
        left, right = self._resolve(left), self._resolve(right)
        self._spend(20 + 20 * (len(left.get("enum", ())) + len(right.get("enum", ()))))
        if "enum" in left and "enum" in right:
            return {*map(json_key, left["enum"])}.isdisjoint(map(json_key, right["enum"]))
        common = outer or list(TYPES)
        for side in (left, right):
            common = _common_types(common, side.get("type") or [*map(type_of, side.get("enum", ()))] or common)
        if common != ["object"] or not deep:
            return not common
        for one, other in ((left, right), (right, left)):
            closed = other.get("additionalProperties") is False and "patternProperties" not in other
            for key in one.get("required", ()):
                ours = one.get("properties", {}).get(key)
                theirs = other.get("properties", {}).get(key, False if closed else None)
                if theirs is False or (ours and theirs and self._disjoint(ours, theirs, None, deep=False)):
                    return True
        return False

    def flatten(self, node: Node) -> None:
        while "allOf" in node or ("$ref" in node and len(node) > 1):
            keyword = "allOf" if "allOf" in node else "$ref"
            value = node.pop(keyword)
            if keyword == "$ref" and self._implies(self._document.targets[value], node):
                replace(node, {"$ref": value})
                continue
            for part in value if keyword == "allOf" else [self._document.targets[value]]:
                self._absorb(node, part, f"{node.place}/{keyword}")
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                branches = [branch for branch in node.pop(keyword) if branch is not False]
                rest = Node.at(node.place, node)
                if rest:
                    branches = [Node.at(branch.place, {"allOf": [branch, rest]}) for branch in branches]
                return replace(node, {"anyOf": branches})
        if "enum" in node:
            self._filter_enum(node)
        elif node and "$ref" not in node:
            self._split_types(node)

    @staticmethod
    def _implies(target: Node, siblings: Node) -> bool:
        return all(key in target and _same(target[key], value) for key, value in siblings.items())

    def _absorb(self, node: Node, part: Node | bool, place: str) -> None:
        """Add the keywords of `part` to `node`."""
        if not isinstance(part, Node):
            return replace(node, {"enum": []})
        self._spend(_STEPS_PER_REWRITE * (1 + len(part.get("properties", ()))))
        part = Node.at(part.place, part)
        if _MEMBERS & node.keys() and _MEMBERS & part.keys():
            self._absorb_members(node, part, place)
        if _ITEMS & node.keys() and _ITEMS & part.keys():
            self._absorb_items(node, part)
        for key, value in part.items():
            if key not in node:
                node[key] = value
            elif key == "type":
                node[key] = _common_types(*(t if isinstance(t, list) else [t] for t in (node[key], value)))
            elif key == "required":
                node[key] = list(dict.fromkeys(node[key] + value))
            elif key in ("allOf", _ALSO):
                self._spend(len(node[key]) + len(value))
                node[key] = node[key] + value
            elif key in ("pattern", "format", "multipleOf") and self._can_intersect and node[key] != value:
                node[_ALSO] = [*node.get(_ALSO, ()), Node.at(part.place, {key: value})]
            elif key == "$ref":
                node["allOf"] = [*node.get("allOf", ()), self._document.targets[value]]
            elif key == "enum":
                self._spend(20 * (len(value) + len(node[key])))
                theirs = {*map(json_key, value)}
                node[key] = [ours for ours in node[key] if json_key(ours) in theirs]
            elif key.startswith(("min", "max", "exclusive")):
                node[key] = (max if "min" in key.lower() else min)(node[key], value)
            elif not _same(node[key], value):
                self._compilation.waive(f"{key} from two schemas at once", place)

    def _absorb_members(self, node: Node, part: Node, place: str) -> None:
        """Move the keywords about members out of `part`. Their meaning depends on their neighbours."""
        theirs, their_rest = part.pop("properties", {}), part.pop("additionalProperties", None)
        if part.pop("patternProperties", None) or "patternProperties" in node:
            return self._compilation.waive("patternProperties beside the properties of another schema", place)
        ours, our_rest = node.get("properties", {}), node.get("additionalProperties")
        self._spend(_STEPS_PER_REWRITE * len(ours))
        node["properties"] = {
            key: self._both(ours.get(key, our_rest), theirs.get(key, their_rest)) for key in ours | theirs
        }
        if their_rest is not None:
            node["additionalProperties"] = self._both(our_rest, their_rest)

    def _absorb_items(self, node: Node, part: Node) -> None:
        ours, theirs = node.get("prefixItems", []), part.pop("prefixItems", [])
        our_rest, their_rest = node.get("items"), part.pop("items", None)
        if count := max(len(ours), len(theirs)):
            self._spend(_STEPS_PER_REWRITE * count)
            ours, theirs = ours + [our_rest] * (count - len(ours)), theirs + [their_rest] * (count - len(theirs))
            node["prefixItems"] = [*map(self._both, ours, theirs)]
        if their_rest is not None:
            node["items"] = self._both(our_rest, their_rest)

    def _both(self, left: Any, right: Any) -> Any:
        """What satisfies two subschemas, either of which may be None for absent."""
        if left is False or right is False:
            return False
        if not left or not right or left is right:
            return left if left or right is None else right
        # One node for each set of the caller's subschemas, or joining recursive ones would never end.
        sources = self._sources.get(id(left), frozenset([id(left)])) | self._sources.get(id(right), {id(right)})
        self._spend(len(sources))
        if sources not in self._joined:
            node = Node.at(right.place, {"allOf": [left, right]})
            self._joined[sources], self._sources[id(node)] = (node, left, right), sources
        return self._joined[sources][0]

    def _filter_enum(self, node: Node) -> None:
        types = node.pop("type", list(TYPES))
        values = [value for value in node.pop("enum") if _common_types(types, [type_of(value)]) == [type_of(value)]]
        for keyword, bound in node.items():
            affected = [value for value in values if keyword in KEYWORDS_BY_TYPE[type_of(value)] or keyword == _ALSO]
            if keyword in _VALUE_TESTS:
                failing = {id(value) for value in affected if not _VALUE_TESTS[keyword](value, bound)}
                values = [value for value in values if id(value) not in failing]
            elif affected:
                self._compilation.waive(f"{keyword} beside enum or const", f"{node.place}/{keyword}")
        replace(node, {"enum": values})

    def _split_types(self, node: Node) -> None:
        types = node.get("type", list(TYPES))
        branches = []
        for name in types:
            if name != "integer" or "number" not in types:
                keywords = {key: value for key, value in node.items() if key in KEYWORDS_BY_TYPE[name]}
                if _ALSO in node and name in ("string", "number", "integer"):
                    keywords[_ALSO] = node[_ALSO]
                branches.append(Node.at(node.place, {"type": [name], **keywords}))
        replace(node, branches[0] if len(branches) == 1 else {"anyOf": branches})
        if missing := [key for key in node.get("required", ()) if key not in node.get("properties", ())]:
            if "patternProperties" in node:
                self._compilation.waive("undeclared required keys beside patternProperties", f"{node.place}/required")
            value = node.get("additionalProperties", Node.at(node.place))
            node["properties"] = node.get("properties", {}) | dict.fromkeys(missing, value)


_VALUE_TESTS: dict[str, Any] = {
    "minLength": lambda value, bound: len(value) >= bound,
    "maxLength": lambda value, bound: len(value) <= bound,
    "minimum": lambda value, bound: value >= bound,
    "maximum": lambda value, bound: value <= bound,
    "exclusiveMinimum": lambda value, bound: value > bound,
    "exclusiveMaximum": lambda value, bound: value < bound,
}


def _same(left: Any, right: Any) -> bool:
    """Whether two keywords' values are plainly equal. Nested subschemas are not compared, since they may form loops."""

    def is_flat(value: Any) -> bool:
        members = value.values() if type(value) is dict else value if isinstance(value, list) else [value]
        return all(_NESTING.isdisjoint(member) for member in members if isinstance(member, Node))

    return left is right or (is_flat(left) and is_flat(right) and json_key(left) == json_key(right))


def _prune(document: Document, compilation: Compilation, can_intersect: bool) -> None:
    """Take out the subschemas that nothing satisfies. The converters turn them into broken JSON, or into anything."""
    nodes = list(document.nodes())[::-1]
    empty = {id(False)}
    for _ in range(compilation.limits.max_nesting):
        found = [node for node in nodes if id(node) not in empty and _drop_empty_parts(node, document, empty)]
        if not found:
            break
        empty.update(map(id, found))
    else:
        raise LimitExceeded("the schema's references go deeper than max_nesting")
    if id(document.root) in empty or not document.has_finite_value():
        raise InvalidGrammar("nothing satisfies the schema")
    for node in document.nodes():
        barred = {key: False for key, value in node.get("properties", {}).items() if id(value) in empty}
        if barred and can_intersect:
            node["properties"] = node["properties"] | barred
        elif barred:
            # Closing the object keeps the barred keys out, at the price of the other undeclared ones.
            node["properties"] = {key: value for key, value in node["properties"].items() if key not in barred}
            node["additionalProperties"] = False
            node.pop("patternProperties", None)


def _drop_empty_parts(node: Node, document: Document, empty: set[int]) -> bool:
    """Whether nothing satisfies `node`, given the nodes known to be `empty`."""
    if "$ref" in node:
        return id(document.targets[node["$ref"]]) in empty
    if "anyOf" in node:
        node["anyOf"] = [branch for branch in node["anyOf"] if id(branch) not in empty]
    for keyword in ("additionalProperties", "items"):
        if id(node.get(keyword)) in empty:
            node[keyword] = False
    prefix = node.get("prefixItems", [])
    if (stop := next((i for i, item in enumerate(prefix) if id(item) in empty), None)) is not None:
        node["prefixItems"], node["items"] = prefix[:stop], False
    if node.get("items") is False:
        node["maxItems"] = min(len(node.get("prefixItems", ())), node.get("maxItems", len(prefix)))
    return (
        node.get("enum", node.get("anyOf")) == []
        or any(id(node["properties"][key]) in empty for key in node.get("required", ()))
        or any(high in node and node.get(low, 0) > node[high] for low, high in _BOUNDS)
    )
