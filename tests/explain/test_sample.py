import json
import re

import jsonschema
import lark
import pytest

from tabby_grammar import Choice, Ebnf, InvalidGrammar, JsonSchema, LimitExceeded, Regex, ToolCalls, sample

ORDER = {
    "type": "object",
    "properties": {
        "id": {"type": "string", "pattern": "^[A-Z]{2}-[0-9]{3}$"},
        "status": {"enum": ["open", "paid", "sent"]},
        "day": {"type": "string", "format": "date"},
        "total": {"type": "number", "exclusiveMinimum": 0, "maximum": 500},
        "tags": {"type": "array", "items": {"type": "string", "minLength": 4}, "maxItems": 2},
    },
    "required": ["id", "status"],
}
HAS_ELEVENS = {"type": "array", "contains": {"type": "integer", "multipleOf": 11, "minimum": 100}}
FOURS = {"type": "array", "items": {"type": "integer", "multipleOf": 4}}
SUMS = """
start: NAME "=" sum
sum: term (("+" | "-") term)*
term: NAME | INT | "(" sum ")" | "max"i "[" sum "]"
NAME: /[a-z_][a-z0-9_]*/
INT: /[0-9]+/
%ignore " "
"""


@pytest.mark.parametrize(
    "schema",
    [
        True,
        ORDER,
        {"type": "object", "properties": {"children": {"items": {"$ref": "#"}, "type": "array"}, "n": {}}},
        {"type": "object", "patternProperties": {"^x-": {"type": "integer"}}, "minProperties": 2},
        {"type": "number", "minimum": 0.001, "maximum": 0.002},
        {"type": "string", "pattern": "^(?=.*[0-9])(?=.*[A-Z]).{8,12}$"},
        {"type": "integer", "not": {"maximum": 10**6}},
        {"type": "array", "oneOf": [{"items": HAS_ELEVENS}, {"contains": FOURS}]},
        {"type": "array", "oneOf": [{"contains": HAS_ELEVENS, "items": FOURS}, {"items": HAS_ELEVENS}]},
    ],
    ids=str,
)
def test_samples_of_a_schema_are_valid_short_and_different(schema):
    texts = sample(JsonSchema(schema), 15)
    assert len(set(texts)) == 15
    for text in texts:
        jsonschema.validate(json.loads(text), schema, format_checker=jsonschema.FormatChecker())
        assert len(text) < 300 and text.isprintable()


def test_a_few_samples_show_every_key_and_value():
    values = [json.loads(text) for text in sample(JsonSchema(ORDER), 15)]
    assert {key for value in values for key in value} == set(ORDER["properties"])
    assert {value["status"] for value in values} == {"open", "paid", "sent"}
    assert any("day" not in value for value in values)


def test_samples_of_a_grammar_parse_and_show_every_alternative():
    texts = sample(Ebnf(SUMS), 15)
    parser = lark.Lark(SUMS)
    assert all(parser.parse(text) and len(text) < 150 and text.islower() for text in texts)
    assert all(mark in "".join(texts) for mark in ("+", "-", "(", "max ["))


@pytest.mark.parametrize("pattern", [r"[0-9]+(kg|lb)", r"(?!a)[ab]{6}", r"\w+@\w+\.com", r"[α-ω]{3}\n"])
def test_samples_of_a_pattern_match(pattern):
    texts = sample(Regex(pattern))
    assert len(texts) == 10
    assert all(re.fullmatch(pattern, text) for text in texts)


def test_a_small_language_is_listed_in_full():
    assert sorted(sample(Choice(["yes", "no", ""]))) == ["", "no", "yes"]
    assert sorted(sample(Regex("a{1,6}"))) == ["a" * length for length in range(1, 7)]


def test_the_seed_decides():
    assert sample(Ebnf(SUMS), seed=1) == sample(Ebnf(SUMS), seed=1) != sample(Ebnf(SUMS), seed=2)


def test_samples_of_tool_calls_hold_valid_arguments():
    calls = ToolCalls([{"type": "function", "function": {"name": "ship", "parameters": ORDER}}], format="hermes")
    bodies = re.findall(r"<tool_call>(.*?)</tool_call>", "".join(sample(calls)), re.DOTALL)
    assert bodies
    for body in bodies:
        jsonschema.validate(json.loads(body)["arguments"], ORDER)


def test_bad_input_is_an_error():
    with pytest.raises(ValueError, match="the count"):
        sample(Regex("a"), -1)
    with pytest.raises(InvalidGrammar, match="line 1, column 10: this names a token"):
        sample(Ebnf("root ::= <|im_start|>"))
    with pytest.raises(LimitExceeded, match="the shortest text"):
        sample(Regex("(a{1000}){200}"))
