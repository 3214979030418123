"""Where only one text can follow, llguidance allows every spelling of it, and not just one tokenizer's."""

import json
import random

import numpy as np
import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids
from vocabulary import families

BYTES = BYTE_VOCABULARY.tokens[:256]
WORDS = ["content", "configuration", "привет", "пока", "я да", "я нет", "中文", "中国", "😀", "😁", "é", "è", "x" * 99]


def with_tokens(*tokens, base=BYTES):
    return tg.Vocabulary([*base, *tokens, b""], eos_ids=[len(base) + len(tokens)])


def start(schema, vocabulary, text=b""):
    matcher = tg.compile(tg.JsonSchema(schema), vocabulary, "llguidance").matcher()
    assert all(matcher.accept(vocabulary.tokens.index(bytes([byte]))) for byte in text)
    return matcher


def allowed_texts(matcher, vocabulary):
    return sorted(vocabulary.tokens[i] for i in allowed_ids(matcher, vocabulary))


@pytest.mark.parametrize("family", [families.llama3, families.smollm, families.mistral])
def test_masks_are_those_of_the_native_engine(family):
    vocabulary, rng = family().vocabulary, random.Random(0)
    schema = {"type": "object", "properties": {"名前": {"type": "array", "items": {"enum": WORDS}}}}
    constraint = tg.JsonSchema(schema, whitespace="spaced", extra_keys=False)
    ids = {text: i for i, text in enumerate(vocabulary.tokens) if i not in vocabulary.special_ids}
    masks = np.zeros((2, vocabulary.mask_words), np.int32)
    matchers = [tg.compile(constraint, vocabulary, engine).matcher() for engine in ("native", "llguidance")]
    rest = json.dumps({"名前": WORDS * 3}, ensure_ascii=False).encode()
    while rest:
        for matcher, mask in zip(matchers, masks, strict=True):
            matcher.fill_mask(mask)
        differing = np.flatnonzero(np.unpackbits((masks[0] ^ masks[1]).view(np.uint8), bitorder="little"))
        assert [vocabulary.tokens[i] for i in differing if b"\\" not in vocabulary.tokens[i]] == [], rest
        piece = rng.choice([rest[:length] for length in range(1, 20) if rest[:length] in ids])
        assert all(matcher.accept(ids[piece]) for matcher in matchers)
        rest = rest[len(piece) :]
    assert all(matcher.can_end() for matcher in matchers)


@pytest.mark.parametrize("forced", [b"abcdefg", "é".encode(), b"ab\xc3", b"\xc3"])
def test_tokens_that_start_or_run_past_forced_text_are_allowed(forced):
    ends = (b"\xa8", b"\xa9", b"\xaa") if forced.endswith(b"\xc3") else (b"1", b"2", b"3")
    good, other, bad = (forced + end for end in ends)
    vocabulary = with_tokens(good, good, bad, forced)
    matcher = start({"enum": [good.decode(), other.decode()]}, vocabulary, b'"')
    assert allowed_texts(matcher, vocabulary) == sorted([forced[:1], forced, good, good])


def test_a_rollback_into_forced_text_leaves_no_mask_to_reuse():
    def tagged(tag, **more):
        properties = {tag: {"type": "string"}, **more}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    vocabulary = with_tokens(b'"}', b"ka", b"kb")
    matcher = start({"anyOf": [tagged("ka"), tagged("kb", c={"type": "null"})]}, vocabulary, b'{"ka":"x')
    assert b'"}' in allowed_texts(matcher, vocabulary)
    matcher.rollback(len(b'ka":"x'))
    assert all(map(matcher.accept, b'kb":"x'))
    assert b'"}' not in allowed_texts(matcher, vocabulary)


def test_a_vocabulary_may_lack_bytes():
    vocabulary = with_tokens("abé".encode(), b"a\xc3", base=[byte for byte in BYTES if byte != b"\xa9"])
    assert allowed_texts(start({"const": "abé"}, vocabulary, b'"'), vocabulary) == [b"a", "abé".encode()]


@pytest.mark.parametrize(
    "schema", [{"pattern": "^a{10000000}$"}, {"pattern": "^a*$", "minLength": 10_000_000}, {"const": "a" * 20_000}]
)
def test_long_forced_text_is_not_worked_through_at_once(schema):
    matcher = start({"type": "string", **schema}, BYTE_VOCABULARY, b'"aa')
    for _ in range(3):
        assert allowed_ids(matcher, BYTE_VOCABULARY) == [ord("a")] and matcher.accept(ord("a"))
