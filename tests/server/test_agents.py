"""Tool loops and /v1/responses under real clients. The model writes Qwen's XML, and its forward pass is scripted."""

from __future__ import annotations

import asyncio
import json
import socket
import threading
from types import SimpleNamespace

import openai
import pytest
import uvicorn
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter
from server.clients import KEY, PET, PET_TOOL, Pet
from server.templates import QWEN_TOKENS, QWEN_XML, xml_call
from tabby.parrot import SCRIPT, Parrot, make_parrot

from tabby_grammar.server.app import create_app
from tabby_grammar.server.prompts import Prompter
from tabby_grammar.server.settings import Settings

ASK = [{"role": "user", "content": "Add my cat."}]
CAT = {"kind": "cat", "age": 3}
ADD_CAT = xml_call("add_pet", **CAT)
FLAT_PET_TOOL = {"type": "function", **PET_TOOL["function"]}
SUM = {"syntax": "lark", "definition": 'start: INT ("+" INT)*\n%import common.INT'}


@pytest.fixture(scope="module")
def folder(smollm_dir, tmp_path_factory):
    folder = tmp_path_factory.mktemp("agents") / "model"
    make_parrot(folder, smollm_dir, QWEN_TOKENS, QWEN_XML)
    return folder


@pytest.fixture(scope="module")
def url(folder):
    from rigs import exllamav3 as rig

    def from_config(config):
        model = rig.cpu_model(config, Parrot(folder))
        model.load = model.unload = lambda: None
        return model

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("exllamav3.Model", SimpleNamespace(from_config=from_config))
        patch.setattr("exllamav3.Cache", rig.CpuCache)
        app = create_app(Settings(model=str(folder), runner="exllamav3", api_key=KEY, context_length=1024))
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, loop="asyncio"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.should_exit = True
        thread.join()


@pytest.fixture
def says(folder):
    return lambda script: (folder / SCRIPT).write_bytes(script.encode())


@pytest.fixture
def prompts(monkeypatch):
    """The prompts that the model has been given."""
    seen, encode = [], Prompter._encode

    def record(self, text, *args, **kwargs):
        seen.append(text)
        return encode(self, text, *args, **kwargs)

    monkeypatch.setattr(Prompter, "_encode", record)
    return seen


@pytest.fixture(params=[False, True], ids=["whole", "streamed"])
def streamed(request):
    return request.param


@pytest.fixture
def respond(client, streamed):
    """A response, checked against the client's own types."""

    def respond(**options):
        if not streamed:
            return Response.model_validate(
                client.responses.with_raw_response.create(model="any", **options).http_response.json()
            )
        with client.responses.stream(model="any", **options) as stream:
            events = [
                TypeAdapter(ResponseStreamEvent).validate_python(event.to_dict(warnings=False)) for event in stream
            ]
        assert [event.sequence_number for event in events] == list(range(len(events)))
        response = events[-1].response
        for item in response.output:
            text = "".join(
                event.delta for event in events if event.type.endswith(".delta") and event.item_id == item.id
            )
            assert text == (
                item.content[0].text if hasattr(item, "content") else getattr(item, "input", None) or item.arguments
            )
        return response

    return respond


@pytest.fixture
def add_pet(says, prompts):
    """A tool. The model calls it, and answers once it has run."""
    added = []

    def add_pet(kind: str, age: int) -> str:
        """Add a pet."""
        added.append({"kind": kind, "age": age})
        says("Added.")
        return "Pet number 7"

    says(f"<think>A cat.</think>\n\n{ADD_CAT}")
    yield add_pet
    assert added == [CAT]
    assert f"A cat.\n</think>\n\n{ADD_CAT}<|im_end|>\n<|im_start|>tool\nPet number 7" in prompts[-1]


def test_a_tool_loop_with_the_openai_client(respond, add_pet):
    first = respond(input=ASK, tools=[FLAT_PET_TOOL])
    thought, call = first.output
    assert (thought.content[0].text, call.name) == ("A cat.", "add_pet")
    assert 0 < first.usage.output_tokens_details.reasoning_tokens < first.usage.output_tokens
    result = {"type": "function_call_output", "call_id": call.call_id, "output": add_pet(**json.loads(call.arguments))}
    assert respond(input=[*ASK, *first.output, result], tools=[FLAT_PET_TOOL]).output_text == "Added."


