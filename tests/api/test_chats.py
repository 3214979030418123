"""Requests that come with a chat template and a prompt, and what is left out of their tools under `auto`."""

from __future__ import annotations

import asyncio
import gc
import json
import weakref

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from loguru import logger
from server.templates import HARMONY, QWEN_XML, xml_call

import tabby_grammar as tg
from support import admits
from tabby_grammar.api import GrammarService, ReplyReader, RequestError, read_request

PIECES = [bytes([byte]) for byte in range(256)] + [b"</think>", b">\n\n", b">1", b"\n\n", b""]
VOCABULARY = tg.Vocabulary(PIECES, eos_ids=[len(PIECES) - 1])
QWEN = {"chat_template": QWEN_XML, "prompt": "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"}
THINKING = {**QWEN, "prompt": QWEN["prompt"] + "<think>\n"}
UNKNOWN = (
    "{{ tools | tojson }}{% for m in messages %}{{ m.content }}{{ m.tool_calls | length if m.tool_calls }}{% endfor %}"
)


def tool(name, **keywords):
    parameters = {"type": "object", "properties": {"a": keywords}, "required": ["a"]}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


def strict(entry):
    return {**entry, "function": {**entry["function"], "strict": True}}


def hermes_call(name, value):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': {'a': value}})}</tool_call>"


DIGIT = tool("digit", type="integer", minimum=0, maximum=9)
ECHO = tool("echo", type="string", pattern=r"(a)\1", maxLength=3)
DIGITS = {"type": "grammar", "syntax": "regex", "definition": "[0-9]+"}


def prepare(body, limits=None, **model):
    service = GrammarService(lambda: VOCABULARY, limits=limits)
    return asyncio.run(service.prepare(service.read(body, **model)))


def test_under_auto_words_are_free_and_calls_are_in_the_templates_format():
    constraint = read_request({"tools": [DIGIT]}, **QWEN).constraint
    assert admits(constraint, "Words.") and admits(constraint, "<think>Hm.</think>" + xml_call("digit", a=7))
    assert not admits(constraint, xml_call("digit", a=77)) and not admits(constraint, hermes_call("digit", 7))


def test_an_answer_waits_only_for_thinking_that_is_open_or_asked_for():
    body, answer = {"regex": "a"}, tg.Regex("a")
    assert read_request(body, **QWEN).constraint == answer
    assert read_request(body, **THINKING).constraint == tg.Reasoning(answer, opened=True)
    assert read_request(body, **THINKING, in_reasoning=False).constraint == answer
    asking = {**body, "grammar_options": {"reasoning": True}}
    assert read_request(asking, **QWEN).constraint == tg.Reasoning(answer)
    closed = {**QWEN, "prompt": THINKING["prompt"] + "\n</think>\n\n"}
    assert read_request(asking, **closed).constraint == answer


def test_a_tag_that_closes_the_thinking_is_not_made_to_do_it_twice():
    thought = {"type": "tag", "begin": "", "content": {"type": "any_text"}, "end": "</think>"}
    tree = {"type": "sequence", "elements": [thought, {"type": "const_string", "value": "yes"}]}
    request = read_request({"response_format": {"type": "structural_tag", "format": tree}}, **THINKING)
    assert admits(request.constraint, "Hm.</think>yes")
    delta = asyncio.run(ReplyReader(request.reply).finish("Hm.</think>yes"))
    assert delta == {"reasoning_content": "Hm.", "content": "yes"}


def test_only_a_chat_has_headers():
    body = {"regex": "a"}
    assert admits(
        read_request(body, chat_template=HARMONY, prompt="<|start|>assistant").constraint,
        "<|channel|>final<|message|>a",
    )
    assert read_request(body, tool_format="harmony").constraint == tg.Regex("a")


