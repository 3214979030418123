"""The library engines against `jsonschema` and `re`: on random walks through their masks, and on near misses."""

import json
import random
import re
from decimal import localcontext

import pytest
from engines import random_cases

import tabby_grammar as tg
from support import BYTE_VOCABULARY, allowed_ids
from tabby_grammar.compare.judge import Judge

# Whole characters, for lmfe, and tokens that span terminals, at which the libraries take short cuts.
PIECES = [*"é٣\x85\xa0\u2028\ufeff😀", '":', '",', '"}', '"]', '{"', ',"', '""', '"a"', 'a"', 'ab"', "ab", "abc", " a"]
PIECES += [", ", "],", "},", "]]", "[]", "{}", "10", "00", ".5", "-0", "\\n", '\\"', "\\u00", "true", "null", ",]"]
TOKENS = [*BYTE_VOCABULARY.tokens[:256], *map(str.encode, PIECES), b""]
EOS = len(TOKENS) - 1
VOCABULARY = tg.Vocabulary(TOKENS, eos_ids=[EOS])
IDS = {text: token_id for token_id, text in enumerate(TOKENS)}
CLOSING = {*b'"]},:', EOS}
LIKELY = {*b"abc0159-.[{\\", *CLOSING, *range(256, EOS)}
FAMILIES = ["numbers", "strings", "arrays", "objects", "combinations"]


def walk(compiled, rng):
    """A finished output, unless it grows too long."""
    matcher, output = compiled.matcher(), b""
    for step in range(60):
        allowed = allowed_ids(matcher, VOCABULARY)
        pool = CLOSING if rng.random() < 0.15 + step / 50 else LIKELY if rng.random() < 0.9 else ()
        token = rng.choice([token for token in allowed if token in pool] or allowed)
        assert matcher.accept(token), f"{TOKENS[token]} is in the mask after {output}, but is not accepted"
        if token == EOS:
            return output.decode(errors="surrogateescape")
        output += TOKENS[token]
    return None


def mutated(text, rng):
    """The text with a piece of it dropped, doubled or replaced."""
    pieces = re.findall(r'"[^"]*"\s*:[^,{}\[\]]*,|.', text, re.DOTALL) if rng.random() < 0.5 else list(text)
    start = rng.randint(0, len(pieces))
    end = start + rng.choice([0, 1, 1, 1, 2, 5])
    middle = rng.choice([[], pieces[start:end] * 2, [rng.choice([*'0159-.e,"]}', *random_cases.CHARACTERS])]])
    return "".join(pieces[:start] + middle + pieces[end:])


def takes(compiled, text):
    matcher = compiled.matcher()
    spelled = [char.encode(errors="surrogateescape") for char in text]
    ids = [token for char in spelled for token in ([IDS[char]] if char in IDS else char)]
    return all(map(matcher.accept, [*ids, EOS]))


def repeats_a_key(text):
    objects = []
    json.loads(text, object_pairs_hook=objects.append, parse_int=str, parse_float=str)
    return any(len(dict(pairs)) < len(pairs) for pairs in objects)


def invalid_among(constraint, texts):
    verdicts = zip(texts, Judge().verdicts(constraint, texts), strict=True)
    is_json = isinstance(constraint, tg.JsonSchema)
    return [text for text, valid in verdicts if valid is False or (valid and is_json and repeats_a_key(text))]


def check(engine, constraint, near_misses, rng):
    """How many texts the engine took. It may refuse the constraint, or block a valid text."""
    try:
        compiled = tg.compile(constraint, VOCABULARY, engine)
    except (tg.UnsupportedFeature, tg.LimitExceeded):
        return 0
    except tg.InvalidGrammar as error:
        assert True not in Judge().verdicts(constraint, near_misses), error
        return 0
    outputs = [text for text in (walk(compiled, rng) for _ in range(6)) if text is not None]
    candidates = near_misses + [mutated(text, rng) for text in outputs for _ in range(8)]
    taken = outputs + [text for text in dict.fromkeys(candidates) if takes(compiled, text)]
    assert invalid_among(constraint, taken) == []
    return len(taken)


def case(family, seed):
    rng = random.Random(f"{family} {seed}")
    if family == "regexes":
        pattern, texts = random_cases.pattern_and_texts(rng)
        return tg.Regex(f"(?u){pattern}"), texts, rng  # Without the flag, \d has fewer digits than in `re`.
    with localcontext() as context:
        context.prec = 400
        schema, texts = getattr(random_cases, family)(rng)
    whitespace = rng.choice(["flexible"] * 6 + ["compact", "spaced"])
    return tg.JsonSchema(schema, whitespace=whitespace, extra_keys=rng.choice([None, True])), texts, rng


@pytest.mark.parametrize("family", [*FAMILIES, "regexes"])
@pytest.mark.parametrize("name", ["llguidance", "xgrammar"])
def test_no_invalid_text_gets_through(name, family):
    assert sum(check(name, *case(family, seed)) for seed in range(60)) >= 500


@pytest.mark.slow
@pytest.mark.parametrize("family", [*FAMILIES, "regexes"])
@pytest.mark.parametrize("name", ["outlines", "formatron", "lmfe"])
def test_nor_on_the_engines_that_compile_in_a_child_process(name, family):
    seeds = range(60 if family == "numbers" else 15)  # They refuse every range.
    assert sum(check(name, *case(family, seed)) for seed in seeds) >= 10


def compiles(constraint):
    try:
        return bool(tg.compile(constraint, VOCABULARY, "llguidance"))
    except tg.GrammarError:
        return False


@pytest.mark.parametrize("family", ["objects", "combinations"])
def test_closing_objects_by_default_refuses_nothing_more(family, seeds=range(200)):
    schemas = [case(family, seed)[0].text for seed in seeds]
    taken = [schema for schema in schemas if compiles(tg.JsonSchema(schema, extra_keys=True))]
    assert len(taken) > 80
    assert [schema for schema in taken if not compiles(tg.JsonSchema(schema))] == []
