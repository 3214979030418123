"""References to one token out of a set, as llama.cpp, llguidance and XGrammar write them."""

from __future__ import annotations

import pytest

import tabby_grammar as tg

VOCABULARY = tg.Vocabulary([b"a", b"b", b"ab", b"!", b"<s>", b"<t>", b"<eos>"], eos_ids=[6], special_ids=[4, 5, 6])


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ('root ::= !<[1]> "!"', [0, 2, 3]),
        ('root ::= !<s> "!"', [0, 1, 2, 3]),
        ('root ::= Token(2, 4) "!"', [2, 4]),
        ('root ::= ExcludeToken(2, 4) "!"', [0, 1, 3, 5]),
        ('start: <[0-1,5]> "!"', [0, 1, 5]),
        ('start: <[^0,2-4]> "!"', [1, 5]),
        ('start: <[*]> "!"', [0, 1, 2, 3, 4, 5]),
    ],
)
def test_a_set_stands_for_exactly_one_token(text, allowed):
    grammar = tg.compile(tg.Ebnf(text), VOCABULARY, "native")
    assert [token for token in range(7) if grammar.matcher().accept(token)] == allowed
    for token in allowed:
        matcher = grammar.matcher()
        matcher.accept(token)
        assert [other for other in range(7) if matcher.clone().accept(other)] == [3]


def test_a_range_past_the_vocabulary_is_refused():
    with pytest.raises(tg.InvalidGrammar, match="no token 70"):
        tg.compile(tg.Ebnf("start: <[1,70-80]>"), VOCABULARY, "native")


@pytest.mark.parametrize(
    "text",
    [
        "root ::= !<[3]> [a-c]*",
        'root ::= first rest\nfirst ::= !<[3]>\nrest ::= "" | "bc" | ("b" | "c") rest',
        'root ::= !<[3]> Regex("[a-c]*")',
        "start: !<[3]> /[a-c]+/?",
    ],
)
def test_the_text_after_a_shorter_token_does_not_spell_the_denied_one(text):
    vocabulary = tg.Vocabulary([b"a", b"b", b"c", b"abc", b"ab", b"abcc", b"bc", b"<eos>"], eos_ids=[7])
    grammar = tg.compile(tg.Ebnf(text), vocabulary, "native")
    good, bad = [[0], [0, 1], [0, 1, 1, 2], [4, 1], [5], [1, 2]], [[3], [0, 1, 2], [4, 2], [0, 6], [4, 2, 2]]
    assert [tokens for tokens in good + bad if all(map(grammar.matcher().accept, [*tokens, 7]))] == good


def test_a_token_that_only_the_denied_text_could_follow_is_not_offered():
    grammar = tg.compile(tg.Ebnf('root ::= !<[2]> "b"'), VOCABULARY, "native")
    assert [token for token in range(7) if grammar.matcher().accept(token)] == [1, 3]
