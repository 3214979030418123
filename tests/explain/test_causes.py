import json
import random

import pytest

from tabby_grammar import Choice, Ebnf, JsonSchema, Limits, Regex, sample, why_rejected

ITEM = {
    "type": "object",
    "properties": {
        "colour": {"enum": ["red", "green"]},
        "count": {"type": "integer", "maximum": 9},
        "a": {"type": "array", "items": {"type": "string", "pattern": "^[a-z]+$"}, "maxItems": 1},
    },
    "required": ["colour"],
}
PETS = {
    "oneOf": [
        {"properties": {"kind": {"const": kind}, key: {"type": "integer"}}, "required": ["kind", key]}
        for kind, key in (("cat", "lives"), ("dog", "tricks"))
    ]
}
SQL = 'start: "SELECT " COLUMN (", " COLUMN)* " FROM " NAME\nCOLUMN: "id" | "total"\nNAME: /[a-z]+/'


@pytest.mark.parametrize(
    ("schema", "text", "cause"),
    [
        (ITEM, '{"colour": "red", "a": ["x", ▸"y"]}', "/a has 2 items, and maxItems is 1"),
        (ITEM, '{"count": 1▸}', 'the required key "colour" is missing'),
        (ITEM, '{"color": "red"▸}', 'the required key "colour" is missing; is "color" a misspelling?'),
        (ITEM, '{"colour": ▸"blue"}', '/colour is "blue", but must be "red" or "green"'),
        (ITEM, '{"colour": "red", "count": ▸10}', "/count is 10, and maximum is 9"),
        (ITEM, '{"colour": "red", "count": ▸"1"}', '/count is the string "1", but must be an integer'),
        (ITEM, '{"colour": "red", "a": [▸"X"]}', '/a/0 is "X", which does not match the pattern ^[a-z]+$'),
        (ITEM, '{"colour": ▸"bl', '/colour is "bl", but must be "red" or "green"'),
        (ITEM, '{"colour": "red", ▸"colour": "red"}', 'the key "colour" comes twice'),
        (ITEM, '{"colour": "red"▸,}', 'JSON allows no comma before "}"'),
        (ITEM, "▸```json\n{}", 'expected a value, but found "`"; remove the Markdown code fence'),
        (ITEM, '▸ {"colour": "red"}', "a model writes no whitespace before or after the JSON"),
        (
            ITEM | {"additionalProperties": False},
            '{"colour": "red", ▸"cont": 1}',
            'the key "cont" is not allowed, as additionalProperties is false; did you mean "count"?',
        ),
        (PETS, '{"kind": "dog", "lives": 9▸}', 'the required key "tricks" is missing'),
        (PETS, '{"kind": ▸"owl"}', '/kind is "owl", but must be "cat" or "dog"'),
        ({"format": "date"}, '▸"2023-02-30"', 'the string is "2023-02-30", which does not match the format date'),
        ({"items": {"enum": [1, 2]}, "uniqueItems": True}, "[1, ▸1]", "/1 repeats /0, and uniqueItems is true"),
        ({"pattern": "a"}, '"a▸\udcff"', "the string holds a lone surrogate, or bytes that are not UTF-8"),
        ({"type": "integer"}, "1▸e2", "the value is valid, but a model cannot write it as 1e2; it writes 100"),
    ],
)
def test_the_cause_under_a_schema(schema, text, cause):
    rejection = why_rejected(JsonSchema(schema), text.replace("▸", ""))
    assert (rejection.cause, rejection.offset) == (cause, text.index("▸"))
    assert not rejection.is_unfinished and not rejection.options


@pytest.mark.parametrize(
    ("given", "text", "options", "cause"),
    [
        ({}, '{"count": 1, "colour": "red"}', {"key_order": "any"}, 'which puts "colour" before "count"'),
        ({}, '{"colour": "red", "size": 1}', {"extra_keys": True}, '"size", so the option extra_keys keeps it out'),
        ({"whitespace": "compact"}, '{"colour": "red"}', {"whitespace": "flexible"}, 'whitespace is "compact"'),
        ({"key_order": "schema"}, '{"colour":"red","a":[],"count":1}', {"key_order": "flexible"}, '"count" before "a"'),
        ({}, '{"count": 1, "colour": "red", "x": 1}', {"key_order": "any", "extra_keys": True}, "key_order"),
    ],
)
def test_an_option_that_blocks_valid_json_is_named(given, text, options, cause):
    rejection = why_rejected(JsonSchema(ITEM, **given), text)
    assert rejection.options == options
    assert cause in rejection.cause
    assert why_rejected(JsonSchema(ITEM, **given | options), text) is None


