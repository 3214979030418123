"""Calls through the hook, in the format of the model's template."""

from __future__ import annotations

import json
from importlib.metadata import distribution

import pytest
from server.clients import PET, PET_TOOL
from server.templates import xml_call

ASK = [{"role": "user", "content": "Add my cat."}]
CAT = {"kind": "cat", "age": 30}
LOOSE_PET_TOOL = {"type": "function", "function": {"name": "add_pet", "parameters": PET}}
# Each model wants an age that the schema forbids.
TURNS = {
    "qwen": ("<think>A cat.</think>\n\n" + xml_call("add_pet", kind="cat", age=305), "Added."),
    "harmony": (
        "<|channel|>analysis<|message|>A cat.<|end|><|start|>assistant<|channel|>commentary to=functions.add_pet "
        '<|constrain|>json<|message|>{"kind": "cat", "age": 305}<|call|>',
        "<|channel|>final<|message|>Added.",
    ),
}
ADD_CAT = xml_call("add_pet", **CAT)


@pytest.fixture
def post(http):
    def post(**fields):
        body = {"messages": ASK, "tools": [LOOSE_PET_TOOL], "temperature": 0, "max_tokens": 100, **fields}
        response = http.post("/v1/chat/completions", json=body)
        assert response.status_code == 200, response.text
        return response

    return post


def choices_in(response):
    events = (line.removeprefix("data: ") for line in response.text.splitlines() if line.startswith("data: {"))
    return [json.loads(event)["choices"][0] for event in events]


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("model", TURNS)
def test_a_tool_loop_under_auto(client, load, model, streamed):
    def chat(messages):
        options = {"model": model, "messages": messages, "temperature": 0, "max_tokens": 150}
        options["extra_body"] = {"tools": [LOOSE_PET_TOOL], "parallel_tool_calls": False}
        if not streamed:
            return client.chat.completions.create(**options).choices[0]
        with client.chat.completions.stream(**options) as stream:
            return stream.get_final_completion().choices[0]

    load(model, TURNS[model][0])
    first = chat(ASK)
    [call] = first.message.tool_calls
    assert (first.message.reasoning_content, first.finish_reason) == ("A cat.", "tool_calls")
    assert (call.function.name, json.loads(call.function.arguments)) == ("add_pet", CAT)
    assert not first.message.content
    load(model, TURNS[model][1])
    second = chat([*ASK, first.message, {"role": "tool", "tool_call_id": call.id, "content": "Pet number 7"}])
    assert (second.message.content, second.finish_reason) == ("Added.", "stop")


def test_an_odd_keyword_is_named_in_the_header_and_the_log(load, post, home):
    load("qwen", ADD_CAT)
    inner = {"type": "object", "properties": {"{x} [/b] <r>": {"type": "string", "pattern": "(a)\\1"}}}
    odd = {"name": "odd", "parameters": {"properties": {"a": inner}}}
    for stream in (False, True):
        response = post(tools=[LOOSE_PET_TOOL, odd], stream=stream)
        [part] = json.loads(response.headers["X-Grammar-Left-Out"])
        assert part["place"] == "/tools/1/parameters/properties/a/properties/{x} [~1b] <r>/pattern"
    assert "/properties/a/properties/{x}" in (home / "log").read_text()


def test_a_custom_tool(load, post):
    load("qwen", xml_call("dial", input="123"))
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "[0-9]{3}"}}
    tools = [{"type": "custom", "custom": {"name": "dial", "format": grammar}}]
    message = post(tools=tools).json()["choices"][0]["message"]
    [call] = message["tool_calls"]
    assert (call["type"], call["custom"]) == ("custom", {"name": "dial", "input": "123"})
    deltas = [
        call for choice in choices_in(post(tools=tools, stream=True)) for call in choice["delta"].get("tool_calls", ())
    ]
    assert "".join(delta["custom"]["input"] for delta in deltas) == "123"
    load("qwen", "Ringing.")
    messages = [*ASK, message, {"role": "tool", "tool_call_id": call["id"], "content": "ok"}]
    assert post(tools=tools, messages=messages).json()["choices"][0]["message"]["content"] == "Ringing."


