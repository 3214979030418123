"""Large objects and long unique items stay within limits that quadratic work would break."""

import json
import random

import pytest

import tabby_grammar as tg
from support import allowed_ids

EOS = 256
VOCABULARY = tg.Vocabulary(
    [*(bytes([byte]) for byte in range(256)), b"", b'","', b'"}', b'"},{"', b'"]', b'"],["', b'","q'], eos_ids=[EOS]
)
STRING = {"type": "string"}
RECORD = {"type": "object", "properties": {"a": STRING}, "required": ["a"]}


def after(schema, text, limits=None, **options):
    compiled = tg.compile(
        tg.JsonSchema(schema, whitespace="compact", **options), VOCABULARY, limits=limits or tg.Limits()
    )
    matcher = compiled.matcher()
    assert all(map(matcher.accept, text.encode()))
    return matcher


def next_keys(matcher, keys):
    return [key for key in keys if all(map(matcher.clone().accept, f',"{key}"'.encode()))]


@pytest.mark.parametrize("key_order", ["flexible", "schema", "any"])
def test_a_large_object_offers_just_the_keys_that_may_come(key_order):
    keys = [f"k{i}" for i in range(900)]
    schema = {"type": "object", "properties": dict.fromkeys(keys, STRING), "required": ["k700"]}
    written = sorted(random.Random(0).sample(range(300), 100))
    matcher = after(schema, "{" + ",".join(f'"k{i}":""' for i in written), key_order=key_order)
    first, last = written[-1] if key_order == "schema" else 0, 899 if key_order == "any" else 700
    assert next_keys(matcher, keys) == [f"k{i}" for i in range(first, last + 1) if i not in written]


def test_all_of_5000_optional_keys_fit_a_small_cache():
    value = {f"k{i}": "" for i in range(5000)}
    schema = {"type": "object", "properties": dict.fromkeys(value, STRING)}
    text = json.dumps(value, separators=(",", ":"))
    assert after(schema, text, tg.Limits(max_cache_bytes=128 << 20)).can_end()


@pytest.mark.parametrize(
    ("items", "extra_keys", "opening"),
    [(STRING, None, '"'), (RECORD, None, '{"a":"'), (RECORD, True, '{"a":"'), ({"type": "array"}, None, '["')],
)
def test_a_long_unique_item_is_not_kept_for_each_token(items, extra_keys, opening):
    schema = {"type": "array", "uniqueItems": True, "items": items}
    matcher = after(schema, "[" + opening, tg.Limits(max_cache_bytes=4 << 20), extra_keys=extra_keys)
    for _ in range(5000):
        assert len(allowed_ids(matcher, VOCABULARY)) > 100
        assert matcher.accept(ord("x"))


@pytest.mark.parametrize("extra_keys", [None, True])
@pytest.mark.parametrize("again", ["é😀\\n" * 9, "\\u00e9\\ud83d\\ude00\\u000a" * 9], ids=["same", "escaped"])
def test_a_long_duplicate_is_still_refused(extra_keys, again):
    schema = {"type": "array", "uniqueItems": True, "items": RECORD}
    matcher = after(schema, '[{"a":"' + "é😀\\n" * 9 + '"},{"a":"', extra_keys=extra_keys)
    closing = VOCABULARY.tokens.index(b'"}')
    assert closing in allowed_ids(matcher, VOCABULARY)
    for byte in again.encode():
        assert byte in allowed_ids(matcher, VOCABULARY)
        assert matcher.accept(byte)
    assert closing not in allowed_ids(matcher, VOCABULARY)
    assert matcher.accept(ord("x"))
    assert closing in allowed_ids(matcher, VOCABULARY)
    matcher.rollback(1)
    assert closing not in allowed_ids(matcher, VOCABULARY)


def test_a_long_item_may_be_the_only_one_that_begins_so():
    schema = {"type": "array", "uniqueItems": True, "items": {"type": "string", "pattern": "^(q{20}|[a-p]*)$"}}
    allowed = allowed_ids(after(schema, '["' + "q" * 20), VOCABULARY)
    assert VOCABULARY.tokens.index(b'","') in allowed
    assert VOCABULARY.tokens.index(b'","q') not in allowed
