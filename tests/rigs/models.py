"""Stand-ins for a forward pass. Each maps a sequence of token ids to the logits after each of its last `count`."""

from __future__ import annotations

import zlib
from array import array
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path

import torch

Forward = Callable[[list[int], int], torch.Tensor]
PAGE_SIZE = 256


class RandomLogits:
    """Seeded noise that depends only on the context, so that batching and speculation cannot change it.

    `bias` adds to some tokens' logits, to make closing a string or ending likelier than noise would.
    """

    def __init__(self, vocab_size: int, *, seed: int = 0, bias: Mapping[int, float] | None = None) -> None:
        self._noise = torch.randn(2 * vocab_size, generator=torch.Generator().manual_seed(seed))
        self._bias = torch.zeros(vocab_size)
        for token, value in (bias or {}).items():
            self._bias[token] = value

    def __call__(self, ids: list[int], count: int) -> torch.Tensor:
        size = len(self._bias)
        starts = (zlib.crc32(array("q", ids[: end + 1])) % size for end in range(len(ids) - count, len(ids)))
        return torch.stack([self._noise[start : start + size] + self._bias for start in starts])


class ScriptedLogits(RandomLogits):
    """A model that wants to write the given tokens after a prompt of `prompt_length`, and then noise."""

    def __init__(self, vocab_size: int, prompt_length: int, tokens: Iterable[int]) -> None:
        super().__init__(vocab_size)
        self._wanted = dict(enumerate(tokens, start=prompt_length))

    def __call__(self, ids: list[int], count: int) -> torch.Tensor:
        logits = super().__call__(ids, count)
        for row, position in enumerate(range(len(ids) - count + 1, len(ids) + 1)):
            if position in self._wanted:
                logits[row, self._wanted[position]] += 30
        return logits


@cache
def load_weights(model_dir: Path):
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(model_dir, dtype=torch.float32).eval()


class RealLogits:
    """The model in `model_dir`, run by transformers, with the keys and values of a few recent sequences kept."""

    def __init__(self, model_dir: Path) -> None:
        self._model = load_weights(Path(model_dir))
        self._recent: list[tuple[list[int], object]] = []

    @torch.inference_mode()
    def __call__(self, ids: list[int], count: int) -> torch.Tensor:
        from transformers import DynamicCache

        context = ids[:-count]
        known = next((entry for entry in self._recent if entry[0] == context), None)
        if known:
            self._recent.remove(known)
        past, fresh = (known[1], ids[-count:]) if known else (DynamicCache(), ids)
        logits = self._model(torch.tensor([fresh]), cache=past, logits_to_keep=count).logits[0]
        self._recent = [*self._recent[-15:], (ids, past)]
        return logits


def store_paged(slots: torch.Tensor, pages: torch.Tensor, past: int, new_ids: torch.Tensor) -> list[int]:
    """Write a sequence's new ids where a paged cache would put their keys, and read the whole sequence back."""
    positions = torch.arange(past + len(new_ids))
    places = pages.long()[positions // PAGE_SIZE] * PAGE_SIZE + positions % PAGE_SIZE
    slots[places[past:]] = new_ids
    return slots[places].tolist()


def padded_logits(forward: Forward, sequences: list[list[int]], count: int, vocab_size: int) -> torch.Tensor:
    """A batch of logits as an ExLlama's output layer gives them: rounded up to 32 columns."""
    logits = torch.stack([forward(ids, count) for ids in sequences])
    return torch.nn.functional.pad(logits, (0, -(-vocab_size // 32) * 32 - logits.shape[-1]))
