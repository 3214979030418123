"""JSON Schema and pydantic: read, checked and resolved once, for every engine."""
