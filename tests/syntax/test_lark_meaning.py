"""Where terminals end, against Lark's own default parser."""

from __future__ import annotations

import random
import re

import lark
import pytest
from syntax.oracle import check, in_native, sentences, texts
from syntax.published_kinds import GIVING_BACK, KINDS
from syntax.test_printers import LIBRARIES, in_llguidance

import tabby_grammar as tg
from support import BYTE_VOCABULARY
from tabby_grammar.syntax import parse_grammar, print_grammar
from tabby_grammar.syntax.lexing.joints import Joints

ALPHABET = "ab1 "
PATTERNS = [
    *("a+", "[ab]+", "1+", "[a1]+", "a[ab1]*", "b1?", "[ab]{1,2}", "1{2,}", "1+(a1+)?", "(ab)+", "a(b1)?", "[^b]+"),
    *("a|ab", "ab|a", "a*(ab)?b", "a.*?b", "b[a1]+?", "1.*1", "(a|ab)(1|b1)?", "a+ ?", " +", "b(|a)", "(a?b?)*1"),
    *(r"a\b", r"\bb+", r"\B1", "a(?!b)", "[ab]+(?=1)", "(?<!a)b", "(?<=[a ])1+", "a(?!b1)", "a(?= *b)b?", "^a", "b$"),
]
IGNORED = ['" "', '" "', "/ +/", "/ +/", "/ b*/", "/ 1?/", '/1[^ ]*/\n%ignore " "', "/ (?!a)/", "/(?<!b) /"]


def random_pattern(rng, depth=2):
    def item():
        if rng.random() < 0.08:
            return rng.choice([r"\b", "(?!a)", "(?=[b ])", "(?<!b)", "(?!ab)"])
        atom = (
            f"({random_pattern(rng, depth - 1)})" if depth and rng.random() < 0.25 else rng.choice([*"aab1.", "[ab]"])
        )
        return atom + rng.choice([""] * 5 + ["?", "*", "+", "+", "+?", "*?", "??", "{1,2}", "{2}"])

    return "|".join("".join(item() for _ in range(rng.randint(1, 2))) for _ in range(rng.choice([1, 1, 2])))


def random_lark(rng):
    def piece():
        if rng.random() < 0.3:
            return rng.choice(['"a"', '"b"', '"1"', '"ab"', '"a1"', '"b "', '"ba"'])
        return f"/{rng.choice(PATTERNS) if rng.random() < 0.75 else random_pattern(rng)}/"

    def item(depth):
        roll = rng.random()
        atom = f"({choice(depth - 1)})" if depth and roll < 0.15 else rng.choice(rules) if roll < 0.35 else None
        atom = atom or (rng.choice("AB") if roll < 0.7 else piece())
        return atom + rng.choice([""] * 8 + ["?", "?", "*", "+", "~2", "~0..3", "~1..4"])

    def choice(depth):
        return " | ".join(" ".join(item(depth) for _ in range(rng.randint(1, 3))) for _ in range(rng.randint(1, 2)))

    rules = ["start", "x", "y"][: rng.randint(1, 3)]
    lines = [f"{name}: {choice(1)}" for name in rules]
    lines += [f"{name}: {' | '.join(piece() for _ in range(rng.choice([1, 1, 2, 3])))}" for name in "AB"]
    return "\n".join(lines + [f"%ignore {rng.choice(IGNORED)}"] * (rng.random() < 0.8))


def parses(parser, text):
    try:
        parser.parse(text)
    except lark.UnexpectedInput:
        return False
    except RuntimeError as error:  # Lark has parsed the text, and trips over having done so in two ways.
        assert "multiple start symbol items" in str(error)
    return True


