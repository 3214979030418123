"""Where a schema's references lead. Nothing is fetched."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote

from tabby_grammar.errors import InvalidGrammar, LimitExceeded, UnsupportedFeature
from tabby_grammar.limits import Limits
from tabby_grammar.schema.uris import DATA_KEYWORDS, SCHEMA_MAPS, join_uri

_CHARACTERS_PER_STEP = 8
_CHARACTERS_PER_JOIN = 240


class Target(NamedTuple):
    schema: Any
    place: str
    base: str
    """The address of what surrounds it."""


class Allowance:
    """Bounds places and addresses, which repeat their parent's and so can take the square of the schema's size."""

    def __init__(self, limits: Limits) -> None:
        self._left = limits.max_compile_work * _CHARACTERS_PER_STEP

    def spend(self, characters: int) -> None:
        self._left -= characters
        if self._left < 0:
            raise LimitExceeded("working out the schema's addresses takes more than max_compile_work")


def pointer(place: str, key: str) -> str:
    return f"{place}/{key.replace('~', '~0').replace('/', '~1')}"


class Addresses:
    def __init__(self, root: dict[str, Any], draft: int, allowance: Allowance) -> None:
        self._id, self._ref_hides_siblings = "id" if draft <= 4 else "$id", draft <= 7
        self._spend = allowance.spend
        self._root = Target(root, "#", "")
        self._root_address = self.base_in(root, "")

    def in_effect(self, schema: dict[str, Any]) -> dict[str, Any]:
        """Old drafts ignore what stands beside a reference."""
        return {"$ref": schema["$ref"]} if self._ref_hides_siblings and "$ref" in schema else schema

    def base_in(self, schema: Any, outer_base: str) -> str:
        """The address that the references in a subschema are relative to."""
        name = self._id_of(schema)
        return outer_base if name is None else self._join(outer_base, name.partition("#")[0])

    def resolve(self, reference: str, origin: str, base: str) -> Target:
        address, _, fragment = reference.partition("#")
        address, fragment = self._join(base, address), unquote(fragment)
        anchor = "" if fragment.startswith("/") else fragment
        found = self._root if not anchor and address == self._root_address else self._named.get((address, anchor))
        if found is None:
            raise UnsupportedFeature(f"{reference} is not in this schema, and nothing is fetched", origin)
        schema, place, base = found
        if anchor:
            return found
        for step in fragment.split("/")[1:]:
            key, base = step.replace("~1", "/").replace("~0", "~"), self.base_in(schema, base)
            try:
                schema = schema[int(key) if isinstance(schema, list) and key.isdecimal() else key]
            except (LookupError, ValueError, TypeError):
                raise InvalidGrammar(f"{reference} points at nothing", origin) from None
        self._spend(len(place))
        return Target(schema, place + fragment, base)

    def _id_of(self, schema: Any) -> str | None:
        if type(schema) is not dict:
            return None
        # The root's id is the document's address, even beside a reference.
        name = (schema if schema is self._root.schema else self.in_effect(schema)).get(self._id)
        return name if isinstance(name, str) else None

    def _join(self, base: str, address: str) -> str:
        if not address:
            return base
        self._spend(_CHARACTERS_PER_JOIN + len(base) + len(address))
        return join_uri(base, address)

    @cached_property
    def _named(self) -> dict[tuple[str, str], Target]:
        """The subschemas that have an id or an anchor, by address and anchor."""
        named: dict[tuple[str, str], Target] = {}
        hidden: dict[tuple[str, str], Target] = {}
        pending = [self._root]
        while pending:
            value, place, base = target = pending.pop()
            if isinstance(value, dict):
                base = self.base_in(value, base)
                if (name := self._id_of(value)) is not None:
                    named.setdefault((base, name.partition("#")[2]), target)
                elif isinstance(name := value.get(self._id), str):
                    # Bundled files have such ids, so one counts for a reference that nothing else answers.
                    address, _, fragment = name.partition("#")
                    address = self._join(base, address)
                    hidden.setdefault((address, fragment), Target(value, place, address))
                for anchor in (value.get("$anchor"), value.get("$dynamicAnchor")):
                    if isinstance(anchor, str):
                        named.setdefault((base, anchor), target)
            for steps, part in _parts(value):
                if isinstance(part, dict | list):
                    self._spend(len(place))
                    pending.append(Target(part, place + steps, base))
        return hidden | named


def _parts(value: dict[str, Any] | list[Any]) -> Iterator[tuple[str, Any]]:
    """What may be a subschema or a list of them, with the pointer to it."""
    for key, part in value.items() if isinstance(value, dict) else enumerate(value):
        if key in SCHEMA_MAPS and isinstance(part, dict):
            yield from ((pointer(f"/{key}", name), member) for name, member in part.items())
        elif key not in DATA_KEYWORDS:
            yield pointer("", str(key)), part
