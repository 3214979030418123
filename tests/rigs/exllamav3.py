"""The real exllamav3 on a CPU: its config, tokenizer, filters, jobs, generators and Python sampler steps.

Import this before exllamav3 itself. It is used like the ExLlamaV2 rig. Repetition penalties are further GPU kernels,
and raise.
"""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import sys
from contextlib import contextmanager
from functools import cache, partial, partialmethod
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import torch

from .extensions import load_extension
from .models import PAGE_SIZE, Forward, RandomLogits, padded_logits, store_paged
from .running import run_jobs

VERSION = tuple(map(int, importlib.metadata.version("exllamav3").split("+")[0].split(".")))
_stages = (Path(importlib.util.find_spec("exllamav3").origin).parent / "exllamav3_ext/generator/staging.cpp").exists()
extension = load_extension(
    "exllamav3",
    sources=["generator/strings.cpp", *(["generator/staging.cpp"] if _stages else []), "sam.cpp"],
    functions=["partial_strings_match", "count_match_tensor", *(["generator_stage_decode"] if _stages else [])],
    bindings='#include "sam_bc.h"',
)


def _missing_kernel(name: str):
    if name.startswith("__"):
        raise AttributeError(name)

    def kernel(*_, **__):
        raise NotImplementedError(f"{name} is a GPU kernel")

    return kernel


def _apply_logit_bitmask(logits: torch.Tensor, out: torch.Tensor, mask: torch.Tensor) -> None:
    bits = np.unpackbits(mask.numpy().view(np.uint8), axis=-1, count=logits.shape[-1], bitorder="little")
    out.copy_(logits).masked_fill_(torch.from_numpy(bits == 0), -torch.inf)


def _add_gumbel_noise(logits: torch.Tensor, out: torch.Tensor, seed: int) -> None:
    uniform = torch.rand(logits.shape, generator=torch.Generator().manual_seed(seed)).clamp_(min=1e-20)
    out.copy_(logits.float() - (-uniform.log()).log())


extension.__getattr__ = _missing_kernel
# Called at import, for layers that never run here.
extension.exl3_moe_cpu_core_order = lambda: ([], 0)
extension.exl3_moe_cpu_set_memops = lambda _: None
extension.apply_logit_bitmask = _apply_logit_bitmask
extension.gumbel_noise_f16 = extension.gumbel_noise_f32 = _add_gumbel_noise
extension.gumbel_noise_log = lambda probabilities, out, seed: _add_gumbel_noise(probabilities.log(), out, seed)


@contextmanager
def _without_gpu_libraries():
    """exllamav3 imports these for its kernels. The mocks must not outlive that, or torch would try to use them."""
    wanted = ["triton", "triton.language", "triton.language.extra", "flash_attn", "torch.nn.attention.bias"]
    if VERSION < (1,):  # Its own filter needs an older pydantic.
        wanted += ["formatron", "formatron.integrations.utils", "formatron.formatter", "formatron.config"]
    names = [name for name in wanted if name not in sys.modules]
    sys.modules.update({name: MagicMock(name=name) for name in names})
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]


os.environ["EXL3_FUSED_SAMPLER"] = "0"
with _without_gpu_libraries():
    import exllamav3.architecture.architectures
    import exllamav3.generator.generator
    import exllamav3.generator.job
    from exllamav3 import ArgmaxSampler, Cache, Config, Generator, Job, Model, Tokenizer


class _TorchWithoutCuda:
    """torch as the generator sees it: pinning memory and waiting for the GPU do nothing."""

    cuda = SimpleNamespace(synchronize=lambda *_: None, current_stream=lambda _: _TorchWithoutCuda.cuda)

    def __getattr__(self, name: str):
        return getattr(torch, name)

    def empty(self, *args, pin_memory=False, **kwargs):
        return torch.empty(*args, **kwargs)

    def zeros(self, *args, pin_memory=False, **kwargs):
        return torch.zeros(*args, **kwargs)


sys.modules["exllamav3.generator.generator"].torch = _TorchWithoutCuda()
sys.modules["exllamav3.generator.job"].torch = _TorchWithoutCuda()
# Moving pages is a CUDA kernel.
exllamav3.generator.pagetable.PageTable.defrag = lambda self, *_, **__: None
if VERSION < (1,):  # Its kernels cannot take SmolLM2's width, but no layer is ever run here.
    exllamav3.modules.Linear.__init__ = partialmethod(exllamav3.modules.Linear.__init__, allow_input_padding=True)


class CpuCache(Cache):
    """Holds token ids where the real one holds their keys and values."""

    def __init__(self, model: Model, max_num_tokens: int, **options) -> None:
        super().__init__(model, max_num_tokens, **options)
        self.initialized = True
        self.ids = torch.zeros(max_num_tokens, dtype=torch.long)

    def copy_page(self, target: CpuCache, from_page: int, to_page: int, num_tokens: int) -> None:
        target.ids.view(-1, PAGE_SIZE)[to_page, :num_tokens] = self.ids.view(-1, PAGE_SIZE)[from_page, :num_tokens]

    def get_all_tensors(self) -> list[torch.Tensor]:
        return []


def cpu_model(config: Config, logits: Forward | None = None) -> Model:
    """A real model that is never loaded: `model.logits`, seeded noise by default, stands in for its layers."""
    model = Model.from_config(config)
    model.logits = logits or RandomLogits(config.vocab_size)
    model.output_device = torch.device("cpu")
    model.fwd_modules = []  # No layer is on a device, so there is no pipeline to plan.
    model.prefill = _store
    model.forward = partial(_forward, model)
    return model


def _store(input_ids: torch.Tensor, params: dict) -> list[list[int]]:
    places = zip(params["block_table"], params["cache_seqlens"].tolist(), input_ids, strict=True)
    return [store_paged(params["cache"].ids, *place) for place in places]


def _forward(model: Model, input_ids: torch.Tensor, params: dict) -> torch.Tensor:
    return padded_logits(model.logits, _store(input_ids, params), input_ids.shape[1], model.config.vocab_size).half()


@cache
def _shared_tokenizer(model_dir: Path) -> Tokenizer:
    return Tokenizer.from_config(Config.from_directory(str(model_dir)))


class Rig:
    """A model and a tokenizer, with short ways to make generators and jobs. Rigs share a folder's tokenizer."""

    def __init__(self, model_dir: Path, logits: Forward | None = None, *, tokenizer=None) -> None:
        self.tokenizer = tokenizer or _shared_tokenizer(model_dir)
        self.config = self.tokenizer.config
        self.model = cpu_model(self.config, logits)

    def generator(self, kind=Generator, *, batch_size: int = 8, **options):
        """A generator, or with `kind` its async form."""
        cache = CpuCache(self.model, 1024 * batch_size)
        return kind(model=self.model, cache=cache, tokenizer=self.tokenizer, max_batch_size=batch_size, **options)

    def job_options(self, prompt: str, **options) -> dict:
        """A job's arguments: greedy, and stopping at the end token, unless `options` say otherwise."""
        return {
            "input_ids": self.tokenizer.encode(prompt, encode_special_tokens=True),
            "max_new_tokens": 200,
            "sampler": ArgmaxSampler(),
            "stop_conditions": [self.tokenizer.eos_token_id],
            "seed": 0,
            **options,
        }

    def job(self, prompt: str, **options) -> Job:
        return Job(**self.job_options(prompt, **options))

    def run(self, jobs: list[Job], generator=None) -> list[dict]:
        """Run the jobs as one batch, and return the last result of each."""
        return run_jobs(generator or self.generator(batch_size=len(jobs)), jobs)
