"""The process's cache of vocabularies, each engine's data for them, and compiled grammars."""

from __future__ import annotations

import operator
import os
import sys
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .lru import Lru
from .table import Vocabulary
from .tokenizer_files import locate, read_location
from .tokenizer_objects import read_object


@dataclass(frozen=True, kw_only=True)
class CacheInfo:
    """The registry's counts since the process began, its contents, and its bounds."""

    hits: int
    misses: int
    grammars: int
    nbytes: int
    vocabulary_hits: int
    vocabulary_misses: int
    vocabularies: int
    max_grammars: int
    max_bytes: int
    max_vocabularies: int


class _Shelf:
    """Each engine's data for one vocabulary."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.prepared: Lru[str, Any] = Lru(sys.maxsize)


class _Anchor:
    """Lives and dies with a tokenizer that cannot be weakly referenced itself."""


class _WeakIdentity(weakref.ref[Any]):
    """A weak key that goes by identity, since tokenizers may be unhashable or compare equal."""

    __slots__ = ("_hash",)

    def __init__(self, target: object, callback: Callable[[Any], object]) -> None:
        self._hash = id(target)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _WeakIdentity) and self() is other() is not None


class Registry:
    """Dropping a vocabulary drops all that was built for it. Whoever still holds a grammar can go on using it."""

    def __init__(self) -> None:
        # The shelves' bound and order rule the vocabularies too: each has a shelf, and goes when that does.
        self._vocabularies: Lru[tuple[Hashable, Hashable], Vocabulary] = Lru(sys.maxsize, on_drop=self._drop_shelf)
        self._shelves: Lru[Vocabulary, _Shelf] = Lru(8, on_drop=self._forget)
        self._grammars: Lru[tuple[Any, ...], Any] = Lru(64, 256 << 20, weigh=operator.methodcaller("nbytes"))

    def vocabulary(self, source: object, eos_ids: tuple[int, ...] | None) -> Vocabulary:
        identity = self._identify(source)

        def read() -> Vocabulary:
            self._drop_collected()
            draft = read_location(identity) if isinstance(identity, str | Path) else read_object(source)
            return draft.finish(eos_ids)

        vocabulary, _ = self._vocabularies.get((identity, eos_ids), read)
        self._shelves.get(vocabulary, _Shelf, vocabulary)
        return vocabulary

    def grammar(self, request: tuple[Any, ...], build: Callable[..., Any]) -> tuple[Any, bool]:
        """The grammar for a request, which starts with its vocabulary, and whether it was cached.

        `build` gets the engines' data for that vocabulary, by engine name, and then the items of the request.
        """
        vocabulary = request[0]
        shelf, _ = self._shelves.get(vocabulary, _Shelf, vocabulary)
        return self._grammars.get(request, build, shelf.prepared, *request)

    def has_grammar(self, request: tuple[Any, ...]) -> bool:
        return request in self._grammars

    def flush(self, source: object) -> None:
        if source is None:
            self._vocabularies.discard(lambda *_: True)
            self._shelves.discard(lambda *_: True)
            self._grammars.discard(lambda *_: True)
        elif isinstance(source, Vocabulary):
            self._drop_shelf(source)
        else:
            # A folder that has been deleted since it was read would now pass for a hub name.
            identities = [self._identify(source), *([locate(Path(source))] if isinstance(source, str) else [])]
            self._vocabularies.discard(lambda key, _: key[0] in identities)

    def configure(self, max_vocabularies: int | None, max_grammars: int | None, max_bytes: int | None) -> None:
        if max_vocabularies is not None:
            self._shelves.max_entries = max_vocabularies
        if max_grammars is not None:
            self._grammars.max_entries = max_grammars
        if max_bytes is not None:
            self._grammars.max_bytes = max_bytes
        self._trim()

    def info(self) -> CacheInfo:
        self._trim()
        return CacheInfo(
            hits=self._grammars.hits,
            misses=self._grammars.misses,
            grammars=len(self._grammars),
            nbytes=self._grammars.nbytes,
            vocabulary_hits=self._vocabularies.hits,
            vocabulary_misses=self._vocabularies.misses,
            vocabularies=len(self._shelves),
            max_grammars=self._grammars.max_entries,
            max_bytes=self._grammars.max_bytes,
            max_vocabularies=self._shelves.max_entries,
        )

    def _trim(self) -> None:
        self._drop_collected()
        self._shelves.trim()
        self._grammars.trim()

    def _identify(self, source: object) -> Path | str | _WeakIdentity:
        if isinstance(source, str | os.PathLike):
            return locate(source if isinstance(source, str) else Path(source))
        if not type(source).__weakrefoffset__:
            # Without a place for the anchor it is no tokenizer, and reading it will say so.
            source = getattr(source, "__dict__", {}).setdefault("_tabby_grammar_anchor", _Anchor())
        return _WeakIdentity(source, self._on_collected)

    def _on_collected(self, _: object) -> None:
        # The collector can interrupt a thread that holds one of the locks. Then the next load or report cleans up.
        if not (self._vocabularies.busy or self._shelves.busy or self._grammars.busy):
            self._drop_collected()

    def _drop_collected(self) -> None:
        self._vocabularies.discard(lambda key, _: isinstance(key[0], _WeakIdentity) and key[0]() is None)

    def _drop_shelf(self, vocabulary: Vocabulary) -> None:
        self._shelves.discard(lambda key, _: key is vocabulary)

    def _forget(self, shelf: _Shelf) -> None:
        self._vocabularies.discard(lambda _, vocabulary: vocabulary is shelf.vocabulary)
        self._grammars.discard(lambda key, _: key[0] is shelf.vocabulary)


REGISTRY = Registry()


def vocabulary_for(tokenizer: object, *, eos_ids: Iterable[int] | None = None) -> Vocabulary:
    """The cached vocabulary of a tokenizer object, a model folder, a tokenizer file or a hub name.

    `eos_ids` replaces the end tokens that the tokenizer names. The registry does not keep the tokenizer alive.
    """
    ends = None if eos_ids is None else tuple(map(operator.index, eos_ids))
    if isinstance(tokenizer, Vocabulary) and ends in (None, tokenizer.eos_ids):
        return tokenizer
    return REGISTRY.vocabulary(tokenizer, ends)


def clear_grammar_func_cache(tokenizer: object = None) -> None:
    """Forget one tokenizer, path or vocabulary and all that was built for it; with no argument, everything.

    Generations under way are not disturbed.
    """
    REGISTRY.flush(tokenizer)


def cache_info() -> CacheInfo:
    """What the registry holds, and how often it was of use."""
    return REGISTRY.info()


def configure_cache(
    *, max_vocabularies: int | None = None, max_grammars: int | None = None, max_bytes: int | None = None
) -> None:
    """Change the registry's bounds, at once. `max_bytes` covers compiled grammars; `max_grammars=0` keeps none."""
    bounds = (("max_vocabularies", max_vocabularies, 1), ("max_grammars", max_grammars, 0), ("max_bytes", max_bytes, 0))
    for name, value, least in bounds:
        if value is not None and operator.index(value) < least:
            raise ValueError(f"{name} must be at least {least}, not {value}")
    REGISTRY.configure(max_vocabularies, max_grammars, max_bytes)
