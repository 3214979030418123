"""Writes arguments as each family's template does, and walks a grammar at random."""

from __future__ import annotations

import json
import random
import re

import tabby_grammar as tg
from support import allowed_ids
from tabby_grammar.compose.tools.arguments import ARGUMENT_SYNTAXES, ArgumentSyntax

KINDS = {str: 0, int: 1, float: 1, bool: 2, type(None): 3, list: 4, dict: 5}
EOS = 256
SPECIALS = ['<|"|>', "<escape>", "<|open|>", "<|close|>", "<|sep|>", "]<]minimax[>[", "\uff5cDSML\uff5c"]
SPECIALS += ["<arg_key>", "</arg_key>", "<arg_value>", "</arg_value>"]
_PIECES = ["</parameter>", "</parameter", "\n</", "</", ">\n", "</param>", "<![CDATA[", "]]>", "</cofl:value>", "item>"]
_PIECES += ["null", "None", "true", "True", "123", "1.5", "[]", "{}", '["', '"]', '",', "',", "é", "  ", "a>", "a="]


def _vocabulary(*, special: bool) -> tg.Vocabulary:
    tokens = [*(bytes([byte]) for byte in range(256)), b"<eos>", *map(str.encode, [*_PIECES, *SPECIALS])]
    special_ids = range(len(tokens) - len(SPECIALS), len(tokens)) if special else ()
    return tg.Vocabulary(tokens, eos_ids=[EOS], special_ids=special_ids)


PLAIN, WITH_SPECIALS = _vocabulary(special=False), _vocabulary(special=True)


def write(name: str, arguments: dict) -> str:
    syntax = ARGUMENT_SYNTAXES[name]
    if syntax.tag is not None:
        return _tags(syntax, arguments)
    if syntax.keywords:
        return "(" + ", ".join(f"{key}={value!r}" for key, value in arguments.items()) + ")"
    return json.dumps(arguments) if syntax.is_json else _gemma(syntax.literals.quotes[0], arguments)


def _gemma(quote: str, value) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_gemma(quote, member)}" for key, member in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(_gemma(quote, item) for item in value) + "]"
    return quote + value + quote if isinstance(value, str) else json.dumps(value)


def _tags(syntax: ArgumentSyntax, members: dict) -> str:
    return "".join(_tag(syntax, syntax.tag, key, value) for key, value in members.items())


def _tag(syntax: ArgumentSyntax, template: str, key: str, value) -> str:
    if isinstance(value, str):
        text = value
    elif syntax.item and isinstance(value, dict):
        text = _tags(syntax, value)
    elif syntax.item and isinstance(value, list):
        text = "".join(_tag(syntax, syntax.item, "", item) for item in value)
    else:
        text = json.dumps(value)
    label = syntax.types[KINDS[type(value)]] if syntax.types else ""
    return template.format(key=key, type=label, gap="\n", value=syntax.padding + text + syntax.padding)


def admits(constraint: tg.Constraint, text: str, vocabulary: tg.Vocabulary = PLAIN) -> bool:
    """Markers go as single tokens, and the rest byte by byte."""
    matcher = tg.compile(constraint, vocabulary, "native").matcher()
    pieces = re.findall(b"|".join([*(re.escape(marker.encode()) for marker in SPECIALS), b"(?s:.)"]), text.encode())
    for token in [*map(vocabulary.tokens.index, pieces), EOS]:
        is_allowed = token in allowed_ids(matcher, vocabulary)
        assert matcher.accept(token) == is_allowed, text
        if not is_allowed:
            return False
    return True


def walk(constraint: tg.Constraint, vocabulary: tg.Vocabulary, seed: int, budget: int) -> str:
    """One output within a token budget. Long tokens and punctuation, which are where the traps lie, are favoured."""
    rng = random.Random(seed)
    matcher = tg.compile(constraint, vocabulary, "native").matcher(max_tokens=budget)
    ids = []
    while True:
        allowed = allowed_ids(matcher, vocabulary)
        assert allowed, f"dead end after {vocabulary.decode(ids, special=True)!r}"
        pools = [[i for i in allowed if i > EOS], [i for i in allowed if 0 < i < 128 and chr(i) in "\n\"'\\<>,]})01ab"]]
        token = rng.choice(rng.choice([*pools, allowed]) or allowed)
        assert matcher.accept(token)
        if token == EOS:
            assert len(ids) <= budget
            return vocabulary.decode(ids, special=True)
        ids.append(token)
