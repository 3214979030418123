"""`StructuralTag`: what the comparisons with XGrammar do not reach."""

import json
import time

import pytest
from compose.tags.peers import byte_table

import tabby_grammar as tg
from tabby_grammar.api import ReplyReader, RequestError, read_request

CITY = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "integer"}}, "required": ["city"]}
BEGIN, END = '<tool_call>\n{"name": "weather", "arguments": ', "}\n</tool_call>"
CALL = f'{BEGIN}{{"city": "Oslo"}}{END}'
LEGACY = {
    "type": "structural_tag",
    "structures": [{"begin": BEGIN, "schema": CITY, "end": END}],
    "triggers": ["<tool_call>"],
}
MARKERS = ["<tool_call>", "</tool_call>", "<think>", "</think>"]
PLAIN, SPECIAL, ADDED = byte_table(), byte_table(MARKERS), byte_table(added=[*MARKERS, ".<", ">\n"])
each_table = pytest.mark.parametrize("table", [PLAIN, SPECIAL, ADDED], ids=["pieces", "special", "added"])


def tag(node, **options):
    return tg.StructuralTag({"type": "structural_tag", "format": node}, **options)


def between(begin, content, end):
    return {"type": "tag", "begin": begin, "content": content, "end": end}


def schema(value=CITY, **fields):
    return {"type": "json_schema", "json_schema": value, **fields}


def text(**fields):
    return {"type": "any_text", **fields}


def sequence(*elements):
    nodes = [{"type": "const_string", "value": node} if isinstance(node, str) else node for node in elements]
    return {"type": "sequence", "elements": nodes}


@each_table
def test_the_legacy_form(table):
    grammar = table.ours(tg.StructuralTag(LEGACY))
    for output in ["", "<think>Hm.</think>No call.", f"Let me see.{CALL}\n{CALL} Done."]:
        assert grammar.admits(output), output
    for output in ["<tool_call>", CALL.replace("weather", "other"), CALL.replace("city", "town")]:
        assert not grammar.admits(output), output


@each_table
def test_sglangs_required_call(table):
    grammar = table.ours(tg.StructuralTag(json.dumps({**LEGACY, "at_least_one": True})))
    assert grammar.admits(f"{CALL}\n{CALL}")
    assert not grammar.admits("No call.")


@pytest.mark.parametrize("loose", [{}, None, "{}"])
def test_sglangs_tool_that_is_not_strict(loose):
    structures = [{"begin": BEGIN, "schema": loose, "end": END}]
    assert PLAIN.ours(tg.StructuralTag({**LEGACY, "structures": structures})).admits(CALL.replace("city", "town"))


def test_a_special_marker_cannot_be_spelled_out():
    assert not SPECIAL.ours(tg.StructuralTag(LEGACY)).admits(list(CALL.encode()))


@pytest.mark.parametrize(
    "body",
    [
        {"response_format": LEGACY},
        {"response_format": {key: LEGACY[key] for key in ("structures", "triggers")}},
        {"structured_outputs": {"structural_tag": json.dumps(LEGACY)}},
        {"structural_tag": json.dumps(LEGACY, indent=1), "response_format": LEGACY},
    ],
)
def test_each_place_in_a_request(body):
    assert read_request(body).constraint == tg.StructuralTag(LEGACY)


def test_a_request_sets_the_options_and_is_blamed():
    body = {"response_format": {"type": "structural_tag", "format": schema()}, "grammar_options": {"extra_keys": True}}
    assert PLAIN.ours(read_request(body).constraint).admits('{"city": "a", "more": 1}')
    with pytest.raises(RequestError) as caught:
        read_request({"response_format": {"type": "structural_tag", "format": {"type": "regex"}}})
    assert (caught.value.field, caught.value.place) == ("response_format", "#/format/pattern")


