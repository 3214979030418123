"""The tags that XGrammar builds for models admit here what they admit there."""

import itertools
import random
import re

import pytest
from compose.tags.peers import Table, byte_table

import tabby_grammar as tg
from tabby_grammar.schema.text import walk

builtin = pytest.importorskip("xgrammar.builtin_structural_tag")

MODELS = [
    *("llama", "kimi", "kimi_k3", "deepseek_r1", "deepseek_v3_1", "deepseek_v3_2", "deepseek_v4", "deepseek_v4_1"),
    *("qwen_3", "qwen_3_coder", "qwen_3_5", "mimo", "harmony", "minimax", "minimax_m3", "glm_4_7", "gemma_4"),
    *("cohere", "exaone"),
]
MARKER = re.compile(
    r"\]<\]minimax\[>\[|\uff5cDSML\uff5c|<[|\uff5c][\w\u2581]+[|\uff5c]>|</?(?:think|tool_call)>|<\|\w+>|<\w+\|>"
)


def tool(name, required, **properties):
    schema = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


# XGrammar enforces these schemas in full, so each of its outputs is valid.
CLOSED = [
    tool(
        "set",
        ["unit", "level"],
        unit={"enum": ["c", "f"]},
        on={"type": "boolean"},
        level={"type": "integer", "minimum": -3, "maximum": 40},
        spot={
            "type": "object",
            "properties": {"x": {"type": "integer", "minimum": 0, "maximum": 9}},
            "required": ["x"],
        },
    ),
    tool("set_all", [], flags={"type": "array", "items": {"type": "boolean"}, "maxItems": 2}),
]
OPEN = [
    tool("say", ["text"], text={"type": "string"}, to={"type": "array", "items": {"type": "string"}, "maxItems": 2})
]


def tags_of(model, tools, **options):
    name = {"type": "function", "function": {"name": tools[0]["function"]["name"]}}
    choices = ["auto", "required", "none", name]
    choices += [{"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [name]}}]
    for choice, reasoning in itertools.product(choices, ["enabled", "disabled", "auto"]):
        yield builtin.get_model_structural_tag(model, tools, choice, reasoning, **options).model_dump()


def strings_of(tag):
    keys = {"begin", "end", "value", "triggers", "excludes", "separator", "token"}
    return {value for value, path in walk(tag) if isinstance(value, str) and value and keys.intersection(path[-2:])}


def turns(tag, count, seed):
    """XGrammar's outputs. Whole markers and closers are tokens, so that a walk calls tools and comes to an end."""
    closers = ["</parameter>", "</arg_value>", "</cofl:value>", '<|"|>', "<|close|>argument<|sep|>", "]<]minimax[>[</"]
    closers += ["</\uff5cDSML\uff5cparameter>", "</\uff5cDSML\uff5c parameter>"]
    phrases = sorted(text for text in strings_of(tag) if len(text) > 1)
    table = Table([*map(chr, [9, 10, *range(32, 127)]), *"\uff5c\u2581é", *phrases, *closers])
    theirs, dice = table.theirs(tag), random.Random(seed)
    weights = [1 if len(token) == 1 else 6 for token in table.tokens]
    weights[table.ids[b'"']] = 30
    weights[table.ids[b"\\"]] = 0.001
    weights[table.end] = 8

    def choose(options, ids):
        return dice.choices(options, [weights[token] for token in options])[0]

    walks = (theirs.walk(choose, 600) for _ in range(count))
    return [table.text(ids) for ids in walks if ids is not None]


def refused(model, tools, *, special, count, every=1, **options):
    tags = list(tags_of(model, tools, **options))
    markers = sorted({name for tag in tags for text in strings_of(tag) for name in MARKER.findall(text)})
    table = byte_table(markers if special else ())
    found = []
    for seed, tag in list(enumerate(tags))[::every]:
        ours = table.ours(tg.StructuralTag(tag))
        found += [(turn, ours.admits(turn)) for turn in turns(tag, count, seed)]
    assert any(tools[0]["function"]["name"] in turn for turn, _ in found)
    return [turn for turn, admitted in found if not admitted]


@pytest.mark.parametrize("model", MODELS)
def test_markers_that_are_special_tokens(model):
    assert refused(model, CLOSED, special=True, count=2, every=2) == []


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("options", [{}, {"parallel_tool_calls": False}, {"max_whitespace_cnt": 2}], ids=str)
def test_every_mode(model, options):
    assert refused(model, CLOSED, special=True, count=4, **options) == []
    assert refused(model, CLOSED, special=False, count=4, **options) == []
