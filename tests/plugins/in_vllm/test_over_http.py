"""The openai client against `vllm serve`, once set up as on several GPUs and once with speculative decoding."""

from __future__ import annotations

import json
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import jsonschema
import openai
import pytest
from server.serving import running

from rigs.vllm_server import command

OPTIONS = "--whitespace compact --limit max_parser_items=40 --limit max_size=5000"
NGRAMS = {"method": "ngram", "num_speculative_tokens": 3, "prompt_lookup_max": 2, "prompt_lookup_min": 1}
# Data parallelism starts a front end for each engine.
AS_ON_GPUS = {"async_scheduling": True, "api_server_count": 2}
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
FINISH = {"vllm_xargs": {"grammar_options": json.dumps({"finish_within_max_tokens": True})}}


@pytest.fixture(scope="module", params=["plain", "ngram"])
def server(request, model_dir, tmp_path_factory):
    options = {
        "structured_outputs_config.backend": "tabby",
        "served_model_name": "smol",
        "enable_auto_tool_choice": True,
        "tool_call_parser": "hermes",
        "reasoning_parser": "qwen3",
        "default_chat_template_kwargs": {"enable_thinking": False},
        **({"speculative_config": NGRAMS} if request.param == "ngram" else AS_ON_GPUS),
    }
    log = tmp_path_factory.mktemp(request.param) / "vllm.log"
    # The first is spawned, as with a GPU, so its engine inherits nothing that the plugin did in the front end.
    start = "spawn" if request.param == "plain" else "fork"
    environment = {"TABBY_GRAMMAR_OPTIONS": OPTIONS, "VLLM_WORKER_MULTIPROC_METHOD": start}
    with running(command(model_dir, options, **environment), log) as url:
        assert "enforced by the native engine" in log.read_text()
        yield request.param, url
        assert httpx.get(f"{url}/health", trust_env=False).is_success
    assert "Traceback" not in "".join(line for line in log.read_text().splitlines() if "EngineCore" in line)


@pytest.fixture
def chat(server):
    transport = httpx.Client(trust_env=False, timeout=600)
    with openai.OpenAI(base_url=f"{server[1]}/v1", api_key="none", max_retries=0, http_client=transport) as client:

        def chat(constraint=None, *, say="Introduce Ada, who is 36.", extra=None, **options):
            body = {**({"structured_outputs": constraint} if constraint else {}), **(extra or {})}
            return client.chat.completions.create(
                model="smol",
                messages=[{"role": "user", "content": say}],
                extra_body=body,
                **{"max_tokens": 60, "temperature": 0, **options},
            )

        yield chat


@pytest.fixture(scope="module")
def token_of(model_dir):
    return json.loads((model_dir / "vocab.json").read_text(encoding="utf-8"))


def text_of(reply):
    (choice,) = reply.choices
    assert choice.finish_reason == "stop"
    return choice.message.content


def streamed(chunks):
    return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)


