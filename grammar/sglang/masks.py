"""A batch's masks on their way to its logits."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from sglang.srt.utils.common import is_pin_memory_available

from ..hosts.logits import apply_masks


def allocate_masks(vocab_size: int, batch_size: int, device: Any) -> Any:
    """They allow everything, since SGLang fills only the rows that are constrained."""
    shape = (batch_size, (vocab_size + 31) // 32)
    if is_pin_memory_available():
        return torch.full(shape, -1, dtype=torch.int32, device="cpu", pin_memory=True)
    # Torch's aligned blocks often land on fresh pages, whose faults take longer than the masks.
    return torch.from_numpy(np.full(shape, -1, np.int32))


def move_masks(vocab_mask: Any, device: Any) -> Any:
    return vocab_mask.to(device, non_blocking=True)


def apply_masks_or_end(logits: Any, masks: Any, end_token: int) -> None:
    """A row with nothing left gets the end token, as when `min_tokens` has banned it after a finished text.

    Such a row would otherwise raise in the sampler and end the server. Nothing here waits for the device.
    """
    if logits.is_cuda:
        from sglang.srt.constrained.xgrammar_backend import XGrammarGrammarBackend

        XGrammarGrammarBackend.apply_vocab_mask(logits, masks)  # SGLang's own kernel, for the same layout
    else:
        apply_masks(logits, masks)
    logits[:, end_token].masked_fill_(logits.amax(dim=1) == -torch.inf, 0.0)
