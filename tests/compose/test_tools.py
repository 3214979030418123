import json

import pydantic
import pytest
from compose.marked import ADDED, IN_PIECES, SPECIAL

import tabby_grammar as tg
from support import admits
from tabby_grammar import AnyOf, ToolCalls, ToolFormat
from tabby_grammar.compose import TOOL_FORMATS, ToolCall, ToolReply


def tool(name, parameters=None):
    return {
        "type": "function",
        "function": {"name": name, **({} if parameters is None else {"parameters": parameters})},
    }


def takes(kind):
    """Every such schema calls its definition X."""
    return {"properties": {"x": {"$ref": "#/$defs/X"}}, "required": ["x"], "$defs": {"X": {"type": kind}}}


def hermes(name, arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'


TOOLS = [tool("get", takes("integer")), tool("get_all", takes("string")), tool("now")]
GET, NOW = hermes("get", '{"x": 1}'), hermes("now", "{}")
CALLS = (ToolCall("get", '{"x": 1}'), ToolCall("now", "{}"))
TWO_CALLS = {
    "hermes": f"{GET}\n{NOW}",
    "qwen": f"{GET}{NOW}\n",
    "hermes-2": f"{GET}\n{NOW}",
    "llama3": '<|python_tag|>{"name": "get", "parameters": {"x": 1}}; {"name": "now", "parameters": {}}',
    "mistral": '[TOOL_CALLS] [{"name": "get", "arguments": {"x": 1}}, {"name": "now", "arguments": {}}]',
    "mistral-v13": '[TOOL_CALLS]get[ARGS]{"x": 1}[TOOL_CALLS]now[ARGS]{}',
    "json": '[{"name":"get","arguments":{"x": 1}},{"name":"now","arguments":{}}]',
}


@pytest.mark.parametrize("choice", ["auto", "required"])
@pytest.mark.parametrize("format", TWO_CALLS)
def test_each_format_on_each_vocabulary(marked, format, choice):
    calls, text = ToolCalls(TOOLS, tool_choice=choice, format=format), TWO_CALLS[format]
    assert marked.admits(calls, text)
    assert not marked.admits(calls, text.replace("1", '"1"'))
    assert not marked.admits(ToolCalls(TOOLS, tool_choice=choice, format=format, parallel=False), text)
    assert not marked.admits(ToolCalls(TOOLS, tool_choice="none", format=format), text)
    assert marked.admits(calls, "In words.") == (choice == "auto")
    compiled, ids = tg.compile(calls, marked.vocabulary), marked.encode(text)
    for output in (ids, text, marked.vocabulary.decode(ids)):
        assert tg.parse(compiled, output) == ToolReply("", CALLS)


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("hermes-2", '<tool_call>\n{"arguments": {"x": 1}, "name": "get"}\n</tool_call>'),
        ("llama3", '{"type": "function", "name": "get", "parameters": {"x": 1}}'),
        ("llama3", '<|python_tag|>{\n    "type": "function",\n    "name": "get",\n    "parameters": {"x": 1}\n}'),
        ("mistral", '[TOOL_CALLS][{"name": "get", "arguments": {"x": 1}, "id": "abcDEF234"}]'),
        ("mistral-v13", '[TOOL_CALLS]get[CALL_ID]abcDEF234[ARGS]{"x": 1}'),
        ("mistral-v13", '[TOOL_CALLS] get[ARGS] {"x": 1}\n'),
    ],
)
def test_the_other_spellings_that_the_makers_document(marked, format, text):
    calls = ToolCalls(TOOLS, format=format)
    assert marked.admits(calls, text)
    assert not marked.admits(calls, text.replace('"get"', '"now"').replace("1", '"1"'))
    compiled, ids = tg.compile(calls, marked.vocabulary), marked.encode(text)
    for output in (ids, text, marked.vocabulary.decode(ids)):
        call = ToolCall("get", '{"x": 1}', "abcDEF234" if "abcDEF234" in text else None)
        assert tg.parse(compiled, output) == ToolReply("", (call,))


def test_the_name_picks_the_schema_and_its_definitions():
    calls = ToolCalls(TOOLS, tool_choice="required")
    assert admits(calls, hermes("get_all", '{"x": "a"}'))
    for name, arguments in [("get_all", '{"x": 1}'), ("get", "{}"), ("get", "3"), ("now", '{"x": 1}'), ("ge", "{}")]:
        assert not admits(calls, hermes(name, arguments))


def test_arguments_are_an_object_behind_a_draft_7_reference():
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "$ref": "#/definitions/a", "definitions": {"a": {}}}
    calls = ToolCalls([tool("f", schema)])
    assert admits(calls, hermes("f", "{}"))
    assert not admits(calls, hermes("f", "false"))


def test_auto_is_free_until_the_marker(marked):
    calls = ToolCalls(TOOLS)
    assert marked.admits(calls, f"Let me look. <tool> {GET}")
    assert not marked.admits(calls, "Let me look. <tool_call>")
    assert marked.after(calls, "<tool_call>hello") is None
    assert marked.after(calls, f"{GET} and so") is None
    compiled = tg.compile(calls, marked.vocabulary)
    assert tg.parse(compiled, f"Let me look.\n{GET}") == ToolReply("Let me look.\n", CALLS[:1])
    assert tg.parse(compiled, "No need.<eos>") == ToolReply("No need.", ())
    with pytest.raises(ValueError, match="ends before"):
        tg.parse(compiled, GET.removesuffix("</tool_call>"))


