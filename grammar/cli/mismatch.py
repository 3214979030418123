"""Where a text leaves a constraint, and what could have come there."""

from __future__ import annotations

from itertools import groupby
from unicodedata import combining

import numpy as np

from ..compiler import CompiledGrammar
from ..engine import Matcher
from ..syntax.source import error_at
from ..vocabulary import Vocabulary

_MOST_CONTINUATIONS = 8
_LONGEST_CONTINUATION = 40


def with_every_byte(model: Vocabulary | None) -> Vocabulary:
    """A vocabulary of the model's special tokens, at their own ids, that ends with the 256 single bytes."""
    model = model or Vocabulary([b""], eos_ids=[0])
    special = [token if i in model.special_ids else b"" for i, token in enumerate(model.tokens)]
    return Vocabulary([*special, *(bytes([byte]) for byte in range(256))], model.eos_ids, model.special_ids)


def find_mismatch(compiled: CompiledGrammar, text: bytes) -> str | None:
    """None if the text matches, else its place and what was expected. The vocabulary is from `with_every_byte`."""
    vocabulary, matcher = compiled.vocabulary, compiled.matcher()
    names = {vocabulary.tokens[i]: i for i in vocabulary.special_ids.difference(vocabulary.eos_ids)}
    named = tuple(filter(None, names))
    offset = 0
    while offset < len(text):
        if text.startswith(named, offset):
            name = max((name for name in named if text.startswith(name, offset)), key=len)
            if matcher.accept(names[name]):
                offset += len(name)
                continue
        if not matcher.accept(len(vocabulary) - 256 + text[offset]):
            break
        offset += 1
    if offset == len(text) and matcher.can_end():
        return None

    before = text[:offset].decode(errors="ignore")
    matcher.rollback(offset - len(before.encode()))  # to the start of a character
    whole = text.decode(errors="replace")
    found = _quoted(whole[len(before)]) if len(whole) > len(before) else "the end of the text"
    return str(error_at(whole, len(before), f"expected {_expected(matcher, vocabulary)}, but found {found}"))


def _expected(matcher: Matcher, vocabulary: Vocabulary) -> str:
    allowed = _allowed(matcher, vocabulary)
    special = [i for i in allowed if i in vocabulary.special_ids]
    ordinary = [i for i in allowed if i not in vocabulary.special_ids]
    if len(ordinary) <= _MOST_CONTINUATIONS:
        starts = [_continuation(matcher, vocabulary, i).decode(errors="ignore") for i in ordinary]
        options = [_quoted(start) for start in starts if start]
    else:
        starts = [vocabulary.tokens[i].decode(errors="ignore") for i in ordinary]
        options = _ranges([start for start in starts if start])
    if not all(starts):
        options.append("certain non-ASCII characters")
    options += (vocabulary.decode([i], special=True) for i in special if i not in vocabulary.eos_ids)
    if matcher.can_end():
        options.append("the end of the text")
    return " or ".join(filter(None, [", ".join(options[:-1]), *options[-1:]]))


def _allowed(matcher: Matcher, vocabulary: Vocabulary) -> list[int]:
    mask = np.zeros(vocabulary.mask_words, np.int32)
    matcher.fill_mask(mask)
    return [int(i) for i in np.flatnonzero(np.unpackbits(mask.astype("<i4").view(np.uint8), bitorder="little"))]


def _continuation(matcher: Matcher, vocabulary: Vocabulary, token_id: int) -> bytes:
    """The token's byte, and those that must follow it."""
    matcher, text, only = matcher.clone(), b"", [token_id]
    while len(only) == 1 and only[0] not in vocabulary.special_ids and len(text) < _LONGEST_CONTINUATION:
        matcher.accept(only[0])
        text += vocabulary.tokens[only[0]]
        only = _allowed(matcher, vocabulary)
    return text


def _ranges(characters: list[str]) -> list[str]:
    """Sorted characters, with each run of more than three as a range."""
    options = []
    for _, group in groupby(enumerate(characters), key=lambda pair: ord(pair[1]) - pair[0]):
        run = [repr(character) for _, character in group]
        options += [f"{run[0]} to {run[-1]}"] if len(run) > 3 else run
    return options


def _quoted(text: str) -> str:
    """Combining marks are escaped, or the two spellings of an accented letter would look alike."""
    return "".join(ascii(character)[1:-1] if combining(character) else character for character in repr(text))
