"""Applying packed masks to numpy or torch logits."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..masks import mask_bytes


def apply_masks(logits: Any, masks: Any, *, rows: Sequence[int] | None = None) -> None:
    """Set the logits of disallowed tokens to -inf, in place, on their own device and in their own dtype.

    `logits` is a numpy array or a torch tensor of shape (width,) or (batch, width). `masks` holds one int32 mask per
    row, as `fill_mask` writes them, in numpy or torch. With `rows`, mask `i` goes to row `rows[i]` and the other rows
    are left alone. Tokens beyond a mask are disallowed.
    """
    if logits.ndim not in (1, 2) or masks.ndim not in (1, 2):
        raise ValueError(f"logits and masks must have one or two dimensions, not {logits.ndim} and {masks.ndim}")
    if str(masks.dtype).removeprefix("torch.") != "int32":
        raise TypeError(f"masks must be int32, not {masks.dtype}")
    if "float" not in str(logits.dtype):
        raise TypeError(f"logits must be floating point, not {logits.dtype}")
    logits = logits[None] if logits.ndim == 1 else logits
    masks = masks[None] if masks.ndim == 1 else masks
    targets = range(len(logits)) if rows is None else rows
    if len(masks) != len(targets):
        raise ValueError(f"got {len(masks)} masks for {len(targets)} rows")
    if rows is not None and not all(0 <= row < len(logits) for row in rows):
        raise ValueError(f"rows must be between 0 and {len(logits) - 1}")

    array = numpy_view(logits)
    if array is None:
        _apply_with_torch(logits, masks, rows)
        return
    for row, mask in zip(targets, masks if isinstance(masks, np.ndarray) else masks.cpu().numpy(), strict=True):
        apply_to_row(array[row], mask)


def numpy_view(logits: Any) -> NDArray[Any] | None:
    """The same memory as a numpy array, where that is possible."""
    if isinstance(logits, np.ndarray):
        return logits
    if logits.is_cpu and not logits.requires_grad and str(logits.dtype) in ("torch.float32", "torch.float64"):
        view: NDArray[Any] = logits.numpy()
        return view
    return None


def apply_to_row(logits: NDArray[Any], mask: NDArray[np.int32]) -> None:
    ceilings = _ceilings(logits.dtype).take(mask_bytes(mask), axis=0).reshape(-1)[: len(logits)]
    covered = logits[: len(ceilings)]
    np.fmin(covered, ceilings, out=covered)
    logits[len(ceilings) :] = -np.inf


@cache
def _ceilings(dtype: np.dtype[Any]) -> NDArray[Any]:
    """For each mask byte, eight operands for `fmin`. It ignores a NaN operand, so there is no branch per token."""
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
    return np.where(bits, np.nan, -np.inf).astype(dtype)


def _apply_with_torch(logits: Any, masks: Any, rows: Sequence[int] | None) -> None:
    import torch

    # Only the packed words cross to the device, where they are unpacked.
    words = torch.as_tensor(masks, device=logits.device)
    shifts = torch.arange(32, dtype=torch.int32, device=logits.device)
    blocked = ((words[:, :, None] >> shifts) & 1).eq(0).flatten(1)
    blocked = torch.nn.functional.pad(blocked, (0, logits.shape[1] - blocked.shape[1]), value=True)
    if rows is None:
        logits.masked_fill_(blocked, -torch.inf)
    else:
        index = torch.tensor(rows, dtype=torch.long, device=logits.device)
        logits[index] = logits[index].masked_fill_(blocked, -torch.inf)
