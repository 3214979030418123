"""One constraint means the same on every engine that takes it."""

import json
from dataclasses import dataclass, field

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits
from tabby_grammar.compare.bench import Bench, as_text
from tabby_grammar.compare.judge import Judge

INTEGER, STRING = {"type": "integer"}, {"type": "string"}
SPLIT = {"lmfe": "works on characters, so it allows no token that holds part of one"}
NO_RANGES = ("outlines", "formatron", "lmfe")
ALL = ("llguidance", "xgrammar", *NO_RANGES)


@dataclass
class Language:
    constraint: object
    accept: list
    reject: list
    refused_by: tuple = ()
    narrow: dict = field(default_factory=dict)
    """Engines that block a text of `accept`, and why."""


def record(required=None, **properties):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def schema(source, accept, reject, refused_by=(), narrow=None, **options):
    return Language(tg.JsonSchema(source, **options), accept, reject, refused_by, narrow or {})


NESTED = ("(1+2)+30", "7"), ("(1+2", "1++2")
LANGUAGES = {
    "choice": Language(
        tg.Choice(["yes", "yes please", 'a"b\\', "x.y", ""]), ["yes please", 'a"b\\', ""], ["xzy", "ye"]
    ),
    "regex anchors": Language(tg.Regex(r"^\d{2}$"), ["12"], ["1", "123", "ab"]),
    "regex flags": Language(tg.Regex(r"(?i)pass|fail"), ["PASS", "Fail"], ["passfail"]),
    "regex beyond ASCII": Language(tg.Regex(r"\d.[^a]"), ["1é😀"], ["1\nb", b"1\xc3b"], narrow=SPLIT),
    "regex NUL": Language(tg.Regex("a.b"), ["a\0b"], ["ab"], narrow={"formatron": "U+0000 is its end marker"}),
    "lookahead": Language(tg.Regex(r"(?=.*1)[a1]{2}"), ["a1"], ["aa"], ALL),
    "gbnf": Language(tg.Ebnf('root ::= root "+" t | t\nt ::= [0-9]+ | "(" root ")"'), *NESTED, ("lmfe",)),
    "lark": Language(tg.Ebnf('start: start "+" t | t\nt: INT | "(" start ")"\n%import common.INT'), *NESTED, ("lmfe",)),
    "kbnf": Language(tg.Ebnf("start ::= start '+' t | t;\nt ::= #'[0-9]+' | '(' start ')';"), *NESTED, ("lmfe",)),
    "right recursion": Language(
        tg.Ebnf('root ::= "c" root "c"? | [ab] root?'), ["ccac", "aba"], ["cc", "acc"], ("lmfe",)
    ),
    "no longest match": Language(tg.Ebnf('root ::= w "ing"\nw ::= [a-z]+'), ["singing"], ["ing"]),
    "no longest match, nested": Language(
        tg.Ebnf('root ::= w "a" | "(" root ")"\nw ::= [a-z]+'), ["(baa)"], ["(a)"], ("lmfe",)
    ),
    "root number": schema({"type": "number"}, ["1.5", "-12", "0"], ["01", "1.", "1.e5", '"1"']),
    "integer": schema(INTEGER, ["-3", "40"], ["1.5", "1e-5", "-0.5"]),
    "syntax": schema(
        record(s=STRING, n={"type": "array", "items": INTEGER}),
        ['{"s":"a\\n\\"","n":[]}', '{"s": "", "n": [1, 2]}'],
        [
            '{"s":"a\tb","n":[]}',
            '{"s":"","n":[1,]}',
            '{"s":"","n":[],}',
            '{"s":""}',
            '{"s":"","n":[' + " " * 999 + "]}",
        ],
    ),
    "indented": schema(
        record(a=INTEGER), ['{\n    "a": 1\n}'], [], narrow={"outlines": "each state of a run costs a vocabulary pass"}
    ),
    "unicode escape": schema(STRING, ['"\\u00e9"'], ['"\\u00"'], narrow={"outlines": "its strings have no \\u"}),
    "escaped slash": schema(STRING, ['"\\/"'], [], narrow=dict.fromkeys(("llguidance", "formatron"), "has no \\/")),
    "compact": schema(
        record(a=INTEGER, b=INTEGER), ['{"a":1,"b":2}'], ['{"a": 1,"b":2}'], ("lmfe",), whitespace="compact"
    ),
    "spaced": schema(
        record(["b"], a=INTEGER, b={"type": "array", "items": INTEGER}),
        ['{"a": 1, "b": [1, 2]}', '{"b": []}'],
        ['{"b":[]}', '{ "b": []}'],
        ("lmfe",),
        whitespace="spaced",
    ),
    "any key order": schema(
        record(a=INTEGER, b=INTEGER), ['{"b":1,"a":2}'], ['{"a":1,"a":2}'], ALL[:-1], key_order="any"
    ),
    "optional key": schema(record(["a"], a=INTEGER, b=INTEGER), ['{"a":1}', '{"a":1,"b":2}'], ['{"a":1,"b":}', "{}"]),
    "extra keys": schema(
        {"type": "object", "properties": {"a": INTEGER}},
        ['{"a":1,"z":2}'],
        ['{"a":"x"}'],
        narrow=dict.fromkeys(NO_RANGES, "writes only declared keys"),
        extra_keys=True,
    ),
    "no invented key": schema(
        {"properties": {"a": INTEGER}, "required": ["b"]}, ['{"a":1,"b":2}'], ['{"b":1,"z":2}'], ("outlines",)
    ),
    "no key is listed": schema({"type": "object", "properties": {}, "additionalProperties": INTEGER}, ['{"z":2}'], []),
    "keys of every schema that applies": schema(
        {
            "type": "object",
            "properties": {"in": {"type": "object", "properties": {"x": INTEGER}}},
            "allOf": [{"properties": {"in": {"properties": {"y": INTEGER}}}}],
            "anyOf": [{"properties": {key: INTEGER}, "required": [key]} for key in "lr"],
        },
        ['{"l":1,"in":{"x":1,"y":2}}', '{"r":1}'],
        ['{"l":1,"z":1}', '{"l":1,"in":{"z":1}}', '{"l":1,"r":""}'],
    ),
    "opened from outside": schema(
        {"type": "object", "allOf": [{"properties": {"a": INTEGER}}], "unevaluatedProperties": True},
        ['{"a":1,"z":2}'],
        ['{"a":""}'],
        narrow=dict.fromkeys(NO_RANGES, "writes only declared keys"),
    ),
    "keys that match a pattern": schema(
        {"type": "object", "properties": {"a": INTEGER}, "patternProperties": {r"^\d+$": INTEGER}},
        ['{"a":1,"12":2}'],
        ['{"z":2}', '{"٣":2}'],
        ALL[1:],
    ),
    "too few listed keys to close": schema(
        {"type": "object", "properties": {"a": INTEGER}, "required": ["a"], "minProperties": 3},
        ['{"a":1,"y":1,"z":1}'],
        ['{"a":1,"z":1}', '{"a":1,"z":1,"z":1}'],
        ALL[1:],
    ),
    "no extra keys": schema({"type": "object", "properties": {"a": INTEGER}}, ["{}"], ['{"z":2}'], extra_keys=False),
    "undeclared required key": schema(
        {"type": "object", "required": ["a"], "additionalProperties": INTEGER}, ['{"a":1}'], ["{}", '{"a":""}']
    ),
    "forbidden key": schema({"type": "object", "properties": {"a": False, "b": INTEGER}}, ['{"b":1}'], ['{"a":1}']),
    "map": schema({"type": "object", "additionalProperties": INTEGER}, ['{"x":1,"y":2}', "{}"], ['{"x":"1"}']),
    "odd keys": schema(
        record(**{'a"é': {"type": "string", "maxLength": 1}, "éa.b": INTEGER}),
        ['{"a\\"é":"","éa.b":1}'],
        ['{"a"é":"","éa.b":1}', '{"a\\"é":"","éaxb":1}'],
        ("lmfe",),
    ),
    "escaped key is not another key": schema(
        {"type": "object", "properties": {'a"': INTEGER}}, ['{"a\\"":1}'], ['{"a\\"":""}'], ("lmfe",)
    ),
    "an escape does not disguise a key": schema(
        {"type": "object", "properties": {"ab": INTEGER}}, ['{"ab":1}'], ['{"\\u0061b":""}', '{"a\\u0062":""}']
    ),
    "key beyond ASCII is not another key": schema(
        {"type": "object", "properties": {"é": INTEGER}}, ['{"é":1}'], ['{"é":""}'], ("lmfe",)
    ),
    "a key is not counted twice": schema(
        {"type": "object", "minProperties": 2}, ['{"a":1,"b":1}'], ['{"a":1,"a":1}'], ALL[1:]
    ),
    "one character in two escapes": schema({"type": "string", "minLength": 2}, ['"ab"'], ['"\\ud83d\\ude00"']),
    "one character at most": schema({"type": "string", "maxLength": 1}, ['"a"'], ['"\x05"']),
    "two kinds of string": schema(
        {"anyOf": [{"type": "string", "maxLength": 1}, {"type": "string", "minLength": 3}]},
        ['"a"', '"abc"'],
        ['"ab"', '"\\""abc"'],
        ("lmfe",),
    ),
    "pattern beyond ASCII": schema(
        {"type": "string", "pattern": "^[é😀-😎]+$"}, ['"é😁"'], ['"U"', '"e"', '"1"', '"😐"'], ("lmfe",)
    ),
    "broken UTF-8": schema(STRING, ['"a"'], [b'"\xed\xa0\x80"', b'"\xc0\x80"', b'"\xf7\x80\x80\x80"', b'"\xc3"']),
    "mixed enum": schema({"enum": ["x.y", 1, None]}, ['"x.y"', "1", "null"], ['"xzy"', "2"]),
    "enum under a type": schema({"type": "string", "enum": ["a", "bb", 1], "maxLength": 1}, ['"a"'], ['"bb"', "1"]),
    "type list": schema({"type": ["string", "null"], "maxLength": 1}, ['"a"', "null"], ['"ab"', "1"]),
    "lengths": schema(
        {"type": "string", "minLength": 2, "maxLength": 3}, ['"ab"'], ['"a"', '"abcd"', '"a\tb"', '"\\n"', '" abc"']
    ),
    "lengths with escapes": schema(
        {"type": "string", "maxLength": 2}, ['"a\\n"'], [], narrow={"xgrammar": "a bounded string has no escapes"}
    ),
    "unanchored pattern": schema({"type": "string", "pattern": "a.c"}, ['"xxabcx"'], ['"ac"', '"a"c"', '"a\tc"']),
    "pattern branches": schema({"type": "string", "pattern": "^(a|b)$", "minLength": 1}, ['"b"'], ['"a', 'b"', '"ab"']),
    "pattern and length": schema({"type": "string", "pattern": "^a+$", "maxLength": 2}, ['"aa"'], ['"aaa"'], ALL[1:]),
    "date": schema({"type": "string", "format": "date"}, ['"2024-02-29"'], ['"2023-02-29"', '"2023-04-31"']),
    "unknown format": schema({"type": "string", "format": "colour", "x-note": {"not": {}}}, ['"x"'], ["1"]),
    "range": schema({"type": "integer", "minimum": 5, "exclusiveMaximum": 20}, ["5", "19"], ["4", "20"], NO_RANGES),
    "draft 4 range": schema({"type": "integer", "minimum": 5, "exclusiveMinimum": True}, ["6"], ["5"], NO_RANGES),
    "close exclusive bound": schema(
        {"type": "number", "exclusiveMinimum": 0, "maximum": 0.5}, ["0.25", "0.001"], ["0", "0.0"], NO_RANGES
    ),
    "close exclusive bound of another schema": schema(
        {"allOf": [{"type": "number", "exclusiveMaximum": -1}, {"minimum": -1.5}]}, ["-1.25"], ["-1"], NO_RANGES
    ),
    "bound that is no double": schema(
        {"type": "number", "minimum": 2**53 + 1}, [str(2**53 + 2)], [str(2**53), f"{2**53}.5"], NO_RANGES
    ),
    "64-bit range": schema(
        {"type": "integer", "minimum": 0, "maximum": 2**63 - 1}, [str(2**63 - 1)], [str(2**63)], NO_RANGES
    ),
    "range beyond 64 bits": schema({"type": "integer", "minimum": 2**64}, [str(2**64)], [str(2**63 - 1)], ALL),
    "long integer": schema(
        {"enum": [1234567890123456789]}, ["1234567890123456789"], ["1234567890123456768"], ("llguidance",)
    ),
    "ECMA's dot": schema({"type": "string", "pattern": "^.+$"}, ['"ab"'], ['"a\\rb"', '"\u2028"']),
    "ECMA's space": schema({"type": "string", "pattern": r"^a\s$"}, ['"a "'], ['"a\x85"']),
    "class without the quote": schema({"type": "string", "pattern": r'^[^"\\]+$'}, ['"a"'], ['"\\""', '"\\\\"']),
    "optional group that ends in a loop": schema(
        {"type": "string", "pattern": r"^a(\.\d+)?(-b+|)$"}, ['"a"', '"a.12-b"'], ['"a1"', '"ab"']
    ),
    "leading space": schema({"type": "string", "pattern": "^ a$"}, ['" a"'], ['"a"'], ("lmfe",)),
    "empty string": schema({"type": "string", "maxLength": 0}, ['""'], ['"a"']),
    "three flags": schema(
        {"type": "array", "items": {"type": "boolean"}, "minItems": 3, "maxItems": 4},
        ["[true,true,true]", "[true,true,true,true]"],
        ["[true,true]", "[true,true,true,true,true]"],
    ),
    "space before a comma": schema({"type": "array", "items": INTEGER, "maxItems": 2}, ["[1,2]"], ["[1,2 ,3]"]),
    "no items": schema({"type": "array", "items": False}, ["[]"], ["[1]", "[null]"]),
    "joined recursion": schema(
        {"allOf": [record([], a={"$ref": "#"}), {"properties": {"a": {"$ref": "#"}}}]},
        ['{"a":{"a":{}}}'],
        ['{"a":{"a":1}}'],
        ("outlines",),
    ),
    "recursion joined with each branch": schema(
        record([], a={"properties": {"b": {"$ref": "#"}}, "anyOf": [record([], b={"$ref": "#"}), record(c=INTEGER)]}),
        ['{"a":{"b":{"a":{"c":1}}}}'],
        ['{"a":{"b":1}}'],
        ("outlines",),
    ),
    "email of bounded length": schema(
        {"type": "string", "format": "email", "maxLength": 1024}, ['"a@b.cd"'], ['"a"'], ALL[1:]
    ),
    "exclusive 64-bit edge": schema(
        {"type": "integer", "exclusiveMaximum": 2**63 - 1}, ["7"], [str(2**63 - 1)], NO_RANGES
    ),
    "keys that a pattern adds to a member": schema(
        record(xa={"properties": {"a": INTEGER}}) | {"patternProperties": {"^x": {"required": ["b"]}}},
        ['{"xa":{"a":1,"b":2}}'],
        ['{"xa":{"a":1}}'],
        ALL[1:],
    ),
    "keys of a listed value": schema(
        {"properties": {"a": INTEGER}, "enum": [{"a": 1, "z": 2}]}, ['{"a":1,"z":2}'], ['{"a":1}'], ALL[1:]
    ),
    "closed beside two patterns": schema(
        record(s={"allOf": [{"pattern": "^a"}, {"pattern": "b$"}]}, o={"allOf": [{"properties": {"a": INTEGER}}]}),
        ['{"s":"ab","o":{"a":1}}'],
        ['{"s":"ab","o":{"z":1}}', '{"s":"a","o":{}}', '{"s":"b","o":{}}'],
        ALL[1:],
    ),
    "multipleOf": schema({"type": "integer", "multipleOf": 5}, ["15"], ["16"], ALL[1:]),
    "item counts": schema(
        {"type": "array", "items": STRING, "minItems": 2, "maxItems": 3},
        ['["a","b"]', '["a", "b", "c"]'],
        ['["a"]', '["a","b","c","d"]', "[1,2]"],
    ),
    "at least one item": schema({"type": "array", "items": INTEGER, "minItems": 1}, ["[1]", "[1,2]"], ["[]", "[,1]"]),
    "at least one of a choice": schema(
        {"type": "array", "items": {"type": ["null", "string"]}, "minItems": 1}, ['["a",null]', "[null]"], ["[]", "[1]"]
    ),
    "long array": schema({"type": "array", "items": INTEGER}, [json.dumps([1] * 30)], ['[1,"a"]']),
    "tuple": schema(
        {"type": "array", "items": [INTEGER, STRING], "additionalItems": False}, ['[1,"a"]'], ['[1,"a",1]'], ("lmfe",)
    ),
    "allOf": schema(
        {"allOf": [{"type": "object", "properties": {k: INTEGER}, "required": [k]} for k in "ab"]},
        ['{"a":1,"b":2}'],
        ['{"a":1}', "7", '{"a":1}{"b":2}'],
    ),
    "tagged oneOf": schema(
        {"oneOf": [record(kind={"const": "n"}, v=INTEGER), record(kind={"const": "s"}, v=STRING)]},
        ['{"kind":"s","v":"x"}'],
        ['{"kind":"n","v":"x"}'],
    ),
    "overlapping oneOf": schema({"oneOf": [INTEGER, {"type": "number"}]}, ["1.5"], ["1"], ALL),
    "not": schema({"type": "string", "not": {"const": "a"}}, ['"b"'], ['"a"'], ALL),
    "if": schema({"enum": [1, 2], "if": {"const": 1}, "then": False}, ["2"], ["1"], ALL),
    "uniqueItems": schema({"type": "array", "items": {"enum": [1, 2]}, "uniqueItems": True}, ["[1,2]"], ["[1,1]"], ALL),
    "idle keywords": schema({"type": "integer", "uniqueItems": True, "then": False, "required": []}, ["1"], ['"a"']),
    "recursive root": schema(record([], a={"$ref": "#"}), ['{"a":{"a":{"a":{"a":{}}}}}'], ['{"a":1}'], ("outlines",)),
    "references": schema(
        {
            "$id": "urn:example:root",
            **record(a={"$ref": "#/definitions/x~1y"}, b={"$ref": "#flag"}, c={"$ref": "#/properties/a"}),
            "definitions": {"x/y": INTEGER, "f": {"$anchor": "flag", "type": "boolean"}, "unused": {"not": {}}},
        },
        ['{"a":1,"b":true,"c":2}'],
        ['{"a":1,"b":1,"c":2}', '{"a":1,"b":true,"c":true}'],
    ),
    "reference with siblings": schema(
        {"$ref": "#/$defs/s", "maxLength": 1, "$defs": {"s": STRING}}, ['"a"'], ['"ab"', "1"]
    ),
}


