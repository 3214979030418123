"""Every server's fields, read into one constraint."""

from __future__ import annotations

import json
import subprocess
import sys

import pytest
from pydantic import ValidationError

import tabby_grammar as tg
from support import admits
from tabby_grammar.api import GrammarFields, GrammarOptions, RequestError, read_request

SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
GBNF = 'root ::= "a"'
TOOLS = [{"type": "function", "function": {"name": name, "parameters": SCHEMA}} for name in ("first", "second")]
CALL = '<tool_call>{"name": "%s", "arguments": {"a": 1}}</tool_call>'


def refusal(body: dict) -> RequestError:
    with pytest.raises(RequestError) as caught:
        read_request(body)
    return caught.value


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("json_schema", {"json_schema": SCHEMA}),
        ("json_schema", {"json_schema": json.dumps(SCHEMA)}),
        ("json_schema.schema", {"json_schema": {"name": "x", "schema": SCHEMA}}),
        ("response_format.json_schema", {"response_format": {"type": "json_schema", "json_schema": SCHEMA}}),
        (
            "response_format.json_schema.schema",
            {
                "response_format": {
                    "type": "json_schema",
                    "json_schema": {"name": "x", "strict": True, "schema": SCHEMA},
                }
            },
        ),
        (
            "response_format.json_schema.schema",
            {"response_format": {"type": "json_schema", "json_schema": {"schema": SCHEMA}}},
        ),
        ("response_format.schema", {"response_format": {"type": "json_schema", "schema": SCHEMA}}),
        ("response_format.schema", {"response_format": {"type": "json_object", "schema": SCHEMA}}),
        ("response_format.schema", {"response_format": {"schema": SCHEMA}}),
        ("guided_json", {"guided_json": SCHEMA}),
        ("structured_outputs.json", {"structured_outputs": {"json": json.dumps(SCHEMA)}}),
        ("json", {"outlines_type": "json", "json": json.dumps(SCHEMA), "regex": "ignored", "choices": ["too"]}),
    ],
)
def test_schema_fields(field, body):
    request = read_request(body)
    assert (request.field, request.constraint.schema) == (field, SCHEMA)


@pytest.mark.parametrize(
    ("body", "constraint"),
    [
        ({"response_format": {"type": "json"}}, tg.JsonSchema({"type": "object"})),
        ({"response_format": {"type": "json_object"}}, tg.JsonSchema({"type": "object"})),
        ({"structured_outputs": {"json_object": True}}, tg.JsonSchema({"type": "object"})),
        ({"guided_json": {}}, tg.JsonSchema({})),
        ({"json_schema": True}, tg.JsonSchema(True)),
        ({"json_schema": {"description": "anything"}}, tg.JsonSchema({"description": "anything"})),
        ({"regex_pattern": "a+"}, tg.Regex("a+")),
        ({"guided_regex": "a+"}, tg.Regex("a+")),
        ({"structured_outputs": {"regex": "a+"}}, tg.Regex("a+")),
        ({"regex": "a+"}, tg.Regex("a+")),
        ({"outlines_type": "regex", "regex": "a+"}, tg.Regex("a+")),
        ({"guided_choice": ["a", "b"]}, tg.Choice(["a", "b"])),
        ({"structured_outputs": {"choice": ["a", "b"]}}, tg.Choice(["a", "b"])),
        ({"outlines_type": "choices", "choices": ["a", "b"]}, tg.Choice(["a", "b"])),
        ({"grammar_string": GBNF}, tg.Ebnf(GBNF)),
        ({"guided_grammar": GBNF}, tg.Ebnf(GBNF)),
        ({"structured_outputs": {"grammar": GBNF}}, tg.Ebnf(GBNF)),
        ({"grammar": GBNF}, tg.Ebnf(GBNF)),
        ({"ebnf": GBNF}, tg.Ebnf(GBNF)),
        ({"grammar": GBNF, "grammar_string": GBNF, "json_schema": {}}, tg.Ebnf(GBNF)),
    ],
)
def test_other_fields(body, constraint):
    assert read_request(body).constraint == constraint


@pytest.mark.parametrize(
    "body",
    [
        {"prompt": "not ours"},
        {"json_schema": {}, "grammar_string": "", "regex_pattern": None},
        {"response_format": {"type": "text"}},
        {"outlines_type": "text", "regex": "a", "choices": ["b"], "json": "{}"},
        {"tools": TOOLS, "tool_choice": "none"},
        {"tools": TOOLS, "tool_choice": {"type": "none"}},
        {"tool_choice": {"type": "auto"}},
        {"tools": [], "tool_choice": "auto"},
        {"grammar_options": {"whitespace": "compact", "reasoning": True}},
    ],
)
def test_no_constraint(body):
    assert read_request(body).constraint is None


