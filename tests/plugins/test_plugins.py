"""The layer that the plugins share, without a server."""

from __future__ import annotations

import itertools
import json

import numpy as np
import pytest

import tabby_grammar as tg
from support import BYTE_EOS, BYTE_VOCABULARY
from tabby_grammar.api import GrammarOptions
from tabby_grammar.plugins.compiler import PluginCompiler
from tabby_grammar.plugins.options import VARIABLE, PluginOptions
from tabby_grammar.plugins.sequence import fill_rows

WORDS = BYTE_VOCABULARY.mask_words
AMBIGUOUS = 'root ::= [ab] root [ab] | [ab] root root "a" | "a"'


def compiler(flags=""):
    return PluginCompiler(BYTE_VOCABULARY, None, PluginOptions.read(flags))


def ids(row):
    return np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist()


def allowed(sequence):
    """The next tokens, which a batch and a single fill must agree on."""
    masks = np.full((2, WORDS + 3), -1, np.int32)
    fill_rows([sequence], [0], masks)
    sequence.fill(masks[1])
    assert ids(masks[0]) == ids(masks[1])
    return ids(masks[0])


def after(sequence, text):
    for byte in text:
        sequence.advance(byte)
    return sequence


@pytest.mark.parametrize(
    ("kind", "text", "good", "bad"),
    [
        ("json", '{"type": "integer"}', b"12", b"1a"),
        ("json_object", "", b'{"a":1}', b"[]"),
        ("regex", "a+", b"aa", b"ab"),
        ("regex", "", b"", b"a"),
        ("choice", '["yes", "no"]', b"no", b"ny"),
        ("grammar", 'root ::= "a" "b"', b"ab", b"b"),
        ("grammar", 'start: "a" "b"', b"ab", b"b"),
        ("structural_tag", json.dumps({"format": {"type": "const_string", "value": "hi"}}), b"hi", b"ho"),
    ],
)
def test_each_kind(kind, text, good, bad):
    sequence = compiler().start(kind, text)
    assert sequence.allowed_prefix(bad) != list(bad)
    assert sequence.allowed_prefix([*good, BYTE_EOS, 0]) == [*good, BYTE_EOS]
    assert after(sequence, [*good, BYTE_EOS]).is_finished
    assert sequence.fresh().position == 0


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--engine nothing", "nothing"),
        ("--limit size=1", "the limits are"),
        ("--shadow llguidance", "--shadow does not apply"),
        ("--no-reasoning", "--reasoning does not apply"),
        ("--max-token-seconds 0", "above 0"),
        ("--colour", "unrecognized"),
        ("'", "quotation"),
    ],
)
def test_bad_options_are_one_line(monkeypatch, flags, message):
    monkeypatch.setenv(VARIABLE, flags)
    with pytest.raises(tg.GrammarError, match=f"^{VARIABLE}: .*{message}.*$"):
        PluginOptions.read()


def test_the_operators_options_hold_unless_the_request_has_its_own():
    ours = compiler("--whitespace compact --limit max_size=50 --engine llguidance")
    schema = '{"type": "array"}'
    assert ord(" ") not in allowed(after(ours.start("json", schema), b"[1,"))
    assert ord(" ") in allowed(after(ours.start("json", schema, asked=GrammarOptions(whitespace="spaced")), b"[1,"))
    assert ours.start("regex", "a").grammar.engine == "llguidance"
    assert ours.start("regex", "a", engine="native").grammar.engine == "native"
    with pytest.raises(tg.GrammarError, match="not among this server's engines"):
        ours.start("regex", "a", engine="lmfe")
    with pytest.raises(tg.GrammarError, match="max_size is 50"):
        ours.start("regex", "a" * 51)


def test_max_tokens_counts_only_when_asked():
    assert allowed(after(compiler().start("regex", "a*b", max_tokens=3), b"a")) == list(b"ab")
    ours = compiler("--finish-within-max-tokens")
    assert allowed(after(ours.start("regex", "a*b", max_tokens=3), b"a")) == list(b"b")
    with pytest.raises(tg.GrammarError, match="max_tokens"):
        ours.start("regex", "a{9}", max_tokens=3)


def test_a_forbidden_token_raises_and_does_not_move():
    sequence = after(compiler().start("regex", "ab"), b"a")
    with pytest.raises(tg.GenerationFailed, match="forbids"):
        sequence.advance(ord("x"))
    assert (sequence.position, allowed(sequence)) == (1, list(b"b"))


