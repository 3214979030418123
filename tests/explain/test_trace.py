import json
from html.parser import HTMLParser

import numpy as np
import pytest
import torch

import tabby_grammar as tg

ABC = tg.Vocabulary([b"a", b"b", b"c", b""], eos_ids=[3])
CHANCES = np.array([0.1, 0.6, 0.25, 0.05])
HOSTILE = '</span><script>alert(1)</script><img src="x" onerror=1>\x1b[2J\x9b\u202e'


def advance(guide, token, chances=CHANCES):
    guide.apply(np.log(chances))
    guide.accept(token)


def trace_of(constraint, *script, **options):
    """Each item is a token, or a pair of the token written and the one that the model gave nine tenths."""
    pairs = [(item, item) if isinstance(item, str) else item for item in script]
    words = list(dict.fromkeys(word for pair in pairs for word in pair))
    tokens = [word.encode(errors="surrogateescape") for word in words]
    vocabulary = tg.Vocabulary([*tokens, *(bytes([byte]) for byte in range(256)), b""], eos_ids=[len(words) + 256])
    guide = tg.Guide(constraint, vocabulary, trace=True, **options)
    for wrote, wanted in pairs:
        chances = np.full(len(vocabulary), 1e-12)
        chances[words.index(wrote)] += 0.1
        chances[words.index(wanted)] += 0.9
        advance(guide, words.index(wrote), chances)
    assert guide.outcome().complete
    return guide.trace()


@pytest.mark.parametrize(
    "convert", [np.float32, np.float16, torch.tensor, lambda row: torch.tensor(row).bfloat16()], ids=range(4)
)
def test_the_figures_are_from_before_the_mask(convert):
    guide, logits = tg.Guide(tg.Regex("a"), ABC, trace=True), convert(np.log(CHANCES) + 1)
    guide.apply(logits)
    guide.accept(0)
    [step] = guide.trace().steps
    assert logits[1] == -np.inf
    assert (step.probability, step.removed) == pytest.approx((0.1, 0.9), abs=0.01)
    assert [(each.text, round(each.probability, 2)) for each in step.wanted] == [
        ("b", 0.6),
        ("c", 0.25),
        ("<end>", 0.05),
    ]


def test_rollback_clones_and_unmeasured_tokens():
    guide = tg.Guide(tg.Regex("[ab]+"), ABC, trace=True)
    advance(guide, 0)
    advance(guide, 0)
    guide.apply(np.log(CHANCES))
    twin = guide.clone()
    twin.accept(3)
    twin.accept(3)
    guide.rollback(1)
    guide.accept_text(b"b")
    guide.accept(0)
    assert [(step.text, step.removed) for step in guide.trace().steps] == [
        ("a", pytest.approx(0.3)),
        ("b", None),
        ("a", None),
    ]
    assert [step.removed for step in twin.trace().steps] == pytest.approx([0.3, 0.25, 0.25])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("row", "removed"), [([-np.inf] * 4, None), ([0, np.nan, 0, -np.inf], 0.5), ([0, 0, 0, 0, np.inf], 1), ([0], 0)]
)
def test_odd_logits_and_a_forbidden_token_raise_nothing(row, removed):
    guide = tg.Guide(tg.Regex("a"), ABC, trace=True)
    guide.apply(np.array(row, np.float32))
    guide.accept(99)
    trace = guide.trace()
    assert trace.steps[0].removed == removed and "of 1 token" in trace.to_text() and "<h1>" in trace.to_html()


def test_a_guide_records_only_when_asked():
    with pytest.raises(ValueError, match="trace=True"):
        tg.Guide(tg.Regex("a"), ABC).trace()


def test_a_bad_key_and_a_missing_value_are_named_by_schema_path():
    pet = {"properties": {"clr": {"enum": ["red"]}, "age": {"type": "integer"}}, "required": ["clr", "age"]}
    trace = trace_of(
        tg.JsonSchema({"type": "array", "items": {"type": "object", **pet}}, whitespace="compact"),
        *(("[", "Here"), '{"', ("cl", "colour"), ("r", "our"), '":"', ("red", "blue"), ('",', '"}'), '"age":', "7"),
        *(("}", ".5"), ',{"clr":', ('"', ' "'), ("red", "rose"), '","age":1}]'),
    )
    assert {place.name: (place.wrote, place.wanted, len(place.steps)) for place in trace.worst_places} == {
        "the start of the text": ("[", "Here", 1),
        "the key of /*/clr": ('clr":"', "colour", 2),
        "the value at /*/clr": ("red", "blue", 2),
        "the object at /*": ('","age":', '"}', 1),
        "the value at /*/age": ("}", ".5", 1),
        "whitespace": ('"', ' "', 1),
    }
    assert json.loads("".join(step.text for step in trace.steps))[0] == {"clr": "red", "age": 7}


