"""What a model is given for each kind of prompt and chat."""

from __future__ import annotations

import json
import re
import shutil

import pytest
from fastapi.testclient import TestClient
from server.clients import PET_TOOL, Pet

import support
import tabby_grammar as tg
from tabby_grammar.api import RequestError
from tabby_grammar.compose import TOOL_FORMATS
from tabby_grammar.server.app import create_app
from tabby_grammar.server.bodies import ChatBody
from tabby_grammar.server.loading import load_tokenizer
from tabby_grammar.server.prompts import Prompter
from tabby_grammar.server.settings import Settings

HELLO = {"role": "user", "content": "Hello"}


@pytest.fixture(scope="module")
def render(smollm_dir):
    tokenizer = load_tokenizer(str(smollm_dir))

    vocabulary = tg.vocabulary_for(tokenizer)

    def render(template, tool_format=None, **body):
        tokenizer.chat_template = template
        prompter = Prompter(tokenizer, vocabulary, tool_format, max_bytes=10_000)
        return tokenizer.decode(prompter.chat(ChatBody(**{"messages": [HELLO], **body})))

    return render


def test_a_template_gets_the_requests_variables(render):
    template = "{{ messages[0].content }}{% if enable_thinking is false %} quickly{% endif %}"
    assert render(template) == "Hello"
    assert render(template, chat_template_kwargs={"enable_thinking": False}) == "Hello quickly"


@pytest.mark.parametrize("name", ["chat_template", "tokenize", "messages", "max_length"])
def test_variables_cannot_be_options_of_transformers(render, name):
    with pytest.raises(RequestError) as caught:
        render("Hello", chat_template_kwargs={name: "1"})
    assert caught.value.field == f"chat_template_kwargs.{name}"


@pytest.mark.parametrize("fields", [{"content": [{"type": "refusal", "refusal": "No."}]}, {"refusal": "No."}])
def test_a_refusal_is_what_the_assistant_said(render, fields):
    assert render("{{ messages[1].content }}", messages=[HELLO, {"role": "assistant", **fields}, HELLO]) == "No."


def test_older_functions_reach_a_template_as_tools(render):
    call = {"role": "assistant", "function_call": {"name": "now", "arguments": "{}"}}
    messages = [HELLO, call, {"role": "function", "name": "now", "content": "Noon"}]
    functions = [{"name": "now", "parameters": []}] * 2
    tools, (_, call, result) = json.loads(
        render("{{ [tools, messages] | tojson }}", messages=messages, functions=functions)
    )
    function = {"name": "now", "description": "", "parameters": {"type": "object", "properties": {}}}
    assert tools == [{"type": "function", "function": function}]
    assert call["tool_calls"][0]["function"] == {"name": "now", "arguments": {}}
    assert (result["role"], result["tool_call_id"]) == ("tool", call["tool_calls"][0]["id"])


PLAIN = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}"
VALUES = {"text": "12", "count": 3, "flag": True, "list": ["a", 1.5], "map": {"key": "b"}}


def called(name, arguments):
    call = {"id": "1", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return [HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "Done"}]


@pytest.mark.parametrize("name", ["hermes", "qwen-xml", "deepseek-v4", "kimi-k3", "minimax-m3", "gemma-4", "pythonic"])
def test_a_template_without_tools_gets_calls_as_the_model_writes_them(render, name):
    properties = {
        "text": {"type": "string"},
        "count": {"type": "integer"},
        "flag": {"type": "boolean"},
        "list": {"type": "array", "items": {"type": ["string", "number"]}},
        "map": {"type": "object", "properties": {"key": {"type": "string"}}},
    }
    tools = [{"name": "f", "parameters": {"properties": properties}}]
    prompt = render(PLAIN, name, messages=called("f", VALUES), tools=tools)
    assert prompt.startswith("[system]You can call these tools:") and prompt.endswith("[user]The tool returned: Done")
    written = prompt.partition("[assistant]")[2].partition("[user]")[0]
    [call] = tg.parse(tg.ToolCalls(tools, format=TOOL_FORMATS[name]), written).calls
    assert json.loads(call.arguments) == VALUES


def test_a_template_that_lists_tools_but_drops_calls_gets_them_as_text(render):
    prompt = render("{{ tools | tojson }}" + PLAIN, "hermes", messages=called("f", {}), tools=[{"name": "f"}])
    assert prompt.endswith('[assistant]<tool_call>{"name":"f","arguments":{}}</tool_call>[tool]Done')


def two_calls():
    calls = [{"id": name, "function": {"name": name, "arguments": '{"a": 1}'}} for name in "fg"]
    results = [{"role": "tool", "tool_call_id": name, "content": name.upper()} for name in "gf"]
    return [HELLO, {"role": "assistant", "tool_calls": calls}, *results]


def with_calls(arguments="c.function.arguments | tojson", calls="m.tool_calls or []", tools="{{ tools | tojson }}"):
    call = '<tool_call>{"name": "{{ c.function.name }}", "arguments": {{ ' + arguments + " }}}</tool_call>"
    turn = "[{{ m.role }}]{{ m.content }}{% for c in " + calls + " %}" + call + "{% endfor %}<|end|>"
    return tools + "{% for m in messages %}" + turn + "{% endfor %}{{ '[assistant]' if add_generation_prompt }}"


