import itertools
import re

import pytest
from compose.marked import SPECIAL

import tabby_grammar as tg
from support import admits
from tabby_grammar import Capture, FreeText, Reasoning, Repeat, Sequence, ToolCalls
from tabby_grammar.compose import to_grammar
from tabby_grammar.syntax import print_grammar, print_regex, tree

LIMITS = tg.Limits()


@pytest.mark.parametrize("markers", [["a"], ["aa"], ["aba"], ["abab"], ["ab", "bba"], ["aab", "ab"], ["abb", "b"]])
def test_free_text_ends_at_its_first_marker(markers):
    rules = to_grammar(FreeText(until=markers), LIMITS).rules
    pattern = re.compile(print_regex(rules["part0"]))
    for length in range(8):
        for text in map("".join, itertools.product("ab\n", repeat=length)):
            expected = text.endswith(tuple(markers)) and not any(marker in text[:-1] for marker in markers)
            assert bool(pattern.fullmatch(text)) == expected == admits(FreeText(until=markers), text), text


@pytest.mark.parametrize("dialect", ["gbnf", "lark"])
def test_embedded_grammars_keep_their_own_rules(dialect):
    line = Sequence(
        tg.Ebnf('root ::= x\nx ::= "a" x?'), Capture("c", tg.Choice(["=", "<"])), tg.Ebnf('start: x\nx: "b"')
    )
    plain = tg.Ebnf(print_grammar(to_grammar(Repeat(line, least=1, separator="\n"), LIMITS), dialect), dialect)
    assert admits(plain, "aa=b\na<b")
    assert not admits(plain, "a=a")


def test_special_markers_become_tokens():
    grammar = to_grammar(Reasoning(tg.Regex("[0-9]+")), LIMITS, SPECIAL.vocabulary)
    tokens = {node.name for body in grammar.rules.values() for node in tree.walk(body) if isinstance(node, tree.Token)}
    assert tokens == set(SPECIAL.encode("<think></think>"))


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Sequence("a", tg.JsonSchema(True)), "JsonSchema"),
        (ToolCalls([{"name": "f"}]), "/tools/0/parameters"),
        (Reasoning("a", budget=5), "budget"),
    ],
)
def test_what_a_plain_grammar_cannot_say_is_refused(constraint, message):
    with pytest.raises(tg.UnsupportedFeature, match=message):
        to_grammar(constraint, LIMITS)


def test_huge_markers_are_refused():
    with pytest.raises(tg.LimitExceeded, match="max_compile_work"):
        to_grammar(FreeText(until=[f"{index}" * 300 for index in range(1000)]), LIMITS)


def test_another_engine_takes_a_template_and_parses_its_output():
    template = Sequence(FreeText(until="\n</think>"), Capture("n", tg.Regex("[0-9]+")))
    compiled, ids = tg.compile(template, SPECIAL.vocabulary, "llguidance"), SPECIAL.encode("a\nb\n</think>42")
    matcher = compiled.matcher()
    assert all(map(matcher.accept, ids)) and matcher.can_end()
    assert tg.parse(compiled, ids) == {"n": "42"}
