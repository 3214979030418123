"""A schema of any draft, rewritten in draft 2020-12 with nothing but keywords that an engine enforces.

The libraries never see the caller's own text, so annotations cannot set their options (`x-guidance`) and no
reference can lead outside the schema.
"""

from __future__ import annotations

import json
import re
from collections.abc import Collection
from decimal import Decimal
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urljoin

from tabby_grammar import schema_text
from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import InvalidGrammar, UnsupportedFeature
from tabby_grammar.schema_formats import FORMATS

from .document import LISTS, MAPS, SINGLES, Document, Node, Schema, find_cycle, same_value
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
_IN_EFFECT = {name: frozenset(_KEYWORDS.keys() - _TYPED.keys() | KEYWORDS_BY_TYPE[name].keys()) for name in TYPES}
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


def pointer(place: str, step: object) -> str:
    return f"{place}/{str(step).replace('~', '~0').replace('/', '~1')}"


def read_schema(constraint: JsonSchema, keywords: Collection[str], request: Request) -> Document:
    """Keep `keywords`, and waive every other keyword that says something."""
    schema = schema_text.read_schema(constraint.text, request.limits)
    reader = _Reader(schema, keywords, request)
    document = reader.read()
    if document.targets and len(document.as_read) > request.deepest_references:
        graph = {str(id(node)): [str(id(child)) for child in document.children(node)] for node in document.as_read}
        request.check_depth(str(id(document.root)), lambda name: graph.get(name, ()))
    if reader.is_recursive():
        if place := document.find_loop(("$ref", "allOf", "anyOf", "oneOf")):
            raise InvalidGrammar("the reference leads back to itself without entering an array or object", place)
        if not document.has_finite_value():
            raise InvalidGrammar("nothing satisfies the schema: every value would have to contain another")
    return document