def taken(engine, name):
    language = LANGUAGES[name]
    if engine in language.refused_by:
        # Outlines cannot build its automaton for a value that may be anything.
        with pytest.raises(tg.LimitExceeded if name == "no invented key" else tg.UnsupportedFeature):
            tg.compile(language.constraint, BYTE_VOCABULARY, engine)
        return None
    return language


@pytest.mark.parametrize("name", LANGUAGES)
def test_invalid_texts_are_blocked_or_the_constraint_refused(engine, name):
    if language := taken(engine, name):
        assert [text for text in language.reject if admits(language.constraint, text, engine)] == []


@pytest.mark.parametrize("name", LANGUAGES)
def test_valid_texts_can_be_generated(engine, name, known_fault):
    if language := taken(engine, name):
        known_fault(engine, language.narrow)
        assert [text for text in language.accept if not admits(language.constraint, text, engine)] == []


def test_random_walks_end_in_valid_texts(library, pieces):
    bench, judged = Bench(library, pieces, None, False), 0
    for name, language in LANGUAGES.items():
        if library not in language.refused_by and name not in (
            "date",
            "draft 4 range",
        ):  # The judge reads these otherwise.
            texts = [as_text(pieces, ids) for ids in bench.walk(language.constraint, 3, 0)]
            verdicts = Judge().verdicts(language.constraint, texts)
            assert [text for text, valid in zip(texts, verdicts, strict=True) if valid is False] == [], name
            judged += verdicts.count(True)
    assert judged > 70
