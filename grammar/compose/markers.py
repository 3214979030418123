"""Which parts of a marker are special tokens."""

from __future__ import annotations

import re

from ..errors import InvalidGrammar
from ..vocabulary import Vocabulary
from .plan import Token
from .values import Marker, Special

_TOKEN_SHAPED = re.compile(r"<[^<>\s]+>|\[/?[A-Z_]+\]")


class Markers:
    """Cuts markers into special tokens and text. Added tokens that match text need no care: they are text.

    Without a vocabulary a marker is all text or, with `guess`, what looks like a special token is taken for one.
    """

    def __init__(self, vocabulary: Vocabulary | None, *, guess: bool = False) -> None:
        self._vocabulary = vocabulary
        self._ids = vocabulary._special_ids_by_name if vocabulary is not None else {}
        self._guess = guess
        self._cut: dict[str, list[str | Token]] = {}
        self._seen: set[Token] = set()
        self.inside_leaves: set[int] = set()
        """The special tokens that a leaf holds. Leaves are parsed as text, so these must be spelled out."""

    def pieces(self, marker: Marker) -> list[str | Token]:
        pieces = self._resolve(marker)
        self._seen.update(piece for piece in pieces if isinstance(piece, Token))
        if self.is_end(marker):
            raise InvalidGrammar(f"{marker!r} holds an end token, which can only follow the whole output")
        return pieces

    def note_inside_leaf(self, text: str) -> None:
        tokens = [piece for piece in self._resolve(text) if isinstance(piece, Token)]
        self._seen.update(tokens)
        self.inside_leaves.update(token.id for token in tokens if token.id is not None)

    def is_end(self, marker: Marker) -> bool:
        """Whether writing the marker would end the generation."""
        eos_ids = self._vocabulary.eos_ids if self._vocabulary is not None else ()
        return any(isinstance(piece, Token) and piece.id in eos_ids for piece in self._resolve(marker))

    def is_text(self, marker: Marker) -> bool:
        """Whether the marker holds no special token, so that other text can spell it."""
        return not any(isinstance(piece, Token) for piece in self.pieces(marker))

    def any_in(self, text: str) -> bool:
        """Whether the text spells a special token of a marker that was cut so far."""
        return any(token.text in text for token in self._seen if token.text)

    def _resolve(self, marker: Marker) -> list[str | Token]:
        name = marker.token if isinstance(marker, Special) else marker
        if isinstance(name, int):
            return [self._by_id(name)]
        if name not in self._cut:
            self._cut[name] = self._by_text(name)
        return self._cut[name]

    def _by_id(self, token_id: int) -> str | Token:
        vocabulary = self._vocabulary
        if vocabulary is None:
            return Token(token_id, None)
        if token_id not in vocabulary.special_ids:
            raise InvalidGrammar(f"token {token_id} is not a special token of this vocabulary; give its text instead")
        return Token(token_id, vocabulary.decode([token_id], special=True))

    def _by_text(self, text: str) -> list[str | Token]:
        names = _TOKEN_SHAPED.findall(text) if self._guess else [name for name in self._ids if name in text]
        if not names:
            return [text]
        longest_first = "|".join(map(re.escape, sorted(set(names), key=len, reverse=True)))
        cut = re.split(f"({longest_first})", text)
        return [Token(self._ids.get(piece), piece) if index % 2 else piece for index, piece in enumerate(cut) if piece]