def walk(grammar, rng, alphabet, longest):
    """A random finished text, or None if it grew too long. No step may be a dead end."""
    matcher, text = grammar.matcher(), ""
    while len(text) < longest:
        if matcher.can_end() and rng.random() < 0.25:
            return text
        allowed = [char for char in alphabet if matcher.clone().accept(ord(char))]
        if not allowed:
            assert matcher.can_end() or any(matcher.clone().accept(byte) for byte in range(256)), text
            break
        text += rng.choice(allowed)
        matcher.accept(ord(text[-1]))
    return text if matcher.can_end() else None


@pytest.fixture
def gave_back(monkeypatch):
    """Collects the terminals that give characters back, which is the one departure from Lark."""
    givers, yields = [], Joints._yields

    def noting(joints, terminal):
        if followers := yields(joints, terminal):
            givers.append(terminal)
        return followers

    monkeypatch.setattr(Joints, "_yields", noting)
    return givers


def compare(seeds, gave_back):
    compared = 0
    for seed in seeds:
        rng = random.Random(seed)
        text = random_lark(rng)
        if re.search(r"\)~\d\.\.", text):
            continue  # Lark multiplies out a group with a range, and can then take hours.
        try:
            parser = lark.Lark(text, ambiguity="forest")
        except (lark.GrammarError, re.error):
            continue
        expected = {sample for sample in texts(ALPHABET, 4) if parses(parser, sample)}
        gave_back.clear()
        try:
            found = in_native(tg.Ebnf(text), ALPHABET, 4)
        except tg.InvalidGrammar:
            assert not expected, (seed, text)
            continue
        assert found >= expected if gave_back else found == expected, (seed, text, found ^ expected)
        grammar = tg.compile(tg.Ebnf(text), BYTE_VOCABULARY, "native")
        for sample in [walk(grammar, rng, ALPHABET, 14) for _ in range(10)]:
            assert sample is None or gave_back or parses(parser, sample), (seed, text, sample)
        compared += not gave_back
    assert compared > len(seeds) / 3


def test_random_grammars_agree_with_lark(gave_back):
    compare([*range(20), 34], gave_back)


@pytest.mark.slow
def test_many_random_grammars_agree_with_lark(gave_back):
    compare(range(20, 200), gave_back)


