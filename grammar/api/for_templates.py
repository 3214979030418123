"""Tools and past calls in the one shape that chat templates know.

No template has a syntax for custom tools, so such a tool is a function with one string argument.
"""

from __future__ import annotations

import json
from typing import Any

from .fields import GrammarFields
from .older_functions import in_todays_fields

_INPUT = "input"


def tools_for_template(fields: GrammarFields) -> list[dict[str, Any]]:
    """Each of a request's tools and functions once. What cannot be called is for `read_request` to report."""
    fields = in_todays_fields(fields)
    if fields.tool_choice == "none":  # A model that is shown tools calls them, and the call would arrive as content.
        return []
    listed: dict[str, dict[str, Any]] = {}
    for tool in fields.tools or ():
        given = _inner(tool, "custom" if tool.get("type") == "custom" else "function")
        if not given.get("name") or tool.get("type") not in ("function", "custom", None):
            continue
        function = {key: value for key, value in given.items() if value is not None and key != "type"}
        if tool.get("type") == "custom":
            function["parameters"] = _input_schema(function.pop("format", None))
        function.setdefault("description", "")  # Several templates fail without one, gpt-oss's among them.
        function["parameters"] = function.get("parameters") or {"type": "object", "properties": {}}
        listed.setdefault(str(function["name"]), {"type": "function", "function": function})
    return list(listed.values())


def messages_for_template(messages: Any) -> Any:
    """A chat's messages as they were sent, with custom calls and older function calls rewritten as `tool_calls`.

    It leaves anything else as it is, so it can run before validation.
    """
    if not isinstance(messages, list):
        return messages
    rewritten, latest_id = [], ""
    for index, message in enumerate(messages):
        match message:
            case {"tool_calls": [_, *_] as calls}:
                message = {**message, "tool_calls": list(map(_as_function, calls))}
            case {"function_call": dict(function)}:
                latest_id = f"call{index:05}"
                message = {key: value for key, value in message.items() if key != "function_call"}
                message["tool_calls"] = [{"id": latest_id, "type": "function", "function": function}]
            case {"role": "function"}:
                message = {**message, "role": "tool", "tool_call_id": latest_id}
        rewritten.append(message)
    return rewritten


def _inner(outer: dict[str, Any], key: str) -> dict[str, Any]:
    """Chat Completions nests what Responses keeps flat."""
    inner = outer.get(key)
    return inner if isinstance(inner, dict) else outer


def _input_schema(format: object) -> dict[str, Any]:
    grammar = _inner(format, "grammar") if isinstance(format, dict) else {}
    description = "The tool's input, as plain text."
    if definition := grammar.get("definition"):
        kind = "regex" if grammar.get("syntax") == "regex" else "Lark grammar"
        description += f" It must match this {kind}:\n{definition}"
    properties = {_INPUT: {"type": "string", "description": description}}
    return {"type": "object", "properties": properties, "required": [_INPUT]}


def _as_function(call: object) -> object:
    match call:
        case {"custom": {"name": name, "input": str(text)}, **rest}:
            arguments = json.dumps({_INPUT: text}, ensure_ascii=False)
            return {**rest, "type": "function", "function": {"name": name, "arguments": arguments}}
    return call
