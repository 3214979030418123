"""A schema of any draft, rewritten in draft 2020-12 with nothing but keywords that an engine enforces.

The libraries never see the caller's own text, so annotations cannot set their options (`x-guidance`) and no
reference can lead outside the schema.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from graphlib import CycleError, TopologicalSorter
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from tabby_grammar import schema_text
from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import InvalidGrammar, UnsupportedFeature
from tabby_grammar.schema_formats import FORMATS

from .request import Request

TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMBER: tuple[type, ...] = (int, float)
_SCHEMA = (dict, bool)
_NUMERIC = dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"), _NUMBER)
# The keywords that bear on each type, and what their values are.
KEYWORDS_BY_TYPE: dict[str, dict[str, tuple[type, ...]]] = {
    "object": {
        **dict.fromkeys(("properties", "patternProperties"), (dict,)),
        **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas"), (dict,)),
        **dict.fromkeys(("additionalProperties", "propertyNames", "unevaluatedProperties"), _SCHEMA),
        **dict.fromkeys(("minProperties", "maxProperties"), (int,)),
        "required": (list,),
    },
    "array": {
        **dict.fromkeys(("items", "contains", "unevaluatedItems"), _SCHEMA),
        **dict.fromkeys(("minItems", "maxItems"), (int,)),
        "prefixItems": (list,),
        "uniqueItems": (bool,),
    },
    "string": {"minLength": (int,), "maxLength": (int,), "pattern": (str,), "format": (str,)},
    "number": _NUMERIC,
    "integer": _NUMERIC,
    "boolean": {},
    "null": {},
}
_TYPED = {keyword: kinds for table in KEYWORDS_BY_TYPE.values() for keyword, kinds in table.items()}
_KEYWORDS = {
    **_TYPED,
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "enum"), (list,)),
    **dict.fromkeys(("not", "if"), _SCHEMA),
    **dict.fromkeys(("$ref", "$dynamicRef", "$recursiveRef"), (str,)),
    "type": (str, list),
    "const": (dict, list, str, int, float, bool, type(None)),
}
# Values with which a keyword says nothing.
_IDLE: dict[str, tuple[Any, ...]] = {
    **dict.fromkeys(("minLength", "minItems", "minProperties"), (0,)),
    **dict.fromkeys(("dependencies", "dependentRequired", "dependentSchemas", "patternProperties"), ({},)),
    **dict.fromkeys(("items", "propertyNames", "unevaluatedItems", "unevaluatedProperties"), (True, {})),
    "uniqueItems": (False,),
    "required": ([],),
}
BASIC_KEYWORDS = frozenset(("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf")).union(
    ("properties", "required", "additionalProperties", "items", "minItems", "maxItems"), KEYWORDS_BY_TYPE["string"]
)
"""What every engine enforces, at least in simple schemas."""
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_MAPS = ("properties", "patternProperties")
_SINGLES = ("additionalProperties", "items")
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

    def children(self, node: dict[str, Any]) -> Iterator[Any]:
        for keyword, value in node.items():
            if keyword == "$ref":
                yield self.targets[value]
            elif keyword in _MAPS:
                yield from value.values()
            elif keyword in _LISTS:
                yield from value
            elif keyword in _SINGLES:
                yield value

    def find_loop(self, keywords: Collection[str] | None = None) -> str | None:
        """The place of a reference that leads back to itself, through `keywords` alone if they are given."""
        nodes = {id(node): node for node in self.nodes()}
        edges = {
            key: [id(child) for child in self.children({k: node[k] for k in keywords or node if k in node})]
            for key, node in nodes.items()
        }
        try:
            TopologicalSorter({key: ends for key, ends in edges.items() if ends}).prepare()
        except CycleError as error:
            return max((nodes[key].place for key in error.args[1] if "$ref" in nodes[key]), key=len)
        return None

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


def pointer(place: str, step: object) -> str:
    return f"{place}/{str(step).replace('~', '~0').replace('/', '~1')}"


def read_schema(constraint: JsonSchema, keywords: Collection[str], request: Request) -> Document:
    """Keep `keywords`, and waive every other keyword that says something."""
    schema = schema_text.read_schema(constraint.text, request.limits)
    document = _Reader(schema, keywords, request).read()
    if document.targets and len(nodes := list(document.nodes())) > request.limits.max_nesting:
        graph = {str(id(node)): [str(id(child)) for child in document.children(node)] for node in nodes}
        request.check_depth(str(id(document.root)), lambda name: graph.get(name, ()))
    if document.targets and (place := document.find_loop(("$ref", "allOf", "anyOf", "oneOf"))):
        raise InvalidGrammar("the reference leads back to itself without entering an array or object", place)
    if document.targets and not _has_finite_value(document):
        raise InvalidGrammar("nothing satisfies the schema: every value would have to contain another")
    return document


class _Reader:
    def __init__(self, schema: Any, keywords: Collection[str], request: Request) -> None:
        self._schema, self._keywords, self._request = schema, keywords, request
        declared = schema.get("$schema") if isinstance(schema, dict) else None
        draft = re.search(r"draft-0(\d)", str(declared))
        self._ref_hides_siblings = draft is not None
        self._id = "id" if draft and draft[1] <= "4" else "$id"
        self._pending: list[tuple[Node, Any, str]] = []
        self._document = Document(Node.at("#"), {})
        self._references: dict[str, str] = {}
        self._named: dict[str, tuple[Any, str]] | None = None

    def read(self) -> Document:
        if self._schema is False:
            raise InvalidGrammar("nothing satisfies the schema false")
        self._pending.append((self._document.root, self._schema, ""))
        while self._pending:
            self._fill(*self._pending.pop())
        return self._document

    def _child(self, source: Any, place: str, base: str) -> Schema:
        if source is False:
            return False
        node = Node.at(place)
        self._pending.append((node, source, base))
        return node

    def _fill(self, node: Node, source: Any, base: str) -> None:
        if source is True:
            return
        if not isinstance(source, dict):
            raise InvalidGrammar("a schema must be an object or a boolean", node.place)
        if self._ref_hides_siblings and "$ref" in source:
            source = {"$ref": source["$ref"]}
        base = self._base(source, base)
        items, source = source.get("items"), _modernise(source)
        types = _types(source, node.place)
        for keyword, value in source.items():
            if keyword not in _KEYWORDS:
                continue
            if types and keyword in _TYPED and not any(keyword in KEYWORDS_BY_TYPE[name] for name in types):
                continue
            written = _OLD_TUPLE.get(keyword, keyword) if isinstance(items, list) else keyword
            place = f"{node.place}/{written}"
            if isinstance(value, Decimal) or keyword in ("enum", "const"):
                value = self._with_floats(value, place)
            value = _checked(keyword, value, place)
            if value in _IDLE.get(keyword, ()) or (keyword == "format" and value not in FORMATS):
                continue
            if keyword not in self._keywords:
                self._request.waive(keyword, place)
            else:
                node[keyword] = types if keyword == "type" else self._convert(keyword, value, place, base)
        if "const" in node:
            value = node.pop("const")
            node["enum"] = [value] if any(same_value(value, other) for other in node.get("enum", [value])) else []
        # These apply to what their neighbour leaves over, which would be too much without the neighbour.
        for neighbour, keyword in (("patternProperties", "additionalProperties"), ("prefixItems", "items")):
            if source.get(neighbour) and neighbour not in node:
                node.pop(keyword, None)

    def _with_floats(self, value: Any, place: str) -> Any:
        def as_float(number: Decimal) -> float:
            if Decimal(repr(float(number))) != number:
                raise self._request.refusal(f"the number {number:.40}, which is not a double", place)
            return float(number)

        if isinstance(value, list) and all(isinstance(item, str) for item in value):
            return value
        return json.loads(json.dumps(value, default=as_float))

    def _convert(self, keyword: str, value: Any, place: str, base: str) -> Any:
        if keyword in _MAPS:
            return {name: self._child(child, pointer(place, name), base) for name, child in value.items()}
        if keyword in _LISTS:
            return [self._child(child, f"{place}/{i}", base) for i, child in enumerate(value)]
        if keyword in _SINGLES:
            return self._child(value, place, base)
        return self._follow(value, place, base) if keyword == "$ref" else value

    def _base(self, source: dict[str, Any], base: str) -> str:
        name = source.get(self._id)
        return urldefrag(urljoin(base, name)).url if isinstance(name, str) else base

    def _follow(self, reference: str, origin: str, base: str) -> str:
        address, _, fragment = reference.partition("#")
        address, fragment = urljoin(base, address) if address else base, unquote(fragment)
        anchor = fragment and not fragment.startswith("/")
        if not anchor and isinstance(self._schema, dict) and address == self._base(self._schema, ""):
            target, place = self._schema, "#"
        elif found := self._names().get(f"{address}#{fragment if anchor else ''}"):
            target, place = found
        else:
            raise UnsupportedFeature(f"{reference} is not in this schema, and nothing is fetched", origin)
        for step in () if anchor else fragment.split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            address = self._base(target, address) if place != "#" and isinstance(target, dict) else address
            try:
                target, place = target[int(key) if isinstance(target, list) else key], f"{place}/{step}"
            except (LookupError, ValueError, TypeError):
                raise InvalidGrammar(f"{reference} points at nothing", origin) from None
        if place not in self._references:
            if isinstance(target, dict) and not (fragment and not anchor) and self._id in target:
                target = {**target, self._id: address}
            node = self._child({"enum": []} if isinstance(target, bool) and not target else target, place, address)
            assert isinstance(node, Node)
            self._references[place] = self._document.refer(node)["$ref"]
        return self._references[place]

    def _names(self) -> dict[str, tuple[Any, str]]:
        """The subschemas that have an id or an anchor, and their places."""
        if self._named is None:
            self._named, pending = {}, [(self._schema, "#", "")]
            while pending:
                value, place, base = pending.pop()
                if isinstance(value, dict):
                    base = self._base(value, base)
                    name, anchor = value.get(self._id), value.get("$anchor", value.get("$dynamicAnchor"))
                    if isinstance(name, str):
                        self._named.setdefault(f"{base}#{name.partition('#')[2]}", (value, place))
                    if isinstance(anchor, str):
                        self._named.setdefault(f"{base}#{anchor}", (value, place))
                members = value.items() if isinstance(value, dict) else enumerate(value)
                pending += [
                    (child, pointer(place, key), base)
                    for key, child in members
                    if isinstance(child, dict | list) and key not in ("enum", "const")
                ]
        return self._named


_OLD_TUPLE = {"prefixItems": "items", "items": "additionalItems"}


def _modernise(source: dict[str, Any]) -> dict[str, Any]:
    """The spellings of older drafts in those of 2020-12."""
    source = dict(source)
    if isinstance(source.get("items"), list):
        source["prefixItems"], source["items"] = source["items"], source.get("additionalItems", True)
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(source.get(exclusive), bool) and source.pop(exclusive) and bound in source:
            source[exclusive] = source.pop(bound)
    if "if" in source and "then" not in source and "else" not in source:
        del source["if"]
    return source


def _types(source: dict[str, Any], place: str) -> list[str] | None:
    if "type" not in source:
        return None
    names = source["type"] if isinstance(source["type"], list) else [source["type"]]
    if not names or not all(name in TYPES for name in names):
        raise InvalidGrammar(f"a type is one of {', '.join(TYPES)}", f"{place}/type")
    return list(dict.fromkeys([*names, "null"] if source.get("nullable") is True else names))


def _checked(keyword: str, value: Any, place: str) -> Any:
    kinds = _KEYWORDS[keyword]
    is_count = kinds == (int,)
    if is_count and isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        type(value) not in kinds
        or (is_count and value < 0)
        or (keyword == "multipleOf" and value <= 0)
        or (keyword == "required" and not all(isinstance(name, str) for name in value))
    ):
        raise InvalidGrammar(f"{keyword} cannot be {value!r:.60}", place)
    return value


def same_value(left: Any, right: Any) -> bool:
    """JSON equality: unlike Python's, it tells true from 1."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same_value(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same_value, left, right))
    return bool(left == right) and isinstance(left, bool) == isinstance(right, bool)


def _has_finite_value(document: Document) -> bool:
    """False if references force endless nesting, which the libraries notice only while generating, or never."""
    finite: set[int] = set()

    def can_end(node: Node) -> bool:
        needed = [*node.get("allOf", ()), *([document.targets[node["$ref"]]] if "$ref" in node else ())]
        if node.get("type") == ["object"]:
            needed += [node["properties"][key] for key in node.get("required", ()) if key in node.get("properties", ())]
        if node.get("type") == ["array"] and "minItems" in node and "items" in node and "prefixItems" not in node:
            needed.append(node["items"])
        choices = [[child] for child in needed] + [node[key] for key in ("anyOf", "oneOf") if key in node]
        return all(any(id(child) in finite for child in choice) for choice in choices)

    nodes = list(document.nodes())
    parents: dict[int, list[Node]] = {}
    for node in nodes:
        for child in document.children(node):
            parents.setdefault(id(child), []).append(node)
    waiting = {id(node): node for node in nodes}
    while waiting:
        key, node = waiting.popitem()
        if key not in finite and can_end(node):
            finite.add(key)
            for parent in parents.get(key, ()):
                waiting.setdefault(id(parent), parent)
    return id(document.root) in finite
