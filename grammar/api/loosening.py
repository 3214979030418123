"""Serving a request under `auto` whose tools the engine, or the operator's limits, will not take whole."""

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
# Tools are loosened one by one for so many compiles. One that runs into a limit is slow, and counts for several.
_MOST_TRIALS, _COST_OF_A_LIMIT = 32, 8


def as_much_as_compiles(
    first: GrammarRequest, attempt: Callable[[GrammarRequest], T]
) -> tuple[GrammarRequest, T | None]:
    """The request that `attempt` took, and its result.

    A tool that is not strict and takes the blame gets any arguments. Where none is to blame the largest do, then
    all, and as a last resort the model is free, or may only answer.
    """
    tools, request, trials = list(first.optional_tools), first, _MOST_TRIALS
    negotiable = {index for index, tool in enumerate(tools) if not is_exact(tool)}
    left_out: list[LeftOut] = []
    while True:
        try:
            return request, attempt(request)
        except RequestError as error:
            is_about_tools = error.field == first.field_names.get("tools", "tools")
            blamed = _TOOL_INDEX.match(error.place or "") if is_about_tools else None
            trials -= _COST_OF_A_LIMIT if error.code == "limit_exceeded" else 1
            if blamed and int(blamed[1]) in negotiable and trials > 0:
                loosened = {int(blamed[1])}
                left_out.append(LeftOut(f"/tools{error.place}", f"{error.message}, so any arguments are allowed"))
            elif is_about_tools and negotiable and not blamed and error.code == "limit_exceeded" and trials > 0:
                loosened = _larger_half(first, negotiable)
                reason = f"{error.message}, so any arguments are allowed"
                left_out += (LeftOut(f"/tools/{index}", reason) for index in sorted(loosened))
            elif is_about_tools and negotiable and (not blamed or int(blamed[1]) in negotiable):
                loosened = set(negotiable)
                reason = f"{error.message}, so the tools that are not strict may have any arguments"
                left_out.append(LeftOut("/tools", reason))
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


def _larger_half(request: GrammarRequest, indices: set[int]) -> set[int]:
    """The fewest of these tools that hold half of their schemas' text."""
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
