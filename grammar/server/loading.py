"""A model folder or hub name to a running scheduler, and its memory back."""

from __future__ import annotations

import ctypes
import gc
import json
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import Vocabulary
from .bodies import RunnerName
from .prompts import Prompter
from .runner import Model
from .scheduler import Scheduler
from .settings import Settings

_RUNNER_BY_QUANTIZATION: dict[str, RunnerName] = {"exl2": "exllamav2", "exl3": "exllamav3"}


@dataclass(frozen=True, kw_only=True)
class LoadedModel:
    name: str
    vocabulary: Vocabulary
    context_length: int
    has_logprobs: bool
    prompter: Prompter
    scheduler: Scheduler


def load_tokenizer(source: str) -> Any:
    """Code in the model's folder is never run."""
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source, trust_remote_code=False)


def load_model(source: str, tokenizer: Any, runner: RunnerName, settings: Settings) -> LoadedModel:
    model = _open(source, tokenizer, _detect(source) if runner == "auto" else runner, settings)
    max_bytes = model.context_length * max(map(len, model.vocabulary.tokens))
    return LoadedModel(
        name=Path(source).resolve().name if Path(source).is_dir() else source,
        vocabulary=model.vocabulary,
        context_length=model.context_length,
        has_logprobs=model.has_logprobs,
        prompter=Prompter(tokenizer, model.vocabulary, settings.tool_format, max_bytes=max_bytes),
        scheduler=Scheduler(model, slots=settings.slots, queue_size=settings.queue_size),
    )


def release_memory() -> None:
    """After an unload. glibc would keep most of a model's memory, and the next load would not reuse all of it."""
    gc.collect()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _detect(source: str) -> RunnerName:
    config = Path(source, "config.json")
    quantization = json.loads(config.read_bytes()).get("quantization_config") if config.is_file() else None
    return _RUNNER_BY_QUANTIZATION.get((quantization or {}).get("quant_method", ""), "transformers")


def _open(source: str, tokenizer: Any, runner: RunnerName, settings: Settings) -> Model:
    if runner == "transformers":
        from .transformers_model import TransformersModel

        return TransformersModel(source, tokenizer, settings)
    from .exllama_models import ExLlamaV2Model, ExLlamaV3Model

    return (ExLlamaV2Model if runner == "exllamav2" else ExLlamaV3Model)(source, settings)
