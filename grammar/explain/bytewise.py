"""A constraint followed byte by byte, with no model. What its matcher says is the truth that explanations keep to."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from ..compiler import BYTES, compile, try_on_bytes
from ..constraints import Constraint
from ..engine import Matcher
from ..errors import GrammarError, InvalidGrammar, LimitExceeded
from ..limits import Limits
from ..lookup import default_engine
from ..masks import allowed_ids
from ..vocabulary import Vocabulary, vocabulary_for

_LONGEST_COMPLETION = 1 << 17


class Bytewise:
    """A constraint compiled for the 256 bytes, and for the special tokens of `tokenizer` at their own ids."""

    def __init__(
        self,
        constraint: Constraint,
        tokenizer: object = None,
        engine: str | Sequence[str] | None = None,
        limits: Limits | None = None,
    ) -> None:
        self.constraint = constraint
        self.limits = limits or Limits()
        self.vocabulary, self.first_byte = BYTES, 0
        if tokenizer is not None:
            model = vocabulary_for(tokenizer)
            special = [token if i in model.special_ids else b"" for i, token in enumerate(model.tokens)]
            self.vocabulary = Vocabulary([*special, *BYTES.tokens[:256]], model.eos_ids, model.special_ids)
            self.first_byte = len(special)
        vocabulary = self.vocabulary
        self.names = {vocabulary.tokens[i]: i for i in vocabulary.special_ids.difference(vocabulary.eos_ids)}
        self.names.pop(b"", None)
        self._matcher: Callable[[int | None], Matcher]
        if tokenizer is None and engine is None:  # This way it takes no model's place in the cache.
            self.engine = default_engine()
            try:
                self._matcher = try_on_bytes(self.engine, constraint, self.limits).matcher
            except InvalidGrammar as error:
                if not error.message.startswith("the vocabulary has no such token"):
                    raise
                remedy = "give the model's tokenizer (--model), or put text in quotes"
                raise InvalidGrammar(f"this names a token: {remedy}", error.place) from error
        else:
            compiled = compile(constraint, vocabulary, engine, limits=limits)
            self.engine, self._matcher = compiled.engine, compiled.matcher

    def cursor(self, budget: int | None = None) -> Cursor:
        return Cursor(self, self._matcher(budget))

    def after(self, text: bytes) -> Cursor:
        """A cursor that has read as many whole characters of the text as the constraint allows."""
        cursor = self.cursor()
        cursor.read(text)
        cursor.back_to(len(cursor.text.decode(errors="ignore").encode()))
        return cursor

    def admits(self, text: bytes) -> bool:
        cursor = self.cursor()
        return cursor.read(text) and cursor.can_end()

    def nearly_done(self, text: bytes, slack: int = 0) -> Cursor:
        """A cursor after the text, whose budget leaves it `slack` more bytes than the least that lets it finish."""
        used = self.after(text).steps

        def within(more: int) -> Cursor | None:
            with suppress(GrammarError):
                cursor = self.cursor(used + more + 1)
                return cursor if cursor.read(text) else None
            return None

        too_few, enough = -1, 8
        while within(enough) is None:
            too_few, enough = enough, enough * 2
            if enough > _LONGEST_COMPLETION:
                self.cursor(used + enough)  # An engine without budgets says so.
                raise LimitExceeded(f"no way to finish the text within {_LONGEST_COMPLETION:,} bytes is known")
        while enough - too_few > 1:
            middle = (enough + too_few) // 2
            too_few, enough = (middle, enough) if within(middle) is None else (too_few, middle)
        cursor = within(enough + slack) or within(enough)
        assert cursor is not None
        return cursor


class Cursor:
    """A matcher and its text, in which a special token stands as its name."""

    def __init__(self, grammar: Bytewise, matcher: Matcher) -> None:
        self._grammar = grammar
        self._matcher = matcher
        self._starts: list[int] = []
        self.text = bytearray()

    @property
    def steps(self) -> int:
        return len(self._starts)

    def can_end(self) -> bool:
        return self._matcher.can_end()

    def read(self, text: bytes) -> bool:
        """Go as far into the text as is allowed, and tell whether that was all of it."""
        names, offset = tuple(self._grammar.names), 0
        while offset < len(text):
            piece = text[offset : offset + 1]
            if text.startswith(names, offset):
                name = max((name for name in names if text.startswith(name, offset)), key=len)
                piece = name if self._matcher.accept(self._grammar.names[name]) else piece
            if piece not in self._grammar.names and not self._matcher.accept(self._grammar.first_byte + piece[0]):
                return False
            self._starts.append(len(self.text))
            self.text += piece
            offset += len(piece)
        return True

    def take(self, text: bytes) -> bool:
        """Read all of the text, or none of it."""
        length = len(self.text)
        if not (is_read := self.read(text)):
            self.back_to(length)
        return is_read

    def allows(self, text: bytes) -> bool:
        length = len(self.text)
        is_read = self.read(text)
        self.back_to(length)
        return is_read

    def back_to(self, length: int) -> None:
        steps = self.steps
        while len(self.text) > length:
            del self.text[self._starts.pop() :]
        self._matcher.rollback(steps - self.steps)

    def allowed(self) -> list[bytes]:
        """The bytes, and the names of the special tokens, that may come next."""
        vocabulary = self._grammar.vocabulary
        mask = np.zeros(vocabulary.mask_words, np.int32)
        self._matcher.fill_mask(mask)
        ids = allowed_ids(mask).tolist()
        return [piece for i in ids if i not in vocabulary.eos_ids and (piece := vocabulary.tokens[i])]

    def forced_after(self, piece: bytes, most: int = 40) -> bytes:
        """An allowed piece, and what must follow it."""
        length, only = len(self.text), [piece]
        while len(only) == 1 and len(self.text) - length < most and self.take(only[0]):
            only = [] if self.can_end() else self.allowed()
        text = bytes(self.text[length:])
        self.back_to(length)
        return text