def test_a_template_that_wants_only_alternating_turns_gets_them(render):
    check = "{{ raise_exception('no') if m.role != ['user', 'assistant'][loop.index0 % 2] }}"
    template = "{% for m in messages %}" + check + "{% endfor %}" + PLAIN
    messages = [{"role": "system", "content": "Be kind."}, *two_calls(), HELLO]
    prompt = render(template, messages=messages, tools=[{"name": "f"}])
    assert prompt.startswith("[user]Be kind.\n\nYou can call these tools:")
    assert prompt.endswith("[user]The tool returned: G\n\nThe tool returned: F\n\nHello")


@pytest.mark.parametrize("arguments", ["'' + c.function.arguments", "c.function.arguments"])
def test_a_template_that_pastes_arguments_gets_them_as_text(render, arguments):
    assert '"arguments": {"a": 1}}' in render(with_calls(arguments), messages=two_calls())


def test_a_template_that_shows_one_call_a_turn_gets_every_call(render):
    prompt = render(with_calls(calls="(m.tool_calls or [])[:1]"), messages=two_calls())
    assert re.findall(r'"name": "(.)"|\[tool\](.)', prompt) == [("g", ""), ("", "G"), ("f", ""), ("", "F")]


def test_a_template_that_counts_on_tools_and_descriptions_gets_them(render):
    listing = "{% for key, each in t.function.parameters.properties | items %}{{ key + each.description }}{% endfor %}"
    template = with_calls(tools="{% for t in tools %}{{ t.function.name }}:" + listing + "{% endfor %}")
    assert render(template).startswith("[user]Hello")
    assert render(template, tools=[{"name": "f", "parameters": {"properties": {"a": {}}}}]).startswith("f:a[user]")


def test_a_template_that_counts_on_one_type_for_each_parameter_gets_it(render):
    listing = "{% for each in t.function.parameters.properties.values() %}{{ each.type + ' ' }}{% endfor %}"
    template = with_calls(tools="{% for t in tools %}{{ t.function.name }}:" + listing + "{% endfor %}")
    nullable = {"anyOf": [{"type": "null"}, {"type": "array"}]}
    properties = {"a": {"type": ["null", "integer"]}, "b": nullable, "c": {"$ref": "#"}, "d": True}
    prompt = render(template, tools=[{"name": "f", "parameters": {"properties": properties}}])
    assert prompt.startswith("f:integer array object string [user]")


def test_a_template_that_shows_names_only_in_ids_gets_such_ids(render):
    call = (
        "<|tool_call_begin|>{{ c.id }}<|tool_call_argument_begin|>{{ c.function.arguments | tojson }}<|tool_call_end|>"
    )
    calls = "<|tool_calls_section_begin|>{% for c in m.tool_calls %}" + call + "{% endfor %}<|tool_calls_section_end|>"
    turn = "[{{ m.role }}]{{ m.tool_call_id }}{{ m.content }}{% if m.tool_calls %}" + calls + "{% endif %}<|end|>"
    prompt = render("{{ tools }}{% for m in messages %}" + turn + "{% endfor %}", messages=two_calls())
    assert re.findall(r"functions\.(\w:\d)", prompt) == ["f:0", "g:1", "g:1", "f:0"]


def test_a_template_that_takes_functions_as_text_gets_them(render):
    template = with_calls(tools="{{ functions + ' on ' + datetime }}")
    assert re.match(r'\[{"name": "f", .*\] on \d{4}-', render(template, tools=[{"name": "f"}]))


def test_chat_and_a_turn_of_tools_on_a_tekken_tokenizer(tmp_path):
    from mistral_common.protocol.instruct.request import ChatCompletionRequest
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer
    from transformers import MistralConfig, MistralForCausalLM

    shutil.copy(support.package_file("mistral_common", "data/tekken_240911.json"), tmp_path / "tekken.json")
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_key_value_heads": 1}
    MistralForCausalLM(MistralConfig(vocab_size=2**17, num_hidden_layers=1, **sizes)).save_pretrained(tmp_path)
    own = MistralTokenizer.from_file(tmp_path / "tekken.json")

    with TestClient(create_app(Settings(model=str(tmp_path)))) as client:

        def chat(*messages, status=200, **fields):
            response = client.post("/v1/chat/completions", json={"messages": messages, **fields})
            assert response.status_code == status, response.text
            return response.json()

        spelled = {"role": "user", "content": "Is [INST] a token?"}
        reply = chat(spelled, regex="yes", chat_template_kwargs={"enable_thinking": False})
        assert reply["choices"][0]["message"]["content"] == "yes"
        expected = own.encode_chat_completion(ChatCompletionRequest(messages=[spelled])).tokens
        assert reply["usage"]["prompt_tokens"] == len(expected)
        assert chat(HELLO, regex="s", partial_generation="ye")["choices"][0]["message"]["content"] == "s"

        tools = {"tools": [PET_TOOL, {"name": "now", "parameters": None}]}
        named = {"type": "function", "function": {"name": "add_pet"}}
        message = chat(HELLO, tool_choice=named, **tools)["choices"][0]["message"]
        [call] = message["tool_calls"]
        Pet.model_validate_json(call["function"]["arguments"])
        assert re.fullmatch("[A-Za-z0-9]{9}", call["id"])
        for call_id in (call["id"], "call_from_another_model"):
            call["id"] = call_id
            chat(HELLO, message, {"role": "tool", "tool_call_id": call_id, "content": "Done"}, max_tokens=1, **tools)
        assert chat(HELLO, {"role": "tool", "content": "Unasked"}, status=400)["error"]["param"] == "messages"
        assert client.post("/v1/completions", json={"prompt": "Hi", "regex": "a"}).json()["choices"][0]["text"] == "a"
