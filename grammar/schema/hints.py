"""What the author of a malformed schema probably meant."""

from __future__ import annotations

from difflib import get_close_matches

from .document import TYPES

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


def type_hint(name: object) -> str:
    if isinstance(name, dict):
        return 'a property named "type" belongs under "properties"'
    word = str(name)[:40].lower() if isinstance(name, str | None) else ""
    if word in _TYPE_HINTS:
        return _TYPE_HINTS[word]
    guesses = [_TYPE_SLIPS[word]] if word in _TYPE_SLIPS else get_close_matches(word, TYPES, 1)
    return f'did you mean "{guesses[0]}"?' if guesses else f"the types are {', '.join(TYPES)}"


def subschema_hint(key: str | int, value: object) -> str:
    if key == "required" and isinstance(value, list):
        return '; "required" belongs beside "properties", not inside it'
    return f'; did you mean {{"type": "{value}"}}?' if value in TYPES else ""
