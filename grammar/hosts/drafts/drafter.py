"""The draft of one sequence: text guessed piece by piece while the chance of all of it stays good, then spelled."""

from __future__ import annotations

from collections.abc import Sequence

from ...engine import Matcher
from ...vocabulary import Vocabulary
from ...vocabulary.encoders import Encoder
from .copies import WINDOW
from .guesses import Guess, Guesser
from .odds import Odds
from .outline import AFTER_VALUE, OUTSIDE, Habits, Place, read_on
from .outlook import Outlook, look_from
from .spelling import Speller

LEAST_CHANCE = 0.35
"""Text is drafted while all of it is right at least this often."""


class Drafter:
    """Learns from one sequence alone, which may grow between drafts but not shrink."""

    def __init__(self, vocabulary: Vocabulary, encode: Encoder | None, prompt: bytes, prefix: bytes) -> None:
        self.tokens_read = 0
        self._vocabulary = vocabulary
        self._speller = Speller(vocabulary, encode)
        self._text = bytearray(prompt[-WINDOW:] + b"\0")
        self._output_start = len(self._text)
        self._text += prefix
        self._place = Place(OUTSIDE, None, self._output_start, 0)
        self._habits = Habits()
        self._odds = Odds()
        self._unjudged: list[tuple[int, list[Guess]]] = []
        """The guesses of the latest draft, each after so many bytes of `_guessed`."""
        self._guessed = b""

    def draft(self, matcher: Matcher, tokens: Sequence[int], count: int) -> list[int]:
        """What may follow the tokens, all of which the matcher has accepted."""
        self._catch_up(tokens)
        size = len(self._text)
        guesser = Guesser(self._text, self._output_start, self._habits, look_from(matcher, self._vocabulary))
        try:
            forced, likely = self._guess(guesser, count)
        finally:
            self._guessed = bytes(self._text[size:])
            del self._text[size:]
        if not likely:
            return []
        # The text past the likely part is spelled too, since the token that spans the border must be left out.
        spelled = self._speller.after(tokens, self._guessed)
        if spelled is None:
            # Had the model meant this text, it would have ended its last token elsewhere.
            spelled, likely = self._speller.alone(self._guessed) if forced else [], forced
        draft, trial = [], matcher.clone()
        for token in spelled[:count]:
            likely -= len(self._vocabulary.tokens[token])
            if likely < 0 or token in self._vocabulary.eos_ids or not trial.accept(token):
                break
            draft.append(token)
        return draft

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

    def _guess(self, guesser: Guesser, count: int) -> tuple[int, int]:
        """Add a guess to the text. Returns how many of its bytes are forced, and how many are likely."""
        text, place = self._text, self._place
        start, chance = len(text), 1.0
        outlook = guesser.look_past(b"")
        if outlook is None:
            return 0, 0
        text += outlook[0]
        forced = likely = len(outlook[0])
        for _ in range(2 * count + 2):  # A token is seldom more than two pieces.
            likely = len(text) - start
            place = read_on(place, text, None)
            best = self._best(guesser, place, outlook, likely)
            if best is None:
                text += b"a" if b"a" in outlook[1] else outlook[1][-1:]
                break
            piece, piece_chance, outlook = best
            text += piece + outlook[0]
            chance *= piece_chance
            if chance < LEAST_CHANCE:
                break
            if not piece:
                place = Place(AFTER_VALUE, place.container, len(text) - len(outlook[0]), 0)
        return forced, likely

    def _best(
        self, guesser: Guesser, place: Place, outlook: Outlook, offset: int
    ) -> tuple[bytes, float, Outlook] | None:
        """The likeliest piece that the grammar allows, its chance, and the outlook after it."""
        odds = self._odds
        for guesses in guesser.at(place, outlook):
            if len(guesses) > 1:
                guesses.sort(key=lambda guess: -odds[guess[1]])
            for rank, (piece, kind) in enumerate(guesses):
                if (after := guesser.look_past(piece)) is not None:
                    self._unjudged.append((offset, guesses[rank:]))
                    return piece, odds[kind], after
        return None
