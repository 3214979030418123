"""Schemas inside compositions, on llguidance."""

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits
from tabby_grammar.compare.bench import Bench, as_text


def record(**properties):
    return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}


FLAG, LIST = record(on={"type": "boolean"}), record(items={"type": "array", "items": {"enum": ["a", 22]}})
TOOLS = [{"name": "set", "parameters": FLAG}, {"name": "settle", "parameters": LIST}]


def test_the_name_picks_the_arguments():
    calls = tg.ToolCalls(TOOLS)
    call = 'Sure.<tool_call>\n{"name": "%s", "arguments": {"items": ["a", 22]}}\n</tool_call>'
    assert admits(calls, call % "settle", "llguidance")
    assert not admits(calls, call % "set", "llguidance")


def test_no_whitespace_gets_in_around_a_value():
    flag, items = tg.JsonSchema(FLAG), tg.JsonSchema(LIST)
    pair = tg.Sequence(tg.AnyOf(flag, items), flag, "!")
    assert admits(pair, '{"on": true}{"on":false}!', "llguidance")
    for text in (' {"on":true}{"on":true}!', '{"on":true} {"on":true}!', '{"on":true}{"on":true} !'):
        assert not admits(pair, text, "llguidance")


@pytest.mark.parametrize("wire", ["hermes", "llama3", "mistral", "json"])
def test_the_native_engine_admits_every_walk(wire):
    calls = tg.ToolCalls(TOOLS, tool_choice="required", format=wire, parallel=False)
    walks = Bench("llguidance", BYTE_VOCABULARY, None, False).walk(calls, 10, 0)
    assert walks and all(admits(calls, as_text(BYTE_VOCABULARY, ids)) for ids in walks)


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (tg.Sequence(tg.JsonSchema({"type": "integer"}), "1"), "object or array"),
        (tg.AnyOf(tg.JsonSchema(FLAG), '{"off"}'), "also open a bracket"),
        (tg.Sequence(tg.Regex(".*"), tg.JsonSchema(FLAG)), "also open a bracket"),
        (tg.Sequence(tg.Ebnf('root ::= "(" root? ")"'), tg.JsonSchema(FLAG)), "nesting grammar"),
        (tg.ToolCalls([{"name": "f", "parameters": record(a={"not": {"const": 1}})}]), "/parameters/properties/a/not"),
    ],
)
def test_what_would_not_be_exact_is_refused(constraint, message):
    with pytest.raises(tg.UnsupportedFeature, match=message):
        tg.compile(constraint, BYTE_VOCABULARY, "llguidance")
