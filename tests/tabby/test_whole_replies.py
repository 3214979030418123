"""What a model writes under a constraint reaches the client whole, and in the right field."""

from __future__ import annotations

import json

import pytest
from openai.types.chat.chat_completion import Choice
from server.clients import PET_TOOL

ASK = [{"role": "user", "content": "Go on."}]
NOTE = {"type": "object", "properties": {"note": {"type": "string"}}, "required": ["note"]}
CAT = '{"kind": "cat", "age": 3}'


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    """The one choice of a chat reply, as the openai client puts it together."""

    def chat(messages=ASK, max_tokens=150, tools=None, **fields):
        options = {"model": "", "messages": messages, "max_tokens": max_tokens, "temperature": 0, "extra_body": fields}
        if tools:
            options["tools"] = tools
        if request.param == "whole":
            return client.chat.completions.create(**options).choices[0]
        chunks = [chunk.choices[0] for chunk in client.chat.completions.create(**options, stream=True)]
        deltas = [chunk.delta.model_dump() for chunk in chunks]
        message = {key: "".join(d.get(key) or "" for d in deltas) or None for key in ("content", "reasoning_content")}
        calls = {}
        for call in (call for delta in deltas for call in delta["tool_calls"] or ()):
            if calls.setdefault(call["index"], call) is not call:
                calls[call["index"]]["function"]["arguments"] += call["function"]["arguments"]
        message["tool_calls"] = list(calls.values()) or None
        logprobs = [entry.model_dump() for chunk in chunks if chunk.logprobs for entry in chunk.logprobs.content]
        return Choice.construct(message=message, finish_reason=chunks[-1].finish_reason, logprobs={"content": logprobs})

    return chat


def parts(choice) -> tuple:
    return choice.message.reasoning_content, choice.message.content, choice.finish_reason


@pytest.mark.parametrize(
    ("before", "fields", "thinking"),
    [
        ("", {}, None),
        ("Hm.</think>", {"response_prefix": "<think>"}, "Hm."),
        ("<think>Hm.</think>\n\n", {"grammar_options": {"reasoning": True}}, "Hm."),
    ],
    ids=["at once", "thinking opened by the prompt", "thinking opened by the model"],
)
def test_markers_inside_an_answer_stay_there(load, chat, before, fields, thinking):
    answer = '{"note": "a <think> b </think> c [TOOL_CALLS] d"}'
    load("tags", before + answer)
    assert parts(chat(json_schema=NOTE, **fields)) == (thinking, answer, "stop")


@pytest.mark.parametrize("engine", ["native", "llguidance"])
def test_an_end_of_thinking_that_is_spelled_in_several_tokens(load, chat, engine):
    load("tags", "Hm.</th\0ink>\n\n12345")
    assert parts(chat(regex="[0-9]{3}", response_prefix="<think>", grammar_engine=engine)) == ("Hm.", "123", "stop")


def test_markers_inside_arguments_stay_there(load, chat):
    arguments = '{"note": "a <think> b [TOOL_CALLS] c"}'
    load("tags", f"[TOOL_CALLS]jot[ARGS]{arguments}")
    choice = chat(tools=[{"type": "function", "function": {"name": "jot", "parameters": NOTE}}], tool_choice="required")
    assert [call.function.arguments for call in choice.message.tool_calls] == [arguments]


def test_logprobs_are_those_of_the_answer(load, chat, host):
    if host.container == "exllamav2":
        pytest.skip("TabbyAPI gives no chat logprobs on ExLlamaV2")
    load("tags", "Hm.</think>one two")
    for _ in range(10):  # TabbyAPI merges some chunks, differently each time.
        choice = chat(regex="one two", response_prefix="<think>", logprobs=1, top_logprobs=1)
        assert [entry.token for entry in choice.logprobs.content] == ["one", " two"]


def test_the_header_that_the_operator_suppresses_is_left_out(load, chat, host):
    if "reasoning_suppress_header" not in (host.checkout / "config_sample.yml").read_text():
        pytest.skip("this TabbyAPI has no such setting")
    load("tags", "thought\nHm.</think>yes")
    assert parts(chat(regex="yes", response_prefix="<think>")) == ("Hm.", "yes", "stop")


def test_stop_at_after_thinking(load, chat):
    load("tags", "<think>Hm.</think>ab;cd")
    assert parts(chat(regex="ab;|ab;cd", stop_at=";", grammar_options={"reasoning": True})) == ("Hm.", "ab;", "stop")


@pytest.mark.parametrize("written", ["[CALL_ID]a1B2c3D4e", ""])
def test_a_mistral_call_id_suits_the_next_turn(load, chat, written):
    load("tags", f"[TOOL_CALLS]add_pet{written}[ARGS]{CAT}")
    [call] = chat(tools=[PET_TOOL]).message.tool_calls
    assert len(call.id) == 9 and call.id.endswith(written[-9:])
    asked = {"role": "assistant", "tool_calls": [call.model_dump()]}
    load("tags", "Done.")
    reply = chat([*ASK, asked, {"role": "tool", "tool_call_id": call.id, "content": "ok"}], tools=[PET_TOOL])
    assert reply.message.content == "Done."