WORDS = '\nNAME: /[a-z]+/\n%ignore " "'


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ('start: "SELECT" NAME "from" NAME' + WORDS, ["SELECT a from t", "SELECTa fromt"], ["SELECT afrom t"]),
        ('start: NAME NAME ";"' + WORDS, ["int count;"], ["count;"]),
        ('start: e "end"\ne: NAME | "(" e ")" | e "+" e' + WORDS, ["a+(b)end", "(a)+b end"], ["(a)+bend"]),
        ("start: NAME~3..2000" + WORDS, ["a b c", "a " * 2000], ["a bc", "a " * 2001]),
        (r"start: /let\b/ NAME" + WORDS, ["let x"], ["letx"]),
        (r'start: ("1" | "-") /\bin/' + WORDS, ["1 in", "-in"], ["1in"]),
        ('start: (A | "c") /[bd]/\nA: /a(?=b)/', ["ab", "cb", "cd"], ["ad"]),
        ("start: /['\"].*?['\"]/", ['"a"'], ['"a"b"']),
        ('start: /.+?/ "!"', ["a!"], ["ab!"]),
        ('start: "x" NL "y"\nNL: (/\\n/ | /#[^\\n]*/)+', ["x# a\ny"], ["x# ay"]),
        ('start: NUMBER "." INT\n%import common (NUMBER, INT)\n%ignore " "', ["1 .2", "1.2.3", "1e1.2"], ["1.2"]),
        ("start: /[a-z]{1,5000}/ NAME" + WORDS, ["ab c", "a" * 5001], ["abc"]),
        (r'start: /(\w+ ?){1,50}/ "."', ["a b.", "a " * 50 + "."], ["a " * 51 + "."]),
        ("start: /.{1,4000}?<e>/ NAME" + WORDS, ["<e><e>a"], ["x<e><e>a"]),
        ("start: /[ab]*a[ab]{20}/", ["ba" + "b" * 20], ["b" * 22]),
        (r"start: /.{1,4000}\./ /[a-z]+/", ["a.b.c", "..c"], ["a.b.", ".c"]),
        (r'start: /.{1,3}\./ /[a-z]+/ "."?', ["a.bc.", "a.b"], ["a.b."]),
        ('start: /.{1,3}\\./ /[a-z]+/\n%ignore "."', ["a.bc.", "a.b"], ["a.b."]),
        ('start: (S /\\r?\\n/)+\nS: /.{1,300}\\./\n%ignore " "', ["a. b. \r\nc.\n"], ["a. b\n", "a.\nb."]),
        ('start: "<a>" S "</a>" S\nS: /[^<]{1,300}\\./', ["<a>a.b.</a>c."], ["<a>a.b</a>c."]),
        ("start: S /b?\\.?\\n/ S\nS: /.{1,3}\\./", ["a.\nb.", "aaa.b.\nb.", "a.b\nb."], ["a.bb\nb."]),
        ('start: S /b\\n?/ "." "!"\nS: /.{1,3}\\./', ["a.b\n.!", "aa.b.!"], ["a.b.!"]),
        ("start: /(ab|a1+c)+/ /a[b1]/", ["aba1", "a11ca1"], ["abab"]),
        ('start: NAME T\nT: "in"i | "int"i | "1"' + WORDS, ["a int", "aINT", "a1"], ["aint", "a intt"]),
        ('start: T "t"\nT: "in"i | "int"i', ["intt", "INTt"], ["int"]),
        ("start: /a|ab/", ["a"], ["ab"]),
        ('start: T "b"?\nT: "a" | "abb"', ["ab", "abb", "abbb"], ["abbbb"]),
    ],
)
def test_a_terminal_takes_what_it_takes_in_lark(text, good, bad):
    parser = lark.Lark(text.replace("..2000", "..20"), ambiguity="forest")
    short = [sample for sample in good + bad if len(sample) < 1000]
    assert [sample for sample in short if parses(parser, sample)] == [sample for sample in short if sample in good]
    check(tg.Ebnf(text), good, bad)


@pytest.mark.parametrize(
    ("text", "good", "bad"),
    [
        ('start: /.+/s "</n>"', ["a\n</n>", "</n></n>"], ["</n>"]),
        ('start: /.+/s "</n>"\n%ignore " "', ["a</n>", "a </n> "], ["</n>"]),
        ('start: /.+/ "</n>"\n%ignore "\\n"', ["a\n</n>"], ["a</n>"]),
        ('start: /[a-z]+/ ("ing!" | /[a-z0-9]\\?/)', ["sing!", "s1?"], ["sa?"]),
        ('start: /".*"/ ":" /".*"/', ['"a":"b"'], ['"a"']),
        ('start: "<" /.*?/ ">"', ["<>", "<a>b>"], ["<a"]),
    ],
)
def test_a_terminal_gives_back_only_what_could_never_match(text, good, bad):
    check(tg.Ebnf(text), good, bad)


def mutated(text, rng):
    cut, other = rng.randrange(len(text)), rng.randrange(len(text))
    head, tail = text[:cut], text[cut:]
    return head + rng.choice([tail[1:], text[other : other + 3] + tail, " " + tail, tail.replace(" ", "", 1)])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [5, pytest.param(100, marks=pytest.mark.slow)])
