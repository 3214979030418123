"""llguidance allows every spelling of forced text, though a schema is compiled with its forcing on."""

import ctypes
import json
import random
import signal

import numpy as np
import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids
from tabby_grammar.backends.llguidance import engine
from tabby_grammar.backends.llguidance.forcing import ForcedText, ForcingCursor
from tabby_grammar.vocabulary.prefixes import PrefixIndex
from vocabulary import families

BYTES = BYTE_VOCABULARY.tokens[:256]
WORDS = [
    "content",
    "configuration",
    "привет",
    "пока",
    "я да",
    "я нет",
    "中文",
    "中国",
    "😀",
    "😁",
    "é",
    "è",
    'a"b',
    "x" * 300,
]
VALUE = {"configuration": WORDS, "content": [True, False, None], "名前": "interior", "internationalization": {"k": 1}}
SCHEMA = tg.JsonSchema(
    {
        "type": "object",
        "properties": {
            "configuration": {"type": "array", "items": {"enum": WORDS}},
            "content": {"type": "array", "items": {"type": ["boolean", "null"]}},
            "名前": {"type": "string", "pattern": "^in[a-z]+$"},
            "internationalization": {"const": {"k": 1}},
        },
        "additionalProperties": False,
    }
)


def with_tokens(*tokens, base=BYTES):
    return tg.Vocabulary([*base, *tokens, b""], eos_ids=[len(base) + len(tokens)])


def start(schema, vocabulary, text=b"", **options):
    matcher = tg.compile(tg.JsonSchema(schema), vocabulary, "llguidance", **options).matcher()
    assert all(matcher.accept(vocabulary.tokens.index(bytes([byte]))) for byte in text)
    return matcher


def allowed_texts(matcher, vocabulary):
    return sorted(vocabulary.tokens[i] for i in allowed_ids(matcher, vocabulary))


def is_forcing(matcher):
    return isinstance(matcher._cursor, ForcingCursor)


@pytest.mark.parametrize("family", [families.llama3, families.smollm, families.mistral])
def test_masks_are_those_with_forcing_off(family, monkeypatch):
    vocabulary = family().vocabulary
    forcing = tg.compile(SCHEMA, vocabulary, "llguidance")
    monkeypatch.setattr(engine, "most_forced", lambda _: 0)
    plain = tg.compile(SCHEMA, vocabulary, "llguidance", limits=tg.Limits(max_nesting=255))
    index, rng = PrefixIndex(vocabulary), random.Random(0)
    masks = np.zeros((2, vocabulary.mask_words), np.int32)
    for indent in (None, 1) * 5:
        text, offsets = json.dumps(VALUE, ensure_ascii=False, indent=indent).encode(), [0]
        matchers = forcing.matcher(), plain.matcher()
        assert [*map(is_forcing, matchers)] == [True, False]
        while offsets[-1] < len(text):
            for matcher, mask in zip(matchers, masks, strict=True):
                matcher.fill_mask(mask)
            assert np.array_equal(*masks), text[: offsets[-1]]
            if len(offsets) > 3 and rng.random() < 0.1:
                del offsets[-3:]
                for matcher in matchers:
                    matcher.rollback(3)
            else:
                token = rng.choice(index.prefixes_of(text[offsets[-1] :]))
                assert all(matcher.accept(token) for matcher in matchers)
                offsets.append(offsets[-1] + len(vocabulary.tokens[token]))
        assert all(matcher.can_end() for matcher in matchers)


@pytest.mark.parametrize("forced", [b"abcdefg", "é".encode(), b"ab\xc3", b"\xc3"])
@pytest.mark.parametrize("is_token", [False, True])
def test_tokens_that_run_past_forced_text_are_tried(forced, is_token):
    ends = (b"\xa8", b"\xa9", b"\xaa") if forced.endswith(b"\xc3") else (b"1", b"2", b"3")
    good, other, bad = (forced + end for end in ends)
    starts = [forced[:1], *[forced] * is_token]
    vocabulary = with_tokens(good, good, bad, *starts)
    matcher = start({"enum": [good.decode(), other.decode()]}, vocabulary, b'"')
    assert is_forcing(matcher)
    assert allowed_texts(matcher, vocabulary) == sorted([forced[:1], *starts, good, good])


def test_forced_text_longer_than_any_token_is_not_taken_for_a_split_character():
    vocabulary = with_tokens(b"ab")
    assert allowed_texts(start({"const": "abé"}, vocabulary, b'"'), vocabulary) == [b"a", b"ab"]


def test_a_rollback_into_forced_text_leaves_no_mask_to_reuse():
    def tagged(tag, **more):
        properties = {tag: {"type": "string"}, **more}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    vocabulary = with_tokens(b'"}', b"ka", b"kb")
    matcher = start({"anyOf": [tagged("ka"), tagged("kb", c={"type": "null"})]}, vocabulary, b'{"ka":"x')
    assert b'"}' in allowed_texts(matcher, vocabulary)
    matcher.rollback(len(b'ka":"x'))
    assert is_forcing(matcher) and matcher.forced_bytes() == b"k"
    assert all(map(matcher.accept, b'kb":"x'))
    assert b'"}' not in allowed_texts(matcher, vocabulary)


