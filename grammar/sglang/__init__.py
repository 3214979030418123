"""The plugin for SGLang. Every process of every SGLang loads this, so the rest waits until we are selected."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

__all__ = ["register"]

NAME = "tabby"


def register() -> None:
    """The entry point. It lets `--grammar-backend` name us, and does nothing else."""
    from sglang.srt.arg_groups.resolution_hooks import register_resolution_hook
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    register_grammar_backend(NAME, _create_backend)
    add_grammar_backend_choices([NAME])
    register_resolution_hook("handle_grammar_backend")(_check_options)


def _check_options(server_args: Any, resolve_backend: Callable[[Any], None]) -> None:
    """A backend is made after the model has loaded, which is minutes too late to hear of a misspelt option."""
    resolve_backend(server_args)
    if server_args.grammar_backend == NAME:
        from ..errors import GrammarError
        from .options import read_options

        try:
            read_options(server_args)
        except GrammarError as error:
            raise SystemExit(str(error)) from None


def _create_backend(server_args: Any, tokenizer: Any, vocab_size: int, eos_token_ids: set[int] | None) -> Any:
    from .seams import check_seams

    check_seams()
    from .selection import create_backend

    return create_backend(tokenizer, vocab_size, eos_token_ids or set())
