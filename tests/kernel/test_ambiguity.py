"""Ambiguous grammars: whole masks against the oracle, and work that stays within the limits."""

import itertools
import random

import pytest
from kernel.oracle import GrammarOracle, expected_ids
from kernel.test_against_oracle import as_symbols

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids, llama3_encoding
from tabby_grammar.backends.native._kernel import Builder

SHORT = [bytes(letters) for size in range(1, 4) for letters in itertools.product(b"ab", repeat=size)]
VOCABULARY = tg.Vocabulary([*SHORT, b"aaaa", b"abab", b"aabba", b"aaaaaa", b"<eos>"], eos_ids=[len(SHORT) + 4])
LEXICON = Builder.for_vocabulary(VOCABULARY.tokens, VOCABULARY.eos_ids, []).freeze()
NAMES = ["root", "x", "y"]


def ambiguous_rules(rng):
    """Overlapping terminals, and recursion at either end and in the middle."""

    def part():
        node = rng.choice([*NAMES, *NAMES[:2], b"a", b"a", b"aa", b"ab", b"b", b""])
        return ("repeat", node, *rng.choice([(0, None), (1, None), (2, None), (0, 2)])) if rng.random() < 0.2 else node

    def branch():
        return "seq", [part() for _ in range(rng.randint(2, 3))]

    return {name: ("alt", [rng.choice(SHORT), *(branch() for _ in range(rng.randint(1, 4)))]) for name in NAMES}


@pytest.mark.parametrize("seed", range(40))
def test_masks_and_budgets(seed):
    rng = random.Random(seed)
    rules, builder = ambiguous_rules(rng), Builder(LEXICON, tg.Limits())
    oracle, grammar = GrammarOracle(rules), builder.finish(as_symbols(builder, rules))
    matcher, data = grammar.matcher(None), b""
    while len(data) < 4:
        expected = expected_ids(oracle, VOCABULARY, data)
        assert allowed_ids(matcher, VOCABULARY) == expected, data
        token = rng.choice(expected[:4])
        assert matcher.accept(token)
        if matcher.is_finished():
            break
        data += VOCABULARY.tokens[token]
    # Past what the oracle can afford, the mask and `accept` still check each other.
    for budget in None, 12:
        matcher = grammar.matcher(budget)
        for _ in range(12):
            allowed = allowed_ids(matcher, VOCABULARY)
            assert allowed == [token for token in range(len(VOCABULARY)) if matcher.clone().accept(token)]
            assert matcher.accept(rng.choice(allowed[:-1] or allowed))
        assert matcher.is_finished() or budget is None


MOLECULES = r"""
root ::= atom (chain | branch)*
chain ::= (bond? (atom | [0-9]))+
branch ::= "(" (bond? root)+ ")"
atom ::= [BCNOPSFIbcnops*] | "Br" | "Cl" | "[" [A-Z] [a-z]? "@"? "H"? "]"
bond ::= [-=#$:/\\.]
"""
COMMANDS = """
root ::= command+
command ::= [a-z]+ argument* | "{" root "}"
argument ::= " "? ([a-z0-9]+ | "(" root ")")
"""
MARKDOWN = r"""
root ::= inline*
inline ::= "*" inline+ "*" | "_" inline+ "_" | "**" inline+ "**" | [^\n]+
"""


@pytest.mark.parametrize(
    ("grammar", "text"),
    [
        ('root ::= "*" ("*" | "(" root+ ")")*', "*(" + "*" * 300 + "(**)**(*(***)*))*"),
        (MOLECULES, "CC1=C2[C@H](C(=O)C3(C(CC4C(C3C(C(C2(C)C)(CC1OC(=O)C)O)O)(CO4)OC(=O)C)O)C)OC(=O)C"),
        (COMMANDS, "echo hello world{ls (cat foo bar) baz}" * 8),
        ('root ::= "-" root "b" | "--" root "c" | "x"', "-" * 200 + "x" + "b" * 100 + "c" * 50),
        ('root ::= x\nx ::= y y | [a-z ]\ny ::= x x | "(" x ")" | x', "the quick (brown) fox"),
        (MARKDOWN, "Some *bold* and _odd_ text with **more** of it."),
        (MARKDOWN.replace("inline*", 'inline* ("\\n" root)?'), "A *bold*\nand **bolder** text"),
    ],
    ids=["stars", "molecules", "commands", "different stacks", "every split", "markdown", "markdown lines"],
)
def test_on_a_real_vocabulary(llama3_vocabulary, grammar, text):
    matcher = tg.compile(tg.Ebnf(grammar), llama3_vocabulary).matcher()
    for token in llama3_encoding().encode_ordinary(text):
        assert token in allowed_ids(matcher, llama3_vocabulary)
        assert matcher.accept(token)
    assert matcher.can_end()