def test_a_finished_call_survives_a_second_that_is_cut_off(load, chat):
    load("tags", f"[TOOL_CALLS]add_pet[ARGS]{CAT}" * 2)
    choice = chat(tools=[PET_TOOL], tool_choice="required", max_tokens=26)
    first, *streamed = choice.message.tool_calls
    assert first.function.arguments == CAT and all(CAT.startswith(call.function.arguments) for call in streamed)
    assert choice.finish_reason == "length"


@pytest.mark.parametrize("text", ["ok 🦊", "안녕하세요"])
def test_a_last_character_of_several_tokens(load, chat, text):
    load("tags", text)
    assert parts(chat(guided_choice=[text, "no"])) == (None, text, "stop")


@pytest.mark.parametrize(("model", "max_tokens"), [("tags", 14), ("tags", 530), ("drafting", 20)])
def test_an_endless_answer_finishes_within_max_tokens(load, http, model, max_tokens):
    """TabbyAPI requeues an ExLlamaV3 job after each 256 tokens."""
    load(model, '{"note": "' + " ".join(map(str, range(max_tokens // 2))))
    options = {"finish_within_max_tokens": True}
    body = {"prompt": "Go:", "json_schema": NOTE, "max_tokens": max_tokens, "grammar_options": options}
    choice = http.post("/v1/completions", json={**body, "temperature": 0}).json()["choices"][0]
    assert choice["finish_reason"] == "stop"
    assert max_tokens / 5 < len(json.loads(choice["text"])["note"]) < max_tokens


@pytest.fixture(scope="module", params=["harmony", "muse"])
def family(request, host):
    if "muse_glimmer" not in (host.checkout / "config_sample.yml").read_text():
        pytest.skip("this TabbyAPI knows no channels")
    return request.param


# How each family opens its thinking, goes on to the next message, and opens its answer.
CHANNELS = {
    "harmony": ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"),
    "muse": (" to=self<|message|>", "<|eom|><|start|>assistant", " to=user<|message|>"),
}


@pytest.mark.parametrize("engine", ["native", "llguidance"])
def test_the_answer_is_in_the_final_channel(load, chat, family, engine):
    think, then, final = CHANNELS[family]
    answer = '{"note": "a <|end|> b <|eom|> c <|message|> d"}'
    fields = {"json_schema": NOTE, "grammar_engine": engine, "grammar_options": {"key_order": "schema"}}
    load(family, f"{think}Not {{JSON}} yet.{then}{final}{answer}")
    assert parts(chat(**fields)) == ("Not {JSON} yet.", answer, "stop")
    load(family, final + answer)
    assert parts(chat(**fields)) == (None, answer, "stop")


def test_the_answers_header_may_take_its_other_form(load, chat, family):
    load(family, {"harmony": "<|channel|>final <|constrain|>json<|message|>", "muse": "<|message|>"}[family] + CAT)
    assert parts(chat(response_format={"type": "json_object"})) == (None, CAT, "stop")


def test_a_prompt_may_have_opened_a_channel(load, chat, family):
    think, then, final = CHANNELS[family]
    load(family, f"{think}Well, hm.{then}{final} yes")
    assert parts(chat(regex=" yes", response_prefix=f"{think}Well,")) == (" hm.", " yes", "stop")
    assert parts(chat(regex=" yes", response_prefix=f"{think}Well, hm.{then}{final}")) == (None, " yes", "stop")


def test_thinking_in_a_channel_takes_a_budget_or_is_skipped(load, chat, family):
    load(family, CHANNELS[family][0] + "one two three four five six seven eight nine ten")
    thinking, *rest = parts(chat(regex="yes", grammar_options={"reasoning": {"budget": 8}}))
    assert thinking.startswith("one two") and "nine" not in thinking and rest == ["yes", "stop"]
    assert parts(chat(regex="yes", grammar_options={"reasoning": False})) == (None, "yes", "stop")


def test_stop_at_in_the_final_channel(load, chat, family):
    think, then, final = CHANNELS[family]
    load(family, f"{think}Hm.{then}{final}ab;cd")
    assert parts(chat(regex="ab;|ab;cd", stop_at=";")) == ("Hm.", "ab;", "stop")


def test_a_free_reply_in_channels_is_left_to_tabbyapi(load, chat, family):
    think, then, final = CHANNELS[family]
    load(family, f"{think}Hm.{then}{final}Hello.")
    assert parts(chat()) == ("Hm.", "Hello.", "stop")


def test_a_prefix_without_a_header_is_refused_only_where_it_must_be(load, http, family):
    load(family, "Hi.")
    body = {"messages": ASK, "response_prefix": "{", "max_tokens": 2}
    refused = http.post("/v1/chat/completions", json={**body, "regex": "a"})
    assert (refused.status_code, refused.json()["error"]["param"]) == (400, "response_prefix")
    assert http.post("/v1/chat/completions", json=body).status_code == 200
    served = http.post("/v1/chat/completions", json={**body, "tools": [{"name": "now"}]})
    assert served.status_code == 200 and "no call is enforced" in served.headers["X-Grammar-Left-Out"]