@pytest.mark.parametrize(("format", "key"), [("llama3", "parameters"), ("json", "arguments")])
def test_a_bare_call_counts_only_at_the_start(format, key):
    calls, call = ToolCalls(TOOLS, format=format), f'{{"name": "now", "{key}": {{}}}}'
    assert tg.parse(calls, f"\n{call}") == ToolReply("", CALLS[1:])
    assert tg.parse(calls, f"Like {call}") == ToolReply(f"Like {call}", ())
    assert admits(calls, "A set: {1, 2}")
    assert not admits(calls, ' {"name": "other"}')


@pytest.mark.parametrize("choice", [tool("get"), {"type": "function", "name": "get"}])
def test_a_named_tool_is_called_once(choice):
    calls = ToolCalls(TOOLS, tool_choice=choice)
    assert admits(calls, GET)
    assert not any(admits(calls, text) for text in (NOW, GET + GET, "Hi", "Hi " + GET))


@pytest.mark.parametrize("mode", ["auto", "required"])
def test_allowed_tools(mode):
    calls = ToolCalls(
        TOOLS, tool_choice={"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [tool("now")]}}
    )
    assert admits(calls, NOW + NOW)
    assert not admits(calls, GET)
    assert admits(calls, "Hi") == (mode == "auto")


@pytest.mark.parametrize(
    ("choice", "plain"),
    [
        ({"type": "auto"}, "auto"),
        ({"type": "auto", "function": {"name": ""}}, "auto"),
        ({}, "auto"),
        ("AUTO", "auto"),
        ({"type": "none", "function": None}, "none"),
        ({"type": "required"}, "required"),
        ({"type": "any"}, "required"),
        ("any", "required"),
        ({"type": "tool", "name": "get"}, tool("get")),
        ({"function": {"name": "get"}}, tool("get")),
    ],
)
def test_other_clients_spellings_of_a_choice(choice, plain):
    assert ToolCalls(TOOLS, tool_choice=choice) == ToolCalls(TOOLS, tool_choice=plain)


def test_a_choice_can_forbid_parallel_calls():
    choice = {"type": "any", "disable_parallel_tool_use": True}
    assert ToolCalls(TOOLS, tool_choice=choice) == ToolCalls(TOOLS, tool_choice="required", parallel=False)


def test_a_tool_may_be_listed_twice():
    again = {"name": "get", "description": "Again.", "parameters": dict(reversed(takes("integer").items()))}
    assert ToolCalls([*TOOLS, *TOOLS, again]) == ToolCalls(TOOLS)


@pytest.mark.parametrize(
    ("parameters", "keys"),
    [
        (None, ""),
        ([], ""),
        ({}, ""),
        ({"type": "OBJECT"}, ""),
        ({"type": "object", "properties": [], "required": None}, ""),
        ({"type": None, "properties": {}, "required": []}, ""),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"type": "object"}}}, ""),
        (pydantic.create_model("Nothing"), ""),
        ({"patternProperties": {"^x": {}}}, "x"),
        ({"properties": {"x": {}}}, "x"),
        ({"additionalProperties": {}}, "xy"),
        ({"type": "OBJECT", "properties": {"x": {"type": "OBJECT"}}}, "x"),
        ({"allOf": [{"properties": {"x": {}}}]}, "x"),
        ({"minProperties": 1}, "xy"),
        ({"$ref": "#/$defs/a", "$defs": {"a": {"additionalProperties": True}}}, "xy"),
    ],
)
def test_a_tool_takes_only_the_arguments_that_it_asks_for(parameters, keys):
    calls = ToolCalls([{"name": "f", "parameters": parameters}])
    assert "".join(key for key in "xy" if admits(calls, hermes("f", f'{{"{key}": {{"free": 1}}}}'))) == keys
    assert admits(calls, hermes("f", "{}")) == (parameters != {"minProperties": 1})


def test_extra_keys_opens_a_tool_that_lists_none():
    assert admits(ToolCalls([tool("f", {})], extra_keys=True), hermes("f", '{"x": 1}'))


def test_no_tools_means_words():
    assert tg.parse(ToolCalls([]), "Hi") == ToolReply("Hi", ())


def test_a_closing_marker_inside_an_argument_is_data():
    arguments = json.dumps({"x": "}\n</tool_call><tool_call> é"}, ensure_ascii=False)
    reply = tg.parse(ToolCalls(TOOLS), hermes("get_all", arguments) + NOW)
    assert reply.calls == (ToolCall("get_all", arguments), CALLS[1])


def test_schema_options_and_pydantic_parameters():
    class Arguments(pydantic.BaseModel):
        a: int
        b: int

    calls = ToolCalls([tool("f", Arguments)], whitespace="compact", key_order="any", extra_keys=False)
    assert admits(calls, hermes("f", '{"b":1,"a":2}'))
    assert not admits(calls, hermes("f", '{"a": 1,"b":2}'))
    assert not admits(calls, hermes("f", '{"a":1,"b":2,"c":3}'))


