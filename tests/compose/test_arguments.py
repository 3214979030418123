"""The whole schema holds in every argument syntax, and what is written reads back as JSON."""

import json
from decimal import Decimal

import jsonschema
import pytest
from compose.wire import PLAIN, WITH_SPECIALS, admits, walk, write

import tabby_grammar as tg
from support import allowed_ids, llama3_encoding
from tabby_grammar.compose.tools.argument_reader import ArgumentReader, read_arguments
from tabby_grammar.compose.tools.arguments import ARGUMENT_SYNTAXES, XGRAMMAR_STYLES, Arguments

STRING, INTEGER = {"type": "string"}, {"type": "integer"}
ONE_OF_EACH = ["json", "qwen_xml", "glm_xml", "minicpm_xml", "kimi_k3_xml", "minimax_m3_xml", "gemma", "python"]
SYNTAXES = {**ARGUMENT_SYNTAXES, **{f"loose {name}": style for name, style in XGRAMMAR_STYLES.items() if style.loose}}


def members(required=(), **properties):
    return {"type": "object", "properties": properties, "required": list(required)}


def arguments(name, schema, **options):
    return Arguments(tg.JsonSchema(schema, **options), SYNTAXES[name])


def read(constraint, text):
    written, end = read_arguments(constraint, text)
    assert end == len(text)
    return json.loads(written)


# Each schema with valid arguments, then invalid ones that no other type of value would make valid.
SCHEMAS = {
    "scalars": (
        members("a", a=STRING, b={"type": "integer", "minimum": 3}, c={"type": "boolean"}, d={"type": "null"}),
        [{"a": "123"}, {"a": "", "b": 3, "c": True, "d": None}, {"a": "  if x:\n    'y' < \"\\\"\n"}, {"a": "null"}],
        [{}, {"b": 3}, {"a": "", "b": 2}, {"a": "", "c": 1}, {"a": "", "b": "x"}, {"a": "", "e": 1}],
    ),
    "strings": (
        members(
            a={"type": "string", "minLength": 2, "maxLength": 5},
            b={"type": "string", "pattern": "^[a<\\n]+$"},
            c={"enum": ["1", "a b", "", 7, None]},
            d={"type": "string", "format": "date"},
        ),
        [{}, {"a": "\n\n", "b": "a<\n", "c": "1"}, {"c": 7}, {"c": ""}, {"a": "é1234", "d": "2024-02-29"}],
        [{"a": "x"}, {"a": ""}, {"a": "123456"}, {"b": "b"}, {"c": "a"}, {"c": 8}, {"d": "2023-02-29"}],
    ),
    "nested": (
        members(
            "a",
            a={"type": "array", "items": members("x", x=INTEGER, y=STRING), "minItems": 1, "maxItems": 2},
            b={"type": "array", "prefixItems": [STRING, {"type": "boolean"}], "items": False},
            c={"const": {"k": [1, "1"]}},
        ),
        [{"a": [{"x": 1, "y": "2"}, {"x": -1}], "b": ["true", True]}, {"a": [{"x": 0}], "b": [], "c": {"k": [1, "1"]}}],
        [{"a": []}, {"a": [{}]}, {"a": [{"x": 1}] * 3}, {"a": [{"x": 1}], "b": ["", 1]}, {"a": [{"x": 1}], "c": {}}],
    ),
    "unions": (
        members(
            a={"type": ["string", "null"]},
            b={"anyOf": [{"type": "integer", "maximum": 5}, {"type": "string", "minLength": 2}]},
            c={"type": ["array", "string"], "items": INTEGER},
        ),
        [{"a": None, "b": 5, "c": [1]}, {"a": "nullish", "b": "66", "c": "[x"}],
        [{"b": 6}, {"b": "x"}],
    ),
    "free keys": (
        {"type": "object", "properties": {"a": INTEGER}, "additionalProperties": STRING, "maxProperties": 3},
        [{"a": 1, "ab": "1", "b": "x"}, {"x": ""}],
        [{"a": "x"}, {"p": "", "q": "", "r": "", "s": ""}],
    ),
    "anything": ({"type": "object"}, [{"a": [1, "x", {"b": None}], "b": "text", "c": 1.5}], []),
    "sets": (
        members(
            a={"type": "array", "items": {"enum": ["x", "y", 1]}, "uniqueItems": True},
            b={"type": "array", "items": {"type": "string", "pattern": "^[ab]*$"}, "uniqueItems": True},
            c={"type": "array", "items": INTEGER, "contains": {"const": 1}},
            d={"type": "array", "items": INTEGER, "uniqueItems": True},
        ),
        [{"a": ["y", 1, "x"], "b": ["a", "", "ab"], "c": [2, 1], "d": [1, 10]}],
        [{"a": ["x", "x"]}, {"b": ["a", "b", "a"]}, {"b": ["", ""]}, {"c": [2]}, {"d": [1, 2, 1]}],
    ),
    "tied": (
        {
            "type": "object",
            "oneOf": [
                members("vk", v=STRING, k={"const": "text"}),
                members("vk", v=INTEGER, k={"const": "count"}, more={"$ref": "#"}),
            ],
        },
        [{"v": "1", "k": "text"}, {"v": 1, "k": "count", "more": {"v": "2", "k": "text"}}],
        [{"v": "x", "k": "count"}, {"v": 1}],
    ),
    "rules": (
        {
            **members(a=STRING, b=INTEGER, c={"type": "boolean"}),
            "dependentRequired": {"a": ["b"]},
            "if": members("c", c={"const": True}),
            "then": members("b", b={"minimum": 10}),
        },
        [{}, {"a": "1", "b": 1}, {"b": 10, "c": True}, {"b": 1, "c": False}],
        [{"a": "1"}, {"b": 1, "c": True}, {"c": True}],
    ),
}


