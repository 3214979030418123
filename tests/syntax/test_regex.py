"""Regex features, and random patterns against Python's `re` and Node."""

from __future__ import annotations

import json
import random
import re
import shutil
import subprocess

import pytest
from syntax.oracle import check, random_pattern, texts

import tabby_grammar as tg
from support import BYTE_VOCABULARY
from tabby_grammar.backends.native._kernel import Builder
from tabby_grammar.backends.native.languages import lower_pattern
from tabby_grammar.syntax import parse_regex, tree

SAMPLES = texts("abA \n", 3)
LEXICON = Builder.for_vocabulary(BYTE_VOCABULARY.tokens, BYTE_VOCABULARY.eos_ids, BYTE_VOCABULARY.eos_ids).freeze()


def matching(pattern, samples, **options):
    builder = Builder(LEXICON, tg.Limits())
    language = lower_pattern(builder, parse_regex(pattern, **options))
    return [text for text in samples if builder.matches(language, text)]


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        ("", [""], ["a"]),
        ("ab+|c{2,}", ["abb", "ccc"], ["abab", "c"]),
        ("a{,2}b{1}", ["b", "aab"], ["aaab"]),
        ("a{b}{}]", ["a{b}{}]"], ["a"]),
        (r"\-\/\ \"\é\.+", ['-/ "é..'], ['-/ "éx']),
        (r"\x41\u00e9\U0001F98A\u{1F98A}\ud83e\udd8a\x{41}", ["Aé🦊🦊🦊A"], ["Aé🦊"]),
        (r"\0\101\cJ\N{BULLET}\e[\b]", ["\0A\n•\x1b\b"], ["0"]),
        (r"\d\w\s", ["1é\u3000", "0_ "], ["٣a ", "1- "]),
        (r"(?a)\w\s", ["a "], ["é ", "a\u3000"]),
        (r"(?u)\d", ["٣"], ["a"]),
        (r"[\s\S][^\W\d]", ["\né"], ["a1"]),
        (r"\p{Lu}\pL\P{L}\p{^N}", ["Éß1a"], ["éß1a", "Éß11"]),
        (r"\p{Han}[\p{Script=Greek}\p{Emoji_Presentation}]", ["字β", "字🦊"], ["かβ"]),
        ("[[:alpha:][:digit:]][[:^space:]]", ["a.", "1a"], ["..", "a "]),
        (r"[]a][^]][\w-.][a-]", ["]a--", "ab.a"], ["]]--"]),
        ("[^]", ["\n"], [""]),
        (".(?s:.)", ["\r\n"], ["\n\n"]),
        ("(?i)straße[а-я]σ", ["STRAẞEЖς", "StraßeжΣ"], ["strasseжσ", "ſtraßeжσ"]),
        ("(?i)[^a]", ["b"], ["A"]),
        ("a(?i:b(?-i:c))d", ["aBcd"], ["aBCd", "aBcD"]),
        ("(?x) a + [ ] \\  b # note\n c", ["aa  bc"], ["a + bc"]),
        ("ab(?#note)+", ["abb"], ["abab"]),
        ("(?P<a>x)(?<b>y)(?:z)", ["xyz"], ["xy"]),
        (r"\Aa\Z|b\z", ["a", "b"], ["a\n"]),
        ("(?m)a$\n^b", ["a\nb"], ["ab"]),
        (r".*\bcat\B.*", ["a cats"], ["cat", "scats", "écats"]),
        (r"(?=.*\d)(?!.*  ).{3}", ["a 1"], ["abc", "1  "]),
        (r"[a-c]+(?<!b)(?<=^|[a-c])", ["ba"], ["ab"]),
        ("a*+[ab]", ["aab"], ["aa"]),
        ("a{1,2}+a", ["aaa"], ["aa"]),
        ("(?>a+)[ab](?>cd)", ["abcd"], ["aacd"]),
        ("a{100000000,}|b{0,2000000000}", ["bbb"], ["aaa"]),
    ],
)
def test_feature(pattern, good, bad):
    check(tg.Regex(pattern), good, bad)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (r"^\w\d\s$", ["a1\ufeff"], ["é1 ", "a1 \n", "a1\x85"]),
        ("^.$", ["🦊"], ["\r", "\u2028"]),
        ("^a{,2}$", ["aa"], ["a{,2}"]),
        (r"(?<!\.json)$", ["a.js", "json", ""], ["a.json"]),
        (r"^\e\a[]?[[:a]]$", ["ea:]"], ["\x1b\a:]"]),
        (r"\ud83e[\udd00-\uddff]|a", ["xax"], ["🦊"]),
        ("^a|b$", ["ax", "xb"], ["xa", "bx"]),
    ],
)
def test_ecma_search(pattern, good, bad):
    assert matching(pattern, good + bad, flavor="ecma", search=True) == good