def test_one_odd_keyword_loosens_nothing_else():
    prepared = prepare({"tools": [DIGIT, ECHO]}, **QWEN)
    assert [part["place"] for part in prepared.left_out] == ["/tools/1/function/parameters/properties/a/pattern"]
    calls = [("echo", "xyz"), ("echo", "long"), ("digit", 77)]
    assert [admits(prepared.request.constraint, xml_call(name, a=a)) for name, a in calls] == [True, False, False]


@pytest.mark.parametrize(
    ("body", "model"),
    [
        ({"tools": [strict(ECHO)]}, QWEN),
        ({"tools": [ECHO], "tool_choice": "required"}, QWEN),
        ({"tools": [strict(DIGIT)]}, {"chat_template": UNKNOWN}),
        ({"tools": [{"type": "custom", "name": "f", "format": DIGITS}]}, {"chat_template": UNKNOWN}),
        ({"tools": [{"type": "custom", "custom": {"name": "f", "format": DIGITS}}]}, {"chat_template": UNKNOWN}),
        ({"tools": [strict(DIGIT)], "grammar_engine": "llguidance"}, QWEN),
    ],
)
def test_what_is_strict_or_required_is_exact_or_refused(body, model):
    with pytest.raises(RequestError) as caught:
        prepare(body, **model)
    assert (caught.value.field, caught.value.code) == ("tools", "unsupported_feature")


def test_a_refusal_for_an_unknown_format_names_the_option():
    with pytest.raises(RequestError, match="--tool-format"):
        prepare({"tools": [strict(DIGIT)]}, chat_template=UNKNOWN)


def test_validate_checks_tools_in_the_models_format():
    app = FastAPI()
    service = GrammarService(lambda: VOCABULARY)
    service.install(app)
    app.include_router(service.router(chat=lambda: {"chat_template": QWEN_XML}))
    body = {"tools": [strict(tool("f", const="</parameter>"))]}
    response = TestClient(app).post("/v1/grammar/validate", json=body)
    assert (response.status_code, response.json()["error"]["param"]) == (400, "tools")
    assert prepare(body).grammar is not None


def test_an_unknown_format_is_served_and_named():
    prepared = prepare({"tools": [DIGIT, {"type": "custom", "name": "free"}]}, chat_template=UNKNOWN)
    assert prepared.grammar is None and "--tool-format" in prepared.headers["X-Grammar-Left-Out"]


def test_a_keyword_that_the_engine_refuses_is_left_out_alone_in_any_number_of_tools():
    unique = [tool(f"u{number}", type="array", uniqueItems=True) for number in range(40)]
    prepared = prepare({"tools": [DIGIT, *unique], "grammar_engine": "llguidance"})
    places = [f"/tools/{number}/function/parameters/properties/a/uniqueItems" for number in range(1, 41)]
    assert prepared.engine == "llguidance" and [part["place"] for part in prepared.left_out] == places
    calls = [("u39", [1, 1]), ("u39", 1), ("digit", 77)]
    assert [admits(prepared.request.constraint, hermes_call(*call)) for call in calls] == [True, False, False]


def test_the_operators_limits_decide_what_is_left_out():
    deep = {"type": "integer"}
    for _ in range(12):
        deep = {"type": "array", "items": deep}
    body = {"tools": [DIGIT, tool("deep", **deep)]}
    assert prepare(body).left_out == []
    [part] = prepare(body, tg.Limits(max_nesting=10)).left_out
    assert part["place"].startswith("/tools/1/function/parameters/") and "max_nesting" in part["reason"]


def test_an_odd_tool_that_there_was_no_time_to_try_is_loosened_alone(monkeypatch):
    monkeypatch.setattr("tabby_grammar.compose.tools.relaxing._MOST_SECONDS_IN_ALL", -1)
    prepared = prepare({"tools": [strict(DIGIT), tool("late", pattern=r"(late)\1")]})
    assert [part["place"] for part in prepared.left_out] == ["/tools/1"]


def test_a_flush_forgets_the_schemas_that_were_tried():
    service = GrammarService(lambda: VOCABULARY)
    schema = weakref.ref(service.read({"tools": [tool("f", const="flushed")]}).tool_calls.tools[0].arguments)
    gc.collect()
    assert schema() is not None
    service.flush()
    gc.collect()
    assert schema() is None


