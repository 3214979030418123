"""Continuous batching on transformers: sequences join and leave between passes, and a pass checks their drafts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import signature
from time import perf_counter
from typing import Any

import torch
from transformers import AutoModelForCausalLM

from .. import vocabulary_for
from .batch import Batch, is_plain
from .pacing import LONGEST_DRAFT, Pacer
from .runner import Job, Progress
from .sequence import RunningSequence
from .settings import Settings

# Since a release of transformers 5, and Mamba's before that.
_CACHE_NAMES = ("cache", "cache_params")


class TransformersModel:
    has_logprobs = True

    def __init__(self, source: str, tokenizer: Any, settings: Settings) -> None:
        dtype = torch.float32 if settings.device == "cpu" else "auto"
        model: Any = AutoModelForCausalLM.from_pretrained(source, dtype=dtype, trust_remote_code=False)
        self._model = model.to(settings.device).eval()
        self._parameters = signature(model.forward).parameters
        self._tokenizer = tokenizer
        self.vocabulary = vocabulary_for(source)
        self.generation_config = model.generation_config
        trained = getattr(model.config.get_text_config(), "max_position_embeddings", None)
        self.context_length = min(settings.context_length, trained or settings.context_length)
        self._batches: list[Batch] = []
        self._unreported: list[Progress] = []
        self._pacer = Pacer()
        # Any other model's sequences each run alone, and without drafts.
        self._is_plain = self._has_plain_cache()
        self._longest_draft = LONGEST_DRAFT if self._is_plain and settings.drafts is not False else 0

    @torch.inference_mode()
    def start(self, job: Job) -> None:
        sequence = RunningSequence(job, self.vocabulary, self._tokenizer)
        batch = Batch(sequence)
        # Beside a prompt, a draft costs next to nothing.
        draft = sequence.draft(min(self._longest_draft, self.context_length - len(job.prompt_ids)))
        progress, _ = self._run(batch, [job.prompt_ids], {sequence: draft}, len(draft) + 1)
        if batch.lengths and self._batches and self._is_plain:
            self._batches[0].absorb(batch)
        elif batch.lengths:
            self._batches.append(batch)
        self._unreported += progress

    @torch.inference_mode()
    def step(self) -> list[Progress]:
        progress, self._unreported = self._unreported, []
        batches, self._batches = self._batches, []  # A forward pass that fails leaves nothing half done behind.
        for batch in batches:
            progress += self._advance(batch)
        self._batches = [batch for batch in batches if batch.lengths]
        return progress

    @torch.inference_mode()
    def cancel(self, job: Job) -> None:
        for batch in self._batches:
            batch.keep({sequence: 0 for sequence in batch.lengths if sequence.job is not job})
        self._batches = [batch for batch in self._batches if batch.lengths]
        self._unreported = [progress for progress in self._unreported if progress.job is not job]

    def close(self) -> None:
        self._batches.clear()
        self._unreported.clear()
        del self._model, self._tokenizer
        torch.cuda.empty_cache()

    def _advance(self, batch: Batch) -> list[Progress]:
        # Every row is as wide as the longest draft, and none may pass the model's last position.
        room = min(self._longest_draft, self.context_length - batch.longest - 1)
        drafts = {sequence: sequence.draft(room) for sequence in batch.lengths}
        width = self._pacer.width([(len(draft), sequence.record.accuracy) for sequence, draft in drafts.items()])
        progress, seconds = self._run(batch, [sequence.token_ids[-1:] for sequence in drafts], drafts, width)
        self._pacer.note(len(drafts), width, seconds)
        return progress

    def _run(
        self, batch: Batch, unseen: Sequence[Sequence[int]], drafts: Mapping[RunningSequence, list[int]], width: int
    ) -> tuple[list[Progress], float]:
        """One pass over each row's unseen tokens and `width - 1` of its draft, and its seconds without the sampling."""
        started = perf_counter()
        # What fills up a short draft comes last, so no token that counts attends to it.
        rows = [[*ids, *(draft + [0] * width)[: width - 1]] for ids, draft in zip(unseen, drafts.values(), strict=True)]
        logits, cache = self._forward(rows, batch.attention(len(rows[0])), batch.cache, width)
        batch.extend(cache, len(rows[0]))
        logits[0, 0, 0].item()  # Waits for the device.
        seconds = perf_counter() - started

        progress, excess = [], {}
        for (sequence, draft), its_logits in zip(drafts.items(), logits, strict=True):
            steps = sequence.advance(its_logits, draft)
            sequence.record.earn(seconds / len(rows), len(steps))
            progress += steps
            if not sequence.is_over:
                excess[sequence] = width - len(steps)
        started = perf_counter()
        batch.keep(excess)
        return progress, seconds + perf_counter() - started

    def _forward(
        self, rows: Sequence[Sequence[int]], attention: torch.Tensor, cache: Any, width: int
    ) -> tuple[torch.Tensor, Any]:
        """The logits after each row's last `width` tokens, and the grown cache."""
        ids, attention = torch.tensor(rows, device=self._model.device), attention.to(self._model.device)
        optional = {"position_ids": attention.cumsum(-1)[:, -ids.shape[1] :] - 1, "logits_to_keep": width}
        options = {name: value for name, value in optional.items() if name in self._parameters}
        if cache is None or self._is_plain:  # Other caches have no padding, and Mamba misreads a mask of the past.
            options["attention_mask"] = attention
        cache_name = next((name for name in _CACHE_NAMES if name in self._parameters), "past_key_values")
        output = self._model(input_ids=ids, use_cache=True, **options, **{cache_name: cache})
        return output.logits[:, -width:], output[cache_name]

    @torch.inference_mode()
    def _has_plain_cache(self) -> bool:
        _, cache = self._forward([[0]], torch.ones(1, 1, dtype=torch.long), None, 1)
        return is_plain(cache) and not getattr(self._model, "_is_stateful", False)
