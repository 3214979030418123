"""`uniqueItems` over items that cannot always grow: no token may lead to where only a repeat is left."""

import itertools
import json
import math
import random

import jsonschema
import pytest
from kernel.oracle import FiniteOracle, expected_ids, small_vocabulary

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits, allowed_ids

SCALARS = [True, None, "", "a", "ab", "[,", 1, 10, 12]


def closed(**properties):
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def set_of(items, **keywords):
    return {"type": "array", "items": items, "uniqueItems": True, **keywords}


def random_item(rng, depth):
    """A schema with few instances, and every spelling of them that has no whitespace."""
    roll = rng.random()
    if depth == 0 or roll < 0.15:
        values = rng.sample(SCALARS, rng.randint(1, 2))
        return {"type": ["boolean", "null", "string", "integer"], "enum": values}, list(map(json.dumps, values))
    (one, ones), (other, others) = (random_item(rng, depth - 1) for _ in range(2))
    if roll < 0.3:
        return {"anyOf": [one, other]}, sorted({*ones, *others})
    if roll < 0.45:
        schema = {"type": "array", "prefixItems": [one, other], "items": False, "minItems": 1}
        return schema, [f"[{x}]" for x in ones] + [f"[{x},{y}]" for x in ones for y in others]
    if roll < 0.65:
        return random_set(rng, one, ones, most=2)
    required = rng.sample(["a", "ab"], rng.randint(0, 2))
    members = {"a": [f'"a":{x}' for x in ones], "ab": [f'"ab":{y}' for y in others]}
    orders = [keys for size in range(3) for keys in itertools.permutations(members, size) if {*required} <= {*keys}]
    texts = ["{" + ",".join(row) + "}" for keys in orders for row in itertools.product(*map(members.get, keys))]
    return closed(a=one, ab=other) | {"required": required}, texts


def random_set(rng, item, texts, most):
    value = {text: json.dumps(json.loads(text), sort_keys=True) for text in texts[:50]}
    least = rng.randint(0, min(most, len({*value.values()})))
    rows = (row for size in range(least, most + 1) for row in itertools.permutations(value, size))
    texts = texts if len(texts) > 50 else [f"[{','.join(r)}]" for r in rows if len({*map(value.get, r)}) == len(r)]
    return set_of(item, minItems=least, maxItems=most), texts


def random_case(rng):
    while True:
        item, texts = random_item(rng, rng.randint(1, 3))
        most = rng.randint(2, 5)
        if len(texts) <= 50 and math.perm(len(texts), min(most, len(texts))) < 2000:
            return random_set(rng, item, texts, most)


@pytest.mark.parametrize("seed", range(80))
def test_whole_masks_against_the_oracle(seed):
    rng = random.Random(seed)
    schema, texts = random_case(rng)
    oracle, vocabulary = FiniteOracle(texts), small_vocabulary(rng, [text.encode() for text in texts], extra=150)
    try:
        compiled = tg.compile(tg.JsonSchema(schema, whitespace="compact", key_order="any"), vocabulary)
    except tg.UnsupportedFeature as refusal:
        assert "not known to exist" in refusal.message and "anyOf" in json.dumps(schema)
        return
    matcher, taken = compiled.matcher(), []
    for _ in range(150):
        data = b"".join(vocabulary.tokens[token] for token in taken)
        expected = expected_ids(oracle, vocabulary, data)
        assert allowed_ids(matcher, vocabulary) == expected, (schema, data)
        assert [i for i in range(len(vocabulary)) if matcher.clone().accept(i)] == expected, (schema, data)
        if matcher.can_end() or rng.random() < 0.05:
            count = rng.randint(0, len(taken))
            matcher.rollback(count)
            del taken[len(taken) - count :]
        else:
            taken.append(rng.choice(expected))
            assert matcher.accept(taken[-1])


def reaches(constraint, text):
    matcher = tg.compile(constraint, BYTE_VOCABULARY).matcher()
    return all(map(matcher.accept, text.encode()))


ONE_CHARACTER = {"type": "string", "maxLength": 1}
ONLY_ONE = {"type": "number", "minimum": 1, "maximum": 1}
BOTTOMLESS = closed(a={"$ref": "#/items/$defs/bottomless"})
NO_VALUE = {"const": {"a": 1}, "maxProperties": 0}