@pytest.mark.parametrize(
    ("constraint", "text", "expected"),
    [
        (JsonSchema(ITEM), "", "expected an object"),
        (JsonSchema(ITEM), '{"col', 'expected the rest of the key "colour"'),
        (JsonSchema(ITEM), '{"colour": ', 'in /colour, expected "green" or "red"'),
        (JsonSchema(ITEM), '{"colour": "gr', 'in /colour, expected the rest of the string "green"'),
        (JsonSchema(ITEM), '{"colour": "red",', 'expected the key "a" or "count"'),
        (JsonSchema(ITEM, whitespace="spaced"), '{"colour": "red",', 'expected the key "a" or "count"'),
        (JsonSchema(ITEM), '{"colour": "red", "a": ["x', "in /a/0, expected more of the string or its closing quote"),
        (Ebnf(SQL), "SELECT ", 'expected COLUMN: "id" or "total"'),
        (Ebnf(SQL), "SELECT to", 'expected COLUMN: the rest of "total"'),
        (Regex("[0-9]+(kg|lb)"), "12", 'expected "kg", "lb" or a digit'),
    ],
)
def test_an_unfinished_text_is_told_what_may_come_next(constraint, text, expected):
    rejection = why_rejected(constraint, text)
    assert rejection.is_unfinished
    assert (rejection.cause, rejection.offset) == (f"the text is unfinished; {expected}", len(text))


@pytest.mark.parametrize(
    ("constraint", "text", "cause"),
    [
        (Ebnf(SQL), "SELECT id, ▸title FROM a", 'expected COLUMN: "id" or "total", but found "title"'),
        (Ebnf(SQL), "SELECT id FROM ▸1", 'expected NAME: /[a-z]+/, but found "1"'),
        (Ebnf('root ::= "a " unit\nunit ::= "kg" | "lb"'), "a ▸oz", 'expected unit: "kg" or "lb", but found "oz"'),
        (Ebnf('start: "x" %json {"maximum": 3}'), "x▸4", "the value is 4, and maximum is 3"),
        (Choice(["yes", "no"]), "▸nay", 'expected "yes" or "no", but found "nay"'),
        (Regex("[a-z]{2}"), "ab▸c", 'expected the end of the text, but found "c"; /[a-z]{2}/ allows no more than 2'),
        (Regex("(?!ab)a[bc]"), "a▸b", 'expected "c", but found "b"; a lookaround or an anchor rules that out'),
    ],
)
def test_the_cause_under_a_grammar(constraint, text, cause):
    rejection = why_rejected(constraint, text.replace("▸", ""))
    assert (rejection.cause, rejection.offset) == (cause, text.index("▸"))


def test_past_the_limits_the_matcher_still_says_what_it_expects():
    rejection = why_rejected(Regex("[ab]*c"), "a" * 5000 + "!", limits=Limits(max_compile_work=10_000))
    assert (rejection.offset, rejection.cause) == (5000, 'expected "a", "b" or "c", but found "!"')


def test_a_report_holds_no_control_characters():
    report = str(why_rejected(JsonSchema({"additionalProperties": {"type": "null"}}), json.dumps({"\x1b[2J": "\x07"})))
    assert "must be null" in report
    assert all(map(str.isprintable, report.splitlines()))


@pytest.mark.parametrize("constraint", [JsonSchema(ITEM), JsonSchema(PETS), JsonSchema(True), Ebnf(SQL)], ids=repr)
def test_any_damaged_text_gets_a_place_and_a_cause(constraint):
    rng = random.Random(0)
    pieces = ["", *'{}[]",:\\ \né\ud800-0e.', "\\u", "1e999", "null"]
    rejected = 0
    for text in sample(constraint, 10) * 8:
        at = rng.randrange(len(text))
        damaged = text[:at] + rng.choice(pieces) + text[at + rng.choice((0, 1, 99)) :]
        if rejection := why_rejected(constraint, damaged):
            rejected += 1
            assert 0 <= rejection.offset <= len(damaged)
            assert rejection.cause in str(rejection) and not rejection.cause.endswith("expected ")
    assert rejected > 40