def test_a_mixed_batch_outlives_a_bad_constraint_and_one_that_fails_midway(chat):
    schema = {"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}
    tag = {
        "type": "sequence",
        "elements": [{"type": "const_string", "value": "<"}, {"type": "regex", "pattern": "x|y"}],
    }
    with ThreadPoolExecutor(10) as pool:
        person = pool.submit(chat, response_format=schema, temperature=1)
        free = pool.submit(chat, max_tokens=12, extra={"ignore_eos": True})
        failing = pool.submit(chat, {"grammar": EVER_HARDER})
        bad = pool.submit(chat, {"json": {"properties": {"age": {"type": "whole"}}}})
        any_object = pool.submit(chat, response_format={"type": "json_object"}, max_tokens=12, extra=FINISH)
        patterns = {
            r"\d{3}-\d\d": pool.submit(chat, {"regex": r"\d{3}-\d\d"}),
            "sí|no": pool.submit(chat, {"choice": ["sí", "no"]}),
            r"\([ab]\)": pool.submit(chat, {"grammar": 'root ::= "(" [ab] ")"'}),
            "[ab]!": pool.submit(chat, {"grammar": 'start: /[ab]/ "!"'}),
            "<[xy]": pool.submit(chat, response_format={"type": "structural_tag", "format": tag}),
        }
    with pytest.raises(openai.BadRequestError, match=r"#/properties/age/type: .*whole"):
        bad.result()
    with pytest.raises(openai.InternalServerError):
        failing.result()
    jsonschema.validate(json.loads(text_of(person.result())), PERSON)
    assert " " not in text_of(person.result())
    assert isinstance(json.loads(text_of(any_object.result())), dict)
    assert free.result().usage.completion_tokens == 12
    for pattern, reply in patterns.items():
        assert re.fullmatch(pattern, text_of(reply.result()))


def test_a_stream_that_fails_midway_ends_with_an_error(chat):
    pieces = []
    with pytest.raises(openai.APIError):
        pieces.extend(chunk.choices[0] for chunk in chat({"grammar": EVER_HARDER}, stream=True))
    assert "é" in "".join(piece.delta.content or "" for piece in pieces)
    assert not any(piece.finish_reason for piece in pieces)


@pytest.mark.parametrize(
    ("constraint", "xargs", "message"),
    [
        ({"regex": "(a"}, {}, "column 1"),
        ({"regex": "a" * 5001}, {}, "max_size is 5,000"),
        ({"json": r'{"properties": {"\ud800": {"type": "whole"}}}'}, {}, "surrogate|ud800"),
        ({"structural_tag": json.dumps({"format": {"type": "regex", "pattern": "(a"}})}, {}, "column 1"),
        ({"regex": "a\0"}, {}, "must not contain a NUL"),
        ({"json": PERSON, "whitespace_pattern": " ?"}, {}, "whitespace_pattern: not supported"),
        ({"regex": "a"}, {"grammar_engine": "lmfe"}, "not among this server's engines"),
        ({"regex": "a"}, {"grammar_options": '{"whitespace": "wide"}'}, "grammar_options.whitespace"),
        ({"regex": "a"}, {"grammar_options": 3}, "grammar_options"),
        ({"regex": "a"}, {"grammar_options": '{"reasoning": true}'}, "reasoning parser"),
        ({"regex": "(a1){99}"}, FINISH["vllm_xargs"], "max_tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_is_a_400_that_says_why(chat, constraint, xargs, message):
    with pytest.raises(openai.BadRequestError, match=message):
        chat(constraint, extra={"vllm_xargs": xargs})


def test_a_bad_constraint_in_a_stream_is_its_only_event(chat):
    with pytest.raises(openai.APIError, match="column 1"):
        next(chat({"regex": "(a"}, stream=True))


@pytest.mark.parametrize("choice", ["required", {"type": "function", "function": {"name": "greet"}}], ids=str)
def test_a_tool_call(chat, choice):
    reply = chat(tools=TOOLS, tool_choice=choice, parallel_tool_calls=False, extra=FINISH, max_tokens=45)
    (call,) = reply.choices[0].message.tool_calls
    assert call.function.name == "greet"
    jsonschema.validate(json.loads(call.function.arguments), PERSON)


def test_xgrammar_has_no_say_in_a_clients_tag(chat):
    tag = {"type": "structural_tag", "format": {"type": "regex", "pattern": "(?=q)[a-z]"}}
    assert text_of(chat(response_format=tag)) == "q"


def test_an_optional_call_stays_possible_beside_a_schema_that_xgrammar_lacks(chat, server, token_of):
    if server[0] == "ngram":
        pytest.skip("vLLM takes no logit_bias with drafts")
    sevens = {"type": "integer", "multipleOf": 7, "minimum": 1, "maximum": 20}
    ask = {"constraint": {"json": sevens}, "tools": TOOLS, "parallel_tool_calls": False, "max_tokens": 45}
    assert text_of(chat(**ask, logit_bias={token_of["7"]: 100})) == "7"
    (call,) = chat(**ask, logit_bias={token_of["<"]: 100}, extra=FINISH).choices[0].message.tool_calls
    jsonschema.validate(json.loads(call.function.arguments), PERSON)


def test_a_ban_on_all_that_is_allowed_fails_only_its_request(chat, token_of):
    with pytest.raises(openai.InternalServerError):
        chat({"choice": ["7"]}, extra={"allowed_token_ids": [token_of["8"]]}, temperature=1, top_p=0.9)
    assert text_of(chat({"choice": ["7"]})) == "7"


def test_thinking_is_free_and_comes_off_the_budget(chat):
    thinking = {"chat_template_kwargs": {"enable_thinking": True}, "thinking_token_budget": 6, **FINISH}
    reply = chat({"regex": "[0-9]{1,99}!"}, say="Write a story.", extra={**thinking, "min_tokens": 10}, max_tokens=14)
    assert re.search("[a-z]", reply.choices[0].message.reasoning)
    assert re.fullmatch("[0-9]+!", text_of(reply))


def test_finishing_within_max_tokens(chat):
    ask = {"constraint": {"json": ESSAY}, "say": "Write a long essay.", "max_tokens": 10}
    assert chat(**ask).choices[0].finish_reason == "length"
    jsonschema.validate(json.loads(text_of(chat(**ask, extra=FINISH))), ESSAY)


def test_with_ignore_eos_the_model_is_free_after_the_end(chat):
    reply = chat({"choice": ["7"]}, extra={"ignore_eos": True}, max_tokens=8)
    assert reply.usage.completion_tokens == 8 and re.fullmatch("7.+", reply.choices[0].message.content, re.DOTALL)


def test_min_tokens_holds_as_far_as_the_constraint_lets_it(chat):
    assert len(text_of(chat({"regex": "[0-9]{1,7}"}, extra={"min_tokens": 6}))) >= 6
    assert text_of(chat({"choice": ["7"]}, extra={"min_tokens": 6}, temperature=1, top_p=0.9)) == "7"


def test_a_stop_token_waits_until_the_text_is_complete(chat, token_of):
    comma = {"stop_token_ids": [token_of[","]]}
    assert text_of(chat({"regex": "1[,;]2"}, extra=comma)) == "1;2"
    with pytest.raises(openai.InternalServerError):
        chat({"regex": "1,2"}, extra=comma)


def test_each_of_n_choices_has_its_own_sequence(chat):
    reply = chat({"regex": "[0-9]{5}"}, n=3, temperature=1.5, seed=1)
    texts = {choice.message.content for choice in reply.choices}
    assert len(texts) == 3 and all(re.fullmatch("[0-9]{5}", text) for text in texts)


def test_a_request_picks_its_engine_and_options(chat):
    pattern = {"regex": "(?=a)[a-z]"}
    assert text_of(chat(pattern)) == "a"
    on_llguidance = {"vllm_xargs": {"grammar_engine": "llguidance"}}
    with pytest.raises(openai.BadRequestError, match="the native engine can"):
        chat(pattern, extra=on_llguidance)
    jsonschema.validate(json.loads(text_of(chat({"json": PERSON}, extra=on_llguidance))), PERSON)
    spaced = {"vllm_xargs": {"grammar_options": '{"whitespace": "spaced"}'}}
    assert streamed(chat({"json": {"const": [True, None]}}, extra=spaced, stream=True)) == "[true, null]"


def test_drafts_are_kept_and_taken_back(chat, server):
    kind, url = server
    if kind == "plain":
        pytest.skip("this server makes no drafts")

    def counts():
        metrics = httpx.get(f"{url}/metrics", trust_env=False).text
        names = "draft", "accepted"
        return [float(re.search(rf"spec_decode_num_{name}_tokens_total{{.*}} (.*)", metrics)[1]) for name in names]

    before = counts()
    pattern = "123123123[0-9]{6}-(45){3}"
    assert re.fullmatch(pattern, text_of(chat({"regex": pattern}, say="Copy: 123123123987654-454545 39 38 37")))
    drafted, kept = (now - then for now, then in zip(counts(), before, strict=True))
    assert drafted > kept > 0
