"""Whatever the model prefers, a budget that was accepted ends in valid output."""

import json
import random
import re

import jsonschema
import pytest
from kernel.oracle import small_vocabulary

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids

NODE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}, "é": {"enum": ["x" * 9]}}}
SCHEMAS = [
    {**NODE, "required": ["é"]},
    {**NODE, "minProperties": 4},
    {"type": "object", "propertyNames": {"pattern": "^(a|bbbbbb|cc[0-9]{3})$"}, "minProperties": 3},
    {"type": "object", "not": {"additionalProperties": {"not": {"const": "witness"}}}},
    {"type": "array", "items": {"enum": ["a", "b" * 12, 1, 123456]}, "uniqueItems": True, "minItems": 2},
    {"type": "array", "items": {"type": "string", "pattern": "^(a|b{9}.*)$"}, "uniqueItems": True},
    {"type": "array", "items": {"type": "integer", "minimum": 7, "multipleOf": 7}, "uniqueItems": True, "minItems": 3},
    {"type": "array", "prefixItems": [{"format": "date", "type": "string"}], "items": {"minLength": 5}, "minItems": 3},
    {"type": "string", "pattern": "^([🦊é].|[\x01\ud7a3]..)$"},
    {"type": "string", "pattern": "^(ab)+[🦊é]$", "minLength": 6, "maxLength": 30},
]
SAMPLES = ['{"kids": [{"é": "xxxxxxxxx"}, {"a":1,"":"","cc123":[]}], "b": "\\u00e9"}', '["a","bbb",1,77,"abab🦊"]']


def needed(compiled):
    with pytest.raises(tg.LimitExceeded) as refusal:
        compiled.matcher(max_tokens=1)
    return int(re.search(r"needs (\d+) tokens", str(refusal.value))[1])


def stubborn_walk(compiled, budget, rng):
    vocabulary, matcher, data = compiled.vocabulary, compiled.matcher(max_tokens=budget), b""
    free = compiled.matcher()
    for _ in range(budget):
        allowed, unshaped = allowed_ids(matcher, vocabulary), allowed_ids(free, vocabulary)
        assert allowed and set(allowed) <= set(unshaped), data
        for token in rng.sample(unshaped, min(5, len(unshaped))):
            assert matcher.clone().accept(token) == (token in allowed), (data, token)
        going_on = [i for i in allowed if i not in vocabulary.eos_ids]
        token = rng.choice([i for i in going_on if i > 255 and rng.random() < 0.7] or going_on or allowed)
        shaped = matcher.was_shaped() or allowed != unshaped
        assert matcher.accept(token) and free.accept(token)
        assert matcher.was_shaped() == shaped
        if matcher.is_finished():
            return data
        data += vocabulary.tokens[token]
    raise AssertionError(f"not finished: {data!r}")


@pytest.mark.parametrize("schema", SCHEMAS)
def test_schemas_finish(schema):
    rng = random.Random(0)
    compiled = tg.compile(tg.JsonSchema(schema), small_vocabulary(rng, [text.encode() for text in SAMPLES], extra=150))
    least = needed(compiled)
    with pytest.raises(tg.LimitExceeded):
        compiled.matcher(max_tokens=least - 1)
    for spare in [*range(12), 20, 40]:
        jsonschema.validate(json.loads(stubborn_walk(compiled, least + spare, rng)), schema)


def test_recursive_grammars_finish():
    rng = random.Random(0)
    grammar = tg.Ebnf('root ::= root "+" root | "(" root ")" | "[" root{2,3} "]]]" | "one"')
    compiled = tg.compile(grammar, small_vocabulary(rng, [b"((one+[[one(one)]]]+one))"]))
    assert b"one" in compiled.vocabulary.tokens and needed(compiled) == 2
    for budget in range(2, 40):
        data = stubborn_walk(compiled, budget, rng)
        assert data.count(b"(") == data.count(b")") and data.count(b"]") == 3 * data.count(b"[")


def test_a_byte_without_a_token_is_no_dead_end():
    vocabulary = tg.Vocabulary([b"a", b"b", b"c", b"bx", b""], eos_ids=[4])
    matcher = tg.compile(tg.Regex("ax|bx|c"), vocabulary).matcher()
    assert allowed_ids(matcher, vocabulary) == [2, 3]
    assert not matcher.accept(0)
    with pytest.raises(tg.UnsupportedFeature, match="no tokens for some bytes"):
        tg.compile(tg.Regex("ax"), vocabulary)


def test_a_character_that_is_a_token_needs_no_byte_tokens():
    vocabulary = tg.Vocabulary([b"a", "ü".encode(), b""], eos_ids=[2])
    matcher = tg.compile(tg.Regex("a[à-ÿ]ü"), vocabulary).matcher()
    assert all(map(matcher.accept, [0, 1, 1, 2]))


def test_measuring_a_large_class_does_not_try_each_character():
    compiled = tg.compile(tg.Regex(r"(?s)((?!é\b).){9,}"), lacking(b""), limits=tg.Limits(max_mask_work=20_000))
    stubborn_walk(compiled, 40, random.Random(0))


def lacking(missing):
    return tg.Vocabulary([*(b"" if byte in missing else bytes([byte]) for byte in range(256)), b""], eos_ids=[256])


def test_an_intersection_may_leave_only_a_byte_without_a_token():
    vocabulary = lacking(b"\x01")
    matcher = tg.compile(tg.Regex(r"b|a(?=[\x01b])[\x01c]"), vocabulary).matcher()
    assert allowed_ids(matcher, vocabulary) == [ord("b")]


def test_whitespace_that_cannot_be_finished_is_not_begun():
    matcher = tg.compile(tg.JsonSchema({}), lacking(b"\n")).matcher()
    assert matcher.accept(ord("[")) and not matcher.accept(ord("\r"))


def test_json_escapes_a_delete_character_that_has_no_token():
    compiled = tg.compile(tg.JsonSchema({"const": "\x7f"}), lacking(b"\x7f"))
    assert json.loads(stubborn_walk(compiled, 9, random.Random(0))) == "\x7f"


def test_a_member_is_not_passed_over_if_only_a_long_key_could_replace_it():
    schema = {"properties": {"a": {}, "b": {}}, "propertyNames": {"pattern": "^(a|b|d{200})$"}, "minProperties": 2}
    constraint = tg.JsonSchema({"type": "object", **schema}, key_order="schema", extra_keys=True)
    compiled = tg.compile(constraint, lacking(b""))
    for budget, allowed in (150, False), (250, True):
        assert all(map(compiled.matcher(max_tokens=budget).accept, b'{"b"')) == allowed


def test_the_last_byte_of_a_terminal_fits_where_every_other_byte_would_go_on():
    matcher = tg.compile(tg.Regex(r">|[^>]x{9}"), BYTE_VOCABULARY).matcher(max_tokens=3)
    assert allowed_ids(matcher, BYTE_VOCABULARY) == [ord(">")]