def test_a_tool_beyond_the_operators_limits_is_loosened_alone():
    large = tool("large", enum=[f"value {number}" for number in range(1000)])
    prepared = prepare({"tools": [DIGIT, large]}, tg.Limits(max_size=5000))
    assert [part["place"] for part in prepared.left_out] == ["/tools/1/function/parameters/properties/a/enum"]
    constraint = prepared.request.constraint
    assert admits(constraint, hermes_call("large", 1)) and not admits(constraint, hermes_call("digit", 77))


def test_of_tools_that_are_too_large_together_the_largest_are_loosened():
    large = [tool(f"large{size}", enum=[f"value {number}" for number in range(size)]) for size in (300, 200)]
    prepared = prepare({"tools": [DIGIT, *large]}, tg.Limits(max_size=5000))
    assert [part["place"] for part in prepared.left_out] == ["/tools/1"]
    assert not admits(prepared.request.constraint, hermes_call("large200", 1))


def test_an_engine_that_lacks_the_syntax_leaves_the_model_free_and_calls_are_still_read():
    prepared = prepare({"tools": [DIGIT], "grammar_engine": "llguidance"}, **QWEN)
    assert prepared.grammar is None and "no call is enforced" in prepared.headers["X-Grammar-Left-Out"]
    delta = asyncio.run(ReplyReader(prepared.request.reply).finish(xml_call("digit", a=7)))
    assert json.loads(delta["tool_calls"][0]["function"]["arguments"]) == {"a": 7}


def test_beside_an_answer_tools_that_the_engine_cannot_take_are_left_out():
    prepared = prepare({"tools": [DIGIT], "regex": "a", "grammar_engine": "llguidance"}, **QWEN)
    assert prepared.grammar.constraint == tg.Regex("a") and "no tool can be called" in prepared.left_out[0]["reason"]


def test_the_header_and_the_log_line_are_short_and_printable():
    properties = {f"\r\nSet-Cookie: \x7f\x00é🦊{{}}{number}": {"type": "nonsense"} for number in range(30)}
    functions = [
        {"name": f"f{number}", "parameters": {"properties": dict([item])}}
        for number, item in enumerate(properties.items())
    ]
    lines = []
    handler = logger.add(lines.append, format="{message}")
    header = prepare({"functions": functions}).headers["X-Grammar-Left-Out"]
    logger.remove(handler)
    assert header.isascii() and header.isprintable() and len(header) < 2100
    *named, rest = json.loads(header)
    assert (
        named[0]["place"].startswith("/functions/0/parameters/properties/\r\nSet-Cookie")
        and len(named) + rest["more"] == 30
    )
    assert [line for line in lines if header in line]


@pytest.mark.parametrize("engine", ["native", "llguidance"])
@pytest.mark.parametrize("end", [[b"</think>"], [*(bytes([byte]) for byte in b"<</think"), b">\n\n"]])
def test_the_answer_begins_after_the_marker_however_it_is_spelled(engine, end):
    matcher = prepare({"json_schema": {"enum": [1]}, "grammar_engine": engine}, **THINKING).grammar.matcher()
    mask, eos = np.zeros(VOCABULARY.mask_words, np.int32), len(PIECES) - 1

    def allowed():
        matcher.fill_mask(mask)
        tokens = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist()
        assert tokens == [token for token in range(len(PIECES)) if matcher.clone().accept(token)]
        return tokens

    for piece in (b"x", *end):
        assert ord("x") in allowed() and eos not in allowed()
        assert matcher.accept(PIECES.index(piece))
    assert ord("x") not in allowed() and matcher.accept(ord("\n")) and matcher.accept(ord("1"))
    assert eos in allowed() and matcher.can_end()
    matcher.rollback(3)
    assert ord("x") in allowed() and not matcher.can_end()
