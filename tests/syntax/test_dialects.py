"""The features of GBNF, Lark and KBNF, their detection, and their errors."""

from __future__ import annotations

import re

import lark
import pytest
from syntax.oracle import check, in_native, texts

import tabby_grammar as tg
from support import package_file
from tabby_grammar.syntax import decode_source, detect_dialect, parse_grammar
from tabby_grammar.syntax.lark_library import LIBRARY

GBNF = [
    ('root ::= "a" |\n  "b" # note\n  | (\n"c"\n)', ["a", "b", "c"], ["", "ab"]),
    ('\ufeffroot\t::=\tMy-rule_2\r\nMy-rule_2 ::= "#" [#]', ["##"], ["#"]),
    ('root ::= "a"{2} "b"{1, 2} "c"{,1} "d"{1,}', ["aabd", "aabbcdd"], ["abd", "aabccd", "aab"]),
    (r'root ::= "\x41\u00e9\U0001F98A\ud83e\udd8a\n\"\\"', ['Aé🦊🦊\n"\\'], ["A"]),
    (r"root ::= [-a\]] [a\-c] [^\x00-\x60] [+-] .", ["]-é-\n"], ["]bé-\n", "]-A-\n"]),
    ('root ::= "a" [ \r\n] "b"', ["a\rb"], ["ab"]),
    ('root ::= | "a"+? ""', ["", "aa"], ["b"]),
    ('root ::= [a-z]+ "ing"', ["singing"], ["ing"]),
    ('root ::= x x\nx ::= "a"\nx ::= "a"', ["aa"], ["a"]),
    ('root ::= "a" | "b" dead\ndead ::= "c" dead', ["a"], ["b", "bc"]),
    ('root ::= start ";"\nstart ::= [;] #"a";', [";;"], [";a;"]),
    ('root ::= k{2, -1} "."\nk ::= [a-z] (=("." | k))', ["ab.", "abcd."], ["a."]),
    ('root ::= Regex("a+\\\\d") Substring("bc", "d")', ["aa1", "a1bcd", "a1d"], ["a1b"]),
    ('root ::= Token ("b")\nToken ::= "a"', ["ab"], ["b"]),
    ('root ::= TagDispatch(("<", n), stop_eos=false, stop_str=("."))\nn ::= [0-9]', ["a<1b."], ["a<1", "a.b."]),
]
LARK = [
    ('// note ::=\n?start: a -> x\n\n  # more\n  | "c"\n!a.2: "a" \\\n "b"', ["ab", "c"], ["a"]),
    ('start: ("a"\n "b") ["c"] "d"~2 "e" ~ 0..1 "f"{1,2}', ["abddf", "abcddeff"], ["abdf", "abddeef"]),
    ('start: "a".."c" "é"i /x.y/is /z z/x', ["bÉX\nYzz"], ["dÉX\nYzz"]),
    (r'start: "\"\\\n\d\x41" /\/\d/', ['"\\\n\\dA/1'], ['"\\\n1A/1']),
    ("start: A\nA.2: _B+ C\n_B: /[0-9]/\nC: /x/ |", ["12x", "1"], ["x"]),
    ('start: list{"a", ","} list{b, B}\nlist{x, s}: x (s x)*\nb: "b"\nB: ";"', ["a,ab;b"], ["a;ab"]),
    ('start: t{t{"a"}}\nt{x}: "(" x ")" | "[" t{x} "]"', ["((a))", "[([(a)])]"], ["(a)"]),
    ('start: use{twice, "a"}\nuse{f, x}: f{x}\ntwice{x}: x x', ["aa"], ["a"]),
    ('start: a B\na: "a"\nB: "b"\n%extend a: "c"\n%override B: "d"', ["ad", "cd"], ["ab"]),
    ("start: N WS\n%import common.INT -> N\n%import unicode (WS, WS_INLINE)", ["1\xa0"], ["1"]),
    ('start: "a" AB\nAB: "a" "b"\n%ignore " "\n%ignore /_+/', [" a_ ab ", "aab"], ["aa b"]),
    (
        'start: "a" "b"\n%import common (WS, SH_COMMENT)\n%ignore WS\n%ignore SH_COMMENT',
        ["#x\na # y\n b # z", "ab#"],
        ["a#b", "a # b", "#ab"],
    ),
    ('start: "a" NL "b"\nNL: /\\n+/\n%ignore /#[^\\n]*| /', ["a #x\nb#"], ["a\n#b", "a#b"]),
    ('start: /".*?"/ /<.*>/', ['"a"<b>c>'], ['"a"b"<>']),
    ('start: S\nS: "\'" /.*?/ /(?<!\\\\)/ "\'"', [r"'a\'b'"], ["'a'b'", r"'a\'"]),
    ('start: /.*?/ "!"', ["a!b!"], ["a"]),
    ("start: /^(?!if$)[a-z]+/ /[0-9]$/?", ["iff", "if1"], ["if"]),
    ('%llguidance {}\nstart: "n" /^a$/ /b|bc/', ["nab", "nabc"], ["nb"]),
    ('%llguidance {"ignore_once": true}\nstart: "a" "b"\n%ignore / {1,2}/', ["a  b", "ab"], ["a   b"]),
    ('start: "x" %json {"type": "array",\n"maxItems": 1} "y"\n%ignore " "', ["x[]y", "x [ 1] y"], ["x[1,2]y"]),
    ('start: %json {"x-guidance": {"whitespace_flexible": false}}', ["[1,2]"], ["[1, 2]"]),
    ('start: A "!"\nA: /[a-c]+/ & ~(/.*/ "bb" /.*/) & ~"a" | "x" ~"y"+ & /../', ["ab!", "xz!"], ["abbc!", "a!", "xy!"]),
    ('start: %regex {"substring_words": "a_b, c"}', ["", "a_b,", ", c"], ["a", "a_b c"]),
    ('start: Q Q\nQ: "<" %regex {"substring_chunks": ["ab", "c"]} ">"', ["<ab><>", "<c><abc>"], ["<a><>"]),
    ('start: %regex {"substring_chars": "abc"}', ["bc"], ["ac"]),
    ('start: head "!"\nhead[lazy]: TEXT "<f"\nTEXT: /(.|\\n)*/', ["a<<f!"], ["<f<f!"]),
    ('start: g "x"\ng[capture="n", suffix=/[;,]+/]: /.*/', ["a;x", ",x"], ["a;;x", "ax"]),
    ('start: g "b"\ng[stop=END]: /.*/\nEND: ";"', ["a;b"], ["ab", "a;;b"]),
    ('start: g ";b" h\ng[stop=";"]: /.*/\nh[stop="", capture]: /c+/', ["a;bcc"], ["a;;bc"]),
    ('%llguidance {"no_forcing": true}\nstart: my-rule\nmy-rule: "a"', ["a"], [""]),
]
KBNF = [
    ("(* a\n note *) start ::= ['a'] {'b'}, \"c\"+; (* end *)", ["c", "abbcc"], ["aac"]),
    ('start ::= "a"; start = "b";', ["a", "b"], ["ab"]),
    (r'start ::= #"\\d\\." "\u{1F98A}\t";', ["1.🦊\t"], ["1x🦊\t"]),
    ('start ::= #e".*;" "!";', ["a;!"], ["a;b;!"]),
    ('start ::= #ex"ab|c" "!";', ["ba!", "a!!"], ["!", "xaby!", "c!"]),
    ('start ::= "<" #substrs"héllo" ">";', ["<>", "<éll>", "<héllo>"], ["<hl>"]),
    ('start ::= #"a" root;\nroot ::= #"b";', ["ab"], [""]),
]


