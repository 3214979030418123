"""The exact edges of limits, classes and messages."""

import re

import pytest
import regex

import tabby_grammar as tg
from support import admits
from tabby_grammar.syntax import parse_grammar, parse_regex, print_regex, tree

LATIN = [chr(code) for code in range(0x250)]


def members(pattern, chars=LATIN, **options):
    printed = re.compile(print_regex(parse_regex(pattern, **options)))
    return [char for char in chars if printed.fullmatch(char)]


@pytest.mark.parametrize(
    ("within", "past", "limit"),
    [
        ("a" * 13, "a" * 14, "max_size"),
        ("((a))", "(((a)))", "max_nesting"),
        ("a{2147483647}", "a{2147483648}", "above"),
    ],
)
def test_a_limit_is_inclusive(within, past, limit):
    limits = tg.Limits(max_size=13, max_nesting=2)
    assert parse_regex(within, limits=limits) == parse_regex(within)
    with pytest.raises(tg.LimitExceeded, match=limit):
        parse_regex(past, limits=limits)


@pytest.mark.parametrize(
    "name",
    [
        "alnum",
        "alpha",
        "ascii",
        "blank",
        "cntrl",
        "digit",
        "graph",
        "lower",
        "print",
        "punct",
        "space",
        "upper",
        "word",
        "xdigit",
    ],
)
def test_posix_classes(name):
    assert members(f"[[:{name}:]]") == [char for char in LATIN if regex.fullmatch(f"(?a)[[:{name}:]]", char)]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [(r"\a", "\a"), (r"\e", "\x1b"), ("(?ai)[é]", "é"), ("(?i)[é]", "Éé"), (r"(?-u:[^\W\x00-y])", "z")],
)
def test_the_characters_of_an_escape_or_class(pattern, expected):
    assert members(pattern) == list(expected)


def test_two_negations_of_a_property_cancel():
    assert members(r"\P{^Lu}", "aA") == ["A"]
    assert members(r"\p{^Lu}", "aA") == ["a"]


def test_the_last_character_has_an_escape():
    assert parse_regex(r"\U0010ffff") == tree.Literal("\U0010ffff")
    with pytest.raises(tg.InvalidGrammar, match="beyond the last"):
        parse_regex(r"\U00110000")


def test_spaces_and_line_ends_in_ecma():
    chars = [chr(code) for code in range(0x3100)] + ["\ufeff"]
    spaces = [char for char in chars if regex.fullmatch(r"[\t-\r\p{Z}\ufeff]", char)]
    assert members(r"\s", chars, flavor="ecma") == spaces
    line = tg.JsonSchema({"pattern": "(?m)^a$"})
    assert [end for end in ("\\r", "\u2028", " ") if admits(line, f'"b{end}a{end}b"')] == ["\\r", "\u2028"]


def test_a_printed_class_holds_no_set_operation():
    assert print_regex(parse_regex("[&~]")) == r"[\u0026\u007e]"


def test_an_error_shows_no_control_character():
    with pytest.raises(tg.InvalidGrammar) as error:
        parse_regex("\x1b\t(")
    assert str(error.value).splitlines()[1:] == ["    ? (", "      ^"]


def test_an_error_cuts_a_long_name():
    with pytest.raises(tg.InvalidGrammar, match=r"'n{60}\.\.\.' is not defined"):
        parse_grammar("root ::= " + "n" * 5000)
