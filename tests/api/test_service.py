"""The FastAPI layer in a host's app: refusals, routing, the shadow and the metrics."""

from __future__ import annotations

import asyncio
import itertools
import threading
import time
from collections import Counter
from contextlib import asynccontextmanager

import pytest
from fastapi import Depends, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse
from fastapi.testclient import TestClient
from loguru import logger
from prometheus_client import CollectorRegistry

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY, allowed_ids
from tabby_grammar.api import (
    GrammarFields,
    GrammarService,
    RequestError,
    Routing,
    dispatch,
    observed,
    read_request,
    shadow,
)
from tabby_grammar.api.allowance import Allowance
from tabby_grammar.api.routing import draw

BOTH = {"native": 1, "llguidance": 1}


class Body(GrammarFields):
    prompt: str
    max_tokens: int | None = None
    user: str | None = None


class Host:
    """A server whose model writes the prompt, byte by byte."""

    def __init__(self, **options) -> None:
        tg.clear_grammar_func_cache()
        self.registry = CollectorRegistry()
        self.vocabulary = BYTE_VOCABULARY
        self.events: list[str] = []
        self.grammars = GrammarService(lambda: self.vocabulary, registry=self.registry, **options)
        app = FastAPI(lifespan=self._lifespan)
        self.grammars.install(app)
        app.include_router(self.grammars.router(), dependencies=[Depends(self._check_key)])
        app.post("/generate")(self._generate)
        self.client = TestClient(app, headers={"key": "right"})

    @asynccontextmanager
    async def _lifespan(self, _):
        yield
        self.events.append("shutdown")

    def _check_key(self, key: str = Header()) -> None:
        if key != "right":
            raise HTTPException(401)

    async def _generate(self, body: Body):
        prepared = await self.grammars.prepare(body, max_tokens=body.max_tokens, key=body.user)

        def write():
            matcher = prepared.grammar.matcher(prepared.budget)
            for token in (*body.prompt.encode(), BYTE_EOS):
                assert token in allowed_ids(matcher, BYTE_VOCABULARY) and matcher.accept(token)
            yield body.prompt

        return StreamingResponse(write(), headers=prepared.headers)

    def post(self, prompt: str = "a", **fields):
        return self.client.post("/generate", json={"prompt": prompt, **fields})

    def metric(self, name: str, **labels) -> float:
        return self.registry.get_sample_value(f"tabby_grammar_{name}", labels) or 0

    def wait_for(self, value: float, name: str, **labels) -> None:
        deadline = time.monotonic() + 60
        while self.metric(name, **labels) != value:
            assert time.monotonic() < deadline, f"{name} is {self.metric(name, **labels)}"
            time.sleep(0.01)


def error_of(response, status: int = 400) -> dict:
    assert response.status_code == status, response.text
    return response.json()["error"]


@pytest.mark.parametrize(
    ("fields", "param", "place", "code"),
    [
        (
            {"json_schema": {"properties": {"a": {"type": "nope"}}}},
            "json_schema",
            "#/properties/a/type",
            "invalid_grammar",
        ),
        ({"grammar": 'root ::= "a"\nb ::= )'}, "grammar", "line 2, column 7", "invalid_grammar"),
        ({"regex": r"(a)\1"}, "regex", "line 1, column 4", "unsupported_feature"),
        ({"regex": "a" * 2000}, "regex", None, "limit_exceeded"),
        ({"regex": ["a"]}, "regex", None, "invalid_value"),
        ({"regex": "a", "grammar_engine": "nope"}, "grammar_engine", None, "engine_unavailable"),
        ({"grammar_engine": "nope"}, "grammar_engine", None, "engine_unavailable"),
        (
            {"tools": [{"name": "f", "parameters": {"minProperties": -1}, "strict": True}]},
            "tools",
            "/0/parameters/minProperties",
            "invalid_grammar",
        ),
    ],
)
def test_a_bad_constraint_is_400_before_the_stream(fields, param, place, code):
    host = Host(limits=tg.Limits(max_size=1000))
    error = error_of(host.post(**fields))
    assert error.items() >= {"type": "invalid_request_error", "param": param, "code": code, "place": place}.items()
    assert error["message"].startswith(f"{param}: {place}: " if place else f"{param}: ")
    assert host.metric("refusals_total", code=code) == 1


