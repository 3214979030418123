"""Packed masks: filling those of a batch in one call, and reading one."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .engine import Matcher


def fill_masks(matchers: Sequence[Matcher], out: NDArray[np.int32]) -> None:
    """Write the mask of `matchers[i]` to row `i` of `out`. A batch of native matchers runs without the GIL."""
    shape: tuple[int, ...] = getattr(out, "shape", ())
    if len(shape) != 2:
        raise TypeError("the masks must be a two-dimensional int32 array")
    if shape[0] != len(matchers):
        raise ValueError(f"{len(matchers)} matchers need as many rows of masks, not {shape[0]}")
    kinds = set(map(type, matchers))
    if len(kinds) == 1 and (fill_all := getattr(kinds.pop(), "fill_masks", None)):
        fill_all(matchers, out)
    else:
        for matcher, row in zip(matchers, out, strict=True):
            matcher.fill_mask(row)


def allowed_ids(mask: NDArray[np.int32]) -> NDArray[np.intp]:
    """The ids that a mask allows, in order."""
    return np.flatnonzero(unpack(mask))


def unpack(mask: NDArray[np.int32], width: int | None = None) -> NDArray[np.bool_]:
    """Whether each of `width` tokens is allowed, or each that the mask has a bit for."""
    return np.unpackbits(mask_bytes(mask), count=width, bitorder="little").view(np.bool_)


def mask_bytes(mask: NDArray[np.int32]) -> NDArray[np.uint8]:
    return np.ascontiguousarray(mask, dtype="<i4").view(np.uint8)