@pytest.mark.parametrize(
    ("first", "second", "body"),
    [
        ("json_schema", "regex_pattern", {"json_schema": SCHEMA, "regex_pattern": "a"}),
        ("response_format", "guided_choice", {"response_format": {"type": "json"}, "guided_choice": ["a"]}),
        (
            "structured_outputs.regex",
            "structured_outputs.choice",
            {"structured_outputs": {"regex": "a", "choice": ["a"]}},
        ),
        ("regex", "tool_choice", {"regex": "a", "tools": TOOLS, "tool_choice": "required"}),
        (
            "grammar_engine",
            "guided_decoding_backend",
            {"grammar_engine": "native", "guided_decoding_backend": "guidance"},
        ),
        (
            "grammar_options.whitespace",
            "structured_outputs.disable_any_whitespace",
            {"grammar_options": {"whitespace": "spaced"}, "structured_outputs": {"disable_any_whitespace": True}},
        ),
    ],
)
def test_conflicts_name_both_fields(first, second, body):
    error = refusal(body)
    assert error.code == "conflicting_fields"
    assert str(error).startswith(f"{second}: conflicts with {first};")


@pytest.mark.parametrize(
    ("field", "body"),
    [
        ("regex", {"regex": 5}),
        ("guided_choice", {"guided_choice": []}),
        ("guided_choice.1", {"guided_choice": ["a", 2]}),
        ("json_schema", {"json_schema": "{"}),
        ("json_schema", {"json_schema": [1]}),
        ("response_format.type", {"response_format": {"type": "yaml"}}),
        ("response_format", {"response_format": {"type": "structural_tag"}}),
        ("response_format.json_schema", {"response_format": {"type": "json_schema"}}),
        (
            "response_format.json_schema.schema",
            {"response_format": {"type": "json_schema", "json_schema": {"name": "x"}}},
        ),
        ("choices", {"outlines_type": "choices"}),
        ("choices", {"choices": ["a"]}),
        ("grammar_options.whitespac", {"grammar_options": {"whitespac": "compact"}}),
        ("grammar_options.reasoning.budget", {"grammar_options": {"reasoning": {"budget": -1}}}),
        ("structured_outputs.regexp", {"structured_outputs": {"regexp": "a"}}),
        ("structured_outputs.whitespace_pattern", {"structured_outputs": {"json": SCHEMA, "whitespace_pattern": ""}}),
        ("structural_tag", {"structural_tag": "{}"}),
        ("function_call", {"functions": [{"name": "first"}], "function_call": {"name": "third"}}),
        ("function_call", {"tools": TOOLS, "tool_choice": "none", "function_call": {"name": "first"}}),
        ("grammar_triggers", {"grammar": GBNF, "grammar_lazy": True}),
        ("grammar_lazy", {"regex": "a", "grammar_lazy": True}),
        ("tool_choice", {"tool_choice": "required"}),
        ("tool_choice", {"tool_choice": "sometimes"}),
        ("tool_choice", {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "third"}}}),
        ("tools", {"tools": [{"type": "custom", "custom": {"name": "x", "format": {"type": "grammar"}}}]}),
    ],
)
def test_refusals_name_the_field(field, body):
    assert refusal(body).body()["error"]["param"] == field


def test_a_tool_error_has_its_place_within_the_field():
    assert refusal({"tools": [TOOLS[0], {"function": {"name": "a\nb", "strict": True}}]}).place == "/1/function/name"


def test_schema_options():
    options = {"whitespace": "spaced", "key_order": "any", "extra_keys": False}
    assert read_request({"json_schema": SCHEMA, "grammar_options": options}).answer == tg.JsonSchema(SCHEMA, **options)
    vllm = {"json": SCHEMA, "disable_any_whitespace": True, "disable_additional_properties": True}
    expected = tg.JsonSchema(SCHEMA, whitespace="compact", extra_keys=False)
    assert read_request({"structured_outputs": vllm}).answer == expected


def test_engine_and_stop_at():
    request = read_request({"guided_decoding_backend": "lm-format-enforcer", "stop_at": "."})
    assert (request.engine, request.stop_at, request.constraint) == ("lmfe", ".", None)
    assert read_request({"guided_decoding_backend": "auto"}).engine is None


