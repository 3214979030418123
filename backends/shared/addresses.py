"""Where a schema's references lead. Nothing is fetched."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from tabby_grammar.errors import InvalidGrammar, LimitExceeded, UnsupportedFeature
from tabby_grammar.limits import Limits

_STEPS_PER_JOIN = 30
_CHARACTERS_PER_STEP = 8


class Target(NamedTuple):
    schema: Any
    place: str
    base: str
    """The address of what surrounds it."""


def pointer(place: str, key: str) -> str:
    return f"{place}/{key.replace('~', '~0').replace('/', '~1')}"


class Addresses:
    def __init__(self, root: dict[str, Any], id_keyword: str, limits: Limits) -> None:
        self._id = id_keyword
        self._steps_left = limits.max_compile_work
        self._root, self._root_address = Target(root, "#", ""), self.base_in(root, "")

    def base_in(self, schema: Any, outer_base: str) -> str:
        """The address that the references in a subschema are relative to."""
        name = schema.get(self._id) if type(schema) is dict else None
        return self._join(outer_base, name.partition("#")[0]) if isinstance(name, str) else outer_base

    def resolve(self, reference: str, origin: str, base: str) -> Target:
        address, _, fragment = reference.partition("#")
        address, fragment = self._join(base, address), unquote(fragment)
        anchor = "" if fragment.startswith("/") else fragment
        found = self._root if not anchor and address == self._root_address else self._named.get((address, anchor))
        if found is None:
            raise UnsupportedFeature(f"{reference} is not in this schema, and nothing is fetched", origin)
        schema, place, base = found
        for step in () if anchor else fragment.split("/")[1:]:
            key, base = step.replace("~1", "/").replace("~0", "~"), self.base_in(schema, base)
            try:
                schema = schema[int(key) if isinstance(schema, list) and key.isdecimal() else key]
            except (LookupError, ValueError, TypeError):
                raise InvalidGrammar(f"{reference} points at nothing", origin) from None
            place = f"{place}/{step}"
        return Target(schema, place, base)

    def _join(self, base: str, address: str) -> str:
        if not address:
            return base
        self._steps_left -= _STEPS_PER_JOIN + (len(base) + len(address)) // _CHARACTERS_PER_STEP
        if self._steps_left < 0:
            raise LimitExceeded("working out the schema's addresses takes more than max_compile_work")
        try:
            return urljoin(base, address)
        except ValueError:  # Not a URI, but it can still name a subschema.
            return address

    @cached_property
    def _named(self) -> dict[tuple[str, str], Target]:
        """The subschemas that have an id or an anchor, by address and anchor."""
        named: dict[tuple[str, str], Target] = {}
        pending = [self._root]
        while pending:
            value, place, base = target = pending.pop()
            if isinstance(value, dict):
                base = self.base_in(value, base)
                name, anchor = value.get(self._id), value.get("$anchor", value.get("$dynamicAnchor"))
                if isinstance(name, str):
                    named.setdefault((base, name.partition("#")[2]), target)
                if isinstance(anchor, str):
                    named.setdefault((base, anchor), target)
            members = value.items() if isinstance(value, dict) else enumerate(value)
            pending += [
                Target(child, pointer(place, str(key)), base)
                for key, child in members
                if isinstance(child, dict | list) and key not in ("enum", "const")
            ]
        return named
