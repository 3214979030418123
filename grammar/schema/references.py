"""`$ref` and its relatives, resolved inside the document. Nothing is ever fetched."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urljoin

from .document import Document

Source = dict[str, Any]

_ROOT_URI = "https://schema.invalid/"
_SCHEME = re.compile(r"[a-zA-Z][a-zA-Z0-9+.-]*:")
_IDENTIFIER = re.compile(r'id"\s*:\s*"')
_ESCAPED_ASCII = re.compile(r"\\u00[2-7]")
_RECURSIVE_ANCHOR = "#"  # no $dynamicAnchor can have this name
_SCHEMA_MAPS = frozenset(
    {"properties", "patternProperties", "$defs", "definitions", "dependencies", "dependentSchemas"}
)
"""Keywords whose keys are the author's own names, and so no keywords."""
_DATA_KEYWORDS = frozenset({"enum", "const", "default", "examples"})
"""Keywords that hold instances, in which an id or an anchor names nothing."""


class _Index:
    """Every resource and anchor of a document, and the base URI of each reference."""

    def __init__(self, root: Source, id_keyword: str, hides_siblings: bool, spend: Callable[[int], None]) -> None:
        self._id_keyword, self._hides_siblings, self._spend = id_keyword, hides_siblings, spend
        self.resources: dict[str, Source] = {_ROOT_URI: root}
        self.anchors: dict[tuple[str, str], Source] = {}
        self.dynamic_anchors: dict[str, dict[str, Source]] = defaultdict(dict)
        self.bases: dict[int, str] = {}
        self._hidden: dict[str, tuple[Source, str]] = {}
        self._add(root, _ROOT_URI)

    def has_resource(self, uri: str) -> bool:
        # Bundled files have ids that a reference hides, so one counts where nothing else answers.
        if uri not in self.resources and uri in self._hidden:
            self._add(*self._hidden.pop(uri))
        return uri in self.resources

    def join(self, base: str, address: str) -> str:
        self._spend(60 + len(base) + len(address))
        scheme = _SCHEME.match(base)
        try:
            if scheme and base.startswith("//", scheme.end()) and not _SCHEME.match(address):
                # urljoin drops a base whose scheme it does not know.
                return scheme[0].lower() + urljoin(f"http:{base[scheme.end() :]}", address).removeprefix("http:")
            return urljoin(base, address)
        except ValueError:  # Not a URI, but it can still name a subschema.
            return address

    def _add(self, top: Source, base: str) -> None:
        """The id of `top` is its address, even beside a reference."""
        stack: list[tuple[Any, str]] = [(top, base)]
        while stack:
            node, base = stack.pop()
            if type(node) is list:
                stack.extend((item, base) for item in node)
            elif type(node) is dict:
                if isinstance(identifier := node.get(self._id_keyword), str):
                    if self._hides_siblings and "$ref" in node and node is not top:
                        self._hidden.setdefault(self.join(base, identifier.partition("#")[0]), (node, base))
                    else:
                        base = self._identify(node, base, identifier)
                self.bases[id(node)] = base
                for key, value in node.items():
                    if type(value) is dict and key in _SCHEMA_MAPS:
                        stack.extend((child, base) for child in value.values())
                    elif type(value) in (dict, list):
                        if key not in _DATA_KEYWORDS:
                            stack.append((value, base))
                    elif key.endswith("nchor"):
                        self._anchor(node, base, key, value)

    def _identify(self, node: Source, base: str, identifier: str) -> str:
        address, _, anchor = identifier.partition("#")
        if address:
            base = self.join(base, address)
            self.resources.setdefault(base, node)
        if anchor:
            self.anchors[base, anchor] = node
        return base

    def _anchor(self, node: Source, base: str, keyword: str, name: object) -> None:
        if keyword == "$recursiveAnchor" and name is True:
            self.dynamic_anchors[_RECURSIVE_ANCHOR][base] = node
        elif keyword in ("$anchor", "$dynamicAnchor") and isinstance(name, str):
            self.anchors[base, name] = node
            if keyword == "$dynamicAnchor":
                self.dynamic_anchors[name][base] = node


class References:
    def __init__(self, document: Document, text: str, spend: Callable[[int], None]) -> None:
        self._document, self._text, self._spend = document, text, spend
        draft = document.draft or 2020
        self.hides_siblings = draft <= 7
        self._id_keyword = "id" if draft <= 4 else "$id"
        self._by_pointer: dict[str, Source | bool] = {}

    @cached_property
    def _index(self) -> _Index:
        return _Index(self._document.source, self._id_keyword, self.hides_siblings, self._spend)

    @cached_property
    def _has_one_base(self) -> bool:
        """Whether no subschema can have an identifier, so that a pointer needs no index."""
        text, own = self._text, isinstance(self._document.source.get(self._id_keyword), str)
        if _ESCAPED_ASCII.search(text):
            return False
        return text.count(f'"{self._id_keyword}"') <= own or len(_IDENTIFIER.findall(text)) <= own

    def target(self, schema: Source, keyword: str) -> Source | bool:
        reference: str = schema[keyword]
        if keyword == "$ref" and reference.startswith("#/") and self._has_one_base:
            target = self._by_pointer.get(reference)
            if target is None:
                target = _follow(self._document.source, reference[1:])
                target = self._by_pointer[reference] = self._checked(target, schema, keyword)
            return target
        address, _, fragment = reference.partition("#")
        base = self._index.bases.get(id(schema), _ROOT_URI)
        uri = self._index.join(base, address) if address else base
        if not self._index.has_resource(uri):
            message = f"{reference[:200]!r} is outside this schema, and nothing is fetched; put it under $defs"
            raise self._document.unsupported(message, schema, keyword)
        if fragment and not unquote(fragment).startswith("/"):
            found = self._index.anchors.get((uri, fragment))
        else:
            found = _follow(self._index.resources[uri], fragment)
            if found is None and not address:
                # Generators put an `id` on every subschema and still point from the top of the file.
                found = _follow(self._document.source, fragment)
        target = self._checked(found, schema, keyword)
        if keyword == "$ref":
            return target
        return self._dynamic(target, fragment if keyword == "$dynamicRef" else _RECURSIVE_ANCHOR, schema, keyword)

    def _dynamic(self, target: Source | bool, anchor: str, schema: Source, keyword: str) -> Source | bool:
        """The outermost resource with the anchor wins, which is known only if it is the root or has no rival."""
        rivals = self._index.dynamic_anchors[anchor]
        if len(rivals) == 1 or not any(rival is target for rival in rivals.values()):
            return target
        outermost = rivals.get(self._index.bases[id(self._document.source)])
        if outermost is None:
            raise self._document.unsupported(f"where {keyword} leads depends on the path taken to it", schema, keyword)
        return outermost

    def _checked(self, target: object, schema: Source, keyword: str) -> Source | bool:
        if isinstance(target, dict | bool):
            return target
        if target == []:  # PHP's empty object
            return True
        problem = "nothing" if target is None else "a value that is not a schema"
        raise self._document.invalid(f"{schema[keyword][:200]!r} points to {problem}", schema, keyword)


def _follow(node: Any, fragment: str) -> Any:
    for step in unquote(fragment).split("/")[1:]:
        if type(node) is dict:
            node = node.get(step.replace("~1", "/").replace("~0", "~"))
        elif type(node) is list and step.isdecimal() and len(step) < 10 and int(step) < len(node):
            node = node[int(step)]
        else:
            return None
    return node
