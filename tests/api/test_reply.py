"""Sorting generated text, wherever the stream happens to be cut."""

from __future__ import annotations

import asyncio
import re
import time

import pytest

from tabby_grammar.api import ReplyReader, read_request

TOOLS = {"tools": [{"type": "function", "function": {"name": "f", "parameters": {"properties": {"x": {}}}}}]}
THINKS = {"grammar_options": {"reasoning": True}}
CALL = '{"name": "f", "arguments": {"x": "</tool_call>"}}'
TAGGED = f"<tool_call>{CALL}</tool_call>"


@pytest.mark.parametrize("size", [1, 3, 1000])
@pytest.mark.parametrize(
    ("body", "options", "text", "thinking", "content", "calls"),
    [
        ({}, {}, " plain <think> text", "", " plain <think> text", 0),
        (THINKS, {}, "\n<think>a </thin b</think>\n\nanswer", "a </thin b", "answer", 0),
        ({"regex": " yes"}, {"in_reasoning": True}, "so</think>\n\n yes", "so", " yes", 0),
        ({"regex": " yes"}, {"in_reasoning": True}, "so</think>\n\n y", "so", " y", 0),
        ({"regex": "yes| yellow"}, {"in_reasoning": True}, "so</think>\n yes", "so", "yes", 0),
        ({"guided_choice": ["\n", "a"]}, {"in_reasoning": True}, "so</think>\n\n", "so", "\n", 0),
        ({**TOOLS, "regex": "a"}, {"in_reasoning": True}, f"so</think>\n{TAGGED}", "so", "", 1),
        (THINKS, {}, " <thin ice", "", " <thin ice", 0),
        (THINKS, {}, "<thi", "", "<thi", 0),
        ({}, {"in_reasoning": True}, "cut off </thi", "cut off </thi", "", 0),
        (TOOLS, {}, "a < b <tool", "", "a < b <tool", 0),
        (TOOLS, {}, f"Let me see.{TAGGED}\n{TAGGED}", "", "Let me see.", 2),
        (TOOLS, {}, TAGGED[:30], "", TAGGED[:30], 0),
        (TOOLS, {}, f"Let me see.{TAGGED}\n{TAGGED[:40]}", "", "Let me see.", 1),
        (TOOLS, {}, f"{TAGGED}{TAGGED}<tool_\ufffd", "", "", 2),
        ({**TOOLS, "json_schema": True}, {"tool_format": "json"}, f"[{CALL}, 3]", "", f"[{CALL}, 3]", 0),
        (TOOLS, {"in_reasoning": True}, f"why <tool_call></think> {TAGGED}", "why <tool_call>", "", 1),
        (TOOLS, {"tool_format": "json"}, f" [{CALL}]", "", "", 1),
        (TOOLS, {"tool_format": "json"}, f"like {CALL}", "", f"like {CALL}", 0),
        ({**TOOLS, "regex": ".*"}, {}, f"like {TAGGED}", "", f"like {TAGGED}", 0),
        ({**TOOLS, "json_schema": True}, {"tool_format": "json"}, '{"a": 1}', "", '{"a": 1}', 0),
    ],
)
def test_deltas(body, options, text, thinking, content, calls, size):
    request = read_request(body, **options)
    reader = ReplyReader(reasoning=request.reasoning, tool_calls=request.tool_calls)
    deltas = [reader.feed(text[start : start + size]) for start in range(0, len(text), size)]
    deltas.append(asyncio.run(reader.finish()))

    assert "".join(delta.get("reasoning_content", "") for delta in deltas) == thinking
    assert "".join(delta.get("content", "") for delta in deltas) == content
    functions = [call["function"] for call in deltas[-1].get("tool_calls", ())]
    assert functions == [{"name": "f", "arguments": '{"x": "</tool_call>"}'}] * calls


def test_words_are_not_held_back():
    reader = ReplyReader(tool_calls=read_request(TOOLS).tool_calls)
    assert reader.feed("Hello <") == {"content": "Hello "}
    assert reader.feed("3") == {"content": "<3"}


def calls_in(text, tool_format):
    reader = ReplyReader(tool_calls=read_request(TOOLS, tool_format=tool_format).tool_calls)
    return asyncio.run(reader.finish(text)).get("tool_calls", [])


@pytest.mark.parametrize(
    ("tool_format", "opening", "call", "separator"),
    [
        ("hermes", "", TAGGED, "\n"),
        ("llama3", "<|python_tag|>", CALL.replace("arguments", "parameters"), "; "),
        ("mistral", "[TOOL_CALLS][", CALL[:-1] + ', "id": "abcDEF234"}', ", "),
        ("mistral-v13", "", '[TOOL_CALLS]f[ARGS]{"x": "}"}', ""),
        ("json", "[", CALL, ","),
    ],
)
def test_wherever_a_reply_is_cut_off_the_finished_calls_are_kept(tool_format, opening, call, separator):
    first = opening + call
    text = first + separator + call
    counts = [len(calls_in(text[:length], tool_format)) for length in range(len(text) + 1)]
    assert counts == [0] * len(first) + [1] * len(separator + call) + [2]


def test_ids_are_the_models_own_or_ones_that_mistrals_template_takes():
    with_id, without = "[TOOL_CALLS]f[CALL_ID]abcDEF234[ARGS]{}", "[TOOL_CALLS]f[ARGS]{}"
    ids = [call["id"] for call in calls_in(with_id + with_id + without, "mistral-v13")]
    assert ids[0] == "abcDEF234" and len(set(ids)) == 3
    assert all(re.fullmatch("[A-Za-z0-9]{9}", each) for each in ids)


def test_an_answer_that_cannot_begin_with_whitespace_streams_after_thinking():
    reader = ReplyReader(reasoning=read_request({"regex": "a+"}, in_reasoning=True).reasoning)
    delta, deadline = reader.feed("</think>\n\naa"), time.monotonic() + 60
    while not delta and time.monotonic() < deadline:
        time.sleep(0.01)
        delta = reader.feed("")
    assert delta == {"content": "aa"}
