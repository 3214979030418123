"""A symbol for one whole token out of a set, against the oracle."""

import itertools
import random

import pytest
from kernel.oracle import GrammarOracle

import tabby_grammar as tg
from support import allowed_ids
from tabby_grammar.backends.native._kernel import ANY_TEXT, EMPTY, NEVER, NOTHING, Builder

TEXTS = [b"a", b"b", b"ab", b"ba", b"aab", b"ab", b"", b"<x>", b"<y>", b"<eos>"]
UNUSED, SPECIALS, EOS = 6, [7, 8], 9
USABLE = [token for token in range(EOS) if token != UNUSED]
# The rest pad it, so that small sets are kept as lists and large ones as bits.
VOCABULARY = tg.Vocabulary([*TEXTS, *(bytes([byte]) for byte in range(256) if byte not in b"ab")], [EOS], SPECIALS)
LEXICON = Builder.for_vocabulary(VOCABULARY.tokens, [EOS], SPECIALS).freeze()
OTHER = len(TEXTS)
EVERY = [(0, 2**32 - 1)]


def readings(tokens):
    """Every way to take each token as its text, or whole. A whole token is the byte 128 + its id."""
    ways = [[bytes([128 + token]), *([] if token in SPECIALS else [VOCABULARY.tokens[token]])] for token in tokens]
    return map(b"".join, itertools.product(*ways))


def random_node(builder, named, rng, depth):
    """The same node for the oracle and for the kernel."""
    roll = rng.random()
    if depth == 0 or roll < 0.2:
        if rng.random() < 0.15:
            name = rng.choice(list(named))
            return name, named[name]
        if rng.random() < 0.5:
            text = "".join(rng.choices("ab", k=rng.randint(0, 3)))
            return text.encode(), builder.text(builder.literals([text]))
        ids = sorted(rng.sample(range(OTHER + 1), rng.randint(1, 6)))
        ranges = [(token, 2**31 if token == OTHER else token) for token in ids]
        return ("alt", [bytes([128 + token]) for token in ids if token not in (UNUSED, EOS)]), builder.tokens(ranges)
    nodes, symbols = zip(*(random_node(builder, named, rng, depth - 1) for _ in range(2)), strict=True)
    if roll < 0.6:
        return ("seq", nodes), builder.sequence(symbols)
    if roll < 0.8:
        return ("alt", nodes), builder.choice(symbols)
    bounds = rng.choice([(0, None), (1, None), (0, 2)])
    return ("repeat", nodes[0], *bounds), builder.loop(symbols[0], *bounds)


@pytest.mark.parametrize("seed", range(40))
def test_masks_forced_bytes_and_budgets(seed):
    rng, builder = random.Random(seed), Builder(LEXICON, tg.Limits())
    named, rules = {"root": builder.forward()}, {}
    rules["root"], symbol = random_node(builder, named, rng, 3)
    builder.define(named["root"], symbol)
    oracle = GrammarOracle(rules)
    if not builder.is_productive(symbol):
        return
    grammar = builder.finish(symbol)
    for _ in range(2):
        matcher, taken = grammar.matcher(None), []
        for _ in range(4):
            expected = [token for token in [*USABLE, OTHER] if any(map(oracle.is_prefix, readings([*taken, token])))]
            allowed, can_end = allowed_ids(matcher, VOCABULARY), any(map(oracle.is_whole, readings(taken)))
            others = range(OTHER + 1, len(VOCABULARY)) if OTHER in expected else ()
            assert allowed == sorted([*expected, *others, *[EOS] * can_end]), taken
            assert [token for token in range(OTHER + 1) if matcher.clone().accept(token)] == allowed[
                : -len(others) or None
            ]
            if forced := matcher.forced_bytes():
                assert all(VOCABULARY.tokens[token][:1] == forced[:1] for token in allowed)
            if not expected:
                break
            taken.append(rng.choice(expected))
            assert matcher.accept(taken[-1])
    for budget in range(1, 9):
        try:
            matcher = grammar.matcher(budget)
        except tg.LimitExceeded:
            continue
        for _ in range(budget):
            assert matcher.accept(rng.choice(allowed_ids(matcher, VOCABULARY)[:9]))
        assert matcher.is_finished()


def test_it_is_taken_only_between_tokens():
    builder = Builder(LEXICON, tg.Limits())
    a = builder.text(builder.literals(["a"]))
    matcher = builder.finish(builder.sequence([a, builder.tokens([(1, 2)]), a])).matcher(None)
    assert matcher.forced_bytes() == b"a"
    for allowed in [0], [1, 2], [0], [EOS]:
        assert allowed_ids(matcher, VOCABULARY) == allowed
        assert matcher.accept(allowed[-1])


def test_a_tight_budget_keeps_every_token_that_fits():
    builder = Builder(LEXICON, tg.Limits())
    anything = builder.loop(builder.tokens(EVERY), 0, None)
    matcher = builder.finish(builder.sequence([anything, builder.text(builder.literals(["aabaab"]))])).matcher(4)
    assert len(allowed_ids(matcher, VOCABULARY)) == len(VOCABULARY) - 2
    assert matcher.accept(SPECIALS[0])
    assert allowed_ids(matcher, VOCABULARY) == [4]


def test_sets_without_a_token_and_bad_ranges():
    builder = Builder(LEXICON, tg.Limits())
    assert builder.tokens([]) == builder.tokens([(UNUSED, UNUSED), (EOS, EOS), (5000, 6000)]) == NEVER
    for ranges in [(2, 1)], [(1, 2), (2, 3)]:
        with pytest.raises(ValueError, match="sorted and disjoint"):
            builder.tokens(ranges)


def test_beside_a_set_of_unique_containers():
    vocabulary = tg.Vocabulary([*(bytes([byte]) for byte in range(256)), b"x[[", b"],[]", b"<eos>"], eos_ids=[258])
    builder = Builder(Builder.for_vocabulary(vocabulary.tokens, [258], []).freeze(), tg.Limits())
    style = builder.json_style(EMPTY, EMPTY, EMPTY)
    item = builder.json_array(style, [], builder.json_string(ANY_TEXT), 0, 1)
    unique = builder.json_set(style, NOTHING, NOTHING, item, 0, None, 2)
    matcher = builder.finish(builder.sequence([builder.loop(builder.tokens(EVERY), 0, None), unique])).matcher(None)
    for token in [256, *b"[[", 257, *b"]"]:
        assert allowed_ids(matcher, vocabulary) == list(range(258))
        assert matcher.accept(token)
    assert all(map(matcher.accept, [*b"[]", 258]))
