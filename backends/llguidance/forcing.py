"""Every spelling of forced text, in a grammar whose forcing is on.

Where only one text can follow, llguidance tokenizes it. If a token is allowed that starts within the last few tokens
and runs past their end, it leaves those tokens open. Of the rest it allows only the first, which would block the
model's own spelling. A Lark grammar can turn that off, but reading any Lark costs over half of an ordinary schema's
compile. So a schema goes in bare, and the tokens that it lost are put back here.
"""

from __future__ import annotations

import re
from ctypes import addressof
from functools import lru_cache, partial
from typing import Any, NamedTuple

from tabby_grammar.errors import GrammarError
from tabby_grammar.vocabulary import Vocabulary
from tabby_grammar.vocabulary.prefixes import PrefixIndex

from ..libraries.matcher import Mask
from .cursor import MatcherCursor, first_byte

_CONTROL_BYTES = [bytes([byte]) for byte in range(0x20) if byte not in b"\t\n\r"]
# llguidance spells broken UTF-8 itself, and skips a byte that has no token.
_TEXT_BYTES = [bytes([byte]) for byte in (*range(0x20, 0xC0), *range(0xC2, 0xF1))]
_INTERRUPT = re.compile(r"panic: [^{]*PyErr \{ type: <class 'KeyboardInterrupt'>")
_MOST_PLANS = 2048
_TOKENS_LEFT_OPEN = 4


class _Plan(NamedTuple):
    """How to mend the mask at one forced text."""

    starts: list[tuple[int, int]]
    """The word and bit of each token that spells the start of the text."""
    longer: tuple[int, ...] | None
    """The tokens that run past its end and have to be tried. None if llguidance has tried them."""


class ForcedText:
    """What a vocabulary needs for that, including the tokenizer that llguidance is given."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._index = index = PrefixIndex(vocabulary)
        everything = b"".join(index.ids)
        loners = (byte for byte in _CONTROL_BYTES if byte in index.ids and everything.count(byte) == 1)
        self._filler = index.ids.get(next(loners, b""))
        self.is_usable = self._filler is not None and all(byte in index.ids for byte in _TEXT_BYTES)
        self.enough = index.longest + 1
        """No byte of a forced text beyond this many bears on the next token."""
        self.plan = lru_cache(_MOST_PLANS)(partial(_plan, index))

    def tokenize(self, text: bytes) -> list[int]:
        """The text as one token, or else a filler that no JSON holds and no token runs past.

        Thousands of tokens can run past a text as short as one token, and llguidance tries those far faster than we
        could. The filler makes it give up at once on any other text.
        """
        token_id = self._index.ids.get(text, self._filler)
        return [] if token_id is None else [token_id]

    def byte_tokens(self, text: bytes) -> list[int] | None:
        try:
            return [self._index.ids[bytes([byte])] for byte in text]
        except KeyError:
            return None


def _plan(index: PrefixIndex, forced: bytes) -> _Plan:
    starts = [_position(token_id) for token_id in index.prefixes_of(forced)]
    return _Plan(starts, None if _is_tried(index, forced) else tuple(index.extensions_of(forced)))


def _is_tried(index: PrefixIndex, forced: bytes) -> bool:
    """Whether llguidance spells the text in so few tokens, none the filler, that it can leave them all open.

    It asks our tokenizer for the whole characters, and takes up to a token for each byte of a split one.
    """
    if len(forced) > index.longest:
        return False  # This may be only the start of the text.
    if forced.isascii():
        return forced in index.ids
    whole = forced.decode(errors="ignore").encode()
    before, _, after = forced.partition(whole) if whole else (forced, b"", b"")
    pieces = [bytes([byte]) for byte in before + after] + [whole] * bool(whole)
    return len(pieces) <= _TOKENS_LEFT_OPEN and all(piece in index.ids for piece in pieces)


def _position(token_id: int) -> tuple[int, int]:
    bit = 1 << (token_id & 31)
    return token_id >> 5, -bit if bit >> 31 else bit


class ForcingCursor(MatcherCursor):
    def __init__(self, root: Any, text: ForcedText) -> None:
        self._text = text
        self._was_interrupted = False
        super().__init__(root)

    def fill(self, mask: Mask, /) -> None:
        # Before asking for the forced text: this call finds it too, and lets other threads run meanwhile.
        self._compute(addressof(first_byte(mask)), mask.nbytes)
        if self._is_error():
            raise self._failure()
        if forced := self._matcher.compute_ff_bytes():
            starts, longer = self._text.plan(forced[: self._text.enough])
            if longer is not None:
                mask.fill(0)
                if longer or not starts:
                    starts = starts + self._allowed(longer, are_needed=not starts)
            words = mask.data.cast("B").cast("i")  # A buffer that names its byte order cannot be indexed.
            for word, bit in starts:
                words[word] |= bit

    def _allowed(self, token_ids: tuple[int, ...], *, are_needed: bool) -> list[tuple[int, int]]:
        validate = self._matcher.validate_tokens
        found = [_position(token_id) for token_id in token_ids if validate([token_id])]
        if self._is_error():
            raise self._failure()
        if are_needed and not found:
            raise GrammarError("llguidance reached a dead end: no token spells what has to follow")
        return found

    def _failure(self) -> GrammarError:
        # A signal's handler can run in our tokenizer, and llguidance makes a panic of what it raises.
        if not self._was_interrupted and _INTERRUPT.match(self._matcher.get_error()):
            self._was_interrupted = True
            raise KeyboardInterrupt
        return super()._failure()

    def undo(self, count: int, /) -> bool:
        if not super().undo(count):
            return False
        # A mask at forced text does not displace the one that it keeps, so another is computed past that text.
        if forced := self._matcher.compute_ff_bytes():
            ids = self._text.byte_tokens(forced)
            if ids is None or not self._matcher.consume_tokens(ids):
                return False
            self._matcher.compute_bitmask()
            return bool(self._matcher.rollback(len(ids)))
        return True