def test_calls_that_return_alike_are_one_call():
    limits = tg.Limits(max_parser_items=30, max_cache_bytes=1 << 20)
    matcher = tg.compile(tg.Ebnf(COMMANDS), BYTE_VOCABULARY, limits=limits).matcher()
    assert all(map(matcher.accept, b"{a(" + b"abc" * 5000 + b")}"))
    assert matcher.can_end()


@pytest.mark.parametrize(
    ("grammar", "unit"),
    [
        ('root ::= word (" " root)*\nword ::= [a-z]+ | "(" root ")"', b"ab (c d) "),
        ('root ::= cmd+\ncmd ::= [a-z]+ arg* | "(" root ")"\narg ::= " " | cmd', b"ab (c d)e "),
        ('root ::= add | mul | "(" root ")" | [a-z]\nadd ::= root "+" root\nmul ::= root "*" root', b"a+(b*c)*"),
        ('root ::= pair | "(" root ")" | [a-z]\npair ::= root root', b"a(bc)"),
        ('start: binary | NAME | "(" start ")"\nbinary: add\nadd: start "+" start\nNAME: /[a-z]+/', b"ab+(c+d)+"),
    ],
)
def test_the_cost_of_a_token_does_not_grow(grammar, unit):
    limits = tg.Limits(max_parser_items=60, max_mask_work=2000, max_cache_bytes=1 << 20)
    matcher = tg.compile(tg.Ebnf(grammar), BYTE_VOCABULARY, limits=limits).matcher()
    assert all(map(matcher.accept, unit * 1000 + b"z"))
    assert matcher.can_end()


@pytest.mark.parametrize("seed", range(30))
def test_loops_that_end_in_each_other(seed):
    rng = random.Random(seed)

    def loop():
        body = ("alt", [("seq", [rng.choice([b"a", b"b", b""]), rng.choice([*NAMES, b"b"])]) for _ in range(2)])
        return "seq", [rng.choice(SHORT[:6]), ("repeat", body, rng.choice([0, 0, 1, 2]), None)]

    rules = {name: ("alt", [loop(), rng.choice(SHORT), ("seq", [b"b", rng.choice(NAMES), b"a"])]) for name in NAMES}
    builder = Builder(LEXICON, tg.Limits())
    oracle, matcher = GrammarOracle(rules), builder.finish(as_symbols(builder, rules)).matcher(None)
    data = b""
    while len(data) < 8 and (options := [i for i in (0, 1) if matcher.clone().accept(i)]):
        assert options == [i for i in (0, 1) if oracle.is_prefix(data + SHORT[i])], data
        token = rng.choice(options)
        assert matcher.accept(token)
        data += SHORT[token]
        assert matcher.can_end() == oracle.is_whole(data), data


def test_a_mask_that_settles_simple_tokens_first():
    """Long runs have so many readings that the mask starts again. Some tokens still need the deepest."""
    runs = [mark * size + end for mark in (b"*", b"_") for size in (9, 60, 61) for end in (b"", b"\n", b"\r", b"!")]
    tokens = [b"*", b"_", b"a", b"\n", b"!", b"(", b")", b"*(((a)))", b"*(((a))))", *runs, b"<eos>"]
    vocabulary = tg.Vocabulary(tokens, [len(tokens) - 1])
    grammar = 'root ::= x* "\\n"\nx ::= "*" x+ "*" | "**" x+ "**" | "_" x* "_" "!"? | "(" x ")" | [a*]'
    for budget in None, 20:
        matcher = tg.compile(tg.Ebnf(grammar), vocabulary).matcher(budget)
        for token in 0, 1, 2, 1, 0:
            allowed = allowed_ids(matcher, vocabulary)
            assert allowed == [i for i in range(len(tokens)) if matcher.clone().accept(i)]
            assert matcher.accept(token)


def test_terminals_that_overlap_in_every_way():
    """Each token is in exponentially many forests, so that the mask has to go on node by node."""
    tokens = [bytes(letters) for size in range(1, 8) for letters in itertools.product(b"abc", repeat=size)]
    vocabulary = tg.Vocabulary([*tokens, b"0", b"1", b"2", b".", b"ab.10", b"ab.01", b"<eos>"], [len(tokens) + 6])
    grammar = tg.Ebnf('root ::= [ab] root "0" | [bc] root "1" | [ac] root "2" | "."')
    matcher = tg.compile(grammar, vocabulary).matcher()
    assert allowed_ids(matcher, vocabulary) == [*range(len(tokens)), len(tokens) + 3, len(tokens) + 4]
