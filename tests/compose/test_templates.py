import pickle
from typing import Literal

import pydantic
import pytest
from compose.marked import EOS, SPECIAL

import tabby_grammar as tg
from support import admits, allowed_ids
from tabby_grammar import AnyOf, Capture, FreeText, Maybe, Reasoning, Repeat, Sequence, Special

NUMBER = tg.Regex("[0-9]+")
SUM = tg.Ebnf('root ::= term ("+" term)*\nterm ::= [0-9]+ | "(" root ")"')


class Pet(pydantic.BaseModel):
    name: str
    kind: Literal["cat", "dog"]


@pytest.mark.parametrize(
    ("constraint", "good", "bad"),
    [
        (Sequence(SUM, " = ", SUM, "\n"), ["1+(2+3) = 6\n"], ["1 = 1", "1+ = 1\n", "(1 = 1)\n"]),
        (Sequence("It is ", tg.JsonSchema({"type": "integer"}), "."), ["It is -4."], ["It is 4", "It is 4.5."]),
        (Sequence(tg.Regex("[a-z]+"), "ing"), ["singing"], ["ing"]),
        (Sequence(tg.Regex("^a$"), tg.Regex("(?!c)."), "c"), ["abc"], ["acc"]),
        (Sequence(), [""], ["a"]),
        (AnyOf("", "a", "ab", NUMBER), ["", "a", "ab", "12"], ["b", "a1"]),
        (Sequence(Maybe("-"), NUMBER), ["1", "-1"], ["--1", "-"]),
        (Repeat("é", least=2, most=3), ["éé", "ééé"], ["é", "éééé"]),
        (Repeat(NUMBER, most=2, separator=", "), ["", "1", "1, 2"], ["1, ", ", 1", "1, 2, 3"]),
        (Repeat(NUMBER, least=1, most=1, separator=","), ["1"], ["", "1,2"]),
        (Repeat(NUMBER, most=0, separator=","), [""], ["1"]),
        (Repeat("ab", least=1, most=2**31 - 1), ["abab"], ["aba"]),
        (FreeText(), ["", "any\n🙂"], [b"\xff"]),
        (FreeText(until="aab"), ["aab", "aaab", "abaab"], ["aa", "aabaab", "aab!"]),
        (FreeText(until=["\n", "END"]), ["x\n", "xEND"], ["x", "END\n"]),
        (FreeText(until="END", or_end=True), ["", "EN", "xEND"], ["ENDx"]),
    ],
)
def test_language(constraint, good, bad):
    assert [text for text in good if not admits(constraint, text)] == []
    assert [text for text in bad if admits(constraint, text)] == []


def test_each_grammar_and_schema_keeps_its_own_names():
    def named(kind):
        return tg.JsonSchema({"$defs": {"x": {"type": kind}}, "$ref": "#/$defs/x"})

    line = Sequence(tg.Ebnf('root ::= x\nx ::= "a"'), tg.Ebnf('root ::= x\nx ::= "b"'), named("null"), named("boolean"))
    assert admits(line, "abnulltrue")
    assert not admits(line, "aanulltrue")
    assert not admits(line, "abnullnull")


def test_a_marker_works_however_the_vocabulary_holds_it(marked):
    template = Sequence(Special("<think>"), FreeText(until="</think>"), NUMBER)
    assert marked.admits(template, "<think>so.</think>42")
    assert not marked.admits(template, "<think>so.</think>x")
    assert not marked.admits(template, "<think>a</think>b</think>42")


def test_a_marker_may_mix_tokens_and_text(marked):
    template = Sequence(FreeText(until="\n</think>\n\n<tool_call>"), NUMBER)
    text = "so\n\n</think>\n\n<tool_call>7"
    assert marked.admits(template, text)
    assert not marked.admits(template, "so\n</think>7")
    assert tg.parse(tg.compile(template, marked.vocabulary), marked.encode(text)) == text