@pytest.mark.parametrize(
    ("dialect", "text", "good", "bad"),
    [(name, *case) for name, cases in {"gbnf": GBNF, "lark": LARK, "kbnf": KBNF}.items() for case in cases],
)
def test_feature(dialect, text, good, bad):
    assert detect_dialect(text) == dialect
    check(tg.Ebnf(text), good, bad)


def test_substrings_are_exactly_the_substrings():
    expected = {text for text in texts("abc", 5) if text in "abcabbacca"}
    assert in_native(tg.Ebnf('start ::= #substrs"abcabbacca";'), "abc", 5) == expected


@pytest.mark.parametrize(
    "arguments",
    [
        "",
        'excludes=("ab", "cc"), loop_after_dispatch=false',
        '("ab", x), ("bc", y)',
        '("aab", x), ("b", y)',
        '("aa", x), ("aab", y), excludes=("bb",)',
        '("ab", x), ("ca", y), loop_after_dispatch=false',
    ],
)
def test_tag_dispatch_agrees_with_xgrammar(arguments):
    testing = pytest.importorskip("xgrammar.testing")
    text = f'root ::= TagDispatch({arguments})\nx ::= "c"+\ny ::= "a"'
    expected = {sample for sample in texts("abc", 4) if testing._is_grammar_accept_string(text, sample)}
    assert in_native(tg.Ebnf(text), "abc", 4) == expected


def lark_sentences(text, samples):
    parser = lark.Lark(text, lexer="dynamic")
    found = set()
    for sample in samples:
        try:
            parser.parse(sample)
        except lark.UnexpectedInput:
            continue
        found.add(sample)
    return found


