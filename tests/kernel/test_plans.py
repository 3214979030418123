"""A budget counts the tokens that a completion takes, and still always ends in valid output."""

import json
import random
from functools import cache

import jsonschema
import numpy as np
import pytest
from kernel.oracle import small_vocabulary
from kernel.test_budget import SCHEMAS, needed

import tabby_grammar as tg
from support import allowed_ids, llama3_encoding


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


TEXT = {"type": "string"}
ANSWERS = [
    (record(description=TEXT, conclusion=TEXT), {"description": "Rain", "conclusion": "Stay in"}),
    (
        record(title={**TEXT, "maxLength": 40}, summary={**TEXT, "minLength": 12}),
        {"title": "🦊 é", "summary": "A fox ran off"},
    ),
    (
        record(status={"enum": ["international", "organization"]}, verified={"type": "boolean"}),
        {"status": "organization", "verified": False},
    ),
    (
        record(created={**TEXT, "format": "date"}, address={**TEXT, "format": "email"}),
        {"created": "2024-02-29", "address": "ada@example.com"},
    ),
    (
        record(labels={"type": "array", "items": TEXT, "uniqueItems": True}, information=TEXT),
        {"labels": ["red", "green"], "information": "none"},
    ),
    (
        record(headers={"type": "object", "additionalProperties": TEXT}, information=TEXT),
        {"headers": {"accept": "text", "host": "here"}, "information": "none"},
    ),
    (
        {"type": "array", "items": record(question=TEXT, difficulty={"type": "integer"}), "minItems": 2},
        [{"question": "Why", "difficulty": 3}, {"question": "How", "difficulty": 10}],
    ),
    (
        {"anyOf": [record(category={"const": "animal"}, species=TEXT), record(category={"const": "mineral"})]},
        {"category": "animal", "species": "fox"},
    ),
]
EVERY_SCHEMA = [*(schema for schema, _ in ANSWERS), *SCHEMAS]
PERSON = record(name=TEXT, biography=TEXT)


def mask_of(matcher, vocabulary):
    mask = np.zeros(vocabulary.mask_words, np.int32)
    matcher.fill_mask(mask)
    return np.unpackbits(mask.view(np.uint8), bitorder="little").view(bool)


def hostile_walk(compiled, budget, rng, *, whole_masks=True):
    """The tokens of a model that spends its budget badly, while its host rolls back, replays and clones."""
    vocabulary, matcher, free, ids = compiled.vocabulary, compiled.matcher(max_tokens=budget), compiled.matcher(), []
    while not matcher.is_finished():
        assert len(ids) < budget, vocabulary.decode(ids)
        mask, free_mask = mask_of(matcher, vocabulary), mask_of(free, vocabulary)
        assert mask.any() and not (mask & ~free_mask).any(), vocabulary.decode(ids)
        allowed, masked = np.flatnonzero(mask), np.flatnonzero(free_mask & ~mask)
        if whole_masks and len(masked):
            assert not matcher.accept(int(rng.choice(masked))), vocabulary.decode(ids)
        some = [int(rng.choice(allowed)) for _ in range(6)]
        going_on = [token for token in some if token not in vocabulary.eos_ids] or some
        ids.append(rng.choice([min, max])(going_on, key=lambda token: len(vocabulary.tokens[token])))
        assert matcher.accept(ids[-1]) and free.accept(ids[-1]), vocabulary.decode(ids)
        if rng.random() < 0.2:
            matcher = matcher.clone()
        if rng.random() < 0.2:
            count = rng.randint(1, min(3, len(ids)))
            matcher.rollback(count), free.rollback(count)
            if rng.random() < 0.5:
                del ids[-count:]
            else:
                assert all(map(matcher.accept, ids[-count:])) and all(map(free.accept, ids[-count:]))
    return ids


def toy_vocabulary(schema, rng, missing=b""):
    """Its long tokens are slices of what the schema's outputs look like."""
    plain = tg.compile(tg.JsonSchema(schema), small_vocabulary(rng, [b""], extra=0))
    samples = [plain.vocabulary.decode(hostile_walk(plain, needed(plain) + spare, rng)).encode() for spare in (0, 0, 9)]
    pieces = small_vocabulary(rng, samples, extra=200).tokens
    tokens = [b"" if len(piece) == 1 and piece in missing else piece for piece in pieces]
    return tg.Vocabulary([*tokens, "é".encode()], eos_ids=[len(tokens) - 1])


def assert_finishes(compiled, schema, spares, rng, **options):
    least = needed(compiled)
    for spare in spares:
        text = compiled.vocabulary.decode(hostile_walk(compiled, least + spare, rng, **options))
        jsonschema.validate(json.loads(text), schema)


@pytest.mark.parametrize("key_order", ["schema", "flexible", "any"])
@pytest.mark.parametrize(("schema", "answer"), ANSWERS, ids=range(len(ANSWERS)))
def test_an_answer_needs_no_more_than_its_own_tokens(llama3_vocabulary, schema, answer, key_order):
    ids = [*llama3_encoding().encode_ordinary(json.dumps(answer, ensure_ascii=False)), *llama3_vocabulary.eos_ids]
    matcher = tg.compile(tg.JsonSchema(schema, key_order=key_order), llama3_vocabulary).matcher(max_tokens=len(ids))
    for count, token in enumerate(ids):
        assert mask_of(matcher, llama3_vocabulary)[token], llama3_vocabulary.decode(ids[:count])
        assert matcher.accept(token)