def test_a_special_token_is_not_its_spelling():
    (token,) = SPECIAL.encode("</think>")
    for constraint in (Special("</think>"), Special(token)):
        assert allowed_ids(SPECIAL.after(constraint, ""), SPECIAL.vocabulary) == [token]
    assert not SPECIAL.admits(Sequence("</think>"), "</think>")
    matcher = SPECIAL.after(FreeText(until="</think>"), "</think")
    assert not matcher.accept(ord(">"))


def test_free_text_takes_no_other_special_token():
    allowed = set(allowed_ids(SPECIAL.after(FreeText(until="</think>"), "so"), SPECIAL.vocabulary))
    assert allowed & SPECIAL.vocabulary.special_ids == set(SPECIAL.encode("</think>"))


@pytest.mark.parametrize(
    ("constraint", "message"),
    [
        (Special(ord("a")), "not a special token"),
        (Special(10**6), "not a special token"),
        (Special(EOS), "end token"),
        (FreeText(until="<eos>"), "end token"),
        (Sequence("a", tg.Regex("(")), "column"),
    ],
)
def test_refused_at_compile(constraint, message):
    with pytest.raises(tg.InvalidGrammar, match=message):
        tg.compile(constraint, SPECIAL.vocabulary)


def test_an_end_token_as_an_optional_stop_is_just_the_end():
    assert SPECIAL.admits(FreeText(until="<eos>", or_end=True), "so")


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sequence(["a", "b"]), "constraint or a str, not list"),
        (lambda: Sequence("\ud800"), "surrogate"),
        (lambda: AnyOf(), "at least one"),
        (lambda: Repeat("a", least=-1), "least"),
        (lambda: Repeat("a", least=2, most=1), "most"),
        (lambda: Repeat("a", most=2**31), "most"),
        (lambda: Repeat("a", separator=Capture("s", ",")), "separator"),
        (lambda: FreeText(until=""), "empty"),
        (lambda: FreeText(until=3), "until is a str"),
        (lambda: Special(True), "id"),
        (lambda: Capture(NUMBER, "n"), "name"),
        (lambda: Sequence(Capture("n", "a"), Maybe(Capture("n", "b"))), "capture 'n'"),
        (lambda: Reasoning(NUMBER, budget=1.5), "budget"),
    ],
)
def test_refused_at_construction(build, message):
    with pytest.raises(tg.InvalidGrammar, match=message):
        build()


@pytest.mark.parametrize(("grow", "limit"), [(Maybe, "max_nesting"), (lambda part: Sequence(part, part), "max_size")])
def test_growth_is_bounded(grow, limit):
    part = "a"
    with pytest.raises(tg.LimitExceeded, match=limit):
        for _ in range(100):
            part = grow(part)


@pytest.mark.parametrize("until", ["a" * 1001, [str(index) for index in range(1001)]], ids=["long", "many"])
def test_markers_are_bounded(until):
    with pytest.raises(tg.LimitExceeded, match="at most 1000"):
        FreeText(until=until)


@pytest.mark.parametrize("grow", [Maybe, Reasoning, lambda part: Repeat(part, most=2, separator=",")])
def test_the_deepest_composition_compiles_and_parses(grow):
    part = "a"
    for _ in range(63):
        part = grow(part)
    assert admits(part, "a")
    assert tg.parse(part, "a")
    with pytest.raises(tg.LimitExceeded, match="max_nesting"):
        tg.compile(part, SPECIAL.vocabulary, limits=tg.Limits(max_nesting=10))


def test_values_are_immutable_and_share_a_cache_entry(byte_vocabulary):
    def build():
        return Reasoning(Sequence(Capture("pet", tg.JsonSchema(Pet)), Repeat(AnyOf("a", FreeText(until=["b"])))))

    assert tg.compile(build(), byte_vocabulary) is tg.compile(build(), byte_vocabulary)
    assert pickle.loads(pickle.dumps(Repeat(Capture("n", NUMBER)))) == Repeat(Capture("n", NUMBER))
    assert Sequence("a", "b") != AnyOf("a", "b")
    with pytest.raises(AttributeError):
        build().budget = 3
