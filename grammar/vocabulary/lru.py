"""A thread-safe LRU cache that builds each value once."""

from __future__ import annotations

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from time import monotonic
from typing import Any, Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

# Values grow while they are used. Weighing them all at each look-up would cost more than the look-up.
_SECONDS_BETWEEN_WEIGHINGS = 0.1


class _Entry:
    """`key` is None once the entry has left the cache."""

    __slots__ = ("building", "key", "size", "value")

    def __init__(self, key: Any) -> None:
        self.key = key
        self.value: Any = None
        self.size = 0
        self.building = threading.Lock()


class Lru(Generic[Key, Value]):
    """Bounded in entries and, given `weigh`, in bytes.

    Building, weighing, `on_drop` and freeing all happen outside the lock, so a slow value holds up no other key.
    """

    def __init__(
        self,
        max_entries: int,
        max_bytes: int = 0,
        *,
        weigh: Callable[[Value], int] | None = None,
        on_drop: Callable[[Value], object] | None = None,
    ) -> None:
        self.max_entries = max_entries
        self.max_bytes = max_bytes
        self.hits = self.misses = self.nbytes = 0
        self._weigh = weigh
        self._on_drop = on_drop
        self._lock = threading.Lock()
        self._entries: dict[Key, _Entry] = {}
        self._built: OrderedDict[_Entry, None] = OrderedDict()  # least recently used first
        self._next_weighing = 0.0

    def __len__(self) -> int:
        return len(self._built)

    def __contains__(self, key: Key) -> bool:
        """Whether the value is built. Never waits for a build, and is not counted."""
        with self._lock:
            return self._entries.get(key) in self._built

    @property
    def busy(self) -> bool:
        return self._lock.locked()

    def get(self, key: Key, build: Callable[..., Value], *arguments: object) -> tuple[Value, bool]:
        """The value for `key`, and whether it was there already. A failed build leaves nothing behind."""
        fresh = _Entry(key)
        with fresh.building:
            while True:
                with self._lock:
                    entry = self._entries.setdefault(key, fresh)
                    if entry is fresh:
                        self.misses += 1
                        break
                    if entry in self._built:
                        self._built.move_to_end(entry)
                        self.hits += 1
                        break
                with entry.building:  # wait for the thread that is building it, then look again
                    pass
            if entry is fresh:
                self._build(entry, build, arguments)
        if self._weigh is not None and monotonic() > self._next_weighing:
            self.trim()
        return entry.value, entry is not fresh

    def discard(self, condition: Callable[[Key, Value | None], bool]) -> None:
        """Drop what meets the condition. A build under way, which has no value yet, is returned but not stored."""
        with self._lock:
            dropped = [self._remove(e) for e in list(self._entries.values()) if condition(e.key, e.value)]
        self._announce(dropped)

    def trim(self) -> None:
        """Weigh every value again, and drop the least recently used until the bounds hold."""
        self._next_weighing = monotonic() + _SECONDS_BETWEEN_WEIGHINGS
        with self._lock:
            entries = list(self._built)
        sizes = [self._weigh(entry.value) if self._weigh else 0 for entry in entries]
        with self._lock:
            for entry, size in zip(entries, sizes, strict=True):
                if entry in self._built:
                    self.nbytes += size - entry.size
                    entry.size = size
            dropped = self._evict()
        self._announce(dropped)

    def _build(self, entry: _Entry, build: Callable[..., Value], arguments: tuple[object, ...]) -> None:
        try:
            value = build(*arguments)
            size = self._weigh(value) if self._weigh else 0
        except BaseException:
            with self._lock:
                if entry.key is not None:
                    self._remove(entry)
            raise
        with self._lock:
            entry.value = value
            if entry.key is None:
                return
            entry.size = size
            self.nbytes += size
            self._built[entry] = None
            dropped = self._evict()
        self._announce(dropped)

    def _evict(self) -> list[_Entry]:
        dropped = []
        if self.nbytes > self.max_bytes:  # A value that is too big on its own goes first, not after all the others.
            dropped = [self._remove(entry) for entry in list(self._built) if entry.size > self.max_bytes]
        while len(self._built) > self.max_entries or self.nbytes > self.max_bytes:
            dropped.append(self._remove(next(iter(self._built))))
        return dropped

    def _remove(self, entry: _Entry) -> _Entry:
        del self._entries[entry.key]
        self._built.pop(entry, None)
        self.nbytes -= entry.size
        entry.key = None
        return entry

    def _announce(self, dropped: list[_Entry]) -> None:
        if self._on_drop is not None:
            for entry in dropped:
                if entry.value is not None:
                    self._on_drop(entry.value)
