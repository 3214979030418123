"""Drafts for transformers' assisted generation, in the place of its prompt lookup."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from .driver import Driver

_LONGEST_DRAFT = 8
# Assisted generation refuses these, has other drafts with them, writes on past their stop, or cannot roll them back.
_RULED_OUT_BY = (
    "assistant_early_exit",
    "assistant_model",
    "cache_implementation",
    "custom_generate",
    "guidance_scale",
    "prompt_lookup_num_tokens",
    "stop_strings",
    "stopping_criteria",
    "token_healing",
    "use_mtp",
    "watermarking_config",
)


def can_assist(model: Any, input_ids: Any, options: Mapping[str, Any]) -> bool:
    def setting(name: str) -> Any:
        given = getattr(options.get("generation_config"), name, None)
        return options.get(name, getattr(model.generation_config, name, None) if given is None else given)

    return (
        len(input_ids) == (setting("num_beams") or 1) == (setting("num_return_sequences") or 1) == 1
        and setting("use_cache") is not False
        and not any(map(setting, _RULED_OUT_BY))
        and not getattr(model, "_is_stateful", False)
        and _keeps_its_past(model, setting("cache") or setting("past_key_values"))
    )


def generate_assisted(model: Any, input_ids: Any, driver: Driver, options: Mapping[str, Any]) -> Any:
    """`driver` stands at the start of the output, and is used up."""
    driver.set_prompt(input_ids[0].tolist())
    # The host has no option for a source of drafts. A shallow copy shares the weights, and leaves the model as it was.
    twin = copy.copy(model)
    twin._get_candidate_generator = lambda generation_config, input_ids, **_: _Candidates(
        driver, input_ids.shape[1], generation_config.max_length
    )
    return twin.generate(input_ids, **{**options, "prompt_lookup_num_tokens": _LONGEST_DRAFT})


def _keeps_its_past(model: Any, cache: Any) -> bool:
    from transformers import DynamicCache

    cache = DynamicCache(config=model.config) if cache is None else cache
    return all(type(layer).__name__ == "DynamicLayer" for layer in getattr(cache, "layers", [None]))


class _Candidates:
    """A transformers `CandidateGenerator`. With no logits of a draft, the host keeps it while its samples agree."""

    requires_model_outputs = False
    num_drafting_tokens = _LONGEST_DRAFT

    def __init__(self, driver: Driver, prompt_length: int, max_length: int) -> None:
        self._driver = driver
        self._prompt_length = prompt_length
        self._max_length = max_length

    def get_candidates(self, input_ids: Any, **_: Any) -> tuple[Any, None]:
        import torch

        for token in input_ids[0, self._prompt_length + len(self._driver.tokens) :].tolist():
            self._driver.accept(token)
        draft = self._driver.draft(min(_LONGEST_DRAFT, self._max_length - input_ids.shape[1] - 1))
        return torch.cat([input_ids, input_ids.new_tensor([draft])], dim=1), None

    def update_candidate_strategy(self, *_: Any) -> None:
        """The driver learns from the tokens themselves."""
