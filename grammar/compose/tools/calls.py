"""Tool calls from the `tools` and `tool_choice` of an OpenAI request."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from collections.abc import Sequence as SequenceOf
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from ...constraints import Ebnf, JsonSchema, KeyOrder, Regex, Whitespace
from ...errors import GrammarError, InvalidGrammar, UnsupportedFeature
from ...limits import Limits
from ...schema.wrapper import wrapped_key
from ..results import LeftOut, ToolCall
from ..values import Composition
from .arguments import Arguments, ArgumentSyntax
from .families import TOOL_FORMATS
from .formats import ToolFormat
from .relaxing import ANY_OBJECT, Leniency

Mode = Literal["auto", "required", "none"]

# Wider than OpenAI's rule, since MCP servers use dots, colons and slashes. None of it needs an escape in JSON.
_TOOL_NAME = re.compile(r"(?=.{1,128}$)[\w.:/@+#-]+( [\w.:/@+#-]+)*")
# Anthropic's and MCP's. Skipping them would leave a tool that takes no arguments.
_FOREIGN_SCHEMA_KEYS = ("input_schema", "inputSchema")
_NO_PARAMETERS = {"type": "object", "properties": {}, "additionalProperties": False}
# A schema that sets one of these lists keys, or asks for some that it does not list.
_ABOUT_KEYS = ("properties", "required", "minProperties", "enum", "const", "not", "dependencies", "dependentRequired")
_OPENING = ("additionalProperties", "unevaluatedProperties", "propertyNames")
# "any" is Mistral's, Anthropic's and Gemini's word.
_MODES: Mapping[str, Mode] = {"auto": "auto", "none": "none", "required": "required", "any": "required"}
_ONE_CALL_ONLY = "disable_parallel_tool_use"

INPUT = "input"
"""The one argument in which a custom tool's input travels, since no chat template has a syntax for it."""
_CUSTOM_PARAMETERS = {
    "type": "object",
    "properties": {INPUT: {"type": "string"}},
    "required": [INPUT],
    "additionalProperties": False,
}


@dataclass(frozen=True)
class Tool:
    name: str
    arguments: JsonSchema
    place: str
    """Where the schema stands in the request."""
    is_custom: bool = False
    input: Regex | Ebnf | None = None
    """What the input of a custom tool obeys."""

    def written_in(self, syntax: ArgumentSyntax) -> Arguments:
        return Arguments(self.arguments, syntax, {INPUT: self.input} if self.input else ())

    def call(self, arguments: str, call_id: str | None) -> ToolCall:
        return ToolCall(self.name, arguments, call_id, json.loads(arguments)[INPUT] if self.is_custom else None)


