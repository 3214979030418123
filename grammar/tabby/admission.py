"""Reading and compiling a request's constraint, for the model that TabbyAPI has loaded."""

from __future__ import annotations

import asyncio
import sys
import weakref
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from ..api import GrammarFields, GrammarOptions, GrammarRequest, GrammarService, RequestError
from ..api.fields import ResponseFormat
from ..compose import TOOL_FORMATS, FreeText, ToolFormat
from .channels import CHANNELS, Channels
from .seams import seam
from .ticket import Exchange, Ticket

_CHAT = "endpoints.OAI.utils.chat_completion"
_STILL_READ = ("tools", "functions", "tool_choice", "parallel_tool_calls", "stop_at")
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
        exchange.tokenizer = weakref.ref(container.tokenizer)
        options = self.service.grammar_options.overridden_by(exchange.fields.grammar_options)
        channels = next((known for flag, known in CHANNELS.items() if getattr(container, flag, False)), None)
        if channels and chat_prompt is not None:
            read = partial(self._read_in_channels, exchange, channels, chat_prompt, options)
        else:
            thinking = chat_prompt is not None and self._starts_in_reasoning(chat_prompt, data)
            if thinking and _can_wait_for_trigger(options, container):
                exchange.trigger, thinking = container.reasoning_end_token, False
            read = partial(self._read, exchange.fields, container, thinking)
        # TabbyAPI generates on the event loop, and reading a large schema takes a while.
        request = await asyncio.to_thread(read)
        # Without a limit TabbyAPI fills the context, and the filter cuts its budget to the job's.
        max_tokens = data.max_tokens if (data.max_tokens or 0) > 0 else sys.maxsize
        exchange.prepared = await self.service.prepare(request, max_tokens=max_tokens, key=getattr(data, "user", None))
        if exchange.prepared.grammar is None:
            data.json_schema = None

    def _read(self, fields: GrammarFields, container: Any, in_reasoning: bool) -> GrammarRequest:
        markers = (container.reasoning_start_token or "<think>", container.reasoning_end_token or "</think>")
        read = partial(self.service.read, in_reasoning=in_reasoning, reasoning_markers=markers)
        if self._tool_format is None and _promises_nothing_about_tools(fields):
            request = read(fields.model_copy(update={"tool_choice": "none"}))
            if request.constraint is None or not fields.tools:
                return request
        return read(fields, tool_format=self._format_for(container))

    def _read_in_channels(
        self, exchange: Exchange, channels: Channels, prompt: str, options: GrammarOptions
    ) -> GrammarRequest:
        fields = exchange.fields
        if _promises_nothing_about_tools(fields):
            request = self.service.read(fields.model_copy(update={"tool_choice": "none"}))
            asks_for_budget = getattr(fields.grammar_options and fields.grammar_options.reasoning, "budget", None)
            if request.constraint is None or (fields.tools and request.answer is None and asks_for_budget is None):
                return replace(request, constraint=None, reasoning=None)  # TabbyAPI reads the calls.
        request = self.service.read(fields)
        if request.tool_calls:
            message = "calls cannot be enforced in this model's channel format; use 'auto' without strict tools"
            raise RequestError(f"{message} or another constraint", field="tool_choice", code="unsupported_feature")
        if request.constraint is None:
            return request
        written = channels.written(prompt)
        exchange.channels = channels, written
        budget = request.reasoning.budget if request.reasoning else None
        answer = request.answer or FreeText()
        reply = channels.reply(answer, written, may_think=options.reasoning is not False, budget=budget)
        return replace(request, constraint=reply, reasoning=None)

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


def _can_wait_for_trigger(options: GrammarOptions, container: Any) -> bool:
    """Whether TabbyAPI can delay the filter until the thinking ends, which works with any engine.

    Only its ExLlamaV3 container does, for a marker of one token, and a budget would not count the thinking.
    """
    if options.reasoning or options.finish_within_max_tokens:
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
