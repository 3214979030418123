"""The one reader of schemas: every draft and every client's spelling, to a `Document`."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable
from decimal import Decimal
from functools import cache, cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from ..errors import GrammarError, InvalidGrammar
from ..limits import Limits
from .document import KEYWORDS_BY_TYPE, RESPELLED, TYPES, Document, Schema
from .format_clashes import Overlap, drop_clashing_formats
from .hints import subschema_hint, type_hint
from .patterns import Patterns
from .references import References
from .string_formats import FORMATS
from .text import parse_schema, walk
from .values import exact, json_key
from .wrapper import wrapped_key

_SMALL = 50_000
_BRACKET_COST = 8  # for parsing a list or an object, and a first look at it
_TARGET_COST = 30  # for finding what a reference names, the first time
_LINK_COST = 40  # for a reference to another reference, in the search for loops
_DRAFT = re.compile(r"json-schema\.org/draft[-/](\d{1,4})")
_LARGEST_COUNT = 2**31 - 2
_MOST_DIGITS = 400
_NO_TYPE = ("", "TYPE_UNSPECIFIED")  # from Go and from Gemini's SDKs
_WHOLE_NUMBER = re.compile("-?[0-9]{1,19}")
_IN_PLACE = frozenset({"$ref", "allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas"})
_OPEN_BOUNDS = {"minimum": "exclusiveMinimum", "maximum": "exclusiveMaximum"}


def read_schema(
    text: str, limits: Limits, spend: Callable[[int], None], patterns: Patterns, overlap: Overlap
) -> Document:
    """Read the subschemas that the root leads to. `overlap` is the engine's, which may have a quick way to tell."""
    if _SMALL < len(text) <= limits.max_size:
        spend(_BRACKET_COST * (text.count("{") + text.count("[")) + text.count(","))
    source = parse_schema(text, limits)
    if key := wrapped_key(source):
        raise InvalidGrammar(f"this wraps a schema, and would allow any value; send what is under {key!r}", "#")
    declared = source.get("$schema") if isinstance(source, dict) else None
    draft = _DRAFT.search(declared) if isinstance(declared, str) else None
    return _Reader(Document(source, int(draft[1]) if draft else None), text, spend, patterns).read(overlap)


