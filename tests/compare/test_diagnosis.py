import json

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY
from tabby_grammar.compare import Case, compare
from tabby_grammar.compare.rewriting import in_schema_order, laid_out, opening_of_string, without_undeclared_keys

PAIR = {"type": "object", "properties": {"a": {"type": "integer"}, "b": {"type": "string"}}, "required": ["a", "b"]}
WIDE = " " * 200
CAUSES = {
    '{"b": "x", "a": 1}': ["key order"],
    f'{{"a":{WIDE}1, "b": "x  y"}}': ["whitespace"],
    f'{{"b": "x",{WIDE}"a": 1}}': ["whitespace", "key order"],
    '{"a": 1, "b": "x", "c": 2}': ["undeclared keys"],
    '{"b": "x", "a": "no integer"}': [],
    '{"b": "x", "a": 1}}': [],
}


@pytest.fixture(scope="module")
def report():
    cases = [
        Case("blocked", tg.JsonSchema(PAIR), valid=tuple(CAUSES)),
        Case("blanks", tg.JsonSchema({"type": "array", "items": {"type": "boolean"}}), valid=("[true, false]",)),
        Case("more", tg.JsonSchema({"type": "array", "items": {"type": "string"}}), valid=('[ "a b"]',)),
        Case("map", tg.JsonSchema({"type": "object", "additionalProperties": {"const": 1}}), valid=('{"k": 2}',)),
    ]
    return compare(cases, BYTE_VOCABULARY, ["native", "outlines"])


@pytest.mark.parametrize("engine", ["native", "outlines"])
def test_a_blocked_text_gets_the_cause_that_the_engine_confirms(report, engine):
    assert report.cases[0].results[engine].causes == list(CAUSES.values())
    assert report.summary()[engine]["blocked for key order"] == 2


def test_a_bad_value_is_not_blamed_on_its_undeclared_key(report):
    assert report.cases[3].results["native"].causes == [[]]


@pytest.mark.parametrize(
    ("text", "pruned"),
    [
        ('{"x": 1, "y": {"z": 2}, "a": 1.0E2, "w": [], "b": [{"v": 1}]}', '{"a": 1.0E2, "b": [{}]}'),
        ('{"x": {"a": 1, "y": 2}}', "{}"),
        ('["x", {"a": 1}]', '["x", {"a": 1}]'),
    ],
)
def test_undeclared_keys_are_cut_out_with_their_commas(text, pruned):
    assert without_undeclared_keys(text, PAIR)[0] == pruned


def test_the_report_names_the_causes(report):
    assert "blocked 7 valid texts (1 for key order, 1 for whitespace, " in report.verdict().reasons[0]
    assert json.loads(report.to_json())["cases"][0]["results"]["native"]["causes"][0] == ["key order"]


def test_differences_of_whitespace_alone_are_folded(report):
    assert (report.cases[1].differences, report.cases[1].whitespace_only) == ([], [("native", "outlines")])
    assert "the masks of native and outlines differ in whitespace alone" in report.to_html()


def test_folding_hides_no_later_difference(report):
    [difference] = report.cases[2].differences
    assert (difference.text_so_far, report.cases[2].whitespace_only) == ('[ "', [])


def test_keys_are_ordered_at_every_depth_and_nothing_else_changes():
    schema = {"properties": {"x": {"items": {"$ref": "#/$defs/p"}}, "é": {}}, "$defs": {"p": PAIR}}
    text = '{\n "z": 1.0E2, "\\u00e9": ",", "x": [{"b" : "}", "a":{}} ]\n}'
    assert in_schema_order(text, schema) == '{\n "x": [{"a":{}, "b" : "}"} ], "\\u00e9": ",", "z": 1.0E2\n}'


@pytest.mark.parametrize(
    ("before", "token", "left"),
    [("[", ' "a b', '"a b'), ('["a', ' b" ,\n', ' b",'), ('["\\', '" ', '" '), ('["\\\\', '" ', '"')],
)
def test_whitespace_inside_a_string_is_no_layout(before, token, left):
    opening = opening_of_string(before)
    assert laid_out(opening + token, "") == opening + left
