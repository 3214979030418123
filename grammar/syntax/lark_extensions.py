"""The JSON that llguidance writes into a Lark grammar, after %json, %regex and %llguidance."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from ..errors import LimitExceeded, UnsupportedFeature
from .dialect_reader import Lexeme
from .source import SURROGATE, Source, brief
from .substrings import substrings
from .tree import Node, Schema

DIRECTIVE = r"%(?:json|regex|llguidance)\b\s*"

_HEAD = re.compile(DIRECTIVE)
_CHUNKERS: Mapping[str, Callable[[Any], Any]] = {
    "substring_chunks": lambda chunks: chunks if isinstance(chunks, list) else [None],
    "substring_words": lambda text: re.findall(r"\w+|\s+|[^\w\s]+", text) if isinstance(text, str) else [None],
    "substring_chars": lambda text: text if isinstance(text, str) else [None],
}
# For each option, the values that can be honoured. Forcing only saves time, and output is always valid UTF-8.
_OPTIONS = {
    "no_forcing": (True, False),
    "ignore_once": (True, False),
    "allow_initial_skip": (True,),
    "allow_invalid_utf8": (False,),
}
# The same for a schema's x-guidance. Every schema is enforced exactly, which the last two would only loosen.
_SCHEMA_OPTIONS = {"whitespace_flexible": (True, False), "lenient": (True, False), "coerce_one_of": (True, False)}


def json_at(source: Source, offset: int) -> tuple[Any, int]:
    """The value after the directive at this offset, and where it ends."""
    head = _HEAD.match(source.text, offset)
    assert head is not None
    try:
        return json.JSONDecoder().raw_decode(source.text, head.end())
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"{head[0].strip()} takes JSON: {error.msg.lower()}") from None
    except (RecursionError, ValueError):
        raise source.error(offset, "this JSON has too deep a nesting or too long a number", LimitExceeded) from None


def _checked(source: Source, offset: int, given: Any, known: Mapping[str, tuple[bool, ...]]) -> dict[str, bool]:
    if not isinstance(given, dict):
        raise source.error(offset, "options are a JSON object")
    for name, value in given.items():
        if name in known and not isinstance(value, bool):
            raise source.error(offset, f"the option {name} is true or false")
        if value not in known.get(name, ()):
            setting = f"{name}: {json.dumps(value)}" if name in known else repr(brief(name))
            raise source.error(offset, f"the option {setting} is not supported", UnsupportedFeature)
    return given


def options(source: Source, directive: Lexeme) -> dict[str, bool]:
    return _checked(source, directive.offset, json_at(source, directive.offset)[0], _OPTIONS)


def schema(source: Source, directive: Lexeme) -> Schema:
    value, _ = json_at(source, directive.offset)
    given = value.get("x-guidance", {}) if isinstance(value, dict) else {}
    is_flexible = _checked(source, directive.offset, given, _SCHEMA_OPTIONS).get("whitespace_flexible", True)
    return Schema(_HEAD.sub("", directive.text, count=1), not is_flexible, directive.offset)


def structured_regex(source: Source, directive: Lexeme) -> Node:
    value, _ = json_at(source, directive.offset)
    if not isinstance(value, dict) or len(value) != 1 or not value.keys() <= _CHUNKERS.keys():
        raise source.error(directive.offset, f"%regex takes one of {', '.join(_CHUNKERS)}", UnsupportedFeature)
    ((name, given),) = value.items()
    chunks = _CHUNKERS[name](given)
    if not all(isinstance(chunk, str) and not SURROGATE.search(chunk) for chunk in chunks):
        raise source.error(directive.offset, f"{name} takes {'a list of texts' if 'chunks' in name else 'a text'}")
    return substrings(chunks, source.spend)