@pytest.mark.parametrize(
    ("names", "alphabet", "longest"),
    [
        ("DIGIT HEXDIGIT LCASE_LETTER UCASE_LETTER LETTER WORD CNAME", "0fgG_é", 2),
        ("INT SIGNED_INT DECIMAL _EXP FLOAT SIGNED_FLOAT NUMBER SIGNED_NUMBER", "1.e-", 4),
        ("WS WS_INLINE CR LF NEWLINE", " \t\r\n\f\v", 2),
        ("SH_COMMENT CPP_COMMENT SQL_COMMENT", "#/-\n", 3),
        ("ESCAPED_STRING", '"\\\na', 4),
        ("C_COMMENT", "/*\n", 6),
    ],
)
def test_the_common_library_agrees_with_lark(names, alphabet, longest):
    assert set(names.split()) <= set(LIBRARY["common"])
    text = "".join(f"%import common.{name}\n" for name in names.split()) + "start: " + " | ".join(names.split())
    patterns = {terminal.name: terminal.pattern.to_regexp() for terminal in lark.Lark(text).terminals}
    for name, pattern in patterns.items():
        matches = (re.match(pattern, sample) for sample in texts(alphabet, longest))
        expected = {match.string for match in matches if match and match[0] == match.string}
        assert in_native(tg.Ebnf(f"start: {name}\n%import common.{name}"), alphabet, longest) == expected, name


def test_larks_grammar_of_lark_admits_a_grammar():
    text = package_file("lark", "grammars/lark.lark").read_text()
    check(tg.Ebnf(text), ['?start: (A | "b"i)+ -> c // note\n%import common.WS\n'], ["start: (A\n", "start A"])


def test_ignored_comments_agree_with_lark():
    text = 'start: "a" start?\n%ignore /#[^\\n]*/\n%ignore /[ \\n]/'
    assert in_native(tg.Ebnf(text), "a#\n ", 4) == lark_sentences(text, texts("a#\n ", 4))


INVALID, UNSUPPORTED = tg.InvalidGrammar, tg.UnsupportedFeature


