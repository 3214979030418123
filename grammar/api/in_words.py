"""Tools and past calls written into the text of messages, for a chat template that would drop them."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from ..compose import ToolFormat
from ..compose.tools.arguments import GAP, KEY, TYPE, VALUE, ArgumentSyntax, Tag

# In the order of an ArgumentSyntax's types.
_KINDS = ((str,), (int, float), (bool,), (type(None),), (list,), (dict,))


def tools_in_words(tools: list[dict[str, Any]], wire: ToolFormat) -> str:
    """A system message that lists the tools from `tools_for_template`, and shows how to call one."""
    listing = "\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools)
    example = calls_in_words([("NAME", "{...}" if wire.arguments.is_json else '{"KEY": "VALUE"}')], wire)
    return f"You can call these tools:\n{listing}\nTo call one, write {example}"


def calls_in_words(calls: Iterable[tuple[str, str]], wire: ToolFormat) -> str:
    """Calls as the model would have written them, each given as its name and its arguments in JSON."""
    return wire.write((name, _arguments(text, wire.arguments)) for name, text in calls)


def _arguments(text: str, syntax: ArgumentSyntax) -> str:
    try:
        arguments = None if syntax.is_json else json.loads(text)
        if not isinstance(arguments, dict):
            return text
        if syntax.tag is not None:
            return _tags(arguments, syntax)
        if syntax.keywords is None:
            return _literal(arguments, syntax)
        opening, equals, closing = syntax.keywords
        return opening + ", ".join(key + equals + _literal(value, syntax) for key, value in arguments.items()) + closing
    except (ValueError, RecursionError):
        return text


def _tags(value: dict[str, Any] | list[Any], syntax: ArgumentSyntax) -> str:
    if isinstance(value, list):
        return "".join(_tag(syntax.item_tag, "", item, syntax) for item in value)
    return "".join(_tag(syntax.argument_tag, key, member, syntax) for key, member in value.items())


def _tag(tag: Tag, key: str, value: object, syntax: ArgumentSyntax) -> str:
    if syntax.item is not None and isinstance(value, dict | list):
        text = _tags(value, syntax)
    else:
        text = value if isinstance(value, str) else _literal(value, syntax)
    kind = next((name for name, types in zip(syntax.types, _KINDS, strict=False) if type(value) in types), "")
    slots = {KEY: key, TYPE: kind, GAP: "", VALUE: syntax.padding + text + syntax.padding}
    return "".join(slots.get(piece, piece) for piece in (*tag.lead, KEY, *tag.head, VALUE, *tag.tail))


def _literal(value: object, syntax: ArgumentSyntax) -> str:
    literals = syntax.literals
    if isinstance(value, list):
        return "[" + ",".join(_literal(item, syntax) for item in value) + "]"
    if isinstance(value, dict):
        keys = (key if literals.bare_keys else _literal(key, syntax) for key in value)
        return (
            "{"
            + ",".join(f"{key}:{_literal(item, syntax)}" for key, item in zip(keys, value.values(), strict=True))
            + "}"
        )
    if isinstance(value, str) and not literals.escapes:
        return literals.quotes[0] + value + literals.quotes[0]
    is_python = syntax.keywords is not None and syntax.python_words
    return repr(value) if is_python else json.dumps(value, ensure_ascii=False)
