"""The matcher contract, the same on every engine."""

import gc
import random
import re
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import regex

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids

ENDS, SPECIAL, EMPTY = [256, 257], 258, 259
RECORD = tg.JsonSchema(
    {
        "type": "object",
        "properties": {"a": {"enum": ["x", "yes"]}, "b": {"type": "array", "items": {"type": "boolean"}}},
        "required": ["a", "b"],
        "additionalProperties": False,
    }
)
RECORD_TEXT = b'{"a": "yes", "b": [' + b", ".join([b"true"] * 25) + b"]}"


def start(constraint, vocabulary, engine, text=b""):
    matcher = tg.compile(constraint, vocabulary, engine).matcher()
    assert all(map(matcher.accept, text))
    return matcher


def masks_along(matcher, vocabulary, text):
    masks = []
    for byte in text:
        masks.append(allowed_ids(matcher, vocabulary))
        assert matcher.accept(byte)
    return masks


@pytest.mark.parametrize("pattern", [r"(ab)+c?", r"[0-9]+(\.[0-9]+)?", r"yes|yes please", r"a*", r"<[a-z]+>"])
def test_masks_are_those_of_a_partial_regex_match(engine, pieces, pattern):
    oracle, rng = regex.compile(pattern.encode()), random.Random(0)
    texts = {i: token for i, token in enumerate(pieces.tokens) if token and i not in pieces.special_ids}
    for _ in range(5):
        matcher, text = start(tg.Regex(pattern), pieces, engine), b""
        for _ in range(12):
            going_on = [i for i, token in texts.items() if oracle.fullmatch(text + token, partial=True)]
            complete = re.fullmatch(pattern.encode(), text) is not None
            assert allowed_ids(matcher, pieces) == sorted(going_on + ENDS * complete)
            assert matcher.can_end() == complete
            if not going_on:
                break
            token = rng.choice(going_on)
            assert matcher.accept(token)
            text += texts[token]


@pytest.mark.parametrize("end", ENDS)
def test_any_end_token_finishes_and_can_be_taken_back(engine, pieces, end):
    matcher = start(tg.Regex("a+"), pieces, engine)
    assert not matcher.accept(end)
    assert matcher.accept(ord("a")) and not matcher.is_finished()
    assert matcher.accept(end) and matcher.is_finished()
    assert allowed_ids(matcher, pieces) == ENDS
    assert not matcher.accept(ord("a"))
    matcher.rollback(1)
    assert not matcher.is_finished()
    assert allowed_ids(matcher, pieces) == [ord("a"), *ENDS]


def test_special_and_empty_tokens_are_not_text(engine, pieces):
    matcher = start(tg.Regex(".*"), pieces, engine)
    assert not {SPECIAL, EMPTY} & set(allowed_ids(matcher, pieces))
    assert not matcher.accept(SPECIAL) and not matcher.accept(EMPTY)


def test_a_refused_token_changes_nothing(engine, pieces):
    matcher = start(tg.Regex("abd|x"), pieces, engine)
    before = allowed_ids(matcher, pieces)
    for token in (b"z", b"abc", b"\0", b"\xff"):
        assert not matcher.accept(pieces.tokens.index(token))
        assert allowed_ids(matcher, pieces) == before
    assert all(map(matcher.accept, b"abd")) and matcher.can_end()
    assert not matcher.accept(0) and matcher.can_end()


def test_rollback_to_any_depth(engine, pieces):
    matcher = start(RECORD, pieces, engine)
    masks = masks_along(matcher, pieces, RECORD_TEXT)
    assert matcher.accept(ENDS[0])
    position = len(RECORD_TEXT) + 1
    for count in (2, 0, 1, 100, 30):
        matcher.rollback(count)
        position -= count
        assert allowed_ids(matcher, pieces) == masks[position]
    with pytest.raises(ValueError):
        matcher.rollback(position + 1)
    assert masks_along(matcher, pieces, RECORD_TEXT[position:]) == masks[position:]
    matcher.reset()
    assert allowed_ids(matcher, pieces) == masks[0]


def test_a_mask_from_before_a_rollback_is_not_reused(engine, pieces):
    def tagged(tag, **more):
        properties = {tag: {"type": "string"}, **more}
        return {"type": "object", "properties": properties, "required": [*properties], "additionalProperties": False}

    schema = tg.JsonSchema({"anyOf": [tagged("a"), tagged("b", c={"type": "null"})]})
    matcher, closing = start(schema, pieces, engine, b'{"a":"x'), pieces.tokens.index(b'"}')
    assert closing in allowed_ids(matcher, pieces)
    matcher.rollback(5)
    assert all(map(matcher.accept, b'b":"x'))
    assert closing not in allowed_ids(matcher, pieces)


