"""The tags that XGrammar builds for models admit here what they admit there."""

import itertools
import random
import re

import pytest
from compose.tags.peers import Table, byte_table

import support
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


# XGrammar enforces these schemas in full, but for whitespace around a raw `unit`, which would be part of the value.
CLOSED = [
    tool(
        "set",
        ["unit", "level"],
        unit={"enum": ["\u2103", "\u2109"]},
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
PADDED_UNIT = re.compile(r"(unit(?:</arg_key>\s*<arg_value|[^>]{0,30})>)\s*([\u2103\u2109])\s*")
LONG_RUN = re.compile(r"(\s{40})\s+(\s{40})")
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


def named_tokens(tag):
    keys = {"token", "exclude_tokens", "trigger_tokens"}
    return {value for value, path in walk(tag) if isinstance(value, str) and keys.intersection(path[-2:])}


def turns(tag, count, seed):
    """XGrammar's outputs. Whole markers and closers are tokens, so that a walk calls tools and comes to an end."""
    closers = ["</parameter>", "</arg_value>", "</cofl:value>", '<|"|>', "<|close|>argument<|sep|>", "]<]minimax[>[</"]
    closers += ["</\uff5cDSML\uff5cparameter>", "</\uff5cDSML\uff5c parameter>"]
    phrases = sorted(text for text in {*strings_of(tag), *named_tokens(tag), *closers} if len(text) > 1)
    table = Table([*map(chr, [9, 10, *range(32, 127)]), *"\uff5c\u2581é\u2103\u2109", *phrases])
    theirs, dice = table.theirs(tag), random.Random(seed)
    weights = [1 if len(token) == 1 else 6 for token in table.tokens]
    weights[table.ids[b'"']] = 30
    weights[table.ids[b"\\"]] = 0.001
    weights[table.end] = 8

    def choose(options, ids):
        return dice.choices(options, [weights[token] for token in options])[0]

    walks = (theirs.walk(choose, 600) for _ in range(count))
    texts = (table.text(ids) for ids in walks if ids is not None)
    return [LONG_RUN.sub(r"\1\2", PADDED_UNIT.sub(r"\1\2", text)) for text in texts]


def refused(model, tools, *, special, count, every=1, **options):
    """Without `special`, a marker that the tag names as a token is an added token."""
    tags = list(tags_of(model, tools, **options))
    named = {name for tag in tags for name in named_tokens(tag)}
    markers = {name for tag in tags for text in strings_of(tag) for name in MARKER.findall(text)}
    table = byte_table(sorted(markers | named)) if special else byte_table(added=sorted(named))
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
    assert refused(model, CLOSED, special=bool(options), count=2, **options) == []


@pytest.mark.parametrize("special", [True, False], ids=["special", "added"])
@pytest.mark.parametrize("model", ["qwen_3", "qwen_3_5", "glm_4_7"])
def test_markers_that_the_tag_names_as_tokens(model, special):
    assert refused(model, CLOSED, special=special, count=3, every=2, token_markers=True) == []


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_free_strings(model):
    assert refused(model, OPEN, special=False, count=4) == []


def test_no_model_is_left_out():
    assert sorted(MODELS) == sorted(builtin._structural_tag_registry)


@pytest.mark.parametrize("model", MODELS)
def test_a_required_call_finishes_within_a_budget(model):
    tag = builtin.get_model_structural_tag(model, [CLOSED[0], *OPEN], "required").model_dump()
    table = byte_table(sorted({name for text in strings_of(tag) for name in MARKER.findall(text)}))
    ours, dice = table.ours(tg.StructuralTag(tag)), random.Random(0)
    matcher, ids = ours.grammar.matcher(max_tokens=260), []
    while not matcher.is_finished():
        ids.append(dice.choice(support.allowed_ids(matcher, table.vocabulary)))
        assert matcher.accept(ids[-1])
    assert len(ids) <= 260 and ours.admits(ids[:-1])
