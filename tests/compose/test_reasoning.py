import itertools
import random

import pytest
from compose.marked import EOS, IN_PIECES, SPECIAL

import tabby_grammar as tg
from support import allowed_ids
from tabby_grammar import FreeText, Reasoning, ToolCalls
from tabby_grammar.compose import Reasoned

ANSWER = tg.JsonSchema({"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]})
NUMBER = tg.Regex("[0-9]+")


def test_the_template_opened_the_block(marked):
    constraint = Reasoning(ANSWER, opened=True)
    assert marked.admits(constraint, 'so {"n": "x"}.</think>\n\n{"n": 1}')
    assert marked.admits(constraint, '</think>{"n": 1}')
    assert not marked.admits(constraint, '{"n": 1}')
    assert not marked.admits(constraint, 'so</think>{"n": "x"}')
    assert not marked.admits(constraint, 'a</think>b</think>{"n": 1}')


def test_the_model_opens_the_block_or_does_not_think(marked):
    constraint = Reasoning(ANSWER)
    assert marked.admits(constraint, '<think>so.</think>{"n": 1}')
    assert marked.admits(constraint, '\n<think>\n\n</think>\n\n{"n": 1}')
    assert marked.admits(constraint, '{"n": 1}')
    assert not marked.admits(constraint, 'so</think>{"n": 1}')
    assert not marked.admits(constraint, "<think>so</think>")


def test_a_token_that_ends_the_marker_is_judged_by_what_it_adds():
    vocabulary = IN_PIECES.vocabulary
    matcher = IN_PIECES.after(Reasoning(NUMBER, opened=True), "so.</think")
    allowed = {vocabulary.tokens[token] for token in allowed_ids(matcher, vocabulary)}
    assert {b">4", b">\n\n", b"so"} <= allowed
    assert not {b'>{"', b"</think>x", b"<eos>"} & allowed


def test_whitespace_after_thinking_is_bounded(marked):
    assert marked.after(Reasoning(NUMBER, opened=True), "</think>" + " " * 17) is None


def test_open_thinking_does_not_pass_for_a_free_answer(marked):
    assert marked.admits(Reasoning(FreeText()), "a plain answer")
    assert not marked.admits(Reasoning(FreeText()), " <think>unfinished")


def test_a_marker_in_the_thinking_calls_no_tool(marked):
    if marked is SPECIAL:
        assert marked.after(Reasoning(ToolCalls([{"name": "f"}])), "<think>use <tool_call>") is None
    else:
        text = "<think>use <tool_call> later</think>Hello"
        assert marked.admits(Reasoning(ToolCalls([{"name": "f"}])), text)
        assert tg.parse(Reasoning(ToolCalls([{"name": "f"}])), text).answer.calls == ()


@pytest.mark.parametrize("answer", [NUMBER, FreeText(), tg.Regex("(?s).*")], ids=["number", "text", "any"])
@pytest.mark.parametrize("budget", [0, 12])
def test_a_budget_closes_the_thinking(marked, answer, budget):
    vocabulary, rng = marked.vocabulary, random.Random(budget)
    start = marked.encode("<think>")
    for _ in range(5):
        matcher, written = marked.after(Reasoning(answer, budget=budget), "<think>"), list(start)
        while "</think>" not in vocabulary.decode(written, special=True):
            # Up to three tokens finish a character, and the marker takes at most one a byte.
            assert len(written) < max(budget, len(start)) + 3 + len("</think>")
            allowed = allowed_ids(matcher, vocabulary)
            assert EOS not in allowed
            written.append(rng.choice([token for token in allowed if b">" not in vocabulary.tokens[token]] or allowed))
            assert matcher.accept(written[-1])
        assert len(written) > budget


ANY_BEGINNING = {
    "regular grammar": tg.Ebnf("root ::= [^()]*"),
    "nesting grammar": tg.Ebnf('root ::= ([^()] | "(" root ")")*'),
    "left recursion": tg.Ebnf('root ::= "" | root [^()] | root "(" root ")"'),
    "after an optional part": tg.Sequence(tg.Maybe("1"), FreeText()),
    "repeat": tg.Repeat(tg.Regex("(?s)."), most=500),
}


@pytest.mark.parametrize("answer", ANY_BEGINNING.values(), ids=ANY_BEGINNING)
def test_thinking_cannot_pass_for_the_answer_and_escape_its_budget(marked, answer):
    turn = tg.ChatReply(answer=answer, reasoning=True, reasoning_budget=12)
    for constraint in (Reasoning(answer, budget=12), turn):
        for text in ("", " <thin", "<thing> " * 9, "<think>Hm.</think><thin"):
            assert marked.admits(constraint, text)
        assert marked.after(constraint, " <think>" + "Hm. " * 9) is None
        assert IN_PIECES.admits(constraint, "So <think>" + "Hm. " * 9)


def test_a_long_repeat_is_followed_only_as_far_as_the_marker():
    brief = Reasoning(tg.Repeat(tg.Regex("[^ \t\n\r]"), most=1_000_000), budget=12)
    assert IN_PIECES.admits(brief, "<thin" * 9) and IN_PIECES.after(brief, "<think>" + "Hm." * 9) is None


def test_unfinished_thinking_under_a_budget_is_not_parsed_as_the_answer():
    compiled = tg.compile(Reasoning(ANY_BEGINNING["nesting grammar"], budget=12), IN_PIECES.vocabulary)
    assert tg.parse(compiled, "<thin()") == Reasoned("", "<thin()", "<thin()")
    with pytest.raises(ValueError, match="ends before"):
        tg.parse(compiled, "<think>Hm.")


@pytest.mark.parametrize("seed", range(30))
def test_a_budget_takes_from_a_random_answer_only_what_begins_with_the_marker(seed):
    rng = random.Random(seed)

    def item():
        return rng.choice(['"a"', '"b"', '" "', '"ab"', "[ab ]", "root"]) + rng.choice(["", "", "?", "*", "{2,3}"])

    options = (" ".join(item() for _ in range(rng.randint(1, 3))) for _ in range(3))
    answer = tg.Ebnf(f"root ::= {rng.choice(['[ab]', '[b ]?'])} | {' | '.join(options)}")
    brief = Reasoning(answer, start="aab", end="!", budget=9)
    for text in ("".join(each) for length in range(6) for each in itertools.product("ab ", repeat=length)):
        is_answer = IN_PIECES.admits(answer, text) and not text.lstrip().startswith("aab")
        assert IN_PIECES.admits(brief, text) == is_answer, text


def test_a_budget_cannot_be_outlasted_by_beginning_the_marker_again(marked):
    constraint = Reasoning(NUMBER, end="\n</think>", opened=True, budget=2)
    assert marked.admits(constraint, "ab\n</think>1")
    assert marked.after(constraint, "ab\n\n") is None


def test_a_budget_leaves_earlier_masks_and_the_answer_alone(marked):
    free, limited = Reasoning(FreeText(), opened=True), Reasoning(FreeText(), opened=True, budget=6)
    for text in ("abcde", "ab</think>a long answer"):
        masks = [allowed_ids(marked.after(constraint, text), marked.vocabulary) for constraint in (free, limited)]
        assert masks[0] == masks[1]
    assert marked.after(limited, "abcdefg") is None


def test_rollback_gives_the_thinking_budget_back(marked):
    matcher = marked.after(Reasoning(NUMBER, opened=True, budget=3), "abc")
    assert not matcher.accept(ord("d"))
    matcher.rollback(1)
    assert matcher.accept(ord("d"))


def test_parse_takes_ids_and_text_with_markers_kept_or_dropped(marked):
    compiled = tg.compile(Reasoning(ANSWER), marked.vocabulary)
    ids = [*marked.encode('<think>not {"n": 2}.</think>\n\n{"n": 1}'), EOS]
    expected = Reasoned('not {"n": 2}.', {"n": 1}, '{"n": 1}')
    assert tg.parse(compiled, ids) == expected
    assert tg.parse(compiled, marked.vocabulary.decode(ids, special=True)) == expected
    assert tg.parse(compiled, marked.vocabulary.decode(ids)) == expected
    assert tg.parse(compiled.constraint, marked.vocabulary.decode(ids)) == expected
    assert tg.parse(compiled, '{"n": 1}') == Reasoned("", {"n": 1}, '{"n": 1}')


def test_ids_split_what_dropped_markers_cannot():
    compiled = tg.compile(Reasoning(NUMBER, opened=True), SPECIAL.vocabulary)
    assert tg.parse(compiled, SPECIAL.encode("maybe 4</think>2")) == Reasoned("maybe 4", "2", "2")
    assert tg.parse(compiled, "maybe 42") == Reasoned("maybe", "42", "42")


def test_cut_off_thinking_is_no_answer(marked):
    for constraint in (Reasoning(ANSWER), tg.compile(Reasoning(ANSWER), marked.vocabulary)):
        with pytest.raises(ValueError, match="ends before"):
            tg.parse(constraint, '<think>perhaps {"n": 2}')
