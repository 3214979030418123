"""`$ref` and its relatives, resolved inside the document. Nothing is ever fetched."""

from __future__ import annotations

import re
from collections import defaultdict
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from tabby_grammar.schema.uris import DATA_KEYWORDS, SCHEMA_MAPS, join_uri

from .._kernel import Builder
from .document import Document, Schema

_ROOT_URI = "https://schema.invalid/"
_IDENTIFIER = re.compile(r'id"\s*:\s*"')
_ESCAPED_ASCII = re.compile(r"\\u00[2-7]")
_RECURSIVE_ANCHOR = "#"  # no $dynamicAnchor can have this name


class _Index:
    """Every resource and anchor of a document, and the base URI of each reference."""

    def __init__(self, builder: Builder, document: Document, id_keyword: str) -> None:
        self._builder = builder
        self.resources: dict[str, Any] = {_ROOT_URI: document.root}
        self.anchors: dict[tuple[str, str], Schema] = {}
        self.dynamic_anchors: dict[str, dict[str, Schema]] = defaultdict(dict)
        self.bases: dict[int, str] = {}
        stack: list[tuple[Any, str]] = [(document.root, _ROOT_URI)]
        while stack:
            node, base = stack.pop()
            if type(node) is list:
                stack.extend((item, base) for item in node)
            elif type(node) is dict:
                identifier = node.get(id_keyword)
                if isinstance(identifier, str) and not (document.draft <= 7 and "$ref" in node):
                    base = self._identify(node, base, identifier)
                self.bases[id(node)] = base
                for key, value in node.items():
                    if type(value) is dict and key in SCHEMA_MAPS:
                        stack.extend((child, base) for child in value.values())
                    elif type(value) in (dict, list):
                        if key not in DATA_KEYWORDS:
                            stack.append((value, base))
                    elif key.endswith("nchor"):
                        self._anchor(node, base, key, value)

    def _identify(self, node: Schema, base: str, identifier: str) -> str:
        address, _, anchor = identifier.partition("#")
        if address:
            base = _join(self._builder, base, address)
            self.resources.setdefault(base, node)
        if anchor:
            self.anchors[base, anchor] = node
        return base

    def _anchor(self, node: Schema, base: str, keyword: str, name: object) -> None:
        if keyword == "$recursiveAnchor" and name is True:
            self.dynamic_anchors[_RECURSIVE_ANCHOR][base] = node
        elif keyword in ("$anchor", "$dynamicAnchor") and isinstance(name, str):
            self.anchors[base, name] = node
            if keyword == "$dynamicAnchor":
                self.dynamic_anchors[name][base] = node


class References:
    def __init__(self, builder: Builder, document: Document) -> None:
        self._builder = builder
        self._document = document
        self._id_keyword = "id" if document.draft <= 4 else "$id"
        self._by_pointer: dict[str, Schema | bool] = {}

    @cached_property
    def _index(self) -> _Index:
        return _Index(self._builder, self._document, self._id_keyword)

    @cached_property
    def has_one_base(self) -> bool:
        """Whether no subschema can have an identifier, so that a pointer needs no index."""
        text, root = self._document.text, self._document.root
        own = isinstance(root, dict) and isinstance(root.get(self._id_keyword), str)
        if _ESCAPED_ASCII.search(text):
            return False
        return text.count(f'"{self._id_keyword}"') <= own or len(_IDENTIFIER.findall(text)) <= own

    def target(self, schema: Schema, keyword: str = "$ref") -> Schema | bool:
        reference: str = self._document.get(schema, keyword, str, "a URI")
        if keyword == "$ref" and reference.startswith("#/") and self.has_one_base:
            target = self._by_pointer.get(reference)
            if target is None:
                target = _follow(self._document.root, reference[1:])
                target = self._by_pointer[reference] = self._checked(target, schema, keyword)
            return target
        address, _, fragment = reference.partition("#")
        base = self._index.bases.get(id(schema), _ROOT_URI)
        uri = _join(self._builder, base, address) if address else base
        if uri not in self._index.resources:
            message = f"{reference[:200]!r} is outside this schema, and nothing is fetched; put it under $defs"
            raise self._document.unsupported(message, schema, keyword)
        if fragment and not unquote(fragment).startswith("/"):
            found = self._index.anchors.get((uri, fragment))
        else:
            found = _follow(self._index.resources[uri], fragment)
            if found is None and not address:
                # Generators put an `id` on every subschema and still point from the top of the file.
                found = _follow(self._document.root, fragment)
        target = self._checked(found, schema, keyword)
        if keyword == "$ref":
            return target
        return self._dynamic(target, fragment if keyword == "$dynamicRef" else _RECURSIVE_ANCHOR, schema, keyword)

    def _dynamic(self, target: Schema | bool, anchor: str, schema: Schema, keyword: str) -> Schema | bool:
        """The outermost resource with the anchor wins, which is known only if it is the root or has no rival."""
        rivals = self._index.dynamic_anchors[anchor]
        if len(rivals) == 1 or not any(rival is target for rival in rivals.values()):
            return target
        outermost = rivals.get(self._index.bases[id(self._document.root)])
        if outermost is None:
            raise self._document.unsupported(f"where {keyword} leads depends on the path taken to it", schema, keyword)
        return outermost

    def _checked(self, target: object, schema: Schema, keyword: str) -> Schema | bool:
        if isinstance(target, dict | bool):
            return target
        problem = "nothing" if target is None else "a value that is not a schema"
        raise self._document.invalid(f"{schema[keyword][:200]!r} points to {problem}", schema, keyword)


def _join(builder: Builder, base: str, address: str) -> str:
    builder.spend(60 + len(base) + len(address))
    return join_uri(base, address)


def _follow(node: Any, fragment: str) -> Any:
    for step in unquote(fragment).split("/")[1:]:
        if type(node) is dict:
            node = node.get(step.replace("~1", "/").replace("~0", "~"))
        elif type(node) is list and step.isdecimal() and len(step) < 10 and int(step) < len(node):
            node = node[int(step)]
        else:
            return None
    return node