def test_a_first_refusal_late_in_the_text_changes_nothing(engine, pieces):
    matcher = start(RECORD, pieces, engine, RECORD_TEXT[:30])
    clone = matcher.clone()
    assert not matcher.accept(ord("#")) and not matcher.accept(ord("#"))
    matcher.rollback(10)
    assert all(map(matcher.accept, RECORD_TEXT[20:])) and all(map(clone.accept, RECORD_TEXT[30:]))


def test_clones_are_independent(engine, pieces):
    matcher = start(RECORD, pieces, engine, b'{"a": "')
    before, clone = allowed_ids(matcher, pieces), matcher.clone()
    assert all(map(clone.accept, b'x", "b": []}')) and clone.can_end()
    assert allowed_ids(matcher, pieces) == before
    assert all(map(matcher.accept, b"yes"))
    clone.rollback(len(b'x", "b": []}'))
    assert allowed_ids(clone, pieces) == before


def test_threads_share_a_grammar(engine):
    vocabulary = tg.Vocabulary(BYTE_VOCABULARY.tokens, [256])  # Its own, so that the threads meet cold caches.
    compiled = tg.compile(RECORD, vocabulary, engine)
    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: masks_along(compiled.matcher(), vocabulary, RECORD_TEXT), range(8)))
    assert runs == [masks_along(compiled.matcher(), vocabulary, RECORD_TEXT)] * 8


def test_a_flush_frees_the_vocabulary_and_spares_live_matchers(engine):
    vocabulary = tg.Vocabulary(BYTE_VOCABULARY.tokens, [256])
    matcher, watched = start(RECORD, vocabulary, engine), weakref.ref(vocabulary)
    tg.clear_grammar_func_cache(vocabulary)
    assert all(map(matcher.accept, RECORD_TEXT)) and matcher.can_end()
    del matcher, vocabulary
    gc.collect()
    assert watched() is None


def test_a_wide_mask_is_cleared_and_its_neighbours_untouched(engine, pieces):
    rows = np.full((3, pieces.mask_words + 3), -1, np.int32)
    start(tg.Regex("a"), pieces, engine).fill_mask(rows[1])
    assert np.flatnonzero(np.unpackbits(rows[1].view(np.uint8), bitorder="little")).tolist() == [ord("a")]
    assert (rows[[0, 2]] == -1).all()


def test_no_bit_beyond_the_vocabulary_is_set(engine, pieces):
    matcher, mask = start(tg.JsonSchema({"type": "string"}), pieces, engine), np.empty(pieces.mask_words, np.int32)
    for byte in b'"ab':
        assert matcher.accept(byte)
        mask[:] = -1
        matcher.fill_mask(mask)
        assert not np.unpackbits(mask.view(np.uint8), bitorder="little")[len(pieces) :].any()


def test_misuse_raises(engine, pieces):
    matcher, words = start(tg.Regex("a"), pieces, engine), pieces.mask_words
    read_only = np.zeros(words, np.int32)
    read_only.flags.writeable = False
    strided = np.zeros(2 * words, np.int32)[::2]
    for mask in (np.zeros(words - 1, np.int32), read_only, strided):
        with pytest.raises(ValueError):
            matcher.fill_mask(mask)
    for mask in (np.zeros(words, np.int16), [0] * words):
        with pytest.raises(TypeError):
            matcher.fill_mask(mask)
    for token in (-1, len(pieces)):
        with pytest.raises(ValueError):
            matcher.accept(token)
    with pytest.raises(ValueError):
        matcher.rollback(-1)
    assert matcher.accept(np.int64(ord("a")))


def test_forced_bytes_begin_every_continuation(engine, pieces):
    matcher = start(tg.Choice(["abcd", "abce"]), pieces, engine)
    before = allowed_ids(matcher, pieces)
    assert matcher.forced_bytes() == (b"abc" if engine in ("native", "llguidance") else b"")
    assert allowed_ids(matcher, pieces) == before


def test_a_token_that_closes_two_levels_of_the_root_rule(engine, pieces):
    grammar = tg.Ebnf('root ::= "(" root ")" | "x"')
    if engine == "lmfe":
        with pytest.raises(tg.UnsupportedFeature, match="recursive"):
            tg.compile(grammar, pieces, engine)
    else:
        assert allowed_ids(start(grammar, pieces, engine, b"(((x"), pieces) == [ord(")"), pieces.tokens.index(b"))")]
