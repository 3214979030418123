"""Likely mistakes in a JSON Schema: keywords that do nothing, and parts that no value can use."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from ..constraints import JsonSchema
from ..errors import LimitExceeded
from ..limits import Limits, Work
from ..schema.document import KEYWORDS_BY_TYPE, Schema
from ..schema.string_formats import FORMATS
from ..schema.unsatisfiable import why_unsatisfiable
from ..schema.values import has_type
from .inquiry import Inquiry, Subschema, branches
from .mistake import Mistake
from .wording import listed, shown

_NUMBER = (int, Decimal)
# Each keyword that constrains, and the types of value that show a misspelling to be meant as that keyword.
_KEYWORDS: dict[str, tuple[type, ...]] = {
    keyword: types
    for types, keywords in (
        (_NUMBER, "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains"),
        (_NUMBER, "minimum maximum exclusiveMinimum exclusiveMaximum multipleOf"),
        ((str,), "pattern format $ref"),
        ((str, list), "type"),
        ((str, bool, *_NUMBER), "const"),
        ((bool,), "uniqueItems"),
        ((list,), "enum required allOf anyOf oneOf prefixItems"),
        ((dict,), "properties patternProperties propertyNames contains not if then else"),
        ((dict,), "dependencies dependentRequired dependentSchemas"),
        ((dict, list), "items"),
        ((dict, bool), "additionalProperties additionalItems unevaluatedProperties unevaluatedItems"),
    )
    for keyword in keywords.split()
}
_ANNOTATIONS = frozenset({"description", "title", "default", "examples", "definitions", "$defs", "id", "content"})
# What other schema languages call a keyword, by the type that it is for.
_SYNONYMS = {
    "string": {"min": "minLength", "max": "maxLength", "minlen": "minLength", "maxlen": "maxLength"}
    | {"regex": "pattern", "regexp": "pattern", "choices": "enum"},
    "array": {"min": "minItems", "max": "maxItems", "unique": "uniqueItems"},
    **dict.fromkeys(
        ("number", "integer"),
        {"min": "minimum", "max": "maximum", "minvalue": "minimum", "maxvalue": "maximum", "choices": "enum"}
        | {"ge": "minimum", "le": "maximum", "gt": "exclusiveMinimum", "lt": "exclusiveMaximum"},
    ),
}
_TYPE_OF = {keyword: name for name, keywords in KEYWORDS_BY_TYPE.items() if name != "integer" for keyword in keywords}
_BOUNDS = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
    **dict.fromkeys(("number", "integer"), ("minimum", "maximum")),
}
_NEEDS = {"then": "if", "else": "if", "minContains": "contains", "maxContains": "contains"}
_BEARS_ON_KEYS = frozenset(
    {"allOf", "$ref", "patternProperties", "propertyNames", "maxProperties", "dependentRequired", "dependentSchemas"}
)
_LONGEST_KEYWORD = 30
_GUESS_STEPS = 1000


def _folded(word: str) -> str:
    return re.sub(r"[\s_$:-]", "", word).lower()


_FOLDED_KEYWORDS = {_folded(keyword): keyword for keyword in _KEYWORDS}
_FOLDED_FORMATS = {_folded(name): name for name in FORMATS} | {"url": "uri", "guid": "uuid"}


def schema_mistakes(constraint: JsonSchema, limits: Limits) -> Iterator[Mistake]:
    linter = _Linter(Inquiry(constraint, limits), Work(limits))
    for schema in linter.inquiry.subschemas():
        yield from linter.mistakes(schema)
    if linter.inquiry.has_run_out:
        raise LimitExceeded("the search for impossible parts takes more than the limits allow")


class _Linter:
    def __init__(self, inquiry: Inquiry, work: Work) -> None:
        self.inquiry = inquiry
        self._document = inquiry.document
        self._work = work
        self._guesses: dict[str, str | None] = {}
        self._items: set[int] = set()
        """The ids of the subschemas that stand under "items"."""

    def mistakes(self, schema: Schema) -> Iterator[Mistake]:
        self._items.add(id(schema.get("items")))
        self._work.spend(100 + 30 * len(schema.source) + 5 * len(schema.get("enum", ())))
        for keyword, value in schema.source.items():
            if keyword not in _KEYWORDS:
                yield from self._unknown(schema, keyword, value)
            elif not _asks_nothing(keyword, value):
                yield from self._idle(schema, keyword, value)
        yield from self._misplaced(schema)
        yield from self._mistyped_values(schema)
        yield from self._dead_keys(schema)
        yield from self._dead_parts(schema)

    def _at(self, code: str, schema: Schema, steps: Iterable[object], message: str, remedy: str) -> Mistake:
        return Mistake(code, self._document.place(schema, *steps), message, remedy)

    def _unknown(self, schema: Schema, word: str, value: Any) -> Iterator[Mistake]:
        required = schema.get("required", ()) if type(value) is dict else ()
        self._work.spend(len(required) // 5)
        if word in required and word not in schema.get("properties", ()):
            message = f"{shown(word)} is no keyword, so its schema is ignored"
            yield self._at("misplaced_keyword", schema, [word], message, 'move it into "properties"')
        elif word not in _ANNOTATIONS and len(word) <= _LONGEST_KEYWORD and not word.startswith(("x-", "_")):
            synonyms = (_SYNONYMS.get(name, {}).get(_folded(word)) for name in schema.get("type", ()))
            meant = next(filter(None, synonyms), None) or self._guess(_folded(word))
            if meant and meant not in schema.source and _is_value_for(meant, value) and _bears_on(schema, meant):
                message = f"{shown(word)} is no keyword, so it is ignored"
                yield self._at("misspelt_keyword", schema, [word], message, f'write "{meant}"')

    def _guess(self, folded: str) -> str | None:
        if folded not in self._guesses:
            self._work.spend(_GUESS_STEPS)
            near = [name for name in _FOLDED_KEYWORDS if _is_one_slip_from(folded, name)]
            near += get_close_matches(folded, _FOLDED_KEYWORDS, 1, 0.88) if len(folded) > 7 else []
            self._guesses[folded] = _FOLDED_KEYWORDS.get(folded) or next(map(_FOLDED_KEYWORDS.get, near), None)
        return self._guesses[folded]

    def _idle(self, schema: Schema, keyword: str, value: Any) -> Iterator[Mistake]:
        source, types = schema.source, schema.get("type", ())
        if keyword == "format" and str(value) not in FORMATS:
            if (meant := _FOLDED_FORMATS.get(_folded(str(value)))) and _bears_on(schema, keyword):
                message = f"the format {shown(value)} is unknown, so any string is allowed"
                yield self._at("misspelt_keyword", schema, [keyword], message, f'write "{meant}"')
        elif not _bears_on(schema, keyword):
            message = f"{keyword} is for {_TYPE_OF[keyword]}s, and does nothing beside the type {listed(types)}"
            is_for_array = _TYPE_OF[keyword] == "array" and id(schema) in self._items
            remedy = 'move it out of "items"' if is_for_array else _remedy_for_idle(schema, keyword)
            yield self._at("idle_keyword", schema, [keyword], message, remedy)
        elif keyword in _NEEDS and _NEEDS[keyword] not in source:
            message = f"{keyword} does nothing without {_NEEDS[keyword]}"
            yield self._at("idle_keyword", schema, [keyword], message, f"add {_NEEDS[keyword]}, or remove it")
        elif keyword == "if" and "if" not in schema and "$ref" not in source:
            message = "if does nothing without then or else"
            yield self._at("idle_keyword", schema, [keyword], message, "add one of them beside it, or remove it")
        elif "$ref" in schema and keyword not in ("$ref", "type") and (self._document.draft or 2020) <= 7:
            message = f"in draft {self._document.draft}, {keyword} is ignored beside $ref"
            yield self._at("idle_keyword", schema, [keyword], message, "put the two into an allOf")

    def _misplaced(self, schema: Schema) -> Iterator[Mistake]:
        properties = schema.get("properties", {})
        if properties.get("additionalProperties") is False:
            message = 'inside "properties", this names a key, and forbids no other'
            steps = ("properties", "additionalProperties")
            yield self._at("misplaced_keyword", schema, steps, message, 'move it beside "properties"')
        if not properties or schema.keys() & {"allOf", "$ref"} or any(branches(schema)):
            return
        required = dict.fromkeys(schema.get("required", ()))
        optional = {name: _folded(name) for name in properties if name not in required}
        for key in (key for key in required if key not in properties and len(key) <= _LONGEST_KEYWORD):
            self._work.spend(10 * len(optional))
            slip = _folded(key)
            if name := next((name for name, folded in optional.items() if _is_one_slip_from(slip, folded)), None):
                message = f"{shown(key)} is required, but it is not in properties, so it takes any value"
                yield self._at("misspelt_key", schema, ["required"], message, f"spell it and {shown(name)} alike")

    def _mistyped_values(self, schema: Schema) -> Iterator[Mistake]:
        types = schema.get("type")
        values = [value for value in schema.get("enum", ()) if types and not has_type(value, types)]
        if values and len(values) < len(schema["enum"]):
            some = [*map(shown, values[:5]), *[f"{len(values) - 5} more"] * (len(values) > 5)]
            message = f"{listed(some, 'and')} can never be written, as the type is {listed(types or ())}"
            yield self._at("impossible_value", schema, ["enum"], message, "widen the type, or change the enum")

    def _dead_keys(self, schema: Schema) -> Iterator[Mistake]:
        inquiry = self.inquiry
        parts = inquiry.included([schema])
        self._work.spend(10 * len(parts))
        if not any("properties" in part for part in parts) or schema.keys() <= {"$ref"}:
            return
        sound: list[tuple[Schema, str]] = []
        for holder in parts:
            for key, value in holder.get("properties", {}).items():
                self._work.spend(10)
                if self._is_meant_to_fail(value):
                    continue
                if inquiry.is_satisfiable(value):
                    sound.append((holder, key))
                elif holder is schema:
                    yield self._dead("impossible_key", value, f"the key {shown(key)} can never be written")
        # A key that is sound in itself may be shut out by what stands around it. One question mostly clears them all.
        is_plain = len(parts) == 1 and _BEARS_ON_KEYS.isdisjoint(schema)
        if is_plain or self._can_have(schema, *(key for _, key in sound)) or not self._can_have(schema):
            return
        for holder, key in sound:
            self._work.spend(5 * len(parts))
            if any(self._takes_away(part, holder, key) for part in parts) or self._can_have(schema, key):
                continue
            if holder is schema or self._can_have(holder, key):
                yield self._excluded(schema, parts, holder, key)

    def _takes_away(self, part: Schema, holder: Schema, key: str) -> bool:
        """Whether a part drops a key on purpose: it forbids it, or picks others out of the holder's."""
        own = part.get("properties", {})
        if key in own:
            return self._is_meant_to_fail(own[key])
        self._work.spend(min(len(own), len(holder["properties"])))
        is_closed = part.get("additionalProperties") is False
        return is_closed and any(own[name] in (True, {}) for name in own.keys() & holder["properties"].keys())

    def _can_have(self, schema: Schema, *keys: str) -> bool:
        # A branch that rules a key out is a choice, and no mistake.
        own = {
            name: part for name, part in schema.items() if name not in ("anyOf", "oneOf", "not", "if", "then", "else")
        }
        if "unevaluatedProperties" in schema:
            own = {"allOf": [schema]}
        if "object" not in own.get("type", ("object",)):
            return False
        return self.inquiry.can_meet(
            schema, **own | {"type": ("object",), "required": [*own.get("required", ()), *keys]}
        )

    def _excluded(self, schema: Schema, parts: list[Schema], holder: Schema, key: str) -> Mistake:
        message = f"the key {shown(key)} can never be written: "
        for part in parts:
            if part.get("additionalProperties") is False and key not in part.get("properties", ()):
                message += f"{self._document.place(part, 'additionalProperties')} forbids it"
                remedy = "list it in the properties beside that too, or use unevaluatedProperties"
                break
        else:
            message += f"no object that has it satisfies all of {self._document.place(schema)}"
            remedy = "make the keywords that bear on it agree, or remove the key"
        return self._at("impossible_key", holder, ("properties", key), message, remedy)

    def _dead_parts(self, schema: Schema) -> Iterator[Mistake]:
        parts = [
            (part, f"this branch of {name} is never taken")
            for name in ("anyOf", "oneOf")
            for part in schema.get(name, ())
        ]
        parts += [
            (part, "the array can have no such item") for part in (*schema.get("prefixItems", ()), schema.get("items"))
        ]
        parts += [(part, "no such key can be written") for part in schema.get("patternProperties", {}).values()]
        parts.append((schema.get("additionalProperties"), "no other key can be written"))
        parts += [(schema, "nothing can be written")] * (schema is self._document.root)
        for part, effect in parts:
            if not self._is_meant_to_fail(part) and not self.inquiry.is_satisfiable(part):
                yield self._dead("impossible_value", part, effect)

    def _is_meant_to_fail(self, schema: Any) -> bool:
        """`false` and `{"not": {}}` say that something is forbidden."""
        if not isinstance(schema, Schema):
            return schema is not True
        parts = self.inquiry.included([schema])
        self._work.spend(10 * len(parts))
        return any(part.get("not") in (True, {}) or self._leads_to_false(part) for part in parts)

    def _leads_to_false(self, schema: Schema) -> bool:
        return "$ref" in schema and self._document.targets[schema["$ref"]] is False

    def _dead(self, code: str, schema: Schema, effect: str) -> Mistake:
        def is_satisfiable(part: Subschema) -> bool:
            self._work.spend(20 + (5 * len(part.get("enum", ())) if isinstance(part, Schema) else 0))
            return self.inquiry.is_satisfiable(part)

        error = why_unsatisfiable(self._document, is_satisfiable, schema)
        place, reason = self._document.place(schema), error.message.partition(": ")[2]
        reason = reason if error.place == place else f"at {error.place}, {reason}"
        is_for_items = "enum" in schema and "array" in schema.get("type", ()) and list not in map(type, schema["enum"])
        remedy = 'move the enum into "items"' if is_for_items else "correct that, or remove this part"
        return Mistake(code, place, f"{effect}: {reason}", remedy)


