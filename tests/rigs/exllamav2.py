"""The real exllamav2 on a CPU: its config, tokenizer, filters, C++ sampler and generators.

Import this before exllamav2 itself.

    rig = Rig(model_dir)  # or Rig(model_dir, RealLogits(model_dir))
    grammar = tg.ExLlamaV2Grammar()
    grammar.add_regex_filter("[0-9]{3}", rig.tokenizer)
    [result] = rig.run([rig.job("A number:", filters=grammar.filters)])
    result["full_completion"]
"""

from __future__ import annotations

from functools import cache
from pathlib import Path

import torch

from .extensions import load_extension
from .models import Forward, RandomLogits, padded_logits, store_paged
from .running import run_jobs

extension = load_extension(
    "exllamav2",
    sources=["ext_sampling.cpp", "cpp/generator.cpp"],
    functions=[
        "apply_rep_penalty",
        "sample_basic",
        "logit_filter_exclusive",
        "fast_fill_cpu_ones_bool",
        "fast_fadd_cpu",
        "fast_copy_cpu",
        "partial_strings_match",
    ],
    separate=("cpp/sampling.cpp", "cpp/sampling_avx2.cpp", "cpp/profiling.cpp"),
)

import exllamav2.attn  # noqa: E402
from exllamav2 import ExLlamaV2, ExLlamaV2Cache, ExLlamaV2Config, ExLlamaV2Tokenizer  # noqa: E402
from exllamav2.generator import ExLlamaV2DynamicGenerator, ExLlamaV2DynamicJob, ExLlamaV2Sampler  # noqa: E402


def _count_match(first: torch.Tensor, second: torch.Tensor, limit: int) -> int:
    """The length of the common prefix. The original shares a source file with CUDA code."""
    length = min(limit, second.shape[1])
    return int((first[0, :length] == second[0, :length]).cumprod(0).sum())


extension.count_match = _count_match
exllamav2.attn.has_flash_attn_with_paged = True
# Moving pages is a CUDA kernel.
ExLlamaV2DynamicGenerator.defrag_cache = lambda self: None


class CpuCache(ExLlamaV2Cache):
    """Holds token ids where the real one holds their keys and values."""

    def __init__(self, model: ExLlamaV2, batch_size: int = 1, max_seq_len: int = -1, **_: object) -> None:
        super().__init__(model, batch_size, max_seq_len, lazy=True)
        self.ids = torch.zeros((batch_size, self.max_seq_len), dtype=torch.long)

    def all_tensors(self) -> list[torch.Tensor]:
        return []

    def copy_states(self, target: CpuCache, source: int, count: int, destination: int, *_: int) -> None:
        target.ids[0, destination : destination + count] = self.ids[0, source : source + count].clone()


class CpuModel(ExLlamaV2):
    """Never loaded: `logits`, seeded noise by default, stands in for its layers."""

    def __init__(self, config: ExLlamaV2Config, logits: Forward | None = None) -> None:
        super().__init__(config)
        self.logits = logits or RandomLogits(config.vocab_size)

    @torch.inference_mode()
    def forward_chunk(self, input_ids, cache=None, preprocess_only=False, attn_params=None, **_):
        count = input_ids.shape[1]
        if cache is None:
            sequences = input_ids.tolist()
        elif hasattr(attn_params, "block_index"):
            places = zip(attn_params.block_index, attn_params.cache_seqlens.tolist(), input_ids, strict=True)
            sequences = [store_paged(cache.ids[0], *place) for place in places]
        else:
            past = cache.current_seq_len if attn_params is None else attn_params.past_len
            cache.ids[: len(input_ids), past : past + count] = input_ids
            cache.current_seq_len = past + count
            sequences = cache.ids[: len(input_ids), : past + count].tolist()
        if preprocess_only:
            return {}
        return {"logits": padded_logits(self.logits, sequences, count, self.config.vocab_size)}


@cache
def _shared_tokenizer(model_dir: Path) -> ExLlamaV2Tokenizer:
    return ExLlamaV2Tokenizer(ExLlamaV2Config(str(model_dir)))


class Rig:
    """A model and a tokenizer, with short ways to make generators and jobs. Rigs share a folder's tokenizer."""

    def __init__(self, model_dir: Path, logits: Forward | None = None, *, tokenizer=None) -> None:
        self.tokenizer = tokenizer or _shared_tokenizer(model_dir)
        self.config = self.tokenizer.config
        self.model = CpuModel(self.config, logits)

    def generator(self, kind=ExLlamaV2DynamicGenerator, *, batch_size: int = 8, **options):
        """A dynamic generator, or with `kind` its async form."""
        cache = CpuCache(self.model, max_seq_len=1024 * batch_size)
        if "draft_model" in options:
            options["draft_cache"] = CpuCache(options["draft_model"], max_seq_len=cache.max_seq_len)
        return kind(model=self.model, cache=cache, tokenizer=self.tokenizer, max_batch_size=batch_size, **options)

    def job_options(self, prompt: str | list[str], **options) -> dict:
        """A job's arguments: greedy, and stopping at the end token, unless `options` say otherwise."""
        prompts = [prompt] if isinstance(prompt, str) else prompt
        return {
            "input_ids": [self.tokenizer.encode(text, encode_special_tokens=True) for text in prompts],
            "max_new_tokens": 200,
            "gen_settings": ExLlamaV2Sampler.Settings.greedy(),
            "stop_conditions": [self.tokenizer.eos_token_id],
            "seed": 0,
            **options,
        }

    def job(self, prompt: str | list[str], **options) -> ExLlamaV2DynamicJob:
        return ExLlamaV2DynamicJob(**self.job_options(prompt, **options))

    def run(self, jobs: list[ExLlamaV2DynamicJob], generator=None) -> list[dict]:
        """Run the jobs as one batch, and return the last result of each."""
        return run_jobs(generator or self.generator(batch_size=sum(len(job.sequences) for job in jobs)), jobs)
