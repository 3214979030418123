"""The matcher's life cycle, its misuse, and its limits."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY, allowed_ids
from tabby_grammar.backends.native._kernel import Builder

WORDS = BYTE_VOCABULARY.mask_words


def start(constraint, **limits):
    return tg.compile(constraint, BYTE_VOCABULARY, limits=tg.Limits(**limits)).matcher()


def masks_along(matcher, data):
    masks = []
    for byte in data:
        masks.append(allowed_ids(matcher, BYTE_VOCABULARY))
        assert matcher.accept(byte)
    return masks


def test_rollback_and_clone_keep_their_own_seen_keys():
    matcher = start(tg.JsonSchema({"type": "object"}))
    masks_along(matcher, b'{"a":1,"a')
    fork = matcher.clone()
    matcher.rollback(7)
    masks_along(matcher, b'b":1,"a"')
    assert not fork.accept(ord('"'))
    fork.reset()
    assert allowed_ids(fork, BYTE_VOCABULARY) == [ord("{")]


def test_a_finished_matcher_takes_only_end_tokens():
    matcher = start(tg.Regex("a+"))
    assert not matcher.accept(BYTE_EOS)
    assert matcher.accept(ord("a")) and matcher.can_end() and not matcher.is_finished()
    assert matcher.accept(BYTE_EOS) and matcher.is_finished()
    assert allowed_ids(matcher, BYTE_VOCABULARY) == [BYTE_EOS]
    assert not matcher.accept(ord("a"))
    matcher.rollback(1)
    assert matcher.accept(ord("a"))


def test_a_wide_mask_has_its_excess_cleared():
    mask = np.full(WORDS + 5, -1, np.int32)
    start(tg.Regex("(?s).*")).fill_mask(mask)
    assert mask[WORDS - 1 :].tolist() == [1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "mask",
    [
        np.zeros(WORDS - 1, np.int32),
        np.zeros(WORDS, np.int64),
        np.zeros(WORDS, np.float32),
        np.zeros(WORDS, np.dtype(np.int32).newbyteorder()),
        np.zeros(2 * WORDS, np.int32)[::2],
        np.zeros((2, WORDS), np.int32),
        np.frombuffer(bytes(4 * WORDS), np.int32),
        np.frombuffer(bytearray(4 * WORDS + 1), np.int32, offset=1),
        [0] * WORDS,
        None,
    ],
)
def test_a_wrong_mask_raises(mask):
    with pytest.raises((TypeError, ValueError)):
        start(tg.Regex("a")).fill_mask(mask)
    assert not np.any(mask)


def test_other_misuse_raises():
    matcher = start(tg.Regex("a"))
    for call, argument in [(matcher.accept, -1), (matcher.accept, 257), (matcher.rollback, 1), (matcher.rollback, -1)]:
        with pytest.raises(ValueError, match=str(argument)):
            call(argument)
    with pytest.raises(ValueError, match="one row per matcher"):
        type(matcher).fill_masks([matcher, matcher], np.zeros((1, WORDS), np.int32))
    with pytest.raises(TypeError):
        type(matcher).fill_masks([None], np.zeros((1, WORDS), np.int32))
    assert matcher.accept(ord("a"))


@pytest.mark.parametrize("width", [5, 64, 100, 200])
def test_apply_mask_equals_numpy(width):
    rng = np.random.default_rng(width)
    mask = np.array([rng.integers(1 << 31), -1, 0, -5], np.int32)
    logits = rng.normal(size=width).astype(np.float32)
    allowed = np.unpackbits(mask.view(np.uint8), bitorder="little", count=width).astype(bool)
    expected = np.where(allowed, logits, -np.inf)
    apply_mask = type(start(tg.Regex("a"))).apply_mask
    assert apply_mask(logits, mask) == allowed.any()
    assert np.array_equal(logits, expected)
    assert not apply_mask(logits, ~mask)


def test_a_full_cache_changes_no_mask():
    constraint = tg.JsonSchema({"type": "object", "additionalProperties": {"type": "string", "maxLength": 3000}})
    small = tg.compile(constraint, BYTE_VOCABULARY, limits=tg.Limits(max_cache_bytes=1 << 20))
    sizes = []
    for round_ in range(12):
        data = json.dumps({f"{round_}-{i}": "x" * i for i in range(20)}).encode()
        assert masks_along(small.matcher(), data) == masks_along(start(constraint), data)
        sizes.append(small.nbytes())
    assert sizes != sorted(sizes) and max(sizes) < 1 << 20


@pytest.mark.parametrize(
    ("limit", "value", "constraint"),
    [
        ("max_parser_items", 60, tg.Ebnf('root ::= "a" root "a" | "a"')),
        ("max_mask_work", 60, tg.Ebnf('root ::= "a" root "a" | "a"')),
        ("max_states", 300, tg.Regex("a{900}")),
        ("max_cache_bytes", 100_000, tg.Regex("a{900}")),
    ],
)
def test_a_limit_stops_one_sequence_only(limit, value, constraint):
    greedy, modest = start(constraint, **{limit: value}), start(constraint, **{limit: value})
    with pytest.raises(tg.LimitExceeded, match=limit):
        masks_along(greedy, b"a" * 900)
    assert masks_along(modest, b"aaa") == masks_along(start(constraint), b"aaa")


def test_threads_share_a_grammar():
    schema = {"type": "object", "additionalProperties": {"type": "string", "pattern": "^[a-z]*$", "maxLength": 99}}
    texts = [json.dumps({f"k{i}{j}": "q" * (i + j) for j in range(12)}).encode() for i in range(24)]
    expected = [masks_along(start(tg.JsonSchema(schema)), text) for text in texts]
    shared = tg.compile(tg.JsonSchema(schema), BYTE_VOCABULARY, limits=tg.Limits(max_cache_bytes=1 << 20))

    def run(text):
        matcher = shared.matcher()
        tg.fill_masks([matcher, matcher.clone()], np.zeros((2, WORDS), np.int32))
        return masks_along(matcher, text)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, texts)) == expected


def test_threads_share_a_vocabulary():
    """Whole batches run without the GIL, so that ThreadSanitizer would see a write to a frozen layer."""
    keys = {"type": "object", "properties": {"a": {"format": "date"}}, "minProperties": 3}
    constraints = [
        tg.JsonSchema(keys),
        tg.JsonSchema({"type": "array", "items": {"type": "string", "maxLength": 300}, "uniqueItems": True}),
        tg.Reasoning(tg.JsonSchema(keys), opened=True, budget=3),
        tg.Regex(r"(?s)((?!é\b).){9,}"),
    ]
    shared = [tg.compile(constraint, BYTE_VOCABULARY) for constraint in constraints]

    def run(seed):
        rng, limits = random.Random(seed), tg.Limits(max_cache_bytes=(1 << 20) + seed)
        grammars = shared + [tg.compile(constraint, BYTE_VOCABULARY, limits=limits) for constraint in constraints]
        batch = [grammar.matcher(max_tokens=budget) for grammar in grammars for budget in (None, 50)]
        masks = np.zeros((len(batch), WORDS), np.int32)
        for _ in range(50):
            tg.fill_masks(batch, masks)
            for matcher, bits in zip(batch, np.unpackbits(masks.view(np.uint8), 1, bitorder="little"), strict=True):
                assert matcher.accept(rng.choice(np.flatnonzero(bits).tolist()))
        return masks.tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(run, range(12))) == list(map(run, range(12)))


@pytest.mark.parametrize("prefix", ["", "a"])
def test_a_lone_surrogate_is_quoted_in_whole_characters(prefix):
    base = Builder.for_vocabulary(BYTE_VOCABULARY.tokens, [BYTE_EOS], [])
    with pytest.raises(tg.InvalidGrammar, match="lone surrogate"):
        base.literals([prefix + "é" * 90 + "\ud800"])
