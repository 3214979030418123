"""Printed grammars keep their language, both to our readers and to the libraries that they are printed for."""

from __future__ import annotations

import copy
import random
import re
from functools import cache

import pytest
from syntax.oracle import admitted, random_gbnf, random_pattern, sentences, texts

import tabby_grammar as tg
from tabby_grammar.syntax import detect_dialect, parse_grammar, parse_regex, print_grammar, print_regex, tree

DIALECTS = ["gbnf", "lark", "kbnf"]
BYTES = [bytes([byte]) for byte in range(255)]
EOS = 255
JSON = r"""
root ::= "[" ws (value ("," ws value)*)? "]" ws
value ::= root | string ws | [0-9]+ ws
string ::= "\"" ([^"\\] | "\\" .)* "\""
ws ::= ([ \n] ws)?
"""
AWKWARD = "\0a\t\n\r \"#&'-/[\\]^~\x7f\x80é\u2028字\ufffd🦊"
HANDWRITTEN = [
    ('root ::= w "a" | "c" root "c"\nw ::= [ab]+', "abc"),
    ('root ::= "é"+ x "c"\nx ::= "è" | "c" x "c"', "éèc"),
    ('root ::= ("a" | "ab") ("bc" | "c" root "c")', "abc"),
    ('root ::= ("c" root){0,3} "a"{2,4} | x{3,}\nx ::= "b" | "c" x "a"', "abc"),
    ('root ::= "a" [] | "b" dead | "c"\ndead ::= "a" dead', "abc"),
    ('start ::= #ex"ab" "c" | "c" start "c";', "abc"),
    ('start ::= #e".*ab" #"[ab]*";', "abc"),
    ('start ::= #substrs"abcab" "c";', "abc"),
    ('start: "a" start "a" | /c.*?c/\n%ignore "b"', "abc"),
    ('start: "a" start?\n%ignore /#.*/\n%ignore /\\n+/', "a#\n"),
]


def grammars(count):
    rng = random.Random(7)
    cases = [(parse_grammar(text), alphabet) for text, alphabet in HANDWRITTEN]
    while len(cases) < len(HANDWRITTEN) + count:
        try:
            cases.append((parse_grammar(random_gbnf(rng)), "abc"))
        except tg.InvalidGrammar:
            continue
    return cases


def printed_grammars(count, dialect):
    refused = 0
    for grammar, alphabet in grammars(count):
        try:
            yield grammar, print_grammar(grammar, dialect), alphabet
        except tg.UnsupportedFeature as error:
            assert dialect == "kbnf" and "without text" in str(error) and "root" in grammar.text
            refused += 1
    assert refused <= count // 3


@cache
def llguidance_tokenizer():
    llguidance = pytest.importorskip("llguidance")

    class Tokens:
        tokens = (*BYTES, b"\xff<eos>")
        eos_token_id, bos_token_id, special_token_ids = EOS, None, (EOS,)

        def __call__(self, text):
            return list(text if isinstance(text, bytes) else text.encode())

    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(Tokens()))


def in_llguidance(text, alphabet, longest):
    tokenizer = llguidance_tokenizer()
    start = pytest.importorskip("llguidance").LLMatcher(tokenizer, '%llguidance {"no_forcing": true}\n' + text)
    assert not start.is_error(), start.get_error()

    def advance(matcher, char):
        matcher = matcher.deep_copy()
        return matcher if matcher.try_consume_tokens(list(char.encode())) == len(char.encode()) else None

    return admitted(start, advance, lambda matcher: matcher.is_accepting(), alphabet, longest)


def in_xgrammar(text, alphabet, longest):
    xgrammar = pytest.importorskip("xgrammar")
    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([*BYTES, b""], stop_token_ids=[EOS]), max_threads=1)

    def advance(matcher, char):
        matcher = matcher.fork()
        return matcher if all(map(matcher.accept_token, char.encode())) else None

    start = xgrammar.GrammarMatcher(compiler.compile_grammar(text))
    return admitted(start, advance, lambda matcher: matcher.is_completed(), alphabet, longest)


def in_kbnf(text, alphabet, longest):
    """kbnf stops at its first complete sentence, so a byte that no text holds marks the end."""
    kbnf = pytest.importorskip("kbnf")
    tokens = {byte: kbnf.Token(bytes([byte])) for byte in range(0xF8)}
    vocabulary = kbnf.Vocabulary(tokens, {byte: str(byte) for byte in tokens})

    def advance(engine, char):
        engine = copy.copy(engine)
        try:
            for byte in char.encode():
                engine.try_accept_new_token(byte)
        except ValueError:
            return None
        return engine

    def is_complete(engine):
        engine = advance(engine, "\1")
        return engine is not None and engine.is_finished()

    config = kbnf.Config()
    engine_config = config.engine_config
    engine_config.compaction_enabled = False  # It loses sentences, and hangs, under right recursion.
    config.engine_config = engine_config
    start = kbnf.Engine(text.replace(";", ' "\\x01";', 1), vocabulary, config)
    return admitted(start, advance, is_complete, alphabet, longest)


