"""What a tag needs to know about a vocabulary."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from ...limits import Work
from ..markers import Markers
from ..plan import Leaf, Node, Token, chain
from .fields import Value
from .leaves import OneToken

Name = int | str
"""A token's id or, while there is no vocabulary, its text."""


class Tokens:
    def __init__(self, markers: Markers, work: Work) -> None:
        self.vocabulary = markers._vocabulary
        self.ends: set[Token] = set()
        """The end tokens that the tag has named."""
        self.written: set[str] = set()
        """The fixed texts of the tag."""
        self._markers = markers
        self._work = work
        self._ids: dict[str, int] = {}

    @cached_property
    def specials(self) -> list[Token]:
        """The special tokens that can stand in free text."""
        if (vocabulary := self.vocabulary) is None:
            return []
        ids = sorted(vocabulary.special_ids.difference(vocabulary.eos_ids))
        return [Token(token_id, self.spelling(token_id)) for token_id in ids if vocabulary.tokens[token_id]]

    def pieces(self, text: str) -> list[str | Token]:
        """The text, cut at the names of special tokens."""
        self._work.spend(len(self.specials) // 4 + len(text))
        if not self._markers.is_end(text):
            return self._markers.pieces(text)
        return [self._noted(piece) if isinstance(piece, Token) else piece for piece in self._markers._resolve(text)]

    def literal(self, text: str) -> Node:
        self.written.add(text)
        return chain(*self.pieces(text))

    def spelling(self, name: Name) -> str:
        if isinstance(name, str):
            return name
        return self.vocabulary.tokens[name].decode(errors="replace") if self.vocabulary is not None else ""

    def name(self, value: Value) -> Name:
        vocabulary = self.vocabulary
        if not isinstance(value.data, str | int):
            raise value.error("a token is given by its id or its text")
        if isinstance(value.data, int):
            if value.count() >= (len(vocabulary) if vocabulary is not None else value.count() + 1):
                raise value.error("the vocabulary has no token with this id")
            return value.count()
        text = value.marker()
        if vocabulary is None:
            return text
        if text not in self._ids:
            if (token_id := vocabulary.special_id(text)) is None:
                self._work.spend(len(vocabulary) // 5)
                try:
                    token_id = vocabulary.tokens.index(text.encode())
                except ValueError:
                    raise value.error(f"{text!r} is not one token of the vocabulary") from None
            self._ids[text] = token_id
        return self._ids[text]

    def one(self, name: Name) -> Node:
        if isinstance(name, str):
            return self.literal(name)
        if self.vocabulary is None:
            return Token(name, None)
        if name in self.vocabulary.special_ids:
            return self._noted(Token(name, self.spelling(name)))
        return Leaf(OneToken(frozenset([name])))

    def any_but(self, names: Iterable[Name], place: str) -> Node:
        return Leaf(OneToken(frozenset(name for name in names if isinstance(name, int)), negated=True), place)

    def _noted(self, token: Token) -> Token:
        if self.vocabulary is not None and token.id in self.vocabulary.eos_ids:
            self.ends.add(token)
        return token