@pytest.mark.parametrize(
    ("items", "start", "fatal"),
    [
        (closed(a={"type": "boolean"}), '[{"a": true},\n  { "a" :\r\n', "t"),
        (closed(a={"type": "boolean"}), '[{"a": true}, {"a": false} ', ","),
        (closed(a={"type": "boolean"}), '[\r\n{"a": true},\r\n{"a": ', "t"),
        (closed(a={"type": "string"}), '[{"a": "xy"}, {"a": "\\u0078y', '"'),
        (closed(a=ONE_CHARACTER), '[{"a": "\\n"}, {"a": "\\u000', "A"),
        (closed(a=ONE_CHARACTER), '[{"a": "🦊"}, {"a": "\\ud83e\\udd8', "a"),
        (closed(a={"type": "number"}), '[{"a": 100}, {"a": 1.0e2', " "),
        (closed(a={"type": "number"}), '[{"a": 0}, {"a": 0.0', "\n"),
        (closed(a=ONLY_ONE), '[{"a": 1}', ","),
        (closed(a={"type": "integer"}, b={"const": "x"}), '[{"a": 12, "b": "x"}, {"a": 12', ","),
        ({"enum": [{"a": 1, "b": 2}, {"a": 1, "b": 3}]}, '[{"a": 1, "b": 2}, {"b": ', "2"),
        ({"type": "object", "additionalProperties": NO_VALUE}, "[{}", ","),
        ({"type": "array", "prefixItems": [NO_VALUE]}, "[[]", ","),
        ({"type": "array", "items": BOTTOMLESS, "$defs": {"bottomless": BOTTOMLESS}}, "[[]", ","),
        (set_of({"enum": [1, 2]}), "[[1, 2], [1", ","),
        (closed(a=set_of(closed(b={"type": "null"}))), '[{"a": [{"b": null}]}, {"a": [', "{"),
    ],
)
def test_the_first_byte_that_leaves_only_a_repeat_is_refused(items, start, fatal):
    constraint = tg.JsonSchema(set_of(items))
    assert reaches(constraint, start)
    assert not reaches(constraint, start + fatal)


def test_another_reading_of_the_text_keeps_it_alive():
    one = set_of(closed())
    assert admits(tg.JsonSchema({"anyOf": [one, {"type": "array", "minItems": 2}]}), "[{}, {}]")
    assert admits(
        tg.Sequence(tg.AnyOf(tg.JsonSchema(one), tg.Regex(r'\[\{\},   "')), tg.JsonSchema(one)), '[{},   "[{}]'
    )
    assert not reaches(tg.Sequence(tg.AnyOf(tg.JsonSchema(one), tg.Regex(r'\[\{"')), tg.JsonSchema(one)), '[{"[{},')


def test_sets_are_compared_each_by_itself():
    assert admits(tg.JsonSchema({"type": "array", "items": set_of(closed())}), "[[{}], [{}]]")


def test_a_minimum_needs_that_many_items():
    flags = closed(a={"type": "boolean"}, b={"type": "boolean"})
    assert reaches(tg.JsonSchema(set_of(flags, minItems=4)), "[{")
    with pytest.raises(tg.UnsupportedFeature, match="minItems is 5"):
        reaches(tg.JsonSchema(set_of(flags, minItems=5)), "[{")


def test_deep_sets_meet_a_bound():
    constraint = tg.JsonSchema(set_of(closed(a={"$ref": "#"})))
    assert reaches(constraint, '[{"a":' * 64)
    with pytest.raises(tg.LimitExceeded, match="64 deep"):
        reaches(constraint, '[{"a":' * 65)


@pytest.mark.parametrize("seed", range(6))
def test_a_model_that_copies_itself_ends_valid(llama3_vocabulary, seed):
    item = closed(name={"type": "string", "maxLength": 4}, size={"type": "number"}, tags=set_of({"enum": [[], [1]]}))
    schema, rng, tokens = set_of(item, minItems=6, maxItems=6), random.Random(seed), llama3_vocabulary.tokens
    matcher, data = tg.compile(tg.JsonSchema(schema), llama3_vocabulary).matcher(), b""
    wished = json.dumps([{"name": "abcd", "size": 10, "tags": [[], [1]]}] * 3, indent=seed % 3 or None).encode()
    while not matcher.can_end():
        allowed = allowed_ids(matcher, llama3_vocabulary)
        assert allowed, data
        for size in (12, 6, 2, 0):
            if copies := [i for i in allowed if data[len(data) - size :] + tokens[i] in wished]:
                break
        token = rng.choice(copies or allowed)
        assert matcher.accept(token)
        data += tokens[token]
    jsonschema.validate(json.loads(data), schema)