def test_anything_follows_the_end_and_can_be_taken_back():
    sequence = after(compiler().start("regex", "ab?"), [*b"a", BYTE_EOS, *b"xy"])
    assert sequence.is_finished and allowed(sequence) == [BYTE_EOS]
    sequence.rollback(3)
    assert not sequence.is_finished and allowed(sequence) == [ord("b"), BYTE_EOS]


def test_a_stop_token_is_allowed_exactly_where_the_text_is_complete():
    sequence = after(compiler().start("regex", "a[,;]b", stop_ids=[*b",!", BYTE_EOS, 10**6]), b"a")
    assert allowed(sequence) == list(b";")
    with pytest.raises(tg.GenerationFailed, match="stop token 44"):
        sequence.advance(ord(","))
    assert allowed(after(sequence, b";b")) == [*b"!,", BYTE_EOS]
    assert after(sequence, b"!").is_finished


def test_a_needed_stop_token_fails_the_sequence():
    sequence = after(compiler().start("regex", "a,b", stop_ids=b","), b"a")
    assert allowed(sequence) == [BYTE_EOS]
    with pytest.raises(tg.GenerationFailed, match="only stop tokens"):
        sequence.advance(BYTE_EOS)


def test_a_failure_after_a_draft_outlives_the_rollback():
    sequence = after(compiler().start("regex", "a,b", stop_ids=b","), b"a")
    assert allowed(sequence) == [BYTE_EOS]
    sequence.rollback(1)
    with pytest.raises(tg.GenerationFailed, match="only stop tokens"):
        after(sequence, [*b"a", BYTE_EOS])


@pytest.mark.parametrize(("spent", "then"), [(0, b"ab"), (3, b"b"), (4, b"ab"), (99, b"ab")])
def test_thinking_comes_off_the_budget_unless_too_little_is_left(spent, then):
    sequence = after(compiler("--finish-within-max-tokens").start("regex", "a*b", max_tokens=6), b"a")
    sequence.shorten_budget(spent)
    assert (sequence.position, allowed(sequence)) == (1, list(then))


def test_a_batch_goes_on_past_a_sequence_that_fails():
    # With long tokens, a mask takes more work than any one token does.
    words = [bytes(word) for word in itertools.product(b"ab", repeat=5)]
    vocabulary = tg.Vocabulary([*BYTE_VOCABULARY.tokens, *words], eos_ids=[BYTE_EOS])
    ours = PluginCompiler(vocabulary, None, PluginOptions.read("--limit max_mask_work=20000"))
    batch = [
        ours.start("regex", "a+"),
        ours.start("grammar", AMBIGUOUS),
        ours.start("regex", "a*", engine="llguidance"),
    ]
    masks = np.full((4, vocabulary.mask_words), -1, np.int32)
    with pytest.raises(tg.LimitExceeded, match="max_mask_work"):
        for _ in range(500):
            fill_rows(batch, [3, 0, 1], masks)
            assert masks[0].any() and (masks[2] == -1).all()
            assert ord("a") in ids(masks[3]) and ids(masks[1]) == [ord("a"), BYTE_EOS, BYTE_EOS + 1]
            for sequence in batch:
                sequence.advance(ord("a"))
    assert ids(masks[0]) == [BYTE_EOS]


def test_tokens_that_the_model_cannot_write_are_no_way_to_finish():
    width = len(BYTE_VOCABULARY)
    vocabulary = tg.Vocabulary([*BYTE_VOCABULARY.tokens, b"aaaa", b"<end>"], eos_ids=[BYTE_EOS, width + 1])
    ours = PluginCompiler(vocabulary, None, PluginOptions.read("--finish-within-max-tokens"), width)
    assert allowed(ours.start("regex", "a*")) == [ord("a"), BYTE_EOS]
    assert allowed(ours.start("regex", "baaaa|c", max_tokens=3)) == [ord("c")]


def test_a_sequence_that_keeps_taking_too_long_fails():
    sequence = compiler("--max-token-seconds 1e-9").start("grammar", AMBIGUOUS)
    with pytest.raises(tg.LimitExceeded, match="max_token_seconds"):
        after(sequence, b"a" * 200)


@pytest.mark.parametrize("rows", [[2], [0, 1], []])
def test_rows_must_be_in_the_masks(rows):
    with pytest.raises(ValueError, match="row"):
        fill_rows([compiler().start("regex", "a")], rows, np.zeros((2, WORDS), np.int32))