@dataclass(frozen=True, init=False)
class ToolCalls(Composition):
    """Calls of the tools in an OpenAI `tools` list, or a reply in words where `tool_choice` allows one.

    `whitespace`, `key_order` and `extra_keys` are those of `JsonSchema`, for the arguments. With `lenient`, under
    `auto`, what `engine` cannot enforce within `limits` of a tool that is not strict is listed in `left_out`.
    """

    tools: tuple[Tool, ...]
    """The tools that may be called."""
    mode: Mode
    parallel: bool
    format: ToolFormat
    left_out: tuple[LeftOut, ...]

    def __init__(
        self,
        tools: SequenceOf[Mapping[str, Any]],
        *,
        tool_choice: str | Mapping[str, Any] = "auto",
        parallel: bool = True,
        format: str | ToolFormat = "hermes",
        whitespace: Whitespace = "flexible",
        key_order: KeyOrder = "flexible",
        extra_keys: bool | None = None,
        lenient: bool = False,
        engine: str | SequenceOf[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        form, choice = read_format(format), plain_choice(tool_choice)
        options: dict[str, Any] = {"whitespace": whitespace, "key_order": key_order, "extra_keys": extra_keys}
        JsonSchema(True, **options)  # A bad option is no fault of a tool.
        leniency = Leniency(engine, limits) if lenient and not demands_a_call(choice) else None
        offered, left_out = _read_tools(tools, options, form, leniency)
        mode, names = _read_choice(choice, offered)
        if not names:
            if mode == "required":
                raise InvalidGrammar("a call is required, but there is no tool to call", "/tool_choice")
            mode = "none"
        once = isinstance(choice, Mapping) and (choice["type"] in ("function", "custom") or choice.get(_ONE_CALL_ONLY))
        chosen = tuple(offered[name] for name in names)
        self._build(
            [tool.arguments for tool in chosen],
            tools=chosen,
            mode=mode,
            parallel=parallel and form.parallel and not once,
            format=form,
            left_out=tuple(left_out) if choice != "none" else (),
        )


def demands_a_call(tool_choice: object) -> bool:
    match plain_choice(tool_choice):
        case "auto" | "none" | {"type": "auto"}:
            return False
        case {"type": "allowed_tools", "allowed_tools": {"mode": "auto"}} | {"type": "allowed_tools", "mode": "auto"}:
            return False
    return True


def is_exact(entry: object) -> bool:
    """Whether an entry of `tools` must be enforced whole: it is strict, or a custom tool with a grammar."""
    if not isinstance(entry, Mapping):
        return True
    function = entry.get("function")
    is_strict = entry.get("strict") or (isinstance(function, Mapping) and function.get("strict"))
    match entry:
        case {"custom": {"format": {"type": "grammar"}}} | {"type": "custom", "format": {"type": "grammar"}}:
            return True
    return bool(is_strict)


def plain_choice(choice: object) -> object:
    """A `tool_choice` in OpenAI's spelling, if it is in that of another client. The rest is left as it is."""
    if choice in (None, "", {}, []):
        return "auto"
    if isinstance(choice, str):
        return _MODES.get(choice.lower(), choice)
    if not isinstance(choice, Mapping) or not isinstance(kind := choice.get("type") or "function", str):
        return choice
    if mode := _MODES.get(kind.lower()):
        function = choice.get("function")
        if choice.get("name") or (isinstance(function, Mapping) and function.get("name")):
            return choice  # It could mean either, so it is refused.
        return {"type": mode, _ONE_CALL_ONLY: True} if choice.get(_ONE_CALL_ONLY) and mode != "none" else mode
    return {**choice, "type": "function"} if kind.lower() in ("function", "tool") else choice


@contextmanager
def located(place: str) -> Iterator[None]:
    """Put the place of a schema in the request before the place of an error in it."""
    try:
        yield
    except GrammarError as error:
        if not place:
            raise
        inner = (error.place or "").removeprefix("#")
        joined = place + inner if inner[:1] in ("", "/") else f"{place}, {inner}"
        raise type(error)(error.message, joined) from None


def read_format(format: object) -> ToolFormat:
    if isinstance(format, ToolFormat):
        return format
    if not isinstance(format, str) or format not in TOOL_FORMATS:
        raise InvalidGrammar(f"the tool format is a ToolFormat or one of {', '.join(TOOL_FORMATS)}")
    return TOOL_FORMATS[format]


def _read_tools(
    tools: object, options: Mapping[str, Any], form: ToolFormat, leniency: Leniency | None
) -> tuple[dict[str, Tool], list[LeftOut]]:
    offered: dict[str, Tool] = {}
    left_out: list[LeftOut] = []
    for index, entry in enumerate(_list_at(tools, "/tools")):
        spared = None if is_exact(entry) else leniency
        try:
            name, function, place = _read_function(entry, f"/tools/{index}")
            if _is_taken_for_words(name, form):
                raise UnsupportedFeature("in this format a message to that name is not a call", f"{place}/name")
            if isinstance(entry, Mapping) and entry.get("type") == "custom":
                text = _custom_input(function.get("format"), f"{place}/format")
                tool = Tool(name, JsonSchema(_CUSTOM_PARAMETERS, **options), f"{place}/format", True, text)
            else:
                tool, parts = _function_tool(name, function, place, options, form, spared)
                left_out += parts
            first = offered.setdefault(name, tool)
            if first is not tool and _what_it_takes(first) != _what_it_takes(tool):
                message = f"two tools are named {name!r}, and these parameters differ from those at {first.place}"
                raise InvalidGrammar(message, f"{place}/name")
        except GrammarError as error:
            if spared is None:
                raise
            left_out.append(LeftOut(f"/tools/{index}", f"{error.message}, so the tool cannot be called"))
    return offered, left_out


def _is_taken_for_words(name: str, form: ToolFormat) -> bool:
    headers = (*form.content_starts, *(form.reasoning or ())[:1]) if form.content_starts else ()
    return bool(headers) and form.write([(name, "")]).startswith(headers)


def _function_tool(
    name: str,
    function: Mapping[str, Any],
    place: str,
    options: Mapping[str, Any],
    form: ToolFormat,
    leniency: Leniency | None,
) -> tuple[Tool, list[LeftOut]]:
    at = f"{place}/parameters"
    try:
        for key in _FOREIGN_SCHEMA_KEYS:
            if function.get(key) is not None and function.get("parameters") is None:
                raise InvalidGrammar("a tool's schema goes under 'parameters'", f"{place}/{key}")
        with located(at):
            arguments = _arguments(function.get("parameters"), options)
    except GrammarError as error:
        if leniency is None:
            raise
        part = LeftOut(error.place or at, f"{error.message}, so any arguments are allowed")
        return Tool(name, JsonSchema(ANY_OBJECT, **options), at), [part]
    arguments, parts = leniency.relaxed(arguments, form.arguments) if leniency else (arguments, ())
    return Tool(name, arguments, at), [LeftOut(at + part.place, part.reason) for part in parts]


def _custom_input(given: object, place: str) -> Regex | Ebnf | None:
    """The constraint in a custom tool's `format`, nested as in Chat Completions or flat as in Responses."""
    fields = _object_at({"type": "text"} if given is None else given, place)
    if fields.get("type") == "text":
        return None
    if fields.get("type") != "grammar":
        raise InvalidGrammar("expected 'text' or 'grammar'", f"{place}/type")
    if fields.get("grammar") is not None:
        place += "/grammar"
        fields = _object_at(fields["grammar"], place)
    if fields.get("syntax") not in ("regex", "lark"):
        raise InvalidGrammar("expected 'regex' or 'lark'", f"{place}/syntax")
    definition: Any = fields.get("definition")
    with located(f"{place}/definition"):
        return Regex(definition) if fields["syntax"] == "regex" else Ebnf(definition, "lark")


def _what_it_takes(tool: Tool) -> tuple[object, ...]:
    return json.dumps(tool.arguments.schema, sort_keys=True), tool.is_custom, tool.input


def _arguments(parameters: object, options: Mapping[str, Any]) -> JsonSchema:
    """Elsewhere an object that lists no keys is free by default. A tool that lists none takes none."""
    arguments = JsonSchema(_object_schema(parameters), **options)
    lists_keys = isinstance(parameters, Mapping) and parameters.get("properties")
    if arguments.extra_keys is not None or lists_keys or _speaks_of_keys(schema := arguments.schema):
        return arguments
    return JsonSchema({**schema, "additionalProperties": False}, **options)


def _speaks_of_keys(root: dict[str, Any]) -> bool:
    """Whether the root, or a schema that may apply in its place, lists keys or lets others in."""
    pending: list[object] = [root]
    definitions = [root.get("$defs"), root.get("definitions")]
    while pending:
        schema = pending.pop()
        if isinstance(schema, list):
            pending += schema
        elif isinstance(schema, dict):
            if any(map(schema.get, _ABOUT_KEYS)) or any(schema.get(key) is not None for key in _OPENING):
                return True
            if schema is not root and schema.get("patternProperties"):
                return True
            pending += map(schema.get, ("allOf", "anyOf", "oneOf", "if", "then", "else"))
            if "$ref" in schema:
                pending += (list(named.values()) for named in definitions if isinstance(named, dict))
                definitions = []
    return False


def _read_function(entry: object, place: str) -> tuple[str, Mapping[str, Any], str]:
    """The name, body and place of a function, nested as in Chat Completions or flat as in Responses."""
    function = _object_at(entry, place)
    if function.get("type") not in ("function", "custom", None):
        raise UnsupportedFeature("only tools of type 'function' or 'custom' have a wire format", f"{place}/type")
    kind = function.get("type") or "function"
    if function.get(kind) is not None:
        place += f"/{kind}"
        function = _object_at(function[kind], place)
    name = function.get("name")
    if not isinstance(name, str) or not _TOOL_NAME.fullmatch(name):
        raise InvalidGrammar(
            "a tool's name is 1 to 128 letters, digits, single spaces or any of _-.:/@+#", f"{place}/name"
        )
    return name, function, place


def _object_schema(parameters: object) -> object:
    """Arguments are an object, whether or not their schema says so."""
    if parameters is None or parameters == []:  # PHP writes an empty object as a list.
        return _NO_PARAMETERS
    if hasattr(parameters, "model_json_schema"):
        return parameters
    schema = _object_at(parameters, "")
    if key := wrapped_key(schema):  # Once it has a type, the reader would not know it.
        raise InvalidGrammar("this is the schema; send it without the wrapper around it", f"/{key}")
    kinds = "object" if schema.get("type") is None else schema["type"]
    if not any(kind in ("object", "OBJECT") for kind in (kinds if isinstance(kinds, list) else [kinds])):
        raise InvalidGrammar("a tool's parameters are of type 'object'", "/type")
    if "$ref" in schema and "$schema" in schema and "allOf" not in schema:
        # Up to draft 7, $ref would hide the type beside it.
        schema = {key: value for key, value in schema.items() if key != "$ref"} | {"allOf": [{"$ref": schema["$ref"]}]}
    return {**schema, "type": "object"}


def _read_choice(choice: object, offered: Mapping[str, Tool]) -> tuple[Mode, list[str]]:
    """The mode, and the names of the tools that may be called."""
    match choice:
        case "none":
            return "none", []
        case "auto":
            return "auto", list(offered)
        case "required":
            return "required", list(offered)
        case {"type": "auto" | "required" as mode} if choice == {"type": mode, _ONE_CALL_ONLY: True}:
            return _MODES[mode], list(offered)
        case {"type": "function" | "custom"}:
            return "required", [_offered_name(choice, "/tool_choice", offered)]
        case {"type": "allowed_tools", "allowed_tools": allowed}:
            return _read_allowed(allowed, "/tool_choice/allowed_tools", offered)
        case {"type": "allowed_tools"}:
            return _read_allowed(choice, "/tool_choice", offered)
    raise InvalidGrammar(
        "expected 'auto', 'required', 'none', or an object of type 'function', 'custom' or 'allowed_tools'",
        "/tool_choice",
    )


def _read_allowed(allowed: object, place: str, offered: Mapping[str, Tool]) -> tuple[Mode, list[str]]:
    fields = _object_at(allowed, place)
    if fields.get("mode") not in ("auto", "required"):
        raise InvalidGrammar("expected 'auto' or 'required'", f"{place}/mode")
    entries = _list_at(fields.get("tools"), f"{place}/tools")
    names = (_offered_name(entry, f"{place}/tools/{index}", offered) for index, entry in enumerate(entries))
    return fields["mode"], list(dict.fromkeys(names))


def _offered_name(entry: object, place: str, offered: Mapping[str, Tool]) -> str:
    name, _, place = _read_function(entry, place)
    if name not in offered:
        raise InvalidGrammar(f"no tool is named {name!r}", f"{place}/name")
    return name


def _object_at(value: object, place: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidGrammar(f"expected an object, not {type(value).__name__}", place)
    return value


def _list_at(value: object, place: str) -> SequenceOf[object]:
    if not isinstance(value, list | tuple):
        raise InvalidGrammar(f"expected a list, not {type(value).__name__}", place)
    return value