def test_calls_or_a_structured_answer():
    reply = AnyOf(ToolCalls(TOOLS, tool_choice="required"), tg.JsonSchema({"type": "array"}))
    assert tg.parse(reply, GET) == ToolReply("", CALLS[:1])
    assert tg.parse(reply, "[1]") == [1]


def test_a_format_of_ones_own():
    react = ToolFormat(call="Action: $name\nAction Input: $arguments", separator="\n")
    text = 'I need it.\nAction: get\nAction Input: {"x": 1}'
    assert admits(ToolCalls(TOOLS, format=react), text)
    assert tg.parse(ToolCalls(TOOLS, format=react), text) == ToolReply("I need it.\n", CALLS[:1])


@pytest.mark.parametrize(
    "fields",
    [
        {"call": "f($arguments)"},
        {"call": "($arguments) $name", "arguments": "qwen_xml"},
        {"call": "$name($arguments)"},
        {"call": "~<$name $arguments>"},
        {"call": "<$name $arguments>", "closing": "$name"},
        {"call": "<$name $arguments>", "bare_calls": -1},
        {"call": "<$name $arguments>", "variants": ["$name $arguments"]},
        {"call": "<$name $arguments>", "variants": ["<$name $id>"]},
        {"call": "<$name $arguments>", "variants": "<$arguments $name>"},
    ],
)
def test_a_bad_format_is_refused(fields):
    with pytest.raises(tg.InvalidGrammar):
        ToolFormat(**fields)


def test_the_format_of_a_vocabulary(llama3_vocabulary):
    assert ToolFormat.for_vocabulary(llama3_vocabulary) is TOOL_FORMATS["llama3"]
    for marked in (SPECIAL, ADDED, IN_PIECES):
        assert ToolFormat.for_vocabulary(marked.vocabulary) is TOOL_FORMATS["hermes"]


@pytest.mark.parametrize(
    ("tools", "choice", "place"),
    [
        ({"name": "f"}, "auto", "/tools"),
        (["f"], "auto", "/tools/0"),
        ([tool('a"b')], "auto", "/tools/0/function/name"),
        ([tool("f"), tool("f", takes("string"))], "auto", "/tools/1/function/name"),
        ([{"type": "web_search"}], "auto", "/tools/0/type"),
        ([tool("f", "{}")], "auto", "/tools/0/function/parameters"),
        ([tool("f", {"type": "array"})], "auto", "/tools/0/function/parameters/type"),
        ([tool("f"), tool("g", takes("str"))], "auto", "/tools/1/function/parameters/$defs/X/type"),
        ([tool("f", {"name": "f", "schema": takes("string")})], "auto", "/tools/0/function/parameters/schema"),
        ([{"name": "f", "input_schema": {}}], "auto", "/tools/0/input_schema"),
        ([], "required", "/tool_choice"),
        (TOOLS, "sometimes", "/tool_choice"),
        (TOOLS, {"type": "auto", "function": {"name": "get"}}, "/tool_choice"),
        (TOOLS, tool("put"), "/tool_choice/function/name"),
        (TOOLS, {"type": "allowed_tools", "allowed_tools": {"tools": []}}, "/tool_choice/allowed_tools/mode"),
    ],
)
def test_errors_point_into_the_request(byte_vocabulary, tools, choice, place):
    with pytest.raises(tg.GrammarError) as caught:
        tg.compile(ToolCalls(tools, tool_choice=choice), byte_vocabulary)
    assert caught.value.place == place


@pytest.mark.parametrize("pattern", [None, r"^[\p{L}\p{N} _-]+$"])
def test_an_agents_five_hundred_tools_compile(pattern):
    def parameters(index):
        properties = {
            f"title_{index}": {"type": "string", "description": "A name.", **({"pattern": pattern} if pattern else {})},
            "limit": {"type": "integer", "minimum": 1, "maximum": 100 + index},
            "order": {"enum": ["newest", "oldest", f"by_{index}"]},
            "tags": {"type": "array", "items": {"type": "string", "maxLength": 40}, "maxItems": 10},
            "since": {"type": "string", "format": "date-time"},
            "page": {"type": "object", "properties": {"cursor": {"type": ["string", "null"]}}},
        }
        return {"type": "object", "properties": properties, "required": [f"title_{index}"]}

    calls = ToolCalls([tool(f"search_{index}", parameters(index)) for index in range(500)])
    assert admits(calls, hermes("search_499", '{"title_499": "Größe 2", "limit": 599}'))
    assert not admits(calls, hermes("search_498", '{"title_498": "a", "limit": 599}'))
    assert admits(calls, hermes("search_0", '{"title_0": "!"}')) == (pattern is None)


def test_many_tools():
    calls = ToolCalls([tool(f"f{index}", {"properties": {"x": {"const": index}}}) for index in range(300)])
    assert admits(calls, hermes("f299", '{"x": 299}'))
    assert not admits(calls, hermes("f29", '{"x": 299}'))
