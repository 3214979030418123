"""Serving a request under `auto` whose tools do not compile together.

`ChatReply` has already left out what cannot be enforced of each tool alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from ..compose.results import LeftOut
from ..compose.tools.calls import is_exact
from ..compose.tools.relaxing import ANY_OBJECT
from .refusal import RequestError
from .request import GrammarRequest

T = TypeVar("T")

_TOOL_INDEX = re.compile(r"/(\d+)(?:/|$)")
# After so many compiles, all the tools that are left are loosened at once.
_MOST_TRIALS = 4


def as_much_as_compiles(
    first: GrammarRequest, attempt: Callable[[GrammarRequest], T]
) -> tuple[GrammarRequest, T | None]:
    """The request that `attempt` took, and its result.

    Tools that are not strict get any arguments: the one that takes the blame, or else the largest. As a last resort
    the model is free, or may only answer.
    """
    tools, request, trials = list(first.optional_tools), first, _MOST_TRIALS
    negotiable = {index for index, tool in enumerate(tools) if not is_exact(tool)}
    left_out: list[LeftOut] = []
    while True:
        try:
            return request, attempt(request)
        except RequestError as error:
            is_about_tools = error.field == first.field_names.get("tools", "tools")
            suspects = _suspects(request, error, negotiable) if is_about_tools else set()
            if suspects:
                trials -= 1
                loosened = suspects if trials else set(negotiable)
                reason = f"{error.message}, so any arguments are allowed"
                left_out += (LeftOut(f"/tools/{index}", reason) for index in sorted(loosened))
            elif first.promises_nothing:
                return first.unenforced(error.message), None
            elif is_about_tools and first.answer is not None and tools and not any(map(is_exact, tools)):
                loosened, tools = set(negotiable), []
                left_out = [LeftOut("/tools", f"{error.message}, so no tool can be called")]
            else:
                raise
        negotiable -= loosened
        tools = [_with_any_arguments(tool) if index in loosened else tool for index, tool in enumerate(tools)]
        assert first.with_tools is not None
        request = first.with_tools(tools)
        request = replace(request, left_out=(*left_out, *request.left_out))
        if request.constraint is None:
            return request, None


def _suspects(request: GrammarRequest, error: RequestError, indices: set[int]) -> set[int]:
    """Of these tools, the one that the error names, or else the fewest that hold half of their schemas' text."""
    if blamed := _TOOL_INDEX.match(error.place or ""):
        return indices & {int(blamed[1])}
    called = request.tool_calls.tools if request.tool_calls else ()
    read = {int(tool.place.split("/")[2]): len(tool.arguments.text) for tool in called}
    sizes = {index: read[index] for index in indices & read.keys()}
    chosen, left = set(), sum(sizes.values()) / 2
    for index in sorted(sizes, key=sizes.__getitem__, reverse=True):
        if left > 0:
            chosen.add(index)
            left -= sizes[index]
    return chosen


def _with_any_arguments(tool: dict[str, Any]) -> dict[str, Any]:
    if isinstance(function := tool.get("function"), dict):
        return {**tool, "function": {**function, "parameters": ANY_OBJECT}}
    return {**tool, "parameters": ANY_OBJECT}