@pytest.mark.parametrize(
    ("fields", "options", "good", "bad"),
    [
        ({}, {}, '{\t\n \n"city"  :"a" , "days": 1}', '{"days": 1, "city": "a"}'),
        ({}, {}, f'{{{" " * 100}"city": "a"}}', f'{{{" " * 101}"city": "a"}}'),
        ({}, {}, '{"city": "a"}', '{"city": "a", "more": 1}'),
        ({"any_order": True}, {"key_order": "schema"}, '{"days": 1, "city": "a"}', '{"days": 1}'),
        ({"max_whitespace_cnt": 2}, {"whitespace": "flexible"}, '{ \n"city": "a"}', '{   "city": "a"}'),
        ({"max_whitespace_cnt": 2}, {"whitespace": "compact"}, '{"city":"a"}', '{"city": "a"}'),
        ({"max_whitespace_cnt": 0}, {"whitespace": "spaced"}, '{"city":"a"}', '{"city": "a"}'),
        ({"excludes": ["<x>"]}, {}, '{"city": "<x"}', '{"city": "a<x>"}'),
        ({"style": "qwen_xml"}, {}, "<parameter=city>\na\n</parameter>", "<parameter=days>1</parameter>"),
        (
            {"style": "qwen_xml", "max_whitespace_cnt": 2},
            {"whitespace": "compact"},
            "  <parameter=city>a</parameter>",
            "   <parameter=city>a</parameter>",
        ),
        ({"style": "qwen_xml", "json_schema": {"type": "string"}}, {}, 'a "b"\n', "a</parameter>"),
        ({"style": "qwen_xml", "json_schema": {"enum": ["c", 1]}}, {}, "c", '"c"'),
        ({"type": "qwen_xml_parameter"}, {}, "<parameter=city>a</parameter>", '{"city": "a"}'),
    ],
)
def test_the_options_of_a_schema(fields, options, good, bad):
    grammar = PLAIN.ours(tag(schema(**fields), **options))
    assert grammar.admits(good)
    assert not grammar.admits(bad)


HARMONY = byte_table(["<|start|>", "<|channel|>", "<|message|>", "<|end|>"], ends=["<|return|>", "<|call|>"])


def test_a_token_that_begins_a_trigger_can_begin_other_text():
    call = between("<|channel|>commentary to=f<|message|>", schema(), "<|end|>")
    grammar = HARMONY.ours(tag({"type": "triggered_tags", "triggers": ["<|channel|>commentary to="], "tags": [call]}))
    assert grammar.admits("<|channel|>commentary<|message|>So.<|end|><|start|>assistant<|channel|>final<|message|>Hi")
    assert grammar.admits('<|channel|>commentary to=f<|message|>{"city": "a"}<|end|><|channel|>final')
    assert not grammar.admits("<|channel|>commentary to=g")


def test_a_marker_that_is_an_end_token_ends_the_output():
    tags = [
        between("<|channel|>analysis<|message|>", text(), "<|end|>"),
        between("<|channel|>call<|message|>", schema(), "<|call|>"),
    ]
    grammar = HARMONY.ours(tag({"type": "tags_with_separator", "tags": tags, "separator": "<|start|>"}))
    thought, call = "<|channel|>analysis<|message|>Hm.", '<|channel|>call<|message|>{"city": "a"}'
    assert grammar.admits(f"{thought}<|end|><|start|>{call}")
    assert not grammar.admits(thought)
    assert not grammar.admits(f"{call}<|start|>{call}")
    with pytest.raises(tg.InvalidGrammar, match="end token"):
        HARMONY.ours(tag(sequence("a<|call|>", "b")))


@each_table
def test_max_chars(table):
    grammar = table.ours(tag(sequence("é", between("<think>", text(max_chars=9), "</think>"))))
    assert grammar.admits(f"é<think>{'é' * 9}</think>")
    assert not grammar.admits(f"é<think>{'é' * 10}</think>")
    assert not grammar.admits("é<think></think></think>")


@pytest.mark.parametrize("table", [SPECIAL, ADDED], ids=["special", "added"])
def test_max_tokens_of_the_opening_text(table):
    grammar = table.ours(tag(sequence(between("<think>", text(max_tokens=3), "</think>"), "yes")))
    assert grammar.admits("<think>abc</think>yes")
    assert not grammar.admits("<think>abcd</think>yes")


@pytest.mark.parametrize("kind", ["any_text", "any_tokens"])
def test_max_tokens_anywhere(kind):
    grammar = ADDED.ours(tag(sequence({"type": "regex", "pattern": "1+"}, {"type": kind, "max_tokens": 2})))
    assert grammar.admits("111<think>.<")
    assert not grammar.admits("1abc")


def test_thinking_cannot_pass_for_the_tags_text_and_escape_its_budget():
    grammar = PLAIN.ours(tg.Reasoning(tg.StructuralTag(LEGACY), budget=12))
    assert grammar.admits(f"<think>Hm.</think>{CALL}") and grammar.admits(f"So <think>{CALL}")
    assert not grammar.admits("<think>" + "Hm. " * 9)


