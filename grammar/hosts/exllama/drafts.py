"""The grammar's drafts, handed to the step in which both ExLlamas' generators check their n-gram drafts."""

from __future__ import annotations

import weakref
from functools import partial
from statistics import median_high
from typing import Any

from .aggregator import JobFilter

# With the token that a pass adds, this is the generators' default `max_q_size`.
_LONGEST_DRAFT = 7
# The positions of a pass, over all its jobs. A wider one is no longer bound by reading the weights.
_WIDEST_PASS = 16


def use_drafts(generator: Any) -> bool:
    """Have an ExLlamaV2 or ExLlamaV3 dynamic generator, sync or async, check the drafts of its jobs' grammars.

    False, and no change, if it has a draft model, or a recurrent state that it was not set up to roll back.
    """
    generator = getattr(generator, "generator", generator)
    if not hasattr(generator, "iterate_gen"):
        raise TypeError(f"expected an ExLlama's dynamic generator, not {type(generator).__name__}")
    # The host's own settings stay as they are: with n-grams on, it would end each job early by their length.
    ngram_length = generator.num_draft_tokens
    if generator.draft_model or (not ngram_length and getattr(generator, "recurrent_cache", None) is not None):
        return False
    longest = ngram_length or _LONGEST_DRAFT
    if hasattr(generator, "use_ngram_draft"):  # ExLlamaV2 copies the logits of a pass to a buffer of fixed width.
        longest = min(longest, generator.logits_pinned.shape[1] - 1)
    # A cycle would keep the generator's cache on the GPU until the next collection.
    generator.iterate_gen = partial(_iterate_gen, weakref.ref(generator), longest)
    return True


def _iterate_gen(reference: weakref.ref[Any], longest: int, results: list[Any], ngrams: Any = None) -> Any:
    generator: Any = reference()
    jobs = [job for job in generator.active_jobs if job.is_prefill_done()]
    return type(generator).iterate_gen(generator, results, _drafts(jobs, longest, ngrams) if jobs else ngrams)


def _drafts(jobs: list[Any], longest: int, ngrams: Any) -> Any:
    """A row of tokens for each job, as wide as half of them can fill. The host's n-grams, if any, serve the others."""
    import torch

    room = min(longest, _WIDEST_PASS // len(jobs) - 1, *map(_room, jobs))
    offers = [_offer(job, room) for job in jobs]
    width = median_high(len(draft) for _, draft in offers)
    if not width:
        return ngrams
    rows = []
    for index, (ours, draft) in enumerate(offers):
        if ours:
            ours._note_sent(draft[:width])
        elif ngrams is not None:
            draft = ngrams[index].tolist()
        rows.append((draft + [0] * width)[:width])
    return torch.tensor(rows)


def _room(job: Any) -> int:
    """A draft stays in the page of the job's last token, since the job may own no further one."""
    if len(job.sequences) > 1 or job.banned_strings:  # Some releases mishandle a draft beside CFG or a rewind.
        return 0
    page_size: int = getattr(job.generator, "page_size", 256)
    return -len(job.sequences[0].sequence_ids) % page_size


def _offer(job: Any, count: int) -> tuple[JobFilter | None, list[int]]:
    for ours in job.filters if count > 0 else ():
        if isinstance(ours, JobFilter) and (draft := ours._draft(job, count)):
            return ours, draft
    return None, []
