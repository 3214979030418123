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

from tabby_grammar.constraints import JsonSchema
from tabby_grammar.errors import InvalidGrammar
from tabby_grammar.schema import text as schema_text
from tabby_grammar.schema.string_formats import FORMATS

from .addresses import Addresses, Allowance, pointer
from .compilation import Compilation
from .schema_graph import LISTS, MAPS, SINGLES, Document, Node, Schema, find_cycle, same_value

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
_RESPELLED = frozenset(("exclusiveMinimum", "exclusiveMaximum", "if"))
_OLD_TUPLE = {"prefixItems": "items", "items": "additionalItems"}
_DRAFT = re.compile(r"draft-0(\d)")
BASIC_KEYWORDS = frozenset(("type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf")).union(
    ("properties", "required", "additionalProperties", "items", "minItems", "maxItems"), KEYWORDS_BY_TYPE["string"]
)
"""What every engine enforces, at least in simple schemas."""


def read_schema(constraint: JsonSchema, keywords: Collection[str], compilation: Compilation) -> Document:
    """Keep `keywords`, and waive every other keyword that says something."""
    reader = _Reader(constraint.text, keywords, compilation)
    document = reader.read()
    if document.targets and len(document.as_read) > compilation.deepest_references:
        graph = {str(id(node)): [str(id(child)) for child in document.children(node)] for node in document.as_read}
        compilation.check_depth(str(id(document.root)), lambda name: graph.get(name, ()))
    if reader.is_recursive():
        if place := document.find_loop(("$ref", "allOf", "anyOf", "oneOf")):
            raise InvalidGrammar("the reference leads back to itself without entering an array or object", place)
        if not document.has_finite_value():
            raise InvalidGrammar("nothing satisfies the schema: every value would have to contain another")
    return document


class _Reader:
    def __init__(self, text: str, keywords: Collection[str], compilation: Compilation) -> None:
        self._schema = schema = schema_text.read_schema(text, compilation.limits)
        self._keywords, self._compilation = keywords, compilation
        draft = _DRAFT.search(str(schema["$schema"])) if type(schema) is dict and "$schema" in schema else None
        self._draft = int(draft[1]) if draft else 2020
        self._allowance = Allowance(compilation.limits)
        # Generators put an id on every subschema, but it matters only to a reference, however that is spelled.
        self._may_refer = "$ref" in text or "\\u00" in text
        self._pending: list[tuple[Node, Any, str, str]] = []
        self._document = Document(Node.at("#"), {})
        self._part = ""  # The place of the reference's target that is being read, if it is one.
        self._refers_to: dict[str, set[str]] = {}
        self._places: dict[tuple[str, str], str] = {}
        self._references: dict[str, str] = {}

    def read(self) -> Document:
        if self._schema is False:
            raise InvalidGrammar("nothing satisfies the schema false")
        pending, as_read = self._pending, self._document.as_read
        pending.append((self._document.root, self._schema, "", ""))
        while pending:
            node, source, base, self._part = pending.pop()
            as_read.append(node)
            if type(source) is dict:
                self._fill(node, source, base)
            elif source is not True:
                raise InvalidGrammar("a schema must be an object or a boolean", node.place)
        return self._document

    @cached_property
    def _addresses(self) -> Addresses:
        return Addresses(self._schema, self._draft, self._allowance)

    def is_recursive(self) -> bool:
        return len(self._refers_to) > 1 and find_cycle(self._refers_to) is not None

    def _child(self, source: Any, place: str, base: str) -> Schema:
        if source is False:
            return False
        self._allowance.spend(len(place))
        node = Node()
        node.place = place
        self._pending.append((node, source, base, self._part))
        return node

    def _fill(self, node: Node, source: dict[str, Any], base: str) -> None:
        if self._may_refer:
            source, base = self._addresses.in_effect(source), self._addresses.base_in(source, base)
        is_old_tuple = isinstance(source.get("items"), list)
        if is_old_tuple or not _RESPELLED.isdisjoint(source):
            source = _modernise(source)
        types, in_effect = _types(source, node.place)
        for keyword in source:
            if keyword == "type":
                node[keyword] = types
            elif keyword in in_effect:
                place = f"{node.place}/{_OLD_TUPLE.get(keyword, keyword) if is_old_tuple else keyword}"
                self._take(node, keyword, source[keyword], place, base)
        _settle(node, source)

    def _take(self, node: Node, keyword: str, value: Any, place: str, base: str) -> None:
        if type(value) is Decimal or keyword in ("enum", "const"):
            value = self._with_floats(value, place)
        value = _checked(keyword, value, place)
        if value in _IDLE.get(keyword, ()) or (keyword == "format" and value not in FORMATS):
            return
        if keyword not in self._keywords:
            self._compilation.waive(keyword, place)
        elif keyword in MAPS:
            node[keyword] = {name: self._child(child, pointer(place, name), base) for name, child in value.items()}
        elif keyword in LISTS:
            node[keyword] = [self._child(child, f"{place}/{i}", base) for i, child in enumerate(value)]
        elif keyword in SINGLES:
            node[keyword] = self._child(value, place, base)
        else:
            node[keyword] = self._follow(value, place, base) if keyword == "$ref" else value

    def _with_floats(self, value: Any, place: str) -> Any:
        def as_float(number: Decimal) -> float:
            if Decimal(repr(float(number))) != number:
                raise self._compilation.refusal(f"the number {number:.40}, which is not a double", place)
            return float(number)

        if isinstance(value, str) or (isinstance(value, list) and _are_strings(value)):
            return value
        return json.loads(json.dumps(value, default=as_float))

    def _follow(self, reference: str, origin: str, base: str) -> str:
        if (base, reference) not in self._places:
            self._places[base, reference] = self._resolve(reference, origin, base)
        place = self._places[base, reference]
        self._refers_to.setdefault(self._part, set()).add(place)
        return self._references[place]

    def _resolve(self, reference: str, origin: str, base: str) -> str:
        """The place of a reference's target, which is put in line to be read."""
        target, place, base = self._addresses.resolve(reference, origin, base)
        if place not in self._references:
            node = Node.at(place)
            self._pending.append((node, {"enum": []} if target is False else target, base, place))
            self._references[place] = self._document.refer(node)["$ref"]
        return place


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


def _settle(node: Node, source: dict[str, Any]) -> None:
    """Bring keywords in line with their neighbours."""
    if "const" in node:
        value = node.pop("const")
        node["enum"] = [value] if any(same_value(value, other) for other in node.get("enum", [value])) else []
    # These apply to what their neighbour leaves over, which would be too much without the neighbour.
    if "patternProperties" not in node and source.get("patternProperties"):
        node.pop("additionalProperties", None)
    if "prefixItems" not in node and source.get("prefixItems"):
        node.pop("items", None)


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
