"""Sequences that share one of transformers' key-value caches, padded on the left."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch

from .sequence import RunningSequence


def is_plain(kv_cache: Any) -> bool:
    """Only a plain cache can be padded or rolled back. A sliding window or a recurrent state has lost its past."""
    kinds = {type(layer).__name__ for layer in getattr(kv_cache, "layers", ())}
    return type(kv_cache).__name__ == "DynamicCache" and kinds == {"DynamicLayer"}


class Batch:
    """`lengths` has the number of cached tokens of each row of the cache, in the rows' order."""

    def __init__(self, sequence: RunningSequence) -> None:
        self.lengths = {sequence: 0}
        self.cache: Any = None

    @property
    def longest(self) -> int:
        return max(self.lengths.values())

    def attention(self, width: int) -> torch.Tensor:
        """The mask for a pass over `width` further tokens a row. It has a 0 where the cache is padding."""
        padding = self.longest - torch.tensor(list(self.lengths.values()))
        return (torch.arange(self.longest + width) >= padding[:, None]).long()

    def extend(self, kv_cache: Any, width: int) -> None:
        """Take the cache that such a pass returned."""
        self.cache = kv_cache
        self.lengths = {sequence: length + width for sequence, length in self.lengths.items()}

    def absorb(self, other: Batch) -> None:
        self.lengths |= other.lengths
        for ours, theirs in zip(self.cache.layers, other.cache.layers, strict=True):
            ours.keys, ours.values = _stack(ours.keys, theirs.keys), _stack(ours.values, theirs.values)

    def keep(self, excess: Mapping[RunningSequence, int]) -> None:
        """Keep only these rows, each without that many of its last tokens, and with no more padding than they need.

        Rows are shifted to end together. Masked holes would be cheaper, but ALiBi and local attention count them.
        """
        before, end = list(self.lengths), self.longest
        self.lengths = {sequence: self.lengths[sequence] - count for sequence, count in excess.items()}
        if not excess or (list(excess) == before and not any(excess.values())):
            return
        rows = torch.tensor([before.index(sequence) for sequence in excess])
        ends, longest = end - torch.tensor(list(excess.values())), self.longest
        columns = (ends[:, None] + torch.arange(-longest, 0)).clamp(min=0)
        is_slice = list(excess) == before and len(set(excess.values())) == 1

        @cache
        def places(heads: int, device: torch.device) -> torch.Tensor:
            starts = (rows[:, None] * heads + torch.arange(heads)) * end
            return (starts[:, :, None] + columns[:, None]).flatten().to(device)

        def cut(states: torch.Tensor) -> torch.Tensor:
            if is_slice:
                return states[:, :, :longest]
            _, heads, _, size = states.shape
            # This copies whole vectors, where `gather` would look up each number.
            return states.flatten(0, 2).index_select(0, places(heads, states.device)).view(-1, heads, longest, size)

        for layer in self.cache.layers:
            layer.keys, layer.values = cut(layer.keys), cut(layer.values)


def _stack(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """The rows of both, the shorter padded on the left."""
    length = max(first.shape[-2], second.shape[-2])
    return torch.cat([torch.nn.functional.pad(t, (0, 0, length - t.shape[-2], 0)) for t in (first, second)])
