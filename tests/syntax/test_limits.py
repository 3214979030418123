"""Deep, huge and doubling input ends in an answer or a GrammarError that names the limit."""

from __future__ import annotations

import random

import pytest
from syntax.fuzz_parsers import SEEDS, exercise
from syntax.oracle import check

import tabby_grammar as tg
from tabby_grammar.syntax import parse_grammar, parse_regex

SMALL = tg.Limits(max_compile_work=300_000)


@pytest.mark.parametrize(
    ("pattern", "limit"),
    [
        ("(" * 5000, "max_nesting"),
        ("a{" + "9" * 5000 + "}", "max_states"),
        ("a" * 9_000_000, "max_size"),
        ("." * 50_000, "max_compile_work"),
        (r"\W" * 1000, "max_compile_work"),
        (r"\p{Lu}\p{Ll}\p{Lt}", "max_compile_work"),
        ("(?i)" + "[\x80-\U00020000]" * 100, "max_compile_work"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_patterns_past_a_limit(pattern, limit):
    with pytest.raises(tg.LimitExceeded, match=limit):
        parse_regex(pattern, limits=SMALL)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        ("root ::= " + "(" * 1000, "max_nesting"),
        ("start ::= " + "{[" * 500 + ";", "max_nesting"),
        ("start: " + "t{" * 1000, "max_nesting"),
        ('root ::= "a"{99999999999}', "max_states"),
        ('start: t{"a"}\nt{x}: x | t{u{x}}\nu{x}: x x', "max_compile_work"),
        ('start: "a"\nT: ' + '"a" | ' * 500 + '"b"\n' + "%ignore T T\n" * 5000, "max_compile_work"),
        (f'start ::= #substrs"{"".join(map(chr, range(0x4E00, 0x5E00)))}";', "max_compile_work"),
    ],
    ids=lambda value: ascii(value[:16]),
)
def test_grammars_past_a_limit(text, limit):
    with pytest.raises(tg.LimitExceeded, match=limit):
        parse_grammar(text, limits=SMALL)


def test_nesting_up_to_the_limit_works():
    check(tg.Regex("(a" * 256 + ")?" * 256), ["a" * 256], ["a" * 257])
    check(tg.Ebnf("root ::= " + '("a" | "b" ' * 256 + ")+" * 256), ["bba"], ["c"])
    check(tg.Ebnf('root ::= "a"' + "{1}?" * 2000), ["a"], ["aa"])


def test_rules_that_double_each_other_are_not_expanded():
    rules = "".join(f'r{n} ::= r{n + 1} r{n + 1} | "b"\n' for n in range(60))
    check(tg.Ebnf(f'root ::= r0\n{rules}r60 ::= "a"'), ["bbb"], ["a"])


def test_mangled_seeds_raise_only_grammar_errors():
    rng = random.Random(5)
    for _ in range(400):
        first, second = rng.choice(SEEDS), rng.choice(SEEDS)
        cut, start = rng.randrange(len(first)), rng.randrange(len(second))
        exercise(first[:cut] + second[start : start + rng.randrange(4)] + first[cut + rng.randrange(3) :])
