"""The OpenAI routes of unedited TabbyAPI checkouts, started through the hook."""

from __future__ import annotations

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import pytest
from server.clients import PET, PET_TOOL, Pet, chat_text, client_for
from server.templates import xml_call

ASK = [{"role": "user", "content": "Describe a cat that is three years old."}]
CAT = {"kind": "cat", "age": 3}


@pytest.fixture(autouse=True)
def model(load):
    load("plain", "one two 3, 4, 5, 6, 7")


def complete(http: httpx.Client, **fields) -> httpx.Response:
    return http.post("/v1/completions", json={"prompt": "The answer:", "max_tokens": 60, "temperature": 0, **fields})


def text_of(response: httpx.Response) -> str:
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["text"]


@pytest.mark.parametrize(
    "fields",
    [
        {"json_schema": PET},
        {"response_format": {"type": "json_schema", "json_schema": {"name": "pet", "schema": PET}}},
        {"response_format": {"type": "json_object", "schema": PET}},
        {"outlines_type": "json", "json": json.dumps(PET)},
    ],
)
def test_schema(http, load, fields):
    load("plain", '{"kind": "cat", "age": 305}')
    assert json.loads(text_of(complete(http, **fields))) == {"kind": "cat", "age": 30}


@pytest.mark.parametrize(
    ("fields", "pattern"),
    [
        ({"regex_pattern": r"\d{3}-[A-F]{2}"}, r"\d{3}-[A-F]{2}"),
        ({"grammar_string": 'root ::= "(" [0-9] ("+" [0-9]){2} ")"'}, r"\(\d\+\d\+\d\)"),
        ({"grammar_string": 'start: "x" DIGIT "y"\nDIGIT: /[0-9]/'}, r"x\dy"),
        ({"structured_outputs": {"choice": ["🐈", "🐕"]}}, "🐈|🐕"),
        ({"outlines_type": "choices", "choices": ["Fred"], "stop_at": "done"}, "Fred"),
        ({"regex": "ab;|ab;cd", "stop_at": ";"}, "ab;"),
        ({"stop_at": "6"}, "one two 3, 4, 5, 6"),
        ({"json_schema": {}, "grammar_string": ""}, "one two 3, 4, 5, 6, 7"),
        ({"prompt": "The answer is unbeliev", "token_healing": True, "regex": "[0-9]{2}"}, r"\d\d"),
    ],
)
def test_other_constraints(http, fields, pattern):
    assert re.fullmatch(pattern, text_of(complete(http, **fields)))


def test_json_object_finishes_within_max_tokens(http):
    options = {"finish_within_max_tokens": True}
    response = complete(http, response_format={"type": "json_object"}, max_tokens=12, grammar_options=options)
    assert isinstance(json.loads(text_of(response)), dict)
    assert response.json()["choices"][0]["finish_reason"] == "stop"


@pytest.mark.parametrize("engine", ["native", "llguidance"])
def test_engine_choice(http, engine):
    response = complete(http, regex_pattern="yes|no", grammar_engine=engine)
    assert text_of(response) in ("yes", "no")
    assert response.headers["x-grammar-engine"] == engine
    assert complete(http, regex="a", grammar_engine=engine, stream=True).headers["x-grammar-engine"] == engine
    assert f'token_seconds_count{{engine="{engine}",role="serving"}}' in http.get("/v1/grammar/metrics").text


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("route", ["/v1/completions", "/v1/chat/completions"])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("json_schema", {"type": "nonsense"}),
        ("regex_pattern", "(a"),
        ("regex_pattern", 5),
        ("grammar_string", "root ::= missing"),
        ("grammar_engine", "unheard-of"),
        ("grammar_engine", "xgrammar"),
        ("guided_regexp", "a"),
        ("json_shema", PET),
    ],
)
def test_bad_constraint_is_400(http, route, stream, field, value):
    response = http.post(route, json={"prompt": "a", "messages": ASK, "max_tokens": 5, "stream": stream, field: value})
    assert response.status_code == 400
    assert response.json()["error"].items() >= {"type": "invalid_request_error", "param": field}.items()


def test_tabbyapis_own_and_unknown_fields_pass(http):
    assert text_of(complete(http, regex="one", rep_pen=1.0, stop_sequence=["x"], of_some_front_end=1)) == "one"


def test_the_operators_options_are_defaults(http, load):
    """The server was started with --key-order any."""
    load("plain", '{"age": 3, "kind": "cat"}')
    assert list(json.loads(text_of(complete(http, json_schema=PET)))) == ["age", "kind"]
    options = {"key_order": "schema", "whitespace": "compact"}
    assert list(json.loads(text_of(complete(http, json_schema=PET, grammar_options=options)))) == ["kind", "age"]


def test_without_max_tokens_the_answer_finishes_within_the_context(http, load):
    load("plain", '"' + " ".join(map(str, range(100))))
    options = {"finish_within_max_tokens": True}
    body = {"prompt": " a" * 990, "max_tokens": None, "json_schema": {"type": "string"}, "grammar_options": options}
    assert json.loads(text_of(complete(http, **body))).startswith("0 1 2 3")


def test_the_log_names_the_engine(home):
    assert "Constraints are enforced by the native engine" in (home / "log").read_text()


