"""Sets of characters as the bits of an int, so that comparing two takes one operation."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterable

from . import charsets
from .tree import MAX_CODE_POINT, Behind, Chars, Literal, Node, Ranges

_ASCII = 0x80


class CharMasks:
    """Each ASCII character has a bit, and so has each stretch of the others that the patterns do not divide."""

    def __init__(self, patterns: Iterable[Node], spend: Callable[[int], None]) -> None:
        self._spend = spend
        cuts = {_ASCII, MAX_CODE_POINT + 1}
        behinds = []
        found, seen = [*patterns], set()
        for node in found:
            if type(node) is Literal:
                if not node.text.isascii():
                    cuts.update(ord(char) + past for char in node.text if not char.isascii() for past in (0, 1))
            elif id(node) not in seen:
                seen.add(id(node))
                found += node.parts
                if type(node) is Behind:
                    behinds.append(node.ranges)
                if (type(node) is Chars or type(node) is Behind) and node.ranges and node.ranges[-1][1] >= _ASCII:
                    spend(len(node.ranges))
                    for low, high in node.ranges:
                        if high >= _ASCII:
                            cuts.update((max(low, _ASCII), high + 1))
        self._starts = [*range(_ASCII), *sorted(cuts)]
        self._masks: dict[Ranges, int] = {}
        self._nodes: dict[int, Node] = {}
        self.start = 1 << len(self._starts) - 1
        """What a lookbehind sees at the start of the text."""
        self.every = self.start - 1
        self.seen_behind = self.classes(map(self.of, behinds))
        """The classes of characters that lookbehinds tell apart."""

    def of(self, ranges: Ranges) -> int:
        mask = self._masks.get(ranges)
        if mask is None:
            self._spend(len(ranges) * (3 + len(self._starts) // 2000))
            mask, starts = 0, self._starts
            for low, high in ranges:
                mask |= (1 << bisect_right(starts, high)) - (1 << bisect_right(starts, low) - 1)
            self._masks[ranges] = mask
        return mask

    def of_char(self, char: str) -> int:
        return 1 << bisect_right(self._starts, ord(char)) - 1

    def node(self, mask: int) -> Node:
        if mask not in self._nodes:
            spans, rest = [], mask
            while rest:
                lowest = rest & -rest
                carried = rest + lowest  # The lowest run of ones becomes the one bit above it.
                past = (carried & -carried).bit_length() - 1
                spans.append((self._starts[lowest.bit_length() - 1], self._starts[past] - 1))
                rest &= carried
            self._spend(len(spans) * (5 + len(self._starts) // 500))
            self._nodes[mask] = Chars(charsets.merged(spans))
        return self._nodes[mask]

    def classes(self, masks: Iterable[int]) -> list[int]:
        """The fewest sets, with every character in one, that none of the masks divides."""
        classes = [self.every]
        for mask in masks:
            self._spend(2 + len(classes))
            classes = [part for whole in classes for part in (whole & mask, whole & ~mask) if part]
        return classes
