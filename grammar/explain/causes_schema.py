"""Which keyword of a schema a JSON value breaks. A value that is still open is blamed only for what it has already."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from ..limits import Work
from ..schema.document import Schema
from ..schema.values import exact, has_type, json_key
from ..syntax.source import brief
from .inquiry import Inquiry, Subschema, branches, for_item, named_keys
from .json_values import Value
from .wording import counted, listed, shown, visible

_BOUNDS = {
    "minimum": operator.ge,
    "maximum": operator.le,
    "exclusiveMinimum": operator.gt,
    "exclusiveMaximum": operator.lt,
}
_SIZES = {"string": ("Length", "character"), "array": ("Items", "item"), "object": ("Properties", "key")}
_STEPS = 20


class Fault(NamedTuple):
    offset: int
    message: str
    value: Value
    keyword: str
    demand: Any = None


def subject(value: Value) -> str:
    return visible(value.path) or ("the " + (value.kind if value.kind in _SIZES else "value"))


def with_article(kind: str) -> str:
    return kind if kind == "null" else f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"


def suggestion(word: str, known: Iterable[str]) -> str:
    spellings = {name.lower(): name for name in known if name == brief(name)}
    close = get_close_matches(brief(word).lower(), spellings, 1, 0.7)
    return f"; did you mean {shown(spellings[close[0]])}?" if close else ""


class Validator:
    def __init__(self, inquiry: Inquiry, work: Work) -> None:
        self._inquiry = inquiry
        self._work = work
        self._known: dict[tuple[int, Value], Fault | None] = {}

    def fault(self, schema: Subschema, value: Value) -> Fault | None:
        """The first in the text."""
        if schema is True or not value.kind:
            return None
        if schema is False:
            return Fault(value.start, f"the schema allows no value at {subject(value)}", value, "false")
        if (id(schema), value) not in self._known:
            self._work.spend(_STEPS)
            faults = filter(None, self._faults(schema, value))
            self._known[id(schema), value] = min(faults, key=lambda fault: fault.offset, default=None)
        return self._known[id(schema), value]

    def applying(self, value: Value) -> list[Schema]:
        """The subschemas that apply to a value, with the branches that it has not ruled out."""
        schemas: list[Subschema] = [self._inquiry.document.root]
        if value.parent:
            schemas = [part for schema in self.applying(value.parent) for part in self._for_member(schema, value)]
        return self._holding(schemas, value)

    def _holding(self, schemas: list[Subschema], value: Value) -> list[Schema]:
        def still_possible(schema: Schema) -> list[Subschema]:
            parts = [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("if", True)]
            return [*(part for part in parts if not self.fault(part, value)), *self._conditional(schema, value)]

        return self._inquiry.included(schemas, still_possible)

    def _for_member(self, schema: Schema, member: Value) -> list[Subschema]:
        step = member.step
        return for_item(schema, step) if isinstance(step, int) else self._inquiry.for_key(schema, step)

    def _conditional(self, schema: Schema, value: Value) -> list[Subschema]:
        dependent = schema.get("dependentSchemas", {}) if value.kind == "object" else {}
        parts = [part for key, part in dependent.items() if key in value.data]
        if "if" in schema and (self.fault(schema["if"], value) or value.end is not None):
            parts.append(schema.get("else" if self.fault(schema["if"], value) else "then", True))
        return parts

    def _faults(self, schema: Schema, value: Value) -> Iterator[Fault | None]:
        document = self._inquiry.document
        if "type" in schema and not has_type(value.data, schema["type"]):
            yield _wrong_type(value, schema["type"])
            return
        if "enum" in schema and not _may_be_among(value, schema["enum"]):
            yield _not_listed(value, schema["enum"])
        if value.kind == "number":
            yield from _number_faults(schema, value)
        elif value.kind in _SIZES:
            yield _wrong_size(schema, value)
            yield from {"string": self._string, "array": self._array, "object": self._object}[value.kind](schema, value)
        included = [*([document.targets[schema["$ref"]]] if "$ref" in schema else ()), *schema.get("allOf", ())]
        yield from (self.fault(part, value) for part in included)
        for part in self._conditional(schema, value):
            if fault := self.fault(part, value):
                reason = f" (under {visible(document.place(part))})" if isinstance(part, Schema) else ""
                yield fault._replace(message=fault.message + reason, keyword="if")
        for keyword in ("anyOf", "oneOf"):
            if keyword in schema:
                yield self._branch_fault(schema, keyword, value)
        if "not" in schema and value.end is not None and not self.fault(schema["not"], value):
            message = f"{subject(value)} matches what {visible(document.place(schema, 'not'))} forbids"
            yield Fault(value.start, message, value, "not")

    def _branch_fault(self, schema: Schema, keyword: str, value: Value) -> Fault | None:
        found = [self.fault(branch, value) for branch in schema[keyword]]
        passing = [str(index) for index, fault in enumerate(found) if fault is None]
        if keyword == "oneOf" and len(passing) > 1 and value.end is not None:
            message = f"{subject(value)} matches the branches {listed(passing, 'and')} of oneOf, which allows only one"
            return Fault(value.start, message, value, keyword)
        if passing:
            return None
        faults = [fault for fault in found if fault and fault.keyword != "false"]
        if not faults:
            return self.fault(False, value)
        # The branch that was meant is one of the value's type, whose tag fits, and that the text follows furthest.
        faults = [fault for fault in faults if (fault.keyword, fault.value) != ("type", value)] or faults
        tagged = [fault for fault, branch in zip(found, schema[keyword], strict=True) if self._has_tag(branch, value)]
        faults = [fault for fault in faults if fault in tagged] or faults
        best = max(faults, key=lambda fault: fault.offset)
        alike = [fault for fault in faults if (fault.keyword, fault.value) == (best.keyword, best.value)]
        if best.keyword in ("type", "enum"):
            demands = [part for fault in alike for part in fault.demand]
            return _wrong_type(best.value, demands) if best.keyword == "type" else _not_listed(best.value, demands)
        if len(faults) == 1:
            return best
        return best._replace(message=f"{subject(value)} matches no branch of {keyword}; in the nearest, {best.message}")

    def _has_tag(self, branch: Subschema, value: Value) -> bool:
        tags = [
            self.fault(part, member) is None
            for schema in self._inquiry.included([branch])
            for member in value.members
            if isinstance(part := schema.get("properties", {}).get(member.step), Schema) and "enum" in part
        ]
        return bool(tags) and all(tags)

    def _string(self, schema: Schema, value: Value) -> Iterator[Fault | None]:
        for keyword in ("pattern", "format"):
            if keyword not in schema or value.end is None:
                continue
            if not self._inquiry.string_meets(value.data, schema, **{keyword: schema[keyword]}):
                demand = visible(brief(schema[keyword]))
                message = f"{subject(value)} is {shown(value.data)}, which does not match the {keyword} {demand}"
                yield Fault(value.start, message, value, keyword)

    def _array(self, schema: Schema, value: Value) -> Iterator[Fault | None]:
        seen: dict[Any, Value] = {}
        for index, item in enumerate(value.members):
            for part in self._for_member(schema, item) or self._unevaluated(schema, "unevaluatedItems", item):
                if part is False and item.kind:
                    message = f"{subject(value)} has {counted(len(value.data), 'item')}, and the schema allows {index}"
                    yield Fault(item.start, message, value, "items")
                yield self.fault(part, item)
            is_compared = schema.get("uniqueItems") and item.end is not None
            if is_compared and (first := seen.setdefault(json_key(item.data), item)) is not item:
                yield Fault(item.start, f"{subject(item)} repeats {subject(first)}, and uniqueItems is true", item, "")
        if "contains" in schema and value.end is not None:
            count = sum(self.fault(schema["contains"], item) is None for item in value.members)
            least, most = schema.get("minContains", 1), schema.get("maxContains", count)
            if not least <= count <= most:
                bound = f"at least {least} must" if count < least else f"maxContains is {most}"
                message = f"{subject(value)} has {counted(count, 'item')} matching contains, and {bound}"
                yield Fault(value.end - 1, message, value, "contains")

    def _object(self, schema: Schema, value: Value) -> Iterator[Fault | None]:
        inside = f" in {subject(value)}" if value.parent else ""
        for member in value.members:
            key = str(member.step)
            name = Value("string", key, member.key_start, member.start)
            if fault := self.fault(schema.get("propertyNames", True), name):
                message = f"the key {shown(key)}{inside} breaks propertyNames: {fault.message}"
                yield Fault(member.key_start, message, value, "propertyNames")
            for part in self._for_member(schema, member) or self._unevaluated(schema, "unevaluatedProperties", member):
                if part is False:
                    unused = (name for name in schema.get("properties", ()) if name not in value.data and name != key)
                    closer = next((word for word in _CLOSERS if schema.get(word) is False), None)
                    reason = f", as {closer} is false" if closer and key not in schema.get("properties", ()) else ""
                    message = f"the key {shown(key)} is not allowed{inside}{reason}{suggestion(key, unused)}"
                    yield Fault(member.key_start, message, value, "additionalProperties")
                yield self.fault(part, member)
        if value.end is None:
            return
        if missing := [key for key in dict.fromkeys(schema.get("required", ())) if key not in value.data]:
            keys = listed(map(shown, missing), "and")
            message = f"the required key {keys} is" if len(missing) == 1 else f"the required keys {keys} are"
            message += " missing" + inside.replace(" in ", " from ", 1)
            known = named_keys(self._inquiry.included([schema], branches))
            if slip := next((key for key in value.data if key not in known and suggestion(key, missing)), None):
                message += f"; is {shown(slip)} a misspelling?"
            yield Fault(value.end - 1, message, value, "required")
        for key, needed in schema.get("dependentRequired", {}).items():
            if key in value.data and (missing := [name for name in needed if name not in value.data]):
                message = f"the key {shown(key)}{inside} needs {listed(map(shown, missing), 'and')} beside it"
                yield Fault(value.end - 1, message, value, "dependentRequired")

    def _unevaluated(self, schema: Schema, keyword: str, member: Value) -> list[Subschema]:
        holder = member.parent
        if keyword not in schema or holder is None or holder.end is None:
            return []
        for part in self._holding([schema], holder):
            is_contained = holder.kind == "array" and "contains" in part and not self.fault(part["contains"], member)
            if is_contained or self._for_member(part, member) or (part is not schema and keyword in part):
                return []
        return [schema[keyword]]


_CLOSERS = ("additionalProperties", "unevaluatedProperties")


def _may_be_among(value: Value, values: list[Any]) -> bool:
    if value.end is not None:
        return json_key(value.data) in map(json_key, values)
    alike = [other for other in values if type(other) is type(value.data)]
    return any(other.startswith(value.data) for other in alike) if value.kind == "string" else bool(alike)


def _wrong_type(value: Value, types: Iterable[str]) -> Fault:
    found = with_article(value.kind) if value.kind in ("array", "object") else shown(value.data)
    found = f"the string {found}" if value.kind == "string" else found
    message = f"{visible(value.path) or 'the value'} is {found}, but must be {listed(map(with_article, types))}"
    return Fault(value.start, message, value, "type", types)


def _not_listed(value: Value, values: list[Any]) -> Fault:
    message = f"{subject(value)} is {shown(value.data)}, but must be {listed(map(shown, values))}"
    if value.kind == "string" and len(values) > 3:
        message += suggestion(value.data, (other for other in values if isinstance(other, str)))
    return Fault(value.start, message, value, "enum", values)


def _number_faults(schema: Schema, value: Value) -> Iterator[Fault]:
    number = exact(value.data)
    broken = [name for name, holds in _BOUNDS.items() if name in schema and not holds(number, exact(schema[name]))]
    broken += ["multipleOf"] if "multipleOf" in schema and number % exact(schema["multipleOf"]) else []
    for keyword in broken:
        message = f"{subject(value)} is {shown(value.data)}, and {keyword} is {shown(schema[keyword])}"
        yield Fault(value.start, message, value, keyword)


def _wrong_size(schema: Schema, value: Value) -> Fault | None:
    size, (measure, noun) = len(value.data), _SIZES[value.kind]
    if size > schema.get(keyword := "max" + measure, size):
        offset = value.members[schema[keyword]].key_start if value.members else value.start
    elif value.end is not None and size < schema.get(keyword := "min" + measure, 0):
        offset = value.end - 1
    else:
        return None
    message = f"{subject(value)} has {counted(size, noun)}, and {keyword} is {schema[keyword]}"
    return Fault(offset, message, value, keyword)