def test_a_tool_loop_in_chat(client, add_pet, streamed):
    def chat(messages):
        if not streamed:
            return client.chat.completions.create(model="any", messages=messages, tools=[PET_TOOL]).choices[0]
        with client.chat.completions.stream(model="any", messages=messages, tools=[PET_TOOL]) as stream:
            return stream.get_final_completion().choices[0]

    first = chat(ASK)
    [call] = first.message.tool_calls
    assert first.finish_reason == "tool_calls"
    result = {"role": "tool", "tool_call_id": call.id, "content": add_pet(**json.loads(call.function.arguments))}
    assert chat([*ASK, first.message, result]).message.content == "Added."


@pytest.fixture
def environment(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")


def test_a_tool_loop_with_pydantic_ai(environment, add_pet, streamed):
    from pydantic_ai import Agent

    async def run():
        async with Agent("openai:any", instructions="Be brief.", tools=[add_pet]) as agent:
            if not streamed:
                return (await agent.run("Add my cat.")).output
            async with agent.run_stream("Add my cat.") as result:
                return await result.get_output()

    assert asyncio.run(run()) == "Added."


def test_a_tool_loop_with_openai_agents(environment, add_pet, streamed):
    import agents

    agents.set_tracing_disabled(True)
    agent = agents.Agent(name="Keeper", instructions="Be brief.", tools=[agents.function_tool(add_pet)])

    async def run():
        async with openai.AsyncOpenAI() as client:  # Its shared one would outlive this event loop.
            agents.set_default_openai_client(client, use_for_tracing=False)
            if not streamed:
                return await agents.Runner.run(agent, "Add my cat.")
            result = agents.Runner.run_streamed(agent, "Add my cat.")
            async for _ in result.stream_events():
                pass
            return result

    assert asyncio.run(run()).final_output == "Added."


def test_text_format(client, says, prompts):
    says('{"kind": "cat", "age": 305}')
    rules = {"instructions": "Be brief.", "input": [{"role": "developer", "content": "Use JSON."}, *ASK]}
    assert client.responses.parse(model="any", text_format=Pet, **rules).output_parsed == Pet(kind="cat", age=30)
    assert prompts[-1].startswith("<|im_start|>system\nBe brief.\n\nUse JSON.<|im_end|>")


def test_effort_reaches_the_template(respond, says):
    says("Hm.</think>Yes.")
    response = respond(input="Well?", reasoning={"effort": "low"})
    assert [item.content[0].text for item in response.output] == ["Hm.", "Yes."]


def test_with_effort_a_model_may_open_its_thinking_before_a_format(respond, says):
    says('<think>Hm.</think>{"a": 1}')
    options = {"reasoning": {"effort": "low"}, "extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}
    response = respond(input="Well?", text={"format": {"type": "json_object"}}, **options)
    assert [item.content[0].text for item in response.output] == ["Hm.", '{"a": 1}']


def test_a_reply_that_is_cut_off_is_incomplete(respond, says):
    says("one two three four")
    response = respond(input="Count.", max_output_tokens=2)
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (response.output[0].status, response.output_text) == ("incomplete", "one two")


def test_a_finished_call_is_complete_though_the_next_is_cut_off(respond, says, streamed):
    says(ADD_CAT)
    length = respond(input=ASK, tools=[FLAT_PET_TOOL]).usage.output_tokens
    says(ADD_CAT + ADD_CAT)
    response = respond(input=ASK, tools=[FLAT_PET_TOOL], max_output_tokens=2 * length - 8)
    assert [item.status for item in response.output] == ["completed", "incomplete"][: 1 + streamed]


@pytest.mark.parametrize(
    ("fields", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "keeps nothing"),
        ({"conversation": "conv_1"}, "conversation", "keeps nothing"),
        ({"background": True}, "background", "keeps nothing"),
        ({"prompt": {"id": "pmpt_1"}}, "prompt", "keeps nothing"),
        ({"input": [*ASK, {"id": "msg_1"}]}, "input.1", "keeps nothing"),
        ({"input": [{"type": "function_call_output", "output": "a"}]}, "input.0", "call_id"),
        ({"input": [{"role": "user", "content": [{"type": "input_image"}]}]}, "input.0.content.0.type", "input_text"),
        ({"input": []}, "input", "nothing to answer"),
        ({"input": "a " * 2000}, "input", "no room"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "tools", "type"),
        (
            {"text": {"format": {"type": "json_schema", "schema": {**PET, "required": 1}}}},
            "text.format.schema",
            "required",
        ),
        ({"response_format": {"type": "json_object"}}, "response_format", "text.format"),
    ],
)
def test_refusals(http, fields, param, words):
    response = http.post("/v1/responses", json={"input": "Hi", "stream": True, **fields})
    error = response.json()["error"]
    assert (response.status_code, error["param"]) == (400, param) and words in error["message"]


def test_nothing_is_stored(client, says):
    says("Hi.")
    response = client.responses.create(model="any", input="Hi", store=True)
    assert response.store is False
    with pytest.raises(openai.NotFoundError, match="keeps nothing"):
        client.responses.retrieve(response.id)


def test_a_failure_ends_a_stream_with_an_error(client, monkeypatch):
    monkeypatch.setattr(Parrot, "__call__", lambda *_: 1 / 0)
    with pytest.raises(openai.APIError, match="generation failed"):
        list(client.responses.create(model="any", input="Hi", stream=True))


def test_arguments_stream_as_json_while_they_are_written(client, says):
    says(f"Two.\n{ADD_CAT}\n{ADD_CAT}")
    chunks = client.chat.completions.create(model="any", messages=ASK, tools=[PET_TOOL], stream=True)
    calls = [call for chunk in chunks for call in chunk.choices[0].delta.tool_calls or ()]
    for index in range(2):
        first, *rest = (call for call in calls if call.index == index)
        assert first.id and first.function.name == "add_pet" and len(rest) > 2 and not any(call.id for call in rest)
        assert json.loads("".join(call.function.arguments for call in (first, *rest))) == CAT


def test_under_auto_a_call_fits_its_schema_and_the_odd_keyword_is_named(http, says):
    says(xml_call("add_pet", kind="cat", age=305))
    odd = {"name": "odd", "parameters": {"properties": {"a\r\n\u00e9": {"type": "string", "pattern": "(a)\\1"}}}}
    tools = [{"name": "add_pet", "parameters": PET}, odd]
    response = http.post("/v1/chat/completions", json={"messages": ASK, "tools": tools, "parallel_tool_calls": False})
    [call] = response.json()["choices"][0]["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"kind": "cat", "age": 30}
    [part] = json.loads(response.headers["X-Grammar-Left-Out"])
    assert part["place"] == "/tools/1/parameters/properties/a\r\n\u00e9/pattern"


def test_a_hosted_tool_is_left_out(http, says, prompts):
    says(ADD_CAT)
    response = http.post("/v1/responses", json={"input": ASK, "tools": [{"type": "web_search"}, FLAT_PET_TOOL]})
    assert response.json()["output"][0]["name"] == "add_pet" and prompts[-1].count('"type": "function"') == 1
    assert [part["place"] for part in json.loads(response.headers["X-Grammar-Left-Out"])] == ["/tools/0"]


def test_a_custom_tool_in_a_response(respond, says, prompts):
    tools = [{"type": "custom", "name": "add_up", "format": {"type": "grammar", **SUM}}]
    says(xml_call("add_up", input="1+22"))
    [call] = respond(input=ASK, tools=tools, tool_choice={"type": "custom", "name": "add_up"}).output
    assert (call.type, call.name, call.input) == ("custom_tool_call", "add_up", "1+22")
    says("23")
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "23"}
    assert respond(input=[*ASK, call, result], tools=tools).output_text == "23"
    assert xml_call("add_up", input="1+22") in prompts[-1]


def test_a_custom_tool_in_chat_keeps_to_its_regex(client, says):
    says(xml_call("dial", input="12345"))
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "[0-9]{3}"}}
    tools = [{"type": "custom", "custom": {"name": "dial", "format": grammar}}]
    reply = client.chat.completions.create(model="any", messages=ASK, tools=tools, parallel_tool_calls=False)
    assert [(call.type, call.custom.input) for call in reply.choices[0].message.tool_calls] == [("custom", "123")]


def test_a_named_function_call_streams(client, says):
    says(ADD_CAT)
    options = {"functions": [PET_TOOL["function"]], "function_call": {"name": "add_pet"}, "stream": True}
    choices = [chunk.choices[0] for chunk in client.chat.completions.create(model="any", messages=ASK, **options)]
    parts = [choice.delta.function_call for choice in choices if choice.delta.function_call]
    assert (parts[0].name, choices[-1].finish_reason) == ("add_pet", "function_call")
    assert json.loads("".join(part.arguments for part in parts)) == CAT


def test_a_free_chat_has_its_thinking_apart(client, says):
    says("<think>Hm.</think>\n\nYes.")
    reply = client.chat.completions.create(model="any", messages=ASK)
    assert (reply.choices[0].message.reasoning_content, reply.choices[0].message.content) == ("Hm.", "Yes.")
    assert reply.grammar_engine is None
