import json

import pytest
from compose.marked import SPECIAL

import tabby_grammar as tg
from support import llama3_encoding, package_file


def record(*keys, required=None):
    schema = {
        "properties": {key: {"type": "integer"} for key in keys},
        "required": list(keys) if required is None else required,
    }
    return tg.JsonSchema({"type": "object", **schema}, whitespace="compact", extra_keys=False)


def after(constraint, vocabulary, ids=()):
    matcher = tg.compile(constraint, vocabulary).matcher()
    assert all(map(matcher.accept, ids))
    return matcher


@pytest.mark.parametrize(
    ("constraint", "written", "forced"),
    [
        (record("id", "size"), b"", b'{"id":'),
        (record("id", "size"), b'{"id":1', b""),
        (record("id", "size"), b'{"id":1,', b'"size":'),
        (tg.Choice(["order", "orderId"]), b"", b"order"),
        (tg.Choice(["é", "è"]), b"", b"\xc3"),
        (tg.Sequence("a", tg.Regex("b{2}"), tg.Maybe("c")), b"", b"abb"),
        (tg.Sequence("a", tg.Special("[ARGS]"), "b"), b"", b"a"),
        (tg.AnyOf("a", tg.Special("[ARGS]")), b"", b""),
        (tg.FreeText(until="END"), b"EN", b""),
    ],
)
def test_forced_bytes(constraint, written, forced):
    matcher = after(constraint, SPECIAL.vocabulary, written)
    assert matcher.forced_bytes() == forced
    assert all(map(matcher.accept, forced))


@pytest.mark.parametrize(
    ("options", "expected"),
    [(["The order", "The orders"], "The"), (["The order 1", "The order 2"], "The order "), (["Done."], "Done.")],
)
def test_a_tail_that_a_longer_token_could_span_is_left_to_the_model(llama3_vocabulary, options, expected):
    matcher = after(tg.Choice(options), llama3_vocabulary)
    before = matcher.forced_bytes()
    assert tg.forced_tokens(matcher, llama3_vocabulary, llama3_encoding().encode) == llama3_encoding().encode(expected)
    assert matcher.forced_bytes() == before


def test_a_longer_token_may_start_inside_the_last_one():
    vocabulary = tg.Vocabulary([b"x", b"a", b"b", b"c", b"ab", b"bc", b""], eos_ids=[6])
    assert tg.forced_tokens(after(tg.Regex("xabc?"), vocabulary), vocabulary, lambda _: [0, 4]) == [0]
    assert tg.forced_tokens(after(tg.Regex("xaba?"), vocabulary), vocabulary, lambda _: [0, 4]) == [0, 4]


def test_forced_tokens_are_those_that_the_tokenizer_writes(llama3_vocabulary):
    keys = ["customer_name", "order", "orderId", "total_price_in_cents", "größe"]
    encode = llama3_encoding().encode
    ids = encode(json.dumps({key: 7 for key in keys if key != "order"}, separators=(",", ":"), ensure_ascii=False))
    matcher, skipped = after(record(*keys, required=[keys[0], keys[2], keys[3]]), llama3_vocabulary), 0
    position = 0
    while position < len(ids):
        forced = tg.forced_tokens(matcher, llama3_vocabulary, encode)
        assert forced == ids[position : position + len(forced)]
        step = forced or [ids[position]]
        assert all(map(matcher.accept, step))
        position, skipped = position + len(step), skipped + len(forced)
    assert skipped >= len(ids) // 4


def test_partial_characters_are_not_encoded(byte_vocabulary):
    choice = tg.Choice(["aé!", "aè!"])
    assert tg.forced_tokens(after(choice, byte_vocabulary), byte_vocabulary, str.encode) == [ord("a")]
    assert tg.forced_tokens(after(tg.Choice(["é!"]), byte_vocabulary, [0xC3]), byte_vocabulary, str.encode) == []


def test_an_encoder_that_changes_the_text_forces_nothing(byte_vocabulary):
    matcher = after(tg.Choice(["Yes"]), byte_vocabulary)
    assert tg.forced_tokens(matcher, byte_vocabulary, lambda text: text.lower().encode()) == []


def test_sentencepiece_adds_neither_its_space_nor_its_start_token():
    from sentencepiece import SentencePieceProcessor

    tokenizer = SentencePieceProcessor(str(package_file("mistral_common", "data/tokenizer.model.v1")))
    vocabulary = tg.vocabulary_for(tokenizer)
    matcher = after(tg.Choice(["Hello there, world."]), vocabulary)
    ids = tg.forced_tokens(matcher, vocabulary, lambda text: tokenizer.encode(text, add_bos=True))
    assert [vocabulary.tokens[token] for token in ids] == [b"Hello", b" there", b",", b" world", b"."]