def test_oversized_constraints_are_400(http):
    nested = {"type": "integer"}
    for _ in range(400):
        nested = {"items": nested}
    tool = {"type": "function", "function": {"name": "f", "parameters": {"properties": {"a": nested}}}}
    for fields in ({"json_schema": nested}, {"regex": "a" * 9_000_000}, {"tools": [tool], "tool_choice": "required"}):
        response = http.post("/v1/chat/completions", json={"messages": ASK, **fields})
        assert (response.status_code, response.json()["error"]["code"]) == (400, "limit_exceeded")


def test_a_stop_string_that_breaks_the_constraint_fails_that_request_alone(http, home):
    broken = {"regex": "one two three", "stop": ["two"]}
    with ThreadPoolExecutor() as pool:
        whole, streamed, neighbour = pool.map(
            lambda fields: complete(http, **fields), [broken, {**broken, "stream": True}, {"regex": "[a-c]{9}"}]
        )
    assert (whole.status_code, whole.json()["error"]["code"]) == (400, "constraint_failed")
    assert "constraint_failed" in streamed.text
    assert "'two'" in whole.text and "the stop string" not in (home / "log").read_text()
    assert re.fullmatch("[a-c]{9}", text_of(neighbour))
    assert http.get("/health").status_code == 200


def test_chat_streams_each_choice_under_its_own_matcher(client):
    texts = ["", ""]
    for chunk in client.chat.completions.create(
        model="plain", messages=ASK, n=2, stream=True, temperature=0, extra_body={"guided_regex": "[a-z]{4} [0-9]{3}"}
    ):
        texts[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert all(re.fullmatch("[a-z]{4} [0-9]{3}", text) for text in texts)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "add_pet"}}])
def test_required_tool_call(client, load, choice):
    """The template shows no format, so TabbyAPI's `tool_format` gives it."""
    load("plain", xml_call("add_pet", **CAT))
    options = {"tools": [PET_TOOL], "tool_choice": choice, "parallel_tool_calls": False, "temperature": 0}
    whole = client.chat.completions.create(model="plain", messages=ASK, max_tokens=100, **options)
    with client.chat.completions.stream(
        model="plain", messages=ASK, max_tokens=100, stream_options={"include_usage": True}, **options
    ) as stream:
        streamed = stream.get_final_completion()
    for reply in (whole.choices[0], streamed.choices[0]):
        [call] = reply.message.tool_calls
        assert (call.function.name, reply.finish_reason) == ("add_pet", "tool_calls")
        assert not reply.message.content
        assert json.loads(call.function.arguments) == CAT


@pytest.mark.parametrize(("options", "thinking"), [({}, "one two three four"), ({"reasoning": {"budget": 1}}, "one")])
def test_the_constraint_waits_for_an_end_marker_of_several_tokens(client, load, options, thinking):
    load("plain", "one two three fourDONE THINKINGTom")
    body = {"response_prefix": "<think>", "guided_choice": ["Tom"], "grammar_options": options}
    reply = client.chat.completions.create(model="plain", messages=ASK, max_tokens=60, temperature=0, extra_body=body)
    assert (reply.choices[0].message.reasoning_content, reply.choices[0].message.content) == (thinking, "Tom")


def test_auth_comes_first(url):
    with client_for(url, "wrong") as stranger, pytest.raises(openai.AuthenticationError):
        chat_text(stranger, {"regex": "(a"})
    for route in ("engines", "metrics"):
        assert httpx.get(f"{url}/v1/grammar/{route}").status_code == 401
    assert httpx.post(f"{url}/v1/grammar/validate", json={"regex": "a"}).status_code == 401


def test_the_fields_are_documented(http):
    schemas = http.get("/openapi.json").json()["components"]["schemas"]
    assert {"grammar_engine", "top_k"} <= schemas["CompletionRequest"]["properties"].keys()


def test_unload_frees_the_tokenizer_and_a_reload_works(http, load):
    assert text_of(complete(http, regex="abc")) == "abc"
    assert http.get("/test/tokenizers").json() == 1
    assert http.post("/v1/model/unload").status_code == 200
    assert http.get("/test/tokenizers").json() == 0
    assert http.post("/v1/grammar/validate", json={"regex": "a"}).status_code == 503
    load("plain")
    assert text_of(complete(http, regex="abc")) == "abc"


def test_a_reply_that_an_unload_cuts_short_is_an_error(http, load, host):
    if (host.checkout / "backends" / "exllamav2").exists():
        pytest.skip("the ExLlama releases of this TabbyAPI do not wake a request whose job is cancelled")
    load("plain", " ".join(map(str, range(300))))
    body = {"messages": ASK, "regex": "[0-9 ]+!", "max_tokens": 900, "temperature": 0, "stream": True}
    with http.stream("POST", "/v1/chat/completions", json=body) as response:
        events = (line for line in response.iter_lines() if line.startswith("data:"))
        next(events)
        assert http.post("/v1/model/unload").status_code == 200
        assert "model_not_loaded" in list(events)[-1]


def test_a_real_model_answers_the_openai_client(client, load):
    load("smol")
    reply = client.chat.completions.parse(model="smol", messages=ASK, response_format=Pet, max_tokens=80, temperature=0)
    assert isinstance(reply.choices[0].message.parsed, Pet)
