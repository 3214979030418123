"""What a tokenizer's own library decodes from a random walk through the masks satisfies the constraint."""

import json
import re

import jsonschema
import numpy as np
import pytest

import tabby_grammar as tg
from vocabulary import families
from vocabulary.families import walk

WALKS = 12

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 2, "maxLength": 7},
        "mood": {"enum": ["très bien", "🦜", " . n't", "</s>", "<0x41>"]},
        "scores": {"type": "array", "items": {"type": "integer", "minimum": -5, "maximum": 900}, "maxItems": 3},
    },
    "required": ["name", "mood", "scores"],
    "additionalProperties": False,
}
LIST = {"type": "array", "items": {"type": "string", "minLength": 1, "maxLength": 5}, "minItems": 1, "maxItems": 3}


def schema_case(schema):
    return tg.JsonSchema(schema), lambda text: jsonschema.Draft202012Validator(schema).is_valid(json.loads(text))


def regex_case(pattern):
    return tg.Regex(pattern), re.compile(pattern).fullmatch


CASES = {
    "list": schema_case(LIST),
    "any characters": regex_case(r"(?s).{5}"),
    "spaces": regex_case(r" {1,3}[a-z]{2,6} \.  ?[A-Z] "),
    "rare or plain": regex_case(r"(ab?|c\{d|é\x04|e🦜){2,4}"),
    "grammar": (
        tg.Ebnf('root ::= "(" root ")" | [0-9] [0-9]? " + x"'),
        lambda text: re.fullmatch(r"\(*\d\d? \+ x\)*", text) and text.count("(") == text.count(")"),
    ),
}
BEYOND_T5 = {"record": schema_case(RECORD), "split characters": regex_case(r"[一-鿿]{2}[😀-🙏]\t[ꙮ𐍈]")}


@pytest.mark.parametrize(
    ("load", "case"),
    [(load, case) for load in families.ALL for case in (CASES if load is families.t5 else CASES | BEYOND_T5)],
)
def test_decoded_walks_satisfy_the_constraint(load, case):
    family, (constraint, holds) = load(), (CASES | BEYOND_T5)[case]
    compiled, rng = tg.compile(constraint, family.vocabulary), np.random.default_rng(0)
    finished = [token_ids for _ in range(WALKS) if (token_ids := walk(compiled, rng)) is not None]
    assert len(finished) >= WALKS // 2
    for token_ids in finished:
        text = family.continuation(token_ids)
        assert holds(text), text
        # Decoded without its prompt, a text can differ in one way only.
        alone = family.decode(token_ids)
        assert alone == text or (family.marks_first_word and text.startswith(" ") and alone.lstrip() == text.lstrip())


@pytest.mark.parametrize("load", [families.mistral, families.mistral_in_transformers, families.t5])
def test_no_space_mark_comes_before_a_text_that_starts_without_one(load):
    family = load()
    compiled = tg.compile(tg.Choice(["yes", "no"]), family.vocabulary)
    assert not compiled.matcher().accept(family.encode("yes")[0])
    assert family.decode(walk(compiled, np.random.default_rng(0))) in ("yes", "no")


def test_what_a_vocabulary_cannot_spell_is_refused():
    with pytest.raises(tg.UnsupportedFeature, match="no tokens for"):
        tg.compile(tg.JsonSchema(RECORD), families.t5().vocabulary)
