"""As much of a tool's schema as can be enforced."""

from __future__ import annotations

import copy
import re
import time
from collections.abc import Iterator, Sequence
from typing import Any

from ...compiler import try_on_bytes
from ...constraints import JsonSchema
from ...errors import GrammarError
from ...limits import Limits
from ...lookup import checked_names
from ...schema.text import pointer
from ...vocabulary.lru import Lru
from ..results import LeftOut
from .arguments import Arguments, ArgumentSyntax

ANY_OBJECT = {"type": "object", "additionalProperties": True}

Path = tuple[str | int, ...]
Relaxed = tuple[JsonSchema, tuple[LeftOut, ...]]

_MOST_TRIALS = 200
# Of processor time, for one tool and for all. The limits bound only each trial.
_MOST_SECONDS, _MOST_SECONDS_IN_ALL = 3, 10
# Their members are schemas, and not keywords.
_MAPS = frozenset({"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"})
_LISTS = frozenset({"allOf", "anyOf", "oneOf", "prefixItems", "items"})
_SINGLES = frozenset(
    {"items", "additionalItems", "unevaluatedItems", "additionalProperties", "unevaluatedProperties", "propertyNames"}
    | {"then", "else"}
)
_ANNOTATIONS = frozenset({"title", "description", "default", "examples", "$comment", "$defs", "definitions"})
_STRUCTURE = ("required", "items", "properties", "type")
# These may be what lets a key in.
_ADMITTING = frozenset({"patternProperties", "allOf", "anyOf", "$ref", "if", "then", "else", "dependentSchemas"})


_CACHE: Lru[tuple[object, ...], tuple[int, Relaxed]] = Lru(4096, 16 << 20, weigh=lambda entry: entry[0])


class Leniency:
    """Finds what to leave out of one request's tools, for the `engine` and `limits` that will compile them."""

    def __init__(self, engine: str | Sequence[str] | None = None, limits: Limits | None = None) -> None:
        self._engines = checked_names(engine)
        self._limits = limits or Limits()
        self._deadline = time.thread_time() + _MOST_SECONDS_IN_ALL

    def relaxed(self, schema: JsonSchema, syntax: ArgumentSyntax) -> Relaxed:
        """The schema without the parts that cannot be enforced in the syntax, and those parts, by their place in it."""
        key = (schema, syntax, self._engines, self._limits)
        if time.thread_time() > self._deadline and key not in _CACHE:
            return schema, ()  # Compiling will tell.

        def search() -> tuple[int, Relaxed]:
            return len(schema.text), _search(schema, _Trials(schema, syntax, self._engines, self._limits))

        return _CACHE.get(key, search)[0][1]


def forget_relaxed() -> None:
    _CACHE.discard(lambda *_: True)


def _search(schema: JsonSchema, trials: _Trials) -> Relaxed:
    first = error = trials.fault(schema)
    # Where not even the loosest schema compiles, the fault is not the tool's.
    if first is None or trials.fault(trials.like(ANY_OBJECT)):
        return schema, ()
    root, left_out = schema.schema, []
    while error is not None:
        for path in _suspects(root, error):
            if trials.are_spent:
                break
            smaller = _without(root, path)
            remaining = trials.fault(trials.like(smaller))
            if remaining is None or (remaining.place, remaining.message) != (error.place, error.message):
                left_out.append(LeftOut(pointer(path).removeprefix("#"), error.message))
                root, error = smaller, remaining
                break
        else:
            break
        if trials.are_spent:
            break
    if error is not None:
        return trials.like(ANY_OBJECT), (LeftOut("", f"{first.message}, so any arguments are allowed"),)
    return trials.like(root), tuple(left_out)