class _Reader:
    """Each rule takes one keyword of a source, checks it, and writes what it means into the Schema."""

    def __init__(self, document: Document, text: str, spend: Callable[[int], None], patterns: Patterns) -> None:
        self._document = document
        self._spend = spend
        self._patterns = patterns
        self._text = text
        self._schemas: dict[int, Schema] = {}
        self._unread: deque[Schema] = deque()
        self._target_numbers: dict[int, int] = {}
        self._has_format = False
        self._lone_conditions: list[Schema] = []
        self._has_unevaluated = False

    @cached_property
    def _references(self) -> References:
        return References(self._document, self._text, self._spend)

    def read(self, overlap: Overlap) -> Document:
        document = self._document
        document.root = self._subschema(document.source, None, "")
        while self._unread:
            self._fill(self._unread.popleft())
            # An `if` without branches only marks what it has evaluated.
            while self._has_unevaluated and self._lone_conditions:
                schema = self._lone_conditions.pop()
                self.one_schema(schema, "if", schema.source["if"])
        if document.targets:
            self._refuse_loops()
        if self._has_format:
            drop_clashing_formats(document, self._schemas.values(), overlap, self._spend)
        return document

    def _fill(self, schema: Schema) -> None:
        source = schema.source
        if "$ref" in source and source["$ref"] is not None and self._references.hides_siblings:
            return self.reference(schema, "$ref", source["$ref"])
        rules = _RULES
        declared = source.get("type")
        if type(declared) is str and declared in _ONE_TYPE and "nullable" not in source:
            schema["type"], rules = _ONE_TYPE[declared]
        elif "type" in source and (types := self._types(source)) is not None:
            schema["type"], rules = types, _rules_for(types)
        for keyword, value in source.items():
            # Go and Java write null for a keyword that is not set.
            if keyword in rules and (value is not None or keyword == "const"):
                rules[keyword](self, schema, keyword, value)

    def _types(self, source: dict[str, Any]) -> tuple[str, ...] | None:
        declared = source["type"]
        # With no other keyword, null may as well be YAML's spelling of "null", and is refused below.
        if declared in _NO_TYPE or (declared is None and not _RULES.keys().isdisjoint(source)):
            return None
        names: list[str] = []
        for name in declared if isinstance(declared, list) else [declared]:
            if not isinstance(name, str) or name not in _ONE_TYPE:
                shown = repr(name[:40]) if isinstance(name, str) else "this"
                raise self._document.invalid(f"{shown} is not the name of a type; {type_hint(name)}", source, "type")
            names.append(name.lower())
        # `nullable` is OpenAPI 3.0's, whose schemas name no draft.
        if source.get("nullable") is True and self._document.draft is None:
            names.append("null")
        return tuple(name for name in TYPES if name in names)

    def _subschema(self, source: Any, holder: object, key: str | int) -> Schema | bool:
        if type(source) is dict:
            schema = self._schemas.get(id(source))
            if schema is None:
                schema = self._schemas[id(source)] = Schema()
                schema.source = source
                self._unread.append(schema)
            return schema
        if isinstance(source, bool):
            return source
        if source == [] and key != "required":  # PHP's empty object
            return True
        raise self._document.invalid(f"a schema is an object, true or false{subschema_hint(key, source)}", holder, key)

    def _of_kind(self, schema: Schema, keyword: str, value: Any, kind: type, expected: str) -> Any:
        if isinstance(value, kind):
            return value
        if kind is dict and value == []:
            return {}
        raise self._document.invalid(f"{keyword} takes {expected}", schema, keyword)

    def _names(self, names: Any, holder: object, key: str) -> list[str]:
        if names in (None, {}):  # Go's and Lua's empty lists
            return []
        if not isinstance(names, list) or not set(map(type, names)) <= {str}:
            raise self._document.invalid("expected a list of property names", holder, key)
        return names

    def _number(self, schema: Schema, keyword: str, value: Any) -> int | Decimal:
        if type(value) is int and value.bit_length() < 3 * _MOST_DIGITS:
            return value
        if type(value) not in (int, Decimal):
            raise self._document.invalid(f"{keyword} takes a number", schema, keyword)
        _, digits, exponent = Decimal(value).as_tuple()
        if value and len(digits) + abs(int(exponent)) > _MOST_DIGITS:
            message = f"a number may have at most {_MOST_DIGITS} digits when written out"
            raise self._document.unsupported(message, schema, keyword)
        return value  # type: ignore[no-any-return]

    def _parse_pattern(self, pattern: str, holder: object, key: str) -> None:
        try:
            self._document.patterns[pattern] = self._patterns.parse(pattern)
        except GrammarError as error:
            raise type(error)(f"in the pattern, {error}", self._document.place(holder, key)) from None

    def one_schema(self, schema: Schema, keyword: str, value: Any) -> None:
        schema[keyword] = self._subschema(value, schema, keyword)

    def schema_list(self, schema: Schema, keyword: str, value: Any) -> None:
        sources = self._of_kind(schema, keyword, value, list, "a list of schemas")
        parts = [self._subschema(source, sources, index) for index, source in enumerate(sources)]
        schema[keyword] = schema.get(keyword, []) + parts

    def properties(self, schema: Schema, keyword: str, value: Any) -> None:
        parts = schema[keyword] = {}
        for key, source in self._of_kind(schema, keyword, value, dict, "an object of schemas").items():
            parts[key] = self._subschema(source, value, key)
            if type(source) is dict and source.get("required") is True:  # draft 3
                schema.setdefault("required", []).append(key)

    def required(self, schema: Schema, keyword: str, value: Any) -> None:
        if not isinstance(value, bool) and (names := self._names(value, schema, keyword)):
            schema[keyword] = names + schema.get(keyword, [])

    def pattern_properties(self, schema: Schema, keyword: str, value: Any) -> None:
        parts = schema[keyword] = {}
        for pattern, source in self._of_kind(schema, keyword, value, dict, "an object of schemas").items():
            parts[pattern] = self._subschema(source, value, pattern)
            self._parse_pattern(pattern, value, pattern)

    def dependencies(self, schema: Schema, keyword: str, value: Any) -> None:
        for key, demand in self._of_kind(schema, keyword, value, dict, "an object").items():
            if keyword == "dependentRequired" or (keyword == "dependencies" and isinstance(demand, list)):
                names = schema.setdefault("dependentRequired", {})
                names[key] = names.get(key, []) + self._names(demand, value, key)
            elif key in schema.setdefault("dependentSchemas", {}):
                self._also(schema, "dependentSchemas", {key: self._subschema(demand, value, key)})
            else:
                schema["dependentSchemas"][key] = self._subschema(demand, value, key)

    def unevaluated(self, schema: Schema, keyword: str, value: Any) -> None:
        self._has_unevaluated = True
        self.one_schema(schema, keyword, value)

    def items(self, schema: Schema, keyword: str, value: Any) -> None:
        source = schema.source
        if not isinstance(value, list) or (not value and "prefixItems" in source):
            return self.one_schema(schema, keyword, value)
        if source.get("prefixItems") is not None:
            raise self._document.invalid("beside prefixItems, items takes one schema", schema, keyword)
        self.schema_list(schema, "prefixItems", value)
        if source.get("additionalItems") is not None:
            schema["items"] = self._subschema(source["additionalItems"], schema, "additionalItems")

    def contains(self, schema: Schema, keyword: str, value: Any) -> None:
        self.one_schema(schema, keyword, value)
        for bound in ("minContains", "maxContains"):
            if schema.source.get(bound) is not None:
                self.count(schema, bound, schema.source[bound])

    def unique_items(self, schema: Schema, keyword: str, value: Any) -> None:
        if self._of_kind(schema, keyword, value, bool, "true or false"):
            schema[keyword] = True

    def condition(self, schema: Schema, keyword: str, value: Any) -> None:
        branches = [name for name in ("then", "else") if schema.source.get(name) is not None]
        if not branches:
            return self._lone_conditions.append(schema)
        for name in (keyword, *branches):
            self.one_schema(schema, name, schema.source[name])

    def count(self, schema: Schema, keyword: str, value: Any) -> None:
        if isinstance(value, str) and _is_geminis(schema) and _WHOLE_NUMBER.fullmatch(value):
            value = int(value)
        count = exact(self._number(schema, keyword, value))
        if not isinstance(count, int) or count < 0:
            raise self._document.invalid(f"{keyword} takes a whole number, 0 or more", schema, keyword)
        if keyword.startswith("max"):
            if count < _LARGEST_COUNT:  # no output could reach a larger one
                schema[keyword] = count
        elif count > _LARGEST_COUNT:
            raise self._document.unsupported(f"{keyword} may be at most {_LARGEST_COUNT:,}", schema, keyword)
        elif count or keyword == "minContains":
            schema[keyword] = count

    def closed_bound(self, schema: Schema, keyword: str, value: Any) -> None:
        opened = _OPEN_BOUNDS[keyword]  # In draft 4 it is a flag on this bound.
        schema[opened if schema.source.get(opened) is True else keyword] = self._number(schema, keyword, value)

    def open_bound(self, schema: Schema, keyword: str, value: Any) -> None:
        if not isinstance(value, bool):
            schema[keyword] = self._number(schema, keyword, value)

    def multiple_of(self, schema: Schema, keyword: str, value: Any) -> None:
        if keyword == "multipleOf" or self._may_be_draft_3():
            if self._number(schema, keyword, value) <= 0:
                raise self._document.invalid(f"{keyword} takes a number above 0", schema, keyword)
            self._also(schema, "multipleOf", value)

    def from_draft_3(self, schema: Schema, keyword: str, value: Any) -> None:
        if self._may_be_draft_3():
            message = f"{keyword} is from draft 3; drafts 4 and later are supported"
            raise self._document.unsupported(message, schema, keyword)

    def _may_be_draft_3(self) -> bool:
        return (self._document.draft or 3) <= 3

    def pattern(self, schema: Schema, keyword: str, value: Any) -> None:
        self._parse_pattern(self._of_kind(schema, keyword, value, str, "a string"), schema, keyword)
        schema[keyword] = value

    def format(self, schema: Schema, keyword: str, value: Any) -> None:
        if isinstance(value, str) and value in FORMATS:
            schema[keyword] = value
            self._has_format = True

    def listed_values(self, schema: Schema, keyword: str, value: Any) -> None:
        values = [value] if keyword == "const" else self._of_kind(schema, keyword, value, list, "a list of values")
        if schema.get("type", ())[-1:] == ("integer",) and _is_geminis(schema):
            values = [int(v) if isinstance(v, str) and _WHOLE_NUMBER.fullmatch(v) else v for v in values]
        if not set(map(type, values)) <= {str}:
            for part, _ in walk(values):
                if type(part) in (int, Decimal):
                    self._number(schema, keyword, part)
        if "enum" in schema:
            earlier = set(map(json_key, schema["enum"]))
            values = [value for value in values if json_key(value) in earlier]
        schema["enum"] = values

    def reference(self, schema: Schema, keyword: str, value: Any) -> None:
        self._of_kind(schema, keyword, value, str, "a URI")
        source, targets = self._references.target(schema.source, keyword), self._document.targets
        number = self._target_numbers.setdefault(id(source), len(targets))
        if number == len(targets):
            self._spend(_TARGET_COST)
            targets.append(self._subschema(source, schema, keyword))
        self._also(schema, "$ref", number)

    def _also(self, schema: Schema, keyword: str, value: Any) -> None:
        """Set a keyword, under allOf if another spelling has set it already."""
        if keyword in schema:
            part = Schema()
            part.source = schema.source
            schema.setdefault("allOf", []).append(part)
            schema = part
        schema[keyword] = value

    def _refuse_loops(self) -> None:
        """A reference that comes back without entering an array or object would keep any validator busy for ever."""
        targets, leads_to = self._document.targets, dict[int, list[int]]()
        for number, target in enumerate(targets):
            parts = [target]
            for part in parts:
                for keyword in _IN_PLACE.intersection(part) if isinstance(part, Schema) else ():
                    value = part[keyword]  # type: ignore[index]
                    if keyword == "$ref":
                        leads_to.setdefault(number, []).append(value)
                    elif keyword == "dependentSchemas":
                        parts += value.values()
                    else:
                        parts += value if isinstance(value, list) else [value]
            self._spend(2 * len(parts))
        try:
            if chains := {key: onward for key, after in leads_to.items() if (onward := leads_to.keys() & after)}:
                self._spend(_LINK_COST * len(chains))
                TopologicalSorter(chains).prepare()
        except CycleError as error:
            message = "this schema applies itself to the same value without end"
            raise self._document.invalid(message, targets[min(error.args[1])]) from None


