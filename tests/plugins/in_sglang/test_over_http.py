"""The openai client against `sglang serve`."""

from __future__ import annotations

import ipaddress
import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import openai
import psutil
import pytest
from server.serving import running

import support
from rigs.sglang_server import command

OPTIONS = "--whitespace compact --limit max_parser_items=100 --limit max_size=5000"
FLAGS = (
    *("--grammar-backend=tabby", "--served-model-name=smol", "--tool-call-parser=qwen"),
    *("--reasoning-parser=qwen3", "--enable-strict-thinking"),
    '--default-chat-template-kwargs={"enable_thinking": false}',
)
PERSON = {
    "type": "object",
    "properties": {"name": {"enum": ["Ada", "Bo"]}, "age": {"type": "integer", "minimum": 1, "maximum": 99}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
ESSAY = {"type": "object", "properties": {"essay": {"type": "string"}}, "required": ["essay"]}
TOOLS = [{"type": "function", "function": {"name": "greet", "parameters": PERSON, "strict": True}}]
# The parser's items grow with each letter, and it takes forty to end.
EVER_HARDER = 'root ::= tree{40}\ntree ::= "é" tree "é" | "é" tree tree "é" | "é"'
FINISH = {"grammar_options": {"finish_within_max_tokens": True}}


@pytest.fixture(scope="module")
def url(model_dir, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("server")
    log = scratch / "sglang.log"
    with running(command(model_dir, scratch, *FLAGS, TABBY_GRAMMAR_OPTIONS=OPTIONS), log) as url:
        assert "enforced by the native engine" in log.read_text()
        yield url
        assert httpx.get(f"{url}/health", trust_env=False, timeout=60).is_success
        assert "Scheduler hit an exception" not in log.read_text()


@pytest.fixture
def chat(url):
    transport = httpx.Client(trust_env=False, timeout=300)
    with openai.OpenAI(base_url=f"{url}/v1", api_key="none", max_retries=0, http_client=transport) as client:

        def chat(body=None, *, say="Introduce Ada, who is 36.", custom=None, thinks=False, **options):
            body = {"chat_template_kwargs": {"enable_thinking": thinks}, "custom_params": custom, **(body or {})}
            return client.chat.completions.create(
                model="smol",
                messages=[{"role": "user", "content": say}],
                extra_body=body,
                **{"max_tokens": 60, "temperature": 0, **options},
            )

        yield chat


def json_of(schema):
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}}


def text_of(reply):
    (choice,) = reply.choices
    assert choice.finish_reason == "stop"
    return choice.message.content


def test_the_server_listens_on_loopback_only(url):
    sockets = [each for child in psutil.Process().children(recursive=True) for each in child.net_connections()]
    addresses = {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}
    assert addresses and all(ipaddress.ip_address(address).is_loopback for address in addresses)


def test_the_how_to_runs(url, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    page = (support.ROOT / "docs/how-to/sglang.md").read_text(encoding="utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert example.count("http://127.0.0.1:30000") == 1
    exec(example.replace("http://127.0.0.1:30000", url), {})


def test_a_mixed_batch_outlives_a_bad_constraint_and_one_that_fails_midway(chat):
    tag = {"type": "structural_tag", "format": {"type": "regex", "pattern": "<[xy]"}}
    with ThreadPoolExecutor(10) as pool:
        person = pool.submit(chat, json_of(PERSON), temperature=1)
        free = pool.submit(chat, {"ignore_eos": True}, max_tokens=12)
        failing = pool.submit(chat, {"ebnf": EVER_HARDER})
        bad = pool.submit(chat, json_of({"properties": {"age": {"$ref": "#/nowhere"}}}))
        any_object = pool.submit(chat, response_format={"type": "json_object"}, max_tokens=12, custom=FINISH)
        patterns = {
            r"\d{3}-\d\d": pool.submit(chat, {"regex": r"\d{3}-\d\d"}),
            r"\([ab]\)": pool.submit(chat, {"ebnf": 'root ::= "(" [ab] ")"'}),
            "[ab]!": pool.submit(chat, {"ebnf": 'start: /[ab]/ "!"'}),
            "<[xy]": pool.submit(chat, response_format=tag),
        }
    with pytest.raises(openai.BadRequestError, match=r"#/properties/age.*nowhere"):
        bad.result()
    with pytest.raises(openai.InternalServerError, match="max_parser_items"):
        failing.result()
    jsonschema.validate(json.loads(text_of(person.result())), PERSON)
    assert " " not in text_of(person.result())
    assert isinstance(json.loads(text_of(any_object.result())), dict)
    assert free.result().usage.completion_tokens == 12
    for pattern, reply in patterns.items():
        assert re.fullmatch(pattern, text_of(reply.result()))


def test_a_stream_that_fails_midway_ends_with_an_error(chat, model_dir):
    pieces = []
    with pytest.raises(openai.APIError, match="only stop tokens"):
        for chunk in chat({"regex": "123,4", **stop_at_comma(model_dir)}, stream=True):
            pieces += chunk.choices
    assert "".join(piece.delta.content or "" for piece in pieces).startswith("1")
    assert not any(piece.finish_reason for piece in pieces)


@pytest.mark.parametrize(
    ("body", "custom", "message"),
    [
        ({"regex": "(a"}, {}, "column 1"),
        ({"regex": "a" * 5001}, {}, "max_size is 5,000"),
        ({"ebnf": "root ::= missing"}, {}, "missing"),
        ({"regex": "a"}, {"grammar_engine": "lmfe"}, "not among this server"),
        ({"regex": "a"}, {"grammar_options": {"whitespace": "wide"}}, "grammar_options.whitespace"),
        ({"regex": "a"}, {"grammar_options": 3}, "grammar_options"),
        ({"regex": "a"}, {"grammar_options": {"reasoning": True}}, "reasoning parser"),
        ({"regex": "(a1){99}"}, FINISH, "max_tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_a_400_that_says_why(chat, body, custom, message):
    with pytest.raises(openai.BadRequestError, match=message):
        chat(body, custom=custom)


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "greet"}}], ids=str)
def test_a_tool_call(chat, choice):
    reply = chat(tools=TOOLS, tool_choice=choice, parallel_tool_calls=False, custom=FINISH, max_tokens=45)
    (call,) = reply.choices[0].message.tool_calls
    assert call.function.name == "greet"
    jsonschema.validate(json.loads(call.function.arguments), PERSON)


def test_thinking_is_free_and_comes_off_the_budget(chat):
    body, custom = {"regex": "[0-9]{1,99}!", "skip_special_tokens": False}, {"thinking_budget": 6, **FINISH}
    digits = {"logit_bias": {"17": -50}}  # "!", which the model then writes only when it must
    reply = chat(body, say="Write a story.", custom=custom, thinks=True, max_tokens=13, **digits)
    assert re.search("[a-z]", reply.choices[0].message.reasoning_content)
    assert re.fullmatch("[0-9]{4}!", text_of(reply))


def test_finishing_within_max_tokens(chat):
    ask = {"body": json_of(ESSAY), "say": "Write a long essay.", "max_tokens": 8}
    assert chat(**ask).choices[0].finish_reason == "length"
    jsonschema.validate(json.loads(text_of(chat(**ask, custom=FINISH))), ESSAY)


@pytest.mark.parametrize("max_tokens", [3, 8])
def test_with_ignore_eos_the_constraint_ends_the_reply(chat, max_tokens):
    assert text_of(chat({"regex": "7", "ignore_eos": True}, max_tokens=max_tokens)) == "7"


def test_a_failure_under_ignore_eos_is_an_error(chat):
    with pytest.raises(openai.InternalServerError, match="max_parser_items"):
        chat({"ebnf": EVER_HARDER, "ignore_eos": True})


def test_min_tokens_holds_as_far_as_the_constraint_lets_it(chat):
    assert len(text_of(chat({"regex": "[0-9]{1,7}", "min_tokens": 6}))) >= 6
    assert text_of(chat({"regex": "7", "min_tokens": 6}, temperature=1, top_p=0.9)) == "7"


def test_a_ban_on_all_that_is_allowed_does_not_end_the_server(chat):
    seven = {"logit_bias": {"39": "-inf"}, "temperature": 1, "top_p": 0.9}
    assert text_of(chat({"regex": "7[78]"}, **seven)) == "78"


def stop_at_comma(model_dir):
    return {"stop_token_ids": [json.loads((model_dir / "vocab.json").read_text(encoding="utf-8"))[","]]}


def test_a_stop_token_waits_until_the_text_is_complete(chat, model_dir):
    body = stop_at_comma(model_dir)
    eager = {str(body["stop_token_ids"][0]): 100}
    reply = chat({"regex": "1[,;]2+", **body}, logit_bias=eager)
    assert (text_of(reply), reply.choices[0].matched_stop) == ("1;2", *body["stop_token_ids"])
    with pytest.raises(openai.InternalServerError, match="only stop tokens"):
        chat({"regex": "1,2", **body})


def test_each_of_n_choices_has_its_own_sequence(chat):
    texts = [choice.message.content for choice in chat({"regex": "[0-9]{5}"}, n=3, temperature=2).choices]
    assert len(texts) == 3 and len(set(texts)) > 1 and all(re.fullmatch("[0-9]{5}", text) for text in texts)


def test_n_choices_finish_within_max_tokens(chat):
    choices = chat({"regex": "[0-9]{1,50}!"}, n=2, temperature=1, max_tokens=4, custom=FINISH).choices
    assert [bool(re.fullmatch("[0-9]+!", choice.message.content)) for choice in choices] == [True, True]


def test_a_request_picks_its_engine_and_options(chat):
    pattern, on_llguidance = {"regex": "(?=a)[a-z]"}, {"grammar_engine": "llguidance"}
    assert text_of(chat(pattern)) == "a"
    with pytest.raises(openai.BadRequestError, match="the native engine can"):
        chat(pattern, custom=on_llguidance)
    assert text_of(chat({"regex": "[a]b"}, custom=on_llguidance)) == "ab"
    spaced = {"grammar_options": {"whitespace": "spaced"}}
    assert text_of(chat(json_of({"const": [True, None]}), custom=spaced)) == "[true, null]"
