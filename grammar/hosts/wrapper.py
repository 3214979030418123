"""OpenAI's `{name, schema}` wrapper. Taken for a schema itself, it would allow any JSON."""

WRAPPER_KEYS = frozenset({"name", "schema", "strict", "description"})


def wraps_a_schema(value: object) -> bool:
    return isinstance(value, dict) and "schema" in value and (value.keys() <= WRAPPER_KEYS or "name" in value)
