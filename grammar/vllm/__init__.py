"""The plugin for vLLM. Every process of every vLLM loads this, so the rest waits until we are selected."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any, Literal, get_args

from .seams import CORE, NAME, SEAMS, SELECTED, SeamMoved

__all__ = ["Drafts", "register"]

_SELECTING_FLAG = re.compile(rf'structured.outputs.config(\.backend[ =]|[ =]\{{[^}}]*"backend":\s*"){NAME}\b')


@cache
def register() -> None:
    """The entry point. It lets vLLM's configuration name us, and does nothing else unless that does."""
    try:
        _offer_name()
        if CORE in sys.modules:  # A new engine process gets its configuration ready-made, and does not validate it.
            _choose_manager_by_name()
        if SELECTED in os.environ:  # With data parallelism, requests come in through several child processes.
            from .front_end import leave_compiling_to_the_engine

            leave_compiling_to_the_engine()
    except SeamMoved:
        if _SELECTING_FLAG.search(" ".join(sys.argv)):
            raise


class Drafts:
    """Name this as the model of `--speculative-config` to have the constraint draft tokens.

    A proposer runs in a worker and sees no constraint. So it proposes nothing, and the scheduler fills in the drafts.
    """

    def __init__(self, vllm_config: Any) -> None:
        if vllm_config.structured_outputs_config.backend != NAME:
            raise ValueError(f"tabby-grammar's drafts need --structured-outputs-config.backend {NAME}")

    def load_model(self, *args: object, **kwargs: object) -> None:
        """There is none to load."""

    def propose(self, sampled_token_ids: Sequence[object], *args: object, **kwargs: object) -> list[list[int]]:
        return [[] for _ in sampled_token_ids]


def _offer_name() -> None:
    from pydantic import AfterValidator
    from pydantic.dataclasses import rebuild_dataclass

    path = "vllm.config.structured_outputs:StructuredOutputsConfig"
    field = SEAMS.find(f"{path}.__dataclass_fields__").get("backend")
    if field is None or "xgrammar" not in (names := get_args(field.type)):
        raise SeamMoved(f"{path}.backend", "is not a choice of names")
    field.type = Annotated[Literal[(*names, NAME)], AfterValidator(_notice_selection)]
    rebuild_dataclass(SEAMS.find(path), force=True)


def _notice_selection(backend: str) -> str:
    if backend == NAME:
        from .selection import select

        select()
        _choose_manager_by_name()
    return backend


@cache
def _choose_manager_by_name() -> None:
    theirs = SEAMS.find(f"{CORE}:StructuredOutputManager")

    def manager_for(vllm_config: Any, *args: Any, **kwargs: Any) -> Any:
        if vllm_config.structured_outputs_config.backend != NAME:
            return theirs(vllm_config, *args, **kwargs)
        from .manager import Manager

        return Manager(vllm_config, *args, **kwargs)

    SEAMS.replace(f"{CORE}:StructuredOutputManager", manager_for)