@pytest.mark.parametrize("missing", [b"\xa9", b"b", bytes(range(0x20))])
def test_a_vocabulary_that_lacks_bytes_keeps_forcing_off(missing):
    vocabulary = with_tokens("abé".encode(), b"a\xc3", base=[byte for byte in BYTES if byte not in missing])
    matcher = start({"const": "abé"}, vocabulary, b'"')
    assert not is_forcing(matcher)
    assert allowed_texts(matcher, vocabulary) == [b"a", "abé".encode()]


def test_forced_text_that_no_token_spells_is_a_dead_end():
    vocabulary = with_tokens(base=[byte for byte in BYTES if byte != b"\xf1"])
    matcher = start({"const": "\U00040000"}, vocabulary, b'"')
    assert is_forcing(matcher)
    with pytest.raises(tg.GrammarError, match="dead end"):
        allowed_ids(matcher, vocabulary)


LONG_FORCED = {
    "count": {"pattern": "^a{10000000}$"},
    "spaced count": {"pattern": "^a{ 1000000}$"},
    "nested counts": {"pattern": "^((a{99}b){99}c){99}$"},
    "long group": {"pattern": f"^({'a' * 300}){{99}}$"},
    "periods": {"allOf": [{"pattern": f"^a(b|a({'a' * period})+)$"} for period in (17, 19, 23)]},
    "minLength": {"pattern": "^a*$", "minLength": 10_000_000},
    "constant": {"const": "a" * 20_000},
    "constant with quotes": {"const": 'aaaaa"' * 5000},
}


@pytest.mark.parametrize("name", LONG_FORCED)
def test_long_forced_text_is_not_worked_through_at_once(name):
    matcher = start({"type": "string", **LONG_FORCED[name]}, BYTE_VOCABULARY, b'"aa')
    assert not is_forcing(matcher)
    for _ in range(3):
        assert allowed_ids(matcher, BYTE_VOCABULARY) == [ord("a")] and matcher.accept(ord("a"))


@pytest.mark.parametrize("limit", ["max_compile_work", "max_mask_work", "max_states"])
def test_what_is_long_depends_on_the_limits(limit):
    schema = {"const": "a" * 3000}
    assert is_forcing(start(schema, BYTE_VOCABULARY))
    assert not is_forcing(start(schema, BYTE_VOCABULARY, b'"aaa', limits=tg.Limits(**{limit: 100_000})))


@pytest.mark.parametrize(
    "schema", [{"format": "date-time"}, {"pattern": "^[0-9a-f]{8}(-[0-9a-f]{4}){3}$"}, {"pattern": "^.{1,9999}$"}]
)
def test_ordinary_patterns_go_without_lark(schema):
    assert is_forcing(start({"type": "string", **schema}, BYTE_VOCABULARY))


def test_long_forced_text_that_was_not_foreseen_meets_a_limit(monkeypatch):
    monkeypatch.setattr(engine, "patterns_force_more", lambda *_: False)
    schema = {"type": "string", **LONG_FORCED["nested counts"]}
    matcher = start(schema, BYTE_VOCABULARY, limits=tg.Limits(max_compile_work=100_000))
    with pytest.raises(tg.LimitExceeded):
        for byte in b'"aaa':
            assert byte in allowed_ids(matcher, BYTE_VOCABULARY) and matcher.accept(byte)


def test_a_mask_in_foreign_memory_is_mended_too():
    vocabulary = with_tokens(b"ab")
    mask = np.ctypeslib.as_array((ctypes.c_int32 * vocabulary.mask_words)())
    start({"const": "abc"}, vocabulary, b'"').fill_mask(mask)
    assert np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little")).tolist() == [ord("a"), 256]


def test_an_interrupt_in_the_tokenizer_stays_an_interrupt(monkeypatch):
    tokenize = ForcedText.tokenize

    def interrupted(self, text):
        if text.startswith(b"stop"):
            signal.default_int_handler(signal.SIGINT, None)
        return tokenize(self, text)

    monkeypatch.setattr(ForcedText, "tokenize", interrupted)
    vocabulary, schema = with_tokens(), {"enum": ["1stop", "2go"]}
    matcher = start(schema, vocabulary, b'"1')
    with pytest.raises(KeyboardInterrupt):
        allowed_ids(matcher, vocabulary)
    with pytest.raises(tg.GrammarError):
        allowed_ids(matcher, vocabulary)
    assert allowed_texts(start(schema, vocabulary, b'"2'), vocabulary) == [b"g"]


def test_a_schema_nested_to_the_librarys_limit_still_compiles():
    schema = {"type": "null"}
    for _ in range(124):
        schema = {"type": "array", "items": schema}
    assert start(schema, BYTE_VOCABULARY, b"[[]]").can_end()
