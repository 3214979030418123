"""Keys and unique items are read back from the output, and compared as JSON values."""

import itertools
import json
import random

import pytest

import tabby_grammar as tg
from support import BYTE_VOCABULARY, admits
from tabby_grammar.backends.native._kernel import EMPTY, Builder

ANY_ITEMS = tg.JsonSchema({"type": "array", "uniqueItems": True})
# The spellings in a row are one value, and no two rows are.
VALUES = [
    ["[1]", "[1.0]", "[10e-1]", "[0.01E+2]"],
    ["[-1]"],
    ["[100]", "[1e2]"],
    ["[0.01]", "[1e-2]"],
    ["[0]", "[0.0]", "[0e5]"],
    ["[true]"],
    ['["1e0"]'],
    ['["a", "b"]', '["\\u0061","b"]'],
    ['["b", "a"]'],
    ['["a,\\"b"]'],
    ['["a,\\":b"]'],
    ['{"a": 1, "b": 2}', '{"b":2,"a":1}'],
    ['{"a": 2, "b": 1}'],
    ['"x\\"a"', '"x\\u0022a"'],
    ['"y\\"a"'],
    ['"a\\\\"', '"a\\u005c"'],
    ['["]", "🦊"]', '["]", "\\ud83e\\udd8a"]'],
]


def test_items_are_duplicates_when_their_values_are_equal():
    rows = [(row, text) for row, texts in enumerate(VALUES) for text in texts]
    for (row, text), (other_row, other) in itertools.product(rows, repeat=2):
        assert admits(ANY_ITEMS, f"[{text}, {other}]") == (row != other_row), (text, other)


def test_every_one_of_many_items_is_remembered():
    items = [[number] for number in random.Random(0).sample(range(1000), 20)]
    assert admits(ANY_ITEMS, json.dumps(items))
    for count in range(1, len(items)):
        assert not any(admits(ANY_ITEMS, json.dumps([*items[:count], item])) for item in items[:count])


def new_builder(vocabulary):
    builder = Builder(Builder.for_vocabulary(vocabulary.tokens, vocabulary.eos_ids, []).freeze(), tg.Limits())
    return builder, builder.json_style(EMPTY, EMPTY, EMPTY)


@pytest.mark.parametrize(("least", "productive"), [(2, True), (3, False)])
def test_regions_with_the_same_keys_count_them_once(least, productive):
    builder, style = new_builder(BYTE_VOCABULARY)
    regions = [(builder.literals(["a", "b"]), builder.text(builder.literals([value])), 0) for value in "12"]
    assert builder.is_productive(builder.json_object(style, [], regions, 0, least, None)) == productive
