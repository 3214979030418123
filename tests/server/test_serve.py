"""`tabby-grammar serve` with SmolLM2, in its own process, under the real openai and langchain clients."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import openai
import pytest
from server.clients import KEY, PET, PET_TOOL, Pet, chat_text
from server.serving import running

ASK = [{"role": "user", "content": "Describe a cat that is three years old."}]
SLOTS, QUEUE = 8, 16
COMPACT = {"grammar_options": {"whitespace": "compact"}}


@pytest.fixture(scope="module")
def log(tmp_path_factory) -> Path:
    return tmp_path_factory.mktemp("serve") / "log"


@pytest.fixture(scope="module")
def url(smollm_dir, log):
    options = f"--api-key {KEY} --slots {SLOTS} --queue-size {QUEUE} --max-body-bytes 1000000 --context-length 2048"
    command = [sys.executable, "-m", "tabby_grammar.cli", "serve", "--model", str(smollm_dir), *options.split()]
    with running([*command, "--limit", "max_size=50000"], log) as url:
        yield url


def test_parse(client):
    reply = client.chat.completions.parse(model="any", messages=ASK, response_format=Pet, temperature=0)
    assert isinstance(reply.choices[0].message.parsed, Pet)
    assert reply.grammar_engine == "native"


def test_no_field_is_lost_when_the_prompt_has_another_order(client):
    types = {"name": "string", "city": "string", "age": "integer"}
    schema = {"type": "object", "properties": {key: {"type": kind} for key, kind in types.items()}}
    ask = 'Ada is 36 and lives in London. Give JSON with the keys "age", "city" and "name", in that order.'
    reply = client.chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": ask}],
        response_format={"type": "json_schema", "json_schema": {"name": "person", "schema": schema}},
        temperature=0,
    )
    person = json.loads(reply.choices[0].message.content)
    assert person == {"name": "Ada", "city": "London", "age": 36}
    assert list(person) != list(types)


def test_the_log_states_the_engine(url, log):
    assert "Constraints are enforced by the native engine" in log.read_text()


def test_every_extra_body_form_at_once(client):
    digit, schema, gbnf = "[0-9]", {"type": "integer", "minimum": 0, "maximum": 9}, "root ::= [0-9]"
    bodies = [
        *({name: schema, **COMPACT} for name in ("json_schema", "guided_json")),
        *({name: digit} for name in ("regex_pattern", "guided_regex", "regex")),
        *({name: gbnf} for name in ("grammar_string", "guided_grammar", "grammar", "ebnf")),
        *({"structured_outputs": form} for form in ({"regex": digit}, {"choice": ["1", "2"]}, {"grammar": gbnf})),
        {"structured_outputs": {"json": schema, "disable_any_whitespace": True}},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "digit", "schema": schema}}, **COMPACT},
        {"guided_choice": ["1", "2"]},
        {"outlines_type": "choices", "choices": ["1", "2"]},
        {"outlines_type": "regex", "regex": digit, "grammar_engine": "llguidance"},
        {"outlines_type": "json", "json": json.dumps(schema), **COMPACT},
    ]
    with ThreadPoolExecutor(len(bodies)) as pool:
        texts = list(pool.map(lambda body: chat_text(client, body), bodies))
    assert all(re.fullmatch(digit, text) for text in texts), texts


def test_json_object_is_cut_off_unless_asked_to_finish(client):
    options = {"model": "any", "messages": ASK, "response_format": {"type": "json_object"}, "temperature": 0}
    assert client.chat.completions.create(max_tokens=5, **options).choices[0].finish_reason == "length"
    finish = {"grammar_options": {"finish_within_max_tokens": True}}
    [choice] = client.chat.completions.create(
        max_tokens=None, max_completion_tokens=5, extra_body=finish, **options
    ).choices
    assert isinstance(json.loads(choice.message.content), dict)
    assert (choice.finish_reason, choice.shaped_by_budget) == ("stop", True)


def test_streaming_with_usage_and_a_character_in_several_tokens(client):
    response = client.completions.with_raw_response.create(
        model="any", prompt="Hi", n=2, stream=True, stream_options={"include_usage": True}, extra_body={"regex": "a🦜"}
    )
    *chunks, last = response.parse()
    for index in (0, 1):
        assert "".join(chunk.choices[0].text for chunk in chunks if chunk.choices[0].index == index) == "a🦜"
    assert last.usage.prompt_tokens == 1 and last.usage.completion_tokens > 6
    assert response.headers["x-grammar-engine"] == "native"


def test_tools_whole_and_streamed(client):
    earlier = [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "add_pet", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "Try again."},
    ]
    options = {"model": "any", "tools": [PET_TOOL], "temperature": 0, "parallel_tool_calls": False}

    def streamed():
        named = {"type": "function", "function": {"name": "add_pet"}}
        with client.chat.completions.stream(messages=[*ASK, *earlier], tool_choice=named, **options) as stream:
            return stream.get_final_completion()

    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(client.chat.completions.create, messages=ASK, tool_choice="required", **options)]
        replies.append(pool.submit(streamed))
    for reply in replies:
        [choice] = reply.result().choices
        [call] = choice.message.tool_calls
        assert (call.function.name, choice.finish_reason) == ("add_pet", "tool_calls")
        Pet.model_validate_json(call.function.arguments)


def test_older_functions_whole_and_streamed(client):
    options = {"model": "any", "messages": ASK, "temperature": 0, "function_call": {"name": "add_pet"}}
    [choice] = client.chat.completions.create(functions=[PET_TOOL["function"]], **options).choices
    call = choice.message.function_call
    assert (call.name, choice.finish_reason, choice.message.tool_calls) == ("add_pet", "function_call", None)
    Pet.model_validate_json(call.arguments)
    chunks = client.chat.completions.create(functions=[PET_TOOL["function"]], stream=True, **options)
    choices = [chunk.choices[0] for chunk in chunks]
    arguments = "".join(choice.delta.function_call.arguments for choice in choices if choice.delta.function_call)
    assert (arguments, choices[-1].finish_reason) == (call.arguments, "function_call")
    with pytest.raises(openai.BadRequestError, match="function_call: "):
        client.chat.completions.create(functions=[{"name": "other"}], **options)


def test_reasoning(client):
    fields = {"partial_generation": "<think>", "regex": "[0-9]", "grammar_options": {"reasoning": {"budget": 3}}}
    [choice] = client.chat.completions.create(model="any", messages=ASK, temperature=0, extra_body=fields).choices
    assert choice.message.reasoning_content and re.fullmatch("[0-9]", choice.message.content)


def test_langchain_streams_a_choice(url):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="any", base_url=f"{url}/v1", api_key=KEY)
    body = {"outlines_type": "choices", "choices": ["Bob", "Fred"], "stop_at": "done"}
    assert "".join(chunk.content for chunk in model.stream("Who is better?", extra_body=body)) in ("Bob", "Fred")


def test_a_batch_writes_what_each_sequence_would_alone(client):
    def write(prompt, **options):
        choices = client.completions.create(model="any", prompt=prompt, max_tokens=6, seed=1, **options).choices
        return [choice.text for choice in choices]

    prompts = ["1, 2, 3,", "The capital of France, which lies on the Seine, is"]
    assert write(prompts, temperature=0) == [*write(prompts[0], temperature=0), *write(prompts[1], top_p=0)]
    assert write(prompts[0], temperature=0, stop=", 5") == [" 4"]
    assert write(prompts[0], temperature=0, extra_body={"stop_at": ", 5"}) == [" 4, 5"]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"guided_json": {**PET, "required": 1}}, "guided_json"),
        ({"regex": "a" * 60_000}, "regex"),
        ({"regex": "a", "guided_choice": ["a"]}, "regex"),
        ({"messages": [{"role": "user", "content": "a " * 3000}]}, "messages"),
        ({"temperature": -1}, "temperature"),
        ({"top_logprobs": 2}, "top_logprobs"),
        ({"guided_jsonn": PET}, "guided_jsonn"),
        ({"regex": " ([a-z]* ?){1,200}\\.", "grammar_engine": "xgrammar"}, "grammar_engine"),
    ],
)
def test_refusals(client, fields, param, stream):
    with pytest.raises(openai.BadRequestError) as caught:
        chat_text(client, fields, stream=stream)
    assert (caught.value.param, caught.value.type) == (param, "invalid_request_error")


@pytest.mark.parametrize(
    ("body", "status"),
    [
        (b"{", 400),
        (b"[" * 100_000, 400),
        (b'{"prompt": "\\ud800"}', 400),
        (b'{"prompt": ""}', 400),
        (b'{"prompt": [1, 49152]}', 400),
        (b'{"prompt": [[-1]]}', 400),
        (b" " * 2**20, 413),
    ],
    ids=["broken", "deep", "surrogate", "empty", "high id", "low id", "large"],
)
def test_malformed_bodies(http, body, status):
    for content in (body, iter([body])):  # With a length, and chunked.
        response = http.post("/v1/completions", content=content, headers={"content-type": "application/json"})
        assert (response.status_code, response.json()["error"]["type"]) == (status, "invalid_request_error")


def test_only_health_is_open(url, client):
    assert httpx.get(f"{url}/health").status_code == 200
    for route in ("models", "grammar/metrics"):
        assert httpx.get(f"{url}/v1/{route}", headers={"Authorization": "Bearer wrong"}).status_code == 401
    assert httpx.post(f"{url}/v1/model/unload").status_code == 401
    assert len(client.models.list().data) == 1


def wait_for_load(http: httpx.Client, total: int) -> None:
    deadline = time.monotonic() + 60
    while (load := http.get("/health").json())["running"] + load["waiting"] != total:
        assert time.monotonic() < deadline, load
        time.sleep(0.02)


def test_the_queue_is_bounded_and_a_disconnect_frees_its_places(http):
    endless = {"prompt": "a", "regex": "[a-z]{9000}", "n": (SLOTS + QUEUE) // 2}
    with ExitStack() as streams:
        for _ in range(2):
            streams.enter_context(http.stream("POST", "/v1/completions", json={**endless, "stream": True}))
        assert http.post("/v1/completions", json={"prompt": "a"}).status_code == 429
    wait_for_load(http, 0)
    with pytest.raises(httpx.ReadTimeout):
        http.post("/v1/completions", json=endless, timeout=0.3)
    wait_for_load(http, 0)


def test_a_request_that_could_never_fit_is_not_told_to_retry(http):
    assert http.post("/v1/completions", json={"prompt": ["a"] * 5, "n": 5}).json()["error"]["param"] == "n"


def test_load(url):
    script = Path(__file__).parents[2] / "benchmarks" / "load.py"
    command = [sys.executable, str(script), "--url", url, "--api-key", KEY, "--requests", "20"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_unload_ends_a_stream_with_an_error_and_load_starts_afresh(client, http, smollm_dir, log):
    stream = client.completions.create(model="any", prompt="a", stream=True, extra_body={"regex": "[a-z]{9000}"})
    assert http.post("/v1/model/load", json={"model": str(log.parent)}).json()["error"]["param"] == "model"
    assert http.get("/health").status_code == 200  # A wrong folder does not cost the loaded model.
    assert http.post("/v1/model/unload").json()["data"] == []
    with pytest.raises(openai.APIError, match="unloaded"):
        list(stream)
    assert http.get("/health").status_code == http.post("/v1/completions", json={"prompt": "a"}).status_code == 503
    assert http.post("/v1/model/load", json={"model": str(smollm_dir)}).status_code == 200
    assert chat_text(client, {"regex": "zebra"}) == "zebra"
    assert not re.search("three years|zebra|Traceback", log.read_text())