@pytest.mark.parametrize("pattern", ["^a$", "^$|^a$", "(^a$)|(^b)", "^(a$|b)", "(^a$)?", "(?:^|,)a(,|$)"])
def test_outer_anchors_leave_no_assertion(pattern):
    nodes = tree.walk(parse_regex(pattern, flavor="ecma", search=True))
    assert not any(isinstance(node, (tree.Scope, tree.Ahead, tree.Behind)) for node in nodes)


@pytest.mark.parametrize(
    ("pattern", "kind", "column", "words"),
    [
        ("ab(c", tg.InvalidGrammar, 3, "never closed"),
        ("a[bc", tg.InvalidGrammar, 2, "never closed"),
        ("a)", tg.InvalidGrammar, 2, "closes no group"),
        ("a|*", tg.InvalidGrammar, 3, "nothing for"),
        ("a**", tg.InvalidGrammar, 3, "nothing for"),
        ("a{3,2}", tg.InvalidGrammar, 2, "least count"),
        ("a[0z-a]", tg.InvalidGrammar, 4, "backwards"),
        (r"[a\y]", tg.InvalidGrammar, 3, "unknown"),
        (r"\x4", tg.InvalidGrammar, 1, "incomplete"),
        (r"\U00110000", tg.InvalidGrammar, 1, "beyond"),
        (r"\p{Nope}", tg.InvalidGrammar, 1, "no Unicode property"),
        (r"\N{NOPE}", tg.InvalidGrammar, 1, "no character"),
        ("[[:nope:]]", tg.InvalidGrammar, 2, "no class"),
        ("a\\", tg.InvalidGrammar, 2, "backslash"),
        ("(?z)a", tg.InvalidGrammar, 1, "flag"),
        ("(?%a)", tg.InvalidGrammar, 1, "kind of group"),
        ("\ud800", tg.InvalidGrammar, 1, "surrogate"),
        (r"(a)\1", tg.UnsupportedFeature, 4, "back-references"),
        (r"(?<a>a)\k<a>", tg.UnsupportedFeature, 8, "back-references"),
        ("(?P<a>a)(?P=a)", tg.UnsupportedFeature, 9, "back-references"),
        ("(a)?(?(1)b|c)", tg.UnsupportedFeature, 5, "conditionals"),
        ("(ab(?<=ab))+", tg.UnsupportedFeature, 4, "one character"),
        ("(?=a)ab(?<=ab)", tg.UnsupportedFeature, 8, "one character"),
        ("ab(?<!ab)?", tg.InvalidGrammar, 10, "nothing for"),
        ("/^[a-z]+$/i", tg.InvalidGrammar, 1, "slashes"),
        ("(ab)*+", tg.UnsupportedFeature, 5, "possessive"),
        ("(?>a|ab)c", tg.UnsupportedFeature, 1, "atomic"),
        ("(?>a*?)", tg.UnsupportedFeature, 1, "atomic"),
    ],
)
def test_refusal_names_the_place(pattern, kind, column, words):
    with pytest.raises(kind, match=words) as caught:
        parse_regex(pattern)
    assert caught.value.place == f"line 1, column {column}"
    assert str(caught.value).encode().endswith(b"\n    " + b" " * (column - 1) + b"^")


@pytest.mark.parametrize("search", [False, True])
def test_random_patterns_agree_with_python(search):
    rng = random.Random(search)
    for _ in range(250):
        pattern = rng.choice(["", "(?a)", "(?ai)", "(?am)", "(?as)"]) + random_pattern(rng)
        match = re.compile(pattern).search if search else re.compile(pattern).fullmatch
        assert matching(pattern, SAMPLES, search=search) == list(filter(match, SAMPLES)), pattern


@pytest.mark.parametrize("search", [False, True])
def test_long_lookbehinds_agree_with_python(search):
    rng = random.Random(search)
    for _ in range(100):
        behinds = [f"(?<{rng.choice('=!')}{rng.choice(['ab', 'a.', '[ab] |bb', 'a{2}'])})" for _ in range(2)]
        first, second = (rng.choice(["", "a", "[ab]*", ".+", "(a|b )"]) for _ in range(2))
        pattern = f"{rng.choice(['', '^', 'A|'])}{first}{behinds[0]}{second}{behinds[1]}{random_pattern(rng)}"
        match = re.compile(pattern).search if search else re.compile(pattern).fullmatch
        assert matching(pattern, SAMPLES, search=search) == list(filter(match, SAMPLES)), pattern


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_random_patterns_agree_with_node():
    rng = random.Random(2)
    patterns = [random_pattern(rng) + rng.choice(["", "", r"\B"]) for _ in range(250)]
    samples = texts("ab \n\r", 3)
    script = """
        const [patterns, samples] = JSON.parse(require("fs").readFileSync(0));
        console.log(JSON.stringify(patterns.map(p => samples.filter(s => new RegExp(p, "u").test(s)))));
    """
    answer = subprocess.check_output(["node", "-e", script], input=json.dumps([patterns, samples]), text=True)
    for pattern, expected in zip(patterns, json.loads(answer), strict=True):
        assert matching(pattern, samples, flavor="ecma", search=True) == expected, pattern
