"""Real generations, in an engine's own process."""

from __future__ import annotations

from time import perf_counter
from typing import Any

from ..constraints import Constraint
from ..limits import Limits
from ..vocabulary import Vocabulary
from .bench import Bench, as_text
from .findings import Generation


class ModelBench(Bench):
    def __init__(self, model: str, engine: str, vocabulary: Vocabulary, limits: Limits | None, lenient: bool) -> None:
        import torch
        from transformers import AutoModelForCausalLM, AutoTokenizer

        super().__init__(engine, vocabulary, limits, lenient)
        self._tokenizer: Any = AutoTokenizer.from_pretrained(model)
        on_gpu = torch.cuda.is_available()
        self._model: Any = AutoModelForCausalLM.from_pretrained(model, dtype="auto" if on_gpu else torch.float32)
        self._model.to("cuda" if on_gpu else "cpu")
        self._model(torch.zeros((1, 1), dtype=torch.long, device=self._model.device))

    def generate(self, constraint: Constraint, prompt: str, seed: int, max_tokens: int) -> Generation:
        import torch

        from ..hosts.transformers import GrammarLogitsProcessor

        tokenizer, ends = self._tokenizer, self._vocabulary.eos_ids
        if tokenizer.chat_template:
            chat = [{"role": "user", "content": prompt}]
            inputs = tokenizer.apply_chat_template(
                chat, add_generation_prompt=True, return_dict=True, return_tensors="pt"
            )
        else:
            inputs = tokenizer(prompt, return_tensors="pt")
        processor = GrammarLogitsProcessor(self.compile(constraint))
        torch.manual_seed(seed)
        started = perf_counter()
        output = self._model.generate(
            **inputs.to(self._model.device),
            logits_processor=[processor],
            do_sample=True,
            max_new_tokens=max_tokens,
            eos_token_id=list(ends),
            pad_token_id=ends[0],
        )
        seconds = perf_counter() - started
        ids = output[0, inputs["input_ids"].shape[1] :].tolist()
        finished = ids[-1] in ends
        return Generation(seed, as_text(self._vocabulary, ids[:-1] if finished else ids), len(ids), seconds, finished)
