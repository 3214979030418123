"""No engine lets an object have a key twice, however the tokens spell it."""

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits, allowed_ids

MAP = {"type": "object", "additionalProperties": {"type": "integer"}}
MAPS = tg.JsonSchema({"type": "object", "additionalProperties": MAP})
PIECES = [b'b"', b'b":', b'bc"', b',"ab"', b',"b"', b'},"x"', b'},"y"', b'"q":1,"q"', b'"q":1,"r"']
VOCABULARY = tg.Vocabulary([*BYTE_VOCABULARY.tokens[:256], *PIECES, b""], eos_ids=[256 + len(PIECES)])


def pieces_allowed(matcher):
    allowed = allowed_ids(matcher, VOCABULARY)
    assert [i for i in range(len(VOCABULARY)) if matcher.clone().accept(i)] == allowed
    return [PIECES[i - 256] for i in allowed if i >= 256]


def start(engine, text):
    matcher = tg.compile(MAPS, VOCABULARY, engine).matcher()
    assert all(map(matcher.accept, text))
    return matcher


@pytest.mark.parametrize(
    "text",
    [
        '{"x":{},"x":{}}',
        '{"x":{"a":1,"b":1,"a":1}}',
        '{"a":{},"\\u0061":{}}',
        '{"😀":{},"\\ud83d\\ude00":{}}',
        '{"/":{},"\\/":{}}',
        '{"a\\"":{},"a\\"":{}}',
    ],
)
def test_a_key_is_not_repeated(engine, text):
    assert not admits(MAPS, text, engine)


def test_each_object_has_keys_of_its_own(engine):
    assert admits(MAPS, '{"x":{"x":1,"xx":1},"y":{"x":1},"x\\"":{}}', engine)


@pytest.mark.parametrize("name", ["llguidance", "xgrammar"])
def test_values_are_not_keys(name):
    assert admits(tg.JsonSchema({}), '{"a":"a","b":["a","a",{"a":"\\",\\"a"}],"c":"{"}', name)
    assert not admits(tg.JsonSchema({"type": "array"}), '[{"a":["}"],"a":1}]', name)


@pytest.mark.parametrize(
    ("text", "barred", "free"),
    [
        (b'{"x":{"ab":1,"a', [b'b"', b'b":'], [b'bc"']),
        (b'{"x":{"ab":1', [b',"ab"', b'},"x"'], [b',"b"', b'},"y"']),
        (b'{"x":{', [b'"q":1,"q"'], [b'"q":1,"r"']),
    ],
)
def test_tokens_that_end_or_hold_a_used_key(library, text, barred, free):
    assert set(pieces_allowed(start(library, text))) & {*barred, *free} == set(free)


def test_a_rollback_frees_a_key(library):
    matcher = start(library, b'{"x":{"ab":1,"a')
    assert not matcher.accept(256)
    matcher.rollback(len(b'b":1,"a'))
    assert 256 in allowed_ids(matcher, VOCABULARY) and matcher.accept(256)


def test_a_key_that_can_only_be_repeated_is_an_error_on_llguidance():
    schema = {"type": "object", "patternProperties": {"^[ab]$": {"type": "null"}}, "additionalProperties": False}
    matcher = tg.compile(tg.JsonSchema(schema), VOCABULARY, "llguidance").matcher()
    assert all(map(matcher.accept, b'{"a":null,"a'))
    with pytest.raises(tg.GrammarError, match="dead end"):
        allowed_ids(matcher, VOCABULARY)
