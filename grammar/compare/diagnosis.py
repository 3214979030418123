"""Why an engine blocked a text, and where two engines' masks differ by more than whitespace."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import combinations
from typing import Any

import numpy as np

from ..constraints import Constraint, JsonSchema
from ..errors import GrammarError
from ..masks import unpack
from ..vocabulary import Vocabulary
from .bench import as_text
from .findings import CAUSES, Difference
from .rewriting import in_schema_order, laid_out, opening_of_string, without_undeclared_keys
from .tokenizing import Speller

_EXAMPLE_TOKENS = 8
RemoteBench = Callable[..., Any]
"""Calls a method of one engine's `Bench` by name."""


def cause_of_block(bench: RemoteBench, constraint: JsonSchema, text: str, stop: int, spell: Speller) -> list[str]:
    """The fewest of `CAUSES` without which this engine can generate the text that it left at `stop`, if any do."""
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return []
    pruned, first_undeclared_value = without_undeclared_keys(text, constraint.schema)
    for causes in (chosen for size in range(len(CAUSES)) for chosen in combinations(CAUSES, size + 1)):
        texts, relaxed = {text}, copy(constraint)
        if "undeclared keys" in causes:
            vars(relaxed)["extra_keys"] = True
            # Some engines take them under no option. One that got as far as the value objects to something else.
            if stop <= first_undeclared_value:
                texts.add(pruned)
        if "key order" in causes:
            texts = {in_schema_order(text, constraint.schema) for text in texts}
        if "whitespace" in causes:
            texts = {laid_out(text, gap) for text in texts for gap in (" ", "")}
        try:
            if any(bench("can_generate", relaxed, ids) for ids in map(spell, texts) if ids is not None):
                return list(causes)
        except GrammarError:
            continue
    return []


def first_difference(
    benches: dict[str, RemoteBench], constraint: Constraint, vocabulary: Vocabulary, prefixes: Iterator[list[int]]
) -> Difference | None:
    """The first of the prefixes after which two engines disagree on more than the whitespace between JSON's tokens."""
    (one, ours), (other, theirs) = benches.items()
    for ids in prefixes:
        text = as_text(vocabulary, ids)
        our_mask, their_mask = (unpack(bench("mask_after", constraint, ids)) for bench in (ours, theirs))
        sides = []
        for extra, stricter in ((our_mask & ~their_mask, theirs), (their_mask & ~our_mask, ours)):
            tokens = np.flatnonzero(extra).tolist()
            if isinstance(constraint, JsonSchema) and (squeezed := _without_whitespace(vocabulary, tokens, text)):
                admitted = stricter("admitted_after", constraint, ids, set(squeezed.values()))
                tokens = [token for token in tokens if squeezed.get(token) not in admitted]
            sides.append(tokens)
        left, right = sides
        if left or right:
            examples = (_examples(vocabulary, left), _examples(vocabulary, right))
            return Difference((one, other), len(ids), text, (len(left), len(right)), examples)
    return None


def _without_whitespace(vocabulary: Vocabulary, tokens: Sequence[int], before: str) -> dict[int, bytes]:
    """What is left of each token that has whitespace outside strings."""
    opening = opening_of_string(before)
    texts = {token: opening + as_text(vocabulary, [token]) for token in tokens}
    return {
        token: squeezed[len(opening) :].encode(errors="surrogateescape")
        for token, text in texts.items()
        if (squeezed := laid_out(text, "")) != text
    }


def _examples(vocabulary: Vocabulary, ids: list[int]) -> list[str]:
    chosen = sorted(ids, key=lambda i: (i not in vocabulary.eos_ids, vocabulary.tokens[i].isspace()))
    return [as_text(vocabulary, [i]) or f"<token {i}>" for i in chosen[:_EXAMPLE_TOKENS]]
