"""Short, readable JSON for a schema. The schema suggests each key and value, and its matcher picks among them."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from decimal import Decimal
from random import Random
from typing import Any
from uuid import UUID

from ..constraints import JsonSchema, Whitespace
from ..limits import Limits
from ..schema.document import KEYWORDS_BY_TYPE, Schema
from .bytewise import Bytewise, Cursor
from .inquiry import Inquiry, Subschema, branches, for_item, named_keys
from .json_values import JsonText
from .sample_tree import LONGEST_SAMPLE, WORDS, TreeSampler
from .sample_walk import finished
from .written import Written

_OPENERS = {"string": b'"', "object": b"{", "array": b"[", "boolean": b"tf", "null": b"n", "number": b"-0123456789"}
_TRIES = 12
_RESTARTS = 4
_DEEPEST = 150
_ROOMS = (30, 60, 100, 160)
"""How long a sample may grow before it takes only what it must."""


def _date(random: Random) -> str:
    return f"{random.randint(1990, 2030)}-{random.randint(1, 12):02}-{random.randint(1, 28):02}"


def _time(random: Random) -> str:
    return f"{random.randint(0, 23):02}:{random.randrange(0, 60, 5):02}:00{random.choice(('Z', 'Z', '+02:00'))}"


_FORMATS: dict[str, Callable[[Random], str]] = {
    "date": _date,
    "time": _time,
    "date-time": lambda random: f"{_date(random)}T{_time(random)}",
    "duration": lambda random: random.choice(("P{}D", "PT{}H", "PT{}M", "P{}W")).format(random.randint(1, 30)),
    **dict.fromkeys(("email", "idn-email"), lambda random: f"{random.choice(WORDS)}@example.com"),
    **dict.fromkeys(("hostname", "idn-hostname"), lambda random: f"{random.choice(WORDS)}.example.com"),
    "ipv4": lambda random: f"192.0.2.{random.randint(1, 254)}",
    "ipv6": lambda random: f"2001:db8::{random.getrandbits(16):x}",
    "uuid": lambda random: str(UUID(int=random.getrandbits(128), version=4)),
    **dict.fromkeys(
        ("uri", "uri-reference", "iri", "iri-reference", "uri-template"),
        lambda random: f"https://example.com/{random.choice(WORDS)}",
    ),
    "json-pointer": lambda random: f"/{random.choice(WORDS)}",
    "relative-json-pointer": lambda random: f"{random.randint(0, 3)}/{random.choice(WORDS)}",
}


def readable(schema: JsonSchema) -> JsonSchema:
    """The schema with one layout, out of those that it allows."""
    whitespace: Whitespace = "compact" if schema.whitespace in ("compact", 0) else "spaced"
    return JsonSchema(schema.text, whitespace=whitespace, key_order=schema.key_order, extra_keys=schema.extra_keys)


class SchemaSampler:
    def __init__(self, schema: JsonSchema, random: Random, limits: Limits) -> None:
        schema = readable(schema)
        self._grammar = Bytewise(schema, limits=limits)
        self._inquiry = Inquiry(schema, limits)
        self._random = random
        self._space = b" " * (schema.whitespace == "spaced")
        self._patterns: dict[str, TreeSampler] = {}
        self._cursor: Cursor
        self._room = self._stretch = 0

    def text(self, stretch: int = 0) -> str:
        """With a `stretch`, numbers are larger or finer."""
        self._stretch = stretch
        for _ in range(_RESTARTS):
            self._cursor, self._room = self._grammar.cursor(), self._random.choice(_ROOMS)
            with suppress(_Lost):
                self._value([self._inquiry.document.root], 0)
                return self._cursor.text.decode()
        return finished(self._grammar, bytes(self._cursor.text), self._random).decode()

    def _is_roomy(self, depth: int) -> bool:
        return len(self._cursor.text) < self._room and depth < 5

    def _value(self, schemas: list[Subschema], depth: int) -> None:
        cursor, random = self._cursor, self._random
        if depth > _DEEPEST or len(cursor.text) > LONGEST_SAMPLE:
            raise _Lost
        chosen = self._inquiry.included(schemas, self._some_branches)
        every = self._inquiry.included(schemas, branches)
        allowed = b"".join(cursor.allowed())
        kinds = [kind for kind, openers in _OPENERS.items() if any(opener in allowed for opener in openers)]
        kinds.sort(key=lambda kind: random.random() ** (1 / self._appeal(kind, chosen, every, depth)), reverse=True)
        for parts in (chosen, every):
            listed = [value for part in parts for value in part.get("enum", ())]
            if listed and (parts is chosen or random.random() < 0.5):
                values = random.sample(listed, min(len(listed), 4 * _TRIES))
                if any(self._take_value(self._json(value)) for value in values):
                    return
        if kinds[0] == "object":
            return self._object(chosen, every, depth)
        if kinds[0] == "array":
            return self._array(chosen, every, depth)
        for attempt in range(3 * _TRIES):
            parts = chosen if attempt < _TRIES else self._inquiry.included(schemas, self._some_branches)
            if self._take_value(self._scalar(kinds[0], parts, attempt)):
                return
        rest = self._rest()
        if (end := JsonText(rest).root.end) is None:
            raise _Lost
        cursor.take(rest[:end].encode())

    def _some_branches(self, schema: Schema) -> list[Any]:
        choices = [schema.get("anyOf"), schema.get("oneOf"), [schema.get("then"), schema.get("else")]]
        return [self._random.choice(choice) for choice in choices if choice]

    def _appeal(self, kind: str, chosen: list[Schema], every: list[Schema], depth: int) -> float:
        """A schema with no type allows any value, but the one that it describes is the one to show."""
        is_named = any(
            kind in part.get("type", ()) or (kind == "number" and "integer" in part.get("type", ())) for part in chosen
        )
        is_described = any(part.keys() & KEYWORDS_BY_TYPE[kind] for part in every)
        appeal = (30 if is_named else 1) * (10 if is_described and not is_named else 1) * (0.4 if kind == "null" else 1)
        return appeal / (100 if kind in ("object", "array") and not self._is_roomy(depth) else 1)

    def _json(self, value: Any) -> bytes:
        if isinstance(value, dict):
            members = (self._json(key) + b":" + self._space + self._json(part) for key, part in value.items())
            return b"{" + (b"," + self._space).join(members) + b"}"
        if isinstance(value, list):
            return b"[" + (b"," + self._space).join(map(self._json, value)) + b"]"
        if isinstance(value, Decimal):
            return (str(int(value)) if value == int(value) else f"{value:f}".rstrip("0")).encode()
        return json.dumps(value, ensure_ascii=False).encode(errors="replace")

    def _take_value(self, text: bytes) -> bool:
        """A number may only be the beginning of one that is allowed."""
        cursor, length = self._cursor, len(self._cursor.text)
        if cursor.take(text) and (cursor.can_end() or any(map(cursor.allows, (b",", b"]", b"}")))):
            return True
        cursor.back_to(length)
        return False

    def _rest(self) -> str:
        """A way to finish the sample. Its beginning serves where no suggestion is allowed."""
        begun = bytes(self._cursor.text)
        return finished(self._grammar, begun, self._random)[len(begun) :].decode()

    def _scalar(self, kind: str, parts: list[Schema], attempt: int) -> bytes:
        if kind == "string":
            return self._json(self._string(parts, attempt))
        if kind == "number":
            return self._json(self._number(parts, attempt + self._stretch))
        return self._json(None if kind == "null" else self._random.random() < 0.5)

    def _string(self, parts: list[Schema], attempt: int) -> str:
        random = self._random
        least = max((part.get("minLength", 0) for part in parts), default=0)
        most = min((part.get("maxLength", LONGEST_SAMPLE) for part in parts), default=LONGEST_SAMPLE)
        if least > LONGEST_SAMPLE:
            raise _Lost
        formats = [_FORMATS[part["format"]] for part in parts if part.get("format") in _FORMATS]
        patterns = [part["pattern"] for part in parts if "pattern" in part]
        if formats and (attempt < 2 or not patterns):
            return random.choice(formats)(random)
        if patterns and attempt % 6 != 5:
            text = self._match(random.choice(patterns))
            return text if len(text) >= least else self._match(random.choice(patterns), least - len(text) + attempt % 3)
        text = random.choice([word for word in WORDS if len(word) <= most] or WORDS)
        while len(text) < least or (len(text) < 8 and random.random() < 0.2):
            text += " " + random.choice(WORDS)
        return text[:most]

    def _match(self, pattern: str, stretch: int = 0) -> str:
        if pattern not in self._patterns:
            self._patterns[pattern] = TreeSampler(Written({"": self._inquiry.document.patterns[pattern]}), self._random)
        return self._patterns[pattern].text(stretch) or self._patterns[pattern].text(stretch + 3)

    def _number(self, parts: list[Schema], attempt: int) -> Decimal:
        random = self._random
        lows = [Decimal(part[name]) for part in parts for name in ("minimum", "exclusiveMinimum") if name in part]
        highs = [Decimal(part[name]) for part in parts for name in ("maximum", "exclusiveMaximum") if name in part]
        steps = [Decimal(part["multipleOf"]) for part in parts if "multipleOf" in part]
        low, high = max(lows, default=None), min(highs, default=None)
        step = math.prod(set(steps), start=Decimal(1))
        if not steps and random.random() < 0.5 + 0.03 * attempt:
            exponent = -1 if low is None or high is None else min(-1, (high - low).adjusted() - 1)
            step = Decimal(10) ** (exponent - attempt // 6)
        reach = max(step, Decimal(1)) * random.choice((10, 100)) * (1 + attempt // _TRIES * 50)
        # Near zero where that is allowed, and else near the bound that is closest to it.
        centre = min([max([Decimal(0), *lows]), *highs])
        first = centre - reach if centre == high or random.random() < 0.1 else centre
        first, last = max([first, *lows]), min([centre + reach, *highs])
        counts = math.ceil(first / step), math.floor(last / step)
        return random.randint(min(counts), max(counts)) * step

    def _array(self, chosen: list[Schema], every: list[Schema], depth: int) -> None:
        cursor, random = self._cursor, self._random
        cursor.take(b"[")
        wanted = max([random.choice((0, 1, 1, 2, 2, 3)), *(len(part.get("prefixItems", ())) for part in chosen)])
        needed = sum(part.get("minItems", 0) + part.get("minContains", 0) for part in every)
        for index in range(wanted + needed + _TRIES):
            is_wanted = index < wanted and self._is_roomy(depth)
            can_go_on = cursor.allows(b",") if index else cursor.allowed() != [b"]"]
            if not (is_wanted and can_go_on) and cursor.take(b"]"):
                return
            if index:
                cursor.take(b"," + self._space)
            parts = [item for part in chosen for item in for_item(part, index)]
            parts = parts or [item for part in every for item in for_item(part, index)][:1]
            parts += (
                part["contains"] for part in chosen if "contains" in part and (index >= wanted or random.random() < 0.5)
            )
            self._value(parts, depth + 1)
        raise _Lost

    def _object(self, chosen: list[Schema], every: list[Schema], depth: int) -> None:
        cursor, random = self._cursor, self._random
        cursor.take(b"{")
        declared = list(dict.fromkeys([*named_keys(chosen), *named_keys(every)]))
        required = {key for part in chosen for key in part.get("required", ())}
        optional = [key for key in named_keys(chosen) if key not in required]
        count = random.randint(0, min(len(optional), 4)) or (bool(optional) and not required and random.random() < 0.85)
        wanted = random.sample(optional, count)
        written: set[str] = set()

        def member(key: str) -> bool:
            comma = b"," + self._space if written else b""
            if key in written or not cursor.take(comma + self._json(key) + b":" + self._space):
                return False
            written.add(key)
            parts = [value for part in chosen for value in self._inquiry.for_key(part, key)]
            parts = parts or [value for part in every for value in self._inquiry.for_key(part, key)][:1]
            self._value(parts, depth + 1)
            return True

        for key in declared:
            if key in required or (key in wanted and (self._is_roomy(depth) or not depth)):
                member(key)
        is_open = not declared or any(
            part.get("patternProperties") or part.get("additionalProperties") for part in chosen
        )
        for _ in range(random.choice((0, 1) if declared else (0, 1, 1, 2, 2)) * is_open):
            if self._is_roomy(depth):
                any(map(member, self._new_keys(chosen)))
        needed = {key for part in every for key in part.get("required", ())}
        declared.sort(key=lambda key: key not in needed)
        while not cursor.take(b"}"):
            is_added = any(map(member, declared)) or any(map(member, self._new_keys(every)))
            if not is_added and not member(JsonText(self._rest().lstrip(", ")).root.data):
                raise _Lost

    def _new_keys(self, parts: list[Schema]) -> Iterator[str]:
        names = self._inquiry.included((part.get("propertyNames", True) for part in parts), self._some_branches)
        patterns = [pattern for part in parts for pattern in part.get("patternProperties", ())]
        listed = [name for part in names for name in part.get("enum", ()) if isinstance(name, str)]
        yield from self._random.sample(listed, len(listed))
        for attempt in range(_TRIES):
            if patterns and attempt % 3 != 2:
                yield self._match(self._random.choice(patterns))
            else:
                yield self._string(names, attempt) if names else self._random.choice(WORDS)


class _Lost(Exception):
    """The schema's suggestions lead nowhere, so the sample starts again, or the matcher alone finishes it."""