@pytest.mark.parametrize(
    "body",
    [{"json_schema": '{"name": "x", "schema": {}}'}, {"guided_json": {"name": "x", "strict": True, "schema": {}}}],
)
def test_openais_wrapper_is_not_taken_for_a_schema(body):
    error = error_of(Host().post(**body))
    assert [error["param"]] == list(body) and "send what is under 'schema'" in error["message"]


def test_a_lone_surrogate_is_400():
    body = b'{"prompt": "a", "regex": "a", "grammar_engine": "\\ud800", "grammar_options": {"\\ud800": 1}}'
    response = Host().client.post("/generate", content=body, headers={"content-type": "application/json"})
    assert error_of(response)["param"] == "grammar_options"


def test_the_hosts_own_fields_keep_their_errors():
    assert Host().post(max_tokens="many").status_code == 422


def test_budget():
    host, finish = Host(), {"regex": "a{5,}", "grammar_options": {"finish_within_max_tokens": True}}
    assert host.post("aaaaa", max_tokens=6, **finish).text == "aaaaa"
    assert host.post("aaaaa", max_tokens=10**30, **finish).text == "aaaaa"
    for max_tokens in (5, -1, None):
        assert (
            error_of(host.post(max_tokens=max_tokens, **finish))["param"] == "grammar_options.finish_within_max_tokens"
        )


def test_the_router_sits_behind_the_hosts_auth():
    host = Host(routing=Routing(split={"native": 3, "llguidance": 1}, allowed=[], shadow="llguidance"))
    assert host.client.get("/v1/grammar/metrics", headers={"key": "wrong"}).status_code == 401
    listing = host.client.get("/v1/grammar/engines").json()
    assert listing["data"] == [{"id": "native", "share": 0.75}, {"id": "llguidance", "share": 0.25}]
    reply = host.client.post("/v1/grammar/validate", json={"ebnf": 'root ::= "a"', "grammar_engine": "native"})
    assert reply.json() == {"valid": True, "field": "ebnf", "engine": "native", "warnings": []}
    assert 'requests_total{engine="native"} 1' in host.client.get("/v1/grammar/metrics").text
    assert error_of(host.client.post("/v1/grammar/validate", json={"regex": "("}))["param"] == "regex"
    host.vocabulary = None
    assert error_of(host.client.post("/v1/grammar/validate", json={"regex": "a"}), 503)["code"] == "model_not_loaded"


def test_validate_gives_the_warnings_of_lint_within_the_servers_limits():
    def warnings(host, schema):
        return host.client.post("/v1/grammar/validate", json={"json_schema": schema}).json()["warnings"]

    schema = {"type": "string", "minlength": 1, "maxItems": 2}
    assert warnings(Host(), schema) == [vars(mistake) for mistake in tg.lint(tg.JsonSchema(schema))]
    assert [warning["code"] for warning in warnings(Host(), schema)] == ["misspelt_keyword", "idle_keyword"]
    costly = {"type": "null", **{f"propertie{i}": 1 for i in range(500)}}
    assert warnings(Host(), costly) == []
    [warning] = warnings(Host(limits=tg.Limits(max_compile_work=200_000)), costly)
    assert warning["code"] == "unchecked"


