"""What the author of a malformed schema probably meant."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

_TYPE_SLIPS = {
    **dict.fromkeys(("str", "text"), "string"),
    **dict.fromkeys(("int", "long"), "integer"),
    **dict.fromkeys(("float", "double", "decimal"), "number"),
    **dict.fromkeys(("list", "tuple", "set"), "array"),
    **dict.fromkeys(("dict", "map"), "object"),
    "bool": "boolean",
    "none": "null",
}
_TYPE_HINTS = {
    "any": "leave type out to allow any value",
    "enum": 'write {"enum": [...]}',
    "datetime": 'write {"type": "string", "format": "date-time"}',
    **{name: f'write {{"type": "string", "format": "{name}"}}' for name in ("date", "time", "email", "uri", "uuid")},
    "json_schema": "this is a response_format; its schema is under json_schema.schema",
    "json_object": 'this is a response_format; its schema is {"type": "object"}',
    "function": "this is a tool; its schema is under function.parameters",
}
_ENVELOPE_FIELDS = frozenset({"name", "description", "strict"})


def type_hint(name: object, types: Sequence[str]) -> str:
    if isinstance(name, dict):
        return 'a property named "type" belongs under "properties"'
    word = str(name)[:40].lower() if isinstance(name, str | None) else ""
    if word in _TYPE_HINTS:
        return _TYPE_HINTS[word]
    guesses = [_TYPE_SLIPS[word]] if word in _TYPE_SLIPS else get_close_matches(word, types, 1)
    return f'did you mean "{guesses[0]}"?' if guesses else f"the types are {', '.join(types)}"


def enveloped_key(root: dict[str, Any]) -> str | None:
    """Where the schema is, if this is the object that OpenAI's API puts around one. As a schema it allows anything."""
    if len(root) > len(_ENVELOPE_FIELDS) + 1 or not isinstance(root.get("name"), str):
        return None
    others = root.keys() - _ENVELOPE_FIELDS
    return next((key for key in ("schema", "parameters") if others == {key} and isinstance(root[key], dict)), None)
