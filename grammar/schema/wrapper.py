"""The object that OpenAI's API puts around a schema. Taken for a schema itself, it would allow any JSON."""

from __future__ import annotations

WRAPPER_KEYS = frozenset({"name", "schema", "strict", "description"})


def wraps_a_schema(value: object) -> bool:
    """Whether a field that takes a schema, bare or wrapped, holds the wrapper."""
    return isinstance(value, dict) and "schema" in value and (value.keys() <= WRAPPER_KEYS or "name" in value)


def wrapped_key(value: object) -> str | None:
    """Where the schema is, if this is nothing but the wrapper of a response format or of a function."""
    if not isinstance(value, dict) or len(value) > len(WRAPPER_KEYS):
        return None
    if "schema" in value and value.keys() <= WRAPPER_KEYS:
        return "schema"
    is_function = isinstance(value.get("name"), str) and value.keys() - WRAPPER_KEYS == {"parameters"}
    return "parameters" if is_function else None