def _asks_nothing(keyword: str, value: Any) -> bool:
    """Generators write such values everywhere, and no author expects anything of them."""
    if keyword in ("additionalProperties", "additionalItems", "required") and isinstance(value, bool):
        return True
    if keyword == "uniqueItems":
        return not value
    is_count = keyword.startswith("min") and keyword != "minimum"
    return value is None or value is True or value in ({}, [], "") or (value == 0 and (is_count or value is False))


def _bears_on(schema: Schema, keyword: str) -> bool:
    if keyword not in _TYPE_OF or "type" not in schema:
        return True
    return any(keyword in KEYWORDS_BY_TYPE[name] for name in schema["type"])


def _is_value_for(keyword: str, value: Any) -> bool:
    if keyword == "$ref":
        return isinstance(value, str) and value.startswith("#")
    return type(value) in _KEYWORDS[keyword] and not (
        keyword != "additionalProperties" and _asks_nothing(keyword, value)
    )


def _remedy_for_idle(schema: Schema, keyword: str) -> str:
    own = next((name for name in schema["type"] if name in _BOUNDS), None)
    if own and keyword in _BOUNDS[_TYPE_OF[keyword]]:
        return f"write {_BOUNDS[own][keyword.startswith('max')]}, or change the type"
    items = schema.get("items", {})
    if own == "array" and isinstance(items, dict) and keyword not in items and _bears_on(Schema(items), keyword):
        return 'move it into "items", or change the type'
    return "remove it, or change the type"


def _is_one_slip_from(word: str, right: str) -> bool:
    """Whether a letter was dropped, added or changed, or two were swapped. Short words allow only a swap or a drop."""
    if abs(len(word) - len(right)) > 1 or len(right) < 4:
        return word == right
    start = next((i for i, pair in enumerate(zip(word, right, strict=False)) if pair[0] != pair[1]), None)
    if start is None:
        return len(right) > 4 or word in (right, right + "s")
    word, rest = word[start:], right[start:]
    is_swapped = word == rest[1:2] + rest[0] + rest[2:]
    return is_swapped or word == rest[1:] or (len(right) > 4 and rest in (word[1:], rest[0] + word[1:]))