@pytest.mark.parametrize(
    ("fields", "admitted"),
    [
        ({}, {"words", "one", "other", "two"}),
        ({"tool_choice": "required"}, {"one", "other", "two"}),
        ({"tool_choice": "required", "parallel_tool_calls": False}, {"one", "other"}),
        ({"tool_choice": {"type": "function", "function": {"name": "first"}}}, {"one"}),
        ({"guided_choice": ["words"]}, {"words", "one", "other", "two"}),
        ({"guided_choice": ["silence"]}, {"one", "other", "two"}),
        ({"regex": "a", "tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, {"one", "other"}),
        ({"regex": "a", "tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": TOOLS[1:]}}, {"other"}),
    ],
)
def test_tools(fields, admitted):
    texts = {"words": "words", "one": CALL % "first", "other": CALL % "second", "two": (CALL % "first") * 2}
    constraint = read_request({"tools": TOOLS, **fields}).constraint
    assert {name for name, text in texts.items() if admits(constraint, text)} == admitted


def test_reasoning_follows_the_prompt_unless_the_request_says():
    def constraint(reasoning, **options):
        return read_request({"regex": "a", "grammar_options": {"reasoning": reasoning}}, **options).constraint

    answer = tg.Regex("a")
    assert constraint(None) == constraint(False, in_reasoning=True) == answer
    assert constraint(None, in_reasoning=True) == tg.Reasoning(answer, opened=True)
    assert constraint(True, reasoning_markers=("(", ")")) == tg.Reasoning(answer, start="(", end=")")
    assert constraint({"end": "]", "budget": 9}) == tg.Reasoning(answer, end="]", budget=9)


def test_a_thinking_budget_holds_without_a_constraint():
    request = read_request({"grammar_options": {"reasoning": {"budget": 9}}})
    assert request.constraint == tg.Reasoning(tg.FreeText(), budget=9)


def test_the_mixin_reads_like_the_dict():
    class Body(GrammarFields):
        prompt: str

    body = {"prompt": "hello", "outlines_type": "json", "json": json.dumps(SCHEMA), "grammar_engine": "native"}
    assert read_request(Body.model_validate(body)) == read_request(body)


def test_reading_needs_no_web_framework():
    script = (
        "import sys, tabby_grammar.api; sys.exit(bool({'fastapi', 'prometheus_client', 'torch'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_a_body_full_of_faults_reports_few():
    unknown = {"whitespace": "compact", **dict.fromkeys(map(str, range(1000)))}
    with pytest.raises(ValidationError) as caught:
        GrammarFields(guided_choice=[1] * 1000, tools=[1] * 1000, grammar_options=unknown)
    assert {error["loc"][0] for error in caught.value.errors()} == {"guided_choice", "tools", "grammar_options"}
    assert caught.value.error_count() < 10


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        ("guided_regexp", "guided_regex"),
        ("guided_jsonn", "guided_json"),
        ("guided_json_schema", "guided_json"),
        ("guided_choices", "guided_choice"),
        ("choice", "guided_choice"),
        ("responseFormat", "response_format"),
        ("JSON-Schema", "json_schema"),
        ("jsno_shcema", "json_schema"),
        ("structured_output", "structured_outputs"),
        ("grammer", "grammar"),
        ("regxe", "regex"),
        ("gbnf", "ebnf"),
        ("tool", "tools"),
        ("grammar_option", "grammar_options"),
    ],
)
def test_a_misspelt_field_is_refused_with_the_right_name(key, meant):
    assert str(refusal({key: "a"})) == f"{key}: unknown field; did you mean '{meant}'?"
    assert read_request({key: None}).constraint is None


def test_a_misspelt_schema_in_response_format_is_refused():
    assert refusal({"response_format": {"type": "json_object", "shema": SCHEMA}}).field == "response_format.shema"


def test_other_servers_fields_and_a_hosts_own_pass():
    others = """stop stops top_k top_a tool_ids tool_format max_tool_calls parse_tool_calls json_mode n user
        grammar_triggers grammar_retain_state response_prefix response_fields reasoning_format guidance_scale"""
    assert read_request(dict.fromkeys(others.split(), 1)).constraint is None

    class Body(GrammarFields):
        tool: str

    assert Body.model_validate({"tool": "hammer"}).tool == "hammer"


def test_a_request_overrides_the_servers_options_one_by_one():
    schema_options = {"whitespace": "spaced", "key_order": "any", "extra_keys": True}
    defaults = GrammarOptions(**schema_options, reasoning={"start": "(", "budget": 9})

    def read(**fields):
        return read_request({"json_schema": SCHEMA, "tools": TOOLS, **fields}, defaults=defaults)

    assert read().answer == read().tool_calls.tools[0].arguments == tg.JsonSchema(SCHEMA, **schema_options)
    vllm = {"disable_any_whitespace": True, "disable_additional_properties": True}
    expected = tg.JsonSchema(SCHEMA, whitespace="compact", key_order="any", extra_keys=False)
    assert read(structured_outputs=vllm).answer == expected
    for asked, budget in [(None, 9), (True, 9), ({"budget": 0}, 0)]:
        reasoning = read(grammar_options={"reasoning": asked}).reasoning
        assert (reasoning.start, reasoning.budget) == ("(", budget)
    assert read(grammar_options={"reasoning": False}).reasoning is None