@each_table
def test_parse_gives_the_text(table):
    constraint = tg.Reasoning(tg.StructuralTag(LEGACY), opened=True)
    output = table.encode(f"Hm.</think>So <think>{CALL}")
    assert tg.parse(table.ours(constraint).grammar, output).answer == f"So <think>{CALL}"


def nested(depth):
    return {"type": "optional", "content": nested(depth - 1)} if depth else text()


@pytest.mark.parametrize(
    ("node", "error", "place"),
    [
        (None, tg.InvalidGrammar, ""),
        ({"type": "text"}, tg.InvalidGrammar, "/type"),
        ({"type": "or", "elements": []}, tg.InvalidGrammar, "/elements"),
        (sequence("a", {"type": "const_string", "value": 1}), tg.InvalidGrammar, "/elements/1/value"),
        (sequence("\ud800"), tg.InvalidGrammar, "/elements/0/value"),
        (text(exclude=["a"]), tg.UnsupportedFeature, ""),
        (text(excludes=[""]), tg.InvalidGrammar, "/excludes/0"),
        (text(max_tokens=2, max_chars=5), tg.UnsupportedFeature, "/max_tokens"),
        (sequence(schema(), text(max_tokens=2, excludes=["a"])), tg.UnsupportedFeature, "/elements/1/max_tokens"),
        ({"type": "repeat", "min": 2, "max": 1, "content": text()}, tg.InvalidGrammar, "/max"),
        (schema(style="yaml"), tg.InvalidGrammar, "/style"),
        (between("a", schema({"items": {"type": "str"}}), "b"), tg.InvalidGrammar, "/content/json_schema/items/type"),
        ({"type": "grammar", "grammar": "root ::= x"}, tg.InvalidGrammar, "/grammar, line 1, column 10"),
        ({"type": "token", "token": "<none>"}, tg.InvalidGrammar, "/token"),
        ({"type": "any_tokens", "exclude_tokens": [1, 999]}, tg.InvalidGrammar, "/exclude_tokens/1"),
        ({"triggers": ["<a"], "tags": [between("<b>", text(), ".")]}, tg.InvalidGrammar, "/tags/0/begin"),
        ({"type": "dispatch", "rules": [["a"]]}, tg.InvalidGrammar, "/rules/0"),
        (nested(70), tg.LimitExceeded, "/content" * 64),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_an_error_names_its_place(node, error, place):
    with pytest.raises(error) as caught:
        PLAIN.ours(tag(node))
    assert caught.value.place == "#/format" + place


@pytest.mark.parametrize("value", ["{", "[]", "[" * 100_000, 5, {"format": {1, 2}}], ids=lambda value: str(value)[:9])
def test_what_is_no_tag_is_refused(value):
    with pytest.raises(tg.GrammarError, match="structural tag"):
        tg.StructuralTag(value)


@pytest.mark.parametrize("table", [PLAIN, SPECIAL], ids=["pieces", "special"])
def test_llguidance_takes_schemas_but_no_counts_or_styles(table):
    pytest.importorskip("llguidance")
    grammar = table.ours(tg.StructuralTag(LEGACY), "llguidance")
    assert grammar.admits(f"So.{CALL}\n{CALL}")
    assert not grammar.admits(CALL.replace("city", "town"))
    for node in [schema(max_whitespace_cnt=2), schema(style="qwen_xml"), schema(excludes=["a"]), text(max_tokens=2)]:
        with pytest.raises(tg.UnsupportedFeature):
            table.ours(tag(node), "llguidance")


@pytest.mark.parametrize(
    ("node", "expected"),
    [
        (sequence(between("", text(), "</think>"), "\n\n", schema()), True),
        (between("", {"type": "any_tokens"}, {"type": "token", "token": "</think>"}), True),
        (sequence({"type": "optional", "content": between("<think>", text(), "</think>")}, schema()), False),
        (text(excludes=["</think>"]), False),
    ],
)
def test_whether_a_tag_begins_in_thinking(node, expected):
    assert tag(node).begins_in_thinking("<think>", "</think>") is expected


@pytest.mark.parametrize(("node", "lead"), [(text(excludes=["<x>"]), ""), (sequence("\nSo", text()), "\n")])
def test_the_text_after_thinking_streams(node, lead):
    reader = ReplyReader(reasoning=tg.Reasoning(tag(node), opened=True))
    content, written = reader.feed("Hm.</think>\n\nSo").get("content", ""), "So"
    while not content and len(written) < 3000:
        time.sleep(0.01)
        content, written = reader.feed("o").get("content", ""), written + "o"
    assert content == lead + written