def test_a_grammars_places_are_its_rules_even_after_a_prefix():
    grammar = tg.Ebnf('root ::= "SELECT " column " FROM " table\ncolumn ::= "id" | "total"\ntable ::= "orders"')
    trace = trace_of(grammar, ("id", "name"), " FROM ", ("orders", "users"), prefix="SELECT ")
    assert {place.name: place.wanted for place in trace.worst_places} == {
        "the rule column": "name",
        "the rule table": "users",
    }


@pytest.mark.parametrize(
    ("script", "name"),
    [
        (('{"a":', ("1", ' "'), "}"), "the value at /a"),
        (('{"a":', (" ", "null"), "1}"), "the value at /a"),
        (('{"a":', (" ", " null"), " 1}"), "the value at /a"),
        (('{"a":', (" ", "\t\t" * 99), "1}"), "whitespace"),
        (('{"a":1', ("\n", ","), "}"), "the top-level object"),
    ],
)
def test_a_wanted_value_is_not_taken_for_whitespace(script, name):
    schema = {"properties": {"a": {"type": "integer"}}, "required": ["a"], "additionalProperties": False}
    assert [place.name for place in trace_of(tg.JsonSchema(schema), *script).worst_places] == [name]


def test_ignored_whitespace_does_not_hide_the_rule_after_it():
    grammar = tg.Ebnf('start: "SELECT" column\ncolumn: "id" | "total"\n%ignore " "')
    [place] = trace_of(grammar, "SELECT", (" ", " name"), (" id", "\n")).worst_places
    assert (place.name, place.wanted) == ("the rule column", " name")


@pytest.mark.parametrize("thinking", [(), ("<think>", "{", "</think>")])
def test_an_answer_after_thinking_has_its_places(thinking):
    answer = tg.JsonSchema({"type": "object", "properties": {"a": {"enum": ["red"]}}})
    trace = trace_of(tg.Reasoning(answer), *thinking, '{"a": "', ("red", "blue"), '"}')
    assert [place.name for place in trace.worst_places] == ["the value at /a"]
    assert [step.place for step in trace.steps].count("the thinking") == len(thinking)


def test_a_place_is_ranked_by_its_worst_visit_and_not_by_the_number_of_its_tokens():
    guide = tg.Guide(tg.Ebnf('root ::= "aa" x "a" y\nx ::= "c"\ny ::= "c"'), ABC, trace=True)
    for token, removed in ((0, 0.6), (0, 0.99), (2, 0.9), (0, 0.8), (2, 0.7)):
        chances = np.array([1e-9, removed, 1e-9, 1e-9])
        chances[token] = 1 - removed
        advance(guide, token, chances)
    places = [(place.name, [step.index for step in place.steps]) for place in guide.trace().worst_places]
    assert places == [("the rule x", [2]), ("the rule root", [3, 0, 1]), ("the rule y", [4])]


def test_part_of_a_character_marks_the_whole_and_is_listed_as_bytes():
    text = trace_of(tg.Regex("aé"), "a", ("\udcc3", "x"), "\udca9").to_text()
    assert "\na⟦é⟧\n" in text and "90.0%  «\\xc3»" in text


def test_a_trace_without_figures_does_not_claim_that_all_is_well():
    guide = tg.Guide(tg.Regex("a"), ABC, trace=True)
    guide.accept(0)
    assert guide.trace().to_text().startswith("None of 1 token was measured.")


def test_a_patterns_places_are_runs_of_tokens():
    trace = trace_of(tg.Regex("[0-9é]+"), "\udcc3", "\udca9", ("1", "x"), ("2", "y"), "3", ("4", "z"))
    assert [(place.name, place.before) for place in trace.worst_places] == [
        ("character 2", "é"),
        ("character 5", "é123"),
    ]
    assert trace.continued(lambda ids: f" after {len(ids)}").worst_places[0].wanted == "x after 3"


def test_the_models_text_stays_text():
    schema = tg.JsonSchema({"type": "object", "required": [HOSTILE], "properties": {HOSTILE: {"const": 1}}})
    for trace in (
        trace_of(schema, "{" + json.dumps(HOSTILE) + ":", ("1", HOSTILE), "}"),
        trace_of(tg.Choice([HOSTILE + "\n" + HOSTILE]), (HOSTILE + "\n", "x" + HOSTILE), HOSTILE),
    ):
        assert trace.to_text().replace("\n", "").isprintable()
        assert "\x1b[97;41m" not in trace.to_text() and "\\x1b[2J" in trace.to_text(colour=True)
        assert "\x1b[2J" not in trace.to_text(colour=True)
        names, texts, parser = set(), [], HTMLParser()
        parser.handle_starttag = lambda tag, pairs, names=names: names.update([tag, *dict(pairs)])
        parser.handle_data = texts.append
        parser.feed(trace.to_html())
        assert not names & {"script", "img", "src", "onerror"} and not {"\x1b", "\u202e"} & set(trace.to_html())
        assert any("<script>alert(1)</script>" in text for text in texts)