@pytest.mark.parametrize("engine", ["xgrammar", "outlines", "formatron", "lmfe"])
def test_by_default_a_request_cannot_name_an_engine_whose_masks_are_unbounded(engine):
    host = Host()
    error = error_of(host.post(regex=" ([a-z]* ?){1,200}\\.", grammar_engine=engine))
    assert (error["code"], error["param"]) == ("engine_unavailable", "grammar_engine")
    assert [row["id"] for row in host.client.get("/v1/grammar/engines").json()["data"]] == ["native", "llguidance"]


def test_a_misspelt_field_is_400_in_a_hosts_app():
    host = Host()
    error = error_of(host.post(guided_regexp="b"))
    assert error["message"] == "guided_regexp: unknown field; did you mean 'guided_regex'?"
    assert host.post(regex="a", mirostat=1).text == "a"


def test_the_servers_options_hold_until_a_request_overrides_them():
    grammars = Host(grammar_options={"whitespace": "compact", "finish_within_max_tokens": True}).grammars

    def prepared(max_tokens, **options):
        body = {"json_schema": True, "grammar_options": options}
        result = asyncio.run(grammars.prepare(body, max_tokens=max_tokens))
        return result.request.answer.whitespace, result.budget

    assert prepared(9) == ("compact", 9)
    assert prepared(None) == ("compact", None)
    assert prepared(9, whitespace="spaced") == ("spaced", 9)
    assert prepared(9, whitespace=None, finish_within_max_tokens=False) == ("compact", None)
    with pytest.raises(ValueError, match="whitespac"):
        Host(grammar_options={"whitespac": "compact"})


def test_the_operator_decides_the_engines():
    assert Host().post(regex="a", grammar_engine="llguidance").headers["x-grammar-engine"] == "llguidance"
    host = Host(routing=Routing(allowed=[]))
    assert error_of(host.post(regex="a", grammar_engine="llguidance"))["code"] == "engine_unavailable"
    with pytest.raises(tg.EngineUnavailable, match="natve"):
        Host(routing=Routing(split={"natve": 1}))


@pytest.mark.parametrize("options", [{"split": {"a": -1}}, {"split": {"a": 0}}, {"shadow_rate": 2}])
def test_bad_routing(options):
    with pytest.raises(ValueError):
        Routing(**options)


def test_a_split_follows_its_weights_and_moves_few_keys():
    before, after = {"a": 8, "b": 1, "c": 1, "off": 0}, {"a": 8, "b": 3, "c": 1}
    moves = Counter((draw(before, str(key))[0], draw(after, str(key))[0]) for key in range(5000))
    assert {new for old, new in moves if old != new} == {"b"}
    assert (moves["a", "a"] + moves["a", "b"]) / 5000 == pytest.approx(0.8, abs=0.02)
    assert {draw(before, None)[0] for _ in range(500)} == {"a", "b", "c"}


def test_a_split_is_sticky_across_replicas():
    replicas = [Host(routing=Routing(split=BOTH)) for _ in range(2)]
    first, second = (
        [host.post(regex="a", user=f"user-{n}").headers["x-grammar-engine"] for n in range(12)] for host in replicas
    )
    assert first == second and set(first) == set(BOTH)


def test_what_one_engine_of_a_split_refuses_goes_to_the_other():
    host = Host(routing=Routing(split={"native": 1e-9, "llguidance": 1}))
    finish = {"regex": "a+", "max_tokens": 5, "grammar_options": {"finish_within_max_tokens": True}}
    assert host.post(user="x", **finish).headers["x-grammar-engine"] == "native"
    assert host.metric("errors_total", engine="llguidance", role="serving", code="unsupported_feature") == 1
    assert error_of(host.post(grammar_engine="llguidance", **finish))["code"] == "unsupported_feature"


def test_a_malformed_constraint_is_not_tried_on_the_other_engine():
    host = Host(routing=Routing(split=BOTH))
    host.post(regex="(")
    assert sorted(
        host.metric("errors_total", engine=name, role="serving", code="invalid_grammar") for name in BOTH
    ) == [0, 1]