@pytest.mark.parametrize("name", ARGUMENT_SYNTAXES)
@pytest.mark.parametrize("case", SCHEMAS)
def test_valid_arguments_are_admitted_and_read_back(name, case):
    schema, valid, invalid = SCHEMAS[case]
    constraint = arguments(name, schema)
    for instance in valid:
        text = write(name, instance)
        assert admits(constraint, text, WITH_SPECIALS), text
        assert json.dumps(read(constraint, text)) == json.dumps(instance)
    for instance in invalid:
        assert not admits(constraint, write(name, instance), WITH_SPECIALS), instance


def check_walks(name, case, seeds):
    schema = SCHEMAS[case][0]
    constraint = arguments(name, schema)
    for seed in seeds:
        text = walk(constraint, (PLAIN, WITH_SPECIALS)[seed % 2], seed, 160 + 20 * (seed % 8))
        written, end = read_arguments(constraint, text)
        assert end == len(text), text
        instance = json.loads(written, parse_float=Decimal, object_pairs_hook=without_repeats)
        assert jsonschema.Draft202012Validator(schema).is_valid(instance), (text, written)
        reader = ArgumentReader(constraint)
        assert "".join(map(reader.feed, text)) + reader.finish() == written


def without_repeats(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("case", SCHEMAS)
def test_walks_read_back_as_valid_arguments(name, case):
    check_walks(name, case, range(2))


@pytest.mark.slow
@pytest.mark.parametrize("name", SYNTAXES)
@pytest.mark.parametrize("case", SCHEMAS)
def test_more_walks(name, case):
    check_walks(name, case, range(2, 8))


@pytest.mark.parametrize("name", ["qwen_xml", "glm_xml", "kimi_k3_xml", "minimax_m3_xml", "gemma"])
@pytest.mark.parametrize("rules", [{}, {"minLength": 1}, {"pattern": "^a"}, {"maxLength": 99}])
def test_a_raw_string_cannot_hold_its_closer(name, rules):
    syntax = SYNTAXES[name]
    closer = syntax.closer_of(syntax.argument_tag) if syntax.tag else syntax.literals.quotes[0]
    constraint = arguments(name, members("a", a={**STRING, **rules}))
    assert not admits(constraint, write(name, {"a": f"a{closer}b"}))
    nearly = write(name, {"a": f"a{closer[:-1]}b"})
    assert admits(constraint, nearly)
    assert read(constraint, nearly) == {"a": f"a{closer[:-1]}b"}


def test_a_constant_that_holds_the_closer_is_refused_at_its_place():
    with pytest.raises(tg.UnsupportedFeature, match=r"#/properties/a: .*</parameter>"):
        tg.compile(arguments("qwen_xml", members("a", a={"const": "x</parameter>"})), PLAIN)


def test_json_inside_a_tag_may_hold_the_closer():
    constraint = arguments("qwen_xml", members("a", a={"type": "array", "items": STRING}))
    text = write("qwen_xml", {"a": ["</parameter>"]})
    assert admits(constraint, text)
    assert read(constraint, text) == {"a": ["</parameter>"]}


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("vocabulary", [PLAIN, WITH_SPECIALS], ids=["text", "special"])
def test_no_key_comes_twice(name, vocabulary):
    constraint = arguments(name, {"type": "object", "properties": {"xx": INTEGER}, "additionalProperties": INTEGER})
    for key in ("xx", "yy"):
        text = write(name, {key: 1, "zz": 2})
        assert admits(constraint, text, vocabulary)
        assert not admits(constraint, text.replace("zz", key), vocabulary)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize(
    ("key_order", "admitted"), [("schema", ["abc"]), ("flexible", ["abc", "acb"]), ("any", ["abc", "acb", "bac"])]
)
def test_key_order(name, key_order, admitted):
    constraint = arguments(name, members("a", a=INTEGER, b=INTEGER, c=INTEGER), key_order=key_order)
    assert [
        keys for keys in ("abc", "acb", "bac") if admits(constraint, write(name, dict.fromkeys(keys, 1)))
    ] == admitted


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_many_rules_on_keys(name):
    schema = members(**{f"{kind}{i}": STRING for i in range(20) for kind in "kn"})
    schema["dependentRequired"] = {f"k{i}": [f"n{i}"] for i in range(20)}
    constraint = arguments(name, schema)
    assert admits(constraint, write(name, {"k7": "1", "n7": ""}))
    assert not admits(constraint, write(name, {"k7": "1", "n8": ""}))
    jsonschema.validate(read(constraint, walk(constraint, PLAIN, 0, 150)), schema)


@pytest.mark.parametrize("name", ONE_OF_EACH)
@pytest.mark.parametrize("grammar", [tg.Regex('("\n)+'), tg.Ebnf('root ::= "\\"" root? "\\n"')], ids=["regex", "ebnf"])
def test_a_grammar_holds_for_the_decoded_text_of_a_string(name, grammar):
    constraint = Arguments(tg.JsonSchema(members("a", a=STRING)), SYNTAXES[name], {"a": grammar})
    assert admits(constraint, write(name, {"a": '"\n'}))
    assert not admits(constraint, write(name, {"a": '""\n'}))
    text = read(constraint, walk(constraint, PLAIN, 0, 100))["a"]
    assert admits(grammar, text)


def test_a_nested_tags_free_key_may_hold_a_slash_but_not_begin_with_one():
    constraint = arguments("minimax_m3_xml", {"type": "object", "additionalProperties": INTEGER})
    text = write("minimax_m3_xml", {"text/html": 1, "src/": 2})
    assert admits(constraint, text, WITH_SPECIALS)
    assert read(constraint, text) == {"text/html": 1, "src/": 2}
    assert not admits(constraint, write("minimax_m3_xml", {"/a": 1}), WITH_SPECIALS)


def test_python_spellings_come_back_as_json():
    constraint = arguments("qwen_xml", members(a={"type": "boolean"}, b={"type": ["null", "integer"]}))
    text = "<parameter=a>\nTrue\n</parameter>\n<parameter=b>\nNone\n</parameter>"
    assert admits(constraint, text)
    assert read(constraint, text) == {"a": True, "b": None}


def test_a_stated_type_must_match_the_value():
    constraint = arguments("kimi_k3_xml", members(a=INTEGER))
    assert not admits(constraint, write("kimi_k3_xml", {"a": "1"}))


@pytest.mark.parametrize("engine", ["llguidance", pytest.param("xgrammar", marks=pytest.mark.slow)])
def test_library_engines_refuse_other_syntaxes_than_json(engine):
    pytest.importorskip(engine)
    calls = tg.ToolCalls([{"name": "f", "parameters": members(a=STRING)}], format="qwen-xml")
    with pytest.raises(tg.UnsupportedFeature, match="only as plain JSON"):
        tg.compile(calls, PLAIN, engine)


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_a_far_bound_on_length_is_exact(name):
    constraint = arguments(name, members("a", a={**STRING, "maxLength": 300}))
    assert admits(constraint, write(name, {"a": "é<" * 150}))
    assert not admits(constraint, write(name, {"a": "é<" * 150 + "x"}))


@pytest.mark.parametrize("name", ONE_OF_EACH)
def test_excluded_text_is_in_no_key_or_plain_string(name):
    constraint = Arguments(tg.JsonSchema({"type": "object"}), SYNTAXES[name], excludes=["no"])
    assert admits(constraint, write(name, {"on": ["n", {"o": "on"}]}))
    for instance in ({"no": 1}, {"a": "a no"}, {"a": ["no"]}, {"a": {"snow": 1}}):
        assert not admits(constraint, write(name, instance))


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("qwen_xml", "<parameter=a>\nx</"),
        ("qwen_xml", "<parameter=a>\nx</param"),
        ("qwen_xml", "<parameter=a>\nx\n</parameter"),
        ("gemma", '{a:<|"|>x<|'),
    ],
)
def test_masks_part_of_the_way_into_a_closer_agree_with_accept(llama3_vocabulary, name, written):
    matcher = tg.compile(arguments(name, members(a=STRING, b=STRING)), llama3_vocabulary).matcher()
    assert all(map(matcher.accept, llama3_encoding().encode_ordinary(written)))
    accepted = [i for i in range(len(llama3_vocabulary.tokens)) if matcher.accept(i) and not matcher.rollback(1)]
    assert allowed_ids(matcher, llama3_vocabulary) == accepted


@pytest.mark.parametrize("name", ["qwen_xml", "gemma", "python"])
@pytest.mark.parametrize("rules", [{"maxLength": 12}, {"maxLength": 60}, {"pattern": "\\S", "maxLength": 500}])
def test_masks_in_a_bounded_string_agree_with_accept(llama3_vocabulary, name, rules):
    matcher = tg.compile(arguments(name, members(a={**STRING, **rules})), llama3_vocabulary).matcher()
    written = "".join(write(name, {"a": "word"}).partition("word")[:2])
    assert all(map(matcher.accept, llama3_encoding().encode_ordinary(written)))
    accepted = [i for i in range(len(llama3_vocabulary.tokens)) if matcher.accept(i) and not matcher.rollback(1)]
    assert allowed_ids(matcher, llama3_vocabulary) == accepted