def _is_geminis(schema: Schema) -> bool:
    """Gemini's API names types in upper case, and writes counts and the members of an enum as strings."""
    return str(schema.source.get("type")).isupper()


_Rule = Callable[[_Reader, Schema, str, Any], None]
_RULES: dict[str, _Rule] = {
    keyword: rule
    for rule, keywords in (
        (_Reader.listed_values, "enum const"),
        (_Reader.reference, "$ref $dynamicRef $recursiveRef"),
        (_Reader.schema_list, "allOf anyOf oneOf prefixItems"),
        (_Reader.one_schema, "not additionalProperties propertyNames"),
        (_Reader.condition, "if"),
        (_Reader.unevaluated, "unevaluatedItems unevaluatedProperties"),
        (_Reader.count, "minLength maxLength minItems maxItems minProperties maxProperties"),
        (_Reader.pattern, "pattern"),
        (_Reader.format, "format"),
        (_Reader.closed_bound, "minimum maximum"),
        (_Reader.open_bound, "exclusiveMinimum exclusiveMaximum"),
        (_Reader.multiple_of, "multipleOf divisibleBy"),
        (_Reader.items, "items"),
        (_Reader.contains, "contains"),
        (_Reader.unique_items, "uniqueItems"),
        (_Reader.properties, "properties"),
        (_Reader.pattern_properties, "patternProperties"),
        (_Reader.required, "required"),
        (_Reader.dependencies, "dependencies dependentRequired dependentSchemas"),
        (_Reader.from_draft_3, "extends disallow"),
    )
    for keyword in keywords.split()
}


@cache
def _rules_for(types: tuple[str, ...]) -> dict[str, _Rule]:
    """Keywords that bear on other types alone say nothing, and are not read."""
    idle = frozenset().union(*KEYWORDS_BY_TYPE.values()).difference(*(KEYWORDS_BY_TYPE[name] for name in types))
    return {keyword: rule for keyword, rule in _RULES.items() if RESPELLED.get(keyword, keyword) not in idle}


_ONE_TYPE = {spelling: ((name,), _rules_for((name,))) for name in TYPES for spelling in (name, name.upper())}
