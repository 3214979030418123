"""Continuous batching on transformers: sequences join and leave a left-padded batch between tokens."""

from __future__ import annotations

from collections.abc import Sequence
from inspect import signature
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from .. import Guide, Outcome, Vocabulary, vocabulary_for
from .runner import Job, Progress, last_progress
from .settings import Settings


class _Row:
    """One running sequence, with the logits of its next token."""

    def __init__(self, job: Job, vocabulary: Vocabulary, logits: torch.Tensor) -> None:
        self.job = job
        self.logits = logits
        self.token_ids: list[int] = []
        self._vocabulary = vocabulary
        self._guide = Guide(job.grammar, max_tokens=job.budget) if job.grammar else None
        self._random = torch.Generator()
        self._random.manual_seed(self._random.seed() if job.sampling.seed is None else job.sampling.seed)

    def advance(self) -> Progress:
        logits = self.logits[: len(self._vocabulary)].to("cpu", torch.float32)
        if self._guide:
            self._guide.apply(logits)
        token_id = self._sample(logits)
        self.token_ids.append(token_id)
        if self._guide:
            self._guide.accept(token_id)
        ended = token_id in self._vocabulary.eos_ids
        if not ended and len(self.token_ids) < self.job.max_tokens:
            return Progress(self.job, [token_id])
        outcome = self._guide.outcome() if self._guide else Outcome(complete=True)
        return last_progress(self.job, [token_id], outcome, cut_off=not ended)

    def _sample(self, logits: torch.Tensor) -> int:
        sampling = self.job.sampling
        if (penalty := sampling.repetition_penalty) != 1:
            seen = torch.tensor([*self.job.prompt_ids, *self.token_ids])
            logits[seen] = torch.where(logits[seen] > 0, logits[seen] / penalty, logits[seen] * penalty)
        if self.token_ids and (sampling.frequency_penalty or sampling.presence_penalty):
            counts = torch.tensor(self.token_ids).bincount(minlength=len(logits))
            logits -= sampling.frequency_penalty * counts + sampling.presence_penalty * (counts > 0)
        if sampling.temperature < 1e-4:
            return int(logits.argmax())
        weights, ids = (logits / sampling.temperature).softmax(-1), torch.arange(len(logits))
        if sampling.top_k or sampling.top_p < 1:
            weights, ids = weights.topk(min(sampling.top_k or len(weights), len(weights)))
            weights = weights[: int((weights.cumsum(-1) < sampling.top_p * weights.sum()).sum()) + 1]
        if sampling.min_p:
            weights = weights * (weights >= sampling.min_p * weights.max())
        return int(ids[torch.multinomial(weights, 1, generator=self._random)])


class _Batch:
    """Rows that share a key-value cache. `attention` has a 0 where a row's cache is padding."""

    def __init__(self, row: _Row, cache: Any, attention: torch.Tensor) -> None:
        self.rows = [row]
        self.cache = cache
        self.attention = attention

    def can_grow(self) -> bool:
        """Only a plain cache can be padded. Sequences with sliding windows or recurrent state each run alone."""
        layers = getattr(self.cache, "layers", None)
        return bool(layers) and all(type(layer).__name__ == "DynamicLayer" for layer in layers or ())

    def absorb(self, other: _Batch) -> None:
        self.rows += other.rows
        self.attention = _stack(self.attention, other.attention, axis=-1)
        for ours, theirs in zip(self.cache.layers, other.cache.layers, strict=True):
            ours.keys = _stack(ours.keys, theirs.keys, axis=-2)
            ours.values = _stack(ours.values, theirs.values, axis=-2)

    def keep(self, rows: Sequence[_Row]) -> None:
        """Drop the other rows, and the padding that only they needed."""
        if len(rows) == len(self.rows):
            return
        kept = [self.rows.index(row) for row in rows]
        padding = int(self.attention[kept].argmax(-1).min())
        self.rows, self.attention = list(rows), self.attention[kept, padding:]
        for layer in self.cache.layers:
            layer.keys, layer.values = layer.keys[kept, :, padding:], layer.values[kept, :, padding:]


def _stack(first: torch.Tensor, second: torch.Tensor, axis: int) -> torch.Tensor:
    """The rows of both, the shorter padded on the left of `axis`."""
    length = max(first.shape[axis], second.shape[axis])
    untouched = (0, 0) * (-axis - 1)
    return torch.cat([torch.nn.functional.pad(t, (*untouched, length - t.shape[axis], 0)) for t in (first, second)])


class TransformersModel:
    def __init__(self, source: str, settings: Settings) -> None:
        dtype = torch.float32 if settings.device == "cpu" else "auto"
        model: Any = AutoModelForCausalLM.from_pretrained(source, dtype=dtype, trust_remote_code=False)
        self._model = model.to(settings.device).eval()
        self._batches: list[_Batch] = []
        self._parameters = signature(model.forward).parameters
        self.vocabulary = vocabulary_for(source)
        trained = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.context_length = min(settings.context_length, trained or settings.context_length)

    @torch.inference_mode()
    def start(self, job: Job) -> None:
        ids = torch.tensor([job.prompt_ids], device=self._model.device)
        attention = torch.ones_like(ids)
        logits, cache = self._forward(ids, attention, None)
        batch = _Batch(_Row(job, self.vocabulary, logits[0]), cache, attention)
        if self._batches and batch.can_grow():
            self._batches[0].absorb(batch)
        else:
            self._batches.append(batch)

    @torch.inference_mode()
    def step(self) -> list[Progress]:
        progress: list[Progress] = []
        batches, self._batches = self._batches, []  # A forward pass that fails leaves nothing half done behind.
        for batch in batches:
            steps = {row: row.advance() for row in batch.rows}
            progress += steps.values()
            if going_on := [row for row, step in steps.items() if not step.finish_reason]:
                batch.keep(going_on)
                self._extend(batch)
                self._batches.append(batch)
        return progress

    @torch.inference_mode()
    def cancel(self, job: Job) -> None:
        for batch in list(self._batches):
            if others := [row for row in batch.rows if row.job is not job]:
                batch.keep(others)
            else:
                self._batches.remove(batch)

    def close(self) -> None:
        self._batches.clear()
        del self._model
        torch.cuda.empty_cache()

    def _extend(self, batch: _Batch) -> None:
        ids = torch.tensor([row.token_ids[-1:] for row in batch.rows], device=self._model.device)
        batch.attention = torch.nn.functional.pad(batch.attention, (0, 1), value=1)
        logits, batch.cache = self._forward(ids, batch.attention, batch.cache)
        for row, its_logits in zip(batch.rows, logits, strict=True):
            row.logits = its_logits

    def _forward(self, ids: torch.Tensor, attention: torch.Tensor, cache: Any) -> tuple[torch.Tensor, Any]:
        """The logits after each row's last token, and the grown cache."""
        optional = {"position_ids": attention.cumsum(-1)[:, -ids.shape[1] :] - 1, "logits_to_keep": 1}
        options = {name: value for name, value in optional.items() if name in self._parameters}
        cache_name = "cache" if "cache" in self._parameters else "past_key_values"  # Renamed during transformers 5.
        output = self._model(input_ids=ids, attention_mask=attention, use_cache=True, **options, **{cache_name: cache})
        return output.logits[:, -1], output[cache_name]