LIBRARIES = {"gbnf": in_xgrammar, "lark": in_llguidance, "kbnf": in_kbnf}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_round_trip(dialect):
    for grammar, printed, alphabet in printed_grammars(40, dialect):
        assert detect_dialect(printed) == dialect
        assert sentences(parse_grammar(printed), alphabet, 4) == sentences(grammar, alphabet, 4), grammar.text


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_library_reads_the_same_language(dialect):
    for grammar, printed, alphabet in printed_grammars(25, dialect):
        assert LIBRARIES[dialect](printed, alphabet, 4) == sentences(grammar, alphabet, 4), (grammar.text, printed)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_awkward_characters_survive(dialect):
    singles = [tree.Chars(((ord(char), ord(char)),)) for char in AWKWARD]
    pairs = [tree.Literal(char + "a") for char in AWKWARD]
    grammar = tree.Grammar({"any name": tree.Alternatives((*singles, *pairs))}, "any name")
    printed = print_grammar(grammar, dialect)
    expected = {*AWKWARD, *(char + "a" for char in AWKWARD)}
    assert printed.isascii()
    assert sentences(parse_grammar(printed), AWKWARD, 2) == expected
    assert LIBRARIES[dialect](printed, AWKWARD, 2) == expected


def test_lark_keeps_whole_terminals_where_the_lexer_is_safe():
    printed = print_grammar(parse_grammar(JSON), "lark")
    assert not any("/" in line for line in printed.splitlines() if line[0].islower())


def test_lark_is_still_exact_when_checking_costs_too_much():
    grammar = parse_grammar('root ::= [ab]* "a" [ab]{12} "c" root "c" | "ab"+ "a"')
    printed = print_grammar(grammar, "lark", limits=tg.Limits(max_compile_work=20_000))
    assert '"ab"' not in printed
    assert in_llguidance(printed, "abc", 5) == {"aba", "ababa"}


@pytest.mark.parametrize(("least", "most"), [(0, 2), (0, 5), (1, 7), (3, 3), (2, 10), (5, None)])
def test_kbnf_spells_counts_with_rules(least, most):
    grammar = tree.Grammar({"s": tree.Repeat(tree.Reference("a"), least, most), "a": tree.Literal("a")}, "s")
    found = sentences(parse_grammar(print_grammar(grammar, "kbnf")), "a", 12)
    assert found == {"a" * count for count in range(least, (most or 12) + 1)}


def test_kbnf_refuses_only_rules_that_loop_without_text():
    assert print_grammar(parse_grammar('root ::= "a"? x "b"\nx ::= root root | "c"'), "kbnf")
    with pytest.raises(tg.UnsupportedFeature, match="without text"):
        print_grammar(parse_grammar('root ::= "a"? x "b"*\nx ::= root | "c"'), "kbnf")


def test_printed_regexes_match_what_their_source_does():
    rng = random.Random(3)
    for _ in range(100):
        pattern = "(?a)" + random_pattern(rng, assertions=False)
        printed = print_regex(parse_regex(pattern))
        for text in texts("abA \n", 3):
            assert bool(re.fullmatch(printed, text)) == bool(re.fullmatch(pattern, text)), (pattern, printed, text)


def test_xgrammar_reads_a_digit_beside_an_escape():
    printed = print_regex(parse_regex(r"\x01a|[\x01a]"))
    grammar = pytest.importorskip("xgrammar").Grammar.from_regex(printed)
    assert in_xgrammar(grammar, "\1a\x1a", 2) == {"\1a", "\1", "a"}


def test_an_intersection_prints_as_a_plain_regex():
    printed = print_regex(tree.Intersection((parse_regex("[ab]{3}"), tree.Complement(parse_regex(".*aa.*")))))
    assert {text for text in texts("abc", 4) if re.fullmatch(printed, text)} == {"aba", "abb", "bab", "bba", "bbb"}


def test_outer_anchors_print_and_lookaround_is_refused():
    assert print_regex(parse_regex(r"^\d{2}/[^a]$")) == r"[0-9]{2}\u002f[^a]"
    with pytest.raises(tg.UnsupportedFeature, match="lookaround"):
        print_regex(parse_regex("(?!a)."))
    with pytest.raises(tg.UnsupportedFeature, match="lookaround"):
        print_grammar(parse_grammar('start ::= #"(?!a).";'), "gbnf")


def test_tokens_print_where_the_dialect_has_them():
    grammar = parse_grammar('root ::= <think> "a" <[7]>')
    assert '<think> "a" <[7]>' in print_grammar(grammar, "gbnf")
    assert '<think> "a" <[7]>' in print_grammar(grammar, "lark")
    with pytest.raises(tg.UnsupportedFeature, match="line 1, column 10"):
        print_grammar(grammar, "kbnf")
    with pytest.raises(tg.UnsupportedFeature, match="negate"):
        print_grammar(parse_grammar("root ::= !<a>*"), "lark")


@pytest.mark.parametrize("dialect", DIALECTS)
def test_deep_and_shared_trees_print_in_little_space(dialect):
    node = tree.Literal("a")
    for _ in range(40):
        node = tree.Alternatives((tree.Concat((node, node)), tree.Literal("b")))
    printed = print_grammar(tree.Grammar({"s": node}, "s"), dialect)
    assert len(printed) < 200_000
    assert sentences(parse_grammar(printed), "ab", 3) == {"b", "bb", "bbb"}
    with pytest.raises(tg.LimitExceeded):
        print_regex(node)