def test_a_budget_that_long_tokens_meet_is_not_refused(llama3_vocabulary):
    compiled = tg.compile(tg.JsonSchema(record(description=TEXT, information=TEXT)), llama3_vocabulary)
    assert needed(compiled) == len(['{"', "description", '":"","', "information", '":"', '"}', "the end token"])


@pytest.mark.parametrize("seed", range(20))
def test_with_one_text_to_write_the_mask_is_exactly_the_tokens_that_can_finish(seed):
    rng = random.Random(seed)
    text = "".join(rng.choices("abé", k=16)).encode()
    vocabulary = small_vocabulary(rng, [text], extra=25)

    def going_on(at):
        return {i: at + len(token) for i, token in enumerate(vocabulary.tokens) if token and text.startswith(token, at)}

    @cache
    def fewest(at):
        return 0 if at == len(text) else 1 + min(map(fewest, going_on(at).values()))

    compiled = tg.compile(tg.Choice([text.decode()]), vocabulary)
    assert needed(compiled) == fewest(0) + 1
    for left in range(fewest(0), fewest(0) + 4):
        matcher, at = compiled.matcher(max_tokens=left + 1), 0
        while at < len(text):
            fitting = [token for token, end in going_on(at).items() if fewest(end) < left]
            assert allowed_ids(matcher, vocabulary) == fitting
            token = rng.choice(fitting)
            assert matcher.accept(token)
            at, left = going_on(at)[token], left - 1


@pytest.mark.parametrize("missing", [b"", b"\x01\r\xc3", b"#\x80\xa9"], ids=["all bytes", "rare bytes", "common bytes"])
@pytest.mark.parametrize("schema", EVERY_SCHEMA, ids=range(len(EVERY_SCHEMA)))
def test_hostile_walks_finish_on_toy_vocabularies(schema, missing):
    rng = random.Random(0)
    compiled = tg.compile(tg.JsonSchema(schema), toy_vocabulary(schema, rng, missing))
    assert_finishes(compiled, schema, (0, 1, 2, 4, 9), rng)


@pytest.mark.parametrize("schema", EVERY_SCHEMA, ids=range(len(EVERY_SCHEMA)))
def test_hostile_walks_finish_on_llama_3(llama3_vocabulary, schema):
    compiled = tg.compile(tg.JsonSchema(schema, extra_keys=True), llama3_vocabulary)
    assert_finishes(compiled, schema, (0, 1, 6), random.Random(0))


@pytest.mark.parametrize(
    "constraint",
    [
        tg.Reasoning(tg.JsonSchema(PERSON), opened=True),
        tg.Reasoning(tg.JsonSchema(PERSON), opened=True, budget=3),
        tg.ToolCalls([{"name": "introduce", "parameters": PERSON}], tool_choice="required"),
        tg.Sequence(tg.FreeText(until="Therefore"), tg.Regex("( [a-z]+){3} is the conclusion")),
        tg.Ebnf('root ::= "(" root " parenthesis)" | root " together with " root | "something"'),
    ],
    ids=["thinking", "timed thinking", "tool call", "template", "grammar"],
)
def test_compositions_finish_in_fewer_tokens_than_bytes(llama3_vocabulary, constraint):
    compiled, rng = tg.compile(constraint, llama3_vocabulary), random.Random(0)
    least = needed(compiled)
    assert least < len(llama3_vocabulary.decode(hostile_walk(compiled, least, rng))) / 2
    for spare in (0, 1, 3, 9):
        assert tg.parse(compiled, hostile_walk(compiled, least + spare, rng))


def test_a_plan_goes_through_special_tokens():
    tokens = [*(bytes([byte]) for byte in range(256)), b"before", b"after", b"<mark>", b"<eos>"]
    vocabulary = tg.Vocabulary(tokens, eos_ids=[259], special_ids=[258])
    compiled = tg.compile(tg.Ebnf('start: "before" <mark> "after"', dialect="lark"), vocabulary)
    assert hostile_walk(compiled, 4, random.Random(0)) == [256, 258, 257, 259]


def test_a_plan_outlives_the_cache():
    rng, schema = random.Random(0), {"type": "array", "items": PERSON, "minItems": 6}
    compiled = tg.compile(tg.JsonSchema(schema), toy_vocabulary(schema, rng), limits=tg.Limits(max_cache_bytes=400_000))
    assert_finishes(compiled, schema, range(0, 60, 3), rng)


def test_a_mask_that_runs_out_of_work_is_smaller_but_still_finishes(llama3_vocabulary):
    """Each optional key leads to a completion of its own, and the limit has room for only some."""
    schema = record(description=TEXT, information=TEXT, conclusion=TEXT)
    schema["properties"] = {**{f"{letter}x": TEXT for letter in "abefghjklmnopqrstuvwxyz"}, **schema["properties"]}
    masks = []
    for limits in tg.Limits(max_mask_work=20_000), tg.Limits():
        compiled = tg.compile(tg.JsonSchema(schema), llama3_vocabulary, limits=limits)
        matcher = compiled.matcher(max_tokens=20)
        assert all(map(matcher.accept, llama3_encoding().encode_ordinary('{"')))
        masks.append(set(allowed_ids(matcher, llama3_vocabulary)))
        assert matcher.accept(*llama3_encoding().encode_ordinary("z"))
        assert_finishes(compiled, schema, (0, 3, 8), random.Random(0), whole_masks=False)
    assert masks[0] < masks[1]
