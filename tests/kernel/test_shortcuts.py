"""A mask takes shortcuts that `accept` does not: stored subtrees, patches, clamped counts. They must agree."""

import json
import random

import pytest
from kernel.fuzz_kernel import fuzz
from kernel.oracle import small_vocabulary

import tabby_grammar as tg
from support import allowed_ids, llama3_encoding

STRINGS = {"type": "array", "items": {"type": "string"}, "uniqueItems": True}
OPEN_OBJECT = {"properties": {"name": {"type": "string"}, "names": {"type": "integer"}}, "additionalProperties": True}
SUM = 'root ::= word (ws "+" ws root)? | "(" ws root ws ")"\nword ::= [a-z]+\nws ::= [ \\n]*'


def accepted_ids(matcher, vocabulary):
    found = []
    for token in range(len(vocabulary)):
        if matcher.accept(token):
            matcher.rollback(1)
            found.append(token)
    return found


@pytest.mark.parametrize(
    ("constraint", "texts"),
    [
        (tg.JsonSchema({"type": "string", "minLength": 3, "maxLength": 9}), ['"', '"é字', '"abcdefgh\\']),
        (tg.JsonSchema({"type": "string", "maxLength": 500}), ['"' + "x" * 300, '"' + "x" * 480]),
        (tg.JsonSchema({"type": "string", "pattern": "^[a-z]+( [a-z]+)*$", "maxLength": 14}), ['"', '"some wo']),
        (tg.JsonSchema({"type": "string", "pattern": r"^\S.*x$", "maxLength": 400}), ['"a']),
        (tg.JsonSchema(OPEN_OBJECT), ['{"', '{"name', '{"other":', '{"other": 1, "other']),
        (tg.JsonSchema({"patternProperties": {"^[a-z]+$": {}}, "additionalProperties": False}), ['{"id":1,"id']),
        (tg.JsonSchema(STRINGS), ['["a", "', '["", ")", "', '["a", "a']),
        (tg.JsonSchema({"type": "array", "uniqueItems": True}), ["[12, 1", '[{"a": 1}, {"a": 1.0']),
        (tg.Regex(r"[A-Za-z_]{1,6}\d?"), ["", "ab"]),
        (tg.Regex(r"(?s)((?!end).)*\p{Lu}"), ["", "en"]),
        (tg.Regex(r"[^<]{0,40}</a>"), ["", "word " * 7]),
        (tg.Regex(r"(?=.*\d)[^']{1,25}'\)"), ["", "a 1"]),
        (tg.Ebnf(SUM), ["", "(ab", "ab +"]),
        (tg.Regex(r"[^\n]+\n[^*]*\*/\s*é"), ["", "a", "a\n"]),
        (tg.Ebnf('root ::= [a-z]+ (root "?")? [A-Zé]* "!"'), ["", "ab"]),
        (tg.Ebnf('root ::= [-/*]* ("(" root "-\\n")? " "*'), ["", "("]),
    ],
)
def test_on_a_real_vocabulary(llama3_vocabulary, constraint, texts):
    compiled = tg.compile(constraint, llama3_vocabulary)
    for text in texts:
        matcher = compiled.matcher()
        assert all(map(matcher.accept, llama3_encoding().encode_ordinary(text)))
        assert allowed_ids(matcher, llama3_vocabulary) == accepted_ids(matcher, llama3_vocabulary), text


@pytest.mark.parametrize("seed", range(24))
def test_loops_runs_and_unfinished_characters(seed):
    rng = random.Random(seed)
    letters = [b"a", b"B", "é".encode(), b"-" * 5, b"-", b" ", b"\n", b'"', b"\xc2\xa0"]
    endings = [b"", b"", b"", b"\xc3", b"\xe2\x80", b"\xed\xa0", b"\xe0\x80", b"\xa9"]
    words = [b"".join(rng.choices(letters[: rng.choice([3, 9])], k=rng.randint(1, 5))) for _ in range(500)]
    tokens = [*(bytes([byte]) for byte in range(256)), *(word + rng.choice(endings) for word in words), b"<eos>"]
    vocabulary = tg.Vocabulary(tokens, [len(tokens) - 1])
    pieces = ["[a-z]+", "[a-zA-Z]+", "[^\\n]*", '[^"]+', "[^\\xa0]*", "[- ]*", '"-"', '"é"', '"B"', '"\\n"', '"\\""']
    branches = [f"{rng.choice(pieces)} {rng.choice(['root', 'root?', ''])} {rng.choice(pieces)}" for _ in range(3)]
    compiled = tg.compile(tg.Ebnf(f'root ::= "a" | {" | ".join(branches)}'), vocabulary)
    for budget in None, 8:
        matcher = compiled.matcher(budget)
        for _ in range(5):
            allowed = allowed_ids(matcher, vocabulary)
            # Under a budget, each `accept` works the mask out again.
            tried = rng.sample(range(len(tokens)), 8) if budget else range(len(tokens))
            assert [i for i in tried if matcher.clone().accept(i)] == [i for i in tried if i in allowed]
            if len(allowed) > 1:
                assert matcher.accept(rng.choice(allowed[:-1]))