def test_realistic_grammars_agree_with_lark(kind, count):
    text, example = KINDS[kind]
    parser, rng = lark.Lark(text, ambiguity="forest"), random.Random(count)
    samples = [example, *(mutated(example, rng) for _ in range(count))]
    good = [sample for sample in samples if parses(parser, sample)]
    assert example in good
    check(tg.Ebnf(text), good, [sample for sample in samples if sample not in good])
    grammar = tg.compile(tg.Ebnf(text), BYTE_VOCABULARY, "native")
    for sample in [walk(grammar, rng, sorted(set(example)), 60) for _ in range(count // 5)]:
        assert sample is None or parses(parser, sample), sample


@pytest.mark.parametrize("kind", GIVING_BACK)
def test_realistic_wrappers_around_free_text_work(kind):
    text, example = GIVING_BACK[kind]
    check(tg.Ebnf(text), [example], [example[:12]])


def test_lookaround_is_never_given_up():
    with pytest.raises(tg.InvalidGrammar, match="see the text around"):
        tg.compile(tg.Ebnf(r"start: /[a-z]+\b/ /[a-z]+/"), BYTE_VOCABULARY, "native")


def test_a_terminal_with_too_many_ends_is_pointed_at():
    with pytest.raises(tg.LimitExceeded, match="too many ways") as refusal:
        parse_grammar(r'start: "x" /.{1,150}\./ /[a-z.]+/', limits=tg.Limits(max_compile_work=200_000))
    assert refusal.value.place == "line 1, column 12"


def test_many_optional_clauses_stay_small():
    clauses = " ".join(f'["k{number}" (NAME | "*")]' for number in range(40))
    check(tg.Ebnf(f'start: {clauses} "end"' + WORDS), ["k1 a k7*k39 b end"], ["k1 ak7*end", "k39 bend"])


@pytest.mark.parametrize("name", [r"(?!(?:{})\b)[a-z]\w*", r"\b(?!(?:{})\b)[a-z]\w{{0,30}}\b"])
def test_names_that_exclude_keywords_stay_small(name):
    text = rf"""
start: statement+
statement: /\bif\b/ value /\bthen\b/ statement [/\belse\b/ statement] | NAME "=" value ";"
value: NAME | /\d+/ | value ("mod" | "div" | "+") value | "not" value | "(" value ")"
NAME: /{name.format("if|then|else|mod|div|not|and|or|do|end")}/
%ignore /\s+/
"""
    parse_grammar(text, limits=tg.Limits(max_compile_work=1_000_000))
    good, bad = ["if not a mod 2 then iff=aé1;", "the=an;"], ["then=1;", "if athen b=1;", "a=and;"]
    assert [sample for sample in good + bad if parses(lark.Lark(text), sample)] == good
    check(tg.Ebnf(text), good, bad)


def test_thousands_of_words_need_no_automaton():
    words = " | ".join(f'"w{number}"' for number in range(3000))
    check(tg.Ebnf(f'start: WORD /[0-9]/\nWORD: {words}\n%ignore " "'), ["w1 2", "w29991", "w3001"], ["w12"])


@pytest.mark.parametrize(
    "start",
    [
        '(head "a")* TEXT',
        '(head "a" | other "b")* TEXT',
        'calls rest\ncalls: (head "a")*\nrest: TEXT',
        '(head "a")? TEXT',
        'head "a" TEXT',
        'TEXT | other "c" (TEXT | head "b")',
        'opening head "a"\nopening: "c" /[ab]+c/?',
    ],
)
def test_a_lazy_rule_ends_its_rivals_as_in_llguidance(start):
    text = f'start: {start}\nhead[lazy]: TEXT "ab"\nother[lazy]: TEXT "cc"\nTEXT: /[abc]*/'
    assert in_native(tg.Ebnf(text), "abc", 6) == in_llguidance(text, "abc", 6)


@pytest.mark.parametrize("dialect", LIBRARIES)
@pytest.mark.parametrize("seeds", [range(5), pytest.param(range(5, 30), marks=pytest.mark.slow)])
def test_libraries_get_the_same_language(dialect, seeds):
    compared = 0
    for seed in seeds:
        try:
            grammar = parse_grammar(random_lark(random.Random(seed)))
            printed = print_grammar(grammar, dialect)
            found = LIBRARIES[dialect](printed, ALPHABET, 3)
        except tg.GrammarError:
            continue
        assert found == sentences(grammar, ALPHABET, 3), seed
        compared += 1
    assert compared > len(seeds) / 2
