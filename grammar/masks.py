"""The masks of a whole batch in one call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from .engine import Matcher

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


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