def test_an_engine_that_breaks_is_500_and_quotes_nothing(monkeypatch):
    monkeypatch.setattr(dispatch, "compile_with_status", lambda *_, **__: {}["secret"])
    assert error_of(Host().post(regex="a"), 500)["message"] == "the native engine failed"


def test_metrics_per_engine():
    host = Host()
    for _ in range(3):
        host.post("abc", regex="[a-c]+")
    host.post(regex="(")
    native = {"engine": "native", "role": "serving"}
    assert host.metric("requests_total", engine="native") == 3
    assert (host.metric("compile_seconds_count", **native), host.metric("cache_hits_total", **native)) == (1, 2)
    assert host.metric("token_seconds_count", **native) == 12
    assert host.metric("errors_total", code="invalid_grammar", **native) == 1


SHADOWED = Routing(shadow="llguidance", shadow_rate=1)
SHADOW = {"engine": "llguidance", "role": "shadow"}


def disagreements(host: Host) -> list[float]:
    labels = {"engine": "native", "shadow": "llguidance"}
    return [host.metric("shadow_disagreements_total", kind=kind, **labels) for kind in ("mask", "token")]


def test_a_shadow_that_agrees_counts_nothing_through_a_rollback():
    host = Host(routing=SHADOWED)
    matcher = asyncio.run(host.grammars.prepare({"regex": "a(bc|de)"})).grammar.matcher()
    for text in (b"ab", b"de"):
        for token in text:
            allowed_ids(matcher, BYTE_VOCABULARY)
            assert matcher.accept(token)
        matcher.rollback(1)
    host.wait_for(4, "token_seconds_count", **SHADOW)
    assert disagreements(host) == [0, 0]


def test_a_shadow_counts_disagreements_and_leaves_the_output_alone(monkeypatch):
    compile_right = dispatch.compile_with_status

    def compile_wrong_on_the_shadow(constraint, vocabulary, engine, **options):
        return compile_right(constraint if engine == "native" else tg.Regex("[a-z][a-m]*"), vocabulary, engine)

    monkeypatch.setattr(dispatch, "compile_with_status", compile_wrong_on_the_shadow)
    host = Host(routing=SHADOWED)
    assert host.post("sing", regex="[a-z]+").text == "sing"
    host.wait_for(3, "token_seconds_count", **SHADOW)
    assert disagreements(host) == [1, 1]  # The masks differ before "i", and the shadow blocks "n".


def test_a_shadow_that_refuses_is_only_counted():
    host = Host(routing=SHADOWED)
    assert host.post("1", json_schema={"not": {"type": "string"}, "multipleOf": 1}).text == "1"
    host.wait_for(1, "errors_total", code="unsupported_feature", **SHADOW)


@pytest.mark.parametrize("rate", [0, 1])
def test_a_shadow_that_falls_behind_gives_up_what_it_sampled(rate, monkeypatch):
    monkeypatch.setattr(shadow, "MAX_BACKLOG", 0)
    host = Host(routing=Routing(shadow="llguidance", shadow_rate=rate))
    assert host.post("aaa", regex="a+").text == "aaa"
    assert host.metric("shadow_dropped_total") == rate


def test_a_slow_compile_fills_the_queue_but_holds_up_no_cached_constraint(monkeypatch):
    host, compile_now = Host(max_pending=1, compile_threads=1), dispatch.compile_with_status
    begun, go_on = threading.Event(), threading.Event()

    def compile_later(constraint, *args, **options):
        if constraint == tg.Regex("slow"):
            begun.set()
            assert go_on.wait(60)
        return compile_now(constraint, *args, **options)

    async def scenario():
        await host.grammars.prepare({"regex": "cached"})
        slow = asyncio.create_task(host.grammars.prepare({"regex": "slow"}))
        assert await asyncio.to_thread(begun.wait, 60)
        with pytest.raises(RequestError, match="try again"):
            await host.grammars.prepare({"regex": "new"})
        assert (await host.grammars.prepare({"regex": "cached"})).engine == "native"
        optional = await host.grammars.prepare({"tools": [{"name": "f"}]})
        assert optional.grammar is None and "too many" in optional.headers["X-Grammar-Left-Out"]
        assert not slow.done()
        go_on.set()
        return await slow

    monkeypatch.setattr(dispatch, "compile_with_status", compile_later)
    assert asyncio.run(scenario()).engine == "native"


