"""Reading and compiling a request's constraint, for the model that TabbyAPI has loaded."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..api import GrammarFields, GrammarRequest, GrammarService, RequestError, read_request
from ..api.fields import ResponseFormat
from ..compose import TOOL_FORMATS, ToolFormat
from .seams import seam
from .ticket import Exchange, Ticket

_CHAT = "endpoints.OAI.utils.chat_completion"
_STILL_READ = ("tools", "tool_choice", "parallel_tool_calls", "stop_at")
_OUR_FORMATS = {"mistral": "mistral-v13", "mistral_old": "mistral"}


class Admission:
    def __init__(self, tool_format: str | ToolFormat | None, **service_options: Any) -> None:
        seam("common.model:container")
        self._models = seam("common.model")
        self._tool_format = tool_format
        self._tool_tags = seam("endpoints.OAI.utils.tools:get_toolcall_tags")
        self._starts_in_reasoning = self._reasoning_test()
        self.service = GrammarService(self._tokenizer, **service_options)

    def receive(self, data: Any) -> Exchange:
        """Take our fields out of a request, so that TabbyAPI neither acts on them nor copies and logs them."""
        exchange = Exchange(data.model_copy())
        for name in GrammarFields.model_fields.keys() - _STILL_READ:
            setattr(data, name, None)
        data.response_format, data.json_schema = ResponseFormat(), Ticket(exchange)
        data.tools = data.tools and [_as_tabby_has_it(tool) for tool in data.tools]
        if data.stop_at:
            data.stop = [*(data.stop or ()), data.stop_at]
        return exchange

    async def admit(self, data: Any, chat_prompt: str | None = None) -> None:
        """Compile, or raise RequestError. TabbyAPI has loaded the request's model by now."""
        exchange: Exchange = data.json_schema.exchange
        container = self._models.container
        if container is None or container.tokenizer is None:
            raise RequestError("no model is loaded", code="model_not_loaded", status=503)
        thinking = chat_prompt is not None and self._starts_in_reasoning(chat_prompt, data)
        in_reasoning = thinking and not _can_wait_for_trigger(exchange.fields, container)
        exchange.tokenizer = weakref.ref(container.tokenizer)
        # TabbyAPI generates on the event loop, and reading a large schema takes a while.
        request = await asyncio.to_thread(self._read, exchange.fields, container, in_reasoning)
        exchange.prepared = await self.service.prepare(request, max_tokens=data.max_tokens, key=data.user)
        if exchange.prepared.grammar is None:
            data.json_schema = None
        else:
            data.token_healing = False  # A healed token passes every filter by.
        if request.tool_calls is not None:
            data.tool_choice = "none"  # TabbyAPI then leaves the calls in the content, where we read them.

    def _read(self, fields: GrammarFields, container: Any, in_reasoning: bool) -> GrammarRequest:
        options: dict[str, Any] = {
            "in_reasoning": in_reasoning,
            "reasoning_markers": (
                container.reasoning_start_token or "<think>",
                container.reasoning_end_token or "</think>",
            ),
        }
        if self._tool_format is None and _promises_nothing_about_tools(fields):
            request = read_request(fields.model_copy(update={"tool_choice": "none"}), **options)
            if request.constraint is None or not fields.tools:
                return request
        request = read_request(fields, tool_format=self._format_for(container), **options)
        if request.tool_calls and any(getattr(container, name, False) for name in ("harmony", "muse_glimmer")):
            message = "calls cannot be enforced in this model's channel format; use 'auto' without strict tools"
            raise RequestError(message, field="tool_choice", code="unsupported_feature")
        return request

    def _format_for(self, container: Any) -> str | ToolFormat:
        """JSON between the tags that the model knows. What stands between them in its own format is not JSON."""
        if known := self._tool_format or _OUR_FORMATS.get(container.tool_format):
            return known
        return _json_between(*self._tool_tags(container.tool_format))

    def _tokenizer(self) -> object:
        return self._models.container and self._models.container.tokenizer

    def _reasoning_test(self) -> Callable[[str, Any], bool]:
        """TabbyAPI's own judgement of whether a prompt ends inside a thinking block."""
        if hasattr(seam(_CHAT), "_resolve_start_in_reasoning"):
            resolve: Callable[[str, Any], bool] = seam(f"{_CHAT}:_resolve_start_in_reasoning", "prompt", "data")
            return resolve
        guess = seam(f"{_CHAT}:_start_in_reasoning_mode", "prompt")
        return lambda prompt, _: bool(self._models.container.reasoning and guess(prompt))


def _json_between(start: str | None, end: str | None) -> ToolFormat:
    hermes = TOOL_FORMATS["hermes"]
    if not (start and end):
        return hermes
    return replace(hermes, call=hermes.call.replace("<tool_call>", start).replace("</tool_call>", end))


def _can_wait_for_trigger(fields: GrammarFields, container: Any) -> bool:
    """Whether TabbyAPI can delay the filter until the thinking ends, which works with any engine.

    Only its ExLlamaV3 backend does, for a marker of one token, and a budget would not count the thinking.
    """
    options = fields.grammar_options
    if options and (options.reasoning or options.finish_within_max_tokens):
        return False
    is_v3 = type(container).__module__.startswith("backends.exllamav3")
    return is_v3 and container.tokenizer.single_id(container.reasoning_end_token) is not None


def _promises_nothing_about_tools(fields: GrammarFields) -> bool:
    """Then the model may write calls in its own format, and TabbyAPI parses them as it always does."""
    strict = any(_function_of(tool).get("strict") for tool in fields.tools or ())
    return fields.tool_choice in (None, "auto") and fields.parallel_tool_calls is not False and not strict


def _as_tabby_has_it(tool: dict[str, Any]) -> dict[str, Any]:
    """TabbyAPI's templates count on a description and parameters, and get no other keys."""
    defaults: dict[str, Any] = {"name": "", "description": "", "parameters": {}}
    function = _function_of(tool)
    return {"function": {key: function.get(key) or value for key, value in defaults.items()}, "type": "function"}


def _function_of(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool.get("function")
    return function if isinstance(function, dict) else tool
