import json
import random
import re

import jsonschema
import pytest
from compose.marked import EOS, IN_PIECES

import tabby_grammar as tg
from support import allowed_ids

TEXT = {"type": "string"}
PERSON = {"type": "object", "properties": {"name": TEXT, "biography": TEXT}, "required": ["name", "biography"]}
SCHEMAS = [
    TEXT,
    {"type": "number"},
    PERSON,
    {"type": "array", "items": PERSON},
    {"type": "array", "items": {"type": "string", "minLength": 3}, "minItems": 4},
    {"type": "array", "items": {"enum": ["a", "bb", "ccc", "dddd"]}, "minItems": 3, "uniqueItems": True},
    {"type": "array", "items": TEXT, "minItems": 3, "uniqueItems": True},
    {"type": "object", "minProperties": 3},
    {"type": "object", "properties": {"a": TEXT, "z": PERSON}, "dependentRequired": {"a": ["z"]}},
    {"type": "object", "properties": {"next": {"$ref": "#"}, "id": {"format": "uuid"}}, "required": ["id"]},
    {"type": "string", "pattern": "^(ab)+c$", "minLength": 9},
    True,
]
OTHERS = [
    tg.Regex("(é|x{9})+;"),
    tg.Ebnf('root ::= "(" root "long way out)" | root "+" root | "1"'),
    tg.Repeat(tg.FreeText(until="\n"), least=3),
    tg.Reasoning(tg.JsonSchema(PERSON), opened=True),
    tg.Reasoning(tg.JsonSchema(PERSON), budget=10),
    tg.Reasoning(tg.ToolCalls([{"name": "add", "parameters": PERSON}], tool_choice="required")),
]


def needed(compiled):
    """The number in the refusal."""
    with pytest.raises(tg.LimitExceeded) as caught:
        compiled.matcher(max_tokens=0)
    return max(map(int, re.findall(r"\d+", str(caught.value))))


def stubborn_walk(compiled, budget, rng):
    """The tokens of a model that closes nothing until it must."""
    vocabulary, matcher, written = compiled.vocabulary, compiled.matcher(max_tokens=budget), []
    while not matcher.is_finished():
        assert len(written) < budget
        allowed = allowed_ids(matcher, vocabulary)
        assert allowed, vocabulary.decode(written)
        staying = [token for token in allowed if token != EOS and not set(vocabulary.tokens[token]) & set(b'"]}>;\n')]
        opening = [token for token in allowed if vocabulary.tokens[token] in (b"{", b"[", b"(", b",")]
        written.append(rng.choice(rng.choice([opening, staying]) or staying or allowed))
        assert matcher.accept(written[-1])
    return written


@pytest.mark.parametrize("key_order", ["schema", "any"])
@pytest.mark.parametrize("schema", SCHEMAS, ids=range(len(SCHEMAS)))
def test_json_ends_valid_within_any_budget_that_is_not_refused(schema, key_order):
    compiled, rng = tg.compile(tg.JsonSchema(schema, key_order=key_order), IN_PIECES.vocabulary), random.Random(0)
    least = needed(compiled)
    with pytest.raises(tg.LimitExceeded):
        compiled.matcher(max_tokens=least - 1)
    for spare in (0, 1, 2, 7, 30, 90):
        text = compiled.vocabulary.decode(stubborn_walk(compiled, least + spare, rng))
        jsonschema.Draft202012Validator(schema).validate(json.loads(text))


@pytest.mark.parametrize("constraint", OTHERS, ids=range(len(OTHERS)))
def test_every_kind_of_constraint_ends_within_the_budget(marked, constraint):
    compiled, rng = tg.compile(constraint, marked.vocabulary), random.Random(1)
    for spare in (0, 1, 5, 40):
        assert tg.parse(compiled, stubborn_walk(compiled, needed(compiled) + spare, rng))


def test_the_number_needed_counts_the_end_token(byte_vocabulary):
    assert needed(tg.compile(tg.JsonSchema(PERSON), byte_vocabulary)) == len('{"name":"","biography":""}') + 1


def test_a_far_budget_changes_no_mask(byte_vocabulary):
    compiled = tg.compile(tg.JsonSchema({"type": "array", "items": PERSON}), byte_vocabulary)
    free, limited = compiled.matcher(), compiled.matcher(max_tokens=200)
    for token in [*json.dumps([{"name": "Ada", "biography": "é"}] * 2).encode(), EOS]:
        assert allowed_ids(limited, byte_vocabulary) == allowed_ids(free, byte_vocabulary)
        assert free.accept(token) and limited.accept(token)
    assert not limited.was_shaped()


def test_shaping_is_reported_and_follows_clone_rollback_and_reset(byte_vocabulary):
    matcher = tg.compile(tg.JsonSchema(TEXT), byte_vocabulary).matcher(max_tokens=20)
    for token in b'"' + b"a" * 17:
        assert token in allowed_ids(matcher, byte_vocabulary)
        assert matcher.accept(token)
    assert allowed_ids(matcher, byte_vocabulary) == [ord('"')]
    assert not matcher.accept(ord("a"))
    assert matcher.accept(ord('"'))
    assert matcher.was_shaped()
    twin = matcher.clone()
    matcher.rollback(17)
    assert not matcher.was_shaped()
    assert matcher.accept(ord("b"))
    assert twin.was_shaped()
    twin.reset()
    assert not twin.was_shaped()
    assert sum(map(twin.accept, b'"' + b"a" * 30)) == 18


def test_a_budget_belongs_to_one_matcher(byte_vocabulary):
    compiled = tg.compile(tg.Regex("a*"), byte_vocabulary)
    assert allowed_ids(compiled.matcher(max_tokens=1), byte_vocabulary) == [EOS]
    assert allowed_ids(compiled.matcher(), byte_vocabulary) == [ord("a"), EOS]