@pytest.mark.parametrize(
    ("text", "kind", "line", "column", "words"),
    [
        ('{"type": "object"}', INVALID, 1, 1, "JSON schema"),
        ("```gbnf\nroot ::= x\n```", INVALID, 1, 1, "code fence"),
        ('<root> ::= "a"', INVALID, 1, 1, "angle brackets"),
        ('root = "a"', INVALID, 1, 1, "defined with ::="),
        ("grammars/json.gbnf", INVALID, 1, 1, "name of a file"),
        ("[a-z]+", INVALID, 1, 1, "regex"),
        ("# nothing\n", INVALID, 2, 1, "empty"),
        ('answer ::= "a"', INVALID, 1, 1, "no rule named 'root'"),
        ('root ::= "a"\n\titem ::= digts\ndigits ::= "1"', INVALID, 2, 11, "did you mean 'digits'"),
        ('root ::= "a', INVALID, 1, 10, "never closed"),
        ('root ::= ("a"\nx ::= "b"', INVALID, 1, 10, "never closed"),
        ("root ::= 'a'", INVALID, 1, 10, "double quotes"),
        (r"root ::= [\d]", INVALID, 1, 11, "shorthand"),
        (r'root ::= "a\x4"', INVALID, 1, 12, "incomplete"),
        (r'root ::= "\ud800"', INVALID, 1, 11, "surrogate"),
        ("root ::= [z-a]", INVALID, 1, 11, "backwards"),
        ('root ::= "a"{2', INVALID, 1, 13, "a count looks like"),
        ("root ::= *", INVALID, 1, 10, "nothing for"),
        ('root ::= "a";', INVALID, 1, 1, "no semicolons"),
        ("root ::= [^a];", INVALID, 1, 14, "semicolon"),
        ('root ::= "a"\nroot ::= "b"', INVALID, 2, 1, "defined twice"),
        ('root ::= "a" x\nx ::= y\ny ::= x "b"', INVALID, 2, 1, "'x' refers to itself"),
        ("root ::= x\nx ::= []", INVALID, 2, 1, "empty set"),
        ("root ::= <[9-7]>", INVALID, 1, 10, "backwards"),
        ('root ::= TagDispatch("a")', INVALID, 1, 10, "a tag and its rule"),
        ('root ::= TagDispatch(("a", b))', INVALID, 1, 28, "not defined"),
        ('root ::= TagDispatch(excludes="a")', INVALID, 1, 10, "a list"),
        ("root ::= TagDispatch(greedy=true)", UNSUPPORTED, 1, 10, "no option 'greedy'"),
        ("start: WORD", INVALID, 1, 8, "%import common.WORD"),
        ("start: [a-z]+", INVALID, 1, 9, "is a regex"),
        ("start: /a(b/", INVALID, 1, 10, "never closed"),
        ("start: /a\nb: /c/", INVALID, 1, 8, "not closed"),
        ("start: /a/l", INVALID, 1, 11, "flag"),
        ('start: "z".."a"', INVALID, 1, 8, "range"),
        ('start: "a"~-1', INVALID, 1, 12, "negative"),
        ('start: A\nA: "a" A?', INVALID, 2, 1, "refers to itself"),
        ('start: A\nA: b\nb: "b"', INVALID, 2, 4, "cannot use the rule"),
        ('start: A\n?A: "a"', INVALID, 2, 2, "only a rule"),
        ('start: "a"\nstart: "b"', INVALID, 2, 1, "defined twice"),
        ('start: "a"\n%extend b: "b"', INVALID, 2, 9, "not defined"),
        ('start: t{"a", "b"}\nt{x}: x', INVALID, 1, 8, "takes 1 arguments"),
        ("start: t\nt{x}: x", INVALID, 1, 8, "needs arguments"),
        ('start: "a"\n%ignore WS', INVALID, 2, 9, "%import common.WS"),
        ("start: A\n%import common.A", INVALID, 2, 16, "no terminal"),
        ("start: A\n%import .secrets.A", UNSUPPORTED, 2, 1, "no file"),
        ("start: A\n%declare A", UNSUPPORTED, 2, 1, "no text"),
        ('start: %json {"type" 1}', INVALID, 1, 22, "takes JSON"),
        ("start: A\nA: %json {}", INVALID, 2, 4, "belongs in a rule"),
        ('start: %json {"x-guidance": {"key_separator": "="}}', UNSUPPORTED, 1, 8, "key_separator"),
        ('start: %regex {"type": "number"}', UNSUPPORTED, 1, 8, "substring_words"),
        ('start: %regex {"substring_chunks": "ab"}', INVALID, 1, 8, "list of texts"),
        ('%llguidance {"allow_invalid_utf8": true}\nstart: "a"', UNSUPPORTED, 1, 1, "allow_invalid_utf8"),
        ('%llguidance {"no_forcin": true}\nstart: "a"', UNSUPPORTED, 1, 1, "no_forcin"),
        ("start[max_tokens=3]: /.*/", UNSUPPORTED, 1, 7, "max_tokens"),
        ('start[lazy]: a\na: "a"', INVALID, 1, 14, "cannot use the rule"),
        ("start: perm::0x0", UNSUPPORTED, 1, 12, "parametric"),
        ('start: "a" & "b"', INVALID, 1, 12, "belongs in a terminal"),
        ('start: A\nA: "a" &', INVALID, 2, 8, "after it"),
        ('start: A\nA: & "a"', INVALID, 2, 4, "before it"),
        ("start: A\nA: /a\\b./ & /../", UNSUPPORTED, 2, 1, "cannot be combined"),
        ('start: "a" /(?=b)/ "b"', UNSUPPORTED, 1, 12, "at least one character"),
        ('start ::= "a"\nb ::= "b";', INVALID, 2, 1, "semicolon"),
        (r'start ::= #"\d";', INVALID, 1, 13, "double the backslash"),
        (r'start ::= #"1\.2";', INVALID, 1, 14, "double the backslash"),
        (r'start ::= #"\\d\u0041(";', INVALID, 1, 22, "never closed"),
        ('start ::= "a"; (* note', INVALID, 1, 16, "comment is never closed"),
        ("start ::= [a-z];", INVALID, 1, 13, "is a regex"),
    ],
)
def test_refusal_names_the_place(text, kind, line, column, words):
    with pytest.raises(kind, match=words) as caught:
        parse_grammar(text)
    assert caught.value.place == f"line {line}, column {column}"
    assert str(caught.value).endswith("\n    " + " " * (column - 1) + "^")


def test_a_named_dialect_is_not_second_guessed():
    with pytest.raises(tg.InvalidGrammar, match="line 1, column 1"):
        parse_grammar('start: "a"', "gbnf")
    with pytest.raises(tg.InvalidGrammar, match="gbnf, lark, kbnf"):
        parse_grammar('start: "a"', "abnf")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_files_decode_as_people_save_them(encoding):
    assert decode_source('a: "é🦊"\r\nb: a\r'.encode(encoding)) == 'a: "é🦊"\nb: a\n'


def test_a_file_in_another_encoding_is_refused_at_the_bad_byte():
    with pytest.raises(tg.InvalidGrammar, match=r"line 2, column 5.*UTF-8"):
        decode_source('a: b\nb: "é"'.encode("latin-1"))
