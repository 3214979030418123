"""`ChatReply`: where the prompt leaves off, what is left out under `auto`, and custom tools."""

import asyncio
import json

import pytest
from compose.turns import FAMILIES, TOOLS, parts

import tabby_grammar as tg
from support import admits
from tabby_grammar.api import ReplyReader

NUMBER = tg.JsonSchema({"type": "integer"})
ASSISTANT = "<|start|>assistant"


def tool(name, strict=False, **properties):
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "strict": strict, "parameters": parameters}}


def hermes(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


def xml(name, **arguments):
    tags = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in arguments.items())
    return f"<tool_call>\n<function={name}>\n{tags}</function>\n</tool_call>"


@pytest.mark.parametrize(
    ("prompt", "good", "bad"),
    [
        ("assistant\n", "<think>Hm.</think>\n42", "Hm.</think>42"),
        ("assistant\n<think>\n", "Hm.</think>\n42", "42"),
        ("assistant\n<think>\n\n</think>\n\n", "42", "<think>Hm.</think>42"),
        ("user\nWhat is <think>?\nassistant\n", "42", "Hm.</think>42"),
    ],
)
def test_the_prompt_says_whether_thinking_is_open(prompt, good, bad):
    reply = tg.ChatReply(format="hermes", prompt=prompt, answer=NUMBER)
    assert admits(reply, good) and not admits(reply, bad)
    assert tg.parse(reply, good).content == "42"


@pytest.mark.parametrize(
    ("prompt", "text", "reasoning"),
    [
        ("", f"<|channel|>analysis<|message|>Hm.<|end|>{ASSISTANT}<|channel|>final<|message|>42", "Hm."),
        ("<|channel|>analysis<|message|>", f"Hm.<|end|>{ASSISTANT}<|channel|>final<|message|>42", "Hm."),
        ("<|channel|>", "final<|message|>42<|return|>", ""),
        ("<|channel|>final<|message|>", "42", ""),
    ],
)
def test_harmony_goes_on_from_any_part_of_a_header(prompt, text, reasoning):
    reply = tg.ChatReply(format="harmony", prompt=ASSISTANT + prompt, answer=NUMBER)
    assert admits(reply, text) and not admits(reply, text.replace("42", "x"))
    assert parts(tg.parse(reply, text)) == (reasoning, "42", [])


def test_a_call_inside_the_thinking_is_thinking():
    text = f"<think>Perhaps {hermes('other')}?</think>No."
    assert admits(reply := tg.ChatReply(TOOLS, format="hermes"), text)
    assert parts(tg.parse(reply, text)) == (f"Perhaps {hermes('other')}?", "No.", [])


def test_thinking_has_a_budget_and_can_be_forbidden():
    calls = FAMILIES["qwen-xml"].calls
    brief = tg.ChatReply(TOOLS, format="qwen-xml", prompt="<think>\n", tool_choice="required", reasoning_budget=4)
    assert admits(brief, f"Hm.</think>{calls}") and admits(brief, f"Hm.{calls}")
    assert not admits(brief, f"Let me think at length.</think>{calls}")
    none = tg.ChatReply(TOOLS, format="qwen-xml", tool_choice="required", reasoning=False)
    assert admits(none, calls) and not admits(none, f"<think></think>{calls}")


ODD = {"type": "string", "pattern": r"^(a)\1$", "maxLength": 3}


@pytest.mark.parametrize(("name", "call"), [("hermes", hermes), ("qwen-xml", xml)])
def test_under_auto_only_what_cannot_be_enforced_is_left_out(name, call):
    tools = [tool("odd", text=ODD, n={"type": "integer"}), tool("even", text={"type": "string", "pattern": "^a$"})]
    reply = tg.ChatReply(tools, format=name)
    assert [each.place for each in reply.left_out] == ["/tools/0/function/parameters/properties/text/pattern"]
    assert admits(reply, call("odd", text="xyz", n=1)) and admits(reply, call("even", text="a"))
    for bad in (call("odd", text="long", n=1), call("odd", text="a", n="x"), call("odd"), call("even", text="b")):
        assert not admits(reply, bad)


