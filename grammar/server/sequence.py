"""One running sequence: it offers a draft, and takes its tokens from the logits of a pass."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from time import thread_time
from typing import Any

import torch

from .. import Guide, Outcome, Vocabulary
from .pacing import DraftRecord
from .runner import Job, Progress, TokenLogprobs, last_progress
from .sampler import Sampler

# What OpenAI reports for a token that cannot come, since JSON has no infinity.
_LEAST_LOGPROB = -9999.0


class RunningSequence:
    def __init__(self, job: Job, vocabulary: Vocabulary, tokenizer: Any) -> None:
        self.job = job
        self.token_ids: list[int] = []
        self.is_over = False
        self.record = DraftRecord()
        self._vocabulary = vocabulary
        self._sampler = Sampler(job.sampling, job.prompt_ids)
        self._guide = Guide(job.grammar, tokenizer, max_tokens=job.budget, trace=job.trace) if job.grammar else None
        if self._guide:
            self._guide.set_prompt(job.prompt_ids)

    def draft(self, count: int) -> list[int]:
        """A guess at the next tokens, which leaves room for the one that a pass adds."""
        count = min(count, self.job.max_tokens - len(self.token_ids) - 1)
        if self._guide is None or count < 1 or not self.record.can_afford_draft():
            return []
        started = thread_time()
        draft = self._guide.draft(count)
        if self.token_ids:  # The first draft also reads the prompt, which says nothing about the later ones.
            self.record.spend(thread_time() - started)
        return draft

    def advance(self, logits: torch.Tensor, draft: Sequence[int]) -> list[Progress]:
        """Sample from each row of logits in turn, for as long as the draft that they follow is what was sampled.

        The draft decides only how many rows are of use, and never what is chosen from one.
        """
        progress, start = [], len(self.token_ids)
        for row, expected in zip(logits, [*draft, None], strict=False):
            try:
                step = self._choose(row)
            except Exception as error:  # Such as logits that this job's penalties made infinite.
                step = Progress(self.job, error=error)
            progress.append(step)
            self.is_over = bool(step.finish_reason or step.error)
            if self.is_over or self.token_ids[-1] != expected:
                break
        written, checked = self.token_ids[start:], min(len(draft), len(logits) - 1)
        self.record.judge(draft, written)
        if checked and self.job.count_drafts:
            self.job.count_drafts(checked, len(progress) - 1)
        return progress

    def _choose(self, raw_logits: torch.Tensor) -> Progress:
        """Every token of the sequence is chosen here, drafted or not."""
        logits = raw_logits[: len(self._vocabulary)].to("cpu", torch.float32)
        # Taken first, because the mask and the penalties change the logits in place.
        own = None if self.job.top_logprobs is None else logits.log_softmax(-1)
        if self._guide:
            self._guide.apply(logits)
        token_id = self._sampler.choose(logits, self.token_ids)
        self.token_ids.append(token_id)
        if self._guide:
            self._guide.accept(token_id)
        logprobs = [] if own is None else [_logprobs(own, token_id, self.job.top_logprobs or 0)]
        ended = token_id in self._vocabulary.eos_ids
        if not ended and len(self.token_ids) < self.job.max_tokens:
            return Progress(self.job, [token_id], logprobs=logprobs)
        outcome = self._guide.outcome() if self._guide else Outcome(complete=True)
        trace = self._guide.trace() if self._guide and self.job.trace else None
        return replace(last_progress(self.job, [token_id], outcome, cut_off=not ended), logprobs=logprobs, trace=trace)


def _logprobs(row: torch.Tensor, token_id: int, count: int) -> TokenLogprobs:
    row = row.nan_to_num(_LEAST_LOGPROB).clamp(min=_LEAST_LOGPROB)
    values, ids = row.topk(min(count, len(row)))
    return TokenLogprobs(token_id, float(row[token_id]), list(zip(ids.tolist(), values.tolist(), strict=True)))
