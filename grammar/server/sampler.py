"""Penalties and sampling, for one sequence."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from .runner import Sampling


class Sampler:
    """It has its own random numbers and draws as many at every step, so no batch or draft changes its text."""

    def __init__(self, sampling: Sampling, prompt_ids: Sequence[int]) -> None:
        self._sampling = sampling
        self._prompt_ids = prompt_ids
        self._random = torch.Generator()
        self._random.manual_seed(self._random.seed() if sampling.seed is None else sampling.seed)

    def choose(self, logits: torch.Tensor, written: Sequence[int]) -> int:
        """The token after `written`. Penalties change the logits in place."""
        sampling = self._sampling
        if (penalty := sampling.repetition_penalty) != 1:
            seen = torch.tensor([*self._prompt_ids, *written])
            logits[seen] = torch.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
        if written and (sampling.frequency_penalty or sampling.presence_penalty):
            counts = torch.tensor(written).bincount(minlength=len(logits))
            logits -= sampling.frequency_penalty * counts + sampling.presence_penalty * (counts > 0)
        if sampling.temperature < 1e-4:
            return int(logits.numpy().argmax())  # Many times as fast as torch's.
        weights = (logits / sampling.temperature).softmax(-1)
        if sampling.top_k or sampling.top_p < 1:
            top, ids = weights.topk(min(sampling.top_k or len(weights), len(weights)))
            kept = int((top.cumsum(-1) < sampling.top_p * top.sum()).sum()) + 1
            # Every token keeps its place, and so its random number, however rounding has sorted or cut the list.
            weights = torch.zeros_like(weights).scatter(0, ids[:kept], top[:kept])
        if sampling.min_p:
            weights = weights * (weights >= sampling.min_p * weights.max())
        return int(torch.multinomial(weights, 1, generator=self._random))