@pytest.mark.parametrize("seed", range(24))
def test_bounds_on_length_that_only_some_tokens_reach(seed):
    rng = random.Random(seed)
    letters = [b"a", b"b", b"<", b">", b"'", b" ", "é".encode(), b"-" * 5, b"\n"]
    words = [b"".join(rng.choices(letters[: rng.choice([2, 5, 9])], k=rng.randint(1, 9))) for _ in range(400)]
    tokens = [*(bytes([byte]) for byte in range(256)), *(word + rng.choice([b"", b"", b"\xc3"]) for word in words)]
    vocabulary = tg.Vocabulary([*tokens, b"<eos>"], [len(tokens)])
    bound = f"{{{rng.choice([0, 1, 5])},{rng.choice([8, 14, 30, 60])}}}"
    bodies = ["[^']", "[^<]", ".", "([^'<]|<')", "[ab]"]
    pattern = rng.choice(["", "(?!.*<>)", "(?=.*b{3})", "(?=a$|ab{40}|b)"]) + rng.choice(bodies) + bound
    parts = tg.Regex(pattern + rng.choice(["", "'", "<>", "\\n<>"])), tg.Regex("[ab>]{0,3}")
    compiled = tg.compile(tg.Sequence(*parts), vocabulary)
    for budget in None, 12:
        matcher = compiled.matcher(budget)
        for _ in range(8):
            allowed = allowed_ids(matcher, vocabulary)
            tried = rng.sample(range(len(tokens)), 8) if budget else range(len(tokens))
            assert allowed and [i for i in tried if matcher.clone().accept(i)] == [i for i in tried if i in allowed]
            if len(allowed) > 1:
                assert matcher.accept(rng.choice([i for i in allowed[:-1] if i > 255] or allowed[:-1]))


@pytest.mark.parametrize("seed", range(12))
def test_tokens_that_span_several_keys_or_items(seed):
    rng = random.Random(seed)
    samples = [b'{"":"","":1,"a":{},"a":[],"\\u0061":""}', b'["","a","",1,1,1.0,[],[],{},{},[1],[1],"\\u0061",{"":1}]']
    vocabulary = small_vocabulary(rng, samples, extra=200)
    schema = {"type": ["array", "object"], "uniqueItems": True, "properties": {"aa": {}}}
    compiled = tg.compile(tg.JsonSchema(schema, whitespace="compact"), vocabulary)
    likely = {i for i, token in enumerate(vocabulary.tokens) if set(token) <= set(b"".join(samples))}
    for _ in range(8):
        matcher, data = compiled.matcher(max_tokens=None), b""
        for _ in range(25):
            allowed = allowed_ids(matcher, vocabulary)
            assert allowed and allowed == accepted_ids(matcher, vocabulary), data
            if matcher.can_end():
                assert_no_repeats(data)
                break
            token = rng.choice([i for i in allowed if i in likely] or allowed)
            matcher.accept(token)
            data += vocabulary.tokens[token]


def assert_no_repeats(data):
    def unique_keys(pairs):
        assert len(dict(pairs)) == len(pairs), data
        return dict(pairs)

    value = json.loads(data, object_pairs_hook=unique_keys)
    assert all(item not in list(value)[:i] for i, item in enumerate(value)), data


@pytest.mark.parametrize("first_seed", [0, 101, 203])
def test_a_short_fuzz(first_seed):
    assert fuzz(first_seed, 100) > 50
