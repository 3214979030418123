"""The Kobold routes. `cpu_tabby.py` mends the fault of TabbyAPI's that keeps them from generating."""

from __future__ import annotations

import json

import pytest

WHOLE, STREAMED = "/api/v1/generate", "/api/extra/generate/stream"
ROUTES = [WHOLE, "/api/latest/generate", STREAMED]


@pytest.fixture(autouse=True)
def model(load):
    load("tags", "Hello there.")


def generate(http, route, **fields):
    return http.post(route, json={"prompt": "Go:", "max_length": 20, "temperature": 0, **fields})


def events_of(response) -> list[dict]:
    return [json.loads(line[5:]) for line in response.text.splitlines() if line.startswith("data:")]


def text_of(response) -> str:
    assert response.status_code == 200, response.text
    if response.url.path == STREAMED:
        return "".join(event["token"] for event in events_of(response))
    return response.json()["results"][0]["text"]


def test_unmended_tabbyapi_fails_by_itself(http, home):
    assert generate(http, WHOLE, genkey="unmended").status_code == 503
    assert "'abort_event'" in (home / "log").read_text()


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("fields", [{"regex_pattern": "Hello you"}, {"grammar": 'root ::= "Hello you"'}])
def test_a_constraint_holds(http, route, fields):
    response = generate(http, route, **fields)
    assert (text_of(response), response.headers["x-grammar-engine"]) == ("Hello you", "native")


@pytest.mark.parametrize("route", ROUTES)
def test_the_empty_grammar_of_front_ends_is_none(http, route):
    assert text_of(generate(http, route, grammar="", grammar_retain_state=False)) == "Hello there."


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("field", "value"),
    [("regex_pattern", "(a"), ("grammar", "root ::= missing"), ("grammar_engine", "xgrammar"), ("gramar", "a")],
)
def test_a_bad_constraint_is_400(http, route, field, value):
    response = generate(http, route, **{field: value})
    assert (response.status_code, response.json()["error"]["param"]) == (400, field)


def test_a_failure_does_not_pass_for_a_stop(http):
    broken = {"regex_pattern": "one two three", "stop_sequence": ["two"]}
    whole = generate(http, WHOLE, **broken)
    assert (whole.status_code, whole.json()["error"]["code"]) == (400, "constraint_failed")
    assert events_of(generate(http, STREAMED, **broken))[-1]["error"]["code"] == "constraint_failed"


def test_compiling_goes_through_the_service(http):
    def compiles() -> float:
        name = 'compile_seconds_count{engine="native",role="serving"}'
        return sum(float(line.split()[-1]) for line in http.get("/v1/grammar/metrics").text.split("\n") if name in line)

    before = compiles()
    assert text_of(generate(http, WHOLE, regex_pattern="only here")) == "only here"
    assert compiles() == before + 1


def test_auth_comes_first(http):
    headers = {"Authorization": "Bearer wrong"}
    assert http.post(WHOLE, json={"prompt": "a", "grammar": "("}, headers=headers).status_code == 401
