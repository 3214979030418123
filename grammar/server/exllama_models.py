"""ExLlamaV2 and ExLlamaV3 model folders, on each library's own batching generator."""

from __future__ import annotations

from abc import ABC, abstractmethod
from importlib import import_module
from typing import Any

import torch

from .. import ExLlamaV2Grammar, ExLlamaV3Grammar, use_drafts, vocabulary_for
from .runner import Job, Progress, last_progress
from .settings import Settings

_PAGE = 256


class _ExLlamaModel(ABC):
    """The two generators have the same queue and report in the same shape."""

    has_logprobs = False  # The generators mask and sample in one call.

    def __init__(self, generator: Any, context_length: int, settings: Settings) -> None:
        if settings.drafts:
            use_drafts(generator)
        self._generator = generator
        self._jobs: dict[Job, tuple[Any, ExLlamaV2Grammar | ExLlamaV3Grammar]] = {}
        self.vocabulary = vocabulary_for(generator.tokenizer)
        # A job needs room in the cache for one token more than it writes.
        self.context_length = context_length - 1

    @abstractmethod
    def _host_job(self, job: Job, **common: Any) -> tuple[Any, ExLlamaV2Grammar | ExLlamaV3Grammar]:
        """The library's job, and the aggregator of its filters."""

    def start(self, job: Job) -> None:
        host_job, grammar = self._host_job(
            job,
            input_ids=torch.tensor([job.prompt_ids]),
            max_new_tokens=job.max_tokens,
            stop_conditions=list(self.vocabulary.eos_ids),
            seed=job.sampling.seed,
            identifier=job,
        )
        self._generator.enqueue(host_job)
        self._jobs[job] = host_job, grammar

    def step(self) -> list[Progress]:
        results = self._generator.iterate()
        return [self._progress(result) for result in results if result["stage"] in ("streaming", "error")]

    def cancel(self, job: Job) -> None:
        if job in self._jobs:
            self._generator.cancel(self._forget(job)[0])

    def close(self) -> None:
        self._generator.model.unload()
        self._jobs.clear()
        del self._generator
        torch.cuda.empty_cache()

    def _forget(self, job: Job) -> tuple[Any, ExLlamaV2Grammar | ExLlamaV3Grammar]:
        host_job, grammar = self._jobs.pop(job)
        drafted, kept = grammar.draft_counts()
        if drafted and job.count_drafts:
            job.count_drafts(drafted, kept)
        return host_job, grammar

    def _progress(self, result: dict[str, Any]) -> Progress:
        job = result["job"].identifier
        if result["stage"] == "error":  # ExLlamaV3 has dropped this job, and goes on with the others.
            del self._jobs[job]
            return Progress(job, error=result["error"])
        # What a job still held when it ended is output too.
        parts = (part["token_ids"] for part in (result, result.get("held", {})) if "token_ids" in part)
        token_ids = [token_id for part in parts for token_id in part.flatten().tolist()]
        if not result["eos"]:
            return Progress(job, token_ids)
        outcome = self._forget(job)[1].outcome()
        return last_progress(job, token_ids, outcome, cut_off=result["eos_reason"] == "max_new_tokens")


def _library(module: str) -> Any:
    """Imported late, since a server has at most one of the two."""
    return import_module(module)


def _whole_pages(tokens: int) -> int:
    return -(-tokens // _PAGE) * _PAGE


def _cache_tokens(settings: Settings, context_length: int) -> int:
    """A job reserves room for its prompt and its max_tokens, so a cache of one context would often run one job."""
    return _whole_pages(max(settings.cache_tokens or 4 * context_length, context_length))


class ExLlamaV2Model(_ExLlamaModel):
    def __init__(self, source: str, settings: Settings) -> None:
        exllamav2, generators = _library("exllamav2"), _library("exllamav2.generator")
        config = exllamav2.ExLlamaV2Config(source)
        config.arch_compat_overrides()
        context_length = min(settings.context_length, config.max_seq_len)
        config.max_seq_len = _whole_pages(context_length)
        # Batching needs paged attention, which comes from flash-attn.
        paged = exllamav2.attn.has_flash_attn_with_paged and not config.no_flash_attn
        model = exllamav2.ExLlamaV2(config)
        cache_tokens = _cache_tokens(settings, context_length) if paged else config.max_seq_len
        cache = exllamav2.ExLlamaV2Cache(model, max_seq_len=cache_tokens, lazy=True)
        model.load_autosplit(cache)
        generator = generators.ExLlamaV2DynamicGenerator(
            model,
            cache,
            exllamav2.ExLlamaV2Tokenizer(config),
            max_batch_size=settings.slots if paged else 1,
            paged=paged,
        )
        super().__init__(generator, context_length, settings)

    def _host_job(self, job: Job, **common: Any) -> tuple[Any, ExLlamaV2Grammar]:
        generators = _library("exllamav2.generator")
        grammar, sampling = ExLlamaV2Grammar(), job.sampling
        if job.grammar:
            grammar.add(job.grammar, self._generator.model, self._generator.tokenizer, max_tokens=job.budget)
        greedy = not (sampling.temperature and sampling.top_p) or sampling.min_p == 1  # It reads these as "off".
        settings = generators.ExLlamaV2Sampler.Settings(
            temperature=sampling.temperature or 1.0,
            top_k=1 if greedy else sampling.top_k,
            top_p=sampling.top_p,
            min_p=sampling.min_p,
            token_repetition_penalty=sampling.repetition_penalty,
            token_frequency_penalty=sampling.frequency_penalty,
            token_presence_penalty=sampling.presence_penalty,
        )
        return generators.ExLlamaV2DynamicJob(gen_settings=settings, filters=grammar.filters, **common), grammar


class ExLlamaV3Model(_ExLlamaModel):
    def __init__(self, source: str, settings: Settings) -> None:
        exllamav3 = _library("exllamav3")
        config = exllamav3.Config.from_directory(source)
        context_length = min(settings.context_length, config.max_position_embeddings or settings.context_length)
        model = exllamav3.Model.from_config(config)
        cache = exllamav3.Cache(model, max_num_tokens=_cache_tokens(settings, context_length))
        model.load()
        tokenizer = exllamav3.Tokenizer.from_config(config)
        generator = exllamav3.Generator(model, cache, tokenizer, max_batch_size=settings.slots)
        super().__init__(generator, context_length, settings)

    def _host_job(self, job: Job, **common: Any) -> tuple[Any, ExLlamaV3Grammar]:
        exllamav3 = _library("exllamav3")
        grammar, sampling = ExLlamaV3Grammar(), job.sampling
        if job.grammar:
            grammar.add(job.grammar, self._generator.tokenizer, max_tokens=job.budget)
        sampler = _library("exllamav3.generator.sampler").ComboSampler(
            temperature=sampling.temperature if sampling.top_p else 0.0,
            top_k=sampling.top_k,
            top_p=sampling.top_p,
            min_p=sampling.min_p,
            rep_p=sampling.repetition_penalty,
            freq_p=sampling.frequency_penalty,
            pres_p=sampling.presence_penalty,
        )
        return exllamav3.Job(sampler=sampler, filters=grammar.filters, **common), grammar
