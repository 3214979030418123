"""llama.cpp's lazy grammars."""

import itertools
import re

import pytest
from compose.tags.peers import byte_table

import tabby_grammar as tg
from tabby_grammar.api import RequestError, read_request

TOKEN, WORD, PATTERN, FULL = range(4)
PLAIN = byte_table()
SPECIAL = byte_table(["<tool_call>", "</tool_call>", "<think>", "</think>", "<|start|>", "<|channel|>"])
ADDED = byte_table(added=["<tool_call>", "</tool_call>", "<think>", "</think>", ".<tool", "_call>1"])
CALL = 'root ::= ("<tool_call>" [0-9]+ "</tool_call>" [\\n]?)+'
each_table = pytest.mark.parametrize("table", [PLAIN, SPECIAL, ADDED], ids=["pieces", "special", "added"])


def lazy(grammar, *triggers, **fields):
    listed = [
        trigger if isinstance(trigger, dict) else {"type": trigger[0], "value": trigger[1]} for trigger in triggers
    ]
    return read_request({"grammar": grammar, "grammar_lazy": True, "grammar_triggers": listed, **fields}).constraint


@each_table
def test_a_word_starts_the_grammar_which_holds_to_the_end(table):
    grammar = table.ours(lazy(CALL, (WORD, "<tool_call>"), preserved_tokens=["<tool_call>", "</tool_call>"]))
    for text in [
        "",
        "No call.",
        "<think>a < b</think> <tool_",
        "So.<tool_call>12</tool_call>\n<tool_call>3</tool_call>",
    ]:
        assert grammar.admits(text), text
    for text in ["<tool_call>", "So.<tool_call>x</tool_call>", "<tool_call>1</tool_call> Done."]:
        assert not grammar.admits(text), text


@pytest.mark.parametrize("table", [SPECIAL, ADDED], ids=["special", "added"])
def test_a_token_starts_the_grammar(table):
    grammar = table.ours(lazy(CALL, {"type": TOKEN, "value": "", "token": table.ids[b"<tool_call>"]}))
    assert grammar.admits("So <tool_call>2</tool_call>")
    assert not grammar.admits("So <tool_call>two</tool_call>")


@each_table
def test_a_full_pattern_can_wait_for_the_end_of_thinking(table):
    grammar = table.ours(lazy(CALL, (FULL, r"(?:<think>[\s\S]*?</think>\s*)?(<tool_call>)[\s\S]*")))
    assert grammar.admits("<think>Use <tool_call> here.</think>\n<tool_call>2</tool_call>")
    assert grammar.admits("Late, so <tool_call> is only text.")
    assert not grammar.admits("<think>Hm.</think><tool_call>two</tool_call>")
    assert not grammar.admits("<tool_call>two</tool_call>")


@pytest.mark.parametrize("table", [PLAIN, SPECIAL], ids=["pieces", "special"])
def test_the_replay_begins_at_the_group(table):
    trigger = r"<\|start\|>assistant(<\|channel\|>(?:commentary|analysis)\s+to)"
    grammar = table.ours(lazy('root ::= "<|channel|>" [a-z]+ " to=f"', (PATTERN, trigger)))
    assert grammar.admits("Hm.<|start|>assistant<|channel|>final, any text")
    assert grammar.admits("<|channel|>analysis to=g<|start|>assistant<|channel|>commentary to=f")
    assert not grammar.admits("<|start|>assistant<|channel|>commentary to=g")


def by_backtracking(text, triggers, sentence):
    """What a search after each character, and a replay from its first group with any text, make of an output."""
    for end, (kind, value) in itertools.product(range(1, len(text) + 1), triggers):
        search = re.fullmatch if kind == FULL else re.search
        if found := search(re.escape(value) if kind == WORD else value, text[:end]):
            group = next((number for number, part in enumerate(found.groups(), 1) if part), 0)
            return bool(re.fullmatch(sentence, text[found.start(group) :]))
    return True


@pytest.mark.parametrize(
    "triggers",
    [
        [(WORD, "aa")],
        [(WORD, "aba"), (WORD, "ba")],
        [(PATTERN, "a+b")],
        [(PATTERN, "c(a*)(b)")],
        [(PATTERN, "^c*(ab|b)")],
        [(PATTERN, "(?:(a)|c)+b$")],
        [(FULL, ".*?(a.)b.*")],
        [(FULL, ".*(a.?)c"), (WORD, "bb")],
        [(FULL, "c{1,2}(a{2,}?|b)[^a]")],
    ],
    ids=str,
)
@pytest.mark.parametrize(
    ("rules", "sentence"),
    [
        ('root ::= "a"{0,3} ("b" | "c") [ab]? | "c"+ "a"', "a{0,3}[bc][ab]?|c+a"),
        ('root ::= root "a" | root "bb" | [ab] tail\ntail ::= "" | [bc] tail', "[ab][bc]*(a|bb)*"),
    ],
    ids=["repeats", "recursion"],
)
def test_every_short_text_fares_as_under_a_backtracking_search(triggers, rules, sentence):
    grammar = PLAIN.ours(lazy(rules, *triggers))
    for length in range(7):
        for text in map("".join, itertools.product("abc", repeat=length)):
            assert grammar.admits(text) == by_backtracking(text, triggers, sentence), text


def test_triggers_mean_nothing_unless_the_grammar_is_lazy():
    assert read_request({"grammar": CALL, "grammar_lazy": False, "grammar_triggers": []}).constraint == tg.Ebnf(CALL)


@pytest.mark.parametrize(
    ("triggers", "place"),
    [
        ([], "/grammar_triggers"),
        ([(4, "a")], "/grammar_triggers/0/type"),
        ([(WORD, "a"), (WORD, "")], "/grammar_triggers/1/value"),
        ([(TOKEN, "a")], "/grammar_triggers/0/token"),
    ],
)
def test_a_malformed_trigger_is_named(triggers, place):
    with pytest.raises(RequestError) as caught:
        lazy(CALL, *triggers)
    assert (caught.value.field, caught.value.place) == ("grammar_triggers", place)


@pytest.mark.parametrize(
    ("trigger", "error", "message"),
    [
        ((WORD, "<other>"), tg.InvalidGrammar, "cannot begin with any"),
        ((PATTERN, "a*"), tg.InvalidGrammar, "empty text"),
        ((PATTERN, "(a"), tg.InvalidGrammar, "^/grammar_triggers/0/value"),
        ((PATTERN, "<(?!a)"), tg.UnsupportedFeature, "lookaround"),
        ((PATTERN, r"\b<"), tg.UnsupportedFeature, "word boundaries"),
        pytest.param((PATTERN, "a.{40}<"), tg.LimitExceeded, "max_compile_work", marks=pytest.mark.slow),
        ({"type": TOKEN, "value": "a", "token": 999}, tg.InvalidGrammar, "^/grammar_triggers/0/token"),
    ],
)
def test_what_cannot_be_enforced_is_refused(trigger, error, message):
    with pytest.raises(error, match=message):
        PLAIN.ours(lazy(CALL, trigger))