def test_a_named_function_call(load, post):
    load("qwen", ADD_CAT)
    fields = {"tools": None, "functions": [PET_TOOL["function"]], "function_call": {"name": "add_pet"}}
    choice = post(**fields).json()["choices"][0]
    assert (json.loads(choice["message"]["function_call"]["arguments"]), choice["finish_reason"]) == (
        CAT,
        "function_call",
    )
    choices = choices_in(post(**fields, stream=True))
    assert json.loads("".join(each["delta"].get("function_call", {}).get("arguments", "") for each in choices)) == CAT


def test_the_model_is_shown_no_tools_that_it_may_not_call(load, post):
    def prompt_tokens(**fields):
        last = post(**fields, stream=True, stream_options={"include_usage": True}).text.split("data: ")[-2]
        return json.loads(last)["usage"]["prompt_tokens"]

    load("qwen", "Hello.")
    older = {"tools": None, "functions": [PET_TOOL["function"]], "function_call": "none"}
    assert prompt_tokens() > prompt_tokens(tools=None) == prompt_tokens(tool_choice="none") == prompt_tokens(**older)


def test_a_stop_string_in_the_thinking_or_in_a_call_is_no_error_under_auto(load, post):
    load("qwen", "<think>One moment.</think>" + ADD_CAT)
    assert post(stop=[" moment"]).json()["choices"][0]["message"]["reasoning_content"] == "One"
    choice = post(stop=["age"]).json()["choices"][0]
    assert (choice["message"]["tool_calls"], choice["finish_reason"]) == (None, "stop")
    assert choices_in(post(stop=["age"], stream=True))[-1]["finish_reason"] == "length"


def test_banned_strings_are_served_under_auto(load, post, host):
    load("qwen", "Hello.")
    response = post(banned_strings=["Goodbye"])
    assert response.json()["choices"][0]["message"]["content"] == "Hello."
    is_older = (host.checkout / "backends" / "exllamav2").exists()
    assert ("X-Grammar-Left-Out" in response.headers, "X-Grammar-Engine" in response.headers) == (
        is_older,
        not is_older,
    )


def test_tabbyapis_thinking_budget_holds_under_auto(load, post, host):
    if "reasoning_budget_tokens" not in (host.checkout / "config_sample.yml").read_text():
        pytest.skip("this TabbyAPI has no such setting")
    load("qwen", "<think>one two three four five six seven eight</think>")
    response = post(reasoning_budget_tokens=4, max_tokens=20)
    thinking = response.json()["choices"][0]["message"]["reasoning_content"]
    assert thinking.startswith("one two") and "six" not in thinking and "X-Grammar-Engine" in response.headers
    strict = post(tools=[PET_TOOL], reasoning_budget_tokens=4, reasoning_budget_message="Time.", max_tokens=20)
    assert strict.json()["choices"][0]["message"]["reasoning_content"] == thinking
    response = post(reasoning_budget_tokens=4, reasoning_budget_message="Time.", max_tokens=20)
    written = response.json()["choices"][0]["message"]["reasoning_content"]
    if "constrain_output_now" in distribution("exllamav3").locate_file("exllamav3/generator/job.py").read_text("utf-8"):
        assert "Time." in written and "reasoning_budget_message" in response.headers["X-Grammar-Left-Out"]
    else:  # TabbyAPI could write no message, so nothing is given up for it.
        assert written == thinking and "X-Grammar-Engine" in response.headers


def test_a_call_may_end_the_thinking_where_tabbyapi_reads_it_so(load, post, host):
    if "tool_calls_in_reasoning" not in (host.checkout / "config_sample.yml").read_text():
        pytest.skip("this TabbyAPI has no such setting")
    load("tags", f"<think>A cat.[TOOL_CALLS]add_pet[ARGS]{json.dumps(CAT)}")
    message = post().json()["choices"][0]["message"]
    assert (message["reasoning_content"], json.loads(message["tool_calls"][0]["function"]["arguments"])) == (
        "A cat.",
        CAT,
    )


def test_validate_checks_tools_in_the_models_format(load, http):
    load("qwen")
    tool = {
        "name": "f",
        "strict": True,
        "parameters": {"properties": {"a": {"const": "</parameter>"}}, "required": ["a"]},
    }
    assert http.post("/v1/grammar/validate", json={"tools": [tool]}).status_code == 400
    assert http.post("/v1/grammar/validate", json={"tools": [PET_TOOL]}).json()["valid"]
