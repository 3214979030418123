"""The draft of one sequence: text guessed piece by piece while the chance of all of it stays good, then spelled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ...engine import Matcher
from ...vocabulary import Vocabulary
from ...vocabulary.encoders import Encoder
from .copies import WINDOW
from .guesses import Guess, Guesser
from .odds import Odds
from .outline import AFTER_VALUE, OUTSIDE, Habits, Place, read_on
from .outlook import Outlook, look_from
from .spelling import CONTEXT_TOKENS, Speller

LEAST_CHANCE = 0.45
"""Text is drafted while all of it is right at least this often."""
# Generous bounds, which only keep a draft from guessing far more text than it can use.
_PIECES_A_TOKEN = 2
_BYTES_A_TOKEN = 12


class _Run(NamedTuple):
    """Guessed text, how many of its bytes are forced and how many are likely, and the whole token after it."""

    text: bytes
    forced: int
    likely: int
    marker: int | None


class Drafter:
    """Learns from one sequence alone, which may grow between drafts but not shrink."""

    def __init__(
        self, vocabulary: Vocabulary, encode: Encoder | None, prompt: str | Sequence[int], prefix: str
    ) -> None:
        self.tokens_read = 0
        self._vocabulary = vocabulary
        self._speller = Speller(vocabulary, encode)
        self._text = bytearray(_bytes_of(prompt[-WINDOW:], vocabulary)[-WINDOW:] + b"\0")
        self._output_start = len(self._text)
        self._text += prefix.encode()
        self._place = Place(OUTSIDE, None, self._output_start, 0)
        self._habits = Habits()
        self._odds = Odds()
        self._unjudged: list[tuple[int, list[Guess]]] = []
        """The guesses of the latest draft, each after so many bytes of `_guessed`."""
        self._guessed = b""
        self._draft_start = 0
        self._chance = 1.0
        """That all of the draft in progress is right."""

    def draft(self, matcher: Matcher, tokens: Sequence[int], count: int) -> list[int]:
        """What may follow the tokens, all of which the matcher has accepted."""
        self._catch_up(tokens)
        self._draft_start, self._chance = len(self._text), 1.0
        try:
            return self._draft(matcher, tokens[-CONTEXT_TOKENS:], count)
        finally:
            self._guessed = bytes(self._text[self._draft_start :])
            del self._text[self._draft_start :]

    def _draft(self, matcher: Matcher, context: Sequence[int], count: int) -> list[int]:
        draft: list[int] = []
        while len(draft) < count:
            run = self._guess(matcher, count - len(draft))
            if not (spelled := self._spell(run, [*context, *draft])):
                break
            if not draft:
                matcher = matcher.clone()
            # Only the matcher knows of token budgets, and of tokens that are not their text.
            for token in spelled[: count - len(draft)]:
                if token in self._vocabulary.eos_ids or not matcher.accept(token):
                    return draft
                draft.append(token)
            if draft[-1] != run.marker:
                break
            self._text += self._vocabulary.tokens[draft[-1]]
        return draft

    def _spell(self, run: _Run, context: Sequence[int]) -> list[int]:
        text, forced, likely, marker = run
        if not likely:
            return [] if marker is None else [marker]
        # The text past the likely part is spelled too, since the token that spans the border must be left out.
        spelled = self._speller.after(context, text)
        if spelled is None:
            # Had the model meant this text, it would have ended its last token elsewhere.
            spelled, likely = self._speller.alone(text) if forced else [], forced
        length = 0
        for position, token in enumerate(spelled):
            length += len(self._vocabulary.tokens[token])
            if length > likely:
                return spelled[:position]
        return [*spelled, marker] if marker is not None and length == len(text) else spelled

    def _catch_up(self, tokens: Sequence[int]) -> None:
        pieces = self._vocabulary.tokens
        written = b"".join([pieces[token] for token in tokens[self.tokens_read :]])
        self.tokens_read = len(tokens)
        self._text += written
        self._place = read_on(self._place, self._text, self._habits)
        for offset, guesses in self._unjudged:
            following = written[offset:]
            if not following or not written.startswith(self._guessed[:offset]):
                break
            for piece, kind in guesses:
                if not piece:
                    self._odds.record(kind, following[0] in b",]} \r\n")
                elif following.startswith(piece):
                    self._odds.record(kind, True)
                elif not piece.startswith(following):
                    self._odds.record(kind, False)
        self._unjudged.clear()

    def _guess(self, matcher: Matcher, count: int) -> _Run:
        """Add about `count` tokens' worth to the text, or less."""
        text, place = self._text, self._place
        start, marker = len(text), None
        guesser = Guesser(text, self._output_start, self._habits, look_from(matcher, self._vocabulary))
        if (outlook := guesser.look_past(b"")) is None:
            return _Run(b"", 0, 0, None)
        text += outlook.forced
        forced = likely = len(outlook.forced)
        for _ in range(_PIECES_A_TOKEN * (count + 1)):
            likely = len(text) - start
            if outlook.marker is not None and not outlook.can_end and not outlook.allowed.strip():
                marker = outlook.marker
                break
            place = read_on(place, text, None)
            if likely > _BYTES_A_TOKEN * count or not (best := self._best(guesser, place, outlook)):
                text += b"a" if b"a" in outlook.allowed else outlook.allowed[-1:]  # Something to span the border.
                break
            piece, chance, outlook = best
            text += piece + outlook.forced
            self._chance *= chance
            if self._chance < LEAST_CHANCE:
                break
            if not piece:
                place = Place(AFTER_VALUE, place.container, len(text) - len(outlook.forced), 0)
        return _Run(bytes(text[start:]), forced, likely, marker)

    def _best(self, guesser: Guesser, place: Place, outlook: Outlook) -> tuple[bytes, float, Outlook] | None:
        """The likeliest piece that the grammar allows, its chance, and the outlook after it."""
        odds = self._odds
        for guesses in guesser.at(place, outlook):
            if len(guesses) > 1:
                guesses.sort(key=lambda guess: -odds[guess[1]])
            for rank, (piece, kind) in enumerate(guesses):
                if (after := guesser.look_past(piece)) is not None:
                    self._unjudged.append((len(self._text) - self._draft_start, guesses[rank:]))
                    return piece, odds[kind], after
        return None


def _bytes_of(prompt: str | Sequence[int], vocabulary: Vocabulary) -> bytes:
    if isinstance(prompt, str):
        return prompt.encode(errors="replace")
    pieces, size = vocabulary.tokens, len(vocabulary)  # Hosts stand in for images with ids beyond the vocabulary.
    return b"".join([pieces[token] for token in prompt if 0 <= token < size])
