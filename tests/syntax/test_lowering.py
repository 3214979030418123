"""Grammars on the native engine: random ones against the oracle, token references, and what becomes a terminal."""

from __future__ import annotations

import itertools
import random

import pytest
from syntax.oracle import check, in_native, random_gbnf, sentences

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids
from tabby_grammar.backends.native._kernel import Builder
from tabby_grammar.backends.native.rules import regular_language
from tabby_grammar.syntax import parse_grammar
from tabby_grammar.syntax.recursion import with_loops

THINKING = tg.Vocabulary(
    [b"a", b"b", b"<b>", b"\xc3", b"<think>", b"</think>", b"<eos>", b"<", b">"], [6], special_ids=[4, 5]
)


def test_random_grammars_agree_with_the_oracle():
    rng = random.Random(1)
    compared = 0
    for _ in range(200):
        text = random_gbnf(rng)
        try:
            grammar = parse_grammar(text)
        except tg.InvalidGrammar as error:
            assert "no text satisfies" in str(error)
            continue
        assert in_native(tg.Ebnf(text), "abc", 4) == sentences(grammar, "abc", 4), text
        compared += 1
    assert compared > 100


@pytest.mark.parametrize(
    ("text", "is_regular"),
    [
        ('root ::= x x\nx ::= "a" | "b"', True),
        ("root ::= ([ \\n] root)?", True),
        ('root ::= root "," [a-z] | [a-z]', True),
        ('root ::= root "+" root | "-" root | root "!" | [0-9]', True),
        ('root ::= "\'" | [^\'\\\\] root | "\\\\" escape\nescape ::= . root', True),
        ('root ::= x "a" | "b"\nx ::= root "c"', True),
        ('root ::= "(" root ")" | "a"', False),
        ('root ::= "a" x | "c"\nx ::= root "b"', False),
        ("root ::= <think>", False),
    ],
)
def test_simple_recursion_becomes_one_terminal(text, is_regular):
    shared = Builder.for_vocabulary(BYTE_VOCABULARY.tokens, BYTE_VOCABULARY.eos_ids, BYTE_VOCABULARY.eos_ids)
    assert (regular_language(shared, parse_grammar(text)) is not None) == is_regular


def test_an_ambiguous_expression_grammar_stays_small_on_long_input():
    grammar = tg.Ebnf('root ::= root "+" root | root "*" root | "(" root ")" | "1"')
    matcher = tg.compile(grammar, BYTE_VOCABULARY, limits=tg.Limits(max_parser_items=50)).matcher()
    assert all(map(matcher.accept, b"1+(1*1)*" * 300 + b"1"))
    assert matcher.can_end()


def test_random_ladders_of_precedence_keep_their_language():
    rng = random.Random(2)
    shapes = ["{x} ({o} {x})*", "({x} {o})* {x}", "{r} {o} {x} | {x}", "{x} {o} {r} | {x}", "{x} ({o} {x} | {p})*"]
    flattened = 0
    for _ in range(60):
        names = ["root", "x", "y", "z"]
        marks = ['"b"', '"c"', '"bc"', '""', f'"b" {rng.choice(names)} "c"']
        lines = [
            f"{r} ::= " + rng.choice(shapes).format(r=r, x=x, o=rng.choice(marks), p=rng.choice(marks[:3]))
            for r, x in itertools.pairwise(names)
        ]
        grammar = parse_grammar("\n".join([*lines, 'z ::= "a" | "c" root "b"']))
        flat = with_loops(grammar, lambda _: None)
        assert sentences(flat, "abc", 6) == sentences(grammar, "abc", 6), lines
        flattened += len(flat.rules) < len(names)
    assert flattened > 20


def test_long_chains_of_rules_stay_exact():
    rules = [f'r{n} ::= r{n + 1} "a" | "b"' for n in range(600)]
    check(tg.Ebnf("\n".join(["root ::= r0", *rules, 'r600 ::= "c"'])), ["b", "c" + "a" * 600], ["c" + "a" * 599])


def masks_along(text, tokens):
    matcher = tg.compile(tg.Ebnf(text), THINKING).matcher()
    masks = [allowed_ids(matcher, THINKING)]
    for token in tokens:
        assert matcher.accept(token)
        masks.append(allowed_ids(matcher, THINKING))
    return masks


def test_special_tokens_by_name_and_id():
    masks = masks_along('root ::= <think> !</think>+ <[5]> "a"', [4, 1, 5, 0])
    assert masks == [[4], [0, 1, 2, 7, 8], [0, 1, 2, 5, 7, 8], [0], [6]]
    assert masks_along('start: <think> "a"', [4]) == [[4], [0]]


def test_an_ordinary_token_stands_for_its_text():
    assert masks_along("root ::= !<b>* <b> <[0]>", [1, 2, 0]) == [[0, 1, 2, 7, 8], [0, 1, 2, 7, 8], [0], [6]]


@pytest.mark.parametrize(
    ("token", "kind"), [("<nope>", tg.InvalidGrammar), ("<[99]>", tg.InvalidGrammar), ("<[3]>", tg.UnsupportedFeature)]
)
def test_a_bad_token_is_refused_at_its_place(token, kind):
    with pytest.raises(kind, match="line 1, column 14"):
        tg.compile(tg.Ebnf(f'root ::= "a" {token}'), THINKING)


def test_a_grammar_whose_terminals_match_nothing_is_refused():
    with pytest.raises(tg.InvalidGrammar, match="matches nothing"):
        tg.compile(tg.Ebnf('start: /(?=a)b/ | "(" start ")"'), BYTE_VOCABULARY)
