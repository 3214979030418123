"""No library remembers an object's undeclared keys, so the tokens that would repeat one are taken out of its masks."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .matcher import Cursor, LibraryGrammar, Mask, TokenTable
from .schema_graph import Document, Node

_ESCAPES = re.compile(rb'(?:\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+')
_STRING_REST = re.compile(rb'(?:[^"\\]|\\.)*', re.DOTALL)
_STRUCTURE = re.compile(rb'["{}\[\],]')
_TWO_KEYS = re.compile(rb'".*:.*,.*".*"', re.DOTALL)


def with_unique_keys(grammar: LibraryGrammar, document: Document) -> LibraryGrammar:
    """The grammar of `document`, in which no object can have a key twice."""
    if not any(map(_may_take_undeclared_keys, document.nodes())):
        return grammar
    if (tokens := _KEY_TOKENS.get(grammar.table)) is None:
        tokens = _KEY_TOKENS[grammar.table] = _KeyTokens(grammar.table.texts)
    start = _Position(_Container(None, is_object=False, keys=None, suspects=tokens.with_two_keys))
    return replace(grammar, start=lambda: _UniqueKeysCursor(grammar.start(), tokens, [start]))


def _may_take_undeclared_keys(node: Node) -> bool:
    if "type" not in node and not node.keys().isdisjoint(("enum", "$ref", "allOf", "anyOf", "oneOf")):
        return "patternProperties" in node  # The other schemas tell the rest.
    types = node.get("type", ("object", "array"))
    is_open = node.get("additionalProperties") is not False or "patternProperties" in node
    return ("object" in types and is_open) or ("array" in types and "items" not in node)


def _unescaped(text: bytes) -> bytes:
    return _ESCAPES.sub(lambda run: json.loads(b'"%b"' % run[0]).encode(errors="surrogatepass"), text)


class _KeyTokens:
    """The tokens that can end a key, by what they may add to it."""

    def __init__(self, texts: list[bytes]) -> None:
        self.texts = texts
        self.with_quote = [i for i, text in enumerate(texts) if b'"' in text]
        self.with_two_keys = frozenset(i for i in self.with_quote if _TWO_KEYS.search(texts[i]))
        self.by_ending: dict[bytes, list[int]] = {}
        self.by_whole_key: dict[bytes, list[int]] = {}
        for token_id in self.with_quote:
            text = texts[token_id]
            quotes = [quote.start() for quote in re.finditer(b'"', text)]
            for end in quotes:
                self.by_ending.setdefault(_unescaped(text[:end]), []).append(token_id)
            for start, end in combinations(quotes, 2):
                self.by_whole_key.setdefault(_unescaped(text[start + 1 : end]), []).append(token_id)


_KEY_TOKENS: WeakKeyDictionary[TokenTable, _KeyTokens] = WeakKeyDictionary()


class _Keys(NamedTuple):
    """A linked list, so that the positions along a text share it."""

    last: bytes
    earlier: _Keys | None


class _Container(NamedTuple):
    outer: _Container | None
    is_object: bool
    keys: _Keys | None
    suspects: frozenset[int]
    """The tokens that may hold, whole, a key of this object or of one around it."""

    def each_key(self) -> Iterator[bytes]:
        keys = self.keys
        while keys:
            key, keys = keys
            yield key


class _Position(NamedTuple):
    container: _Container
    is_at_key: bool = False
    """Whether the open string, or else the next one, is a key."""
    string: bytes | None = None
    """The open string as it is spelled. Of a value, only an unfinished escape is kept."""

    def after(self, text: bytes, tokens: _KeyTokens) -> _Position | None:
        """None if the text repeats a key. Whether it is JSON is the library's concern."""
        container, is_at_key, string = self
        while text:
            if string is not None:
                text = string + text
                end = _STRING_REST.match(text).end()  # type: ignore[union-attr]
                if text[end : end + 1] != b'"':
                    return _Position(container, is_at_key, text if is_at_key else text[end:])
                if is_at_key:
                    if (key := _unescaped(text[:end])) in container.each_key():
                        return None
                    holders = tokens.by_whole_key.get(key)
                    suspects = container.suspects.union(holders) if holders else container.suspects
                    container = _Container(container.outer, True, _Keys(key, container.keys), suspects)
                is_at_key, string, text = False, None, text[end + 1 :]
            elif found := _STRUCTURE.search(text):
                mark, text = found[0], text[found.end() :]
                if mark == b'"':
                    string = b""
                    continue
                if mark in b"{[":
                    container = _Container(container, mark == b"{", None, container.suspects)
                elif mark in b"}]":
                    container = container.outer or container
                is_at_key = container.is_object and mark in b"{,"
            else:
                break
        return _Position(container, is_at_key, string)

    def suspects(self, tokens: _KeyTokens) -> Iterator[int]:
        """Every token that repeats a key here, and few others."""
        yield from self.container.suspects
        if self.is_at_key and (begun := self.string) is not None and self.container.keys:
            if b"\\" in begun:
                yield from tokens.with_quote
                return
            for key in self.container.each_key():
                if key.startswith(begun):
                    yield from tokens.by_ending.get(key[len(begun) :], ())


class _UniqueKeysCursor(Cursor):
    def __init__(self, inner: Cursor, tokens: _KeyTokens, positions: list[_Position]) -> None:
        self._inner, self._tokens, self._positions = inner, tokens, positions
        self.marks_end = inner.marks_end

    def _after(self, token_id: int) -> _Position | None:
        return self._positions[-1].after(self._tokens.texts[token_id], self._tokens)

    def fill(self, mask: Mask, /) -> None:
        self._inner.fill(mask)
        for token_id in self._positions[-1].suspects(self._tokens):
            if mask.item(token_id >> 5) >> (token_id & 31) & 1 and self._after(token_id) is None:
                mask.view(np.uint32)[token_id >> 5] ^= 1 << (token_id & 31)

    def advance(self, token_id: int, /) -> bool:
        if (position := self._after(token_id)) is None or not self._inner.advance(token_id):
            return False
        self._positions.append(position)
        return True

    def recover(self, history: list[int], token_id: int, /) -> None:
        if self._after(token_id) is not None:  # Otherwise the library never saw the token.
            self._inner.recover(history, token_id)

    def is_complete(self) -> bool:
        return self._inner.is_complete()

    def fork(self) -> _UniqueKeysCursor:
        return _UniqueKeysCursor(self._inner.fork(), self._tokens, self._positions.copy())

    def undo(self, count: int, /) -> bool:
        del self._positions[-count:]
        return self._inner.undo(count)

    def forced_bytes(self) -> bytes:
        return self._inner.forced_bytes()
