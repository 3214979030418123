"""Markers, keys and strings outside JSON, as symbols."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from tabby_grammar.compose.markers import Markers
from tabby_grammar.compose.plan import WHITESPACE
from tabby_grammar.compose.tools.arguments import GAP
from tabby_grammar.errors import UnsupportedFeature
from tabby_grammar.syntax import charsets

from .._kernel import ANY_TEXT, Builder
from .embedded_grammars import with_escapes, without_text

CONTROLS = "".join(map(chr, range(0x20)))


class Language(NamedTuple):
    handle: int


Part = str | Language | int
"""A marker, which may hold special tokens or be a gap; a language; or a symbol."""

Content = Language | int
"""What a string's text may be: a language, or the symbol of a grammar."""


class Speller:
    def __init__(self, builder: Builder, markers: Markers, longest_gap: int) -> None:
        self._builder = builder
        self._markers = markers
        self._gap = builder.repeat(builder.literals(WHITESPACE), 0, longest_gap)
        self._joined: dict[tuple[Part, ...], int] = {}
        self._free_of: dict[str, int] = {}
        self._escapes: dict[tuple[str, bool], list[tuple[int, int]]] = {}

    def join(self, *parts: Part) -> int:
        """The parts in a row. Neighbouring texts become one terminal."""
        if parts not in self._joined:
            builder = self._builder
            builder.spend(10 * len(parts))
            symbols: list[int] = []
            for is_text, run in groupby(self._cut(parts), lambda part: isinstance(part, Language)):
                handles = [part.handle if isinstance(part, Language) else part for part in run]
                symbols += [builder.text(builder.concat(handles))] if is_text else handles
            self._joined[parts] = symbols[0] if len(symbols) == 1 else builder.sequence(symbols)
        return self._joined[parts]

    def _cut(self, parts: Iterable[Part]) -> Iterator[Language | int]:
        for part in parts:
            if not isinstance(part, str):
                yield part
            elif part == GAP:
                yield Language(self._gap)
            elif part:
                for piece in self._markers.pieces(part):
                    if isinstance(piece, str):
                        yield self.literal(piece)
                    else:
                        assert piece.id is not None
                        yield self._builder.token(piece.id)

    def literal(self, text: str) -> Language:
        """Text of the user's, which is never a special token."""
        return Language(self._builder.literals([text]))

    def last_text(self, marker: str) -> list[str]:
        """The text that the marker ends with, unless that is a special token."""
        return [piece for piece in self._markers.pieces(marker)[-1:] if isinstance(piece, str)]

    def keys(self, language: int, without: str, longest: int | None = None) -> int:
        """The keys that are not empty and have none of some characters. With a greatest length, they are ASCII."""
        builder = self._builder
        unwanted = [(ord(char), ord(char)) for char in CONTROLS + without] + ([(0x7F, 0x10FFFF)] if longest else [])
        plain = builder.repeat(builder.chars(charsets.inverted(charsets.merged(unwanted))), 1, longest)
        return plain if language == ANY_TEXT else builder.intersect([plain, language])

    def free_of(self, stop: str) -> int:
        """The texts in which `stop`, written after them, is the first."""
        if stop not in self._free_of:
            builder = self._builder
            unwanted = [builder.concat([ANY_TEXT, builder.literals([stop]), ANY_TEXT])]
            unwanted += [builder.concat([ANY_TEXT, builder.literals([stop[:-size]])]) for size in borders(stop)]
            self._free_of[stop] = builder.complement(builder.union(unwanted))
        return self._free_of[stop]

    def raw(self, content: Content, closer: str, *, may_be_none: bool = False) -> Content:
        """The content, less what holds the closer."""
        builder = self._builder
        if not isinstance(content, Language):
            return without_text(builder, content, closer)
        if content.handle == ANY_TEXT:
            return Language(self.free_of(closer))
        language = builder.intersect([content.handle, self.free_of(closer)])
        if not may_be_none and builder.is_empty(language) and not builder.is_empty(content.handle):
            raise UnsupportedFeature(f"every string that is allowed here holds {closer!r}, which would end it")
        return Language(language)

    def not_begun_by(self, texts: Sequence[str]) -> int:
        builder = self._builder
        return builder.complement(builder.concat([builder.literals(texts), ANY_TEXT]))

    def not_beginning(self, content: Content, texts: Sequence[str]) -> Content:
        builder = self._builder
        if isinstance(content, Language):
            return Language(builder.intersect([content.handle, self.not_begun_by(texts)]))
        for text in texts:
            content = without_text(builder, content, text)
        return content

    def maybe_padded(self, text: Language, padding: str) -> Language:
        """Where the padding is missing, the text does not have it there either, so that it is read in one way."""
        builder = self._builder
        pad = builder.literals([padding])
        unpadded = [builder.complement(builder.concat(parts)) for parts in ([ANY_TEXT, pad], [pad, ANY_TEXT])]
        ended = builder.union([builder.concat([text.handle, pad]), builder.intersect([text.handle, unpadded[0]])])
        return Language(builder.union([builder.concat([pad, ended]), builder.intersect([ended, unpadded[1]])]))

    def escaped(self, content: Content, quote: str, *, is_json: bool) -> Content:
        """The content with backslash escapes. Templates for Python escape nothing, so there a line may also break."""
        if (quote, is_json) not in self._escapes:
            spellings = {char: [json.dumps(char)[1:-1]] for char in CONTROLS + "\\"}
            if not is_json:
                spellings = {char: [*ways, f"\\x{ord(char):02x}"] for char, ways in spellings.items()}
                spellings |= {char: [char, "\\" + letter] for char, letter in zip("\n\t\"'", "nt\"'", strict=True)}
            spellings[quote] = ["\\" + quote]
            literals = self._builder.literals
            self._escapes[quote, is_json] = [(ord(char), literals(ways)) for char, ways in spellings.items()]
        escapes = self._escapes[quote, is_json]
        if isinstance(content, Language):
            return Language(self._builder.escaped(content.handle, escapes))
        return with_escapes(self._builder, content, escapes)


def borders(text: str) -> list[int]:
    """The lengths at which the text ends as it begins."""
    return [size for size in range(1, len(text)) if text.endswith(text[:size])]