class _Trials:
    """Compiles variations of one schema for the smallest vocabulary, within bounds on count and time."""

    def __init__(self, schema: JsonSchema, syntax: ArgumentSyntax, engines: Sequence[str], limits: Limits) -> None:
        self._schema = schema
        self._syntax = syntax
        self._engines = engines
        self._limits = limits
        self._left = _MOST_TRIALS
        self._deadline = time.thread_time() + _MOST_SECONDS

    @property
    def are_spent(self) -> bool:
        return self._left <= 0 or time.thread_time() > self._deadline

    def like(self, root: object) -> JsonSchema:
        given = self._schema
        return JsonSchema(root, whitespace=given.whitespace, key_order=given.key_order, extra_keys=given.extra_keys)

    def fault(self, schema: JsonSchema) -> GrammarError | None:
        """The first engine's refusal, unless one of them takes the schema."""
        self._left -= 1
        errors = []
        for engine in self._engines:
            try:
                try_on_bytes(engine, Arguments(schema, self._syntax).simplest(), self._limits)
            except GrammarError as error:
                errors.append(type(error)(error.message, error.place))
            else:
                return None
        return errors[0]


def _suspects(root: dict[str, Any], error: GrammarError) -> Iterator[Path]:
    """Keywords and properties whose removal may help, the likeliest and smallest first."""
    path, keyword = _schema_at(root, error.place)
    named = set(re.findall(r"[$\w]+", error.message))
    inside = [(*at, key) for at, schema in _schemas(_get(root, path), path) for key in schema]
    inside = [at for at in inside if at[-1] not in _ANNOTATIONS and at != ("type",)]
    maps = [at for at in inside if at[-1] == "properties" and isinstance(_get(root, at), dict)]
    keys = [(*at, key) for at in maps for key in _get(root, at)]
    own = [(*path, keyword)] if keyword and (*path, keyword) != ("type",) else []
    yield from dict.fromkeys(
        [
            *(at for at in keys if repr(at[-1]) in error.message and "key" in named),
            *(at for at in own if keyword not in _STRUCTURE),
            *(at for at in inside if at[-1] in named and at[-1] not in _STRUCTURE),
            *(at for at in own if keyword != "properties"),
            *(at for at in inside if at[-1] not in _STRUCTURE),
            *([path] if path[-2:-1] == ("properties",) else []),
            *(at for at in inside if at[-1] != "properties"),
            *keys,
            *own,
        ]
    )


def _schema_at(root: dict[str, Any], place: str | None) -> tuple[Path, str | None]:
    """The innermost schema on the way to a place that may be loosened, and the keyword by which the way leaves it.

    A looser schema under `not` or `if` would make the whole stricter, so the way stops before those.
    """
    steps = (place or "").partition(", ")[0].split("/")[1:]
    steps = [step.replace("~1", "/").replace("~0", "~") for step in steps]
    found = [at for at, _ in _schemas(root, ()) if list(map(str, at)) == steps[: len(at)]]
    path = max(found, key=len)
    keyword = steps[len(path)] if len(path) < len(steps) else None
    return path, keyword if keyword in _get(root, path) else None


def _schemas(schema: object, path: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    if not isinstance(schema, dict):
        return
    yield path, schema
    for keyword, value in schema.items():
        if keyword in _MAPS and isinstance(value, dict):
            for key, member in value.items():
                yield from _schemas(member, (*path, keyword, key))
        elif keyword in _LISTS and isinstance(value, list):
            for index, member in enumerate(value):
                yield from _schemas(member, (*path, keyword, index))
        elif keyword in _SINGLES:
            yield from _schemas(value, (*path, keyword))


def _without(root: dict[str, Any], path: Path) -> dict[str, Any]:
    root = copy.deepcopy(root)
    holder, last = _get(root, path[:-1]), path[-1]
    schemas = dict(_schemas(root, ()))
    if not isinstance(holder, dict):
        return root
    removed = holder.pop(last, None)
    if path[:-1] not in schemas:  # A property, and not a keyword.
        owner = schemas[path[:-2]]
        if isinstance(owner.get("required"), list):
            owner["required"] = [key for key in owner["required"] if key != last]
    elif last == "oneOf" and "anyOf" not in holder:
        holder["anyOf"] = removed
    elif last in _ADMITTING or last == "properties":
        holder.pop("unevaluatedProperties", None)
        holder["additionalProperties"] = True
    # Once a branch is looser, a value may fit two.
    for index, step in reversed(list(enumerate(path[:-1]))):
        if step == "oneOf" and (outer := schemas.get(path[:index])) and "anyOf" not in outer:
            outer["anyOf"] = outer.pop("oneOf")
    return root


def _get(root: Any, path: Path) -> Any:
    for step in path:
        root = root[step]
    return root
