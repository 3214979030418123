"""What the adapters must read from their host's call stack, because no argument or attribute tells them.

Each function relies on the name of a local variable of the host, and returns None where it is not found.
"""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple


def transformers_call() -> Any:
    """The outermost `generate`'s private copy of its settings, which tells one call from the next.

    A processor gets only ids, and they cannot: a new prompt may be the previous output.
    """
    calls = [frame for frame in _frames("transformers.generation") if frame.f_code.co_name == "generate"]
    return calls[-1].f_locals.get("generation_config") if calls else None


class V2Caller(NamedTuple):
    host: Any
    """A dynamic job, or a streaming or base generator."""
    is_base_generator: bool
    unhealed_token: Any


def exllamav2_caller() -> V2Caller | None:
    """Who begins a filter. ExLlamaV2 passes only a string, though limits and stop conditions are the caller's."""
    scope = next((frame.f_locals for frame in _frames("exllamav2.generator")), {})
    if "self" not in scope:
        return None
    return V2Caller(scope["self"], "stop_token" in scope, scope.get("last_token", scope.get("unhealed_token")))


def exllama_results() -> list[Any] | None:
    """What the generator will return from this step. A filter has no other way to stream text."""
    found = (frame.f_locals.get("results") for frame in _frames("exllamav"))
    return next((results for results in found if isinstance(results, list)), None)


def mlx_sequence() -> Any:
    """An object that mlx-lm keeps for the sequence that it is masking, and for no other.

    A processor gets only ids, and they cannot tell: one prompt of a batch may begin with another.
    """
    for frame in _frames("mlx_lm.generate"):
        scope = frame.f_locals
        if "e" in scope and hasattr(scope.get("self"), "_token_context"):
            return scope["self"]._token_context[scope["e"]]
        if "quantize_cache_fn" in scope:
            return scope["quantize_cache_fn"]
    return None


def _frames(package: str) -> Iterator[FrameType]:
    """The package's calls that led here, innermost first."""
    frame = inspect.currentframe()
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith(package):
            yield frame
        frame = frame.f_back