class _Reader:
    def __init__(self, schema: Any, keywords: Collection[str], request: Request) -> None:
        self._schema, self._keywords, self._request = schema, keywords, request
        declared = schema.get("$schema") if isinstance(schema, dict) else None
        draft = re.search(r"draft-0(\d)", str(declared))
        self._ref_hides_siblings = draft is not None
        self._id = "id" if draft and draft[1] <= "4" else "$id"
        self._pending: list[tuple[Node, Any, str, str]] = []
        self._document = Document(Node.at("#"), {})
        self._part = ""  # The place of the reference's target that is being read, if it is one.
        self._refers_to: dict[str, set[str]] = {}
        self._places: dict[tuple[str, str], str] = {}
        self._references: dict[str, str] = {}
        self._named: dict[str, tuple[Any, str]] | None = None

    def read(self) -> Document:
        if self._schema is False:
            raise InvalidGrammar("nothing satisfies the schema false")
        self._pending.append((self._document.root, self._schema, "", ""))
        while self._pending:
            node, source, base, self._part = self._pending.pop()
            self._document.as_read.append(node)
            self._fill(node, source, base)
        return self._document

    @cached_property
    def _address(self) -> str:
        return self._base(self._schema, "")

    def is_recursive(self) -> bool:
        return len(self._refers_to) > 1 and find_cycle(self._refers_to) is not None

    def _child(self, source: Any, place: str, base: str) -> Schema:
        if source is False:
            return False
        node = Node()
        node.place = place
        self._pending.append((node, source, base, self._part))
        return node

    def _fill(self, node: Node, source: Any, base: str) -> None:
        if source is True:
            return
        if not isinstance(source, dict):
            raise InvalidGrammar("a schema must be an object or a boolean", node.place)
        if self._ref_hides_siblings and "$ref" in source:
            source = {"$ref": source["$ref"]}
        if self._id in source:
            base = self._base(source, base)
        is_old_tuple = isinstance(source.get("items"), list)
        if is_old_tuple or not _RESPELLED.isdisjoint(source):
            source = _modernise(source)
        types, in_effect = _types(source, node.place)
        for keyword, value in source.items():
            if keyword not in in_effect:
                continue
            if keyword == "type":
                node[keyword] = types
                continue
            place = f"{node.place}/{_OLD_TUPLE.get(keyword, keyword) if is_old_tuple else keyword}"
            if isinstance(value, Decimal) or keyword in ("enum", "const"):
                value = self._with_floats(value, place)
            value = _checked(keyword, value, place)
            if value in _IDLE.get(keyword, ()) or (keyword == "format" and value not in FORMATS):
                continue
            if keyword not in self._keywords:
                self._request.waive(keyword, place)
            else:
                node[keyword] = self._convert(keyword, value, place, base)
        if "const" in node:
            value = node.pop("const")
            node["enum"] = [value] if any(same_value(value, other) for other in node.get("enum", [value])) else []
        # These apply to what their neighbour leaves over, which would be too much without the neighbour.
        if "patternProperties" not in node and source.get("patternProperties"):
            node.pop("additionalProperties", None)
        if "prefixItems" not in node and source.get("prefixItems"):
            node.pop("items", None)

    def _with_floats(self, value: Any, place: str) -> Any:
        def as_float(number: Decimal) -> float:
            if Decimal(repr(float(number))) != number:
                raise self._request.refusal(f"the number {number:.40}, which is not a double", place)
            return float(number)

        if isinstance(value, str) or (isinstance(value, list) and _are_strings(value)):
            return value
        return json.loads(json.dumps(value, default=as_float))

    def _convert(self, keyword: str, value: Any, place: str, base: str) -> Any:
        if keyword in MAPS:
            return {name: self._child(child, pointer(place, name), base) for name, child in value.items()}
        if keyword in LISTS:
            return [self._child(child, f"{place}/{i}", base) for i, child in enumerate(value)]
        if keyword in SINGLES:
            return self._child(value, place, base)
        return self._follow(value, place, base) if keyword == "$ref" else value

    def _base(self, source: dict[str, Any], base: str) -> str:
        name = source.get(self._id)
        return urljoin(base, name).partition("#")[0] if isinstance(name, str) else base

    def _follow(self, reference: str, origin: str, base: str) -> str:
        if (base, reference) not in self._places:
            self._places[base, reference] = self._resolve(reference, origin, base)
        place = self._places[base, reference]
        self._refers_to.setdefault(self._part, set()).add(place)
        return self._references[place]

    def _resolve(self, reference: str, origin: str, base: str) -> str:
        """The place of a reference's target, which is put in line to be read."""
        address, _, fragment = reference.partition("#")
        address, fragment = urljoin(base, address) if address else base, unquote(fragment)
        anchor = fragment and not fragment.startswith("/")
        if not anchor and isinstance(self._schema, dict) and address == self._address:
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
            node = Node.at(place)
            self._pending.append(
                (node, {"enum": []} if isinstance(target, bool) and not target else target, address, place)
            )
            self._references[place] = self._document.refer(node)["$ref"]
        return place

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
_RESPELLED = frozenset(("exclusiveMinimum", "exclusiveMaximum", "if"))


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


def _types(source: dict[str, Any], place: str) -> tuple[list[str], Collection[str]]:
    """The types that a subschema names, and the keywords that bear on them."""
    if "type" not in source:
        return [], _KEYWORDS
    given = source["type"]
    if given in TYPES and "nullable" not in source:
        return [given], _IN_EFFECT[given]
    names = given if isinstance(given, list) else [given]
    if not names or any(name not in TYPES for name in names):
        raise InvalidGrammar(f"a type is one of {', '.join(TYPES)}", f"{place}/type")
    names = list(dict.fromkeys([*names, "null"] if source.get("nullable") is True else names))
    return names, frozenset().union(*map(_IN_EFFECT.__getitem__, names))


def _are_strings(values: list[Any]) -> bool:
    return {*map(type, values)} <= {str}


def _checked(keyword: str, value: Any, place: str) -> Any:
    kinds = _KEYWORDS[keyword]
    is_count = kinds == (int,)
    if is_count and isinstance(value, float) and value.is_integer():
        value = int(value)
    if (
        type(value) not in kinds
        or (is_count and value < 0)
        or (keyword == "multipleOf" and value <= 0)
        or (keyword == "required" and not _are_strings(value))
    ):
        raise InvalidGrammar(f"{keyword} cannot be {value!r:.60}", place)
    return value