def test_a_compile_that_waits_through_a_flush_leaves_nothing_behind(monkeypatch):
    host, compile_now = Host(), dispatch.compile_with_status

    def flush_and_compile(*args, **options):
        host.grammars.flush()
        return compile_now(*args, **options)

    monkeypatch.setattr(dispatch, "compile_with_status", flush_and_compile)
    assert host.post(regex="a").text == "a"
    assert (tg.cache_info().grammars, tg.cache_info().vocabularies) == (0, 0)


@pytest.mark.parametrize(("seconds", "written"), [(0.003, 500), (0.037, 11)])
def test_masks_that_keep_costing_too_much_end_their_request_alone(seconds, written, monkeypatch):
    monkeypatch.setattr(observed, "thread_time", itertools.count(0, seconds).__next__)  # For each of a token's 3 calls.
    host = Host()
    for _ in range(2):  # The second request has the same cached grammar, and a reserve of its own.
        guide = tg.Guide(asyncio.run(host.grammars.prepare({"regex": "a*"})).grammar)
        for count in range(1, 501):  # noqa: B007
            guide.mask()
            guide.accept(ord("a"))
            if guide.outcome().error:
                break
        assert count == written
        assert (written < 500) == ("max_token_seconds" in str(guide.outcome().error))


@pytest.mark.parametrize("engine", BOTH)
def test_drafts_that_cost_too_much_stop_and_the_request_goes_on(engine, monkeypatch):
    grammar = asyncio.run(Host().grammars.prepare({"regex": "a{500}", "grammar_engine": engine})).grammar
    guide = tg.Guide(grammar)
    assert guide.draft(4)
    monkeypatch.setattr(observed, "thread_time", itertools.count(0, 0.003).__next__)
    drafts = []
    for _ in range(500):
        drafts.append(guide.draft(4))
        guide.mask()
        guide.accept(ord("a"))
    assert drafts[0] and not all(drafts[:400])
    assert guide.outcome() == tg.Outcome(complete=True)


def test_cheap_tokens_save_up_no_time():
    allowance = Allowance(0.01, "native")
    for _ in range(1000):
        allowance.earn()
    allowance.spend(1.1)
    with pytest.raises(tg.LimitExceeded):
        allowance.check()


def test_a_body_is_read_off_the_event_loop(monkeypatch):
    threads = []

    def read(body, **options):
        threads.append(threading.current_thread())
        return read_request(body, **options)

    monkeypatch.setattr("tabby_grammar.api.service.read_request", read)
    asyncio.run(Host().grammars.prepare({"regex": "a"}))
    assert len(threads) == 1 and threads[0] is not threading.current_thread()


def test_shutdown_flushes_after_the_hosts_own_lifespan():
    host = Host()
    with host.client:
        host.post(regex="a")
        assert tg.cache_info().grammars == 1
    assert (host.events, tg.cache_info().grammars, tg.cache_info().vocabularies) == (["shutdown"], 0, 0)


def test_logs_and_metrics_carry_nothing_of_a_request():
    host, lines = Host(routing=SHADOWED), []
    sink = logger.add(lines.append, level="TRACE")
    try:
        host.post("secret", regex="secret")
        host.post("secret", grammar="root ::= secret", user="secret")
        host.post("secret", regex="a", grammar_engine="secret")
    finally:
        logger.remove(sink)
    assert lines
    assert "secret" not in "".join(lines) + host.client.get("/v1/grammar/metrics").text
