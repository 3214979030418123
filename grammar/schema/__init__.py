"""JSON Schema and pydantic: read, checked and resolved once, for every engine.

`reader.read_schema` turns a schema's text into a `document.Document`. Engines lower that, and never see the text.
"""