@pytest.mark.parametrize(("strict", "choice"), [(True, "auto"), (False, "required")])
def test_a_strict_tool_or_a_required_call_is_exact_or_refused(strict, choice):
    with pytest.raises(tg.UnsupportedFeature, match="/tools/1/function/parameters/properties/text/pattern"):
        admits(tg.ChatReply([tool("even"), tool("odd", strict, text=ODD)], tool_choice=choice), "")


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "str"},
        {"$ref": "#/$defs/Missing"},
        {"$ref": "https://example.com/a.json"},
        {"type": "string", "pattern": "("},
        {"type": "string", "required": True},
        {"type": "string", "minLength": "1"},
        {"type": "string", "minLength": 3, "maxLength": 2},
        {"type": "string", "enum": []},
        {"type": "object", "properties": ["a"]},
        {"type": "object", "properties": 5},
        {"oneOf": [{"type": "string", "pattern": r"(a)\1"}, {"type": "string"}]},
        {"not": {"type": "string", "pattern": r"(a)\1"}},
        "string",
        None,
    ],
    ids=str,
)
@pytest.mark.parametrize(("name", "call"), [("hermes", hermes), ("qwen-xml", xml)])
def test_under_auto_a_faulty_schema_is_served_and_its_other_keys_hold(schema, name, call):
    reply = tg.ChatReply([tool("odd", n={"type": "integer"}, x=schema), tool("even")], format=name)
    assert admits(reply, call("even")) and not admits(reply, call("even", n=1))
    assert all(each.place.startswith("/tools/0/") for each in reply.left_out)
    assert not admits(reply, call("odd", n="x", x="abc"))
    assert reply.left_out or admits(reply, call("odd", n=1, x="abc"))


def test_under_auto_a_tool_without_a_wire_format_is_reported():
    reply = tg.ChatReply([{"type": "web_search"}, tool("a b\n"), tool("even")])
    assert [each.place for each in reply.left_out] == ["/tools/0", "/tools/1"]
    assert admits(reply, hermes("even"))


def test_the_search_for_what_to_leave_out_is_bounded(monkeypatch):
    monkeypatch.setattr("tabby_grammar.compose.tools.relaxing._MOST_SECONDS", -1)
    reply = tg.ChatReply([tool("odd", unseen=ODD), tool("even")])
    assert "any arguments are allowed" in reply.left_out[0].reason
    assert admits(reply, hermes("odd", other=1)) and not admits(reply, hermes("even", other=1))

    monkeypatch.setattr("tabby_grammar.compose.tools.relaxing._MOST_SECONDS_IN_ALL", -1)
    assert tg.ChatReply([tool("odd", untried=ODD)]).left_out == ()


def custom(syntax, definition):
    grammar = {"type": "grammar", "grammar": {"syntax": syntax, "definition": definition}}
    return {"type": "custom", "custom": {"name": "run", "format": grammar}}


SAYS = 'say "é\\"\n'


@pytest.mark.parametrize(("name", "call"), [("hermes", hermes), ("qwen-xml", xml)])
@pytest.mark.parametrize(
    "entry", [custom("regex", r'say "[^"]+"\n'), custom("lark", 'start: "say " TEXT "\\n"\nTEXT: /"[^"]+"/')]
)
def test_a_custom_tools_grammar_holds_for_its_decoded_input(name, call, entry):
    reply = tg.ChatReply([entry], format=name, tool_choice={"type": "custom", "custom": {"name": "run"}})
    text = call("run", input=SAYS).replace("\\u00e9", "é")
    assert admits(reply, text) and not admits(reply, call("run", input="say so\n"))
    assert tg.parse(reply, text).calls[0].input == SAYS

    reader = ReplyReader(reply, stream_calls=True)
    deltas = [*map(reader.feed, text), asyncio.run(reader.finish())]
    calls = [each for delta in deltas for each in delta.get("tool_calls", ())]
    assert (calls[0]["type"], calls[0]["custom"]["name"]) == ("custom", "run")
    assert len(calls) > 5 and "".join(each["custom"]["input"] for each in calls) == SAYS


def test_a_custom_tool_is_free_text_without_a_grammar():
    entry = {"type": "custom", "name": "run"}
    assert tg.parse(tg.ToolCalls([entry]), hermes("run", input="😀")).calls[0].input == "😀"


@pytest.mark.parametrize("entry", [custom("regex", "("), custom("lark", "start: other"), custom("peg", "a")])
def test_a_custom_tools_bad_grammar_is_refused_with_its_place(entry):
    with pytest.raises(tg.GrammarError, match="/tools/0/custom/format"):
        admits(tg.ChatReply([entry]), "")
